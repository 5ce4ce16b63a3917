"""The answers of a process without sources, written once over the core's state."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from pandas.util import hash_array

from .. import backend
from .._types import Floats, Ints
from ..data.events import Events
from .process import Counts, EventTerms, Paths, Process, joined_gaps

Predictor = backend.SequencePredictor
# By default: the most paths for a sequence; and the work, in the units of `backend.Drawing`, that a
# forecast spreads over its sequences, and that each gets at least.
_PATHS, _EFFORT, _LEAST_EFFORT = 1000, 2e6, 600
# The standard error of a chance that depends on drawn mail.
_PRECISION = 0.015


class SequenceProcess(Process):
    """Looks forward from the windows' ends."""

    @abstractmethod
    def _at_ends(self, events: Events, horizon: float) -> Iterator[tuple[slice, Predictor]]:
        """Predictors that know the whole windows, for consecutive blocks of the sequences."""

    def source_labels(self) -> None:
        return None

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
        effort = np.inf if n_paths else max(_EFFORT / events.n_sequences, _LEAST_EFFORT)
        count = n_paths or (_PATHS if by_sequence else int(min(effort / 3, _PATHS)))
        draw = _drawings(events, count, seed, backend.MAX_EVENTS, effort)
        if by_sequence:
            expected, quantiles = self._map(
                events, edges[-1], lambda rows, one: one.counts(edges, levels, draw(rows))
            )
            return Counts(expected[..., None], quantiles[:, :, None], None)
        totals: Any = sum(
            one.totals(edges, draw(rows)) for rows, one in self._at_ends(events, edges[-1])
        )
        return Counts(totals[:1, :, None], None, totals[1:, :, None].astype(np.int64))

    def event_probability(self, events: Events, horizon: float) -> Floats:
        return -np.expm1(-self._hazards(events, np.array([horizon]))[:, 0])

    def waiting_time(self, events: Events, levels: Floats) -> Floats:
        return self._map(events, 0.0, lambda _, one: (one.waiting_times(levels),))[0]

    def simulate(
        self, events: Events, horizon: Floats, n_paths: int, seed: int, max_events: int
    ) -> Paths:
        times, lengths = [], [np.zeros(1, np.int64)]
        for rows, one in self._at_ends(events, float(horizon.max())):
            drawn, offsets = one.simulate(
                horizon[rows], _drawings(events, n_paths, seed, max_events)(rows)
            )
            times.append(drawn)
            lengths.append(np.diff(offsets))
            max_events -= len(drawn)
        return Paths(_joined(times), np.cumsum(np.concatenate(lengths)), None)

    def summarise(self, events: Events) -> Floats:
        return self._map(events, 0.0, lambda _, one: (one.remember(),))[0]

    def _hazards(self, events: Events, waits: Floats, n_paths: int = _PATHS) -> Floats:
        """(N, waits); received events, if they matter, are averaged over at most so many paths."""
        draw = _drawings(events, n_paths, 0, backend.MAX_EVENTS)
        return self._map(
            events, waits[-1], lambda rows, one: one.outlook(waits[None], draw(rows))[:1]
        )[0]

    def _map(
        self, events: Events, horizon: float, run: Callable[[slice, Predictor], tuple[Any, ...]]
    ) -> list[Any]:
        blocks = [run(rows, one) for rows, one in self._at_ends(events, horizon)]
        return [_joined(column) for column in zip(*blocks, strict=True)]


class FilteredProcess(SequenceProcess):
    """Its state follows each sequence exactly, from the start of its window."""

    @abstractmethod
    def _predictor(self, events: Events, horizon: float = 0.0) -> Predictor: ...

    def log_likelihood(self, events: Events, since: float | None) -> Floats:
        return self._predictor(events).log_likelihoods(since)

    def next_event_log_density(self, events: Events, times: Floats) -> Floats:
        last = np.maximum(events.last_time, events.start)
        hazard, rate = self._predictor(events.replace(end=last), (times - last).max()).outlook(
            (times - last)[:, None]
        )
        with np.errstate(divide="ignore"):
            return np.log(rate[:, 0]) - hazard[:, 0]

    def intensity(self, events: Events, grid: Floats) -> Floats:
        return self._predictor(events, max(grid[-1] - events.end.max(), 0)).intensity(grid)[
            ..., None
        ]

    def event_terms(self, events: Events, since: float | None) -> EventTerms:
        return EventTerms.of(*self._trace(events, since)[0])

    def residuals(self, events: Events, since: float | None, seed: int) -> Floats:
        terms, tail = self._trace(events, since)
        return joined_gaps(terms[1], tail, events.offsets)

    def _trace(self, events: Events, since: Any) -> tuple[Floats, Floats]:
        """Rows of intensity, hazard and background by event, NaN if unscored; and the last hazards."""
        found, tail = self._predictor(events).event_terms(since)
        terms = np.full((3, events.n_events), np.nan)
        terms[:, scored_rows(events.packed)] = found
        return terms, tail

    def _at_ends(self, events: Events, horizon: float) -> Iterator[tuple[slice, Predictor]]:
        yield slice(None), self._predictor(events, horizon)


def scored_rows(sequences: backend.Sequences) -> Ints:
    counts = sequences.stop - sequences.first
    return np.repeat(sequences.stop - np.cumsum(counts), counts) + np.arange(counts.sum())


def _drawings(
    events: Events, n_paths: int, seed: int, max_events: int, effort: float = np.inf
) -> Callable[[slice], backend.Drawing]:
    """A sequence's random numbers follow from its label, so its forecast is the same in any company."""
    labels = events.sequences
    streams = (
        labels if labels.dtype.kind == "i" else hash_array(labels, categorize=False).view(np.int64)
    )
    return lambda rows: backend.Drawing(
        n_paths, seed, max_events, streams[rows], effort, _PRECISION
    )


def _joined(blocks: Any) -> Any:
    return np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
