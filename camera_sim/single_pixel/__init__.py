"""The single-pixel camera: its optics and its detectors."""
