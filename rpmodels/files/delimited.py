"""Tables from CSV files, whether commas, semicolons, tabs or bars separate the fields."""

import csv
import io
import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from rpmodels.errors import InputError
from rpmodels.files import numerals
from rpmodels.files.headers import Header, Layout, Options
from rpmodels.files.labels import Cells
from rpmodels.files.limits import LONGEST_TITLE, require_file
from rpmodels.files.tables import Column, Table

SEPARATORS = ",;\t|"
HEAD = 2**16
"""The characters in which the header is sought. A longer file is read in bulk."""


def read_delimited(path: Path, layout: Layout, options: Options) -> Table:
    """The table below the first row that has the layout's columns."""
    text = _text(path)
    try:
        separator, above, start = _find_header(path, text[:HEAD], layout, options)
        header = layout.header(above.pop(), options, str(path))
        _refuse_data_above(path, header, above)
        body = Body(path, text, start, separator)
        columns = body.in_bulk(header) if len(text) > HEAD else None
        columns = columns or body.row_by_row(header)
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file, or has a quote that is never closed: {error}.") from None
    return Table.of(
        str(path), header, columns, body.locate, decimal=options.decimal, comma_separated=separator == ","
    )


def _text(path: Path) -> str:
    require_file(path)
    data = path.read_bytes()
    advice = "Save it as CSV UTF-8, or as .xlsx."
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. {advice}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: a NUL character is not text. {advice}")
    return text


def _records(lines: Any, separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_header(path: Path, head: str, layout: Layout, options: Options) -> tuple[str, list[list[str]], int]:
    """The separator, the rows down to the header, and where the next row starts."""
    streams = {separator: io.StringIO(head, newline="") for separator in SEPARATORS}
    seen: dict[str, list[list[str]]] = {separator: [] for separator in SEPARATORS}
    for _ in range(LONGEST_TITLE + 1):
        for separator, stream in streams.items():
            row = next(_records(stream, separator), [])
            seen[separator].append(row)
            if layout.fits(row, options):
                return separator, seen[separator], stream.tell()
    raise layout.mismatch(chain(*seen.values()), options, str(path))


def _refuse_data_above(path: Path, header: Header, above: list[list[str]]) -> None:
    """Sorting a file can move its header below some rows, which must not pass for a title."""
    at = header.positions.get("probability")
    for number, row in enumerate(above, start=1):
        full = at is not None and len(row) == len(header.cells) > 2 and all(row)
        if full and at is not None and numerals.number(row[at], ".") is not None:
            raise InputError(f"{path}, line {number}: this row of data is above the header.")


class Body:
    """The text below a header."""

    def __init__(self, path: Path, text: str, start: int, separator: str) -> None:
        self.path, self.text, self.start, self.separator = path, text, start, separator

    def _lines(self, start: int, stop: int | None = None) -> Iterator[str]:
        return io.StringIO(self.text[start:stop], newline="")

    def locate(self, record: int) -> str:
        """The line on which a record starts. Quoted fields may span lines."""
        reader = _records(self._lines(self.start), self.separator)
        for _ in islice(reader, record):
            pass
        return f"line {len(list(self._lines(0, self.start))) + reader.line_num + 1}"

    def in_bulk(self, header: Header) -> dict[str, Column] | None:
        """The columns, or `None` if the rows are too irregular for the quick way."""
        from rpmodels.files.bulk import read_columns

        sample = list(_records(self._lines(self.start, self.start + HEAD // 4), self.separator))[:-1]
        return read_columns(self.text[self.start :].encode(), self.separator, header, sample)

    def row_by_row(self, header: Header) -> dict[str, Column]:
        """The columns. Short rows end in empty cells, and long rows are refused."""
        *rows, last = _records(chain(self._lines(self.start), ["\n"]), self.separator)
        if last:
            raise self._error(len(rows), "a quote is never closed.")
        width = len(header.cells)
        named = max(at for at, cell in enumerate(header.cells) if cell) + 1
        for record, row in enumerate(rows):
            if len(row) > named:
                self._refuse_overflow(record, row, named, width)
            elif len(row) < named:
                row.extend([""] * (named - len(row)))
        return {name: Cells.of([row[at] for row in rows]) for name, at in header.positions.items()}

    def _refuse_overflow(self, record: int, row: list[str], named: int, width: int) -> None:
        split_number = self.separator == "," and row[named].isdecimal() and row[named - 1][-1:].isdecimal()
        if split_number or "".join(row[width:]).strip():
            raise self._error(
                record,
                f"this row has more fields than the header's {named}. "
                f"A number or label with {self.separator!r} in it needs quotes.",
            )

    def _error(self, record: int, message: str) -> InputError:
        return InputError(f"{self.path}, {self.locate(record)}: {message}")
