"""The scanner: from echo images to noisy, undersampled k-space in each coil."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from mri_sim import fields
from mri_sim.cpmg import Cpmg, EchoTime
from mri_sim.phantoms import Phantom
from mri_sim.sampling import LEAST_CENTRE, USUAL_CENTRE, USUAL_DENSITY_WIDTH, sampled_lines
from recon.measurement import CoilNoise, FourierOperator, Frame, GaussianNoise, InputError, Noise, Setup, VolumeOperator
from recon.measurement.basics import Array, Sides, as_planes, check_size, stream
from recon.measurement.basics.errors import MAX_FRAME_READINGS, MAX_IMAGE_VALUES
from recon.measurement.basics.settings import Count, Natural, NonNegative, Positive, Real, one_of, setting
from recon.measurement.echoes.tissues import TissueMaps
from recon.measurement.instrument import Instrument, Scenes
from recon.measurement.operators import Shape
from recon.measurement.operators.fourier import centred, to_kspace

_DEFAULT_SNR = 100.0
_OBJECT_FROM = 0.2  # of the brightest voxel: what counts as the object when an SNR is stated
NOISE_SAMPLES = 4096  # of each coil, in a noise scan


class _Receiver(NamedTuple):
    """`colouring` [coil, coil] turns white noise of variance 1 into the coils' own."""

    colouring: Array
    rng: np.random.Generator

    def noise(self, samples: int) -> Array:
        parts = self.rng.standard_normal((len(self.colouring), 2 * samples), np.float32)
        return np.asarray((self.colouring.astype(np.float32) @ parts).view(np.complex64))

    def lines(self, coil_images: Array, read: Array) -> Array:
        """[coil, line, kx]: the noisy lines that `read` marks."""
        lines = to_kspace(coil_images, tuple(range(1, coil_images.ndim)))[:, read]
        return np.asarray(lines + self.noise(lines[0].size).reshape(lines.shape))


def _sides_of(scene: Any) -> Sides:
    """[y, x] or [slice, y, x]"""
    return scene.shape if isinstance(scene, Phantom) else np.shape(scene)[: max(2, np.ndim(scene) - 1)]


class CpmgScanner(Instrument, Cpmg):
    """A Cartesian multi-echo scan. docs/mri.md has the equations.

    It takes a `Phantom`, or echo images [y, x, echo] or [slice, y, x, echo].
    """

    tables = ("fit",)
    scene_keys = ("t2_scale", "myelin_scale")
    revision = 2

    kind: Literal["cpmg"] = "cpmg"
    coils: Count = setting(1, "Receive coils, on a ring.", le=128)
    coil_correlation: NonNegative = setting(0.2, "Of the noise in neighbouring coils.", le=0.9)
    encoding: Annotated[str, one_of("encoding", "3d", "2d")] = setting(
        "3d", "Of a scene with several slices: `3d`, with two phase directions, or `2d`, slice by slice."
    )
    acceleration: Real = setting(1.0, "All lines / those that an echo reads.", ge=1)
    density_width: Real = setting(
        USUAL_DENSITY_WIDTH,
        "How far out, of the way to the edge of k-space, lines are read half as often.",
        ge=0.01,
        le=100,
    )
    mask_seed: Natural | None = setting(None, "Decides which lines each echo reads. By default `seed`.")
    partial_fourier: Real = setting(1.0, "The part of ky that is read from, such as 5/8.", gt=0.5, le=1)
    phase_field_of_view: Real = setting(
        1.0, "The part of the scene's rows that is encoded. The rest folds over.", ge=0.5, le=1
    )
    calibration_lines: Count | None = setting(
        None, "Central lines that every echo reads, in each phase direction. By default 4 to 24."
    )
    calibration: Annotated[str, one_of("calibration", "embedded", "separate")] = setting(
        "embedded", "If `separate`, a scan of another contrast reads those lines, and the echoes share only 4."
    )
    noise_scan: bool = setting(False, "Whether a scan without signal measures the coils' noise first.")
    noise_sigma: NonNegative | None = setting(
        None,
        "Per real component and coil, of one average, in the image's units. In a phantom, relaxed pure water is 1.",
    )
    snr: Positive | None = setting(None, "The object's mean first echo over sigma. 100 unless `noise_sigma` is given.")
    noise_spacing_s: EchoTime | None = setting(
        None,
        "The echo spacing at which that noise holds. If given, a shorter readout has more bandwidth, and more noise.",
    )
    averages: Count = setting(1, "Repeats of the scan, which are averaged.", le=10**4)
    phase_rad: NonNegative = setting(1.0, "The size of the object's smooth phase.")

    @model_validator(mode="after")
    def _one_noise(self) -> Self:
        if self.snr is not None and self.noise_sigma is not None:
            raise ValueError("snr and noise_sigma state the same noise; give only one")
        self._bandwidth()
        return self

    def truth(self, scene: Any) -> Array:
        """The complex images [echo, y, x] or [echo, slice, y, x] that a scan of all lines would give without noise.

        A phantom's are in units of relaxed pure water.
        """
        return self._seen(self._object(scene), scene)

    def frame_count(self, scene: Any = None) -> int:
        sides = _sides_of(scene)
        return sides[0] if len(sides) == 3 and self.encoding == "2d" else 1

    def lines(self, scene: Any, seed: int = 0) -> Array:
        """The masks, [echo, ky] or [echo, kz, ky]: true where an echo reads the line."""
        *slices, rows, _ = _sides_of(scene)
        sides = (*(slices if self.encoding == "3d" else ()), self._rows(rows))
        centre = self.calibration_lines if self.calibration == "embedded" else min(LEAST_CENTRE, max(sides))
        rng = stream(seed if self.mask_seed is None else self.mask_seed, "lines")
        return sampled_lines(
            self.echoes, sides, self.acceleration, self.partial_fourier, centre, rng, self.density_width
        )

    def costs(self, scene: Any) -> dict[str, float]:
        """Its detectors are its coils. The data rate is a mean over the scan, with 64 bits to a sample."""
        lines = self.lines(scene)
        samples = int(lines.sum()) * _sides_of(scene)[-1] * self.coils * self.averages * self.frame_count(scene)
        time_s = self._scan_time_s(lines)
        return {"scan_time_s": time_s, "detectors": self.coils, "data_rate_mbit_per_s": 64e-6 * samples / time_s}

    def noise_covariance(self, sigma: float) -> Array:
        """[coil, coil], of the real parts of the averaged readings, and of the imaginary parts."""
        return sigma**2 / self.averages * fields.noise_correlation(self.coils, self.coil_correlation)

    def stream(self, scene: Any, seed: int = 0) -> Iterator[tuple[Frame, Array | None]]:
        """A frame for each slice, or one for a 3-D scan, with its truth."""
        images = self._object(scene)
        truth = self._seen(images, scene)
        coils = self._coils(images, scene)
        is_by_slice = truth.ndim == 4 and self.encoding == "2d"
        space = truth.shape[1 + is_by_slice :]
        lines = self.lines(scene, seed)
        sigma = self.stated_sigma(truth) * math.sqrt(self._bandwidth())
        receiver = _Receiver(sigma * np.linalg.cholesky(self.noise_covariance(1.0)), stream(seed, "k-space noise"))
        noise: Noise = GaussianNoise(sigma / math.sqrt(self.averages))
        if self.noise_scan and sigma:
            noise = CoilNoise.of_scan(receiver.noise(NOISE_SAMPLES))
        settings = self._settings(scene, lines)
        operator = FourierOperator(Shape((self.echoes, *space[-2:])), self.coils)
        if len(space) == 3:
            operator = VolumeOperator(Shape(truth.shape), self.coils, lines=np.argwhere(lines).astype(np.int32))
        parts_of_scene: Sequence[int | slice] = range(truth.shape[1]) if is_by_slice else [slice(None)]
        for number, at in enumerate(parts_of_scene):
            if self.calibration == "separate":
                operator = replace(
                    operator, calibration=self._calibration(images[:, at], coils[:, at], space, receiver)
                )
            readings = np.zeros(operator.reading_shape, np.complex64)
            parts = np.split(readings, np.cumsum(lines.sum(axis=(1, 2)))[:-1]) if operator.is_volume else readings
            for image, read, part in zip(images[:, at], lines, parts, strict=True):
                received = receiver.lines(fields.folded(coils[:, at] * image, space[-2]), read)
                if operator.is_volume:
                    part[...] = received.swapaxes(0, 1)
                else:
                    part[:, read] = received
            is_whole = lines.all() or operator.is_volume
            valid = None if is_whole else np.broadcast_to(lines[:, None, :, None], readings.shape)
            yield Frame(readings, Setup(operator, noise, settings), valid, number), np.moveaxis(truth[:, at], 0, -1)

    def scene_from(self, scenes: Scenes) -> Any:
        return scenes.specimen()

    def tissues(self, scene: Any) -> TissueMaps | None:
        """Those inside the field of view."""
        if not isinstance(scene, Phantom):
            return None
        maps, sides = scene.maps, (self._rows(scene.shape[-2]), scene.shape[-1])
        texture = None if maps.texture is None else centred(maps.texture, sides)
        return replace(maps, shares=centred(maps.shares, sides), texture=texture)

    def sample_arrays(self, frame: Frame, truth: Array) -> dict[str, Array]:
        return super().sample_arrays(frame, truth) | {"valid": frame.used.astype(np.uint8)}

    def _object(self, scene: Any) -> Array:
        """Its complex echo images, echoes first."""
        if isinstance(scene, Phantom):
            check_size("the image", (self.echoes, *scene.shape), MAX_IMAGE_VALUES)
            check_size("one frame's readings", (self.echoes, self.coils, *scene.shape[-2:]), MAX_FRAME_READINGS)
            images = self.images(scene.maps)
        else:
            images = np.moveaxis(scene, -1, 0) if np.ndim(scene) == 4 else as_planes(scene)
            if len(images) != self.echoes or not np.isfinite(images).all():
                raise InputError(
                    f"the scene should be a phantom, or finite images of {self.echoes} echoes, echoes last; this has "
                    f"{len(images)}. For a label map, give its tissues"
                )
        return np.asarray(images * fields.object_phase(images.shape[1:], self.phase_rad), np.complex64)

    def _coils(self, images: Array, scene: Any) -> Array:
        depth = scene.depth if isinstance(scene, Phantom) else images.shape[1] / max(images.shape[-2:])
        return fields.sensitivities(images.shape[1:], depth, self.coils)

    def _rows(self, height: int) -> int:
        return max(1, round(self.phase_field_of_view * height))

    def _seen(self, images: Array, scene: Any) -> Array:
        """Where two places fold onto one voxel, it has the root sum of squares of the coils' images."""
        rows = self._rows(images.shape[-2])
        if rows == images.shape[-2]:
            return images
        coils = self._coils(images, scene)
        sizes = np.stack([np.linalg.norm(fields.folded(coils * image, rows), axis=0) for image in images])
        return np.asarray(sizes * np.exp(1j * np.angle(fields.folded(images, rows))), np.complex64)

    def _calibration(self, images: Array, coils: Array, space: Sides, receiver: _Receiver) -> Array:
        """The centre of k-space, from a scan with the contrast of all echoes together."""
        kspace = receiver.lines(fields.folded(coils * images.mean(axis=0), space[-2]), np.ones(space[:-1], bool))
        sides = [min(side, self.calibration_lines or USUAL_CENTRE) for side in space[:-1]]
        return centred(kspace.reshape(self.coils, *space), (*sides, space[-1])).copy()

    def _settings(self, scene: Any, lines: Array) -> dict[str, Any]:
        scan_time_s = self._scan_time_s(lines)
        settings: dict[str, Any] = {"echo_times_s": tuple(self.echo_times_s.tolist())}
        settings |= {"repetition_s": self.repetition_s, "averages": self.averages, "scan_time_s": scan_time_s}
        return settings | ({"voxel_size_m": scene.voxel_size_m} if isinstance(scene, Phantom) else {})

    def _scan_time_s(self, lines: Array) -> float:
        return self.repetition_s * self.averages * int(lines.reshape(self.echoes, -1).sum(axis=1).max())

    def _bandwidth(self) -> float:
        """Over that at which the noise is stated."""
        if self.noise_spacing_s is None:
            return 1.0
        return self.readout_s(self.noise_spacing_s) / self.readout_s(self.echo_spacing_s)

    def stated_sigma(self, truth: Array) -> float:
        """`noise_sigma`, or the one that `snr` means for these true images."""
        if self.noise_sigma is not None:
            return self.noise_sigma
        first = np.abs(truth[0])
        return float(first[first >= _OBJECT_FROM * first.max()].mean()) / (self.snr or _DEFAULT_SNR)
