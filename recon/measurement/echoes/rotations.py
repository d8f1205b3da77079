"""The kernel that takes spins through a shaped pulse."""

import math

from recon.measurement.basics import Array
from recon.measurement.compiled import kernel


@kernel
def rotate(tips: Array, real: Array, imaginary: Array, parts: Array) -> None:
    """For each tip t: alpha, beta = cos(t) conj(p) alpha - i sin(t) beta, cos(t) p beta - i sin(t) alpha.

    Args:
        tips: [pulse, sample], half of each hard pulse's angle.
        real, imaginary: [place], of the precession p between them.
        parts: [pulse, 4, place]. It gets the real and imaginary parts of alpha, and then of beta.
    """
    parts.fill(0)
    for pulse in range(len(tips)):
        own = parts[pulse]
        own[0].fill(1)
        for tip in tips[pulse]:
            cosine, sine = math.cos(tip), math.sin(tip)
            for at in range(len(real)):
                a, b, c, d = own[0, at], own[1, at], own[2, at], own[3, at]
                x, y = cosine * real[at], cosine * imaginary[at]
                own[0, at], own[1, at] = x * a + y * b + sine * d, x * b - y * a - sine * c
                own[2, at], own[3, at] = x * c - y * d + sine * b, x * d + y * c - sine * a
