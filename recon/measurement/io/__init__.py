"""Measurement files and dictionaries in HDF5, and outputs that appear whole."""
