"""A collection of event sequences and their observation windows."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import backend
from .._types import Bools, Column, Duration, Floats, Ints, Labels, Time
from .clock import Clock
from .labels import as_column, check_lengths, encode, encode_together, locate, show

if TYPE_CHECKING:
    from .exposure import Exposure

_GRID_TOLERANCE = 1e-6


class Events:
    """Who did what when: sequences of events, sorted, each with its window.

    Parameters
    ----------
    time : column of numbers or datetimes
        Rows may come in any order. Events at the same instant do not excite each other.
    sequence : column of labels, optional
        The subject or cascade of each row. Without it all rows form one sequence.
    source : column of labels, optional
        Where each event happened, for the cascade models.
    start : "first", a time, or a mapping from sequence to time
        "first" opens each window at its first event, which is history and is not scored.
    end : None, "last", a time, or a mapping from sequence to time
        None closes all windows at the latest time in the data, "last" each at its last event.
        A mapping may name sequences that have no rows; those it omits take the default.
    step : duration, optional
        The width of a bin, for records kept by year or by day. Windows include their last bin.
    exposure : Exposure, optional
        The size and activity of each source over time.
    unit : str, optional
        The unit in which datetimes are counted, from "milliseconds" to "weeks"; days by default.

    Attributes
    ----------
    sequences, sources : arrays of sorted labels
        The order of every result array. `sources` is None without a source column.
    time, source : arrays of shape (n_events,)
        Times as floats, and positions in `sources`, sorted by sequence and time.
    offsets : array of shape (n_sequences + 1,)
        Sequence `i` is `time[offsets[i]:offsets[i + 1]]`.
    start, end : arrays of shape (n_sequences,)
    """

    def __init__(
        self,
        time: Column,
        sequence: Column | None = None,
        source: Column | None = None,
        start: Time = "first",
        end: Time = None,
        step: Duration | None = None,
        exposure: Exposure | None = None,
        *,
        unit: str | None = None,
    ) -> None:
        time = as_column("time", time)
        sequence = None if sequence is None else as_column("sequence", sequence)
        source = None if source is None else as_column("source", source)
        check_lengths(time=time, sequence=sequence, source=source)
        if not len(time) and (end is None or _is_word(end, "last") or _is_word(start, "first")):
            raise ValueError("time holds no events; an empty sequence needs a start and an end")
        sample = time if len(time) else list(dict(end).values()) if _is_mapping(end) else [end]
        self.clock = Clock.of("time", sample, unit, binned=step is not None)
        self.step = None if step is None else self.clock.duration("step", step)
        self.exposure = exposure
        times = self.clock.to_floats("time", time)

        self.sequences, row_sequence = _encode_sequences(sequence, len(time), start, end)
        self.sources: Labels | None = None
        row_source = None
        if source is not None:
            self.sources, row_source = encode("source", source)
        self.time, self.offsets, self.source = backend.sort_events(
            row_sequence, len(self.sequences), times, row_source
        )
        self._set_windows(start, end)
        self._check_windows(times, row_sequence)
        self._grid_origin = float(self.start.min())
        if self.step is not None:
            for name, values in (("time", times), ("start", self.start), ("end", self.end)):
                self.to_core(name, values)
        if exposure is not None:
            if self.sources is None or row_source is None:
                raise ValueError("exposure describes sources, so the events need a source column")
            exposure.check_events(self, times, row_source)
        self.time.flags.writeable = False

    @classmethod
    def blank(
        cls,
        n_sequences: int,
        start: Time,
        end: Time,
        *,
        step: Duration | None = None,
        unit: str | None = None,
        sources: Labels | None = None,
        exposure: Exposure | None = None,
    ) -> Events:
        """Empty sequences on one window, for a simulation to fill."""
        start, end = (pd.Timestamp(t) if isinstance(t, str) else t for t in (start, end))
        dated = Clock.of("end", [end]).unit is not None
        if dated and Clock.of("start", [start]).unit is None:
            raise ValueError(f"end={end} is a date, so pass a date as start too")
        unit = unit if dated else None
        one = cls([], start=start, end=end, step=step, unit=unit)
        result = one._subset(np.zeros(n_sequences, np.int64), np.zeros(n_sequences, np.int64))
        result.sequences, result.sources, result.exposure = (
            np.arange(n_sequences),
            sources,
            exposure,
        )
        result.source = None if sources is None else np.zeros(0, np.int32)
        return result

    def filled(self, time: Floats, offsets: Ints, source: Ints | None) -> Events:
        """The same windows, holding these sorted events."""
        result = copy.copy(self)
        result.time, result.offsets, result.source = time, offsets, source
        return result

    @property
    def n_events(self) -> int:
        return len(self.time)

    @property
    def n_sequences(self) -> int:
        return len(self.sequences)

    @property
    def lengths(self) -> Ints:
        """The number of events in each sequence, history included."""
        return np.diff(self.offsets)

    @property
    def last_time(self) -> Floats:
        """Each sequence's last event; for an empty one, its start."""
        return self._edge_times(self.offsets[1:] - 1, self.start)

    @cached_property
    def packed(self) -> backend.Sequences:
        """The sequences as the core takes them.

        With `step`, times are bin numbers, and a window scores the bins in [start, end).
        """
        if self.step is None:
            return backend.Sequences(
                self.time, self.offsets, self.start, self.end, self._opens_at_first
            )
        return backend.Sequences(
            self.to_core("time", self.time),
            self.offsets,
            self.to_core("start", self.start) + self._opens_at_first,
            self.to_core("end", self.end) + 1,
        )

    def to_core(self, name: str, times: Floats, *, round_up: bool = False) -> Floats:
        """Float times on the axis of `packed`. Off the grid is an error, unless `round_up`."""
        if self.step is None:
            return times
        position = (times - self._grid_origin) / self.step
        if round_up:
            return np.ceil(position - _GRID_TOLERANCE)
        bins = np.round(position)
        off_grid = np.flatnonzero(np.abs(position - bins) > _GRID_TOLERANCE)
        if len(off_grid):
            raise ValueError(
                f"{name} {self.clock.show(times[off_grid[0]])} in row {off_grid[0]} is off the "
                f"grid of step={self.step:g} from {self.clock.show(self._grid_origin)}; "
                "round the times to the grid, or drop step"
            )
        return bins

    def from_core(self, values: Floats) -> Floats:
        """The inverse of `to_core`."""
        return values if self.step is None else self._grid_origin + values * self.step

    def split_packed(self, since: float | None) -> tuple[backend.Sequences, backend.Sequences]:
        """`packed` before a float time, and from it on; with None the past is history alone."""
        at = (
            -np.inf if since is None else self.to_core("since", np.array([since]), round_up=True)[0]
        )
        return self.packed.split(at)

    def n_scored(self, since: Time = None) -> int:
        """How many events a log-likelihood scores: those that are not history."""
        scored = self.packed
        if since is not None:
            scored = self.split_packed(self.clock.to_float("since", since))[1]
        return int((scored.stop - scored.first).sum())

    def until(self, time: Time) -> Events:
        """The events before `time`, with windows closed there; later sequences are left out.

        Its score and `log_likelihood(events, since=time)` add up to the score of the whole.
        """
        cut = end = self.clock.to_float("time", time)
        if self.step is not None:
            bins = self.to_core("time", np.array([cut]), round_up=True)
            cut, end = (float(self.from_core(bins - back)[0]) for back in (0.5, 1))
        begun = np.flatnonzero(self.start < cut)
        if not len(begun):
            raise ValueError(f"no sequence starts before time={time}")
        result = self._subset(begun, self.split_packed(cut)[0].stop[begun])
        result._closes_at_last = result._closes_at_last & (result.end < cut)
        result.end = np.minimum(result.end, end)
        return result

    def select(self, sequences: Column) -> Events:
        """The sequences with these labels, with their windows unchanged."""
        index = np.unique(self.positions("sequences", sequences))
        if not len(index):
            raise ValueError("sequences is empty; select at least one")
        return self._subset(index, self.offsets[1:][index])

    def hold_out_last(self) -> tuple[Events, pd.Series]:
        """The events without each sequence's last one, and those last times by sequence.

        A sequence with a single event keeps it, and has no held-out time.
        """
        held = self.lengths > 1
        times = pd.Series(
            self.clock.from_floats(self.last_time[held]),
            index=pd.Index(self.sequences[held], name="sequence", tupleize_cols=False),
            name="time",
        )
        result = self._subset(np.arange(self.n_sequences), self.offsets[1:] - held)
        result.end = np.where(result._closes_at_last, result.last_time, result.end)
        return result, times

    def covers(self, sequence: Column, time: Column) -> Bools:
        """Which rows of a log fall on or before the last event kept here for their sequence."""
        index = locate(self.sequences, sequence)
        last = np.where(self.lengths > 0, self.last_time, -np.inf)
        return (index >= 0) & (self.clock.to_floats("time", time) <= last[index])

    def positions(self, name: str, sequences: Column) -> Ints:
        """Where these labels stand in `sequences`."""
        index = locate(self.sequences, sequences)
        if (index < 0).any():
            label = as_column(name, sequences)[np.argmin(index)]
            raise ValueError(f"{name} names {show(label)}, which is not a sequence of the events")
        return index

    def per_sequence(self, name: str, values: Column) -> tuple[Ints, Any]:
        """The positions of the sequences that `values` speaks of, and the values as a column.

        A Series is matched by label, unless its index is the default one; the rest go by position.
        """
        index = np.arange(self.n_sequences)
        if isinstance(values, pd.Series) and not (
            isinstance(values.index, pd.RangeIndex)
            and values.index.equals(pd.Index(index))
            and values.index.name is None
        ):
            index = self.positions(name, values.index)
            if not values.index.is_unique:
                raise ValueError(
                    f"{name} names {show(values.index[values.index.duplicated()][0])} twice"
                )
        column = as_column(name, values if np.ndim(values) else [values])
        if len(column) != len(index):
            raise ValueError(f"{name} has {len(column)} values for {len(index)} sequences")
        return index, column

    def to_frame(self) -> pd.DataFrame:
        """One row for each event: sequence, [source,] time."""
        table = {"sequence": np.repeat(self.sequences, self.lengths)}
        if self.sources is not None:
            table["source"] = self.sources[self.source]
        return pd.DataFrame({**table, "time": self.clock.from_floats(self.time)})

    def describe_windows(self) -> str:
        def edge(times: Floats, at_event: Bools, event: str) -> str:
            if at_event.all():
                return f"each sequence's {event}"
            same = times.min() == times.max()
            return self.clock.show(times[0]) if same else "a time set for each sequence"

        opens = edge(self.start, self._opens_at_first, "first event (not scored)")
        closes = edge(self.end, self._closes_at_last, "last event")
        bins = "" if self.step is None else f", in bins of {self.step:g}"
        return f"from {opens} to {closes}{bins}"

    def __len__(self) -> int:
        return self.n_events

    def __repr__(self) -> str:
        sources = "" if self.sources is None else f", {len(self.sources):,} sources"
        return (
            f"<Events: {self.n_events:,} events in {self.n_sequences:,} sequences{sources}, "
            f"{self.describe_windows()}>"
        )

    def __sizeof__(self) -> int:
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "packed"}

    def _subset(self, index: Ints, stop: Ints) -> Events:
        begin = self.offsets[index]
        result = copy.copy(self)
        result.offsets = np.concatenate([[0], np.cumsum(stop - begin)])
        rows = np.repeat(begin - result.offsets[:-1], stop - begin) + np.arange(result.offsets[-1])
        result.time = self.time[rows]
        result.time.flags.writeable = False
        result.source = None if self.source is None else self.source[rows]
        for name in ("sequences", "start", "end", "_opens_at_first", "_closes_at_last"):
            setattr(result, name, getattr(self, name)[index])
        return result

    def _edge_times(self, rows: Ints, otherwise: Floats | float) -> Floats:
        found = self.time.take(rows, mode="clip") if self.n_events else np.nan
        return np.where(self.lengths > 0, found, otherwise)

    def _set_windows(self, start: Time, end: Time) -> None:
        given_start = self._window_edge("start", None if _is_word(start, "first") else start)
        given_end = self._window_edge("end", None if _is_word(end, "last") else end)
        self._opens_at_first = np.isnan(given_start)
        self._closes_at_last = np.full(self.n_sequences, _is_word(end, "last"))
        first = self._edge_times(self.offsets[:-1], np.nan)
        self.start = np.where(self._opens_at_first, first, given_start)
        if np.isnan(self.start).any():
            label = show(self.sequences[np.argmax(np.isnan(self.start))])
            raise ValueError(f"sequence {label} has no events, so start must give its time")
        latest = self.time.max() if self.n_events else self.start.max()
        default_end = np.where(self._closes_at_last, self.last_time, latest)
        self.end = np.where(np.isnan(given_end), default_end, given_end)

    def _window_edge(self, name: str, value: Time) -> Floats:
        """A start or end as one float for each sequence, NaN where it is not given."""
        result = np.full(self.n_sequences, np.nan)
        if _is_mapping(value):
            series = pd.Series(value)
            result[self.positions(name, series.index)] = self.clock.to_floats(name, series)
        elif isinstance(value, str) and self.clock.origin is None:
            word = "first" if name == "start" else "last"
            raise ValueError(f"{name}={value!r} must be a number, a mapping or {word!r}")
        elif np.ndim(value):
            raise ValueError(f"{name} must be one time, or a mapping from sequence to time")
        elif value is not None:
            result[:] = self.clock.to_float(name, value)
        return result

    def _check_windows(self, times: Floats, row_sequence: Ints) -> None:
        first = self._edge_times(self.offsets[:-1], self.start)
        last = self._edge_times(self.offsets[1:] - 1, self.end)
        for name, limit, extreme, outside, side, remedy in (
            ("start", self.start, first, np.less, "after", "an earlier start"),
            ("end", self.end, last, np.greater, "before", "a later end"),
        ):
            if outside(extreme, limit).any():
                row = np.argmax(outside(times, limit[row_sequence]))
                index = row_sequence[row]
                raise ValueError(
                    f"{name}={self.clock.show(limit[index])} is {side} the event in row {row} "
                    f"(sequence {show(self.sequences[index])}, time {self.clock.show(times[row])}); "
                    f"pass {remedy}, or cut the events first"
                )
        if (self.end < self.start).any():
            label = show(self.sequences[np.argmax(self.end < self.start)])
            raise ValueError(f"end is before start for sequence {label}")


def _is_word(value: Time, word: str) -> bool:
    return isinstance(value, str) and value == word


def _is_mapping(value: Time) -> bool:
    return isinstance(value, Mapping | pd.Series)


def _encode_sequences(sequence: Any, n_rows: int, start: Time, end: Time) -> tuple[Labels, Ints]:
    """Labels and row codes, with the empty sequences that `start` and `end` name."""
    if sequence is None:
        return np.zeros(1, np.int64), np.zeros(n_rows, np.int32)
    labels, codes = encode("sequence", sequence)
    for name, window in (("start", start), ("end", end)):
        if _is_mapping(window):
            named = encode(name, list(window.keys()))[0]
            labels, (moved, _) = encode_together(old=labels, new=named[locate(labels, named) < 0])
            codes = moved[codes]
    if not len(labels):
        raise ValueError("sequence holds no labels, and start and end name no sequence")
    return labels, codes
