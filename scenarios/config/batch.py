"""The `[dataset]` and `[sweep]` tables."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from recon.measurement.basics import Array, unknown_name
from recon.measurement.basics.settings import Count, Positive, Real, Settings, Whole, Word, flattened, setting
from recon.measurement.instrument import COSTS
from scenarios.config.limits import QUALITIES, Limited, quality_named
from scenarios.config.solver import Methods

MOST_SAMPLES, MOST_RUNS = 10**10, 10**6
Shares = dict[str, Positive]
Keys = Annotated[list[str], BeforeValidator(lambda keys: [keys] if isinstance(keys, str) else keys)]
_SECTIONS = ("scene", "instrument", "solver", "fit", "device", "faults")


class Draw(Settings):
    """How one key varies between samples."""

    uniform: tuple[Real, Real] | None = None
    log_uniform: tuple[Positive, Positive] | None = None
    integers: tuple[Whole, Whole] | None = None
    choice: Annotated[list[int | float], Field(min_length=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_a_table(cls, value: Any) -> Any:
        if not isinstance(value, dict | Draw) or sum(each is not None for each in dict(value).values()) != 1:
            raise ValueError(
                "should be one of {uniform = [low, high]}, {log_uniform = [...]}, {integers = [...]} and {choice = [...]}"
            )
        return value

    def at(self, shares: Array) -> Array:
        """The values at these quantiles. Both ends of a range of integers can come up."""
        if self.uniform:
            return np.asarray(self.uniform[0] + shares * (self.uniform[1] - self.uniform[0]))
        if self.log_uniform:
            return np.asarray(self.log_uniform[0] * (self.log_uniform[1] / self.log_uniform[0]) ** shares)
        if self.integers:
            low, high = sorted(self.integers)
            return np.asarray(low + (shares * (high - low + 1)).astype(np.int64))
        return np.array(self.choice)[(shares * len(self.choice or ())).astype(int)]


def _draws(table: Any) -> Any:
    is_nested = isinstance(table, Mapping)
    return flattened(table, lambda value: bool(value.keys() & Draw.model_fields.keys())) if is_nested else table


class DatasetSettings(Settings):
    count: Count = setting(..., "Samples.", le=MOST_SAMPLES)
    scenes: str | None = setting(
        None,
        "A glob or folder of files; a generated scene or phantom, to vary; or `phantoms` for all of them. By default `[scene]`.",
    )
    crop: Count | None = setting(None, "Side of a square cut from a random place.", le=8192)
    augment: bool = setting(False, "Flip and turn each picture at random.")
    splits: Shares = setting({"train": 1.0}, "Each split's share of the source pictures.", min_length=1, max_length=100)
    vary: Annotated[dict[str, Draw], BeforeValidator(_draws)] = setting(
        {},
        "Keys to draw for each sample: `instrument.peak = {log_uniform = [1, 100]}`; or `uniform`, `integers`, `choice`.",
    )
    shard_samples: Count | None = setting(None, "In one file. By default up to 32 MB of them.", le=2**20)

    @model_validator(mode="after")
    def _varies_the_simulation(self) -> Self:
        for key in self.vary:
            if not key.startswith(("scene.", "instrument.")):
                raise ValueError(f"vary takes keys in full, such as instrument.{key.rpartition('.')[2]}, not {key}")
        return self


class SweepSettings(Limited):
    values: dict[str, Annotated[list[Any], Field(min_length=1)]] = setting(
        ...,
        "Lists for any keys, written straight into the table: `instrument.ratio = [0.1, 0.5]`. All combinations run.",
        min_length=1,
    )
    methods: Methods | None = setting(None, "By default `[solver]`'s.")
    repeats: Count = setting(3, "Of each point, with the seeds that follow `seed`.")
    quality: Annotated[str, Word] | None = setting(
        None, "[What to score](design.md#costs-and-qualities). By default `psnr_db`, or for a phantom `mwf_rms_error`."
    )
    target: Real | None = setting(None, "The quality that is enough. By default nearly the best of any point.")
    cost: Keys | None = setting(
        None,
        "The instrument's costs or swept keys, whose product is a point's cost; `1/KEY` for one that is cheaper when higher.",
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        """Keys of other tables are gathered into `values`."""
        if not isinstance(table, dict):
            return table
        swept = {key: value for key, value in table.items() if key.partition(".")[0] in _SECTIONS}
        own = {key: value for key, value in table.items() if key not in swept}
        for key in own.keys() - cls.model_fields.keys():
            raise ValueError(
                f"unknown key '{key}'; a swept key is written in full, such as instrument.{key}, and the others are methods, repeats, quality, target, cost, at_most and at_least"
            )
        values = flattened(swept) | flattened(own.get("values", {}))
        if "solver.method" in values:
            own["methods"] = values.pop("solver.method")
        return own | {"values": values}

    @model_validator(mode="after")
    def _is_within_reach(self) -> Self:
        if self.repeats * math.prod(map(len, self.values.values())) > MOST_RUNS:
            raise ValueError(f"that is more than {MOST_RUNS:,} runs, the limit")
        for key in self.cost or ():
            if key.removeprefix("1/") not in (*self.values, *COSTS):
                raise ValueError(f"cost names {key}, which isn't swept, and is none of {', '.join(COSTS)}")
        if self.quality and not quality_named(self.quality):
            raise ValueError(unknown_name("quality", self.quality, QUALITIES))
        return self
