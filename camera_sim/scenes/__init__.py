"""The light that falls on a camera, and generated pictures."""
