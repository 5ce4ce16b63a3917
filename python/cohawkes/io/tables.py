"""Finding the table in a file: its separator, its header and the columns that were asked for."""

from __future__ import annotations

import codecs
import csv
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._types import Ints

FilePath = str | os.PathLike[str]
# A column's name, or its position from 0.
ColumnKey = str | int

_HEAD_BYTES = 1 << 20
_HEAD_LINES = 200
_SEPARATORS = ("\t", ";", ",", "|", " ")
_COMMENT = ("#", "%")


@dataclass(frozen=True)
class Cells:
    """One column of a file, with what an error message needs to point at a cell."""

    values: Any
    path: FilePath
    name: str
    lines: Ints
    separator: str | None

    def error(self, row: int, problem: str) -> ValueError:
        place = "row" if self.separator is None else "line"
        return ValueError(f"{self.path}, {place} {self.lines[row]}, column {self.name}: {problem}")


class Table:
    """A CSV, text or Parquet file. `names` is None if it has no header.

    `expected` holds names that mark the header, which may come below titles and blank lines.
    """

    def __init__(self, path: FilePath, expected: list[str], sep: str | None, encoding: str) -> None:
        self.path, self.encoding = path, encoding
        if not Path(path).is_file():
            raise FileNotFoundError(f"{path} does not exist, or is not a file")
        self.separator: str | None = None
        self.names: list[str] | None
        try:
            if Path(path).suffix.lower() in (".parquet", ".pq"):
                from pyarrow import parquet

                self.names = parquet.read_schema(path).names
                self.width = len(self.names or ())
            else:
                self._find_header(self._head(), [_plain(name) for name in expected], sep)
        except (pa.ArrowException, OSError, csv.Error) as error:
            raise ValueError(f"cannot read {path}: {error}") from error

    def has(self, name: str) -> bool:
        return _plain(name) in map(_plain, self.names or ())

    def position(self, role: str, key: ColumnKey) -> int:
        names = self.names or []
        matches = [j for j, name in enumerate(names) if name == key]
        matches = matches or [j for j, name in enumerate(names) if _plain(name) == _plain(str(key))]
        if isinstance(key, int) or (not matches and key.isdigit()):
            matches = [int(key)] if 0 <= int(key) < self.width else []
        if len(matches) != 1:
            problem = "several columns" if matches else "no column"
            raise ValueError(f"{self.path} has {problem} {key!r} for {role}; {self.describe()}")
        return matches[0]

    def describe(self) -> str:
        if self.names is None:
            return f"it has no header, so give columns by position, 0 to {self.width - 1}"
        return f"its columns are {', '.join(map(repr, self.names[:30]))}"

    def read(self, keys: dict[str, ColumnKey]) -> dict[str, Cells]:
        """The columns for these roles, trimmed, without the rows that are blank."""
        places = {role: self.position(role, key) for role, key in keys.items()}
        try:
            if self.separator is None:
                from pyarrow import parquet

                assert self.names is not None
                table = parquet.read_table(
                    self.path, columns=[self.names[j] for j in set(places.values())]
                )
                columns = {j: table[self.names[j]] for j in places.values()}
                lines = np.arange(len(table))
            else:
                columns, lines = self._read_text(sorted(set(places.values())))
        except UnicodeError as error:
            raise self._encoding_error() from error
        except (pa.ArrowException, OSError) as error:
            if "UTF8" in str(error):
                raise self._encoding_error() from error
            raise ValueError(f"cannot read {self.path}: {error}") from error
        if not len(lines):
            raise ValueError(f"{self.path} has no rows of data")
        return {
            role: Cells(
                columns[j],
                self.path,
                repr(self.names[j]) if self.names else str(j),
                lines,
                self.separator,
            )
            for role, j in places.items()
        }

    def _encoding_error(self) -> ValueError:
        return ValueError(
            f"{self.path} is not {self.encoding} text; save it as UTF-8 CSV, or name its encoding"
        )

    def _head(self) -> list[str]:
        with pa.input_stream(os.fspath(self.path)) as stream:
            start = stream.read(_HEAD_BYTES)
        try:
            text = codecs.getincrementaldecoder(self.encoding)().decode(start)
        except UnicodeError as error:
            raise self._encoding_error() from error
        except LookupError as error:
            raise ValueError(f"encoding={self.encoding!r} is unknown") from error
        lines = re.split("\r\n|\r|\n", text.removeprefix("\ufeff"))
        if len(start) == _HEAD_BYTES and len(lines) == 1:
            raise ValueError(
                f"{self.path} has a line longer than the limit of {_HEAD_BYTES:,} bytes"
            )
        return lines[: min(_HEAD_LINES, len(lines) - (len(start) == _HEAD_BYTES))]

    def _find_header(self, lines: list[str], expected: list[str], sep: str | None) -> None:
        if sep is not None and len(sep := sep.replace("\\t", "\t")) != 1:
            raise ValueError(f"sep={sep!r} must be one character")
        split = {
            mark: [_split(line, mark) for line in lines]
            for mark in ((sep,) if sep else _SEPARATORS)
        }
        # The header is the first line that has every expected name, split in the way that suits
        # the rows below it.
        headers = [
            (-_agreement(rows[number:]), number, mark)
            for mark, rows in split.items()
            for number, row in enumerate(rows)
            if expected and set(expected) <= set(map(_plain, row))
        ]
        if headers:
            _, number, mark = min(headers, key=lambda found: found[:2])
            has_header = True
        else:
            data = [
                n
                for n, line in enumerate(lines)
                if line.strip(' \t,;|"') and not line.startswith(_COMMENT)
            ]
            if not data:
                raise ValueError(f"{self.path} has no rows of data")
            mark = max(
                split, key=lambda m: _agreement([split[m][n] for n in data][::-1], several=True)
            )
            filled = [sum(map(bool, split[mark][n])) for n in data]
            usual = min(Counter(filled).most_common(1)[0][0], 2)
            width = Counter(len(split[mark][n]) for n in data).most_common(1)[0][0]
            number = next(
                n
                for n, count in zip(data, filled, strict=True)
                if count >= usual and len(split[mark][n]) == width
            )
            has_header = _is_header(split[mark][number], split[mark][data[-1]])
        self.separator, self.width = mark, len(split[mark][number])
        self.names = split[mark][number] if has_header else None
        self.first_line = number + has_header + 1

    def _read_text(self, places: list[int]) -> tuple[dict[int, Any], Ints]:
        from pyarrow import csv as arrow_csv

        spaced = self.separator == " "
        names = ["0"] if spaced else [str(j) for j in range(self.width)]
        skipped, ragged = [], []

        def on_ragged(row: Any) -> str:
            if not row.text.strip(' \t,;|"\x1a') or row.text.startswith(_COMMENT):
                skipped.append(row.number)
                return "skip"
            ragged.append(self._ragged(row.number, row.actual_columns))
            return "error"

        try:
            table = arrow_csv.read_csv(
                os.fspath(self.path),
                arrow_csv.ReadOptions(
                    use_threads=False,
                    block_size=1 << 22,
                    skip_rows=self.first_line - 1,
                    column_names=names,
                    encoding=self.encoding,
                ),
                arrow_csv.ParseOptions(
                    delimiter="\x1f" if spaced else self.separator,
                    quote_char=False if spaced else '"',
                    newlines_in_values=not spaced,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_ragged,
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=names if spaced else [str(j) for j in places],
                ),
            )
        except pa.ArrowInvalid as error:
            if "Empty CSV" in str(error) or "Could not skip" in str(error):
                return {}, np.arange(0)
            raise (ragged[0] if ragged else error) from None
        lines = np.arange(
            self.first_line, self.first_line + len(table) + len(skipped), dtype=np.int32
        )
        lines = np.delete(lines, np.array(skipped, int) - self.first_line)
        if spaced:
            return self._split_on_spaces(table["0"], lines, places)
        columns = {j: pc.utf8_trim_whitespace(table[str(j)]) for j in places}
        filled = np.any(
            [pc.binary_length(column).to_numpy() > 0 for column in columns.values()], axis=0
        )
        if filled.all():
            return columns, lines
        return {j: column.filter(filled) for j, column in columns.items()}, lines[filled]

    def _split_on_spaces(
        self, text: Any, lines: Ints, places: list[int]
    ) -> tuple[dict[int, Any], Ints]:
        """A chunk at a time, as the split rows take several times the memory of the text."""
        parts: dict[int, list[Any]] = {j: [] for j in places}
        kept, done = [], 0
        for chunk in text.chunks:
            numbers, done = lines[done : done + len(chunk)], done + len(chunk)
            chunk = pc.ascii_trim_whitespace(chunk)
            data = pc.binary_length(chunk).to_numpy() > 0
            for mark in _COMMENT:
                data &= ~pc.starts_with(chunk, mark).to_numpy(zero_copy_only=False)
            rows = pc.ascii_split_whitespace(chunk if data.all() else chunk.filter(data))
            kept.append(numbers[data])
            widths = pc.list_value_length(rows).to_numpy()
            if (widths != self.width).any():
                row = np.argmax(widths != self.width)
                raise self._ragged(kept[-1][row], widths[row])
            for j in places:
                parts[j].append(
                    pc.ascii_trim(
                        rows.values.take(np.arange(j, len(rows) * self.width, self.width)), '"'
                    )
                )
        return {
            j: pa.chunked_array(part, pa.string()) for j, part in parts.items()
        }, np.concatenate([lines[:0], *kept])

    def _ragged(self, line: int, count: int) -> ValueError:
        return ValueError(
            f"{self.path}, line {line}: found {count} fields separated by {self.separator!r}, where "
            f"the table has {self.width}; quote the values that contain it, or mend the line"
        )


def _plain(name: str) -> str:
    return re.sub(r"[\s_\-#]+", "", name).casefold()


def _split(line: str, mark: str) -> list[str]:
    if mark == " ":
        return [cell.strip('"') for cell in line.split()]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=mark), [])]


def _agreement(rows: list[list[str]], *, several: bool = False) -> float:
    """The share of rows as wide as the first, or with `several` as the usual width above 1."""
    widths = [len(row) for row in rows if any(row)]
    if not several:
        return widths.count(widths[0]) / len(widths) + 0.01 * (widths[0] > 1)
    width, count = Counter(widths).most_common(1)[0] if widths else (0, 0)
    return round(count / len(widths), 1) if width > 1 else 0.0


_EDGE_NAMES = {
    "source",
    "target",
    "from",
    "to",
    "src",
    "dst",
    "sender",
    "receiver",
    "node1",
    "node2",
}


def _is_header(first: list[str], last: list[str]) -> bool:
    """Whether the first row differs in kind from the data. In doubt it is data, so none is lost."""
    numeric = [[bool(re.match(r"[-+.]?\d", cell)) for cell in row] for row in (first, last)]
    return not any(numeric[0]) and (
        any(numeric[1]) or not _EDGE_NAMES.isdisjoint(map(_plain, first))
    )
