"""The operators of a Cartesian MRI scan."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from recon.measurement.basics import Array, InputError, dimensions
from recon.measurement.operators.base import Operator, Shape
from recon.measurement.operators.wrappers import Wrapper

_PLANE = (-2, -1)


def to_kspace(images: Array) -> Array:
    """The centred orthonormal Fourier transform of the last two axes."""
    from scipy import fft

    return np.asarray(fft.fftshift(fft.fft2(fft.ifftshift(images, _PLANE), norm="ortho", overwrite_x=True), _PLANE))


def from_kspace(kspace: Array) -> Array:
    """The inverse of `to_kspace`."""
    from scipy import fft

    return np.asarray(fft.fftshift(fft.ifft2(fft.ifftshift(kspace, _PLANE), norm="ortho", overwrite_x=True), _PLANE))


@dataclass(frozen=True, eq=False)
class FourierOperator(Operator):
    """y[channel, coil] = sampled[channel] to_kspace(sensitivities[coil] x[channel]), slice by slice.

    Attributes:
        sensitivities: [coil, y, x], or [coil, slice, y, x]. A scanner doesn't know them, so the solver estimates them.
        sampled: [channel, ky, kx], true where k-space is read; by default everywhere. A frame's `valid` narrows it.
    """

    shape: Shape
    coils: int = 1
    sensitivities: Array | None = None
    sampled: Array | None = None

    kind = "fourier"
    stored_fields = {"shape": "shape", "coils": "coils", "sensitivities": "sensitivities", "sampled": "sampled"}
    takes_slices = True

    def _check(self) -> None:
        if self.coils < 1 or (self.sensitivities is not None and self.sensitivities.shape != self.reading_shape[1:]):
            raise InputError(f"the sensitivities of {self.coils} coils should be {dimensions(self.reading_shape[1:])}")
        points = (self.shape.channels, *self.shape[-2:])
        if self.sampled is not None and (self.sampled.shape != points or self.sampled.dtype != bool):
            raise InputError(f"the sampled points should be true or false, {dimensions(points)}")
        self._derive(reading_axes=("channel", "coil", *self.shape.axes[1:-2], "ky", "kx"))
        self._derive(is_known=self.coils == 1 or self.sensitivities is not None)
        self._derive(is_complete=self.sampled is None or bool(self.sampled.all()))

    @property
    def reading_shape(self) -> tuple[int, ...]:
        return self.shape.channels, self.coils, *self.shape.space

    @property
    def maps(self) -> Array:
        if not self.is_known:
            raise InputError("this operator's coil sensitivities aren't known; an estimate's `operator` has them")
        return np.ones((1, *self.shape.space), np.float32) if self.sensitivities is None else self.sensitivities

    def forward(self, image: Array) -> Array:
        return self.taken(to_kspace(np.expand_dims(image, -len(self.shape)) * self.maps))

    def adjoint(self, readings: Array) -> Array:
        return self.combined(self.taken(readings))

    def combined(self, kspace: Array) -> Array:
        """The coils' images of any number of channels, summed with the conjugates of their maps."""
        return np.asarray((from_kspace(kspace) * self.maps.conj()).sum(axis=-len(self.shape)))

    def taken(self, valid: Array) -> Array:
        if self.sampled is None or self.is_complete:
            return valid
        return valid * np.expand_dims(self.sampled, tuple(range(1, len(self.shape) - 1)))

    def normal(self) -> Callable[[Array], Array]:
        points = self.uncentred_points()
        points = np.expand_dims(points, tuple(range(1, len(self.shape) - 2)))
        return self.normal_with(lambda kspace: kspace * points, whole_lines=points.shape[-1] == 1)

    def uncentred_points(self) -> Array:
        """`sampled` in the FFT's own order, [channel, ky, kx]. The last axis has length 1 if whole lines are read."""
        sampled = np.ones((*self.shape[:1], self.shape[-2], 1), bool) if self.sampled is None else self.sampled
        points = sampled[..., :1] if (sampled == sampled[..., :1]).all() else sampled
        return np.fft.ifftshift(points, _PLANE).astype(np.float32)

    def normal_with(self, weigh: Callable[[Array], Array], whole_lines: bool) -> Callable[[Array], Array]:
        """A^H A, where `weigh` applies the sampling to one coil's k-space. Shifts cancel, and whole lines need no transform along x."""
        from scipy import fft

        axes = (-2,) if whole_lines else _PLANE
        maps = self.maps

        def normal(image: Array) -> Array:
            total = np.zeros(image.shape, np.result_type(image, maps, 1j))
            for coil in maps:
                kspace = weigh(fft.fftn(image * coil, axes=axes, overwrite_x=True))
                total += coil.conj() * fft.ifftn(kspace, axes=axes, overwrite_x=True)
            return total

        return normal

    def describe(self, readings: float) -> dict[str, Any]:
        facts = super().describe(readings / self.coils)
        return facts | {"coils": self.coils, "acceleration": 1 / (facts["measurements_per_pixel"] or 1)}


@dataclass(frozen=True, eq=False)
class EchoSubspace(Wrapper):
    """A scan of one slice whose echoes are mixtures of a few images: echoes = basis^T components.

    However many echoes there are, only the components are transformed.

    Attributes:
        basis: [component, echo].
    """

    inner: FourierOperator
    basis: Array

    kind = "echo_subspace"
    takes_slices = False

    def _channels(self) -> int:
        return len(self.basis)

    def apply(self, image: Array) -> Array:
        return _mixed(self.basis.T, image, 3)

    def apply_adjoint(self, image: Array) -> Array:
        return _mixed(self.basis.conj(), image, 3)

    def adjoint(self, readings: Array) -> Array:
        return self.inner.combined(_mixed(self.basis.conj(), self.taken(readings), 4))

    def normal(self) -> Callable[[Array], Array]:
        """Each point of k-space acts on the components as one small matrix."""
        pairs = self.basis.conj().T[:, :, None] * self.basis.T[:, None]
        matrices = np.tensordot(self.inner.uncentred_points(), pairs, (0, 0))  # [ky, kx or 1, component, component]
        if matrices.shape[1] > 1:
            return self.inner.normal_with(lambda kspace: np.einsum("yxab,byx->ayx", matrices, kspace), False)

        def weigh(kspace: Array) -> Array:
            lines = kspace if np.iscomplexobj(matrices) else kspace.view(kspace.real.dtype)  # real products cost half
            return np.matmul(matrices[:, 0], lines.swapaxes(0, 1), dtype=lines.dtype).view(kspace.dtype).swapaxes(0, 1)

        return self.inner.normal_with(weigh, True)


def _mixed(matrix: Array, values: Array, axes: int) -> Array:
    """A matrix applied along the first of the last few axes."""
    mixed = matrix @ values.reshape(*values.shape[: values.ndim - axes + 1], -1)
    return np.asarray(mixed.reshape(*mixed.shape[:-1], *values.shape[1 - axes :]))
