"""Designing a block sensor's selection matrix."""

import math
from functools import partial
from typing import cast

import numpy as np
from numpy.random import Generator

from camera_sim import BlockSensor
from camera_sim.design.descent import Problem
from camera_sim.design.layouts import Layout, layouts
from camera_sim.design.objective import Variances
from camera_sim.design.spectra import LocalSpectra
from camera_sim.sensor.block_sensor import RATIOS
from recon.measurement import SensorNoise
from recon.measurement.basics import Array, InputError, Progress
from recon.measurement.instrument import COSTS
from scenarios.config.design import DesignSettings
from scenarios.config.limits import PICTURE_QUALITIES
from scenarios.config.schema import Scenario
from scenarios.designers.cameras import Task, choose, drawing, first_within
from scenarios.designers.plan import Design, varied, with_instrument

_PICKS = "pixels_per_measurement"


def design(scenario: Scenario, settings: DesignSettings, progress: Progress | None) -> Design:
    given = cast(BlockSensor, scenario.instrument)
    settings.check_names([*(name for name in COSTS if name != "scan_time_s"), _PICKS, *PICTURE_QUALITIES])
    if given.ratio == 1:
        raise InputError("design: at a ratio of 1 each pixel is read alone, so there is no selection to design")
    most_on = min(given.adc.cycles, math.floor(settings.at_most.get(_PICKS, given.adc.cycles)))
    if most_on < 1 or _PICKS in settings.at_least:
        raise InputError(f"design: {_PICKS} takes only a ceiling, of at least 1")
    light = scenario.light()
    is_open = not given.model_fields_set & {"ratio", "selection_matrix"}
    lower = [ratio for ratio in RATIOS if is_open and ratio < given.ratio and (given.block * ratio).is_integer()]
    limits = [limit for limit in settings.limits if limit.name in COSTS]
    sensor = first_within([given, *(varied(given, ratio=ratio) for ratio in lower)], light, limits)
    sensor = varied(sensor, exposure_s=sensor.exposure(light.shape[1]))  # so that the trials' small crops keep it
    side, count = sensor.block, round(sensor.ratio * sensor.block**2)

    def proposals(scenes: LocalSpectra) -> dict[str, Layout]:
        problem = Problem(scenes, _noise(sensor), most_on)
        found = layouts(problem, count, (side, side))
        if sensor.mosaic and not count % 4:
            alone = layouts(problem, count // 4, (side // 2, side // 2))
            found |= {f"{name}, by colour": partial(_by_colour, layout) for name, layout in alone.items()}
        return found

    standards = {"as given": sensor} if sensor.selection_matrix else {}
    standards["random"] = varied(sensor, selection="random", selection_matrix=None)
    if 1 / sensor.ratio <= sensor.adc.cycles:
        standards["binned"] = varied(sensor, selection="binned", selection_matrix=None)
    task = Task(
        layouts=proposals,
        install=lambda rows: varied(sensor, selection=None, selection_matrix=rows.reshape(count, -1).astype(float)),
        rivals={name: each for name, each in standards.items() if _matrix(each).sum(axis=1).max() <= most_on},
        standards=standards,
        sides=(side, side),
        count=count,
        is_colour=bool(sensor.mosaic),
    )
    outcome = choose(scenario, settings, task, progress)
    matrix = _matrix(cast(BlockSensor, outcome.camera))
    designed = with_instrument(scenario, varied(cast(BlockSensor, task.install(matrix)), exposure_s=given.exposure_s))
    sheet = drawing(matrix.reshape(count, side, side))
    arrays = {"selection_matrix": matrix}
    barred = [name for name in standards if name not in task.rivals]
    return Design(designed, standards, outcome.trials, "psnr_db", outcome.truth, arrays, sheet, outcome.method, barred)


def _matrix(sensor: BlockSensor) -> Array:
    return (sensor.selects().weights > 0).astype(np.uint8)


def _noise(sensor: BlockSensor) -> Variances:
    """A code is the mean of its pixels, so as a sum its read noise grows with their number."""
    setup = varied(sensor, calibration_frames=0, mosaic=None).setup((1, sensor.block, sensor.block))
    noise = cast(SensorNoise, setup.noise)
    electrons = noise.electrons_per_unit
    codes = electrons * sensor.pixel.volts_per_e * sensor.adc.codes_per_v
    return Variances(noise.pixel_variance_e2 / electrons**2, 1 / electrons, read=noise.read_variance / codes**2)


def _by_colour(layout: Layout, rng: Generator) -> Array:
    """Patterns that each stay on one of a mosaic's four kinds of pixel."""
    patterns = layout(rng)
    return np.concatenate([np.kron(patterns, corner) for corner in np.eye(4, dtype=bool).reshape(4, 2, 2)])
