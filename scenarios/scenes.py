"""The `[scene]` table, and the light that it describes."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from camera_sim.scene import as_flux
from recon.formats.arrays import read_array
from recon.formats.failures import parsing
from recon.formats.pictures import PICTURE_SUFFIXES, read_picture
from recon.measurement.errors import unknown_name
from recon.measurement.operators import Array
from recon.measurement.settings import Settings, Whole, Word
from scenarios import pictures

_BUILTIN_SIZE = 256
_LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601


class SceneSettings(Settings):
    path: Path | None = Field(None, description="A picture or an array, relative to the scenario's file.")
    builtin: Annotated[str | None, Word] = Field(
        None, description=f"One of {', '.join([*pictures.PHOTOGRAPHS, *pictures.CHARTS])}."
    )
    key: str | None = Field(None, description="The variable to use, in a file with several.")
    size: Annotated[Whole, Field(ge=1, le=8192)] | None = Field(
        None, description="Resample the central square to this side. Built-in scenes are 256 by default."
    )
    grey: bool = Field(False, description="Turn colour to grey.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.builtin is None):
            raise ValueError("give either path or builtin")
        if self.builtin is not None and self.builtin not in (names := [*pictures.PHOTOGRAPHS, *pictures.CHARTS]):
            raise ValueError(unknown_name("builtin", self.builtin, names))
        return self

    def load(self) -> Array:
        """The scene, [y, x, channel], with its brightest value at 1."""
        if self.path is None:
            return self._prepared(pictures.builtin(str(self.builtin), self.size or _BUILTIN_SIZE))
        with parsing(self.path):
            if self.path.suffix.lower() in PICTURE_SUFFIXES:
                return self._prepared(read_picture(self.path))
            return self._prepared(read_array(self.path, self.key, "scene.key", least_axes=2))

    def _prepared(self, picture: Array) -> Array:
        picture = np.moveaxis(as_flux(picture), 0, -1)
        if self.grey:
            picture = (picture @ _LUMA if picture.shape[2] == 3 else picture.mean(axis=2))[..., None]
        if self.size and picture.shape[:2] != (self.size, self.size):
            picture = pictures.squared(picture, self.size).astype(float)
        return picture / (picture.max() or 1)
