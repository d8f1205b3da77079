"""What a user may set on a fit."""

from typing import Annotated

from pydantic import Field

from recon.measurement.basics.settings import Real, Settings


class FitOptions(Settings):
    cutoff_s: Annotated[Real, Field(ge=0.005, le=0.5)] = Field(
        0.04, description="Water with a shorter T2 is myelin water."
    )
    refocusing_deg: Annotated[Real, Field(ge=30, le=180)] | None = Field(
        None, description="By default fitted in each voxel, from 60 to 180."
    )
    t1_s: Annotated[Real, Field(ge=0.05, le=10)] = Field(1.0, description="Assumed, for the stimulated echoes.")
    misfit_factor: Annotated[Real, Field(ge=1, le=2)] = Field(
        1.005,
        description="Regularisation raises the squared misfit by this. Higher is smoother, and lowers the fraction.",
    )
