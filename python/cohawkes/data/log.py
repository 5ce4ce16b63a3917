"""From the rows of a log to sorted sequences and their windows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .. import backend
from .._options import check_memory
from .._types import Bools, Column, Floats, Ints, Labels, Time
from .clock import LARGEST_TIME, Clock
from .labels import (
    RowError,
    as_column,
    as_numbers,
    check_lengths,
    encode,
    encode_together,
    locate,
    show,
)

_BYTES_PER_EVENT = 48  # while the rows are repeated and sorted


class Runs(NamedTuple):
    """Sorted times for each sequence: sequence `i` has `times[offsets[i]:offsets[i + 1]]`."""

    times: Floats
    offsets: Ints

    def rows(self, index: Ints, stop: Ints) -> tuple[Ints, Ints]:
        """The rows of these sequences up to their stops, and the offsets of those rows."""
        begin = self.offsets[index]
        offsets = np.concatenate([[0], np.cumsum(stop - begin)])
        return np.repeat(begin - offsets[:-1], stop - begin) + np.arange(offsets[-1]), offsets

    def take(self, index: Ints) -> Runs:
        """The sequences at these positions."""
        rows, offsets = self.rows(index, self.offsets[1:][index])
        return Runs(self.times[rows], offsets)

    def up_to(self, end: Floats) -> Runs:
        """Each sequence up to and including its own end."""
        if (self.edge(end, last=True) <= end).all():
            return self
        whole = backend.Sequences(self.times, self.offsets, -LARGEST_TIME, LARGEST_TIME)
        rows, offsets = self.rows(np.arange(len(end)), whole.split(end, True)[0].stop)
        return Runs(self.times[rows], offsets)

    def edge(self, otherwise: Floats | float, *, last: bool) -> Floats:
        """Each sequence's first or last time."""
        rows = self.offsets[1:] - 1 if last else self.offsets[:-1]
        found = self.times.take(rows, mode="clip") if len(self.times) else np.nan
        return np.where(np.diff(self.offsets) > 0, found, otherwise)


class Log:
    """The caller's rows, checked and encoded, still in the caller's order.

    Rows after a shared `end` are left out; `kept` then holds the numbers of the others.
    """

    def __init__(
        self,
        columns: dict[str, Column],
        start: Time,
        end: Time,
        unit: Clock | str | None,
        binned: bool,
    ) -> None:
        given = {name: column for name, column in columns.items() if column is not None}
        rows = {name: as_column(name, column) for name, column in given.items()}
        check_lengths(**rows)
        if "target" in rows and "sequence" not in rows:
            raise ValueError("target names subjects, so the events need a sequence column")
        time = rows["time"]
        if not len(time) and (end is None or is_word(end, "last") or is_word(start, "first")):
            raise ValueError("time holds no events; an empty sequence needs a start and an end")
        sample = time if len(time) else list(dict(end).values()) if _is_mapping(end) else [end]
        # The shards of one log are handed its clock.
        self.clock = (
            unit if isinstance(unit, Clock) else Clock.of("time", sample, unit, binned=binned)
        )
        self.time = self.clock.to_floats("time", time)
        _refuse_strays(self.time, self.clock, early=is_word(start, "first"), late=end is None)
        self.count = _counts(rows["count"]) if "count" in rows else None
        self.target = rows.get("target")
        self.sequences, self.sequence = np.zeros(1, np.int64), np.zeros(len(time), np.int32)
        if "sequence" in rows:
            self.sequences, self.sequence = encode("sequence", rows["sequence"])
        self.sources, self.source = None, None
        if "source" in rows:
            self.sources, self.source = encode("source", rows["source"])
        self.start, self.end = (
            self._by_sequence(name, edge) if self._is_by_row(edge, given) else edge
            for name, edge in (("start", start), ("end", end))
        )
        self.kept: Ints | None = None
        self.n_left_out = 0
        if not (end is None or is_word(end, "last") or _is_mapping(self.end)):
            self._cut(self._shared("end", end))
        if "sequence" in rows:
            self._add_named_sequences()

    def error(self, row: Any, message: str) -> RowError:
        """A fault in one of the rows kept; "{row}" stands for its number among the caller's."""
        number = row if self.kept is None else self.kept[row]
        return RowError(message.replace("{row}", str(number), 1), "time", number)

    def per_event(self, values: Any) -> Any:
        """Each row's value, once for each event that it stands for."""
        return values if self.count is None or values is None else np.repeat(values, self.count)

    def sort(self) -> tuple[Floats, Ints, Ints | None]:
        """Times, offsets and sources, by sequence and time."""
        sequence, time, source = map(self.per_event, (self.sequence, self.time, self.source))
        return backend.sort_events(sequence, len(self.sequences), time, source)

    def received(self, end: Floats) -> tuple[Runs | None, tuple[Labels, Floats] | None]:
        """When each sequence was another's target, up to its end; and the targets of no sequence."""
        if self.target is None:
            return None, None
        n = len(self.sequences)
        target = locate(self.sequences, self.target).astype(np.int32, copy=False)
        rows = np.flatnonzero((target < 0) & pd.notna(self.target))
        rows = rows if self.count is None else np.repeat(rows, self.count[rows])
        target[(target < 0) | (target == self.sequence)] = n  # a last group, which is dropped
        times, offsets, _ = backend.sort_events(
            self.per_event(target), n + 1, self.per_event(self.time)
        )
        inside = Runs(times[: offsets[n]], offsets[:-1]).up_to(end)
        return inside, (np.asarray(self.target[rows]), self.time[rows])

    def windows(self, runs: Runs) -> dict[str, Any]:
        """The windows of the sorted sequences, as fields of `Events`."""
        start, end = self._edge("start", self.start), self._edge("end", self.end)
        opens_at_first = np.isnan(start) & (np.diff(runs.offsets) > 0)
        closes_at_last = np.full(len(start), is_word(self.end, "last"))
        first = runs.edge(np.nan, last=False)
        if self.count is not None:  # a sequence whose counts are all 0 opens at its first row
            silent = np.isnan(first)[self.sequence]
            np.fmin.at(first, self.sequence[silent], self.time[silent])
        start = np.where(np.isnan(start), first, start)
        if np.isnan(start).any():
            label = show(self.sequences[np.argmax(np.isnan(start))])
            raise ValueError(f"sequence {label} has no events, so start must give its time")
        last = runs.edge(start, last=True)
        latest = self.time.max() if len(self.time) else start.max()
        end = np.where(np.isnan(end), np.where(closes_at_last, last, latest), end)
        if (runs.edge(end, last=True) > end).any():
            row = np.argmax(self.time > end[self.sequence])
            index = self.sequence[row]
            raise self.error(
                row,
                f"end={self.clock.show(end[index])} is before the event in row {{row}} (sequence "
                f"{show(self.sequences[index])}, time {self.clock.show(self.time[row])}); give "
                "that sequence a later end, or drop the row",
            )
        empty = end < start
        if empty.all() or (empty & ~closes_at_last).any():
            index = np.argmax(empty)
            raise ValueError(
                f"end is before start for sequence {show(self.sequences[index])}: "
                f"{self.clock.show(end[index])} and {self.clock.show(start[index])}"
            )
        return {
            "start": start,
            "end": end,
            "opens_at_first": opens_at_first,
            "closes_at_last": closes_at_last,
        }

    def _is_by_row(self, edge: Time, columns: dict[str, Column]) -> bool:
        if not isinstance(edge, pd.Series):
            return (
                not isinstance(edge, Mapping | str)
                and hasattr(edge, "__len__")
                and np.ndim(edge) > 0
            )
        index = edge.index
        beside = [one.index for one in columns.values() if isinstance(one, pd.Series)]
        if any(other.names == index.names and other.equals(index) for other in beside):
            return True
        numbered = index.name is None and index.dtype.kind == "i"
        if len(edge) == len(self.time):
            return numbered and (
                len(edge) > len(self.sequences) or isinstance(index, pd.RangeIndex)
            )
        return numbered and len(self.time) > 0 and bool((locate(self.sequences, index) < 0).all())

    def _by_sequence(self, name: str, edge: Column) -> pd.Series:
        """A column beside the times as one value for each sequence; an empty cell gives none."""
        column = pd.Series(as_column(name, edge))
        if len(column) != len(self.time):
            raise ValueError(
                f"{name} has {len(column)} values for {len(self.time)} rows; give one time, a "
                "column beside time, or a mapping from sequence to time"
            )
        column = column.dropna()
        codes, values = self.sequence[column.index], self.clock.to_floats(name, column)
        present, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
        if (differs := values != values[first][inverse]).any():
            at = np.argmax(differs)
            raise RowError(
                f"{name} is {column.iloc[at]} in row {column.index[at]}, but "
                f"{column.iloc[first[inverse[at]]]} in an earlier row of sequence "
                f"{show(self.sequences[codes[at]])}; a sequence has one window",
                name,
                column.index[at],
            )
        return column.iloc[first].set_axis(pd.Index(self.sequences[present], tupleize_cols=False))

    def _cut(self, end: float) -> None:
        if not len(self.time) or self.time.max() <= end:
            return
        inside = self.time <= end
        if not inside.any():
            raise ValueError(
                f"end={self.clock.show(end)} is before every event; the first is at "
                f"{self.clock.show(self.time.min())}"
            )
        self.n_left_out = int(np.sum(~inside if self.count is None else self.count[~inside]))
        self.kept = np.flatnonzero(inside)
        self.time = self.time[inside]
        self.count = None if self.count is None else self.count[inside]
        self.target = None if self.target is None else self.target[inside]
        if _is_mapping(self.start):  # nor is a sequence kept whose window opens after the cut
            starts = pd.Series(self.start)
            self.start = starts[self.clock.to_floats("start", starts) <= end]
        self.sequences, self.sequence = _keep(self.sequences, self.sequence, inside)
        if self.sources is not None and self.source is not None:
            self.sources, self.source = _keep(self.sources, self.source, inside)

    def _add_named_sequences(self) -> None:
        for name, edge in (("start", self.start), ("end", self.end)):
            if _is_mapping(edge) and len(edge):
                named = encode(name, list(edge.keys()))[0]
                new = named[locate(self.sequences, named) < 0]
                self.sequences, (moved, _) = encode_together(old=self.sequences, new=new)
                self.sequence = moved[self.sequence]
        if not len(self.sequences):
            raise ValueError("sequence holds no labels, and start and end name no sequence")

    def _edge(self, name: str, edge: Time) -> Floats:
        """A start or end as one float for each sequence, NaN where it is not given."""
        result = np.full(len(self.sequences), np.nan)
        if _is_mapping(edge):
            series = pd.Series(edge)
            result[positions(name, self.sequences, series.index)] = self.clock.to_floats(
                name, series
            )
        elif edge is not None and not is_word(edge, _WORDS[name]):
            result[:] = self._shared(name, edge)
        return result

    def _shared(self, name: str, edge: Time) -> float:
        if isinstance(edge, str) and self.clock.unit is None:
            raise ValueError(
                f"{name}={edge!r} must be a number, a mapping or {_WORDS[name]!r}; for a date, "
                "declare the unit of the times"
            )
        return self.clock.to_float(name, edge)


_WORDS = {"start": "first", "end": "last"}


def positions(name: str, labels: Labels, wanted: Column) -> Ints:
    """Where each wanted label stands among the labels of the sequences."""
    index = locate(labels, wanted)
    if (index < 0).any():
        label = as_column(name, wanted)[np.argmin(index)]
        raise ValueError(f"{name} names {show(label)}, which is not a sequence of the events")
    return index


def is_word(value: Time, word: str) -> bool:
    return isinstance(value, str) and value == word


def _is_mapping(value: Time) -> bool:
    return isinstance(value, Mapping | pd.Series)


def _keep(labels: Labels, codes: Ints, rows: Bools) -> tuple[Labels, Ints]:
    present, codes = encode("labels", codes[rows])
    return labels[present], codes


def _counts(column: Column) -> Ints:
    counts = as_numbers("count", column)
    valid = np.isfinite(counts) & (counts >= 0) & (counts == np.round(counts))
    if not valid.all():
        row = int(np.argmin(valid))
        message = f"count is {counts[row]:g} in row {row}; it must be a whole number, 0 or more"
        raise RowError(message, "count", row)
    total = int(counts.sum())
    check_memory(total * _BYTES_PER_EVENT, f"a count of {total:,} events", "check the count column")
    return counts.astype(np.int64)


def _refuse_strays(times: Floats, clock: Clock, *, early: bool, late: bool) -> None:
    """Refuse a placeholder date or a stamp in another unit, which would stretch a default window.

    Strays lie across a gap many times longer than the span of the rows on its other side, which
    are most of the log. Small logs have wide gaps by chance, and so do waits since a root event.
    """
    dated = clock.origin is not None
    if len(times) < (3 if dated else 20):
        return
    factor = max(10, 1000 / len(times)) if dated else max(100, 30_000 / len(times))
    least = 3650 * (clock.day or 0) * dated
    low, high = times.min(), times.max()
    middle = np.median(times[:: len(times) // 1000 + 1])
    for sign, near, far, checked in ((1, low, high, late), (-1, high, low, early)):
        if not checked or abs(far - near) <= factor * abs(middle - near):
            continue
        reach = np.unique(sign * (times[sign * times >= sign * middle] - near))
        gaps = np.flatnonzero(
            (np.diff(reach) > np.maximum(factor * reach[:-1], least)) & (reach[:-1] > 0)
        )
        if len(gaps):
            stray = sign * (times - near) > reach[gaps[0]]
            row, (side, edge) = int(np.argmax(stray)), _SIDES[sign]
            raise RowError(
                f"time is {clock.show(times[row])} in row {row} ({stray.sum():,} such in all), far "
                f"{side} {clock.show(near + sign * reach[gaps[0]])}, where the other rows {edge}; "
                f"correct or drop it, or give the {edge} of observation",
                "time",
                row,
            )


_SIDES = {1: ("after", "end"), -1: ("before", "start")}
