"""The base of every table in a scenario: frozen, checked once, and helpful about mistakes."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from recon.measurement.basics.errors import InputError, unknown_name


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _number(value: Any) -> Any:
    """Let a ratio be written as it is spoken, "1/4"."""
    if isinstance(value, str) and value.count("/") == 1:
        above, below = map(float, value.split("/"))
        return above / below if below else value
    return _not_a_flag(value)


Word = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Real = Annotated[float, BeforeValidator(_number)]
Whole = Annotated[int, BeforeValidator(_not_a_flag)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Fraction = Annotated[Real, Field(ge=0, le=1)]
Natural = Annotated[Whole, Field(ge=0)]
Count = Annotated[Whole, Field(ge=1)]


if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)


class _RaisesInputError(ModelMetaclass):
    """Only a constructor's call comes here. An override of `__init__` would catch nested tables too, and lose their keys."""

    def __call__(cls: Any, *arguments: Any, **values: Any) -> Any:
        if arguments:
            raise InputError(f"{cls.__name__} takes its settings by name: {', '.join(cls.model_fields)}")
        return cls.checked(values)


class Settings(BaseModel, metaclass=_RaisesInputError):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)
    kinds: ClassVar[Sequence[str]] = ()  # the values that a nested table's `kind` may have

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown_name("key", key, cls.model_fields))
        return values

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        """Validate, with an `InputError` for what is wrong."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(_explained(error, cls.kinds)) from error


def _explained(error: ValidationError, kinds: Sequence[str]) -> str:
    """Pydantic's findings on one line, by dotted key."""

    def key_of(found: Any) -> str:
        """Without the names of the alternatives that pydantic tried."""
        return ".".join(str(part) for part in found["loc"] if part not in kinds and "[" not in str(part))

    def one(found: Any) -> str:
        key = key_of(found)
        match found["type"]:
            case "union_tag_invalid":
                return f"{key}: {unknown_name('kind', found['ctx']['tag'], kinds)}"
            case "union_tag_not_found":
                return f"{key}.kind is missing; the choices are {', '.join(kinds)}"
            case "value_error":
                return f"{key}: {found['ctx']['error']}".removeprefix(": ")
            case "missing":
                return f"{key} is missing"
        return f"{key} = {found['input']!r}: {found['msg'][0].lower()}{found['msg'][1:]}"

    return "; ".join(one(next(findings)) for _, findings in itertools.groupby(error.errors(), key_of))


def flattened(table: Mapping[str, Any], is_leaf: Callable[[Any], bool] = lambda _: False) -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, Mapping) and not is_leaf(value):
            flat |= {f"{key}.{inner}": each for inner, each in flattened(value, is_leaf).items()}
        else:
            flat[key] = value
    return flat


def setting(default: Any, description: str, **limits: Any) -> Any:
    """A key's default (`...` if it is required), its line in docs/scenarios.md, and limits as pydantic names them."""
    return Field(default, description=description, **limits)


def one_of(what: str, *names: str) -> BeforeValidator:
    """Accept a name in any letter case, and suggest the nearest to one that is mistyped."""

    def check(value: Any) -> str:
        name = str(value).strip().lower()
        if name not in names:
            raise ValueError(unknown_name(what, str(value), names))
        return name

    return BeforeValidator(check)
