"""Reading a data set."""

import bisect
import itertools
import operator
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.libraries import parsing
from recon.measurement import Frame, InputError, Measurement
from recon.measurement.basics import Array, PathLike, unknown_name
from recon.measurement.io.outputs import file_crc32
from scenarios.batch.shards import Shard
from scenarios.batch.workspace import MANIFEST, read_manifest

FORMAT = "fewphoton dataset"
_SIGNED = {"u2": np.int32, "u4": np.int64, "u8": np.int64}  # PyTorch can do little with wide unsigned types


def shard_name(number: int) -> str:
    return f"shard-{number:06d}.h5"


class Dataset:
    """A folder that `dataset` wrote, or one split of it. It holds no file open, so it suits a DataLoader's workers.

    Indexing gives a dict of arrays: "readings" and "truth", and for scans "valid", "mwf" and "t2_s".
    """

    def __init__(self, folder: PathLike, split: str | None = None) -> None:
        self.folder = Path(folder).absolute()
        self.manifest = read_manifest(self.folder, FORMAT)
        if "shards" not in self.manifest:
            raise InputError(f"{folder} is unfinished; run the same dataset command again")
        with parsing(self.folder / MANIFEST):
            self.splits: list[str] = self.manifest["splits"]
            if split is not None and split.lower() not in self.splits:
                raise InputError(unknown_name("split", split, self.splits))
            self._split = None if split is None else self.splits.index(split.lower())
            by_shard = [each["samples"] for each in self.manifest["shards"]]
            counts = (sum(each) if self._split is None else each[self._split] for each in by_shard)
            self._starts = list(itertools.accumulate(counts, initial=0))
        self._shards: dict[int, tuple[Shard, Array]] = {}

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> dict[str, Array]:
        shard, at = self._find(index)
        sample = shard.read(at)
        if wider := _SIGNED.get(sample["readings"].dtype.str[1:]):
            sample["readings"] = sample["readings"].astype(wider)
        return sample

    def measurement(self, index: int) -> Measurement:
        """A sample's readings with their own operator and noise, for `recon.reconstruct`."""
        shard, at = self._find(index)
        sample = self[index]
        valid = sample["valid"].astype(bool) if "valid" in sample else None
        return Measurement.of([Frame(sample["readings"], shard.described(at)[0], valid)])

    def parameters(self, index: int) -> dict[str, Any]:
        """A sample's source, its split, and what was drawn for it."""
        shard, at = self._find(index)
        values = shard.described(at)[1]
        drawn = {name.removeprefix("drawn/"): value for name, value in values.items() if name.startswith("drawn/")}
        source = list(self.manifest["sources"])[values["source"]]
        return {"source": source, "split": self.splits[values["split"]], **drawn}

    def verify(self) -> dict[str, Any]:
        """Check every shard against its checksum, and describe the set."""
        entries = self.manifest["shards"]
        paths = [self.folder / shard_name(number) for number in range(len(entries))]
        listed = zip(paths, entries, strict=True)
        spoilt = [path for path, entry in listed if not path.exists() or file_crc32(path) != entry["crc32"]]
        bad = [f"{path.name} is {'damaged' if path.exists() else 'missing'}" for path in spoilt]
        if bad:
            raise InputError(f"{self.folder}: {'; '.join(bad[:10])}. Run the dataset command again to mend it")
        counts = np.sum([entry["samples"] for entry in entries], axis=0).tolist()
        facts = {"samples": sum(counts)} | {f"split_{name}": counts[at] for at, name in enumerate(self.splits)}
        facts |= {"sources": len(self.manifest["sources"]), "shards": len(entries)}
        facts["bytes"] = sum(entry["bytes"] for entry in entries)
        return facts | {name: list(array.shape) for name, array in self[0].items()} | {"verified": True}

    def _find(self, index: int) -> tuple[Shard, int]:
        index = range(len(self))[operator.index(index)]
        number = bisect.bisect(self._starts, index) - 1
        if number not in self._shards:
            if not (path := self.folder / shard_name(number)).exists():
                raise InputError(f"{path} is missing; run the dataset command again to mend it")
            shard = Shard(path, fingerprint=self.manifest["fingerprint"], first=number * self.manifest["shard_samples"])
            self._shards[number] = shard, np.flatnonzero(shard.split == self._split)
        shard, members = self._shards[number]
        at = index - self._starts[number]
        return shard, at if self._split is None else int(members[at])
