"""A collection of event sequences and their observation windows."""

from __future__ import annotations

from functools import cached_property, wraps
from typing import Any

import numpy as np
import pandas as pd

from .. import backend
from .._types import Bools, Column, Duration, Floats, Ints, Labels, Time
from .clock import Clock
from .context import align_covariates, sort_calendar
from .exposure import Exposure
from .labels import as_column, locate, show
from .log import Log, Runs, positions

_GRID_TOLERANCE = 1e-6
_BYTES_PER_LABEL = 72  # of a short Python string
BY_SEQUENCE = ("sequences", "start", "end", "opens_at_first", "closes_at_last", "memory")
_TABLES = ("covariates", "calendar")


class Events:
    """Who did what when: sequences of events, sorted, each with its window of observation.

    Columns may be lists, or NumPy, pandas, Polars or Arrow columns, with rows in any order.
    The result is read-only. Columns of a Dask DataFrame give `ShardedEvents`.

    Parameters
    ----------
    time : column of numbers or datetimes
        When each event happened.
    sequence : column of labels, optional
        The subject or cascade of each row. Without it all rows form one sequence.
    source : column of labels, optional
        Where each event happened, for the cascade models.
    start : "first", a time, a column, or a mapping from sequence to time
        "first" opens each window at its first event. That event, and any before a `start`, are
        history: they excite later events, and are not scored.
    end : None, "last", a time, a column, or a mapping from sequence to time
        None closes all windows at the latest time in the data, "last" each at its last event.
        One time cuts the log there. A mapping may name sequences that have no rows; those it
        omits take the default.
    step : duration, optional
        The width of a bin, for records kept by year or by day. Windows include their last bin.
    exposure : Exposure, optional
        The size and activity of each source over time.
    unit : str, optional
        From "milliseconds" to "weeks". For numbers it declares what they count ("seconds" for
        Unix times). Datetimes are counted in it, and in days by default.
    target : column of labels, optional
        The subject at whom each event is aimed; missing where there is none.
    count : column of whole numbers, optional
        How many events each row stands for.
    covariates : DataFrame indexed by sequence, optional
        What is known of each subject.
    calendar : DataFrame of numbers indexed by time, optional
        Holidays or campaigns. A row holds until the next, and the last as long as the one before.

    Attributes
    ----------
    sequences, sources : arrays of sorted labels
        The order of every result array. `sources` is None without a source column.
    time, source : arrays of shape (n_events,)
        Times as floats, and positions in `sources`, sorted by sequence and time.
    offsets : array of shape (n_sequences + 1,)
        Sequence `i` is `time[offsets[i]:offsets[i + 1]]`.
    start, end : arrays of shape (n_sequences,)
    opens_at_first, closes_at_last : boolean arrays of shape (n_sequences,)
        Which windows take their edge from an event.
    end_is_default : bool
        Whether `end` was left to the latest time in the data.
    includes_end : bool
        False if `until` closed the windows, so that events at `end` itself were not observed.
    n_left_out : int
        How many events came after `end`.
    received : (times, offsets) or None
        When each sequence was the target of someone else's event, up to its window's end.
    received_outside : (labels, times) or None
        The events aimed at labels that had no sequence when these events were built.
    memory : array of shape (n_sequences, width) or None
        A model's summary of each sequence's past before its window.
    clock : Clock
        Converts floats to the caller's times and back.

    Examples
    --------
    >>> import cohawkes as ch
    >>> events = ch.Events([0.5, 2, 3, 9], ["ann", "bob", "ann", "ann"], start=1, end=5)
    >>> events
    <Events: 3 events in 2 sequences, from 1.0 to 5.0 (later events left out: 1)>
    >>> events.n_scored()
    2
    """

    clock: Clock
    sequences: Labels
    sources: Labels | None
    time: Floats
    offsets: Ints
    source: Ints | None
    start: Floats
    end: Floats
    opens_at_first: Bools
    closes_at_last: Bools
    end_is_default: bool
    includes_end: bool
    n_left_out: int
    step: float | None
    grid_origin: float
    exposure: Exposure | None
    received: Runs | None
    received_outside: tuple[Labels, Floats] | None
    memory: Floats | None
    _covariates: pd.DataFrame | None
    _calendar: pd.DataFrame | None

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
        target: Column | None = None,
        count: Column | None = None,
        covariates: Any = None,
        calendar: Any = None,
    ) -> None:
        columns = {"time": time, "sequence": sequence, "source": source, "target": target}
        log = Log({**columns, "count": count}, start, end, unit, binned=step is not None)
        times, offsets, sources = log.sort()
        windows = log.windows(Runs(times, offsets))
        received, outside = log.received(windows["end"])
        if covariates is not None:
            covariates = align_covariates(
                covariates, log.sequences, getattr(sequence, "name", None)
            )
        if calendar is not None:
            calendar = sort_calendar(calendar, log.clock, getattr(time, "name", None))
        self._set(
            clock=log.clock,
            sequences=log.sequences,
            sources=log.sources,
            time=times,
            offsets=offsets,
            source=sources,
            **windows,
            end_is_default=end is None,
            includes_end=True,
            n_left_out=log.n_left_out,
            step=None if step is None else log.clock.duration("step", step),
            grid_origin=float(windows["start"].min()),
            exposure=exposure,
            received=received,
            received_outside=outside,
            memory=None,
            _covariates=covariates,
            _calendar=calendar,
        )
        self._check_rows(log)
        if (over := self.end < self.start).any():  # their last event came before the start
            self._set(**vars(self.take(np.flatnonzero(~over))))

    @wraps(__init__)  # type: ignore[misc]  # for the signature
    def __new__(cls, *args: Any, **options: Any) -> Any:
        if any(hasattr(value, "__dask_graph__") for value in (*args, *options.values())):
            from ..sharding.events import ShardedEvents

            return ShardedEvents(*args, **options)
        return super().__new__(cls)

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
        """Empty sequences on one window, labelled from 0, for a simulation to fill.

        :meta private:
        """
        start, end = (pd.Timestamp(t) if isinstance(t, str) else t for t in (start, end))
        if Clock.of("end", [end]).origin is not None and Clock.of("start", [start]).origin is None:
            raise ValueError(f"end={end} is a date, so pass a date as start too")
        one = cls([], start=start, end=end, step=step, unit=unit)
        return one.take(np.zeros(n_sequences, np.int64)).replace(
            sequences=np.arange(n_sequences),
            sources=sources,
            source=None if sources is None else np.zeros(0, np.int32),
            exposure=exposure,
        )

    def replace(self, **fields: Any) -> Events:
        """A copy with other values for these attributes, in their own form. They are not checked.

        :meta private:
        """
        fields = {f"_{name}" if name in _TABLES else name: value for name, value in fields.items()}
        result = object.__new__(type(self))
        vars(result).update(vars(self))
        vars(result).pop("packed", None)
        if unknown := fields.keys() - vars(result).keys():
            raise TypeError(f"Events has no field {min(unknown)!r}")
        result._set(**fields)
        return result

    def filled(self, time: Floats, offsets: Ints, source: Ints | None) -> Events:
        """The same windows, holding these sorted events.

        :meta private:
        """
        return self.replace(time=time, offsets=offsets, source=source)

    def in_unit(self, unit: str, zone: str | None = None) -> Events:
        """The same events with floats that count `unit`. The caller's times mean what they did.

        :meta private:
        """
        if unit == self.clock.unit and zone in (None, self.clock.zone):
            return self
        clock = self.clock.in_unit(unit, zone)
        ratio = clock.scale / self.clock.scale
        names = ("time", "start", "end", "step", "grid_origin")
        fields: dict[str, Any] = {
            name: value * ratio for name in names if (value := vars(self)[name]) is not None
        }
        if self.received is not None:
            fields["received"] = Runs(self.received.times * ratio, self.received.offsets)
        if self.received_outside is not None:
            fields["received_outside"] = self.received_outside[0], self.received_outside[1] * ratio
        return self.replace(clock=clock, **fields)

    @property
    def covariates(self) -> pd.DataFrame | None:
        """A copy of the table with one row for each of `sequences`, or None."""
        return None if self._covariates is None else self._covariates.copy()

    @property
    def calendar(self) -> pd.DataFrame | None:
        """A copy of the calendar, in order of time, or None."""
        return None if self._calendar is None else self._calendar.copy()

    def calendar_steps(self) -> tuple[Floats, Floats]:
        """The calendar as float edges, of shape (rows + 1,), and values, (rows, columns).

        :meta private:
        """
        if self._calendar is None:
            raise ValueError("the events have no calendar")
        edges = self.clock.to_floats("calendar time", self._calendar.index)
        return np.append(edges, 2 * edges[-1] - edges[-2]), self._calendar.to_numpy(float, True)

    @property
    def shape(self) -> tuple[int]:
        """(n_sequences,), by which scikit-learn splits the events into whole sequences."""
        return (self.n_sequences,)

    @property
    def n_events(self) -> int:
        """The number of events, history included."""
        return len(self.time)

    @property
    def n_sequences(self) -> int:
        """The number of sequences."""
        return len(self.sequences)

    @property
    def lengths(self) -> Ints:
        """The number of events in each sequence, history included."""
        return np.diff(self.offsets)

    @property
    def last_time(self) -> Floats:
        """Each sequence's last event; for an empty one, its start."""
        return Runs(self.time, self.offsets).edge(self.start, last=True)

    @cached_property
    def packed(self) -> backend.Sequences:
        """The sequences as the core takes them.

        With `step`, times are bin numbers, and a window scores the bins in [start, end).
        """
        if self.step is None:
            return backend.Sequences(
                self.time, self.offsets, self.start, self.end, self.opens_at_first
            )
        return backend.Sequences(
            self.to_core("time", self.time),
            self.offsets,
            self.to_core("start", self.start) + self.opens_at_first,
            self.to_core("end", self.end) + 1,
        )

    def to_core(self, name: str, times: Floats, *, round_up: bool = False) -> Floats:
        """Float times on the axis of `packed`. Off the grid is an error, unless `round_up`.

        :meta private:
        """
        if self.step is None:
            return times
        position = (times - self.grid_origin) / self.step
        if round_up:
            return np.ceil(position - _GRID_TOLERANCE)
        if (off_grid := self._off_grid(times)).any():
            raise ValueError(self._grid_fault(f"{name} {self.clock.show(times[off_grid][0])}"))
        return np.round(position)

    def from_core(self, values: Floats) -> Floats:
        """The inverse of `to_core`.

        :meta private:
        """
        return values if self.step is None else self.grid_origin + values * self.step

    def split_packed(self, since: float | None) -> tuple[backend.Sequences, backend.Sequences]:
        """`packed` before a float time, and from it on; with None the past is history alone.

        :meta private:
        """
        at = (
            -np.inf if since is None else self.to_core("since", np.array([since]), round_up=True)[0]
        )
        return self.packed.split(at)

    def n_scored(self, since: Time = None) -> int:
        """How many events a log-likelihood scores: those that are not history.

        Parameters
        ----------
        since : time, optional
            Count only the events from this time on.

        Returns
        -------
        int
            The number of scored events.
        """
        scored = self.packed
        if since is not None:
            scored = self.split_packed(self.clock.to_float("since", since))[1]
        return int((scored.stop - scored.first).sum())

    def until(self, time: Time) -> Events:
        """The events before `time`, with windows closed there; later sequences are left out.

        Its score and `log_likelihood(events, since=time)` add up to the score of the whole.

        Parameters
        ----------
        time : number or datetime
            Where to cut. Events at this very time are left out.

        Returns
        -------
        Events
            The earlier part of the log.
        """
        cut = end = self.clock.to_float("time", time)
        if self.step is not None:
            bins = self.to_core("time", np.array([cut]), round_up=True)
            cut, end = (float(self.from_core(bins - back)[0]) for back in (0.5, 1))
        begun = np.flatnonzero(self.start < cut)
        if not len(begun):
            raise ValueError(f"no sequence starts before time={time}")
        closed = self.end[begun] >= cut
        result = self.take(begun, self.split_packed(cut)[0].stop[begun]).replace(
            closes_at_last=self.closes_at_last[begun] & ~closed,
            end_is_default=self.end_is_default and not closed.any(),
            includes_end=self.includes_end and not closed.any(),
        )
        return result._closed_at(np.minimum(result.end, end), before=cut)

    def select(self, sequences: Column) -> Events:
        """The sequences with these labels, with their windows unchanged.

        Parameters
        ----------
        sequences : column of labels
            The sequences to keep.

        Returns
        -------
        Events
            Those sequences, with all that they received from the others.
        """
        index = np.unique(self.positions("sequences", sequences))
        if not len(index):
            raise ValueError("sequences is empty; select at least one")
        return self.take(index)

    def hold_out_last(self) -> tuple[Events, pd.Series]:
        """The events without each sequence's last one, and those last times by sequence.

        A sequence with a single event keeps it, and has no held-out time.

        Returns
        -------
        events : Events
            What is left to fit.
        times : pandas.Series
            The held-out times, indexed by sequence.
        """
        held = (self.lengths > 1) & (self.last_time >= self.start)
        times = pd.Series(
            self.clock.from_floats(self.last_time[held]),
            index=pd.Index(self.sequences[held], name="sequence", tupleize_cols=False),
            name="time",
        )
        result = self.take(np.arange(self.n_sequences), self.offsets[1:] - held)
        last = np.maximum(result.last_time, result.start)
        return result._closed_at(np.where(self.closes_at_last, last, self.end)), times

    def take(self, index: Ints, stop: Ints | None = None) -> Events:
        """The sequences at these positions; with `stop`, each only up to that row of `time`.

        :meta private:
        """
        stop = self.offsets[1:][index] if stop is None else stop
        rows, offsets = Runs(self.time, self.offsets).rows(index, stop)
        fields = vars(self)
        return self.replace(
            **{name: fields[name][index] for name in BY_SEQUENCE if fields[name] is not None},
            time=self.time[rows],
            offsets=offsets,
            source=None if self.source is None else self.source[rows],
            received=self.received and self.received.take(index),
            covariates=None if self._covariates is None else self._covariates.iloc[index],
        )

    def covers(self, sequence: Column, time: Column) -> Bools:
        """Which rows of a log fall on or before the last event kept here for their sequence.

        :meta private:
        """
        index = locate(self.sequences, sequence)
        last = np.where(self.lengths > 0, self.last_time, -np.inf)
        return (index >= 0) & (self.clock.to_floats("time", time) <= last[index])

    def positions(self, name: str, sequences: Column) -> Ints:
        """Where these labels stand in `sequences`.

        :meta private:
        """
        return positions(name, self.sequences, sequences)

    def per_sequence(self, name: str, values: Column) -> tuple[Ints, Any]:
        """The positions of the sequences that `values` speaks of, and the values as a column.

        A Series is matched by label, unless its index is the default one; the rest go by position.

        :meta private:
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
        """The events as a table, with one row for each.

        Returns
        -------
        pandas.DataFrame
            The columns sequence, source (if any) and time, sorted.
        """
        table = {"sequence": np.repeat(self.sequences, self.lengths)}
        if self.sources is not None:
            table["source"] = self.sources[self.source]
        return pd.DataFrame({**table, "time": self.clock.from_floats(self.time)})

    def describe_windows(self) -> str:
        """The windows in words, for a summary.

        :meta private:
        """

        def edge(times: Floats, at_event: Bools, event: str) -> str:
            if at_event.all():
                return f"each sequence's {event}"
            same = times.min() == times.max()
            return self.clock.show(times[0]) if same else "a time set for each sequence"

        opens = edge(self.start, self.opens_at_first, "first event (not scored)")
        closes = edge(self.end, self.closes_at_last, "last event")
        bins = "" if self.step is None else f", in bins of {self.step:g}"
        left_out = f" (later events left out: {self.n_left_out:,})" if self.n_left_out else ""
        return f"from {opens} to {closes}{bins}{left_out}"

    def __getitem__(self, positions: Any) -> Events:
        index = np.atleast_1d(np.arange(self.n_sequences)[positions])
        return self.take(np.unique(index))

    __iter__ = None  # or NumPy would unpack the events through __getitem__, without end

    def __len__(self) -> int:
        return self.n_events

    def __repr__(self) -> str:
        sources = "" if self.sources is None else f", {len(self.sources):,} sources"
        return (
            f"<Events: {self.n_events:,} events in {self.n_sequences:,} sequences{sources}, "
            f"{self.describe_windows()}>"
        )

    def __sizeof__(self) -> int:
        values = (*vars(self).values(), *(self.received or ()))
        text = _BYTES_PER_LABEL * self.n_sequences * (self.sequences.dtype == object)
        return text + sum(value.nbytes for value in values if isinstance(value, np.ndarray))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "packed"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(
            f"events.{name} is read-only; build new Events, or use until or select"
        )

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def _set(self, **fields: Any) -> None:
        if fields.get("received") is not None:
            fields["received"] = Runs(*map(_read_only, fields["received"]))
        vars(self).update({name: _read_only(value) for name, value in fields.items()})

    def _closed_at(self, end: Floats, before: float = np.inf) -> Events:
        """With earlier ends, and nothing received after them, or from `before` on."""
        limit = np.minimum(end + (self.step or 0) / 2, np.nextafter(before, -np.inf))
        return self.replace(end=end, received=self.received and self.received.up_to(limit))

    def _off_grid(self, times: Floats) -> Bools:
        position = (times - self.grid_origin) / (self.step or 1)
        return np.abs(position - np.round(position)) > _GRID_TOLERANCE

    def _grid_fault(self, what: str) -> str:
        return (
            f"{what} is off the grid of step={self.clock.show_duration(self.step or 1)} from "
            f"{self.clock.show(self.grid_origin)}; round the times to the grid, or drop step"
        )

    def _check_rows(self, log: Log) -> None:
        """Refuse a row that is off the grid of `step`, or an event at an inactive source."""
        if self.step is not None:
            if (off_grid := self._off_grid(log.time)).any():
                row = np.argmax(off_grid)
                what = f"time {self.clock.show(log.time[row])} in row {{row}}"
                raise log.error(row, self._grid_fault(what))
            self.to_core("start", self.start)
            self.to_core("end", self.end)
        if self.exposure is None:
            return
        if log.sources is None or log.source is None:
            raise ValueError("exposure describes sources, so the events need a source column")
        allowed = self.exposure.allows(self, log.sources, log.time, log.source)
        if log.count is not None:
            allowed |= log.count == 0
        if not allowed.all():
            row = np.argmin(allowed)
            raise log.error(
                row,
                f"the event in row {{row}} is at source {show(log.sources[log.source[row]])}, which "
                f"exposure says is inactive at time {self.clock.show(log.time[row])}; "
                "drop the event, or correct the exposure",
            )


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.flags.writeable:
        value = value.view()
        value.flags.writeable = False
    return value
