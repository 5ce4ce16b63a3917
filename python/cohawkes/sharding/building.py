"""From Dask columns to shards of whole sequences on one clock, and from shards back to `Events`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .. import backend
from ..data.events import BY_SEQUENCE, Events
from ..data.labels import RowError, encode_together, locate, show
from ..data.log import Runs, is_word

try:
    import dask
    import dask.bag
    import dask.dataframe as dd
except ImportError as error:
    raise ImportError("sharded events need Dask: pip install 'cohawkes[dask]'") from error

_SURVEYED_ROWS = 200  # of each partition


def parquet_columns(path: Any, names: dict[str, str]) -> dict[str, Any]:
    """Each role's Dask column; text is trimmed, as on one machine."""
    frame = dd.read_parquet(path, columns=list(dict.fromkeys(names.values())), index=False)
    columns = {
        role: frame[name].str.strip() if frame[name].dtype == "string" else frame[name]
        for role, name in names.items()
    }
    if columns["time"].dtype.kind == "O":  # text, or dates without a time
        columns["time"] = dd.to_datetime(columns["time"], format="ISO8601")
    return columns


def cut_into_shards(given: dict[str, Any], shard_size: int) -> tuple[Any, int]:
    """A bag of `Events` from its arguments, and how many events the rows stand for."""
    frame = _as_frame(given)
    frame = frame.map_partitions(_after_reading, meta=frame, enforce_metadata=False)
    options = {name: value for name, value in given.items() if name not in frame.columns}
    surveys = dask.compute(*map(dask.delayed(_survey), frame.to_delayed()))
    n_rows, n_events = (sum(survey[j] for survey in surveys) for j in (1, 2))
    if not n_rows:
        raise ValueError("time holds no events")
    # These rows hold the first and the last time, so they settle what all shards must share.
    rows = pd.concat([survey[0] for survey in surveys if survey[1]], ignore_index=True)
    shared = _events(rows, options | {"covariates": None})
    if "end" in frame.columns:
        frame["end"] = frame["end"].fillna(rows["time"].max())
    elif options["end"] is None:
        options["end"] = rows["time"].max()
    if "target" in frame.columns:
        frame = _with_mail(frame)
    # Dask's default on a cluster has buffers that small workers cannot spill to disk.
    method = dask.config.get("dataframe.shuffle.method", None) or "tasks"
    count = -(-n_rows // shard_size)
    frame = frame.shuffle("sequence", ignore_index=True, npartitions=count, shuffle_method=method)
    common = dask.delayed((options | {"unit": shared.clock}, shared), traverse=False)
    shards = [dask.delayed(_shard)(part, common) for part in frame.to_delayed()]
    # Computed before they form a bag, whose optimiser would break the shuffle's graph.
    return dask.bag.from_delayed(list(dask.persist(*shards))), n_events


def join(pieces: Sequence[Events], sources: Any) -> Events:
    """Pieces of different shards as one, whose `sources` are these."""
    first, fields = pieces[0], dict[str, Any]()
    for name in BY_SEQUENCE:
        if getattr(first, name) is not None:
            fields[name] = np.concatenate([getattr(piece, name) for piece in pieces])
    fields["time"], fields["offsets"] = _chained([Runs(one.time, one.offsets) for one in pieces])
    if sources is not None:
        codes = [locate(sources, one.sources)[one.source] for one in pieces]
        fields |= {"sources": sources, "source": np.concatenate(codes).astype(np.int32)}
    if first.received is not None:
        fields["received"] = _chained([piece.received for piece in pieces])
    if first.covariates is not None:
        fields["covariates"] = pd.concat([piece.covariates for piece in pieces])
    for flag in ("includes_end", "end_is_default"):
        fields[flag] = all(getattr(piece, flag) for piece in pieces)
    order = np.argsort(encode_together(sequence=fields["sequences"])[1][0])
    return first.replace(**fields).take(order)


def _chained(runs: Sequence[Any]) -> Runs:
    lengths = np.concatenate([[0], *(np.diff(run.offsets) for run in runs)])
    return Runs(np.concatenate([run.times for run in runs]), np.cumsum(lengths))


def _as_frame(given: dict[str, Any]) -> Any:
    if given["sequence"] is None:
        raise ValueError("a shard holds whole sequences, so sharded events need a sequence column")
    columns = {}
    for name in ("time", "sequence", "source", "target", "count", "start", "end"):
        if isinstance(value := given[name], dd.Series):
            columns[name] = value.to_series() if isinstance(value, dd.Index) else value
        elif value is not None and (
            name not in ("start", "end") or not pd.api.types.is_scalar(value)
        ):
            raise TypeError(
                f"{name} must be a column of the same Dask DataFrame as the others, not "
                f"{type(value).__name__}; merge it into that first"
            )
    return columns.pop("time").to_frame("time").assign(**columns)


def _after_reading(rows: pd.DataFrame) -> pd.DataFrame:
    """Dask cannot spill the memory that Arrow keeps, and pauses a small worker over it for good."""
    pa.default_memory_pool().release_unused()
    return rows


def _survey(rows: pd.DataFrame) -> tuple[pd.DataFrame, int, int]:
    """A few of the rows, with the earliest and the latest; the numbers of rows and of events."""
    for name in ("time", "sequence", "source"):
        if name in rows and rows[name].isna().any():
            raise ValueError(f"{name} is missing in some rows; drop them, as with dropna()")
    time = rows["time"].reset_index(drop=True)
    ends = [time.idxmin(), time.idxmax()] if len(rows) else []
    chosen = np.union1d(np.arange(0, len(rows), 1 + len(rows) // _SURVEYED_ROWS), ends).astype(int)
    n_events = pd.to_numeric(rows["count"], "coerce").sum() if "count" in rows else len(rows)
    return rows.iloc[chosen], len(rows), int(n_events)


def _with_mail(frame: Any) -> Any:
    """With a copy of each row under its target's label, which the shuffle takes to that shard."""
    kind = frame["sequence"].dtype
    kind = kind.categories.dtype if isinstance(kind, pd.CategoricalDtype) else kind
    own, mail = frame.astype({"sequence": kind}), frame.dropna(subset="target")
    mail = mail.astype({"sequence": kind, "target": kind})
    mail = mail[mail["target"] != mail["sequence"]]
    mail = mail.assign(sequence=mail["target"], target=True)
    return dd.concat([own.assign(target=False), mail])


def _shard(rows: pd.DataFrame, common: tuple[dict[str, Any], Events]) -> list[Events]:
    """The shard of these rows, unless none of them is inside its window."""
    (options, shared), mail = common, None
    pa.default_memory_pool().release_unused()
    if "target" in rows:
        mail, rows = rows[rows["target"]], rows[~rows["target"]]
    clock, start, end = shared.clock, options.get("start", "first"), options.get("end")
    if not len(rows):
        return []
    first, last = clock.to_floats("time", rows["time"].agg(["min", "max"]))
    if is_word(end, "last"):
        if not is_word(start, "first") and last < clock.to_float("start", start):
            return []
    elif end is not None and first > clock.to_float("end", end):
        return []
    events = _events(rows, options)
    fields: dict[str, Any] = {
        name: vars(shared)[name] for name in ("grid_origin", "end_is_default")
    }
    if mail is not None:
        mail = mail.iloc[np.repeat(np.arange(len(mail)), np.asarray(mail.get("count", 1), int))]
        owner, times = (
            locate(events.sequences, mail["sequence"]),
            clock.to_floats("time", mail["time"]),
        )
        known = owner >= 0
        runs = backend.sort_events(owner[known].astype(np.int32), events.n_sequences, times[known])
        fields["received"] = Runs(*runs[:2]).up_to(events.end)
    events = events.replace(**fields)
    events.to_core("start", events.start)  # refuses a shard whose bins lie between the others'
    return [events]


def _events(rows: pd.DataFrame, options: dict[str, Any]) -> Events:
    """A row's number in a shard means nothing to the caller, so an error names its sequence."""
    columns = {name: rows[name] for name in rows if name != "target"}
    try:
        return Events(**options | columns)
    except RowError as error:
        place = f" in sequence {show(rows['sequence'].iloc[error.row])}"
        raise ValueError(
            re.sub(r" in row \d+( \(.*? in all\))?", lambda _: place, str(error), count=1)
        ) from None
