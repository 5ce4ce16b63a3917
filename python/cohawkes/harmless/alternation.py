"""The outer loop of every fit of identities: the graph alone, growing batches, then all jointly.

A batch is fitted to the end and then grows fourfold. So there is no step size, and the last
passes, over all the data, measure convergence.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._options import draw_seed
from .._types import Floats, Ints
from ..data.events import Events
from ..estimator.summary import FitReport
from ..io.archive import Record
from ..optimize.checkpoint import Checkpoint
from ..optimize.runtime import Progress
from .learner import Learner, S, State, Step
from .network import Network
from .recipe import Recipe

# The first mini-batch holds this many subjects, and more where there are many identities.
_AUTO_BATCH, _AUTO_BATCH_PER_IDENTITY = 4096, 512
GROWTH = 4
_SWEEPS_PER_ROUND = 10


@dataclass
class _Position(Record):
    """How far a fit has come. `history` holds the objective on all the data."""

    n_sweeps: int = 0
    started: bool = False
    n_batches: int = 0
    n_iter: int = 0
    graph_gain: float = np.inf
    history: list[float] = field(default_factory=list)


class Alternation:
    """Alternates a learner's steps with the graph's sweeps, and keeps the checkpoint."""

    def __init__(
        self,
        recipe: Recipe,
        events: Events,
        graph: Any,
        checkpoint: str | os.PathLike[str] | None,
        progress: Progress,
    ) -> None:
        # The fit is repeatable by default; a seed only picks the batches and the spectral start.
        seed = recipe.random_state or 0
        seed = draw_seed(seed) if isinstance(seed, np.random.RandomState) else seed
        batch_rng, spectral_rng, pair_rng = np.random.default_rng(seed).spawn(3)
        self.recipe, self._progress = recipe, progress
        self.batches = _growing_batches(recipe, events.n_sequences, batch_rng)
        self.network = Network(recipe, events, graph)
        self._checkpoint = Checkpoint(checkpoint, lambda: self._fingerprint(events))
        self._saved = self._checkpoint.load() or {}
        self._at = _Position.from_plain(self._saved.get("position", {}))
        self.network.start(spectral_rng, pair_rng, self._saved.get("graph"))

    def run(self, learner: Learner[S], start: Callable[[], S]) -> tuple[Step[S], FitReport]:
        """Fit from the checkpoint, or else from `start()`, which may call `converge`."""
        at = self._at
        if at.started:
            state = learner.restore(self._saved["state"])
        else:
            self._fit_graph_alone()
            state, at.started = start(), True
        for index in self.batches[at.n_batches : -1]:
            state = self.converge(learner, state, index, trial=False).state
            at.n_batches += 1
        return self._fit_jointly(learner, state)

    def converge(
        self,
        learner: Learner[S],
        state: S,
        index: Ints,
        weights: Floats | None = None,
        *,
        trial: bool = True,
    ) -> Step[S]:
        """Fit some subjects with the graph held still. The steps of a trial are not counted."""
        at, batch = _Position() if trial else self._at, learner.batch(index)
        weights = self.network.weights()[:, index] if weights is None else weights
        tolerance = self.recipe.tol * batch.n_scored
        step = learner.evaluate(state, batch, weights)
        # Half the iterations are kept for all the data.
        while not step.is_final(tolerance) and at.n_iter < self.recipe.max_iter // 2:
            step = learner.improve(step, batch, weights, tolerance)
            at.n_iter += 1
            self._save(step.state)
            self._progress.step(f"{len(index):,} subjects, gain {step.gain / batch.n_scored:.1e}")
        return step

    def _fit_jointly(self, learner: Learner[S], state: S) -> tuple[Step[S], FitReport]:
        at, network, tol = self._at, self.network, self.recipe.tol
        batch, weights = learner.batch(self.batches[-1]), network.weights()
        tolerance = tol * batch.n_scored
        step = learner.evaluate(state, batch, weights)
        while True:
            at.history.append(step.objective + network.bound)
            finished = step.is_final(tolerance) and at.graph_gain <= tol
            if finished or at.n_iter >= self.recipe.max_iter:
                return step, self._report(step, batch.n_scored, finished)
            if at.graph_gain > tol and self.recipe.joint:
                at.graph_gain = network.sweep(step, _SWEEPS_PER_ROUND, tol)
                weights = network.weights()
                step = learner.evaluate(step.state, batch, weights)
            if not step.is_final(tolerance):
                step = learner.improve(step, batch, weights, tolerance)
            at.n_iter += 1
            self._save(step.state)
            self._progress.step(f"all subjects, gain {step.gain / batch.n_scored:.1e}")

    def _fit_graph_alone(self) -> None:
        at, tol = self._at, self.recipe.tol
        if self.network.graph is None:
            at.graph_gain = 0.0
            return
        while at.graph_gain > tol and at.n_sweeps < self.recipe.max_iter:
            at.graph_gain = self.network.sweep(None, 1, tol)
            at.n_sweeps += 1
            self._save(None)
            self._progress.step(f"graph, gain {at.graph_gain:.1e}")
        if self.recipe.joint:
            at.graph_gain = np.inf  # it has yet to hear of the sequences

    def _report(self, step: Step[S], n_scored: int, finished: bool) -> FitReport:
        optimality = max(step.gain / n_scored, self._at.graph_gain)
        converged = optimality <= self.recipe.tol
        reason = step.stall if finished else "it reached max_iter; raise that"
        return FitReport(
            converged=converged,
            optimality=optimality,
            tolerance=self.recipe.tol,
            n_iter=self._at.n_iter,
            history=np.array(self._at.history),
            log_likelihood=step.log_likelihood,
            notes=self.network.notes(),
            reason="a further step would gain less than tol" if converged else reason,
            stalled=finished and not converged,
        )

    def _save(self, state: State | None) -> None:
        self._checkpoint.offer(
            lambda: {
                "position": self._at.to_plain(),
                "graph": self.network.blockmodel and self.network.blockmodel.state,
                "state": state and state.to_plain(),
            }
        )

    def _fingerprint(self, events: Events) -> Iterator[Any]:
        # max_iter is left out, so that a fit that ran out of iterations can go on.
        recipe, graph = self.recipe, self.network.graph
        yield replace(recipe, adaptation=recipe.adaptation(None), max_iter=0, progress=None)  # type: ignore[arg-type]
        yield from (events.time, events.offsets, events.packed.first, events.start, events.end)
        yield from events.received or ()
        for table in (events.covariates, events.calendar):
            yield None if table is None else table.to_csv()
        if graph is not None:
            yield from (self.network.node, graph.directed)
            yield from (graph.outgoing.offsets, graph.outgoing.neighbours)


def _growing_batches(recipe: Recipe, n_sequences: int, rng: np.random.Generator) -> list[Ints]:
    """Nested random subsets that end with all the sequences."""
    size = recipe.batch_size
    if isinstance(size, str):
        size = max(_AUTO_BATCH, _AUTO_BATCH_PER_IDENTITY * recipe.n_identities)
        size = size if n_sequences > 3 * size else None
    batches: list[Ints] = []
    if size is not None and size < n_sequences:
        order = rng.permutation(n_sequences)
        while not batches or GROWTH * size <= n_sequences:
            batches.append(np.sort(order[:size]))
            size *= GROWTH
    return [*batches, np.arange(n_sequences)]
