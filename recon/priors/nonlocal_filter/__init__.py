"""The non-local prior: matching, groups of patches, and their filters."""

from recon.priors.nonlocal_filter.filter import NonLocal
