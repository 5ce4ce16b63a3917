"""Any file of rows as a stream of delimited text."""

from __future__ import annotations

import csv
import io
import json
import lzma
import os
import sys
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from .files import CODECS, FilePath


def open_text(path: FilePath, encoding: str, stack: ExitStack) -> tuple[TextIO, int]:
    """The text, and the number of its first line: 0 for the header that JSON records are given."""
    name, piped = os.fspath(path).lower(), os.fspath(path) == "-"
    file: Any = sys.stdin.buffer if piped else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    if name.endswith(".zip"):
        archive = zipfile.ZipFile(file)
        members = [one for one in archive.namelist() if not one.startswith("__MACOSX/")]
        if len(members := [one for one in members if not one.endswith("/")]) != 1:
            raise ValueError(f"{path} must hold one file, not {members[:9]}; unpack it")
        name, file = members[0].lower(), archive.open(members[0])
    stem, suffix = os.path.splitext(name)
    if suffix in CODECS or suffix == ".xz":
        name = stem
        file = lzma.LZMAFile(file) if suffix == ".xz" else pa.input_stream(file, CODECS[suffix])  # noqa: SIM115
    text = io.TextIOWrapper(file, "utf-8-sig" if encoding.lower() == "utf-8" else encoding)
    stack.callback(text.detach if piped else text.close)
    if not name.endswith((".jsonl", ".ndjson", ".json")):
        return text, 1
    records = [_record(path, number, line) for number, line in enumerate(text, 1)]
    keys = list({key: None for record in records for key in record})
    return _as_text([keys, *(map(record.get, keys) for record in records)]), 0


def open_sheets(path: FilePath) -> dict[str, TextIO]:
    """Each sheet of a workbook that holds anything, with a line for each row."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
            ]
            return {one.name: _as_text(one.to_python(False)) for one in sheets if one.height}
    except CalamineError as error:
        raise OSError(error) from error


def _record(path: FilePath, number: int, line: str) -> dict[str, Any]:
    try:
        record = json.loads(line.strip() or "{}", parse_float=str)
    except json.JSONDecodeError:
        record = None
    if not isinstance(record, dict):
        raise ValueError(f"{path}, line {number}: JSON lines need one whole object on each line")
    return record


def _as_text(rows: Iterable[Iterable[Any]]) -> TextIO:
    def spell(cell: Any) -> str:
        whole = isinstance(cell, float) and cell.is_integer()
        return "" if cell is None else " ".join(str(int(cell) if whole else cell).splitlines())

    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(spell, row) for row in rows)
    text.seek(0)
    return text
