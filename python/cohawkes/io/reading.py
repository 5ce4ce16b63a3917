"""Events, graphs and exposure from CSV, text and Parquet files. See docs/data.md."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from .._types import Duration, Time
from ..data.events import Events
from ..data.exposure import Exposure
from ..data.graph import Graph
from . import parsing
from .tables import ColumnKey, FilePath, Table


@dataclass(frozen=True)
class FileFormat:
    """The keyword options of every reader. Each is needed only where a file is ambiguous."""

    sep: str | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    time_format: str | None = None
    # The zone of times written without one.
    timezone: str | None = None
    encoding: str = "utf-8"
    # Leave out rows with an empty cell in a column that is read, instead of refusing the file.
    drop_missing: bool = False

    def open(self, path: FilePath, *keys: ColumnKey | None) -> Table:
        names = [key for key in keys if isinstance(key, str) and not key.isdigit()]
        return Table(path, names, self.sep, self.encoding)

    def read(self, table: Table, **keys: ColumnKey | None) -> tuple[dict[str, Any], int]:
        """The columns by role, and how many rows were dropped."""
        cells = table.read({role: key for role, key in keys.items() if key is not None})
        incomplete = np.zeros((), bool)
        for role, column in cells.items():
            missing = parsing.is_missing(column)
            if missing.any() and not self.drop_missing:
                raise column.error(
                    int(np.argmax(missing)),
                    f"the {role} is empty ({missing.sum():,} rows in all); fill them in, or set "
                    "drop_missing to leave those rows out",
                )
            incomplete = incomplete | missing
        if incomplete.all():
            raise ValueError(f"every row of {table.path} has an empty cell")
        columns = {}
        for role in list(cells):
            column = cells.pop(role)
            if incomplete.any():
                column = replace(
                    column,
                    values=column.values.filter(~incomplete),
                    lines=column.lines[~incomplete],
                )
            if role == "time":
                options = (self.decimal, self.dayfirst, self.time_format, self.timezone)
                columns[role] = parsing.parse_times(column, *options)
            elif role == "size":
                columns[role] = parsing.parse_numbers(column, self.decimal)
            else:
                columns[role] = (parsing.parse_flags if role == "active" else parsing.parse_labels)(
                    column
                )
        del column
        pa.default_memory_pool().release_unused()
        return columns, int(incomplete.sum())


def read_log(
    path: FilePath,
    time: ColumnKey | None = None,
    sequence: ColumnKey | None = None,
    source: ColumnKey | None = None,
    target: ColumnKey | None = None,
    *,
    snap_target: bool = False,
    **options: Any,
) -> tuple[dict[str, Any], int]:
    """The columns of an event log by role, and how many rows were dropped.

    With `snap_target`, a SNAP file's second column is read as the target.
    """
    form = FileFormat(**options)
    table = form.open(path, "time" if time is None else time, sequence, source, target)
    if time is None and sequence is None and source is None:
        if table.names is None and table.width in (1, 3):
            time, sequence = (0, None) if table.width == 1 else (2, 0)
            target = 1 if snap_target and table.width == 3 else target
        elif table.width == 1:
            time = 0
        elif table.has("source"):
            source = "source"
        if time is None and not (
            table.has("time") and (table.has("sequence") or (source and table.width == 2))
        ):
            raise ValueError(f"name the time and sequence columns of {path}; {table.describe()}")
    if sequence is None and table.has("sequence"):
        sequence = "sequence"
    return form.read(
        table,
        time="time" if time is None else time,
        sequence=sequence,
        source=source,
        target=target,
    )


def read_events(
    path: FilePath,
    time: ColumnKey | None = None,
    sequence: ColumnKey | None = None,
    source: ColumnKey | None = None,
    *,
    start: Time = "first",
    end: Time = None,
    step: Duration | None = None,
    exposure: Exposure | None = None,
    unit: str | None = None,
    **options: Any,
) -> Events:
    """Events from a CSV, text or Parquet file, which may be compressed.

    `time`, `sequence` and `source` are names or positions of columns. If none is given, columns
    with those very names are used, and three columns without a header are SNAP's: sequence, other
    party, time. `options` are the fields of `FileFormat`; the rest are as in `Events`.
    """
    columns = read_log(path, time, sequence, source, **options)[0]
    return Events(**columns, start=start, end=end, step=step, exposure=exposure, unit=unit)


def read_graph(
    path: FilePath,
    source: ColumnKey | None = None,
    target: ColumnKey | None = None,
    *,
    directed: bool = False,
    **options: Any,
) -> Graph:
    """A graph from a list of edges: the columns named source and target, or else the first two."""
    form = FileFormat(**options)
    table = form.open(
        path, *(("source", "target") if source is target is None else (source, target))
    )
    first, second = ("source", "target") if table.has("source") and table.has("target") else (0, 1)
    columns = form.read(
        table,
        source=first if source is None else source,
        target=second if target is None else target,
    )[0]
    if (
        columns["source"].dtype.kind != columns["target"].dtype.kind
    ):  # one end happens to hold only numbers
        columns = {end: np.asarray(labels).astype(str) for end, labels in columns.items()}
    return Graph(columns["source"], columns["target"], directed)


def read_exposure(
    path: FilePath,
    source: ColumnKey = "source",
    time: ColumnKey = "time",
    size: ColumnKey | None = None,
    active: ColumnKey | None = None,
    **options: Any,
) -> Exposure:
    """Exposure from a table. `size` defaults to the column of that name, or the only other one."""
    form = FileFormat(**options)
    table = form.open(path, source, time, size, active)
    if active is None and table.has("active"):
        active = "active"
    if size is None:
        named = {"source": source, "time": time, "active": active}
        used = {table.position(role, key) for role, key in named.items() if key is not None}
        others = [
            j for j in range(table.width) if j not in used and (not table.names or table.names[j])
        ]
        size = others[0] if len(others) == 1 else "size"
    return Exposure(**form.read(table, source=source, time=time, size=size, active=active)[0])
