"""Coil maps by ESPIRiT (Uecker et al., Magn. Reson. Med. 71, 2014), from the centre of k-space.

Where the object is larger than the field of view, two places fold onto one voxel, and the coils see each differently.
A second set of maps then describes the second place.
"""

import logging
import math

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from recon.kspace.lines import Box, Lines
from recon.kspace.subspace import central_points, decay_basis
from recon.measurement.basics import Array, InputError, Sides, dimensions
from recon.measurement.operators.fourier import across_coils, centred

# Each has a value for a plane, and one for a volume.
_MOST_CENTRE = 32, 24
_KERNEL = 6, 4
_MOST_GRID = 48, 32  # maps are smooth, so they are found on a grid of this side and interpolated
_LEAST_CENTRE = 4
_AMPLE_CENTRE = 16  # lines that all echoes share, from which no larger box is looked for
_NOISIEST_POINT = 30.0  # times the variance of a point that every echo has read
_AIR = 0.4  # the first eigenvalue below which there is surely nothing
_OBJECT = 0.8  # and that above which there may be anything
_LEAST_SUPPORT = 0.02
_CONTRASTS = 3  # combinations of the echoes that are used: each shows the same coils on another image
_LEAST_SHARE = 2e-6  # of the strongest kernel's energy; weaker ones would fill the space with the object's ringing
_SQUARINGS = 4  # the power method reaches the 16th power
_SECOND_FROM = 0.7  # the eigenvalue from which a voxel gets a second map. It is 1 where a place surely folds over
_FOLDED_SHARE = 1e-3  # of the centre's energy, which the second set must hold to be worth its time


def calibration_centre(lines: Lines, mixing: Array) -> Array:
    """[contrast, virtual coil, kz, ky, kx], with white noise of 1: the largest box about the centre that is known.

    That is the one which all echoes have read. If it is small, the echoes may fill a larger one between them, or one alone.
    """
    box = _centre(lines.shared)
    boxes = [across_coils(mixing, lines.inside(box))]
    if any(side < min(_AMPLE_CENTRE, full) for side, full in zip(_sides(box), lines.sides, strict=True)):
        own = [_centre(np.broadcast_to(mask, lines.sides)) for mask in lines.mask]
        echo = np.argmax([math.prod(_sides(each)) for each in own], keepdims=True)
        boxes += [_pooled(lines, mixing), across_coils(mixing, lines.inside(own[echo[0]], echo))]
    boxes = [each for each in boxes if (np.array(each.shape[2:]) >= np.minimum(lines.sides, _LEAST_CENTRE)).all()]
    if not boxes:
        raise InputError(f"coil maps need at least {_LEAST_CENTRE} central lines of k-space, or a calibration scan")
    best = max(boxes, key=lambda each: math.prod(each.shape[2:]))
    read = best.shape[2 + (lines.sides[0] == 1) : 4]
    if math.prod(read) < (_LEAST_CENTRE + 1) ** len(read) and not lines.mask.all():
        message = f"The coil maps rest on only {dimensions(read)} central lines, so the picture may keep aliases."
        logging.getLogger("fewphoton").warning(message)
    return best


def _pooled(lines: Lines, mixing: Array) -> Array:
    """The strongest decay curve's share of each point, by least squares, as far out as enough echoes have read it."""
    basis = decay_basis([mixing @ central_points(lines)])
    widest = _centre(np.ones(lines.sides, bool))
    mask = np.broadcast_to(lines.mask, (len(lines.mask), *lines.sides))[:, *widest]
    products = np.einsum("ae,e...,be->...ab", basis.conj(), mask, basis, optimize=True) + 1e-6 * np.eye(len(basis))
    inverse = np.linalg.inv(products)[..., 0, :]
    weights = np.einsum("...a,ae,e...->e...", inverse, basis.conj(), mask, optimize=True)
    variances = np.sum(np.abs(weights) ** 2, axis=0)
    is_known = np.zeros(lines.sides, bool)
    is_known[widest] = inverse[..., 0].real < _NOISIEST_POINT
    box = _centre(is_known)
    within = tuple(
        slice(part.start - whole.start, part.stop - whole.start) for part, whole in zip(box, widest, strict=True)
    )
    values = np.einsum("vc,e...,ec...->v...", mixing, weights[:, *within], lines.inside(box), optimize=True)
    return np.asarray(values[None] / math.sqrt(variances[within].mean() or 1), np.complex64)


def _sides(box: Box) -> list[int]:
    return [each.stop - each.start for each in box]


def _centre(read: Array) -> Box:
    """The box about the origin in which every point was read, grown side by side."""
    box = [[side // 2, side // 2 + 1] for side in read.shape]
    for _ in range(_MOST_CENTRE[len(read) > 1] // 2):
        for axis, end in np.ndindex(3, 2):
            grown = [list(each) for each in box]
            grown[axis][end] = int(np.clip(box[axis][end] + 2 * end - 1, 0, read.shape[axis]))
            if read[*(slice(*each) for each in grown)].all():
                box = grown
    return tuple(slice(*each) for each in box)


def coil_maps(centre: Array, sides: Sides) -> tuple[Array, Array]:
    """From the `centre` of k-space, [echo, coil, kz, ky, kx], whose noise is white and 1.

    Returns:
        The maps, [set, coil, z, y, x]. In each voxel the sets are orthonormal, but the second is 0 where nothing folds over.
        The support, [z, y, x]: 1, falling to nearly 0 in air. There the maps mean nothing, and may equal another voxel's.
    """
    is_volume = sides[0] > 1
    centre = centred(centre, tuple(min(side, _MOST_CENTRE[is_volume] + 1) for side in centre.shape[2:]))
    flat = centre.reshape(len(centre), -1)
    contrasts = np.tensordot(np.linalg.eigh(flat @ flat.conj().T)[1][:, -_CONTRASTS:].conj().T, centre, 1)
    places = [(np.linspace(0, side - 1, min(side, _MOST_GRID[is_volume])) - side // 2) / side for side in sides]
    matrices = _voxel_matrices(contrasts, places)
    first = _without_jumps(_powered(matrices))
    maps = _interpolated(first, sides)
    maps /= np.linalg.norm(maps, axis=0)
    eigenvalue = np.einsum("...a,...ab,...b->...", first.conj(), matrices, first).real
    support = np.clip((_interpolated(eigenvalue[..., None], sides)[0] - _AIR) / (_OBJECT - _AIR), _LEAST_SUPPORT, 1)
    second, where = _second_set(matrices, first, _coil_images(contrasts, places))
    if not where.any():
        return maps[None], support
    others = _interpolated(second, sides)
    others -= maps * (maps.conj() * others).sum(axis=0)
    others *= (_interpolated(where[..., None].astype(np.float32), sides)[0] > 0.5) / (
        np.linalg.norm(others, axis=0) + 1e-9
    )
    return np.stack([maps, others]), support


def _voxel_matrices(contrasts: Array, places: list[Array]) -> Array:
    """[z, y, x, coil, coil]. Windows of k-space lie in a subspace, whose projector acts on each voxel as a small matrix."""
    coils, *sides = contrasts.shape[1:]
    # Windows must outnumber the shifts of a kernel by some way, or they span too little, and the maps come out wrong.
    kernel = [min(_KERNEL[sides[0] > 1], side, max(2, (2 * side + 1) // 5)) for side in sides]
    windows = sliding_window_view(contrasts, kernel, axis=(2, 3, 4)).transpose(1, 5, 6, 7, 0, 2, 3, 4)
    windows = windows.reshape(coils * math.prod(kernel), -1)
    values, vectors = np.linalg.eigh(windows @ windows.conj().T)
    noise = 2 * np.sum(np.sqrt(windows.shape)) ** 2
    signal = vectors[:, values >= min(values[-1], max(1.5 * noise, _LEAST_SHARE * values[-1]))]
    matrices = (signal @ signal.conj().T).reshape(coils, *kernel, coils, *kernel).transpose(1, 5, 2, 6, 3, 7, 0, 4)
    for axis, (along, length) in enumerate(zip(places, kernel, strict=True)):
        offsets = np.subtract.outer(np.arange(length), np.arange(length))
        waves = np.exp(2j * np.pi * along[:, None, None] * offsets).astype(np.complex64) / length
        matrices = np.moveaxis(np.tensordot(waves, matrices, ((1, 2), (axis, axis + 1))), 0, axis)
    return np.ascontiguousarray(matrices)


def _coil_images(contrasts: Array, places: list[Array]) -> Array:
    """[z, y, x, coil, contrast]: the blurred images that the centre gives, with a window against ringing."""
    images = np.moveaxis(contrasts, (1, 0), (-2, -1))
    for axis, along in enumerate(places):
        side = images.shape[axis]
        waves = np.exp(2j * np.pi * np.outer(along, np.arange(side) - side // 2)) * np.hanning(side + 2)[1:-1]
        images = _along(waves.astype(np.complex64), images, axis)
    return images


def _powered(matrices: Array) -> Array:
    """High powers, in whose range little but the leading eigenvector is left."""
    for _ in range(_SQUARINGS):
        matrices = matrices / np.maximum(np.abs(matrices).max(axis=(-2, -1), keepdims=True), 1e-30)
        matrices = matrices @ matrices
    return matrices


def _in_range(matrices: Array, near: Array) -> Array:
    """Unit vectors in the range of nearly rank-one matrices, in phase with those given."""
    vectors = (matrices @ near[..., None])[..., 0] + 1e-12 * near
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _without_jumps(matrices: Array) -> Array:
    """[..., coil], each in phase with its neighbour nearer the centre.

    A fixed reference coil would leave a vortex in the phase wherever that coil is blind.
    """
    if matrices.ndim == 2:
        return np.asarray(np.linalg.eigh(matrices)[1][:, -1])
    vectors = np.empty(matrices.shape[:-1], matrices.dtype)
    middle = len(matrices) // 2
    vectors[middle] = _without_jumps(matrices[middle])
    for at in (*range(middle + 1, len(matrices)), *range(middle - 1, -1, -1)):
        vectors[at] = _in_range(matrices[at], vectors[at - np.sign(at - middle)])
    return vectors


def _second_set(matrices: Array, first: Array, images: Array) -> tuple[Array, Array]:
    """Unit vectors [z, y, x, coil] across the first set, and the voxels in which they are needed."""
    across = np.eye(first.shape[-1], dtype=np.float32) - first[..., None] * first[..., None, :].conj()
    rest = across @ matrices @ across
    left = across @ images
    flat = np.moveaxis(left, -2, 0).reshape(first.shape[-1], -1)
    second = _in_range(_powered(rest), np.broadcast_to(np.linalg.eigh(flat @ flat.conj().T)[1][:, -1], first.shape))
    eigenvalue = np.einsum("...a,...ab,...b->...", second.conj(), rest, second).real
    energy = np.sum(np.abs(second[..., None, :].conj() @ left) ** 2, axis=(-2, -1))
    total = np.sum(np.abs(images) ** 2, axis=(-2, -1))
    where = eigenvalue > _SECOND_FROM
    return second, where & ((energy * where).sum() > _FOLDED_SHARE * total.sum())


def _interpolated(coarse: Array, sides: Sides) -> Array:
    """From [z, y, x, coil] to [coil, z, y, x], by cubic splines."""
    values = np.moveaxis(coarse, -1, 0)
    for axis, side in enumerate(sides, 1):
        if side != (own := values.shape[axis]):
            splines = scipy.ndimage.zoom(np.eye(own, dtype=np.float32), (side / own, 1), order=3, mode="nearest")
            values = _along(splines, values, axis)
    return np.array(values, order="C")


def _along(matrix: Array, values: Array, axis: int) -> Array:
    return np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)
