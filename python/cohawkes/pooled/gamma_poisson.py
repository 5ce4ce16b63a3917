"""Poisson sequences whose rates follow a gamma distribution: differences, but no contagion."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .. import backend
from .._types import Floats, Ints
from ..data.events import Events
from ..io.archive import Plain
from ..optimize.newton import Optimum, maximise
from ..prediction.process import EventTerms, Paths, Process, joined_gaps

LARGEST_SHAPE = 1e6


@dataclass(frozen=True)
class GammaRates(Process):
    """After n events in a time T, a subject's rate is Gamma(shape + n, exposure + T)."""

    shape: float
    exposure: float

    kind = "gamma-poisson"

    def to_plain(self) -> Plain:
        return {"shape": self.shape, "exposure": self.exposure}

    def source_labels(self) -> None:
        return None

    def branching_ratio(self) -> float:
        return 0.0

    def log_likelihood(self, events: Events, since: float | None) -> Floats:
        past, future = events.split_packed(since)
        return _log_evidence(*self._posterior(past), *_totals(future))

    def next_event_log_density(self, events: Events, times: Floats) -> Floats:
        return _log_evidence(*self._posterior(events.packed), 1, times - events.last_time)

    def forecast(
        self, events: Events, horizon: float, levels: Floats, n_paths: int, seed: int
    ) -> tuple[Floats, Ints]:
        from scipy.stats import nbinom

        shape, exposure = (x[:, None] for x in self._posterior(events.packed))
        bounds = nbinom.ppf(levels, shape, exposure / (exposure + horizon))
        return shape / exposure * horizon, bounds.astype(np.int64)[:, None]

    def event_probability(self, events: Events, horizon: float) -> Floats:
        shape, exposure = self._posterior(events.packed)
        return -np.expm1(-shape * np.log1p(horizon / exposure))

    def waiting_time(self, events: Events, levels: Floats) -> Floats:
        shape, exposure = (x[:, None] for x in self._posterior(events.packed))
        with np.errstate(over="ignore"):
            return exposure * np.expm1(-np.log1p(-levels) / shape)

    def simulate(
        self, events: Events, horizon: Floats, n_paths: int, seed: int, max_events: int
    ) -> Paths:
        index = np.repeat(np.arange(events.n_sequences), n_paths)
        shape, exposure = self._posterior(events.packed)
        particles = np.tile([0.0, 0.0, 1.0], (len(index), 1, 1))
        particles[:, 0, 0] = np.random.default_rng(seed).gamma(shape[index]) / exposure[index]
        cloud = particles, np.zeros((len(index), 1))
        paths = backend.simulate_future(
            events.packed.take(index), *cloud, horizon[index], 1, seed, max_events
        )
        return Paths(*paths, None)

    def intensity(self, events: Events, grid: Floats) -> Floats:
        posteriors = (self._posterior(events.packed.split(time)[0]) for time in grid)
        beyond = np.maximum(grid[:, None] - events.end, 0)
        rates = [
            shape / (exposure + quiet)
            for (shape, exposure), quiet in zip(posteriors, beyond, strict=True)
        ]
        return np.array(rates).T[..., None]

    def event_terms(self, events: Events, since: float | None) -> EventTerms:
        rate, hazard, _ = self._trace(events, since)
        return EventTerms(rate, np.log(rate) - hazard, rate / rate)

    def residuals(self, events: Events, since: float | None, seed: int) -> Floats:
        return joined_gaps(*self._trace(events, since)[1:], events.offsets)

    def _posterior(self, past: backend.Sequences) -> tuple[Floats, Floats]:
        count, time = _totals(past)
        return self.shape + count, self.exposure + time

    def _trace(self, events: Events, since: float | None) -> tuple[Floats, Floats, Floats]:
        """By event the intensity and the hazard since the one before, and each window's tail."""
        whole, future = events.packed, events.split_packed(since)[1]
        row, owner = (
            np.arange(events.n_events),
            np.repeat(np.arange(events.n_sequences), events.lengths),
        )
        first, start = future.first[owner], whole.start[owner]
        shape = np.where(row >= first, self.shape + row - whole.first[owner], np.nan)
        previous = np.where(row > first, np.roll(events.time, 1), future.start[owner])
        hazard = shape * np.log1p((events.time - previous) / (self.exposure + previous - start))
        quiet = whole.end - np.maximum(events.last_time, future.start)
        last_shape, last_exposure = self._posterior(whole)
        return (
            shape / (self.exposure + events.time - start),
            hazard,
            -last_shape * np.log1p(-quiet / last_exposure),
        )


def fit_gamma_rates(
    sequences: backend.Sequences, tol: float, max_iter: int
) -> tuple[GammaRates, Optimum]:
    """Newton's method in the logs of the shape and of the mean rate."""
    count, time = _totals(sequences)
    more_than = np.cumsum(np.bincount(count)[::-1])[::-1][1:]  # sequences with more than j events

    def evaluate(x: Floats) -> tuple[float, Floats, Floats]:
        shape, exposure = np.exp([x[0], x[0] - x[1]])
        terms, logs, ratio = (
            shape / (shape + np.arange(len(more_than))),
            np.log1p(time / exposure),
            time / (exposure + time),
        )
        value = more_than @ np.log(shape / terms / exposure) - (shape + count) @ logs
        by_shape, by_exposure = (
            more_than @ terms - shape * logs.sum(),
            (shape + count) @ ratio - count.sum(),
        )
        mixed = shape * ratio.sum()
        hessian = [
            [by_shape - more_than @ terms**2, mixed],
            [mixed, -(shape + count) @ (ratio * (1 - ratio))],
        ]
        chain = np.array([[1, 1], [0, -1]])
        return float(value), chain @ [by_shape, by_exposure], chain @ hessian @ chain.T

    start = np.log([1, count.sum() / time.sum()])
    limits = start - 20, start + np.array([np.log(LARGEST_SHAPE), 20])
    found = maximise(evaluate, start, *limits, tol * count.sum(), max_iter)
    process = GammaRates(float(np.exp(found.x[0])), float(np.exp(found.x[0] - found.x[1])))
    return process, found._replace(optimality=found.optimality / count.sum())


def _totals(sequences: backend.Sequences) -> tuple[Ints, Floats]:
    return sequences.stop - sequences.first, sequences.end - sequences.start


def _log_evidence(shape: Floats, exposure: Floats, count: Ints | int, time: Floats) -> Floats:
    from scipy.special import gammaln

    rising = gammaln(shape + count) - gammaln(shape)
    return rising - shape * np.log1p(time / exposure) - count * np.log(exposure + time)
