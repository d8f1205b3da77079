"""The `[design]` table."""

from typing import Annotated

from pydantic import Field

from recon.measurement.basics.settings import one_of, setting
from scenarios.config.batch import Keys
from scenarios.config.limits import Limited


class DesignSettings(Limited):
    scenes: Annotated[Keys, Field(min_length=1, max_length=1000)] | None = setting(
        None, "Examples: a folder, a glob, a generated scene or a phantom, or a list of those."
    )
    map: Annotated[str, one_of("map", "mwf", "t2")] | None = setting(
        None, "For `cpmg`: the map whose error is lowered, `mwf` (the default) or `t2`."
    )
    signed: bool = setting(False, "For `single_pixel`: real-valued patterns from -1 to 1, each shown as a grey pair.")
