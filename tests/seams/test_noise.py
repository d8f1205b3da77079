"""Every noise model against its own samples, and one from outside the package against the whole product."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest

import recon
import scenarios
from camera_sim import SinglePixelCamera
from recon.measurement import (
    BlockOperator,
    CoilNoise,
    DetectorNoise,
    FourierOperator,
    Frame,
    GaussianNoise,
    MagnitudeNoise,
    Measurement,
    Noise,
    PixelOperator,
    PoissonNoise,
    SensorNoise,
    Setup,
    TabulatedNoise,
)
from recon.metrics import psnr, residuals


@dataclass(frozen=True)
class BinomialNoise(Noise):
    """A gated detector that fires at most once in each of its gates. Nothing in the package knows of it."""

    gates: int

    kind = "binomial"
    stored_fields = {"trials": "gates"}

    def variance(self, mean):
        mean = np.clip(mean, 0.5, self.gates - 0.5)
        return mean * (1 - mean / self.gates)

    def draw(self, mean, rng):
        return rng.binomial(self.gates, np.clip(mean / self.gates, 0, 1))


RNG = np.random.default_rng(0)
IMAGE = RNG.uniform(0.1, 1, (1, 64, 64))
PATTERNS = BlockOperator(IMAGE.shape, RNG.random((1, 1, 16, 16)) < 0.6, (4, 4), (4, 4), 20.0)  # readings near 100
COILS = FourierOperator(IMAGE.shape, 2, RNG.normal(size=(2, 64, 64, 2)).view(complex)[..., 0])
GAINS = RNG.uniform(0.8, 1.2, PATTERNS.reading_shape), RNG.uniform(0.8, 1.2, IMAGE.shape)
MODELS = {
    "counts": (PoissonNoise(3.0), PATTERNS),
    "rare counts": (PoissonNoise(), PATTERNS.scaled(0.003)),
    "many counts": (PoissonNoise(), PATTERNS.scaled(1e4)),
    "dead time": (PoissonNoise(2.0, dead_share=3e-4), PATTERNS.scaled(10)),
    "bunched counts": (PoissonNoise(dispersion=3.0), PATTERNS),
    "gaussian": (GaussianNoise(4.0, 50.0), PATTERNS),
    "complex": (GaussianNoise(0.3), COILS),
    "photodiode": (GaussianNoise(4.0, 50.0, shot_gain=0.5, top_code=4095), PATTERNS),
    "saturated photodiode": (GaussianNoise(4.0, -80.0, shot_gain=0.5, top_code=60), PATTERNS),
    "coils": (CoilNoise(0.3, coupling=np.array([[1.4, 0.5 + 0.5j], [0.5 - 0.5j, 0.6]])), COILS),
    "sensor": (SensorNoise(300.0, 9.0, 2.0, 4095, 30.0, *GAINS), PATTERNS),
    "saturated sensor": (SensorNoise(300.0, 9.0, 2.0, 140, 30.0, *GAINS), PATTERNS),
    "scmos": (DetectorNoise(2.0, 100.0, 3.0), PATTERNS),
    "emccd": (DetectorNoise(30.0, 500.0, 10.0, excess=2.0), PATTERNS.scaled(10)),
    "saturated scmos": (DetectorNoise(0.5, 100.0, 3.0, top_code=210), PATTERNS),
    "rician": (MagnitudeNoise(0.07), PixelOperator(IMAGE.shape)),
    "chi": (MagnitudeNoise(0.02, coils=8), PixelOperator(IMAGE.shape)),
    "curve": (TabulatedNoise(np.array([50.0, 100, 150]), np.array([4.0, 30, 9])), PATTERNS),
    "correlated": (
        TabulatedNoise(np.zeros(1), np.full(1, 0.01), np.outer(*[[4.0, 3, 1, 0.2]] * 2)),
        PixelOperator(IMAGE.shape),
    ),
    "binomial": (BinomialNoise(300), PATTERNS),
}


def test_every_implementation_is_here():
    assert {type(noise) for noise, _ in MODELS.values()} >= {
        each for each in Noise.implementations() if each.__module__.startswith("recon.")
    }


@pytest.mark.parametrize("name", [name for name in MODELS if "saturated" not in name])
def test_samples_have_the_stated_mean_and_variance(name, rng):
    noise, operator = MODELS[name]
    mean = operator.forward(noise.pixel_gain * IMAGE)
    shared = noise.pixel_variance(IMAGE)
    variance = noise.variance(mean) + (0 if shared is None else operator.propagate(shared))
    errors = np.stack([noise.signal(noise.sample(operator, IMAGE, rng)) - mean for _ in range(50)]) / np.sqrt(variance)
    errors = errors.view(errors.real.dtype)
    # 200,000 readings, of which up to 16 share their noise, fix both to 1 % or better.
    assert errors.mean() == pytest.approx(0, abs=0.04)
    assert errors.var() == pytest.approx(1, abs=0.04)


def test_coils_samples_have_the_stated_covariance(rng):
    noise, operator = MODELS["coils"]
    samples = np.hstack([noise.sample(operator, 0 * IMAGE, rng).reshape(2, -1) for _ in range(10)])
    np.testing.assert_allclose(np.cov(samples) / 2, noise.coil_covariance(2), atol=4 * 0.3**2 / np.sqrt(40_000))


@pytest.mark.parametrize("name", MODELS)
def test_the_true_scenes_residuals_are_standard(name, rng):
    noise, operator = MODELS[name]
    frames = [Frame(noise.sample(operator, IMAGE, rng), Setup(operator, noise)) for _ in range(20)]
    assert np.mean(noise.bounds(frames[0].readings) != 0) > 0.1 or "saturated" not in name
    found = np.concatenate([residuals(frame, IMAGE[0], noise) for frame in frames])
    assert found.size >= 20 * IMAGE.size
    assert np.mean(found**2) == pytest.approx(1, abs=0.05)
    assert np.mean(residuals(frames[0], 10 * IMAGE[0], noise) ** 2) > 1.3


def test_a_simulated_photodiode_that_saturates_fits_its_model(scene):
    diode = {"gain_codes_per_e": 0.02, "bits": 8, "read_noise_e": 100}
    measurement = SinglePixelCamera(detector="photodiode", photodiode=diode, photons_per_pixel=2e4).acquire(scene)
    assert 0.2 < np.mean(measurement.readings == 255) < 0.8
    assert np.mean(residuals(measurement[0], scene, measurement.noise) ** 2) == pytest.approx(1, abs=4 / 32)


@pytest.mark.parametrize("name", MODELS)
def test_a_file_holds_the_model(name, tmp_path, rng):
    noise, operator = MODELS[name]
    recon.write(tmp_path / "m.h5", Measurement(noise.sample(operator, IMAGE, rng)[None], operator, noise))
    read = recon.read(tmp_path / "m.h5").noise
    assert type(read) is type(noise)
    np.testing.assert_equal(read.stored(), noise.stored())


def test_a_model_from_outside_reconstructs_reports_and_gives_error_bars(scene, rng, tmp_path):
    noise = BinomialNoise(gates=1500)
    operator = SinglePixelCamera(peak=30).operator((1, *scene.shape), 0)
    measurement = Measurement(noise.sample(operator, scene[None], rng)[None], operator, noise)
    recon.write(tmp_path / "m.h5", measurement, scene)
    with h5py.File(tmp_path / "m.h5") as file:
        assert set(file["noise"].attrs) == {"kind", "trials"}
    scenarios.reconstruct_file(tmp_path / "m.h5", tmp_path / "x.npy", report=tmp_path / "report", uncertainty=True)
    image, sigma = np.load(tmp_path / "x.npy"), np.load(tmp_path / "x-sigma.npy")
    assert psnr(image, scene) > psnr(recon.reconstruct(measurement, "linear"), scene) + 4
    assert np.mean(np.abs(image - scene) < 1.645 * sigma) == pytest.approx(0.9, abs=0.06)
    page = Path(tmp_path / "report/report.html").read_text()
    assert "binomial" in page
    assert "consistent with the noise" in page


def test_a_file_refuses_a_model_that_it_would_not_give_back(tmp_path):
    @dataclass(frozen=True)
    class Nameless(PoissonNoise):
        """It would be read as its parent."""

    @dataclass(frozen=True)
    class Amplified(PoissonNoise):
        gain: float = 1.0
        kind = "amplified"

    def written(noise):
        recon.write(tmp_path / "m.h5", Measurement(np.ones((1, *PATTERNS.reading_shape)), PATTERNS, noise))
        return recon.read(tmp_path / "m.h5").noise

    assert written(Amplified(2.0)) == Amplified(2.0)
    with pytest.raises(recon.InputError, match="would lose this Amplified's gain"):
        written(Amplified(gain=4.0))
    with pytest.raises(recon.InputError, match="kind of its own"):
        written(Nameless())
