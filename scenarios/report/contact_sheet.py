"""A data set's first samples in one picture."""

import math

import numpy as np
from PIL import Image

from recon.measurement.basics import Array
from scenarios.batch.reader import Dataset
from scenarios.report.pictures import png_of, shown

_COLUMNS, _ROWS, _SIDE, _GAP = 8, 3, 128, 6


def contact_sheet(samples: Dataset) -> bytes:
    """A PNG in which each truth stands above its readings, which are stretched to show."""
    count = min(len(samples), _COLUMNS * _ROWS)
    pitch = _SIDE + _GAP
    sheet = np.ones((math.ceil(count / _COLUMNS) * (2 * pitch + _GAP), min(count, _COLUMNS) * pitch + _GAP, 3))
    for index in range(count):
        sample = samples[index]
        row, column = divmod(index, _COLUMNS)
        truth = sample["truth"][..., :1] if np.iscomplexobj(sample["truth"]) else sample["truth"]
        for offset, image in enumerate((shown(truth, 1.0), _readings(sample["readings"][0]))):
            top, left = _GAP + row * (2 * pitch + _GAP) + offset * (_SIDE + 1), _GAP + column * pitch
            channels = np.moveaxis(np.atleast_3d(image), 2, 0).astype(np.float32)
            planes = [Image.fromarray(plane).resize((_SIDE, _SIDE), Image.Resampling.BOX) for plane in channels]
            sheet[top : top + _SIDE, left : left + _SIDE] = np.stack(list(map(np.asarray, planes)), axis=2)
    return png_of(sheet)


def _readings(readings: Array) -> Array:
    """Row after row in a square; k-space as the first coil's, on a logarithmic scale."""
    if np.iscomplexobj(readings):
        values = np.log(np.abs(readings[0]) + 1e-4 * np.abs(readings).max() + 1e-30)
    else:
        side = math.isqrt(readings.size)
        values = readings.ravel()[: side**2].reshape(side, side).astype(float)
    low, high = np.quantile(values, [0.01, 0.999 if np.iscomplexobj(readings) else 0.99])
    return np.asarray(np.clip((values - low) / (high - low or 1), 0, 1))
