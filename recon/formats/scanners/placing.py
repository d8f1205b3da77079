"""Putting a mask or a map where its affine says, on another image's grid."""

import itertools

import numpy as np

from recon.formats.stack import Stack
from recon.measurement.basics import Array, InputError, dimensions

_MILLIMETRES = {"meter": 1e3, "micron": 1e-3}
_WITHIN_VOXELS = 0.1
_RESAMPLE = "resample it onto that grid, or if its voxels already match, save it with the same affine"


def affine_of(stack: Stack) -> Array | None:
    """To millimetres; None if the file doesn't say where it lies."""
    if stack.kind != "nifti" or not (stack.header.header["sform_code"] or stack.header.header["qform_code"]):
        return None
    unit = _MILLIMETRES.get(stack.header.header.get_xyzt_units()[0], 1)
    return np.asarray(np.diag([unit, unit, unit, 1]) @ stack.header.affine)


def placed_on(other: Stack, series: Stack, is_mask: bool, order: int | None = None) -> Array:
    """`other`'s values at the voxels of `series`. It may be stored in any order and direction, padded, or for a mask cropped.

    Voxels match by index where either doesn't say where it lies.

    Args:
        order: Resample a map on any other grid too: 0 by the nearest voxel, 1 linearly. It is 0 where it doesn't reach.
    """
    own, target = affine_of(other), affine_of(series)
    if own is None or target is None or (series.is_nominal and np.array_equal(own, np.eye(4))):
        return other.light()
    values = np.atleast_3d(other.array)
    sides = np.array(np.atleast_3d(series.array).shape[:3])
    mapping = np.linalg.solve(own, target)  # from the series' voxels to the other's
    if order is not None and not np.allclose(mapping, np.eye(4), atol=1e-4):
        if np.array_equal(own, np.eye(4)) or np.array_equal(target, np.eye(4)):
            raise InputError(f"only one of it and the image has a real affine; {_RESAMPLE}")
        return _resampled(values, mapping, tuple(sides.tolist()), order)
    whole = np.round(mapping).astype(int)
    corners = np.array([(*corner, 1) for corner in itertools.product(*((0, side - 1) for side in sides))])
    is_stepwise = (np.abs(whole[:3, :3]).sum(axis=0) == 1)[sides > 1].all()
    if not is_stepwise or np.abs(corners @ (mapping - whole).T).max() > _WITHIN_VOXELS:
        raise InputError(f"its affine puts it on another grid than the image's; {_RESAMPLE}")
    at = np.tensordot(whole[:3, :3], np.indices(sides.tolist()), 1) + whole[:3, 3, None, None, None]
    is_covered = ((at >= 0) & (at < np.reshape(values.shape[:3], (3, 1, 1, 1)))).all(axis=0)
    placed = np.zeros((*sides, *values.shape[3:]), values.dtype)
    placed[is_covered] = values[*at[:, is_covered]]
    if not is_covered.all() and not (is_mask and np.count_nonzero(placed) == np.count_nonzero(values)):
        raise InputError(f"by its affine it lies partly or wholly beside the image; {_RESAMPLE}")
    return placed


def _resampled(values: Array, mapping: Array, sides: tuple[int, ...], order: int) -> Array:
    """Each voxel reaches to its edges. Those that are 0 or NaN hold no value, and don't pull their neighbours down."""
    from scipy.ndimage import affine_transform

    if values.size != np.prod(values.shape[:3]):
        raise InputError(f"holds {dimensions(values.shape)} values, where one volume is needed")
    values = np.nan_to_num(values.reshape(values.shape[:3]))
    nearest = affine_transform(values, mapping, output_shape=sides, order=0, mode="grid-constant")
    if not nearest.any():
        raise InputError(f"by its affine it lies beside the image; {_RESAMPLE}")
    if not order:
        return np.asarray(nearest)
    total, weight = (
        affine_transform(each, mapping, output_shape=sides, order=1, mode="grid-constant")
        for each in (values, (values != 0).astype(values.dtype))
    )
    return np.asarray(np.divide(total, weight, out=np.zeros_like(total), where=nearest != 0))


def turned_like(other: Stack, scene: Stack) -> Array:
    """A map with its axes in the scene's order and directions. It covers the same field, maybe in coarser voxels."""
    from nibabel import orientations

    own, target = affine_of(other), affine_of(scene)
    if own is None or target is None:
        return other.array
    turn = orientations.io_orientation(np.linalg.solve(target, own))
    values = orientations.apply_orientation(np.atleast_3d(other.array), turn)
    mapping = np.linalg.solve(target, own @ orientations.inv_ornt_aff(turn, np.atleast_3d(other.array).shape))
    sides, own_sides = np.array(np.atleast_3d(scene.array).shape[:3]), np.array(values.shape[:3])
    centre = mapping @ [*(own_sides - 1) / 2, 1]
    misses = np.abs([centre[:3] - (sides - 1) / 2, (np.diag(mapping)[:3] * own_sides - sides) / 2])
    if (misses > sides / own_sides)[:, sides > 1].any():
        raise InputError(f"by its affine it covers another field than the scene; {_RESAMPLE}")
    return np.asarray(values)
