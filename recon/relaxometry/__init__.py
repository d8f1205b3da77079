"""T2 and myelin-water maps from multi-echo images."""
