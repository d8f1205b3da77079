"""Problem P3 of the joint-sparse paper, min_Z |X - D Z|^2 + lambda |Z|_2,1, by soft thresholding one row at a time.

Few rows are ever used, so sweeps cover a working set, which grows until no other row would be worth using.
Channels lie along the last axis, padded with zeros to a multiple of 16.
"""

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.compiled import helper, kernel
from recon.measurement.compiled.algebra import multiply, transpose
from recon.measurement.compiled.simd import load, splat, spread, store, total

Totals = tuple[Array, Array, Array, Array]  # `sums`, `weights`, `zz` and `zx`
PATCH = 8
_ADDED = 6  # the fewest rows that join the working set at once: more saves checks, and adds rows that drop out again
_WORK = 12  # over the tolerance: the most sweeps. Nearly clean patches use every atom, and would never settle


@helper
def _unexplained(row: int, matches: Array, gram: Array, codes: Array, rows: Array, used: int, out: Array) -> np.float32:
    """Write d^T (X - D Z) for one atom d, and return its squared length. `codes` follows the order of `rows`."""
    width = matches.shape[1]
    energy = splat(0)
    for column in range(0, width, 16):
        a, b = load(matches, row * width + column), load(matches, row * width + column + 8)
        c = d = splat(0)
        for place in range(0, used, 2):  # a zero row follows the last
            overlap = spread(gram, row * len(gram) + rows[place])
            at = place * width + column
            a, b = a - overlap * load(codes, at), b - overlap * load(codes, at + 8)
            overlap = spread(gram, row * len(gram) + rows[place + 1])
            c, d = c + overlap * load(codes, at + width), d + overlap * load(codes, at + width + 8)
        a, b = a - c, b - d
        store(out, column, a)
        store(out, column + 8, b)
        energy = energy + a * a + b * b
    return total(energy)


@helper
def _sweep(
    matches: Array, gram: Array, threshold: float, codes: Array, rows: Array, used: int, lengths: Array, pull: Array
) -> np.float32:
    """Solve for each row of the working set in turn. Returns the largest squared change."""
    width = matches.shape[1]
    largest = np.float32(0)
    for place in range(used):
        _unexplained(rows[place], matches, gram, codes, rows, used, pull)
        energy = change = splat(0)
        for column in range(0, width, 8):
            wanted = load(pull, column) + load(codes, place * width + column)
            store(pull, column, wanted)
            energy = energy + wanted * wanted
        length = np.sqrt(total(energy))
        lengths[place] = max(length - threshold, 0)
        factor = splat(lengths[place] / max(length, np.float32(1e-20)))
        for column in range(0, width, 8):
            new = load(pull, column) * factor
            step = new - load(codes, place * width + column)
            store(codes, place * width + column, new)
            change = change + step * step
        largest = max(largest, total(change))
    return largest


@helper
def _solve(
    matches: Array, gram: Array, threshold: float, tolerance: float, codes: Array, rows: Array, work: Array, pull: Array
) -> int:
    """Leave the used atoms in `rows`, their codes in `codes` and those's lengths in work[0]. Returns their number."""
    lengths, energies = work[0], work[1]
    width = matches.shape[1]
    used = 0
    slack = (threshold * tolerance) ** 2
    settled = True
    sweeps_left = int(_WORK / tolerance)
    for _ in range(sweeps_left):
        for column in range(0, width, 8):
            store(codes, used * width + column, splat(0))
        for row in range(len(gram)):
            energies[row] = _unexplained(row, matches, gram, codes, rows, used, pull)
        for place in range(used):
            energies[rows[place]] = 0
        before, full = used, used + max(_ADDED, used // 2)
        while used < full:
            best = 0
            for row in range(len(gram)):
                best = row if energies[row] > energies[best] else best
            if energies[best] <= (threshold * (1 + tolerance)) ** 2:
                break
            rows[used], energies[best] = best, 0
            used += 1
            for column in range(0, width, 8):
                store(codes, used * width + column, splat(0))
        if used == before and settled:
            break
        # While the set is still filling, a rough solution is enough to pick the next rows.
        settled = used < full
        for _sweeps in range(max(1, sweeps_left) if settled else 2):
            sweeps_left -= 1
            if _sweep(matches, gram, threshold, codes, rows, used, lengths, pull) <= slack:
                break
        for place in range(used - 1, -1, -1):
            if lengths[place] == 0:
                used -= 1
                rows[place], lengths[place] = rows[used], lengths[used]
                for column in range(0, width, 8):
                    store(codes, place * width + column, load(codes, used * width + column))
        if settled and sweeps_left <= 0:
            break
    return used


@kernel
def code_patches(patches: Array, atoms: Array, gram: Array, threshold: float, tolerance: float, out: Array) -> None:
    """P3 alone: [patch, pixel, channel] to `out`, [patch, atom, channel], which starts at 0. The threshold is lambda / 2."""
    count, width = len(atoms), patches.shape[2]
    matches, codes = np.empty((count, width), np.float32), np.empty((count + 1, width), np.float32)
    rows, work, pull = np.zeros(count + 1, np.int64), np.empty((2, count), np.float32), np.empty(width, np.float32)
    for index in range(len(patches)):
        multiply(atoms, patches[index], matches)
        for place in range(_solve(matches, gram, threshold, tolerance, codes, rows, work, pull)):
            for column in range(0, width, 8):
                store(out, (index * count + rows[place]) * width + column, load(codes, place * width + column))


@kernel
def code_image(
    image: Array, ys: Array, xs: Array, atoms: Array, gram: Array, threshold: float, tolerance: float, totals: Totals
) -> float:
    """Code the patches of [y, x, channel] at these corners, keeping only what P1 and P2 need. Returns P3's objective.

    Adds D Z into `sums`, sparser patches with larger `weights`; Z Z^T into `zz` and Z X^T into `zx`.
    """
    count = len(atoms)
    _, across, width = image.shape
    area = PATCH * PATCH
    sums, weights, zz, zx = totals
    patch, turned = np.empty((area, width), np.float32), np.empty((width, area), np.float32)
    mean = np.empty(width, np.float32)
    matches, codes = np.empty((count, width), np.float32), np.empty((count + 1, width), np.float32)
    rows, work, pull = np.zeros(count + 1, np.int64), np.empty((2, count), np.float32), np.empty(width, np.float32)
    objective = 0.0
    for y in ys:
        for x in xs:
            brightness = 0.0
            for column in range(0, width, 8):
                level = splat(0)
                for pixel in range(area):
                    level = level + load(image, ((y + (pixel >> 3)) * across + x + (pixel & 7)) * width + column)
                level = level * splat(1 / area)
                brightness += area * total(level * level)
                store(mean, column, level)
                for pixel in range(area):
                    at = ((y + (pixel >> 3)) * across + x + (pixel & 7)) * width + column
                    store(patch, pixel * width + column, load(image, at) - level)
            multiply(atoms, patch, matches)
            used = _solve(matches, gram, threshold, tolerance, codes, rows, work, pull)
            transpose(patch, turned)
            _add_statistics(turned, codes, rows, used, zz, zx)
            atoms_used = 0.0
            for place in range(used):  # a row counts in full only once it is clear of 0, or rounding would flip weights
                atoms_used += min(1.0, work[0, place] / (threshold + 1e-30))
            misfit = splat(0)
            share = splat(1 / (1 + atoms_used))
            kept = splat(max(0.0, 1 - threshold**2 / (brightness + 1e-30)))  # Breiman's garrote
            for pixel in range(area):
                weights[y + (pixel >> 3), x + (pixel & 7)] += 1 / (1 + atoms_used)
                for column in range(0, width, 16):
                    a = b = splat(0)
                    for place in range(used):
                        weight = spread(atoms, rows[place] * area + pixel)
                        a = a + weight * load(codes, place * width + column)
                        b = b + weight * load(codes, place * width + column + 8)
                    at = ((y + (pixel >> 3)) * across + x + (pixel & 7)) * width + column
                    store(sums, at, load(sums, at) + share * (a + kept * load(mean, column)))
                    store(sums, at + 8, load(sums, at + 8) + share * (b + kept * load(mean, column + 8)))
                    a, b = a - load(patch, pixel * width + column), b - load(patch, pixel * width + column + 8)
                    misfit = misfit + a * a + b * b
            objective += total(misfit)
            for place in range(used):
                objective += 2 * threshold * work[0, place]
    return objective


@helper
def _add_statistics(turned: Array, codes: Array, rows: Array, used: int, zz: Array, zx: Array) -> None:
    width, area = turned.shape
    for place in range(used):
        for other in range(used):
            dot = splat(0)
            for column in range(0, width, 8):
                dot = dot + load(codes, place * width + column) * load(codes, other * width + column)
            zz[rows[place], rows[other]] += total(dot)
        for pixel in range(0, area, 32):
            a = b = c = d = splat(0)
            for channel in range(width):
                code = spread(codes, place * width + channel)
                at = channel * area + pixel
                a, b = a + code * load(turned, at), b + code * load(turned, at + 8)
                c, d = c + code * load(turned, at + 16), d + code * load(turned, at + 24)
            at = rows[place] * area + pixel
            store(zx, at, load(zx, at) + a)
            store(zx, at + 8, load(zx, at + 8) + b)
            store(zx, at + 16, load(zx, at + 16) + c)
            store(zx, at + 24, load(zx, at + 24) + d)
