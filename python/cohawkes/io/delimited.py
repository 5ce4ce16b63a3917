"""Delimited text as columns of cells, with the line of every row."""

from __future__ import annotations

import contextlib
import csv
import itertools
import re
import statistics
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from .._types import Bools

BLOCK = 1 << 20
HEAD_LINES = 200
NUMERIC = re.compile(r"\s*[-+.]?\d")
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_LONE_DATE = re.compile(
    rf"([-/.\d]{{8,10}}|(\d+ {_MONTH}|{_MONTH} \d+,?) (19|20)\d\d)( \d+:[\d:.]+( ?[AP]M)?)?"
)
_COMMENT = re.compile(r"^[#%]+(\s|$)")  # "#metoo" is a label


class Delimited:
    """A table of text. `names` is None if it has no header, and `sample` holds its first rows.

    The header is the first line that holds a set of `expected` names, so titles may stand above it.
    """

    def __init__(
        self,
        text: TextIO,
        expected: list[set[str]],
        sep: str | None,
        header: bool | None,
        first: int = 1,
    ) -> None:
        self._text, self._first = text, first
        self._head = self._block().split("\n", HEAD_LINES)
        lines = self._head[:-1] or [""]
        layouts = {
            mark: _lay_out(lines, mark, [] if header is False else expected)
            for mark in sep or "\t;,| "
        }
        self.sep = max(layouts, key=lambda mark: layouts[mark][0])
        mark = rf"\x{{{ord(self.sep):x}}}"
        cell = rf'("([^"\n]|"")*"|[^"\n{mark}]*)'
        self._regular = f"{cell}({mark}{cell})*"
        (self.is_named, _), rows, self.width, top = layouts[self.sep]
        full = [n for n, row in rows.items() if len(row) == self.width]
        if top is None and full and header is not False:
            top = next((n for n in full if sum(map(bool, rows[n])) >= min(self.width, 2)), full[0])
            top = next((n for n in full[:1] if not rows[n][0] and self.width == 2), top)
            if not (header or _is_header(rows[top], [rows[n] for n in full if n > top])):
                top = None
        self.names = None if top is None else _split(lines[top], self.sep)
        # Without a header, nothing but comments is passed over.
        uncommented = (n for n in rows if n in full or lines[n][0] not in "#%")
        self._skipped = next(uncommented, 0) if top is None else top + 1
        self.sample = [rows[n] for n in full if n >= self._skipped]

    def read(self, places: list[int]) -> tuple[list[Any], list[Any]]:
        """These columns, trimmed, and the line numbers of the rows, in pieces."""
        counts = {j: sum(bool(NUMERIC.match(row[j])) for row in self.sample) for j in places}
        self._numeric = [
            j for j in places if counts[j] == max(counts.values()) >= len(self.sample) / 3
        ]
        above = self._head[: self._skipped - 1][-3:] if self.names else []
        if sum(map(self._is_row, above)) == 3 and not any(
            line.startswith(("#", "%")) for line in above
        ):
            raise OSError(f"line {self._skipped} is the header, but rows stand above it")
        numbers: list[Any] = []
        chunks, line = [], self._first + self._skipped
        rest = "\n".join(self._head[self._skipped :])
        for block in filter(None, itertools.chain([rest], iter(self._block, ""))):
            if (columns := self._read_regular(block, places)) is not None:
                numbers.append(range(line, line + len(columns[0])))
                line += len(columns[0])
            else:
                lines = block.split("\n")[:-1]
                columns, found = self._read_irregular(lines, line, places)
                numbers.append(line + found)
                line += len(lines)
            chunks.append(columns)
        return [pa.chunked_array(parts) for parts in zip(*chunks, strict=True)], numbers

    def _block(self) -> str:
        block = self._text.read(BLOCK) + (last := self._text.readline(BLOCK))
        if len(last) == BLOCK:
            raise OSError(f"a line is longer than the limit of {BLOCK:,} characters")
        return block if block.endswith("\n") or not block else block + "\n"

    def _read_regular(self, block: str, places: list[int]) -> list[Any] | None:
        """Arrow is fast but forgives stray quotes, so it gets only blocks with a row on each line."""
        spaced, has_quotes = self.sep == " ", '"' in block
        if has_quotes and not _holds(block, rf"^({self._regular}\n)*$"):
            return None
        if spaced and any(odd in block for odd in "#%\t") and _holds(block, r"(?m)\t|^[#%]+\s"):
            return None
        names = [str(j) for j in range(self.width)]
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(data := block.encode()),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                arrow_csv.ParseOptions(delimiter=self.sep, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=names if spaced else [names[j] for j in places],
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.chunk(0) for column in table.combine_chunks().columns]
        if has_quotes or not spaced:
            columns = [pc.utf8_trim_whitespace(column) for column in columns]
        empty = [pc.binary_length(column).to_numpy() == 0 for column in columns]
        if (np.any if spaced else np.all)(empty, axis=0).any():
            return None
        return [columns[j] for j in places] if spaced else columns

    def _read_irregular(self, lines: list[str], first: int, places: list[int]) -> tuple[Any, Any]:
        """The columns, and each row's position in `lines`. Arrow still gets the regular lines."""
        if self.sep == " ":
            lines[:] = [line if '"' in line else " ".join(line.split()) for line in lines]
        text = pa.array(lines, pa.string())
        left = np.asarray(pc.match_substring_regex(text, f"^{self._regular}$")).copy()
        left &= np.asarray(pc.match_substring_regex(text, r"^\s*[^\s#%,;|]"))
        rows = dict(self._rows(lines, first, left))
        columns = self._read_regular("\n".join([*itertools.compress(lines, left), ""]), places)
        if columns is None:
            left[:] = False
            rows, columns = dict(self._rows(lines, first, left)), [text[:0]] * len(places)
        found = np.concatenate([np.flatnonzero(left), np.array(list(rows), int)])
        cells = (pa.array([row[j] for row in rows.values()], pa.string()) for j in places)
        order = np.argsort(found, kind="stable")
        return [
            pa.concat_arrays(pair).take(order) for pair in zip(columns, cells, strict=True)
        ], found[order]

    def _rows(self, lines: list[str], first: int, left: Bools) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not `left` to Arrow. `lines` grows where a quote runs past its end."""
        at = 0
        while at < len(lines):
            if at < len(left) and left[at]:
                at += 1
                continue
            line, number, row = lines[at], first + at, _split(lines[at], self.sep)
            is_comment = _COMMENT.match(line) and (self.sep == " " or self.sep not in line)
            opens = not is_comment and '"' in line and any(cell.startswith('"') for cell in row)
            whole, span = self._quoted(lines, at) if opens else (row, 1)
            if span > 1:
                # Two stray quotes would make one cell of all the rows between them.
                alike = [self._is_row(line) for line in lines[at : at + span]]
                if not (alike[0] and any(alike[1:])):
                    left[at : at + span] = False
                    row, at = whole, at + span - 1
                elif self.sep != "\t":  # a text seldom holds tabs, so there they are rows
                    raise OSError(
                        f"line {number}: a quote opens here and closes on line {number + span - 1}, "
                        "but the lines between look like rows; close or remove the quote"
                    )
            at += 1
            if is_comment or not any(row) or row == ["\x1a"]:
                continue
            if len(row) < self.width or any(row[self.width :]):
                raise OSError(
                    f"line {number}: found {len(row)} fields separated by {self.sep!r}, where the "
                    f"table has {self.width}; check the quotes, and quote values that contain it"
                )
            yield number - first, row

    def _quoted(self, lines: list[str], at: int) -> tuple[list[str], int]:
        """The properly quoted row that starts here, and how many lines it takes; 0 if none does."""

        def onward() -> Iterator[str]:
            for n in itertools.count(at):
                if n == len(lines):
                    if not (line := self._text.readline(BLOCK)):
                        return
                    lines.append(line.removesuffix("\n"))
                yield lines[n].rstrip(" ") + "\n"

        reader = csv.reader(onward(), delimiter=self.sep, skipinitialspace=True, strict=True)
        with contextlib.suppress(csv.Error):
            if len(row := next(reader)) == self.width:
                return [cell.strip() for cell in row], reader.line_num
        return [], 0

    def _is_row(self, line: str) -> bool:
        """Whether a line is as wide as the table, and has numbers where its rows do."""
        row = _split(line, self.sep)
        return len(row) == self.width and all(NUMERIC.match(row[j]) for j in self._numeric)


def _holds(block: str, pattern: str) -> bool:
    return pc.match_substring_regex(block, pattern).as_py()


def _lay_out(
    lines: list[str], sep: str, expected: list[set[str]]
) -> tuple[Any, dict[int, list[str]], int, int | None]:
    """How well a separator suits these lines, their rows, the table's width and its named header."""
    split = [_split(line, sep) for line in lines]
    rows = {
        n: row
        for n, row in enumerate(split)
        if any(row) and not (sep in " \t" and _COMMENT.match(lines[n]))
    }
    width = max(statistics.multimode(map(len, rows.values())), default=0)
    if sep in ", " and _LONE_DATE.fullmatch(lines[-1]):
        return (False, -1), rows, width, None
    # Words in a title or a comment make a header only if they fit the rows.
    headers = [
        n
        for n, cells in enumerate({plain(cell) for cell in row} for row in split)
        for names in expected
        if (n not in rows) < len(names)
        and names <= cells
        and (
            len(split[n]) == width
            or (n in rows and not (sep == " " and set(lines[n]) & set(",;|")))
        )
    ]
    top = min(headers, key=lambda n: len(split[n]) != width, default=None)
    width = width if top is None else len(split[top])
    share = np.mean([len(row) == width for n, row in rows.items() if n >= (top or 0)] or [True])
    if top is None:
        return (False, round(share, 1) * (width > 1)), rows, width, None
    return (True, share - 0.5 * ("\t" in lines[top] and sep == " ")), rows, width, top


def _split(line: str, sep: str) -> list[str]:
    """One line's cells. A quote that does not enclose a whole cell is just text."""
    if sep == " ":
        line = _COMMENT.sub("", line.replace("\t", " ").strip(), 1).lstrip()
    if '"' not in line:
        return [cell.strip() for cell in line.split(sep) if cell or sep != " "]
    cells = re.findall(
        rf' *"((?:[^"]|"")*)" *[{re.escape(sep)}]|([^{re.escape(sep)}]*) *[{re.escape(sep)}]',
        line + sep,
    )
    return [(quoted.replace('""', '"') or bare).strip() for quoted, bare in cells]


def plain(name: str) -> str:
    """A column's name without the case and spacing that people vary."""
    return re.sub(r"[\s_\-#]+", "", name).casefold()


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    """Whether a row has words above numbers, or is the header of a table saved with its index."""
    columns = list(zip(first, *below, strict=True))
    numeric = [
        bool(below) and all(map(NUMERIC.match, filter(None, cells[1:]))) and any(cells[1:])
        for cells in columns
    ]
    if not first[0] and numeric[0]:
        return not any(map(NUMERIC.match, first)) or first[1:3] == ["0", "1"]
    is_data = any(NUMERIC.match(name) or (name and name in cells) for name, *cells in columns)
    return not is_data and any(name and kind for name, kind in zip(first, numeric, strict=True))
