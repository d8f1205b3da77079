"""What a user may set on a solver. Each method reads the options that `recon.solve` lists for it."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from recon.measurement.basics.settings import Count, Fraction, NonNegative, Settings, one_of


class Options(Settings):
    effort: Annotated[str, one_of("effort", "fast", "normal", "best")] = Field(
        "normal", description="`fast`, `normal` or `best`, for `auto`."
    )
    penalty: Annotated[NonNegative, Field(le=1e12)] | None = Field(
        None, description="The sparsity weight lambda. By default chosen from the data."
    )
    iterations: Annotated[Count, Field(le=10**6)] | None = Field(
        None, description="The most iterations. By default the paper's."
    )
    atoms: Annotated[Count, Field(le=4096)] | None = Field(
        None, description="Atoms of a learned dictionary. By default the paper's."
    )
    q: Annotated[Fraction, Field(gt=0)] = Field(1.0, description="The exponent of `poisson-dl`'s penalty.")
    optimiser: Annotated[str, one_of("optimiser", "scaled", "printed", "multiplicative")] = Field(
        "scaled", description="For `poisson-dl`: `scaled`, `printed` (Algorithm 1) or `multiplicative`."
    )
    dictionary: Annotated[Any, BeforeValidator(lambda value: Path(value) if isinstance(value, str) else value)] = Field(
        None, description="A saved dictionary for `poisson-dl` to start from."
    )
    channels: Annotated[str, one_of("channels", "echoes", "coils")] = Field(
        "echoes", description="What `joint-dl` and its baselines denoise together in k-space: `echoes` or `coils`."
    )

    def files(self) -> list[Path]:
        """Those that a solver will read."""
        return [self.dictionary] if isinstance(self.dictionary, Path) else []
