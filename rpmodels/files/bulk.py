"""The columns of a long CSV file, without a Python object for each cell."""

import io
import warnings
from typing import Any

import numpy as np
import pandas as pd

from rpmodels.files.headers import NUMERIC, Header
from rpmodels.files.labels import Cells
from rpmodels.files.tables import Column, evident_mark

WORD = 8
WIDEST = 32 * WORD
MIXER = np.uint64(0x9E3779B97F4A7C15)


def read_columns(
    data: bytes, separator: str, header: Header, sample: list[list[str]]
) -> dict[str, Column] | None:
    """The header's columns of `data`, whose first rows are `sample`. `None` if the rows are irregular.

    Labels are read as bytes of a fixed width, which grows if one fills it. Numbers are read as doubles,
    or like labels if some are not plain.
    """
    first = {name: [row[at] for row in sample if at < len(row)] for name, at in header.positions.items()}
    mark = evident_mark({name: cells for name, cells in first.items() if name in NUMERIC})
    mark = mark or ("." if separator == "," else None)
    parsed = NUMERIC & first.keys() if mark and mark != separator else set()
    widths = {name: _width(cells) for name, cells in first.items()}
    count = max([len(header.cells), *map(len, sample)])
    while max(widths.values()) <= WIDEST:
        types = {
            at: "float64" if name in parsed else f"S{widths[name]}" for name, at in header.positions.items()
        }
        try:
            frame = _parse(
                data, separator, mark if parsed else None, dict.fromkeys(range(count), "S1") | types
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning):
            return None
        except ValueError:
            if not parsed:
                return None
            parsed = set()
            continue
        arrays = {name: np.ascontiguousarray(frame[at].to_numpy()) for name, at in header.positions.items()}
        full = [name for name in arrays.keys() - parsed if _fills_width(arrays[name])]
        if not full:
            return None if _overflows(frame, header) else _columns(arrays)
        widths |= {name: 2 * widths[name] for name in full}
    return None


def _width(cells: list[str]) -> int:
    longest = max((len(cell.encode()) for cell in cells), default=0)
    return WORD * ((longest + 3) // WORD + 1)  # numbered labels grow longer down the file


def _parse(data: bytes, separator: str, mark: str | None, types: dict[int, str]) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        return pd.read_csv(
            io.BytesIO(data),
            sep=separator,
            decimal=mark or ".",
            header=None,
            names=list(types),
            index_col=False,
            dtype=types,
            keep_default_na=False,
            na_values={at: [""] for at, kind in types.items() if kind == "float64"},
            skipinitialspace=True,
            skip_blank_lines=False,
        )


def _fills_width(cells: Any) -> bool:
    return bool(cells.view(np.uint8)[cells.itemsize - 1 :: cells.itemsize].any())


def _overflows(frame: pd.DataFrame, header: Header) -> bool:
    named = max(at for at, cell in enumerate(header.cells) if cell) + 1
    return any((frame[at].to_numpy() != b"").any() for at in frame.columns[named:])


def _columns(arrays: dict[str, Any]) -> dict[str, Column]:
    return {name: array if array.dtype.kind == "f" else _distinct(array) for name, array in arrays.items()}


def _distinct(cells: Any) -> Cells:
    """Number byte strings by a hash of their words, and confirm that no two share one."""
    words = cells.view(np.uint64).reshape(len(cells), cells.itemsize // WORD)
    keys = words[:, 0]
    for at in range(1, words.shape[1]):
        keys = (keys ^ (keys >> np.uint64(29))) * MIXER + words[:, at]
    codes, distinct = pd.factorize(keys)
    if words.shape[1] == 1:
        values = distinct.view(cells.dtype)
    else:
        values = np.empty(len(distinct), cells.dtype)
        values[codes] = cells
        if not np.array_equal(values[codes].view(np.uint64), words.ravel()):
            codes, values = pd.factorize(cells.astype(object))
    return Cells(codes, list(map(bytes.decode, values.tolist())))
