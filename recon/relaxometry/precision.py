"""Standard deviations of the fraction, by fitting noisy copies of the series' tissues as its voxels were fitted."""

from dataclasses import replace

import numpy as np

from recon.measurement.basics import Array, in_threads, stream
from recon.relaxometry import kernels
from recon.relaxometry.groups import GroupFitter
from recon.relaxometry.neighbourhoods import Neighbourhoods
from recon.relaxometry.regularization import Regularizer
from recon.relaxometry.survey import Survey
from recon.relaxometry.voxels import VoxelFitter

_CLASSES = 4  # of groups with like T2s
_FRACTIONS = np.array([0.02, 0.06, 0.12, 0.25])  # errors are smaller near 0, which bounds them on one side
_LEVELS = np.array([1 / 1.4, 1.4])  # of a class's usual noise
_COPIES = 64  # of each combination of those. Their errors are taken as a product of three factors, each good to 4 %
NORMAL_90 = 1.645  # standard deviations, within which 90 % of normal errors lie


def fraction_of(spectra: Array, window: Array) -> Array:
    """The window's share of the water. Negative amounts are ringing, and no water."""
    water = np.maximum(spectra, 0)
    return np.asarray(water @ window / (water.sum(axis=-1) + 1e-30))


def fraction_sd(
    survey: Survey,
    fitter: VoxelFitter,
    regularizer: Regularizer,
    window: Array,
    t2_s: Array,
    fraction: Array,
    noise: Array,
) -> Array:
    """That of a normal error with the same 90 % interval as the copies' errors, bias included.

    Args:
        t2_s, fraction, noise: Of each voxel: its single T2, its neighbours' fraction, and its noise over its density.
    """
    basis = fitter.basis
    found = GroupFitter(survey.groups, survey.series, basis.t2_s)(survey.choices.pulses.profile())
    myelin_s = survey.choices.pools.myelin_s or survey.choices.cutoff_s / 2.5
    myelin = _normalised(np.exp(-((np.log(basis.t2_s / myelin_s) / 0.15) ** 2)) * window + 1e-30 * window)
    others = _normalised(found.spectra * (window == 0) + 1e-30 * (window == 0))
    classes = np.array_split(np.arange(len(others)), min(_CLASSES, len(others)))
    class_t2_s = np.array([np.median(survey.groups.t2_s[each]) for each in classes])
    nearest = np.searchsorted(np.sqrt(class_t2_s[1:] * class_t2_s[:-1]), t2_s)
    usual = np.array([np.median(noise[nearest == at] if at in nearest else noise) for at in range(len(classes))]) + 1e-9

    def errors(at: int) -> Array:
        shares, levels, copied = np.meshgrid(_FRACTIONS, _LEVELS, np.resize(classes[at], _COPIES), indexing="ij")
        spectra = np.outer(shares, myelin) + (1 - shares.reshape(-1, 1)) * others[copied.ravel()]
        spectra *= fitter.floor.sigma / (usual[at] * levels.reshape(-1, 1))
        angles = np.searchsorted(basis.angles_deg, found.angles_deg[copied.ravel()])
        copies = fitter.floor.draw(kernels.mixed(spectra, angles, basis.trains), stream(at, "copies"))
        alone = Neighbourhoods(np.ones(len(copies), bool))
        fitted = replace(fitter, signals=copies, neighbourhoods=alone, known=angles)(np.arange(len(copies)))
        return (fraction_of(regularizer(fitted)[0], window) - fraction_of(spectra, window)).reshape(shares.shape)

    sizes = np.quantile(np.abs(list(in_threads(errors, range(len(classes))))), 0.9, axis=-1)
    logs = np.log(sizes / NORMAL_90 + 1e-9)  # [class, fraction, level]
    power = np.clip(np.diff(logs).mean() / np.diff(np.log(_LEVELS))[0], 0.5, 1)
    by_class = np.interp(t2_s, class_t2_s, logs.mean(axis=(1, 2)) - power * np.log(usual))
    by_fraction = np.interp(fraction, _FRACTIONS, logs.mean(axis=(0, 2)) - logs.mean())
    return np.asarray(np.exp(by_class + by_fraction) * noise**power)


def _normalised(spectra: Array) -> Array:
    return np.asarray(spectra / (spectra.sum(axis=-1, keepdims=True) + 1e-300))
