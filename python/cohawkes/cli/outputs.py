"""Where a command's results go."""

from __future__ import annotations

import itertools
import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from ..io.files import CODECS, FORMULA, atomic_write, check_writable

_INPUTS = ("data", "edges", "exposure", "covariates", "calendar", "load")
_NOT_TABLES = (".cohawkes", ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson")
_STARTS_FORMULA = re.compile(FORMULA).match


def check_outputs(options: Namespace) -> None:
    """Before any work: each output can be written, and replaces no input and no other output."""
    given = {name: path for name, path in vars(options).items() if path}
    if options.command == "fit":
        given.setdefault("output", unused_name(options.data, ".cohawkes"))
    taken = {Path(given[name]).resolve() for name in _INPUTS if name in given}
    if options.command == "forecast" and "state" in given:  # it only reads the state
        taken.add(Path(given.pop("state")).resolve())
    for name in filter(given.get, ("output", "state", "table", "links", "periods", "checkpoint")):
        if (target := check_writable(given[name])) in taken:
            raise ValueError(
                f"writing {given[name]} would replace another file of this command; name a new one"
            )
        taken.add(target)
        gives_table = options.command not in ("fit", "update", "report")
        if (
            name in ("table", "links", "periods") or (name == "output" and gives_table)
        ) and target.suffix.lower() in _NOT_TABLES:
            raise ValueError(f"a table cannot be saved as {given[name]}; use .csv or .parquet")


def unused_name(data: str, suffix: str) -> str:
    """A name in the current folder, after the data, that no file has."""
    stem = Path(data).name.split(".")[0].lstrip("-") or "cohawkes"
    names = (f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in itertools.count(1))
    return next(name for name in names if not Path(name).exists())


def write_table(table: pd.DataFrame, path: str | None) -> None:
    """As CSV, compressed or not, or as Parquet, as the name says; None is standard output."""
    suffix = Path(path or "").suffix.lower()
    if suffix not in (".parquet", ".pq"):
        table = table.apply(lambda cells: cells.map(_inert) if cells.dtype.kind == "O" else cells)
        table = table.rename(columns=_inert)
    if path is None:
        table.to_csv(sys.stdout, index=False)
        return
    with atomic_write(path) as file:
        if suffix in (".parquet", ".pq"):
            table.to_parquet(file, index=False)
        elif suffix in CODECS:
            with pa.CompressedOutputStream(
                sink := pa.BufferOutputStream(), CODECS[suffix]
            ) as stream:
                table.to_csv(stream, index=False, mode="wb")
            file.write(sink.getvalue())
        else:
            archive = {"method": "zip", "archive_name": Path(path).stem}
            table.to_csv(file, index=False, compression={".zip": archive, ".xz": "xz"}.get(suffix))


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _STARTS_FORMULA(cell) else cell
