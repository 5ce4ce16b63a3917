"""Variational meta-EM: the graph alone, then growing mini-batches, then everything jointly.

A batch is fitted until what is left to gain is below its own sampling noise, and then grows
fourfold. So there is no step size, and the last passes, over all the data, measure convergence.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from .. import backend
from .._types import Floats, Ints
from ..io.archive import Plain
from ..optimize.checkpoint import Checkpoint
from ..optimize.runtime import Progress
from .acceleration import accelerate
from .adaptation import Identities
from .blockmodel import Blockmodel
from .mixture import Batch, Mixture, MixtureEM, Step

_GROWTH = 4
_SWEEPS_PER_ROUND = 10
# In nats per subject, gained by the first step that uses the graph.
_INFORMATIVE_GRAPH = 0.01
# In nats per identity: what more contagion must gain over a start with less.
_PRICE_OF_CONTAGION = 2.0


@dataclass
class Position:
    """How far a fit has come; `history` holds the objective in the last stage, on all the data."""

    mixture: Mixture
    stage: int = 0
    n_sweeps: int = 0
    n_iter: int = 0
    reach: float = 2.0
    graph_gain: float = np.inf
    history: list[float] = field(default_factory=list)

    def to_plain(self) -> Plain:
        at = self.mixture
        return {**vars(self), "mixture": (at.identities.mean, at.identities.factor, at.table)}

    @classmethod
    def from_plain(cls, plain: Plain) -> Position:
        mean, factor, table = plain.pop("mixture")
        return cls(Mixture(Identities(mean, factor), table), **plain)


class Coupling:
    """Carries the graph's communities to the sequences, and the sequences' evidence back.

    `node` is each sequence's position in the graph, or -1.
    """

    def __init__(self, blockmodel: Blockmodel | None, node: Ints, *, joint: bool) -> None:
        self.blockmodel, self.node, self.joint = blockmodel, node, joint
        self._inside = np.flatnonzero(node >= 0)

    def weights(self) -> Floats:
        """(C, N). A subject outside the graph takes the mean of those inside."""
        if self.blockmodel is None:
            return np.ones((1, len(self.node)))
        return self.by_sequence(self.blockmodel.weights()).T

    def by_sequence(self, by_node: Floats) -> Floats:
        rows = by_node.take(self.node, axis=0)
        if len(self._inside) < len(self.node):
            rows[self.node < 0] = rows[self._inside].mean(axis=0)
        return rows

    def affinity(self, step: Step) -> Floats:
        assert self.blockmodel is not None
        affinity = np.zeros(self.blockmodel.membership.shape)
        affinity[self.node[self._inside]] = (step.likelihood.T @ step.mixture.table.T)[self._inside]
        return affinity


@dataclass
class MetaEM:
    em: MixtureEM
    sequences: backend.Sequences
    coupling: Coupling
    batches: list[Ints]
    tol: float
    max_iter: int
    checkpoint: Checkpoint
    progress: Progress
    # Makes starts with less excitation than the first position's, the least first.
    calmer_starts: Callable[[], list[Mixture]]

    def run(self, position: Position) -> tuple[Step, float]:
        """The last E step over all the data, and the gain still on offer in nats per event."""
        stages: list[Callable[[Position], object]] = [self._fit_graph, self._try_calmer_starts]
        if self.coupling.blockmodel is not None and self.em.concentration is not None:
            # Starting from the fit without a graph means that a useless graph changes little.
            stages += [self._fit_without_graph, self._try_identity_per_community]
        stages += [partial(self._fit_batch, index=index) for index in self.batches[:-1]]
        for stage in stages[position.stage :]:
            stage(position)
            position.stage += 1
        return self._fit_jointly(position)

    @property
    def _graph_ratio(self) -> float:
        return self.coupling.blockmodel.tolerance_ratio if self.coupling.blockmodel else 1.0

    @property
    def _graph_tolerance(self) -> float:
        return self._graph_ratio * self.tol

    def _fit_graph(self, position: Position) -> None:
        if (blockmodel := self.coupling.blockmodel) is None:
            return
        tolerance, settled = (
            self._graph_tolerance,
            None if position.n_sweeps else blockmodel.settled,
        )
        if settled and (found := settled.get((tolerance, self.max_iter))):
            position.graph_gain, position.n_sweeps, state = deepcopy(found)
            vars(blockmodel).update(state)
        while position.graph_gain > tolerance and position.n_sweeps < self.max_iter:
            position.graph_gain = blockmodel.sweep(None)
            position.n_sweeps += 1
            self._report(position, f"graph, gain {position.graph_gain:.1e}")
        if settled is not None:
            reached = position.graph_gain, position.n_sweeps, blockmodel.state()
            settled[tolerance, self.max_iter] = deepcopy(reached)
        if self.coupling.joint:
            position.graph_gain = np.inf

    def _first_weights(self, position: Position) -> Floats:
        """For the first batch: even, unless the graph's communities are the identities."""
        if self.em.concentration is None:
            return self.coupling.weights()[:, self.batches[0]]
        size = len(position.mixture.table)
        return np.full((size, len(self.batches[0])), 1 / size)

    def _try_calmer_starts(self, position: Position) -> None:
        """Slow excitation can mimic a spread of rates, and EM does not find its way back."""
        if not (starts := self.calmer_starts()):
            return
        best, *others = self._fit_each([*starts, position.mixture], self._first_weights(position))
        price = _PRICE_OF_CONTAGION * len(position.mixture.identities.mean)
        for step in others:
            if step.log_likelihood > best.log_likelihood + price:
                best = step
        position.mixture = best.mixture

    def _fit_without_graph(self, position: Position) -> None:
        self._fit_batch(position, self.batches[0], self._first_weights(position))

    def _try_identity_per_community(self, position: Position) -> None:
        """Where communities behave differently, a start from them can find what sequences miss."""
        index, mixture = self.batches[0], position.mixture
        n_communities, n_identities = mixture.table.shape
        if n_communities != n_identities:
            return
        weights = self.coupling.weights()[:, index]
        batch = self._batch(position, index)
        before = self.em.step(mixture, batch, weights)
        if before.gain < _INFORMATIVE_GRAPH * len(index):
            return
        theta = weights @ before.theta / weights.sum(axis=1, keepdims=True)
        factor: Floats = np.tile(0.5 * np.eye(theta.shape[1]), (n_identities, 1, 1))
        factor = factor if self.em.adaptation.learns_spread else mixture.identities.factor
        rival = Mixture(Identities(theta, factor), 0.9 * np.eye(n_identities) + 0.1 / n_identities)
        found = self._fit_each([mixture, rival], weights)
        position.mixture = max(found, key=lambda step: step.objective).mixture

    def _fit_each(self, starts: list[Mixture], weights: Floats) -> list[Step]:
        unsaved = replace(self, checkpoint=Checkpoint(None, list))
        return [unsaved._fit_batch(Position(start), self.batches[0], weights) for start in starts]

    def _fit_batch(self, position: Position, index: Ints, weights: Floats | None = None) -> Step:
        batch = self._batch(position, index)
        weights = self.coupling.weights()[:, index] if weights is None else weights
        step = self.em.step(position.mixture, batch, weights)
        # Half the iterations are kept for the last stage.
        while step.gain > self.tol * batch.n_scored and position.n_iter < self.max_iter // 2:
            step = self._advance(position, step, batch, weights)
            if step.gain > self.tol * batch.n_scored:
                self._report(
                    position, f"{len(index):,} subjects, gain {step.gain / batch.n_scored:.1e}"
                )
        return step

    def _fit_jointly(self, position: Position) -> tuple[Step, float]:
        blockmodel, graph_tolerance = self.coupling.blockmodel, self._graph_tolerance
        batch, weights = self._batch(position, self.batches[-1]), self.coupling.weights()
        step = self.em.step(position.mixture, batch, weights)
        while True:
            graph_gain = position.graph_gain if blockmodel else 0.0
            gain = max(step.gain / batch.n_scored, graph_gain / self._graph_ratio)
            if step.gain > self.tol * batch.n_scored or graph_gain > graph_tolerance:
                self._report(position, f"all subjects, gain {gain:.1e}")
            position.history.append(step.objective + (blockmodel.bound if blockmodel else 0))
            if gain <= self.tol or position.n_iter >= self.max_iter:
                return step, gain
            if blockmodel and self.coupling.joint and graph_gain > graph_tolerance:
                affinity = self.coupling.affinity(step)
                for _ in range(_SWEEPS_PER_ROUND):
                    position.graph_gain = blockmodel.sweep(affinity)
                    if position.graph_gain <= graph_tolerance:
                        break
                weights = self.coupling.weights()
                step = self.em.step(position.mixture, batch, weights)
            if step.gain > self.tol * batch.n_scored:
                step = self._advance(position, step, batch, weights)
            else:
                position.n_iter += 1

    def _batch(self, position: Position, index: Ints) -> Batch:
        return Batch(self.sequences, index, position.mixture.identities.factor.shape)

    def _advance(self, position: Position, step: Step, batch: Batch, weights: Floats) -> Step:
        evaluate = partial(self.em.step, batch=batch, weights=weights)
        step, position.reach = accelerate(
            evaluate,
            step,
            position.reach,
            self.em.adaptation,
            self.tol * batch.n_scored,
            polishing=len(batch.index) > _GROWTH**2 * len(self.batches[0]),
        )
        position.mixture = step.mixture
        position.n_iter += 1
        return step

    def _report(self, position: Position, status: str) -> None:
        blockmodel = self.coupling.blockmodel
        self.checkpoint.offer(
            lambda: (position.to_plain(), blockmodel.state() if blockmodel else {})
        )
        self.progress.step(status)


def growing_batches(n_sequences: int, size: int | None, rng: np.random.Generator) -> list[Ints]:
    """Nested random subsets that end with all the sequences."""
    batches: list[Ints] = []
    if size is not None and size < n_sequences:
        order = rng.permutation(n_sequences)
        while not batches or _GROWTH * size <= n_sequences:
            batches.append(np.sort(order[:size]))
            size *= _GROWTH
    return [*batches, np.arange(n_sequences)]
