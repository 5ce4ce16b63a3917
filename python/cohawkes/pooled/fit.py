"""Maximum likelihood for one univariate Hawkes process shared by all sequences."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import backend
from .._types import Floats
from ..intensity.layout import Parameters, limits
from ..intensity.scales import Scales, likely_peaks, sample_windows, spread_decays
from ..optimize.newton import Optimum, maximise

_SEARCH_EVENTS = 32_000


class PooledFit(NamedTuple):
    baseline: float
    excitation: Floats
    decay: Floats
    optimum: Optimum
    at_boundary: tuple[str, ...]


class PooledProblem:
    """The log-likelihood in the logs of (baseline, excitations, decays)."""

    def __init__(
        self,
        sequences: backend.Sequences,
        scales: Scales,
        weights: Floats | None = None,
        penalty: tuple[float, float] = (0, 0),
    ) -> None:
        self.sequences, self.scales, self.weights, self.penalty = (
            sequences,
            scales,
            weights,
            penalty,
        )

    def start(self, decay: Floats) -> Floats:
        excitation = np.full(len(decay), 0.5 / len(decay))
        return np.log(Parameters(self.scales.rate / 2, excitation, decay).pack())

    def evaluate(self, x: Floats) -> tuple[float, Floats, Floats]:
        baseline, excitation, decay = Parameters.of(natural := np.exp(x))
        value, gradient, hessian = backend.hessian(
            self.sequences, float(baseline), excitation, decay, weights=self.weights
        )
        if any(self.penalty):
            (l1, l2), at = self.penalty, Parameters.of(np.arange(len(x))).excitation
            value -= l1 * excitation.sum() + l2 / 2 * excitation @ excitation
            gradient[at] -= l1 + l2 * excitation
            hessian[at, at] -= l2
        gradient *= natural
        return value, gradient, natural[:, None] * hessian * natural + np.diag(gradient)

    def solve(self, x: Floats, tolerance: float, max_iter: int, *, learn_decay: bool) -> Optimum:
        decay = Parameters.of(x).decay
        lower, upper = np.log(limits(self.scales, len(decay)))
        if not learn_decay:
            Parameters.of(lower).decay[:] = Parameters.of(upper).decay[:] = decay
        return maximise(self.evaluate, x, lower, upper, tolerance, max_iter)


def fit_pooled(
    sequences: backend.Sequences,
    decay: Floats | None,
    n_timescales: int,
    *,
    weights: Floats | None = None,
    penalty: tuple[float, float] = (0, 0),
    tol: float = 1e-11,
    max_iter: int = 200,
) -> PooledFit:
    """`tol` is in nats per event; `penalty` holds the L1 and L2 weights on the excitation."""
    problem = PooledProblem(sequences, Scales.of(sequences, weights), weights, penalty)
    starts = [problem.start(decay)] if decay is not None else _search(problem, n_timescales)
    return best_from(problem, starts, decay, tol, max_iter)


def best_from(
    problem: PooledProblem, starts: list[Floats], decay: Floats | None, tol: float, max_iter: int
) -> PooledFit:
    """The highest peak that these starts lead to; `decay` holds fixed decays."""
    scales = problem.scales
    optimum = max(
        (
            problem.solve(x, tol * scales.n_scored, max_iter, learn_decay=decay is None)
            for x in starts
        ),
        key=lambda found: found.value,
    )
    baseline, excitation, found = Parameters.of(np.exp(optimum.x))
    slow, fast = scales.decay_limits
    # A kernel far longer than the windows cannot be told from none, whatever its excitation.
    seen = excitation * -np.expm1(-found * scales.longest_window)
    flags = {
        "baseline (0)": baseline < 1e-7 * scales.rate,
        "excitation (0)": seen.min() < 1e-4,
        "decay": decay is None and (found.min() < 1.01 * slow or found.max() > 0.99 * fast),
    }
    order = np.argsort(found) if decay is None else np.arange(len(decay))
    return PooledFit(
        float(baseline),
        excitation[order],
        found[order] if decay is None else decay,
        optimum._replace(optimality=optimum.optimality / scales.n_scored),
        tuple(name for name, flagged in flags.items() if flagged),
    )


def _search(problem: PooledProblem, count: int) -> list[Floats]:
    """The likelihood has several peaks in the decay: find, on a sample, those that could be best."""
    sample = problem
    if problem.weights is None and not any(problem.penalty):
        sample = PooledProblem(sample_windows(problem.sequences, _SEARCH_EVENTS), problem.scales)
    sampled = sample.sequences is not problem.sequences
    grid = problem.scales.decay_grid(4.0 if sampled else 3.0)
    if count > 1:
        on_grid = sample.solve(sample.start(grid), 0.05, 30, learn_decay=False)
        mass = np.exp(Parameters.of(on_grid.x).excitation)
        starts = [sample.start(decays) for decays in spread_decays(grid, mass, count)]
    else:
        tolerance, max_iter = (1.0, 3) if sampled else (0.01, 12)
        profile = [
            sample.solve(sample.start(grid[[j]]), tolerance, max_iter, learn_decay=False)
            for j in range(len(grid))
        ]
        height = np.array([found.value + found.optimality for found in profile])
        starts = [profile[j].x for j in likely_peaks(height)]
    if not sampled:
        return starts
    peaks = sorted(
        (sample.solve(x, 0.01, 50, learn_decay=True) for x in starts), key=lambda peak: -peak.value
    )
    # Within this many nats on the sample, the whole data could prefer another peak.
    reach = 10 + 0.002 * _SEARCH_EVENTS
    return [peak.x for peak in peaks[:3] if peak.value > peaks[0].value - reach]
