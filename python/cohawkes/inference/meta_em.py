"""Variational meta-EM: the graph alone, then growing mini-batches, then everything jointly.

A batch is fitted until what is left to gain is below its own sampling noise, and then grows
fourfold. So there is no step size, and the last passes, over all the data, measure convergence.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .. import backend
from .._storage import record
from .._types import Floats, Ints
from .acceleration import accelerate
from .blockmodel import Blockmodel
from .checkpoint import Checkpoint
from .mixture import Batch, Mixture, MixtureEM, Step
from .runtime import Progress

# Memberships settle far more slowly than identities, and late sweeps hardly move a prediction.
GRAPH_TOLERANCE_RATIO = 100
_GROWTH = 4
_SWEEPS_PER_ROUND = 5


@record
@dataclass
class Position:
    """How far a fit has come. Stage 0 is the graph alone, and stage `s` is batch `s - 1`."""

    mixture: Mixture
    stage: int = 0
    n_sweeps: int = 0
    reach: float = 2.0
    graph_gain: float = np.inf
    history: list[float] = field(default_factory=list)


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

    def run(self, position: Position) -> tuple[Step, float]:
        """The last E step over all the data, and the gain still on offer in nats per event."""
        if position.stage == 0:
            self.settle_graph(position)
        weights = self.coupling.weights()
        while True:
            index = self.batches[position.stage - 1]
            batch = Batch(self.sequences, index, position.mixture.identities.factor.shape)
            if position.stage == len(self.batches):
                return self._fit_jointly(position, batch, weights)
            self._fit_batch(position, batch, weights[:, index])

    def settle_graph(self, position: Position) -> None:
        blockmodel, tolerance = self.coupling.blockmodel, GRAPH_TOLERANCE_RATIO * self.tol
        while blockmodel and position.graph_gain > tolerance and position.n_sweeps < self.max_iter:
            position.graph_gain = blockmodel.sweep(None)
            position.n_sweeps += 1
            self._report(position, f"graph, gain {position.graph_gain:.1e}")
        position.stage = 1
        if blockmodel is None or self.coupling.joint:
            position.graph_gain = 0.0 if blockmodel is None else np.inf

    def _fit_batch(self, position: Position, batch: Batch, weights: Floats) -> None:
        evaluate = partial(self.em.step, batch=batch, weights=weights)
        step = evaluate(position.mixture)
        # Half the iterations are kept for the whole data.
        while step.gain > self.tol * batch.n_scored and len(position.history) < self.max_iter // 2:
            step = self._advance(position, evaluate, step)
            position.history.append(step.objective * len(self.sequences) / len(batch.index))
            self._report(position, f"batch of {len(batch.index):,}, gain {step.gain / batch.n_scored:.1e}")
        position.stage += 1

    def _fit_jointly(self, position: Position, batch: Batch, weights: Floats) -> tuple[Step, float]:
        blockmodel = self.coupling.blockmodel
        step = self.em.step(position.mixture, batch, weights)
        while True:
            gain = max(step.gain / batch.n_scored, position.graph_gain / GRAPH_TOLERANCE_RATIO)
            position.history.append(step.objective + (blockmodel.bound if blockmodel else 0))
            if gain <= self.tol or len(position.history) >= self.max_iter:
                return step, gain
            if step.gain > self.tol * batch.n_scored:
                step = self._advance(position, partial(self.em.step, batch=batch, weights=weights), step)
            if blockmodel and self.coupling.joint:
                affinity = self.coupling.affinity(step)
                for _ in range(_SWEEPS_PER_ROUND):
                    position.graph_gain = blockmodel.sweep(affinity)
                    if position.graph_gain <= GRAPH_TOLERANCE_RATIO * self.tol:
                        break
                weights = self.coupling.weights()
                step = self.em.step(position.mixture, batch, weights)
            self._report(position, f"all data, gain {gain:.1e}")

    def _advance(self, position: Position, evaluate: Any, step: Step) -> Step:
        step, position.reach = accelerate(evaluate, step, position.reach, self.em.adaptation.slack)
        position.mixture = step.mixture
        return step

    def _report(self, position: Position, status: str) -> None:
        blockmodel = self.coupling.blockmodel
        names = blockmodel.state_names if blockmodel else ()
        self.checkpoint.offer(lambda: (position, {name: getattr(blockmodel, name) for name in names}))
        self.progress.step(status)


def growing_batches(n_sequences: int, size: int | None, rng: np.random.Generator) -> list[Ints]:
    """Nested random subsets that end with all the sequences."""
    batches = []
    if size is not None and size < n_sequences:
        order = rng.permutation(n_sequences)
        while not batches or 2 * size <= n_sequences:
            batches.append(np.sort(order[:size]))
            size *= _GROWTH
    return [*batches, np.arange(n_sequences)]
