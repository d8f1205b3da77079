"""What a user may set on a solver. Each method reads the options that `recon.solve` lists for it."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from recon.measurement.basics.settings import Count, Fraction, NonNegative, Settings, one_of, setting

Effort = Annotated[str, one_of("effort", "live", "fast", "normal", "best")]
_TextIsPath = BeforeValidator(lambda value: Path(value) if isinstance(value, str) else value)


class Options(Settings):
    effort: Effort = setting("normal", "`live`, `fast`, `normal` or `best`, for `auto`.")
    weights: Annotated[Path | None, _TextIsPath] = setting(
        None, "A file from `fewphoton train`, for `best` to use in place of the weights that ship."
    )
    mend: bool = setting(True, "Whether `auto` looks for a single-pixel camera's faults, and undoes them.")
    neighbours: bool = setting(True, "Whether `auto` lets a scan's neighbouring slices inform each other.")
    penalty: NonNegative | None = setting(None, "The sparsity weight lambda. By default chosen from the data.", le=1e12)
    iterations: Count | None = setting(None, "The most iterations. By default the paper's.", le=10**6)
    atoms: Count | None = setting(None, "Atoms of a learned dictionary. By default the paper's.", le=4096)
    q: Fraction = setting(1.0, "The exponent of `poisson-dl`'s penalty.", gt=0)
    optimiser: Annotated[str, one_of("optimiser", "scaled", "printed", "multiplicative")] = setting(
        "scaled", "For `poisson-dl`: `scaled`, `printed` (Algorithm 1) or `multiplicative`."
    )
    dictionary: Annotated[Any, _TextIsPath] = setting(None, "A saved dictionary for `poisson-dl` to start from.")
    channels: Annotated[str, one_of("channels", "echoes", "coils")] = setting(
        "echoes", "What `joint-dl` and its baselines denoise together in k-space: `echoes` or `coils`."
    )

    def iterated(self) -> Options:
        """For a solver that has no effort `live`, where `fast` is the quickest."""
        return self.model_copy(update={"effort": "fast"}) if self.effort == "live" else self

    def files(self) -> list[Path]:
        """Those that a solver will read."""
        return [each for each in (self.dictionary, self.weights) if isinstance(each, Path)]
