"""Simulated compressive cameras."""

from camera_sim.block_sensor import BlockSensor
from camera_sim.optics import SinglePixelCamera
from camera_sim.pixels import Pixels
from camera_sim.scene import Clip, Pan, Scene, Still
from camera_sim.sigma_delta import Converter

__all__ = ["BlockSensor", "Clip", "Converter", "Pan", "Pixels", "Scene", "SinglePixelCamera", "Still"]
