"""TIFF stacks, with ImageJ's, OME's and GeoTIFF's headers."""
