"""The graph's side of a fit. It carries communities to the sequences, and their evidence back."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._types import Floats
from ..data.events import Events
from ..data.graph import Graph
from ..data.labels import locate, show
from .blockmodel import Blockmodel, CollapsedBlockmodel
from .clustering import spectral_memberships
from .identities import Communities, Subjects
from .learner import Step
from .recipe import Recipe

# Mean-field inference visits every pair of nodes up to this many, and samples them beyond.
_AUTO_PAIR_NODES, _AUTO_PAIR_BATCH = 2_000, 256


class Network:
    """`node` is each sequence's position in the graph, or -1. No graph is one community."""

    graph: Graph | None = None
    blockmodel: Blockmodel | None = None

    def __init__(self, recipe: Recipe, events: Events, given: Any) -> None:
        self._recipe, self._labels = recipe, events.sequences
        self.node = np.full(events.n_sequences, -1)
        if given is not None and recipe.n_communities:
            self.graph = graph = Graph.of(given, events.sequences)
            if not graph.n_links:
                raise ValueError(
                    "graph has no edge between two different nodes; fit without a graph"
                )
            self.node = locate(graph.nodes, events.sequences)
            if (self.node < 0).all():
                raise ValueError(
                    f"graph shares no label with the events: its first node is "
                    f"{show(graph.nodes[0])}, and the first sequence is {show(events.sequences[0])}"
                )
        self._inside = np.flatnonzero(self.node >= 0)

    def start(
        self, spectral_rng: np.random.Generator, pair_rng: np.random.Generator, saved: Any
    ) -> None:
        """Make the blockmodel, from a spectral clustering or from a checkpoint's state."""
        if (graph := self.graph) is None:
            return
        recipe, n_nodes = self._recipe, len(graph.nodes)
        count, size = recipe.n_communities or 1, recipe.batch_size
        start = (
            np.full((n_nodes, count), 1 / count)
            if saved
            else spectral_memberships(graph, count, spectral_rng)
        )
        if recipe.inference == "collapsed":
            self.blockmodel = CollapsedBlockmodel(
                graph, start, recipe.alpha, recipe.degree_corrected
            )
        else:
            from .mean_field import MeanFieldBlockmodel

            if isinstance(size, str):
                size = _AUTO_PAIR_BATCH if n_nodes > _AUTO_PAIR_NODES else None
            self.blockmodel = MeanFieldBlockmodel(graph, start, recipe.alpha, size, pair_rng)
        if saved:
            self.blockmodel.state = saved

    @property
    def shared(self) -> bool:
        """Whether community k is identity k, so that the table between them is fixed."""
        return self.graph is not None and self._recipe.coupling == "shared"

    @property
    def bound(self) -> float:
        """The graph's part of the objective."""
        return self.blockmodel.bound if self.blockmodel else 0.0

    def weights(self) -> Floats:
        """(communities, sequences): what the graph says of each subject."""
        if self.blockmodel is None:
            return np.ones((1, len(self.node)))
        return self._by_sequence(self.blockmodel.weights()).T

    def sweep(self, step: Step[Any] | None, at_most: int, tol: float) -> float:
        """Update the communities, given what `step` says of every sequence; returns the last gain.

        The gain is scaled so that `tol` applies to it as it does to the identities'.
        """
        blockmodel, affinity = self.blockmodel, None
        assert blockmodel is not None
        if step is not None:
            affinity = np.zeros(blockmodel.membership.shape)
            by_sequence = step.likelihood.T @ step.state.table.T
            affinity[self.node[self._inside]] = by_sequence[self._inside]
        for _ in range(at_most):
            if (gain := blockmodel.sweep(affinity) / blockmodel.tolerance_ratio) <= tol:
                break
        return gain

    def assign(
        self, table: Floats, likelihood: Floats, parameters: Floats
    ) -> tuple[Floats, Communities | None, Subjects]:
        """The fields of a `MixtureProcess`, from a last step and each subject's own parameters."""
        weights, blockmodel, communities = self.weights(), self.blockmodel, None
        responsibility = _normalised((weights.T @ table) * likelihood.T)
        if blockmodel is None or self.graph is None:
            membership = _normalised(self._recipe.alpha + responsibility)
        else:
            membership = self._by_sequence(blockmodel.membership)
            by_node = _normalised(blockmodel.weights())
            communities = Communities(
                self.graph.nodes, blockmodel.membership, by_node, blockmodel.block, table
            )
        subjects = Subjects(self._labels, membership, responsibility, parameters)
        return _normalised(weights.mean(axis=1) @ table), communities, subjects

    def notes(self) -> tuple[str, ...]:
        """For the summary."""
        if self.graph is None:
            return ()
        size = (
            f"Graph: {len(self.graph.nodes):,} nodes and {self.graph.n_links:,} links; "
            f"{len(self._inside):,} of the sequences are in it."
        )
        if self._recipe.inference == "collapsed":
            return (size,)
        return size, "Mean-field memberships stay near their spectral start on a sparse graph."

    def _by_sequence(self, by_node: Floats) -> Floats:
        """A subject outside the graph takes the mean of those inside."""
        rows = by_node.take(self.node, axis=0)
        if len(self._inside) < len(self.node):
            rows[self.node < 0] = rows[self._inside].mean(axis=0)
        return rows


def _normalised(rows: Floats) -> Floats:
    return rows / (rows @ np.ones(rows.shape[-1]))[..., None]
