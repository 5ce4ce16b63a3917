"""Events, graphs and exposure from files. See docs/data.md."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._types import Duration, Time
from ..data.events import Events
from ..data.exposure import Exposure
from ..data.graph import Graph
from .delimited import NUMERIC, plain
from .files import FilePath
from .parsing import FileFormat
from .tables import ColumnKey, Table, is_parquet, open_table

_ENDS = (
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("sender", "receiver"),
    ("node1", "node2"),
    ("user", "friend"),
)


def read_events(
    path: FilePath,
    time: ColumnKey | Sequence[ColumnKey] | None = None,
    sequence: ColumnKey | None = None,
    source: ColumnKey | None = None,
    *,
    start: Time = "first",
    end: Time = None,
    step: Duration | None = None,
    exposure: Exposure | None = None,
    unit: str | None = None,
    target: ColumnKey | None = None,
    count: ColumnKey | None = None,
    covariates: Any = None,
    calendar: Any = None,
    sharded: bool = False,
    **options: Any,
) -> Events:
    """Read a log with one row for each event.

    Parameters
    ----------
    path : str or path
        Delimited text or JSON lines, perhaps compressed; a workbook; Parquet; or "-" for
        standard input.
    time, sequence, source : name or position of a column, optional
        By default the columns with these very names. Three columns without a header are SNAP's:
        sequence, target, Unix seconds. `time` may be a list, as ["Date", "Time"].
    start, end, step, exposure, unit : optional
        As in `Events`.
    target, count : name or position of a column, optional
        As in `Events`. False ignores a SNAP file's targets, or a column called count.
    covariates, calendar : DataFrame or path, optional
        As in `Events`. A file has a header, and a column of sequences or of times.
    sharded : bool
        Leaves a Parquet file or folder to Dask's workers, and gives `ShardedEvents`. The options
        are then its shard_size and sample_size.
    **options
        Needed only where a file is ambiguous: sep, decimal, dayfirst, time_format, timezone,
        encoding, drop_missing, header and sheet.

    Returns
    -------
    Events
        The rows of the file. One that cannot be read is an error that names its line.

    Examples
    --------
    >>> import pathlib, cohawkes as ch
    >>> _ = pathlib.Path("orders.csv").write_text("Customer;Date\\nann;31.01.2024\\nbob;02.02.2024")
    >>> ch.read_events("orders.csv", time="date", sequence="customer").to_frame()
      sequence       time
    0      ann 2024-01-31
    1      bob 2024-02-02
    """
    keys = {"time": time, "sequence": sequence, "source": source, "target": target, "count": count}
    windows = {"start": start, "end": end, "step": step, "unit": unit}
    tables = {"exposure": exposure, "covariates": covariates, "calendar": calendar}
    if sharded:
        return _read_sharded(path, keys, **windows, **tables, **options)
    return read_log(path, keys, FileFormat(**options), **windows, **tables)[0]


def read_log(
    path: FilePath, keys: dict[str, Any], form: FileFormat, **settings: Any
) -> tuple[Events, dict[str, Any], int]:
    """The events, the columns that `keys` names by role, and how many rows were dropped."""
    time = "time" if keys["time"] is None else keys["time"]
    named = [*(time if isinstance(time, list | tuple) else [time]), *keys.values()]
    with open_table(path, form, named, [*named, "sequence"]) as table:
        unnamed = keys["time"] is keys["sequence"] is keys["source"] is None
        bare = table.names is None or (
            re.match(r"[#%]\w", table.names[0]) and not table.has("sequence")
        )
        snap = bool(unnamed and bare and table.width == 3)
        keys = _default_keys(table, {**keys, "time": time}, unnamed, snap)
        columns = table.read("target", **keys)
        if snap and settings.get("unit") is None and _are_seconds(columns["time"]):
            settings["unit"] = "seconds"
        events = Events(**columns, **_with_tables(settings, keys, form))
    if form.timezone and events.clock.unit:
        events = events.in_unit(events.clock.unit, form.timezone)
    return events, columns, table.n_dropped


def read_columns(path: FilePath, drop_missing: bool = False, **keys: ColumnKey) -> dict[str, Any]:
    """Columns by role: "time" holds times, and other roles labels."""
    with open_table(path, FileFormat(drop_missing=drop_missing), keys.values()) as table:
        return table.read(**keys)


def read_graph(
    path: FilePath,
    source: ColumnKey | None = None,
    target: ColumnKey | None = None,
    *,
    directed: bool = False,
    **options: Any,
) -> Graph:
    """Read a list of edges.

    Parameters
    ----------
    path : str or path
        A file with one row for each edge, in any format that `read_events` takes.
    source, target : name or position of a column, optional
        By default a pair of names such as source and target, or else the first two columns.
    directed : bool
        Whether an edge runs only from its source to its target.
    **options
        As in `read_events`.

    Returns
    -------
    Graph
        The edges, each counted once.
    """
    form = FileFormat(**options)
    with open_table(
        path, form, *(_ENDS if source is target is None else [(source, target)])
    ) as table:
        rest = table.others(source=source, target=target)
        if source is target is None:
            source, target = _default_ends(table, rest)
        elif source is None or target is None:
            source, target = ((rest or [0])[0] if key is None else key for key in (source, target))
        ends = table.read(source=source, target=target)
        if table.text and table.names in table.text.sample:
            raise ValueError(f"{path} repeats its header among the rows; delete the repeats")
        if table.names is None and form.header is None and _may_be_header(table, *ends.values()):
            raise ValueError(
                f"{path} opens with '{ends['source'][0]}' and '{ends['target'][0]}', which may be a "
                "header or an edge; set header (--edge-header or --no-edge-header) to say which"
            )
    return link(ends["source"], ends["target"], directed)


def link(source: Any, target: Any, directed: bool) -> Graph:
    """A graph of columns from a file, of which one may happen to hold only numbers."""
    if (source.dtype.kind == "O") != (target.dtype.kind == "O"):
        source, target = (np.asarray(end).astype(str) for end in (source, target))
    return Graph(source, target, directed)


def read_exposure(
    path: FilePath,
    source: ColumnKey = "source",
    time: ColumnKey = "time",
    size: ColumnKey | None = None,
    active: ColumnKey | None = None,
    **options: Any,
) -> Exposure:
    """Read the sizes of the sources over time.

    Parameters
    ----------
    path : str or path
        A file in any format that `read_events` takes.
    source, time, size, active : name or position of a column
        `size` defaults to the column of that name or the only other one, and `active` to the
        column of that name if there is one.
    **options
        As in `read_events`.

    Returns
    -------
    Exposure
        The table, to be passed to `Events` or `read_events`.
    """
    with open_table(path, FileFormat(**options), (source, time, size, active)) as table:
        return exposure_in(table, source, time, size, active)


def exposure_in(
    table: Table, source: Any, time: Any, size: Any = None, active: Any = None
) -> Exposure:
    """`read_exposure` of an open table."""
    active = "active" if active is None and table.has("active") else active
    if size is None:
        rest = table.others(source=source, time=time, active=active)
        size = rest[0] if len(rest) == 1 else "size"
    return Exposure(**table.read(source=source, time=time, size=size, active=active))


def _read_sharded(path: FilePath, keys: dict[str, Any], **settings: Any) -> Any:
    from ..sharding.building import parquet_columns
    from ..sharding.events import ShardedEvents

    if not is_parquet(path):
        raise ValueError(
            f"sharded=True reads Parquet, which {path} is not; read it with Dask, and pass its "
            "columns to Events"
        )
    refused = [name for name in settings if hasattr(FileFormat, name)]
    if refused := refused + ["a list as time"] * isinstance(keys["time"], list | tuple):
        raise TypeError(
            f"sharded=True does not take {refused[0]}; prepare the columns with Dask, and pass "
            "them to Events"
        )
    unnamed = keys["time"] is keys["sequence"] is keys["source"] is None
    with open_table(path, form := FileFormat()) as table:
        keys = _default_keys(
            table, keys | {"time": "time" if keys["time"] is None else keys["time"]}, unnamed, False
        )
        wanted = {role: key for role, key in keys.items() if key is not None and key is not False}
        names = {
            role: (table.names or [])[table.position(role, key)] for role, key in wanted.items()
        }
    return ShardedEvents(**parquet_columns(path, names), **_with_tables(settings, keys, form))


def _with_tables(
    settings: dict[str, Any], keys: dict[str, Any], form: FileFormat
) -> dict[str, Any]:
    """With the covariates and the calendar read, where they are paths."""
    return settings | {
        name: _read_values(settings[name], role, keys[role], form)
        for name, role in (("covariates", "sequence"), ("calendar", "time"))
        if isinstance(settings.get(name), str | os.PathLike)
    }


def _default_keys(table: Table, keys: dict[str, Any], unnamed: bool, snap: bool) -> dict[str, Any]:
    if snap:
        target = 1 if keys["target"] is None and keys["count"] in (None, False) else keys["target"]
        return {**keys, "time": 2, "sequence": 0, "target": target}
    if unnamed and table.width == 1:
        return {**keys, "time": 0}
    for role in ("sequence", "source")[: 1 + unnamed]:
        keys[role] = role if keys[role] is None and table.has(role) else keys[role]
    counts = [name for name in ("count", "counts", "n_events") if table.has(name)]
    if (
        counts
        and keys["count"] is None
        and table.position("count", counts[0]) in table.others(**keys)
    ):
        raise ValueError(
            f"{table.path} has a column {counts[0]!r}. If a row stands for that many events, set "
            f"count={counts[0]!r} (--count {counts[0]}); if not, count=False (--no-count)"
        )
    if unnamed and not (
        table.has("time") and (keys["sequence"] or not table.others(**keys, ignored=counts))
    ):
        raise ValueError(f"name the time and sequence columns of {table.path}; {table.describe()}")
    return keys


def _are_seconds(times: Any) -> bool:
    """Fractions near 0, or stamps past the year 5000, are in some other unit."""
    return (
        times.dtype.kind == "f"
        and (top := times.max()) < 1e11
        and (top > 1e8 or not (times % 1).any())
    )


def _read_values(path: FilePath, role: str, key: Any, form: FileFormat) -> pd.DataFrame:
    """A table indexed by the column named as in the log, or else by its first."""
    form = replace(form, sep=None, time_format=None, drop_missing=False, header=True, sheet=None)
    with open_table(path, form) as table:
        key = next(filter(table.has, (key, role, "__index_level_0__")), 0)
        rest = {f"value of {(table.names or ())[j]}": j for j in table.others(**{role: key})}
        columns = table.read(**{role: key}, **rest)
    index = pd.Index(columns.pop(role), name=role)
    if key == 0 and not (table.names or [])[0] and index.equals(pd.RangeIndex(len(index))):
        index = pd.RangeIndex(len(index))  # perhaps just row numbers, which Events asks about
    return pd.DataFrame(
        {name.removeprefix("value of "): values for name, values in columns.items()}, index
    )


def _default_ends(table: Table, rest: list[int]) -> Sequence[Any]:
    if named := [pair for pair in _ENDS if all(map(table.has, pair))]:
        return named[0]
    rows = table.text.sample if table.text else []
    labels = [row[0] for row in rows if len(row) > 2 and NUMERIC.match(row[1])]
    if len(labels) > 1 and labels == (table.names or [])[1 : len(rows) + 1]:
        raise ValueError(f"{table.path} is a matrix; save a list with one row for each edge")
    first = [int(row[0]) for row in rows if row[0].isdecimal()]
    numbered = len(first) == len(rows) > 1 and first == sorted(set(first))
    if table.names:
        numbered |= plain(table.names[0]) in ("id", "index", "row", "edge", "edgeid")
    elif len(rows) < 10:  # a few numbers may rise by chance
        numbered &= not all(map(NUMERIC.match, rows[0][:2]))
    if len(rest) < 2 or (len(rest) > 2 and rest[0] == 0 and numbered):
        raise ValueError(
            f"name the two columns of labels in {table.path} (--edge-columns); {table.describe()}"
        )
    return rest[:2]


def _may_be_header(table: Table, source: Any, target: Any) -> bool:
    """Whether the first edge joins words that never recur, and nothing marks them as labels."""
    weighted = table.text and table.width > 2 and any(map(NUMERIC.match, table.text.sample[0]))
    if len(source) < 2 or weighted or source.dtype.kind == target.dtype.kind != "O":
        return False
    ends = [
        np.asarray(end).astype(str) if end.dtype.kind != "O" else end for end in (source, target)
    ]
    if any((other[1:] == end[0]).any() for end in ends for other in ends):
        return False
    first, second = (
        [re.sub(r"\d+", "0", re.sub(r"[^\W\d]+| ", "", end[row])) for end in ends] for row in (0, 1)
    )
    return first != second or not any(first)
