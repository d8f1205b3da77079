"""The `[pulseq]` table: the hardware that an exported sequence is for."""

from recon.measurement.basics.settings import Natural, Positive, Settings, setting

_SMALL_BORE_M = 0.08  # a smaller field of view means a scanner for small animals


class PulseqSystem(Settings):
    max_gradient_mt_per_m: Positive | None = setting(None, "By default 40, or 660 for a field of view under 8 cm.")
    max_slew_t_per_m_per_s: Positive | None = setting(None, "By default 150, or 4,500 for such a field of view.")
    dummy_shots: Natural = setting(
        1, "Trains that read nothing, which bring the magnetisation to its steady state.", le=100
    )

    def gradient_limits(self, field_of_view_m: float) -> tuple[float, float]:
        """In mT/m, and in T/m/s."""
        gradient, slew = (660.0, 4500.0) if field_of_view_m < _SMALL_BORE_M else (40.0, 150.0)
        return self.max_gradient_mt_per_m or gradient, self.max_slew_t_per_m_per_s or slew
