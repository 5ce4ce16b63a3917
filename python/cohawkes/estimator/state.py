"""A fitted model with a summary of each subject's past, which new events bring up to date."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .._types import Column, Duration, Floats, Ints, Seed, Time
from ..data.events import Events
from ..data.labels import as_column, show
from ..io import archive
from ..prediction.periods import Periods, cut_horizon, rest_of_cell
from ..prediction.swings import Swings, measure_swings
from . import batch as batches
from .forecasting import Past, Question, caller_times, forecast_table
from .matching import check_is_events, with_exposure
from .subjects import Columns, Progress, SubjectRows, new_rows
from .tables import sequence_index

if TYPE_CHECKING:
    from ..data.exposure import Exposure
    from .model import Model


class State:
    """What a model needs of each subject's past, in a fixed size however long that past is.

    `model.state(events)` makes one, and `cohawkes.load` opens a saved one. The model's parameters
    stay as they were fitted, so refit now and then. Models that adapt by a single estimate (`MLESep`,
    `MTL` and gradient steps) also keep each subject's own parameters from when the state first saw it.

    Parameters
    ----------
    model : Model
        A copy of the fitted model, which stays available as `state.model`.
    frame, rows, at, swings : internal
        What `model.state` or `load` worked out; do not call this constructor yourself.
    """

    def __init__(
        self, model: Model[Any], frame: Events, rows: SubjectRows, at: Progress, swings: Swings
    ) -> None:
        self.model, self._rows, self._at, self._swings = model, rows, at, swings
        self._frame = frame
        self._last_times: tuple[bytes | None, Any] = None, None
        self._process, self._own, self._ratio = model._prepare(frame)

    @classmethod
    def of(cls, model: Model[Any], events: Events) -> Self:
        """The same as `model.state(events)`.

        :meta private:
        """
        process, own, _ = model._prepare_ahead(events, None)
        if own.end.min() < own.end.max():
            raise ValueError(
                "a state stands at one moment, so all windows must end at the same time; "
                "leave out end, or give one time"
            )
        shared = not own.opens_at_first.any() and own.start.min() == own.start.max()
        end, tick = float(own.end[0]), model._tick(own)
        at = Progress(
            end,
            own.includes_end,
            float(own.time.max(initial=-1e300)),
            float(own.start[0]) if shared else None,
            tick,
            rest_of_cell(own, end, tick * own.includes_end),
            [] if own.covariates is None else list(own.covariates),
        )
        rows = SubjectRows(new_rows(process, own, at))
        swings = measure_swings(process, own, at.tick)
        # A shallow copy, so that a later fit of the caller's model leaves this state alone.
        kept = object.__new__(type(model))
        vars(kept).update(vars(model))
        return cls(kept, batches.frame_of(events), rows, at, swings)

    @property
    def end(self) -> Time:
        """The time up to which the state has seen events."""
        return self._times(np.array([self._at.end]))[0]

    @property
    def n_sequences(self) -> int:
        """The number of subjects."""
        return len(self._rows)

    def update(self, events: Events | None = None, *, end: Time = None) -> Self:
        """Add the events since `end`, of known subjects or new ones.

        It costs time in proportion to the new events. A batch that was already applied, or that
        holds older events, is refused, and then nothing changes.

        Parameters
        ----------
        events : Events, optional
            Only the new rows. Their exposure or calendar takes over from the state's.
        end : time, optional
            Until when nothing else happened; by default the end of `events`.

        Returns
        -------
        State
            This state, changed in place.
        """
        if events is None:
            if end is None:
                raise ValueError("update needs events, or an end for a time without any")
            self._at = self._advanced(self._float("end", end), includes_end=True)
            return self
        check_is_events(events)
        frame = batches.continued(self._frame, events)
        own = self.model._prepare(frame)[1]
        given = self.model._prepare(events.replace(exposure=frame.exposure))[1]
        batch = batches.move_to(given, own).replace(exposure=own.exposure, calendar=own.calendar)
        batch = self._admit(batch)
        at = self._advanced(float(batch.end.max()), includes_end=batch.includes_end)
        if end is not None:
            if (later := self._float("end", end)) < at.end:
                raise ValueError(f"end={end} is before the end of the new events")
            at = self._advanced(later, includes_end=True)
        at = replace(at, last_event=float(batch.time.max(initial=at.last_event)))

        found = self._rows.find(batch.sequences)
        aimed = batches.received_by_known(batch, events, found, self._rows)
        rows, changed = self._known_rows(batch, found, aimed, own, at)
        added = self._newcomers(batch[found < 0], at) if (found < 0).any() else None
        self._rows.write(rows, changed, added)
        self._frame, self._own, self._at = frame, own, at
        return self

    def forecast(
        self,
        horizon: Duration,
        every: Duration | None = None,
        by: str | Sequence[str] | None = None,
        *,
        sequences: Column | None = None,
        level: float = 0.9,
        arrivals: bool = False,
        exposure: Exposure | None = None,
        n_paths: int | None = None,
        random_state: Seed = 0,
    ) -> pd.DataFrame:
        """How many events will follow the state's `end`.

        Parameters
        ----------
        horizon, every, by, level, arrivals, exposure, n_paths, random_state : optional
            As for `Model.forecast`.
        sequences : label or list of labels, optional
            Only these subjects, at a cost that does not depend on the number of others.

        Returns
        -------
        DataFrame
            [sequence,] [source,] start, end, expected, lower, upper.
        """
        at, process = self._at, self._process
        question = Question.of(process, by, level, arrivals, n_paths, random_state)
        events = with_exposure(self._windows(self._chosen(sequences), self._own, at), exposure)
        opening = at.end + at.rest
        edges = cut_horizon(self._frame.clock, opening / self._ratio, horizon, every)
        periods = Periods(np.full(events.n_sequences, opening), edges * self._ratio)
        past = Past(at.tick, lambda: self._swings, self._arrived)
        with self.model._naming_explosions():
            return forecast_table(
                process, events, periods, question, past, self.model._training, self._times
            )

    def p_alive(self, sequences: Column | None = None) -> pd.Series:
        """Each subject's chance of not having left for good.

        Parameters
        ----------
        sequences : label or list of labels, optional
            Only these subjects.

        Returns
        -------
        Series
            By sequence. It is 1 throughout unless "dropout" is among the model's `parts_`.
        """
        events = self._windows(self._chosen(sequences), self._own, self._at)
        return pd.Series(
            self._process.p_alive(events), sequence_index(events.sequences), name="p_alive"
        )

    def subjects(self, sequences: Column | None = None) -> pd.DataFrame:
        """What is known of each subject now.

        Parameters
        ----------
        sequences : label or list of labels, optional
            Only these subjects.

        Returns
        -------
        DataFrame
            By sequence: its number of `events`, the `start` of its window, its `last` event and
            `p_alive`; for a mixture also its identity and own parameters, as in `model.subjects()`.
        """
        rows = self._chosen(sequences)
        events = self._windows(rows, self._own, self._at)
        table = {
            "events": self._rows["events"][rows],
            "start": self._times(self._rows["start"][rows]),
            "last": self._times(self._rows["last"][rows]),
            "p_alive": self._process.p_alive(events),
            **self._process.describe_subjects(events),
        }
        return pd.DataFrame(table, sequence_index(events.sequences))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state and its model for `cohawkes.load`.

        Parameters
        ----------
        path : str or path
            An earlier file there survives any failure.
        """
        plain = {
            "holds": "state",
            "model": self.model._to_plain(),
            "frame": batches.frame_to_plain(self._frame),
            "subjects": self._rows.to_plain(),
            "progress": self._at.to_plain(),
            "swings": self._swings.to_plain(),
        }
        archive.write(path, plain)

    @classmethod
    def _from_plain(cls, plain: archive.Plain, model: Model[Any]) -> Self:
        rows = SubjectRows(plain["subjects"])
        if any(len(column) != len(rows) for column in plain["subjects"].values()):
            raise ValueError("its columns of subjects differ in length")
        frame, at = batches.frame_from_plain(plain["frame"]), Progress.from_plain(plain["progress"])
        state = cls(model, frame, rows, at, Swings.from_plain(plain["swings"]))
        state.p_alive(rows["label"][:1])  # makes the core check the memory's shape
        return state

    def __repr__(self) -> str:
        return (
            f"<State: {self._rows['events'].sum():,} events in {self.n_sequences:,} sequences, "
            f"up to {self.end}>"
        )

    def _reading_options(self) -> dict[str, Any]:
        """The unit and the step with which a file of new events is to be read."""
        clock, step = self._frame.clock, self._frame.step
        if clock.origin is None or clock.day is None:
            return {"unit": clock.unit, "step": step}
        return {"step": step and pd.Timedelta(days=step / clock.day)}

    def _times(self, floats: Floats) -> Any:
        """Remembers the last answer, since every subject's forecast has the same periods."""
        key, last = floats.tobytes(), self._last_times
        if last[0] != key:
            last = key, caller_times(self._frame.clock, self._ratio)(floats)
            self._last_times = last if len(floats) < 1000 else (None, None)
        return last[1].copy()

    def _float(self, name: str, time: Time) -> float:
        found = np.array([self._frame.clock.to_float(name, time) * self._ratio])
        return float(self._own.from_core(self._own.to_core(name, found))[0])

    def _chosen(self, sequences: Column | None) -> Ints:
        if sequences is None:
            return self._rows.in_label_order()
        labels = sequences
        if not isinstance(labels, list):
            labels = list(as_column("sequences", labels)) if np.ndim(labels) else [labels]
        rows = self._rows.find(list(dict.fromkeys(labels)))
        if not len(rows):
            raise ValueError("sequences is empty; name at least one")
        if rows.min() < 0:
            label = show(list(dict.fromkeys(labels))[np.argmin(rows)])
            raise ValueError(f"sequences names {label}, which the state has not seen")
        return rows

    def _windows(self, rows: Ints, frame: Events, at: Progress) -> Events:
        """These subjects' memories, each with the quiet since it was last brought up to date."""
        count, table = len(rows), self._rows
        none, offsets = np.zeros(count, bool), np.zeros(count + 1, np.int64)
        covariates = None
        if at.covariates:
            columns = {name: table[f"covariate {j}"][rows] for j, name in enumerate(at.covariates)}
            covariates = pd.DataFrame(columns, sequence_index(table["label"][rows]), copy=False)
        return frame.replace(
            sequences=table["label"][rows],
            sources=self._process.source_labels(),
            offsets=offsets,
            start=table["seen until"][rows],
            end=np.full(count, at.opening(self._process, frame) - (frame.step or 0)),
            includes_end=frame.step is not None,
            opens_at_first=none,
            closes_at_last=none,
            memory=table["memory"][rows],
            received=frame.received and (np.empty(0), offsets),
            covariates=covariates,
        )

    def _arrived(self) -> Events:
        """Every subject as it was on arrival."""
        table, events = self._rows, self._windows(np.arange(len(self._rows)), self._own, self._at)
        opened, sources = table["opens at first"], self._process.source_labels()
        return events.replace(
            time=table["start"][opened],
            offsets=np.r_[0, np.cumsum(opened)],
            source=None if sources is None else table["first source"][opened],
            start=table["start"],
            opens_at_first=opened,
            memory=None,
        )

    def _admit(self, batch: Events) -> Events:
        """Refuse a batch that overlaps what the state has seen, or that lacks what it needs."""
        at, first = self._at, batch.time.min(initial=np.inf)
        opening = at.opening(self._process, self._own)
        # A whole day or bin, once seen, is closed; a mere second at the very end is not.
        closed = at.tick and opening > at.end
        if first < at.end or first <= at.last_event or (closed and first < opening - at.tick / 2):
            old = np.count_nonzero(batch.time <= at.end)
            raise ValueError(
                f"the state has already seen everything up to {self.end}, but {old:,} of the "
                f"{batch.n_events:,} new events are no later than that (the first is at "
                f"{self._times(np.array([first]))[0]}); if this batch was not applied before, "
                "drop those rows or build the state again. Nothing was changed"
            )
        if self._own.received is None or "inbox" not in self.model.parts_:
            batch = batch.replace(received=self._own.received and (np.empty(0), 0 * batch.offsets))
        elif batch.received is None:
            raise ValueError("the model uses received events, so the new events need their target")
        return batch.replace(time=np.maximum(batch.time, opening))

    def _advanced(self, end: float, *, includes_end: bool) -> Progress:
        rest = rest_of_cell(self._own, end, self._at.tick * includes_end)
        if end < self._at.end or (end == self._at.end and self._at.includes_end > includes_end):
            raise ValueError(
                f"the state is already at {self.end}, and cannot go back to "
                f"{self._times(np.array([end]))[0]}. Nothing was changed"
            )
        return replace(self._at, end=end, includes_end=includes_end, rest=rest)

    def _known_rows(
        self, batch: Events, found: Ints, aimed: tuple[Ints, Floats], frame: Events, at: Progress
    ) -> tuple[Ints, Columns]:
        """The rows that the batch touches, and their new values; all others lag until asked about."""
        owner = np.repeat(found, batch.lengths)
        known, table = owner >= 0, self._rows
        rows = np.unique(np.r_[owner[known], aimed[0]])
        if not len(rows):
            return rows, {}
        source = None if batch.source is None else batch.source[known]
        time, offsets, source = batches.gather(rows, owner[known], batch.time[known], source)
        events = self._windows(rows, frame, at).filled(time, offsets, source)
        events = events.replace(sources=batch.sources)
        if frame.received is not None:
            opening = self._at.opening(self._process, frame)
            times = np.maximum(aimed[1], opening)
            events = events.replace(received=batches.gather(rows, aimed[0], times)[:2])
        return rows, {
            "memory": self._process.summarise(events),
            "seen until": np.full(len(rows), at.opening(self._process, frame)),
            "events": table["events"][rows] + events.lengths,
            "last": np.where(events.lengths > 0, events.last_time, table["last"][rows]),
        }

    def _newcomers(self, events: Events, at: Progress) -> Columns:
        known = events.covariates
        if lacking := [name for name in at.covariates if known is None or name not in known]:
            raise ValueError(
                f"sequence {show(events.sequences[0])} is new, so the new events need covariates "
                f"with the column {lacking[0]!r}"
            )
        events = events.replace(
            end=np.full(events.n_sequences, at.end),
            includes_end=at.includes_end,
            covariates=known[at.covariates] if known is not None and at.covariates else None,
        )
        if at.start is not None:
            events = events.replace(
                start=np.where(events.opens_at_first, at.start, events.start),
                opens_at_first=np.zeros(events.n_sequences, bool),
            )
        return new_rows(self._process, events, at)
