"""The `[solver]` table."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from recon.measurement.basics.settings import setting
from recon.solve import check_method, check_options
from recon.solvers.options import Options


def _methods(value: str | list[str]) -> list[str]:
    names = value if isinstance(value, list | tuple) else str(value).split(",")
    return list(dict.fromkeys(check_method(str(name)) for name in names))


Methods = Annotated[list[str], BeforeValidator(_methods), Field(min_length=1)]


class SolverSettings(Options):
    method: Methods = setting(["auto"], "A method, or a list to show side by side.")

    @model_validator(mode="after")
    def _options_are_heeded(self) -> Self:
        check_options(self.method, {name: getattr(self, name) for name in Options.model_fields})
        return self
