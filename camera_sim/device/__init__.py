"""A camera as a live device: its features, its timing and its link."""
