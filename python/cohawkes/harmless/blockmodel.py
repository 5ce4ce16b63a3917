"""The mixed-membership blockmodel, with its pair indicators summed out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .. import backend
from .._types import Floats
from ..data.graph import Graph


class Blockmodel(ABC):
    """Communities of a graph. Arrays have a row for each node and a column for each community."""

    block: Floats
    membership: Floats
    # The graph's part of the objective, where there is one.
    bound = 0.0
    # The graph's tolerance over the identities': memberships settle far more slowly, and late
    # sweeps hardly move a prediction.
    tolerance_ratio = 100.0

    @property
    @abstractmethod
    def state(self) -> tuple[Any, ...]:
        """All that sweeps change, for a checkpoint."""

    @state.setter
    @abstractmethod
    def state(self, saved: tuple[Any, ...]) -> None: ...

    @abstractmethod
    def weights(self) -> Floats:
        """What the graph says of each node's community, as the prior of its sequence."""

    @abstractmethod
    def sweep(self, affinity: Floats | None) -> float:
        """Update every node, then the block matrix; returns the gain in nats per edge.

        `affinity` is the likelihood of each node's sequence in each community, up to a factor,
        and 0 for a node without one.
        """


class CollapsedBlockmodel(Blockmodel):
    """The node updates are derived in cpp/graph/collapsed.hpp."""

    def __init__(
        self, graph: Graph, membership: Floats, alpha: float, degree_corrected: bool
    ) -> None:
        self.graph, self.alpha, self.degree_corrected = graph, alpha, degree_corrected
        self.own = self.membership = membership
        sent, received = (
            self._activity(side or graph.outgoing) * membership
            for side in (graph.outgoing, graph.incoming)
        )
        self.total = np.array([np.einsum("nk->k", sent), np.einsum("nk->k", received)])
        # Under a flat block matrix, one sweep counts the edges between the starting communities.
        self.block = np.full((membership.shape[1],) * 2, 0.5)
        self._update_block(self._sweep(None)[2], sent.T @ received)

    @property
    def state(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.own, self.membership, self.block, self.total

    @state.setter
    def state(self, saved: tuple[Any, ...]) -> None:
        self.own, self.membership, self.block, self.total = saved

    def weights(self) -> Floats:
        return self.own

    def sweep(self, affinity: Floats | None) -> float:
        self.own, self.membership, edges, self_pairs, self.total, gain = self._sweep(affinity)
        self._update_block(edges, self_pairs)
        return gain / self.graph.n_links

    def _activity(self, side: backend.Adjacency) -> Floats | float:
        degree = np.diff(side.offsets)[:, None]
        return degree / degree.mean() if self.degree_corrected else 1.0

    def _sweep(
        self, affinity: Floats | None
    ) -> tuple[Floats, Floats, Floats, Floats, Floats, float]:
        sides = (self.graph.outgoing, self.graph.incoming)
        return backend.collapsed_sweep(
            *sides, *self.state, self.alpha, self.degree_corrected, affinity
        )

    def _update_block(self, edges: Floats, self_pairs: Floats) -> None:
        if not self.graph.directed:
            edges = (edges + edges.T) / 2
        pairs = np.outer(*self.total) - self_pairs
        self.block = np.minimum((edges + 1e-9) / np.maximum(pairs, 1e-9), 1.0)
