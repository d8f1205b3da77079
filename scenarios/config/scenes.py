"""The `[scene]` table, and the light that it describes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import model_validator

from camera_sim.scenes.light import Clip, Flicker, Pan, Scene, Still, as_flux, is_clip
from mri_sim.anatomy import PHANTOMS, phantom
from mri_sim.phantoms import Phantom
from recon.formats.libraries import parsing
from recon.formats.sequences import open_pictures
from recon.formats.stacks import read_plain
from recon.formats.suffixes import PICTURES, is_format
from recon.measurement.basics import Array, InputError
from recon.measurement.basics.settings import Count, Natural, NonNegative, Positive, Real, Settings, one_of, setting
from scenarios import pictures
from scenarios.config.tissue_tables import read_labels, read_tissues

_BUILTIN_SIZE, _PHANTOM_SIZE = 256, 128
_MOVING = "pan"  # the "camera" photograph
_PAN_PX_PER_S = (90.0, 210.0)  # about half a pixel a frame at 480 frames/s
BUILTINS = [*pictures.PHOTOGRAPHS, *pictures.CHARTS, *pictures.GENERATED, _MOVING, *PHANTOMS]
_LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601


class SceneSettings(Settings):
    path: Path | None = setting(None, "A picture, an array, a TIFF stack or a folder of frames.")
    builtin: Annotated[str, one_of("builtin", *BUILTINS)] | None = setting(None, f"One of {', '.join(BUILTINS)}.")
    key: str | None = setting(None, "The variable to use, in a file with several.")
    size: Count | None = setting(
        None, "Resample the central square to this side. Built-in scenes are 256 by default, and phantoms 128.", le=8192
    )
    grey: bool = setting(False, "Turn colour to grey.")
    velocity_px_per_s: tuple[Real, Real] | None = setting(None, "Slide a picture: [down, across].")
    rate_hz: Positive | None = setting(None, "Pictures per second of a sequence. By default, one for each frame.")
    flicker_hz: Positive | None = setting(None, "The lamp's rate of flicker, such as 100.")
    flicker_depth: NonNegative = setting(0.5, "How far its light dips, as a fraction.", le=1)
    tissues: Path | None = setting(None, "For `cpmg`: the table of tissues that makes `path` a label map.")
    slices: Count | None = setting(None, "Of a phantom. More than 1 makes a built-in one a volume.", le=1024)
    slice_thickness_m: Positive | None = setting(
        None, "Of those. A built-in phantom's are at most two voxels thick by default."
    )
    variant: Natural = setting(0, "Each number gives another generated scene, or another anatomy and tissue values.")
    t2_scale: Positive = setting(1.0, "Multiplies a phantom's T2s.")
    myelin_scale: NonNegative = setting(1.0, "Multiplies the density of its pools with a T2 below 25 ms.")
    texture: NonNegative | None = setting(
        None, "How much a phantom's tissues vary within. By default 1 for the cord and the brain, else 0.", le=4
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.builtin is None):
            raise ValueError("give either path or builtin")
        return self

    def load(self) -> Array:
        """A still scene's picture, [y, x, channel], with its brightest value at 1."""
        return np.moveaxis(self.light().mean(0, 0), 0, -1)

    def light(self, frames: int = 1) -> Scene:
        """The scene for a camera that takes this many frames, with its brightest value at 1."""
        scene = self._steadily_lit(frames)
        return Flicker(scene, self.flicker_hz, self.flicker_depth) if self.flicker_hz else scene

    def _steadily_lit(self, frames: int) -> Scene:
        if self.builtin in PHANTOMS or self.tissues:
            raise InputError("a phantom of tissues is for instrument.kind = 'cpmg'; a camera needs a picture")
        if self.path is None:
            moving = self.builtin == _MOVING
            name = "camera" if moving else str(self.builtin)
            picture = pictures.builtin(name, self.size or _BUILTIN_SIZE, self.variant)
            return self._from_picture(picture, self.velocity_px_per_s or (_PAN_PX_PER_S if moving else None))
        with parsing(self.path):
            source: Any
            if self.path.is_dir() or is_format(self.path, *PICTURES):
                source = open_pictures(self.path)
                is_still = isinstance(source, np.ndarray)
            else:
                source = read_plain(self.path, self.key, "scene.key")
                is_still = not is_clip(source.shape, frames)
            if is_still:
                return self._from_picture(source, self.velocity_px_per_s)
            if self.velocity_px_per_s:
                raise InputError("is a sequence, and velocity_px_per_s moves only a single picture")
            brightest = Clip(_Prepared(source, self, 1.0)).full_scale
            return Clip(_Prepared(source, self, brightest), self.rate_hz, full_scale=1.0)

    def specimen(self) -> Phantom | Array:
        """What a scanner is to see: a phantom, or echo images with the brightest at 1. Files have slices third, as NIfTI does."""
        if self.path is None:
            subject = phantom(
                str(self.builtin), self.size or _PHANTOM_SIZE, self.variant, self.slices or 1, self.slice_thickness_m
            )
        elif self.tissues:
            tissues = read_tissues(self.tissues)
            with parsing(self.path):
                labels = np.squeeze(read_labels(self.path, self.key))
                labels = (
                    np.moveaxis(labels, 2, 0) if labels.ndim == 3 and not is_format(self.path, *PICTURES) else labels
                )
                if labels.ndim == 3 and is_format(self.path, "png", "picture", "netpbm"):
                    raise InputError("holds colours, and a label map has one whole number in each pixel")
                subject = Phantom(
                    labels, tissues, self.size, slices=self.slices, slice_thickness_m=self.slice_thickness_m
                )
        else:
            images = np.squeeze(read_plain(self.path, self.key, "scene.key"))
            if (self.size and images.shape[:2] != (self.size, self.size)) or self.slices:
                raise InputError(
                    f"{self.path}: echo images take no scene.size or slices, and a label map needs scene.tissues"
                )
            images = np.moveaxis(images, 2, 0) if images.ndim == 4 else images
            return np.asarray(images / (np.abs(images).max() or 1))
        scaled = {label: each.scaled(self.t2_scale, self.myelin_scale) for label, each in subject.tissues.items()}
        texture = subject.texture if self.texture is None else self.texture
        return replace(subject, tissues=scaled, texture=texture, seed=self.variant)

    def _from_picture(self, picture: Array, velocity_px_per_s: tuple[float, float] | None) -> Scene:
        picture = self.prepared(picture)
        picture = picture / (picture.max() or 1)
        return Pan(picture, velocity_px_per_s) if velocity_px_per_s else Still(picture)

    def prepared(self, picture: Array) -> Array:
        """A picture in grey and resampled, if that is asked for."""
        picture = np.moveaxis(as_flux(picture), 0, -1)
        if self.grey:
            picture = (picture @ _LUMA if picture.shape[2] == 3 else picture.mean(axis=2))[..., None]
        if self.size and picture.shape[:2] != (self.size, self.size):
            picture = pictures.squared(picture, self.size).astype(float)
        return picture


@dataclass(frozen=True)
class _Prepared:
    """A sequence's pictures as the scenario wants them."""

    source: Any
    settings: SceneSettings
    brightest: float

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> Array:
        return self.settings.prepared(self.source[index]) / self.brightest
