"""The commands that only the block sensor has."""

import recon
from camera_sim import BlockSensor
from recon.measurement.basics import Metrics, PathLike
from recon.measurement.io.outputs import Output
from scenarios.config.loading import Given, Overrides, resolved
from scenarios.config.schema import Scenario


def vectors(scenario: Given, folder: PathLike, overrides: Overrides = None) -> None:
    """Write a block sensor's golden vectors and waveform into a folder."""
    from camera_sim.sensor.golden import VECTOR_NAMES, GoldenVectors

    scenario, inputs = resolved(scenario, overrides)
    with Output(folder, "vectors", VECTOR_NAMES, inputs).filling() as scratch:
        GoldenVectors.of(_sensor(scenario, "golden vectors are"), scenario.light(), scenario.seed).write(scratch)


def _sensor(scenario: Scenario, what: str) -> BlockSensor:
    if not isinstance(sensor := scenario.instrument, BlockSensor):
        raise recon.InputError(f"{what} for instrument.kind = 'block_sensor', not '{sensor.kind}'")
    return sensor


def characterize(scenario: Given, folder: PathLike, overrides: Overrides = None) -> Metrics:
    """Write a block sensor's datasheet into a folder. The scene gives only its size. Returns what metrics.json holds."""
    from scenarios.report.datasheet import DATASHEET_NAMES, write_datasheet

    scenario, inputs = resolved(scenario, overrides)
    sensor = _sensor(scenario, "a datasheet is").model_copy(update={"mosaic": None})
    _, height, width = scenario.light().shape
    with Output(folder, "datasheet", DATASHEET_NAMES, inputs).filling() as scratch:
        return write_datasheet(scratch, sensor, (height, width), scenario.seed, scenario.toml())
