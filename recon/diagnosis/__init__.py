"""What the readings of a single-pixel camera show of its faults, before any image is made."""
