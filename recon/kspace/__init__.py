"""Reconstruction from Cartesian k-space, with one coil or many."""
