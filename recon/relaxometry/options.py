"""What a user may set on a fit."""

from recon.measurement.basics.settings import Real, Settings, setting


class FitOptions(Settings):
    cutoff_s: Real = setting(0.04, "Water with a shorter T2 is myelin water.", ge=0.005, le=0.5)
    refocusing_deg: Real | None = setting(None, "By default fitted in each voxel, from 60 to 180.", ge=30, le=180)
    t1_s: Real = setting(1.0, "Assumed, for the stimulated echoes.", ge=0.05, le=10)
    misfit_factor: Real = setting(
        1.005, "Regularisation raises the squared misfit by this. Higher smooths, and lowers the fraction.", ge=1, le=2
    )
