"""What a fitted model must be able to compute. `Model` turns these arrays into tables.

Times and durations are floats in the events' unit, never bin numbers. N counts sequences and M
sources; M is 1 without sources.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from .._types import Floats, Ints, Labels
from ..data.events import Events


class EventTerms(NamedTuple):
    """One entry for each row of `events.time`; NaN where the event is not scored."""

    intensity: Floats
    # Of the event and the quiet before it. With the quiet after each sequence's last event,
    # these sum to the log-likelihood.
    log_density: Floats
    background: Floats


class Paths(NamedTuple):
    """Simulated events; path `p` of sequence `i` is group `i * n_paths + p` of `offsets`."""

    time: Floats
    offsets: Ints
    source: Ints | None


class Process(ABC):
    """A point process with known parameters. Subclasses are dataclasses, saved field by field."""

    @abstractmethod
    def source_labels(self) -> Labels | None: ...

    @abstractmethod
    def branching_ratio(self) -> float:
        """The spectral radius of the excitation; from 1 up the process is explosive."""

    @abstractmethod
    def log_likelihood(self, events: Events, since: float | None) -> Floats:
        """(N,) log-densities of each window from `since` on, given what came before."""

    def total_log_likelihood(self, events: Events, since: float | None) -> float:
        return float(self.log_likelihood(events, since).sum())

    @abstractmethod
    def next_event_log_density(self, events: Events, times: Floats) -> Floats:
        """(N,) log-densities of the next event, at any source, counted from `events.last_time`."""

    @abstractmethod
    def forecast(
        self, events: Events, horizon: float, levels: Floats, n_paths: int, seed: int
    ) -> tuple[Floats, Ints]:
        """Counts within `horizon` of each window's end: (N, M) means, (N, M, levels) quantiles."""

    @abstractmethod
    def event_probability(self, events: Events, horizon: float) -> Floats:
        """(N,) chances of any event within `horizon` of each window's end."""

    @abstractmethod
    def waiting_time(self, events: Events, levels: Floats) -> Floats:
        """(N, levels) quantiles of the time from each window's end to the next event, or inf."""

    @abstractmethod
    def simulate(
        self, events: Events, horizon: Floats, n_paths: int, seed: int, max_events: int
    ) -> Paths:
        """Continuations over (end, end + horizon] of each sequence."""

    @abstractmethod
    def intensity(self, events: Events, grid: Floats) -> Floats:
        """(N, grid, M) intensities at sorted times, each given the events before it."""

    @abstractmethod
    def event_terms(self, events: Events, since: float | None) -> EventTerms: ...

    @abstractmethod
    def residuals(self, events: Events, since: float | None, seed: int) -> Floats:
        """Values that are independent unit exponentials if the model is true."""


def joined_gaps(hazard: Floats, tail: Floats, offsets: Ints) -> Floats:
    """The gaps between events once the rescaled windows are laid end to end.

    `hazard` is each event's rescaled gap, NaN if it is not scored; `tail` is what follows each
    sequence's last event. Dropping the tails would keep only the gaps that were short enough to be
    seen, and fail every model on short sequences.
    """
    scored = ~np.isnan(hazard)
    gaps = hazard[scored]
    following = np.concatenate([[0], np.cumsum(scored)])[offsets[1:]]
    return gaps + np.bincount(following, tail, len(gaps) + 1)[:-1]
