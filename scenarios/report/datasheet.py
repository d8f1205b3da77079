"""The datasheet of a block sensor."""

from pathlib import Path
from typing import Any

import numpy as np

from camera_sim import BlockSensor
from camera_sim.sensor.characterize import Linearity, PhotonTransfer, linearity, modes, photon_transfer
from recon.measurement.basics import Array, Metrics, Sides
from scenarios.report.page import PAGE_NAMES, Figure, Section, number, plot, write_page

_ROWS = {  # label, scale, digits
    "gain_codes_per_e": ("System gain K, codes/e⁻", 1, 4),
    "quantum_efficiency": ("Quantum efficiency, %", 100, 1),
    "dark_noise_e": ("Temporal dark noise, e⁻", 1, 2),
    "saturation_capacity_e": ("Saturation capacity, e⁻", 1, 0),
    "sensitivity_threshold_e": ("Sensitivity threshold, e⁻", 1, 2),
    "max_snr_db": ("Greatest SNR, dB", 1, 1),
    "dynamic_range_db": ("Dynamic range, dB", 1, 1),
    "dsnu_e": ("DSNU, e⁻", 1, 2),
    "prnu": ("PRNU, %", 100, 2),
    "bits": ("Bits", 1, 0),
    "inl_codes": ("INL, codes", 1, 2),
    "dnl_codes": ("DNL, codes", 1, 2),
    "missing_codes": ("Missing codes", 1, 0),
    "sinad_db": ("SINAD, dB", 1, 1),
    "enob": ("ENOB", 1, 2),
}
DATASHEET_NAMES = (*PAGE_NAMES, "photon-transfer.png", "snr.png", "inl.png", "dnl.png")


def write_datasheet(folder: Path, sensor: BlockSensor, shape: Sides, seed: int, scenario: str) -> Metrics:
    """Measure the sensor, and write the page. Returns the metrics."""
    pixels = photon_transfer(sensor, shape, seed)
    converter = linearity(sensor, seed)
    rates = modes(sensor, shape)
    text = f"{shape[0]} x {shape[1]} pixels, exposed for {1e3 * sensor.exposure(shape[0]):.3g} ms."
    columns = ["Ratio", "Frames/s", "Mbit/s", "ADC energy a frame, µJ", "ADC power, mW"]
    rows = [[name, *(number(value, 1) for value in mode.values())] for name, mode in rates.items()]
    sections = [Section(text=text), Section("Modes", columns=columns, rows=rows)]
    sections += [_pixels(pixels), _converter(converter), Section("The scenario", code=scenario)]
    return write_page(folder, "Datasheet", sections, {**pixels.figures, **converter.figures, "modes": rates})


def _rows(figures: dict[str, float]) -> list[list[str]]:
    rows = _ROWS.items()
    return [[label, number(scale * figures[name], digits)] for name, (label, scale, digits) in rows if name in figures]


def _pixels(curves: PhotonTransfer) -> Section:
    gain = curves.figures["gain_codes_per_e"]
    unclipped = curves.photons * curves.figures["quantum_efficiency"] <= curves.figures["saturation_capacity_e"] * 1.001

    def transfer(axes: Any) -> None:
        axes.plot(curves.means, curves.variances, ".", label="measured")
        axes.plot(curves.means, gain * curves.means, "k--", linewidth=1, label=f"K = {gain:.4g}")

    def snr(axes: Any) -> None:
        photons = np.geomspace(1, curves.photons[unclipped][-1])
        electrons = photons * curves.figures["quantum_efficiency"]
        measured = (curves.means / np.sqrt(np.maximum(curves.variances + curves.dark_variance, 1 / 12)))[unclipped]
        axes.loglog(curves.photons[unclipped], measured, ".", label="measured")
        model = electrons / np.sqrt(electrons + curves.dark_variance / gain**2)
        axes.loglog(photons, model, linewidth=1, label="model")
        axes.loglog(photons, np.sqrt(photons), "k--", linewidth=1, label="ideal sensor")

    labels = "mean above dark, codes", "variance above dark, codes²"
    figures = [plot("photon-transfer", "Photon-transfer curve", *labels, transfer)]
    figures.append(plot("snr", "Signal-to-noise ratio", "photons per pixel", "SNR", snr))
    text = "By the method of EMVA 1288, from uncompressed frames. DSNU and PRNU include the columns' mismatch and any defects."
    return Section("Pixels", text, rows=_rows(curves.figures), figures=figures)


def _converter(curves: Linearity) -> Section:
    def curve(name: str, caption: str, values: Array) -> Figure:
        label = f"{name.upper()}, codes"
        return plot(name, caption, "code", label, lambda axes: axes.plot(curves.codes, values, linewidth=0.6))

    figures = [curve("inl", "Integral non-linearity, from the best line", curves.inl)]
    figures.append(curve("dnl", "Differential non-linearity", curves.dnl))
    text = "The first column's. INL and DNL are from a ramp without noise; SINAD and ENOB are from a sine with it."
    return Section("ADC", text, rows=_rows(curves.figures), figures=figures)
