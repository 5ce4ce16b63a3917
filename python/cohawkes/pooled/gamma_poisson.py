"""Poisson sequences whose rates follow a gamma distribution: differences, but no contagion."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .. import backend
from .._types import Floats, Ints
from ..data.events import Events
from ..io.archive import Plain
from ..optimize.newton import Optimum, maximise
from ..prediction.sequences import FilteredProcess, Predictor

LARGEST_SHAPE = 1e6


@dataclass(frozen=True)
class GammaRates(FilteredProcess):
    """After n events in a time T, a subject's rate is Gamma(shape + n, exposure + T)."""

    shape: float
    exposure: float

    kind = "gamma-poisson"

    def to_plain(self) -> Plain:
        return {"shape": self.shape, "exposure": self.exposure}

    def branching_ratio(self) -> float:
        return 0.0

    def next_event_log_density(self, events: Events, times: Floats) -> Floats:
        return _log_evidence(*self._posterior(events.packed), 1, times - events.last_time)

    def _predictor(self, events: Events, horizon: float = 0.0) -> Predictor:
        model = backend.Intensity(
            [[self.shape / self.exposure, 1 / self.shape]], np.empty((1, 0, 3))
        )
        return Predictor(model, events.packed, memory=events.memory)

    def _posterior(self, past: backend.Sequences) -> tuple[Floats, Floats]:
        count, time = _totals(past)
        return self.shape + count, self.exposure + time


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
