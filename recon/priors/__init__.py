"""The prior seam is `base.Prior`."""
