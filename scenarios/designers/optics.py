"""Designing a single-pixel camera's patterns."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from camera_sim import SinglePixelCamera
from camera_sim.design.descent import Problem, adapted, as_greys, can_adapt, clouds
from camera_sim.design.layouts import Layout, layouts
from camera_sim.design.objective import Variances
from camera_sim.design.spectra import LocalSpectra
from camera_sim.single_pixel.own_patterns import MOST_VALUES, OwnPatterns
from recon.measurement.basics import Array, InputError, Progress, Sides, check_size
from recon.measurement.instrument import COSTS
from recon.measurement.operators import Blurred, PixelOperator, Shape, orders
from scenarios.config.design import DesignSettings
from scenarios.config.limits import PICTURE_QUALITIES
from scenarios.config.schema import Scenario
from scenarios.designers.cameras import Task, choose, drawing, first_within
from scenarios.designers.plan import Design, varied, with_instrument

_WHOLE_SIDE = 64  # of the image, for one detector, if the scenario has no scene
_BLOCKS = (8, 16, 32, 64, 128)
_COUNTS = 256  # the most numbers of patterns that are tried against the limits
_NO_NOISE = 1e12  # photons
_MOST_SIGNED_VALUES = 2**23


def design(scenario: Scenario, settings: DesignSettings, progress: Progress | None) -> Design:
    given = scenario.instrument
    assert isinstance(given, SinglePixelCamera)
    settings.check_names(
        [*(name for name in COSTS if name not in ("scan_time_s", "adc_energy_uj")), *PICTURE_QUALITIES]
    )
    scene = scenario.scene
    if not scene.model_fields_set & {"path", "builtin", "size"} and (
        given.block_side is None or settings.at_most.get("detectors", 2) < 2
    ):
        own = given.patterns.levels.shape[-1] if isinstance(given.patterns, OwnPatterns) else None
        scenario = scenario.model_copy(update={"scene": scene.model_copy(update={"size": own or _WHOLE_SIDE})})
    light = scenario.light()
    limits = [limit for limit in settings.limits if limit.name in COSTS]
    if (channels := light.shape[0]) > settings.at_most.get("detectors", channels) and given.detector != "spectrometer":
        raise InputError(
            f"design: at_most.detectors = {settings.at_most['detectors']:g} can't be met, since each of the scene's {channels} "
            "channels needs its own; set scene.grey = true, or detector = 'spectrometer'"
        )
    camera = first_within(_variants(given, light.shape, settings.signed), light, limits)
    grid = camera.grid(light.shape)
    count = camera.pattern_count(grid)
    if count % (1 + camera.pairs):
        raise InputError(f"design: {count} patterns can't be shown in pairs; give an even number of measurements")
    functions = count // (1 + camera.pairs)
    check_size("design: the patterns", (count, grid.pixels), MOST_VALUES)
    if settings.signed:
        check_size("design: the signed patterns", (functions, grid.pixels), min(_MOST_SIGNED_VALUES, grid.pixels**2))
    noise = _noise(camera, light.shape)
    is_ideal = settings.signed and camera.photons_per_pixel == _NO_NOISE

    def proposals(scenes: LocalSpectra) -> dict[str, Layout]:
        problem = Problem(scenes, noise, is_paired=camera.pairs)
        found = layouts(problem, functions, grid.block, camera.stride if grid.cover > 1 else None)
        start = partial(clouds, functions, grid.block)
        greys: dict[str, Layout] = {"clouds": lambda rng: as_greys(start(rng))}
        if settings.scenes and can_adapt(functions, grid.block):  # generated scenes would only lead them astray
            greys["adapted"] = lambda rng: as_greys(adapted(scenes, start(rng), rng))
        return greys if is_ideal else found | greys if settings.signed else found

    def blurred(picture: Array) -> Array:
        lens = camera.behind_optics(PixelOperator(Shape((1, *picture.shape)), 1.0))
        return lens.apply(picture[None])[0] if isinstance(lens, Blurred) else picture

    standards = _standards(given, camera, light.shape)
    task = Task(
        layouts=proposals,
        install=lambda patterns: varied(camera, patterns=patterns, coarse_throughput=None),
        rivals={name: standards[name] for name in ("hadamard", "binned") if name in standards and not is_ideal},
        standards=standards,
        sides=grid.block,
        count=count,
        is_whole=camera.block is None,
        optics=blurred,
    )
    outcome = choose(scenario, settings, task, progress)
    patterns = _patterns_of(outcome.camera, grid.block, count)
    arrays = {"patterns": patterns}
    if camera.pairs:
        arrays["signed"] = 2 * patterns.reshape(functions, -1).astype(np.float32) - 1
    designed = with_instrument(scenario, task.install(patterns))
    return Design(
        designed, standards, outcome.trials, "psnr_db", outcome.truth, arrays, drawing(patterns), outcome.method
    )


def _variants(given: SinglePixelCamera, shape: Sides, is_signed: bool) -> Iterator[SinglePixelCamera]:
    """The camera as it is, then with fewer patterns and fewer detectors, as far as the scenario leaves those open.

    Each shows Hadamard's patterns, which can be made at any size.
    """
    is_own = isinstance(given.patterns, OwnPatterns)
    is_open = given.block is None and given.block_side and not given.stride
    for block in [*(each for each in _BLOCKS if each < max(shape[1:])), None] if is_open else [given.block_side]:
        camera = varied(given, patterns="hadamard", block=block, shared_patterns=None, pattern_seed=None)
        grid = camera.grid(shape)
        usual = camera.pattern_count(grid) if is_open else given.pattern_count(grid)
        is_fixed = given.ratio or given.measurements or is_own
        if is_signed and not given.pairs:
            camera, usual = varied(camera, pairs=True), 2 * usual
        if is_signed and not (given.peak or given.photons_per_pixel):
            camera = varied(camera, photons_per_pixel=_NO_NOISE)
        step = (1 + camera.pairs) * -(-usual // _COUNTS)
        for count in [usual] if is_fixed else range(usual + usual % (1 + camera.pairs), 0, -step):
            is_as_given = count == camera.pattern_count(grid) and is_fixed
            yield camera if is_as_given else varied(camera, ratio=None, measurements=count)


def _noise(camera: SinglePixelCamera, shape: Sides) -> Variances:
    dark, shot = camera.variances(shape)
    pixels = camera.grid(shape).pixels
    if camera.pairs:  # the two readings of a pair hold all of the light between them
        return Variances(reading=2 * dark, stray=shot * pixels)
    return Variances(reading=dark, stray=shot * pixels / (camera.contrast or np.inf), shot=shot)


def _standards(given: SinglePixelCamera, camera: SinglePixelCamera, shape: Sides) -> dict[str, SinglePixelCamera]:
    """With the same detectors, number of patterns and light. Not every family can make every number."""
    sides = (1, *camera.grid(shape).block) if camera.block else shape
    names = [
        "bernoulli" if camera.block and not camera.pairs else "hadamard-scrambled",
        "hadamard",
        "fourier",
        "binned",
    ]
    families = dict(zip(names, names, strict=True))
    if given.patterns not in map(orders.folded, names) and given.block_side == camera.block:
        families["as given" if isinstance(given.patterns, OwnPatterns) else given.patterns] = given.patterns
    found = {}
    for name, patterns in families.items():
        with suppress(InputError):
            standard = varied(camera, patterns=patterns, **{"coarse_throughput": None} if name == "binned" else {})
            standard.operator(shape if name == "as given" else sides, 0)
            found[name] = standard
    return found


def _patterns_of(camera: object, sides: Sides, count: int) -> Array:
    """[pattern, y, x], without their complements."""
    assert isinstance(camera, SinglePixelCamera)
    if isinstance(camera.patterns, OwnPatterns):
        return camera.patterns.levels
    named = orders.named_patterns(camera.patterns, (1, *sides), count // (1 + camera.pairs))
    return np.stack([named.patterns(slice(at, at + 1))[0] > 0.5 for at in range(len(named.rows))]).view(np.uint8)
