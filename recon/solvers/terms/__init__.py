"""Data terms: what the readings say of an image."""
