"""What a fitted model must be able to compute. `Model` turns these arrays into tables.

Times and durations are floats in the events' unit, never bin numbers. N counts sequences and M
sources; M is 1 without sources.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from .._types import Floats, Ints, Labels
from ..data.events import Events
from ..io.archive import Plain


class EventTerms(NamedTuple):
    """One entry for each row of `events.time`; NaN where the event is not scored."""

    intensity: Floats
    # Of the event and the quiet before it. With the quiet after each sequence's last event,
    # these sum to the log-likelihood.
    log_density: Floats
    background: Floats

    @classmethod
    def of(cls, rate: Floats, hazard: Floats, background: Floats) -> EventTerms:
        """From the intensity, and the hazard since the event before."""
        with np.errstate(divide="ignore"):
            return cls(rate, np.log(rate) - hazard, background)


class Paths(NamedTuple):
    """Simulated events; path `p` of sequence `i` is group `i * n_paths + p` of `offsets`."""

    time: Floats
    offsets: Ints
    source: Ints | None


class Counts(NamedTuple):
    """Future counts by period. An axis that was summed over has length 1."""

    # (N or 1, periods, M or 1)
    expected: Floats
    # By sequence: the shape of `expected`, and then the levels.
    quantiles: Ints | None
    # Otherwise: (paths, periods, M or 1), summed over the sequences path by path.
    totals: Ints | None


class Process(ABC):
    """A point process with known parameters.

    The methods that look forward from a window's end accept events that carry `memory`.
    """

    # Its name in a saved file; `loading.py` lists the classes.
    kind: ClassVar[str]

    @abstractmethod
    def to_plain(self) -> Plain:
        """The parameters as plain data. The keys are part of the file format."""

    @classmethod
    def from_plain(cls, plain: Plain) -> Self:
        """The inverse of `to_plain`. A key that older files lack needs a default."""
        return cls(**plain)

    @abstractmethod
    def source_labels(self) -> Labels | None: ...

    @abstractmethod
    def branching_ratio(self) -> float:
        """The spectral radius of the excitation; from 1 up the process is explosive."""

    @abstractmethod
    def log_likelihood(self, events: Events, since: float | None) -> Floats:
        """(N,) log-densities of each window from `since` on, given what came before."""

    def check(self) -> None:
        """Score an empty sequence, which makes the core check every parameter's shape and range."""
        self.total_log_likelihood(Events.blank(1, 0.0, 1.0, sources=self.source_labels()), None)

    def total_log_likelihood(self, events: Events, since: float | None) -> float:
        return float(self.log_likelihood(events, since).sum())

    @abstractmethod
    def next_event_log_density(self, events: Events, times: Floats) -> Floats:
        """(N,) log-densities of the next event, at any source, counted from `events.last_time`."""

    def tick(self) -> float:
        """The width of the cell that a rounded time stands for, or 0 if times are taken as exact."""
        return 0.0

    @abstractmethod
    def summarise(self, events: Events) -> Floats:
        """(N, width): what each sequence's past leaves behind at its window's end.

        It continues from `events.memory` if that is set, and holds ages, never absolute times.
        """

    @abstractmethod
    def counts(
        self,
        events: Events,
        edges: Floats,
        levels: Floats,
        n_paths: int | None,
        seed: int,
        *,
        by_sequence: bool,
        by_source: bool,
    ) -> Counts:
        """Counts in the periods that close at `edges`, increasing waits from each window's end.

        With `n_paths=None` the process chooses how many paths to draw.
        """

    def p_alive(self, events: Events) -> Floats:
        """(N,) chances that each subject has not left for good by its window's end."""
        return np.ones(events.n_sequences)

    def describe_subjects(self, events: Events) -> dict[str, Any]:
        """Columns of `model.subjects()` for these sequences as of their windows' ends, if any."""
        return {}

    def kernels(self) -> tuple[Floats, Floats] | None:
        """(identities or 1, time scales) excitations and decays, where the attributes hide them."""
        return None

    def part_tables(self) -> dict[str, pd.DataFrame]:
        """A table for each part kept: its named index is a plot's x axis, its columns the series."""
        return {}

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
