"""What the prior learns from: small views of pictures, at many scales and angles, and generated scenes."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy.ndimage import gaussian_filter

from camera_sim.scenes.leaves import dead_leaves, like_a_photograph
from camera_sim.scenes.targets import TARGETS, target
from recon.formats.stacks import read_stack
from recon.measurement.basics import Array, InputError, in_threads, naming, stream
from recon.stacks.layout import Layout

SIDE = 160
_AS_THEY_ARE = 0.3  # of the views: neither scaled nor turned, so that the pictures' own finest detail is learned too
_SCALES = 0.4, 1.25
_RESAMPLING = Image.Resampling.BOX, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS


def planes_of(path: Path) -> Array:
    """[plane, y, x]: a picture's colours, a cube's bands or a stack's pages, within 0 to 1."""
    stack = read_stack(path)
    with naming(path):
        planes = Layout.of(stack.array.shape, stack.channel_axis).stacked(stack.array)
        planes = (np.abs(planes) if np.iscomplexobj(planes) else planes).reshape(-1, *planes.shape[2:]).astype(float)
        if not np.isfinite(planes).all():
            raise InputError("has values that aren't finite; fill them in, or leave the picture out")
    planes -= min(0, planes.min())
    return np.asarray(planes / (planes.max() or 1), np.float32)


def views_of(paths: Sequence[Path], sizes: Sequence[float], count: int, seed: int) -> Array:
    """[view, y, x]. Each picture gets a share by its size, and only one is in memory at a time."""
    ends = np.round(np.cumsum([0, *sizes]) * count / sum(sizes)).astype(int)
    views = np.empty((count, SIDE, SIDE), np.float16)
    for path, first, end in zip(paths, ends, ends[1:], strict=False):
        if end > first:
            planes = planes_of(path)
            lacking = [(0, max(0, SIDE - side)) for side in planes.shape[1:]]
            planes = np.pad(planes, [(0, 0), *lacking], "symmetric")
            views[first:end] = list(in_threads(partial(_view, planes, seed), range(first, end)))
    return views


def _view(planes: Array, seed: int, number: int) -> Array:
    rng = stream(seed, "training view", number)
    room = min(planes.shape[1:])
    span, angle = SIDE, 0.0
    if rng.random() > _AS_THEY_ARE:
        span = min(room, round(SIDE / math.exp(rng.uniform(*np.log(_SCALES)))))
        angle = rng.uniform(0, math.pi / 2) * rng.integers(2)
    around = math.ceil(span * (math.cos(angle) + math.sin(angle)))
    if around > room:
        around, angle = span, 0.0
    top, left = rng.integers(0, np.array(planes.shape[1:]) - around + 1)
    window = planes[rng.integers(len(planes)), top : top + around, left : left + around]
    picture = Image.fromarray(window).rotate(math.degrees(angle), Image.Resampling.BICUBIC)
    margin = (around - span) // 2
    picture = picture.crop((margin, margin, margin + span, margin + span))
    method = _RESAMPLING[rng.integers(span < SIDE, len(_RESAMPLING))]
    return np.maximum(np.asarray(picture.resize((SIDE, SIDE), method)), 0)


def generated_views(count: int, seed: int) -> Array:
    """[view, y, x]: dead leaves with and without texture, and a lab's targets."""
    return np.array(list(in_threads(lambda at: _generated(stream(seed, "training scene", at)), range(count))))


def _generated(rng: Generator) -> Array:
    kind = rng.random()
    if kind < 0.4:
        scene = like_a_photograph(SIDE, 1, rng)[..., 0]
    elif kind < 0.5:
        scene = dead_leaves(SIDE, 1, rng)
    else:
        side = int(rng.choice([SIDE // 2, SIDE]))
        scene = np.tile(target(str(rng.choice(list(TARGETS))), side, rng), (SIDE // side,) * 2)
        if rng.random() < 0.4:  # through a lens, and under uneven light
            light = gaussian_filter(rng.random((SIDE, SIDE)), 12)
            light = (light - light.min()) / np.ptp(light)
            scene = (gaussian_filter(scene, rng.uniform(0.3, 1.5)) + rng.uniform(0, 0.3)) * (0.4 + 0.6 * light)
    return np.asarray(np.clip(scene / (scene.max() or 1), 0, 1), np.float16)
