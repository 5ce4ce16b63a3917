"""Where the plain model's EM starts. It finds only a nearby peak, so rival starts are tried."""

from __future__ import annotations

import numpy as np

from .. import backend
from .._types import Floats
from ..intensity.layout import Coordinates, Parameters
from ..intensity.scales import Scales
from ..pooled.fit import PooledFit
from ..pooled.gamma_poisson import fit_gamma_rates
from .adaptation import Identities
from .alternation import Alternation
from .clustering import split_clusters
from .em import EM, Mixture
from .points import standard_points

# Exponentials whose decays are closer than this ratio can stand in for each other.
_LEAST_RATIO = 3.0
# In nats per subject, gained by the first step that uses the graph.
_INFORMATIVE_GRAPH = 0.01
# In nats per identity: what more contagion must gain over a start with less.
_PRICE_OF_CONTAGION = 2.0


def inner_start(
    pooled: PooledFit, sequences: backend.Sequences, fixed: Floats | None
) -> Parameters:
    """The pooled fit, moved off its boundaries: in logs, what starts near 0 could never leave it."""
    scales, count = Scales.of(sequences), len(pooled.decay)
    grid, excitation, decay = scales.decay_grid(), pooled.excitation, pooled.decay
    if fixed is None and count == 1:
        decay = np.clip(decay, grid[0], grid[-1])
    elif fixed is None:
        excitation, decay = _apart(excitation, decay)
    baseline = max(pooled.baseline, 0.25 * scales.rate)
    return Parameters(baseline, np.clip(excitation, 0.02 / count, 2), decay)


def _apart(excitation: Floats, decay: Floats) -> tuple[Floats, Floats]:
    """Much the same kernel on distinct decays: the pool repeats one if it needs fewer than subjects."""
    ladder = np.log(_LEAST_RATIO) * np.arange(len(decay))
    if (np.diff(np.log(decay) - ladder) >= 0).all():
        return excitation, decay
    from scipy.optimize import isotonic_regression

    distinct = np.exp(isotonic_regression(np.log(decay) - ladder).x + ladder)
    nearness = np.exp(-2 * np.log(distinct[:, None] / decay) ** 2)
    return nearness / nearness.sum(axis=0) @ excitation, distinct


def choose_start(loop: Alternation, em: EM, pooled: PooledFit, centre: Parameters) -> Mixture:
    """The most promising start, as judged on the first batch."""
    index, network = loop.batches[0], loop.network
    weights = network.weights()[:, index]
    # Starting from the fit without a graph means that a useless graph changes little.
    blind = weights if network.shared else np.full(weights.shape, 1 / len(weights))
    start = _clustered(loop, em, centre)
    if rivals := [_clustered(loop, em, calm) for calm in _calmer(em, pooled, centre)]:
        best, *others = (loop.converge(em, each, index, blind) for each in [*rivals, start])
        for step in others:
            if step.log_likelihood > best.log_likelihood + _PRICE_OF_CONTAGION * em.n_identities:
                best = step
        start = Mixture(best.state.identities, best.state.table)
    if network.graph is None or network.shared:
        return start
    start = loop.converge(em, start, index, blind, trial=False).state
    if (rival := _by_community(em, start, loop)) is None:
        return start
    found = (loop.converge(em, each, index) for each in (start, rival))
    return max(found, key=lambda step: step.objective).state


def broad_posterior_means(
    sequences: backend.Sequences, coordinates: Coordinates, centre: Parameters
) -> Floats:
    """Each subject's theta under a broad prior around `centre`."""
    mean = coordinates.to_theta(centre)[None]
    size = mean.shape[1]
    points = standard_points(max(32, 4 * size), size)
    first = backend.posterior(
        sequences,
        mean,
        1.5 * np.eye(size)[None],
        points,
        decay=coordinates.fixed_decay,
        stable=coordinates.stable,
    )[1][0]
    return mean + 1.5 * first


def _clustered(loop: Alternation, em: EM, centre: Parameters) -> Mixture:
    """Identities from clusters of the subjects' posterior means, under a broad prior."""
    index, count, coordinates = loop.batches[0], em.n_identities, em.adaptation.coordinates
    mean = coordinates.to_theta(centre)[None]
    unit = np.eye(mean.shape[1])
    if count > 1:
        mean = split_clusters(
            broad_posterior_means(em.sequences.take(index), coordinates, centre), count
        )
    factor = np.tile(loop.recipe.spread * unit, (count, 1, 1))
    weights = loop.network.weights()[:, index]
    mixture = Mixture(Identities(mean, factor), np.full((len(weights), count), 1 / count))
    if not loop.network.shared:
        return mixture
    # Where community k is identity k, pair them by the subjects that they share.
    from scipy.optimize import linear_sum_assignment

    likelihood = em.evaluate(mixture, em.batch(index), weights).likelihood
    overlap = weights @ (likelihood / likelihood.sum(axis=0)).T
    order = linear_sum_assignment(overlap, maximize=True)[1]
    return Mixture(Identities(mean[order], factor), np.eye(count))


def _calmer(em: EM, pooled: PooledFit, centre: Parameters) -> list[Parameters]:
    """Centres with less excitation, where a spread of rates explains more than contagion does.

    Slow excitation mimics such a spread, and EM does not find its way back.
    """
    if not em.adaptation.learns_spread:
        return []
    if fit_gamma_rates(em.sequences, 1e-4, 20)[1].value < pooled.optimum.value:
        return []
    rate, count = Scales.of(em.sequences).rate, len(centre.decay)
    decay = np.maximum(centre.decay, rate)
    return [
        Parameters(rate * (1 - total), np.full(count, total / count), decay)
        for total in (0.02, 0.25)
    ]


def _by_community(em: EM, start: Mixture, loop: Alternation) -> Mixture | None:
    """An identity for each community, if they differ: that can find what sequences alone miss."""
    index, count = loop.batches[0], em.n_identities
    if len(start.table) != count:
        return None
    weights = loop.network.weights()[:, index]
    step = em.evaluate(start, em.batch(index), weights)
    if step.gain < _INFORMATIVE_GRAPH * len(index):
        return None
    theta = weights @ step.theta / weights.sum(axis=1, keepdims=True)
    factor = start.identities.factor
    if em.adaptation.learns_spread:
        factor = np.tile(0.5 * np.eye(theta.shape[1]), (count, 1, 1))
    return Mixture(Identities(theta, factor), 0.9 * np.eye(count) + 0.1 / count)
