"""A simulated multi-echo MRI scanner."""

from mri_sim.anatomy import phantom
from mri_sim.phantoms import Phantom, Pool, Tissue
from mri_sim.scanner import CpmgScanner
from recon.measurement.echoes.trains import echo_trains

__all__ = ["CpmgScanner", "Phantom", "Pool", "Tissue", "echo_trains", "phantom"]
