"""Where a command's results go."""

from __future__ import annotations

import itertools
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from ..io.files import atomic_write, check_writable


def check_outputs(options: Namespace) -> None:
    """Before any work: each output can be written, and replaces no input and no other output."""
    taken = [getattr(options, name, None) for name in ("data", "edges", "exposure", "load")]
    for path in filter(
        None, (getattr(options, name, None) for name in ("output", "table", "checkpoint"))
    ):
        if check_writable(path) in (Path(other).resolve() for other in taken if other):
            raise ValueError(
                f"writing {path} would replace another file of this command; name a new one"
            )
        taken.append(path)


def unused_name(data: str, suffix: str) -> str:
    stem = Path(data).name.split(".")[0] or "cohawkes"
    names = (f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in itertools.count(1))
    return next(name for name in names if not Path(name).exists())


def write_table(table: pd.DataFrame, path: str | None) -> None:
    """As CSV, or as Parquet if the name says so."""
    if path is not None and Path(path).suffix.lower() in (".parquet", ".pq"):
        with atomic_write(path) as file:
            table.to_parquet(file, index=False)
        return
    table = table.assign(
        **{name: table[name].map(_inert) for name in table if table[name].dtype.kind == "O"}
    )
    if path is None:
        table.to_csv(sys.stdout, index=False)
        return
    with atomic_write(path) as file:
        table.to_csv(file, index=False, compression="gzip" if path.endswith(".gz") else None)


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
