"""Univariate processes whose parameters, for each subject, are a weighted set of particles."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import backend
from .._types import Floats, Ints
from ..data.events import Events
from ..intensity.layout import Parameters
from ..io.archive import Plain
from .process import EventTerms, Paths, Process, joined_gaps

_BLOCK_VALUES = 4_000_000
# Particles and log weights, as the backend takes them.
Cloud = tuple[Floats, Floats]


class ParticleProcess(Process):
    @abstractmethod
    def _log_prior(self, events: Events) -> Floats:
        """(N, K) log weights of the identities before any event is seen."""

    @abstractmethod
    def _cloud(self, past: backend.Sequences, log_prior: Floats) -> Cloud: ...

    def _values_per_sequence(self) -> int:
        return 1

    def _narrows(self) -> bool:
        """Whether the posterior outgrows a set of particles as events come in."""
        return False

    def source_labels(self) -> None:
        return None

    def log_likelihood(self, events: Events, since: float | None) -> Floats:
        def score(index: Ints, cloud: Cloud) -> tuple[Floats]:
            values = backend.log_likelihoods(_rows(future, index), cloud[0])
            if values.shape[1] == 1:
                return (values[:, 0],)
            total = np.logaddexp.reduce
            return (total(values + cloud[1], axis=1) - total(cloud[1], axis=1),)

        past, future = (None, events.packed) if since is None else events.split_packed(since)
        return self._map(past or events.split_packed(None)[0], self._log_prior(events), score)[0]

    def next_event_log_density(self, events: Events, times: Floats) -> Floats:
        last = events.last_time
        to_last = events.packed.split(last, inclusive=True)[0]
        hazard, rate = self._map(
            events.packed,
            self._log_prior(events),
            lambda index, cloud: backend.outlook(
                _rows(to_last, index), *cloud, (times - last)[index]
            ),
        )
        with np.errstate(divide="ignore"):
            return np.log(rate) - hazard

    def forecast(
        self, events: Events, horizon: float, levels: Floats, n_paths: int, seed: int
    ) -> tuple[Floats, Ints]:
        expected, bounds = self._after_end(
            events,
            lambda block, cloud, index: backend.forecast(
                block, *cloud, horizon, levels, n_paths, seed + int(index[0]), backend.MAX_EVENTS
            ),
        )
        return expected[:, None], bounds[:, None]

    def event_probability(self, events: Events, horizon: float) -> Floats:
        hazard = self._after_end(
            events, lambda block, cloud, _: backend.outlook(block, *cloud, horizon)
        )[0]
        return -np.expm1(-hazard)

    def waiting_time(self, events: Events, levels: Floats) -> Floats:
        return self._after_end(
            events, lambda block, cloud, _: (backend.waiting_times(block, *cloud, levels),)
        )[0]

    def simulate(
        self, events: Events, horizon: Floats, n_paths: int, seed: int, max_events: int
    ) -> Paths:
        left = max_events

        def draw(block: backend.Sequences, cloud: Cloud, index: Ints) -> tuple[Floats, Ints]:
            nonlocal left
            times, offsets = backend.simulate_future(
                block, *cloud, horizon[index], n_paths, seed + int(index[0]), left
            )
            left -= len(times)
            return times, np.diff(offsets)

        times, counts = self._after_end(events, draw)
        return Paths(times, np.concatenate([[0], np.cumsum(counts)]), None)

    def intensity(self, events: Events, grid: Floats) -> Floats:
        rates = np.full((events.n_sequences, len(grid)), np.nan)
        for stage, (index, window, cloud) in self._stages(events, None):
            found = backend.intensity(window, *cloud, grid)
            rates[index] = np.where(
                (grid > window.start[:, None]) | (stage == 0), found, rates[index]
            )
        return rates[..., None]

    def event_terms(self, events: Events, since: float | None) -> EventTerms:
        rate, hazard, background, _ = self._trace(events, since)
        with np.errstate(divide="ignore"):
            return EventTerms(rate, np.log(rate) - hazard, background)

    def residuals(self, events: Events, since: float | None, seed: int) -> Floats:
        _, hazard, _, tail = self._trace(events, since)
        return joined_gaps(hazard, tail, events.offsets)

    def _trace(self, events: Events, since: float | None) -> tuple[Floats, Floats, Floats, Floats]:
        terms, tail = np.full((3, events.n_events), np.nan), np.zeros(events.n_sequences)
        for _, (index, window, cloud) in self._stages(events, since):
            *found, tail[index] = backend.event_terms(window, *cloud)
            counts = window.stop - window.first
            rows = np.repeat(window.stop - np.cumsum(counts), counts) + np.arange(counts.sum())
            for column, values in zip(terms, found, strict=True):
                column[rows] = values
        return terms[0], terms[1], terms[2], tail

    def _stages(
        self, events: Events, since: float | None
    ) -> Iterator[tuple[int, tuple[Ints, backend.Sequences, Cloud]]]:
        """Consecutive parts of the windows, each with particles from the past before it.

        New particles are drawn whenever a sequence's past has grown fourfold.
        """
        past, future = events.split_packed(since)
        log_prior, active = self._log_prior(events), np.arange(events.n_sequences)
        for stage in range(64):
            seen = past.stop - past.first
            boundary = future.first + np.maximum(3 * seen, 3)
            more = (boundary < future.stop) & self._narrows()
            cut = np.full(len(active), np.inf)
            cut[more] = events.time[boundary[more] - 1]
            window = future.split(cut, inclusive=True)[0]
            for index, cloud in self._blocks(past, log_prior[active]):
                yield stage, (active[index], _rows(window, index), cloud)
            if not more.any():
                return
            active = active[more]
            past, future = events.packed.take(active).split(cut[more], inclusive=True)

    def _blocks(self, past: backend.Sequences, log_prior: Floats) -> Iterator[tuple[Ints, Cloud]]:
        size = max(64, _BLOCK_VALUES // self._values_per_sequence())
        for at in range(0, len(past), size):
            index = np.arange(at, min(at + size, len(past)))
            yield index, self._cloud(_rows(past, index), log_prior[at : at + size])

    def _map(
        self,
        past: backend.Sequences,
        log_prior: Floats,
        run: Callable[[Ints, Cloud], tuple[Any, ...]],
    ) -> list[Any]:
        parts = [run(index, cloud) for index, cloud in self._blocks(past, log_prior)]
        return [np.concatenate(x) if len(x) > 1 else x[0] for x in zip(*parts, strict=True)]

    def _after_end(
        self, events: Events, run: Callable[[backend.Sequences, Cloud, Ints], tuple[Any, ...]]
    ) -> list[Any]:
        return self._map(
            events.packed,
            self._log_prior(events),
            lambda index, cloud: run(_rows(events.packed, index), cloud, index),
        )


def _rows(sequences: backend.Sequences, index: Ints) -> backend.Sequences:
    return sequences if len(index) == len(sequences) else sequences.take(index)


@dataclass(frozen=True)
class Univariate(ParticleProcess):
    """One Hawkes process for every sequence; `excitation` and `decay` have one entry per scale."""

    baseline: float
    excitation: Floats
    decay: Floats

    kind = "pooled"

    def to_plain(self) -> Plain:
        return {"baseline": self.baseline, "excitation": self.excitation, "decay": self.decay}

    def branching_ratio(self) -> float:
        return float(self.excitation.sum())

    def total_log_likelihood(self, events: Events, since: float | None) -> float:
        scored = events.packed if since is None else events.split_packed(since)[1]
        return backend.log_likelihood(scored, self.baseline, self.excitation, self.decay)

    def _log_prior(self, events: Events) -> Floats:
        return np.empty((events.n_sequences, 0))

    def _cloud(self, past: backend.Sequences, log_prior: Floats) -> Cloud:
        particle = Parameters(self.baseline, self.excitation, self.decay).pack()
        return particle[None, None], np.zeros((1, 1))
