"""A lab's single-pixel camera: its readings, its patterns, and images for its mirrors."""
