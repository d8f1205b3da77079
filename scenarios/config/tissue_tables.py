"""A user's phantom: a label map, and a table with one row for each pool of water."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from mri_sim import Pool, Tissue
from recon.formats.libraries import parsing
from recon.formats.stacks import read_plain
from recon.formats.suffixes import is_format
from recon.formats.tables.dialect import is_blank, is_comment
from recon.formats.tables.layout import batches, survey
from recon.measurement.basics import Array, InputError, naming

_COLUMNS = "label, name, density, t1_ms and t2_ms (or t1_s and t2_s)"
_SYNONYMS = {"pd": "density", "protondensity": "density", "tissue": "name"}


def read_labels(path: Path, key: str | None, option: str = "scene.key") -> Array:
    """A label map. In a picture with a palette, the labels are the indices, not the colours."""
    if path.suffix.lower() in (".jpg", ".jpeg"):
        raise InputError("JPEG changes values at every edge, so it can't hold labels; save them as PNG")
    if is_format(path, "png", "picture", "tiff"):
        from PIL import Image, UnidentifiedImageError

        with suppress(UnidentifiedImageError), Image.open(path) as picture:  # some TIFFs are beyond Pillow
            if picture.mode in ("P", "1"):
                return np.array(picture, np.uint8)
    return read_plain(path, key, option)


def read_tissues(path: Path) -> dict[int, Tissue]:
    """Rows with the same label are pools of one tissue."""
    with parsing(path):
        dialect = survey(path).dialect
        lines = enumerate((line for batch in batches(path) for line in batch), 1)
        rows = [(number, dialect.cells(line)) for number, line in lines if not is_blank(line) and not is_comment(line)]
        keys = [[re.sub(r"[\W_]", "", cell.lower()) for cell in cells] for _, cells in rows]
        start = next((at for at, names in enumerate(keys) if "label" in names), None)
        if start is None or start + 1 == len(rows):
            raise InputError(f"needs a heading with the columns {_COLUMNS}, and a row for each pool")
        headings = [_SYNONYMS.get(name, name) for name in keys[start]]
        body = rows[start + 1 :]
        for line, cells in body:
            if any(cells[len(headings) :]):
                raise InputError(
                    f"line {line} has {len(cells)} cells under {len(headings)} headings; quote any text that holds the separator"
                )
        table = [(line, dict(zip(headings, cells, strict=False))) for line, cells in body]
        wanted = [_column(headings, *names) for names in (["label"], ["density"], ["t1ms", "t1s"], ["t2ms", "t2s"])]
        values = np.array([[dialect.number(row.get(name, "")) for name in wanted] for _, row in table], float)
        for at, column in np.argwhere(np.isnan(values)):
            line, row = table[at]
            cell = row.get(wanted[column])
            raise InputError(f"line {line} has {repr(cell[:40]) if cell else 'an empty cell'} where a number should be")
        values /= [1e3 if name.endswith("ms") else 1 for name in wanted]
        tissues: dict[int, Tissue] = {}
        for (line, row), (label, *pool) in zip(table, values.tolist(), strict=True):
            with naming(f"line {line}"):
                if not label.is_integer():
                    raise InputError(f"a label is a whole number, not {label:g}")
                known = tissues.get(int(label), Tissue(row.get("name") or f"label {label:g}", ()))
                tissues[int(label)] = Tissue(known.name, (*known.pools, Pool(*pool)))
    return tissues


def _column(headings: list[str], *names: str) -> str:
    found = [heading for heading in headings if heading in names]
    if len(found) != 1:
        raise InputError(
            f"has {len(found)} columns for {names[0].removesuffix('ms')}; the heading needs {_COLUMNS}, units included"
        )
    return found[0]
