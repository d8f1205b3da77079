"""A block sensor's datasheet, measured from its codes as a lab would measure them."""

import math
from dataclasses import dataclass

import numpy as np

from camera_sim.scenes.light import Still
from camera_sim.sensor.block_sensor import RATIOS, BlockSensor
from recon.measurement import InputError
from recon.measurement.basics import Array, Sides, stream

_LEVELS = 60  # of light, up to a little past saturation; EMVA 1288 asks for at least 50
_SPATIAL_FRAMES = 64
_SAMPLES_PER_CODE = 32  # on the ramp; fixes DNL to 1/32 of a code
_MOST_RAMP_SAMPLES = 2**21
_SINE_SAMPLES, _SINE_PERIODS, _SINE_SWING = 2**14, 1021, 0.9


@dataclass(frozen=True, eq=False)
class PhotonTransfer:
    """EMVA 1288's figures, and its curves by light level. Means and variances are in codes, less those of the dark."""

    figures: dict[str, float]
    photons: Array
    means: Array
    variances: Array
    dark_variance: float


@dataclass(frozen=True, eq=False)
class Linearity:
    """One column's ADC. `inl` and `dnl` are by code, in codes."""

    figures: dict[str, float]
    codes: Array
    inl: Array
    dnl: Array


def flat_frames(sensor: BlockSensor, shape: Sides, photons: float, count: int, seed: int, series: int = 0) -> Array:
    """Uncompressed codes [frame, y, x] under even light, at the exposure of the sensor's own mode."""
    chip = sensor.in_mode(1.0).chip((1, *shape))
    exposure_s = sensor.exposure(shape[0])
    light = chip.arranged(np.array(photons))
    codes = (chip.read_out(light, exposure_s, stream(seed, "flat", series, frame)) for frame in range(count))
    return np.concatenate(list(map(chip.grid.paste, codes)))


def photon_transfer(sensor: BlockSensor, shape: Sides, seed: int = 0) -> PhotonTransfer:
    """Follow EMVA 1288 (linear model), varying the light at a fixed exposure."""
    pixel, adc = sensor.pixel, sensor.adc
    most_e = min(pixel.full_well_e, 1e6 * (adc.reference_v - adc.black_level_v) / pixel.conversion_gain_uv_per_e)
    photons = np.linspace(0, 1.1 * most_e / pixel.quantum_efficiency, _LEVELS + 1)
    pairs = (flat_frames(sensor, shape, level, 2, seed, series).astype(float) for series, level in enumerate(photons))
    means, variances = np.transpose([(pair.mean(), np.var(pair[0] - pair[1]) / 2) for pair in pairs])
    dark_variance = float(variances[0])
    means, variances = means - means[0], variances - dark_variance
    saturated = _saturation(means, variances)
    linear = (means <= 0.7 * means[saturated]) & (photons > 0)
    if not (linear.any() and variances[linear].sum() > 0):
        raise InputError("EMVA 1288 needs noise that grows with light; check the sensor's range and dark current")
    gain = float(means[linear] @ variances[linear] / (means[linear] @ means[linear]))
    efficiency = float(photons[linear] @ means[linear] / (photons[linear] @ photons[linear])) / gain
    capacity_e = efficiency * float(photons[saturated])
    floor_e = math.sqrt(max(dark_variance, 0.24)) / gain
    threshold_e = 0.5 + math.sqrt(0.25 + floor_e**2)  # where the SNR is 1

    def spatial(level: float, series: int) -> tuple[float, float]:
        frames = flat_frames(sensor, shape, level, _SPATIAL_FRAMES, seed, series)
        fixed = frames.mean(axis=0).var(ddof=1) - frames.var(axis=0, ddof=1, dtype=np.float32).mean() / _SPATIAL_FRAMES
        return float(frames.mean()), max(0.0, float(fixed))

    dark_mean, dark_fixed = spatial(0, _LEVELS + 1)
    half_mean, half_fixed = spatial(photons[saturated] / 2, _LEVELS + 2)
    figures = {
        "gain_codes_per_e": gain,
        "quantum_efficiency": efficiency,
        "dark_noise_e": math.sqrt(max(dark_variance, 0.24) - 1 / 12) / gain,
        "saturation_capacity_e": capacity_e,
        "sensitivity_threshold_e": threshold_e,
        "max_snr_db": 10 * math.log10(capacity_e),
        "dynamic_range_db": 20 * math.log10(capacity_e / threshold_e),
        "dsnu_e": math.sqrt(dark_fixed) / gain,
        "prnu": math.sqrt(max(0.0, half_fixed - dark_fixed)) / (half_mean - dark_mean),
    }
    return PhotonTransfer(figures, photons[1:], means[1:], variances[1:], dark_variance)


def _saturation(means: Array, variances: Array) -> int:
    """The level at which the variance peaks, before the mean stops rising."""
    return int(np.argmax(np.where(means <= 0.995 * means.max(), variances, -np.inf)))


def linearity(sensor: BlockSensor, seed: int = 0) -> Linearity:
    """The first column's ADC: INL and DNL from a slow ramp without noise, ENOB from a sine with it."""
    adc = sensor.adc.model_copy(update={"black_level_v": 0.0})
    quiet = adc.model_copy(update={"read_noise_uv": 0.0, "sampling_capacitor_ff": None})
    rng = stream(seed, "linearity")
    samples = min(_MOST_RAMP_SAMPLES, _SAMPLES_PER_CODE * (adc.top_code + 1))
    ramp = (np.arange(samples) + 0.5) / samples * adc.reference_v
    ramp_codes = quiet.make(np.zeros((1, samples), int), sensor.device_seed).convert_steady(ramp, rng)
    codes = np.arange(int(ramp_codes.min()) + 1, int(ramp_codes.max()))  # the end codes are open on one side
    if len(codes) < 2:
        raise InputError("the ADC gives fewer than four codes over its range; give it more cycles or gain")
    widths = np.bincount(ramp_codes)[codes]
    dnl = widths / widths.mean() - 1
    edges = np.cumsum(dnl)
    inl = edges - np.polynomial.Polynomial.fit(codes, edges, 1)(codes)

    phase = 2 * np.pi * _SINE_PERIODS * np.arange(_SINE_SAMPLES) / _SINE_SAMPLES
    sine = adc.reference_v * (1 + _SINE_SWING * np.sin(phase)) / 2
    sine_codes = adc.make(np.zeros((1, _SINE_SAMPLES), int), sensor.device_seed).convert_steady(sine, rng)
    power = np.abs(np.fft.rfft(sine_codes.astype(float))[1:]) ** 2
    tone = power[_SINE_PERIODS - 1]
    sinad_db = 10 * math.log10(tone / (power.sum() - tone) / _SINE_SWING**2)  # referred to a full-scale sine
    figures = {"bits": adc.code_bits, "inl_codes": float(np.abs(inl).max()), "dnl_codes": float(np.abs(dnl).max())}
    figures |= {"missing_codes": int(np.sum(widths == 0)), "sinad_db": sinad_db, "enob": (sinad_db - 1.76) / 6.02}
    return Linearity(figures, codes, inl, dnl)


def modes(sensor: BlockSensor, shape: Sides) -> dict[str, dict[str, float]]:
    """Top frame rate, data rate and ADC energy at each ratio that the block allows."""
    table = {}
    for ratio, name in RATIOS.items():
        if (sensor.block * ratio).is_integer():
            costs = sensor.in_mode(ratio, exposure_s=None).costs(Still(np.ones(shape)))
            energy_uj = costs["adc_energy_uj"]
            table[name] = {key: costs[key] for key in ("frame_rate_hz", "data_rate_mbit_per_s")}
            table[name] |= {"adc_energy_per_frame_uj": energy_uj, "adc_power_mw": 1e-3 * energy_uj / costs["time_s"]}
    return table
