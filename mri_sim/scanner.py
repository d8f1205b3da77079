"""The scanner: from echo images to noisy, undersampled k-space in each coil."""

import math
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from mri_sim import fields
from mri_sim.cpmg import Cpmg
from mri_sim.phantoms import Phantom
from mri_sim.sampling import sampled_lines
from recon.measurement import FourierOperator, Frame, GaussianNoise, InputError, Setup
from recon.measurement.basics import Array, as_planes, stream
from recon.measurement.basics.settings import Count, NonNegative, Positive, Real, setting
from recon.measurement.echoes.tissues import TissueMaps
from recon.measurement.instrument import Instrument, Scenes
from recon.measurement.operators import Shape
from recon.measurement.operators.fourier import to_kspace

_DEFAULT_SNR = 100.0
_OBJECT_FROM = 0.2  # of the brightest voxel: what counts as the object when an SNR is stated


class CpmgScanner(Instrument, Cpmg):
    """A Cartesian multi-echo scan of one slice. It takes a `Phantom`, or echo images [y, x, echo]. docs/mri.md has the equations."""

    tables = ("fit",)
    scene_keys = ("t2_scale", "myelin_scale")
    revision = 2

    kind: Literal["cpmg"] = "cpmg"
    coils: Count = setting(1, "Receive coils, on a ring.", le=128)
    coil_correlation: NonNegative = setting(0.2, "Of the noise in neighbouring coils.", le=0.9)
    acceleration: Real = setting(1.0, "All lines / those that an echo reads.", ge=1)
    calibration_lines: Count | None = setting(None, "Central lines that every echo reads. By default 40 %, 4 to 24.")
    noise_sigma: NonNegative | None = setting(
        None,
        "Per real component and coil, of one average, in the image's units. In a phantom, relaxed pure water is 1.",
    )
    snr: Positive | None = setting(None, "The object's mean first echo over sigma. 100 unless `noise_sigma` is given.")
    averages: Count = setting(1, "Repeats of the scan, which are averaged.", le=10**4)
    phase_rad: NonNegative = setting(1.0, "The size of the object's smooth phase.")

    @model_validator(mode="after")
    def _one_noise(self) -> Self:
        if self.snr is not None and self.noise_sigma is not None:
            raise ValueError("snr and noise_sigma state the same noise; give only one")
        return self

    def truth(self, scene: Any) -> Array:
        """The complex images [echo, y, x] of a phantom, in units of relaxed pure water, or of echo images [y, x, echo]."""
        if isinstance(scene, Phantom):
            FourierOperator(Shape((self.echoes, *scene.shape)), self.coils)  # refuses what is too large, at once
            images = self.images(scene.maps)
        else:
            images = as_planes(scene)
            if len(images) != self.echoes or not np.isfinite(images).all():
                raise InputError(
                    f"the scene should be a phantom, or finite images of {self.echoes} echoes, echoes last; this has "
                    f"{len(images)}. For a label map, give its tissues"
                )
        return np.asarray(images * fields.object_phase(images.shape[1:], self.phase_rad), np.complex64)

    def noise_covariance(self, sigma: float) -> Array:
        """[coil, coil], of the real parts of the averaged readings, and of the imaginary parts."""
        return sigma**2 / self.averages * fields.noise_correlation(self.coils, self.coil_correlation)

    def stream(self, scene: Any, seed: int = 0) -> Iterator[tuple[Frame, Array | None]]:
        """The one frame, with its truth."""
        truth = self.truth(scene)
        operator = FourierOperator(Shape(truth.shape), self.coils)
        _, height, width = truth.shape
        sigma = self._sigma(truth)
        lines = sampled_lines(self.echoes, height, self.acceleration, self.calibration_lines, stream(seed, "lines"))
        mixing = (sigma * np.linalg.cholesky(self.noise_covariance(1.0))).astype(np.float32)
        coils = fields.sensitivities((height, width), self.coils)
        rng = stream(seed, "k-space noise")
        readings = np.zeros(operator.reading_shape, np.complex64)
        for image, read, kspace in zip(truth, lines, readings, strict=True):
            parts = mixing @ rng.standard_normal((self.coils, 2 * width * read.sum()), np.float32)
            noise = parts.view(np.complex64).reshape(self.coils, -1, width)
            kspace[:, read] = to_kspace(coils * image)[:, read] + noise
        scan_time_s = self.repetition_s * self.averages * int(lines.sum(axis=1).max())
        settings: dict[str, Any] = {"echo_times_s": tuple(self.echo_times_s.tolist())}
        settings |= {"repetition_s": self.repetition_s, "averages": self.averages, "scan_time_s": scan_time_s}
        if isinstance(scene, Phantom):
            settings["voxel_size_m"] = (scene.field_of_view_m / max(height, width),) * 3
        valid = None if lines.all() else np.broadcast_to(lines[:, None, :, None], readings.shape)
        setup = Setup(operator, GaussianNoise(sigma / math.sqrt(self.averages)), settings)
        yield Frame(readings, setup, valid), np.moveaxis(truth, 0, -1)

    def scene_from(self, scenes: Scenes) -> Any:
        return scenes.specimen()

    def tissues(self, scene: Any) -> TissueMaps | None:
        return scene.maps if isinstance(scene, Phantom) else None

    def sample_arrays(self, frame: Frame, truth: Array) -> dict[str, Array]:
        return super().sample_arrays(frame, truth) | {"valid": frame.used.astype(np.uint8)}

    def _sigma(self, truth: Array) -> float:
        if self.noise_sigma is not None:
            return self.noise_sigma
        first = np.abs(truth[0])
        return float(first[first >= _OBJECT_FROM * first.max()].mean()) / (self.snr or _DEFAULT_SNR)
