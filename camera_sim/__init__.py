"""Simulated compressive cameras."""

from camera_sim.optics import SinglePixelCamera

__all__ = ["SinglePixelCamera"]
