"""Golden vectors and waveforms of the block sensor's digital side, for checking logic that is to match it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from camera_sim.scenes.light import as_scene
from camera_sim.sensor.block_sensor import BlockSensor
from camera_sim.sensor.sigma_delta import Converter
from recon.measurement.basics import Array, stream

VECTOR_NAMES = ("selects.hex", "bits.txt", "codes.hex", "vectors.json", "waveform.vcd")
_WAVEFORM_CONVERSIONS = 64


@dataclass(frozen=True, eq=False)
class GoldenVectors:
    """The conversions of one block, cycle by cycle.

    Attributes:
        selects: [conversion, sampling cycle], the pixel on the modulator's input.
        bits: [conversion, cycle], the comparator's decisions, the second step's included.
        codes: [conversion], what the decimator makes of them.
    """

    adc: Converter
    selects: Array
    bits: Array
    codes: Array

    @classmethod
    def of(cls, sensor: BlockSensor, scene: Any, seed: int = 0) -> GoldenVectors:
        """For the block at the centre of the scene."""
        light = as_scene(scene, 1)
        rng = stream(seed, "golden vectors")
        chip = sensor.chip(light.shape)
        exposure_s = sensor.exposure(light.shape[1])
        flux = sensor.filtered(light.mean(0, exposure_s)) * sensor.photons_per_pixel / light.full_scale
        signal = chip.pixels.expose(chip.arranged(flux), exposure_s, rng)
        bits = np.zeros((len(chip.selects.pixels), sensor.adc.conversion_cycles, signal.shape[1]), np.uint8)
        codes = chip.converters.cycle_by_cycle(signal, sensor.pixel.volts_per_e, chip.selects, rng, bits)
        down, across = chip.grid.counts
        centre = down // 2 * across + across // 2
        return cls(sensor.adc, chip.selects.pixels, bits[..., centre], codes[:, centre])

    def write(self, folder: Path) -> None:
        """One conversion on each line, as Verilog's $readmemh and $readmemb take them, with vectors.json and waveform.vcd."""
        np.savetxt(folder / "selects.hex", self.selects, "%x")
        np.savetxt(folder / "bits.txt", self.bits, "%d")
        np.savetxt(folder / "codes.hex", self.codes, "%x")
        adc = self.adc
        design = dict(order=adc.order, cycles=adc.cycles, residue_cycles=adc.second_step, code_bits=adc.code_bits)
        arrays = {name: getattr(self, name).tolist() for name in ("selects", "bits", "codes")}
        (folder / "vectors.json").write_text(json.dumps(design | {"clock_hz": adc.clock_hz} | arrays) + "\n")
        self._write_waveform(folder / "waveform.vcd")

    def _write_waveform(self, path: Path) -> None:
        """The conversions one after another, as if one ADC made them all. Inputs change on the falling edge."""
        from vcd import VCDWriter

        widths = dict(clk=1, first=1, residue=1, select=12, bit_in=1, code=self.adc.code_bits, code_valid=1)
        with path.open("w") as file, VCDWriter(file, timescale="1 ps", date="") as writer:
            wires = {name: writer.register_var("adc", name, "wire", size, init=0) for name, size in widths.items()}
            bits = self.bits[:_WAVEFORM_CONVERSIONS]
            for tick, (conversion, cycle) in enumerate([*np.ndindex(bits.shape), (len(bits), 0)]):
                falling, rising = (round((tick + phase) * 1e12 / self.adc.clock_hz) for phase in (0, 0.5))
                values = {"clk": 0, "first": cycle == 0, "residue": cycle >= self.adc.cycles}
                values["code_valid"] = cycle == 0 < conversion
                if values["code_valid"]:
                    values["code"] = self.codes[conversion - 1]
                if conversion < len(bits):
                    values["bit_in"] = bits[conversion, cycle]
                    values["select"] = self.selects[conversion, min(cycle, self.adc.cycles - 1)]
                for name, value in values.items():
                    writer.change(wires[name], falling, int(value))
                writer.change(wires["clk"], rising, 1)
