"""The `[scene]` table, and the light that it describes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from camera_sim.scenes.light import Clip, Flicker, Pan, Scene, Still, as_flux, is_clip
from mri_sim.anatomy import PHANTOMS, phantom
from mri_sim.phantoms import Phantom
from recon.formats.arrays import read_array
from recon.formats.failures import parsing
from recon.formats.pictures import read_picture
from recon.formats.sequences import open_sequence
from recon.formats.stacks import read_plain
from recon.formats.suffixes import PICTURES, is_format
from recon.measurement.basics import Array, InputError, unknown_name
from recon.measurement.basics.settings import Fraction, NonNegative, Positive, Real, Settings, Whole, Word
from scenarios import pictures
from scenarios.config.tissue_tables import read_labels, read_tissues

_BUILTIN_SIZE, _PHANTOM_SIZE = 256, 128
_MOVING, _PAN_PX_PER_S = "pan", (90.0, 210.0)  # the "camera" photograph, at about half a pixel a frame at 480 frames/s
BUILTINS = [*pictures.PHOTOGRAPHS, *pictures.CHARTS, *pictures.GENERATED, _MOVING, *PHANTOMS]
_LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601


class SceneSettings(Settings):
    path: Path | None = Field(
        None, description="A picture, an array, a TIFF stack or a folder of frames, relative to the scenario's file."
    )
    builtin: Annotated[str | None, Word] = Field(None, description=f"One of {', '.join(BUILTINS)}.")
    key: str | None = Field(None, description="The variable to use, in a file with several.")
    size: Annotated[Whole, Field(ge=1, le=8192)] | None = Field(
        None,
        description="Resample the central square to this side. Built-in scenes are 256 by default, and phantoms 128.",
    )
    grey: bool = Field(False, description="Turn colour to grey.")
    velocity_px_per_s: tuple[Real, Real] | None = Field(None, description="Slide a picture: [down, across].")
    rate_hz: Positive | None = Field(
        None, description="Pictures per second of a sequence. By default, one for each frame."
    )
    flicker_hz: Positive | None = Field(None, description="The lamp's rate of flicker, such as 100.")
    flicker_depth: Fraction = Field(0.5, description="How far its light dips, as a fraction.")
    tissues: Path | None = Field(None, description="For `cpmg`: the table of tissues that makes `path` a label map.")
    variant: Annotated[Whole, Field(ge=0)] = Field(
        0, description="Each number gives another generated scene, or a phantom another anatomy and tissue values."
    )
    t2_scale: Positive = Field(1.0, description="Multiplies a phantom's T2s.")
    myelin_scale: NonNegative = Field(1.0, description="Multiplies the density of its pools with a T2 below 25 ms.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.builtin is None):
            raise ValueError("give either path or builtin")
        if self.builtin is not None and self.builtin not in BUILTINS:
            raise ValueError(unknown_name("builtin", self.builtin, BUILTINS))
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
            picture = pictures.builtin(
                "camera" if moving else str(self.builtin), self.size or _BUILTIN_SIZE, self.variant
            )
            return self._from_picture(picture, self.velocity_px_per_s or (_PAN_PX_PER_S if moving else None))
        with parsing(self.path):
            source: Any = open_sequence(self.path)
            if source is None:
                is_picture = is_format(self.path, *PICTURES)
                source = read_picture(self.path) if is_picture else read_array(self.path, self.key, "scene.key", 2)
                if not is_clip(source.shape, frames):
                    return self._from_picture(source, self.velocity_px_per_s)
            if self.velocity_px_per_s:
                raise InputError("is a sequence, and velocity_px_per_s moves only a single picture")
            brightest = Clip(_Prepared(source, self, 1.0)).full_scale
            return Clip(_Prepared(source, self, brightest), self.rate_hz, full_scale=1.0)

    def specimen(self) -> Phantom | Array:
        """What a scanner is to see: a phantom, or echo images [y, x, echo] with the brightest at 1."""
        if self.path is None:
            subject = phantom(str(self.builtin), self.size or _PHANTOM_SIZE, self.variant)
        elif self.tissues:
            tissues = read_tissues(self.tissues)
            with parsing(self.path):
                subject = Phantom(read_labels(self.path, self.key), tissues, self.size)
        else:
            images = np.squeeze(read_plain(self.path, self.key, "scene.key"))
            if self.size and images.shape[:2] != (self.size, self.size):
                raise InputError(
                    f"{self.path}: echo images keep their size, so leave out scene.size; a label map needs scene.tissues"
                )
            return np.asarray(images / (np.abs(images).max() or 1))
        scaled = {label: each.scaled(self.t2_scale, self.myelin_scale) for label, each in subject.tissues.items()}
        return replace(subject, tissues=scaled)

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
