"""Designing a CPMG protocol: trials with the real reconstruction and fit, guided by a surface through their errors."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np

from mri_sim import CpmgScanner, Phantom
from mri_sim.anatomy import PHANTOMS
from mri_sim.protocols import DIMENSIONS, KEYS, LEAST_ECHOES, Protocols
from mri_sim.pulseq_system import PulseqSystem
from recon.measurement.basics import InputError, Progress, dimensions, stream
from recon.measurement.echoes.pulses import Pulses
from scenarios.batch.sources import Source
from scenarios.config.design import DesignSettings
from scenarios.config.limits import QUALITIES, Limit, quality_named, why_none_fits
from scenarios.config.scenes import SceneSettings
from scenarios.config.schema import Scenario
from scenarios.designers import surface
from scenarios.designers.examples import sources, variants
from scenarios.designers.plan import DESIGNED, Design, compared, means, tried, varied, with_instrument

_QUALITIES = {"mwf": "mwf_rms_error", "t2": "t2_rms_error_s"}
_COSTS = ("scan_time_s", "detectors", "data_rate_mbit_per_s")
_CANDIDATES = 2048
_ROUNDS = (14, 8, 6)  # trials. The first round is spread evenly, and the others go where the surface is low or unsure
_MOST_REPEATS = 2.2  # times as many trials, of phantoms so small that they are quick, and their errors unsteady
_TRAINING, _CHOOSING, _TESTING = 7, 4, 4
_TRIAL_VOXELS = 96**2  # with one coil. Larger phantoms are drawn more coarsely
_COIL_COST = 0.12  # of each further coil, as a share of a trial's time
_TRIAL_SLICES = 8
_SHORTEST_READOUT_S = 5e-4


def design(scenario: Scenario, settings: DesignSettings, progress: Progress | None) -> Design:
    given = cast(CpmgScanner, scenario.instrument)
    settings.check_names([*_COSTS, *KEYS, *QUALITIES, *filter(quality_named, [*settings.at_most, *settings.at_least])])
    quality = _QUALITIES[settings.map or "mwf"]
    subject = _phantom(scenario.scene)
    given.readout_s(given.noise_spacing_s or given.echo_spacing_s)
    # The noise is the receiver's, so it must not follow the signal as `snr` does.
    noise = {"snr": None, "noise_sigma": float(f"{given.stated_sigma(given.truth(subject)):.6g}")}
    start = varied(given, **noise, noise_spacing_s=given.noise_spacing_s or given.echo_spacing_s)
    space = _space(scenario, settings, subject)
    protocols = _allowed(space, settings, start, subject, scenario.seed)
    points = np.array([space.point_of(each) for each in protocols])
    phantoms = _phantoms(scenario, settings, subject)
    told = scenario if not scenario.fit.says_nothing else _with_known_pulses(scenario, given)

    def scanner(index: int) -> CpmgScanner:
        return _scanner(start, protocols[index], scenario.seed)

    done: list[int] = []
    errors: list[float] = []
    repeats = np.clip(_affordable_voxels(given) / math.prod(phantoms[0].shape), 1, _MOST_REPEATS)
    for count in (int(repeats * each) for each in _ROUNDS):
        scenes = np.arange(len(done) + count) % _TRAINING
        picks = _next_trials(points, done, errors, scenes, count)
        jobs = [
            (scanner(at), phantoms[scenes[len(done) + n]], scenario.seed + len(done) + n) for n, at in enumerate(picks)
        ]
        trials = tried(told, jobs, progress, "design")
        errors += [math.log(each.scores.get(quality) or math.inf) for each in trials]
        done += picks
        if not np.isfinite(errors).any():
            raise InputError(
                f"design: no protocol can be scored: {trials[0].error or 'no voxel lies within one tissue'}"
            )
    mean, doubt = surface.predicted(points[done], scenes, np.array(errors), points)
    best = scanner(int(np.argmin(mean + doubt)))
    standards = {"as given": start} | _papers(start, subject, space.time_s)
    limits = [limit for limit in settings.limits if not quality_named(limit.name)]
    rivals = {
        name: each
        for name, each in standards.items()
        if all(limit.allows(dict(each) | each.costs(subject)) for limit in limits)
    }
    candidates = {DESIGNED: best} | {name: varied(each, mask_seed=best.mask_seed) for name, each in rivals.items()}
    chosen = DESIGNED
    if rivals:
        final = compared(told, candidates, phantoms[:_CHOOSING], progress, "choose")
        chosen = min(final, key=lambda name: means(final[name]).get(quality, math.inf))
    best = candidates[chosen]
    testing = phantoms[_TRAINING:]
    scores = compared(told, {DESIGNED: best, **standards}, testing, progress, "score")
    masks = best.lines(subject)
    method = f"Made on {_TRAINING} phantoms, and scored on {_TESTING} others, of {dimensions(testing[0].shape)} voxels."
    method += f" Nothing that was tried beat the protocol '{chosen}', so that is the design." * (chosen != DESIGNED)
    method += " The fit was told the pulses." * (told is not scenario)
    if masks.ndim == 2:
        drawn = (
            np.repeat(masks.T, max(1, masks.shape[1] // len(masks)), axis=1),
            "The lines that are read (white), with echoes from left to right",
        )
    else:
        drawn = masks[0].T, "The first echo's lines (white), with ky downwards and kz across"
    barred = [name for name in standards if name not in rivals]
    tissues = best.tissues(testing[0])
    arrays = {"masks": masks.view(np.uint8)}
    return Design(with_instrument(scenario, best), standards, scores, quality, tissues, arrays, drawn, method, barred)


def _phantom(scene: SceneSettings) -> Phantom:
    if not isinstance(subject := scene.specimen(), Phantom):
        raise InputError(
            "design: a protocol is scored against known tissues; give a phantom, or a label map with scene.tissues"
        )
    return subject


def _affordable_voxels(scanner: CpmgScanner) -> float:
    return _TRIAL_VOXELS / (
        1 + _COIL_COST * (min(scanner.coils, 12) - 1)
    )  # a reconstruction keeps 12 mixtures of coils


def _phantoms(scenario: Scenario, settings: DesignSettings, subject: Phantom) -> list[Phantom]:
    """Those to design on, then those to score on: other anatomies, or for a label map, other textures."""
    scene, scanner = scenario.scene, cast(CpmgScanner, scenario.instrument)
    found = sources(settings.scenes) if settings.scenes else [Source(scene.path, scene.builtin)]
    if any(each.builtin not in PHANTOMS and not (each.path and scene.tissues) for each in found):
        raise InputError(f"design.scenes should be {', '.join(PHANTOMS)}, or label maps with scene.tissues")
    *slices, height, width = subject.shape
    coarser: dict[str, Any] = {"size": max(height, width)}
    if slices:
        coarser["slices"] = min(*slices, _TRIAL_SLICES if scanner.encoding == "3d" else 2)
    if scanner.b1_map is None:
        factor = math.sqrt(
            _affordable_voxels(scanner) * (1 + bool(slices)) / (height * width * coarser.get("slices", 1))
        )
        coarser["size"] = round(min(1, factor) * coarser["size"])
    numbers = variants(scenario.seed, _TRAINING + _TESTING)
    each_ones = (found[at % len(found)].settings(scene, number) for at, number in enumerate(numbers))
    return [_phantom(each.model_copy(update=coarser)) for each in each_ones]


def _with_known_pulses(scenario: Scenario, scanner: CpmgScanner) -> Scenario:
    """Searching for the slice profile would take most of the time."""
    pulses = (
        {"slice_profile": "ideal"}
        if scanner.says_nothing
        else {key: getattr(scanner, key) for key in Pulses.model_fields}
    )
    return scenario.model_copy(update={"fit": scenario.fit.model_copy(update=pulses)})


def _space(scenario: Scenario, settings: DesignSettings, subject: Phantom) -> Protocols:
    scanner = cast(CpmgScanner, scenario.instrument)
    every = varied(scanner, acceleration=1).lines(subject)[0]
    tissues = subject.maps
    pools = tissues.pools[np.isin(tissues.pools[:, 0], tissues.nervous())]
    water = np.maximum(
        pools[:, 1] * tissues.shares.reshape(len(tissues.names), -1).sum(axis=1)[pools[:, 0].astype(int)], 1e-9
    )
    t1_s, t2_s = np.exp(np.average(np.log(pools[:, 2:]), axis=0, weights=water)).tolist()
    shared = scanner.calibration_lines if scanner.calibration == "embedded" else None
    return Protocols(
        map=settings.map or "mwf",
        lines=int(every.sum()),
        directions=every.ndim,
        time_s=settings.at_most.get("scan_time_s", scanner.costs(subject)["scan_time_s"]),
        extra_shots=(scenario.pulseq or PulseqSystem()).dummy_shots,
        slices=scanner.frame_count(subject),
        overhead_s=scanner.echo_overhead_s,
        least_lines=(shared or 0) ** every.ndim,
        t1_s=t1_s,
        t2_s=t2_s,
        least=settings.at_least,
        most=settings.at_most,
    )


def _scanner(start: CpmgScanner, protocol: dict[str, Any], seed: int) -> CpmgScanner:
    keys = {key: value for key, value in protocol.items() if key not in _COSTS}
    angles = start.refocusing_deg
    keys |= {"refocusing_deg": angles[: keys["echoes"]]} if isinstance(angles, tuple) else {}
    return varied(start, **keys, first_echo_s=None, mask_seed=seed if start.mask_seed is None else start.mask_seed)


def _allowed(
    space: Protocols, settings: DesignSettings, start: CpmgScanner, subject: Phantom, seed: int
) -> list[dict[str, Any]]:
    """Protocols from all over the space that meet the limits. If there are none, the error names the limit that binds."""
    if space.time_s <= 0:
        raise InputError(f"design: at_most.scan_time_s = {space.time_s:g} can't be met")
    for key, least in {
        "echoes": LEAST_ECHOES,
        "echo_spacing_s": space.overhead_s + _SHORTEST_READOUT_S,
        "averages": 1,
    }.items():
        if settings.at_most.get(key, least) < least:
            why = {"echoes": "a fit needs", "echo_spacing_s": "with echo_overhead_s, a readout needs"}.get(
                key, "the least is"
            )
            raise InputError(f"design: at_most.{key} = {settings.at_most[key]:g} can't be met; {why} {least:g}")
    points = stream(seed, "design protocols").random((_CANDIDATES, DIMENSIONS))
    protocols = [space.at(point) for point in [np.zeros(DIMENSIONS), *points]]
    bits = start.costs(subject)["data_rate_mbit_per_s"] * start.repetition_s / start.echoes
    for each in protocols:
        each |= {"detectors": start.coils, "data_rate_mbit_per_s": bits * each["echoes"] / each["repetition_s"]}
    on_keys = [limit for limit in settings.limits if limit.name in KEYS]
    on_costs = [limit for limit in settings.limits if limit.name in _COSTS]
    on_costs += [Limit("scan_time_s", 1, space.time_s)] * ("scan_time_s" not in settings.at_most)
    if reason := why_none_fits(on_keys + on_costs, protocols):
        others = [str(limit) for limit in on_keys if str(limit) not in reason]
        raise InputError(f"design: {reason}" + f", given {' and '.join(others)}" * bool(others))
    return [each for each in protocols if all(limit.allows(each) for limit in on_keys + on_costs)]


def _next_trials(points: Any, done: Sequence[int], errors: Sequence[float], scenes: Any, count: int) -> list[int]:
    """Each is picked as if those before it had come out as predicted, which keeps them apart."""
    if not done:
        return (np.arange(1, count + 1) % len(points)).tolist()
    picks, values = list(done), list(errors)
    for _ in range(count):
        mean, doubt = surface.predicted(points[picks], scenes[: len(picks)], np.array(values), points)
        hopes = mean - 2 * doubt
        hopes[picks] = np.inf
        picks.append(int(np.argmin(hopes)))
        values.append(float(mean[picks[-1]]))
    return picks[len(done) :]


def _papers(start: CpmgScanner, subject: Phantom, time_s: float) -> dict[str, CpmgScanner]:
    """The scanner's default train and TR, which are the paper's, averaged or accelerated to take the same time."""
    unset = dict.fromkeys([*KEYS, "first_echo_s", "density_width"])
    with suppress(InputError):
        plain = varied(start, **unset)
        times = time_s / plain.costs(subject)["scan_time_s"]
        lines = math.floor(times * plain.lines(subject)[0].sum() + 1e-6)
        keys = (
            {"averages": math.floor(times + 1e-9)}
            if times >= 1
            else {"acceleration": plain.lines(subject)[0].sum() / max(1, lines)}
        )
        paper = varied(plain, **keys)
        paper.costs(subject)
        return {} if dict(paper) == dict(start) else {"the paper's": paper}
    return {}
