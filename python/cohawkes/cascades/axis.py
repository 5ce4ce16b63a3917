"""Events with sources as the cascade kernels take them, in continuous time or in bins."""

from __future__ import annotations

import numpy as np

from .. import backend
from .._types import Bools, Floats, Ints, Labels
from ..data.events import Events
from ..data.labels import locate, show

# In cells. A time this far below a cell's start belongs to that cell, as months are uneven.
_SLACK = 0.25


class Axis:
    """The kernels' time: the events' own, or bin numbers if they have a step or are rounded to a tick."""

    def __init__(self, events: Events, tick: float = 0.0) -> None:
        self.events, self.tick = events, 0.0 if events.step else tick
        self.binned = bool(events.step or tick)
        self.width = events.step or tick or 1.0
        self.windows = self._in_cells() if self.tick else events.packed

    def place(self, times: Floats) -> Floats:
        """The bin that holds each time."""
        if not self.tick:
            return self.events.to_core("times", times)
        return np.floor((times - self.events.grid_origin) / self.tick + _SLACK)

    def edge(self, times: Floats) -> Floats:
        """The first bin that starts at or after each time."""
        if not self.tick:
            return self.events.to_core("times", times, round_up=True)
        return np.ceil((times - self.events.grid_origin) / self.tick - _SLACK)

    def cut(self, times: Floats) -> Floats:
        """`edge`, but always after the bins of earlier events."""
        if not self.tick:
            return self.edge(times)
        known = np.r_[-np.inf, np.sort(self.events.time)]
        return np.maximum(
            self.edge(times), self.place(known[np.searchsorted(known, times) - 1]) + 1
        )

    def to_time(self, places: Floats) -> Floats:
        return self.events.grid_origin + places * self.width if self.binned else places

    def opening(self) -> Floats:
        """Where each window's future begins, as the events' times count."""
        return self.events.end + (self.events.step or self.tick * self.events.includes_end)

    def pack(
        self,
        sources: Labels | None,
        gate: str,
        windows: backend.Sequences | None = None,
        weights: Floats | None = None,
    ) -> backend.Cascades:
        """`windows` is a view of `self.windows`; those of weight 0 are left out."""
        events, windows = self.events, self.windows if windows is None else windows
        if weights is not None:
            windows, weights = windows.take(np.flatnonzero(weights)), weights[weights > 0]
        return backend.Cascades(
            windows,
            source_codes(events, sources),
            1 if sources is None else len(sources),
            exposure=self.exposure(sources),
            gate=gate,
            discrete=self.binned,
            weights=weights,
        )

    def exposure(self, sources: Labels | None) -> tuple[Ints, Floats, Floats, Bools] | None:
        if self.events.exposure is None or sources is None:
            return None
        offsets, time, size, active = self.events.exposure.rows(self.events, sources)
        return offsets, self.edge(time) if self.tick else time, size, active

    def ties_with_first(self) -> Floats:
        """By sequence, the other events of its first instant, if that is history."""
        windows = self.windows
        history = windows.first - windows.begin
        if history.max() < 2:
            return np.zeros(len(history))
        moves = np.r_[np.flatnonzero(np.diff(windows.times)) + 1, len(windows.times)]
        tied = (
            moves.take(np.searchsorted(moves, windows.begin, "right"), mode="clip") - windows.begin
        )
        return np.maximum(np.minimum(tied, history) - 1.0, 0)

    def _in_cells(self) -> backend.Sequences:
        events = self.events
        start = np.where(
            events.opens_at_first, self.place(events.start) + 1, self.cut(events.start)
        )
        end = self.place(events.end) + 1 if events.includes_end else self.cut(events.end)
        last = np.where(events.lengths > 0, self.place(events.last_time) + 1, start)
        end = np.maximum(end, np.maximum(start, last))
        return backend.Sequences(self.place(events.time), events.offsets, start, end)


def source_codes(events: Events, sources: Labels | None) -> Ints:
    """Each event's position in `sources`, which may be a fitted model's."""
    if sources is None or events.sources is None or events.source is None:
        return np.zeros(events.n_events, np.int32)
    if sources is events.sources:
        return events.source
    codes = locate(sources, events.sources).astype(np.int32)[events.source]
    if (codes < 0).any():
        label = show(events.sources[events.source[np.argmin(codes)]])
        raise ValueError(
            f"events has source {label}, which the model does not know; drop its events, or refit "
            "(from_params takes the labels as sources)"
        )
    return codes


def first_repeat(events: Events) -> str | None:
    """In words, a source that appears twice in one sequence, if there is one."""
    assert events.sources is not None and events.source is not None
    size = len(events.sources)
    keys = np.sort(np.repeat(np.arange(events.n_sequences) * size, events.lengths) + events.source)
    if not (twice := keys[1:] == keys[:-1]).any():
        return None
    sequence, source = divmod(keys[np.argmax(twice)], size)
    return f"source {show(events.sources[source])} appears twice in sequence {show(events.sequences[sequence])}"
