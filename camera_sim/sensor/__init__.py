"""The CMOS block sensor: pixels, multiplexer and ADCs, and their calibration and datasheet."""
