"""The HARMLESS paper's own inference for the graph: updates 5, 7, 8, 11 and 12.

Pairs are ordered, so an undirected edge counts twice. Update 6 is the E step in `em.py`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from .. import backend
from .._types import Floats, Ints
from ..data.graph import Graph
from .blockmodel import Blockmodel

_EDGE = 1e-12  # keeps log B and log(1 - B) finite


class _Batch(NamedTuple):
    nodes: Ints
    partners: Ints  # the other ends of its non-edges: all nodes, or a sample
    edges: Ints  # those with an end among the nodes


class MeanFieldBlockmodel(Blockmodel):
    """With `batch_size`, the stochastic form.

    There each batch of nodes is updated in turn, from its edges and from its non-edges with
    `batch_size` sampled partners, reweighted to their full number. Batches keep their samples,
    so the updates settle and need no step size.
    """

    # The 2 N counts from non-edges hold a node in place, so after a few sweeps it only creeps.
    tolerance_ratio = 1000.0

    def __init__(
        self,
        graph: Graph,
        membership: Floats,
        alpha: float,
        batch_size: int | None,
        rng: np.random.Generator,
    ) -> None:
        self.graph = graph
        n_nodes, size = membership.shape
        self.tail, self.head = graph.ordered_pairs()
        self.n_unlinked = [
            n_nodes - 1 - np.bincount(end, minlength=n_nodes) for end in (self.tail, self.head)
        ]
        self.batches = self._make_batches(batch_size or n_nodes, rng)
        self.alpha = np.full(size, alpha)
        self.beta = self.alpha + (2 * n_nodes - 1) * membership
        self.psi = membership[self.head]
        linked, total = membership[self.tail].T @ self.psi, membership.sum(axis=0)
        self._update_block(linked, np.outer(total, total) - membership.T @ membership - linked)
        self.counts = np.zeros_like(self.beta)
        self._visit(None)

    @property
    def state(self) -> tuple[Any, ...]:
        pairs = self.psi, self.counts, self.linked, self.unlinked
        return self.beta, self.alpha, self.block, self.bound, pairs

    @state.setter
    def state(self, saved: tuple[Any, ...]) -> None:
        self.beta, self.alpha, self.block, self.bound, pairs = saved
        self.psi, self.counts, self.linked, self.unlinked = pairs

    @property
    def membership(self) -> Floats:  # type: ignore[override]
        return self.beta / self.beta.sum(axis=1, keepdims=True)

    def weights(self) -> Floats:
        return np.exp(_expected_log(self.beta))

    def sweep(self, affinity: Floats | None) -> float:
        joint = self.weights() * (0 if affinity is None else affinity)
        gamma = joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)
        before = self.bound + (gamma * _expected_log(self.beta)).sum()
        self._update_block(self.linked, self.unlinked)
        if len(self.batches) == 1:
            self.beta = self.alpha + gamma + self.counts
        self._update_alpha()
        self._visit(gamma if len(self.batches) > 1 else None)
        return abs(self.bound + (gamma * _expected_log(self.beta)).sum() - before) / len(self.tail)

    def _visit(self, gamma: Floats | None) -> None:
        """Solve the pairs of each batch; with `gamma`, update its beta at once."""
        expected_log = _expected_log(self.beta)
        self.linked, self.unlinked = np.zeros((2, *self.block.shape))
        self.bound = 0.0
        for batch in self.batches:
            self.counts[batch.nodes] = self._edges(batch, expected_log) + self._non_edges(
                batch, expected_log
            )
            if gamma is not None:
                beta = self.alpha + gamma[batch.nodes] + self.counts[batch.nodes]
                self.beta[batch.nodes], moved = beta, _expected_log(beta)
                self.bound += (self.counts[batch.nodes] * (moved - expected_log[batch.nodes])).sum()
                expected_log[batch.nodes] = moved
        self.bound += _dirichlet_term(self.alpha, expected_log) - _dirichlet_term(
            self.beta, expected_log
        )

    def _edges(self, batch: _Batch, expected_log: Floats) -> Floats:
        tail, head = self.tail[batch.edges], self.head[batch.edges]
        phi, psi, bound = backend.edge_pairs(
            tail, head, expected_log, np.log(self.block), self.psi[batch.edges]
        )
        self.psi[batch.edges] = psi
        sent = np.isin(tail, batch.nodes, kind="table")  # so that each edge is summed once
        self.linked += phi[sent].T @ psi[sent]
        self.bound += bound[sent].sum()
        ends, shares = np.concatenate([tail, head]), np.concatenate([phi, psi])
        return np.stack(
            [np.bincount(ends, x, len(self.beta))[batch.nodes] for x in shares.T], axis=1
        )

    def _non_edges(self, batch: _Batch, expected_log: Floats) -> Floats:
        graph, log_block = self.graph.outgoing, np.log1p(-self.block)
        nodes, partners = batch.nodes, batch.partners
        sent, received, pairs, bound = backend.non_edge_pairs(
            graph, nodes, partners, expected_log, log_block
        )
        if len(self.batches) > 1:
            received = backend.non_edge_pairs(graph, partners, nodes, expected_log, log_block)[1]
        weight = self.n_unlinked[0][nodes].sum() / max(pairs.sum(), 1e-300)
        self.unlinked += weight * pairs
        self.bound += weight * bound
        counts = np.zeros_like(sent)
        for sums, number in zip((sent, received), self.n_unlinked, strict=True):
            counts += sums * (number[nodes] / np.maximum(sums.sum(axis=1), 1e-300))[:, None]
        return counts

    def _update_block(self, linked: Floats, unlinked: Floats) -> None:
        self.block = np.clip(linked / np.maximum(linked + unlinked, 1e-300), _EDGE, 1 - _EDGE)

    def _update_alpha(self) -> None:
        """Equation 11, its step halved until alpha stays positive and the ELBO does not fall."""
        expected_log, alpha = _expected_log(self.beta), self.alpha
        slope = expected_log.mean(axis=0) - _expected_log(alpha)
        step, before = 1 / polygamma(1, alpha).max(), _dirichlet_term(alpha, expected_log)
        for _ in range(50):
            trial, step = alpha + step * slope, step / 2
            if (trial > 0).all() and _dirichlet_term(trial, expected_log) >= before:
                self.alpha = trial
                return

    def _make_batches(self, size: int, rng: np.random.Generator) -> list[_Batch]:
        n_nodes = len(self.graph.nodes)
        if size >= n_nodes:
            return [_Batch(np.arange(n_nodes), np.arange(n_nodes), np.arange(len(self.tail)))]
        group = rng.permutation(n_nodes) % -(-n_nodes // size)
        tail_group, head_group = group[self.tail], group[self.head]
        return [
            _Batch(
                np.flatnonzero(group == g),
                np.sort(rng.choice(n_nodes, min(max(size, 64), n_nodes), replace=False)),
                np.flatnonzero((tail_group == g) | (head_group == g)),
            )
            for g in range(group.max() + 1)
        ]


def _expected_log(concentration: Floats) -> Floats:
    return digamma(concentration) - digamma(concentration.sum(axis=-1, keepdims=True))


def _dirichlet_term(concentration: Floats, expected_log: Floats) -> float:
    """The expected log-density of a Dirichlet, summed over the nodes."""
    normaliser = gammaln(concentration.sum(axis=-1)) - gammaln(concentration).sum(axis=-1)
    return float((normaliser + ((concentration - 1) * expected_log).sum(axis=-1)).sum())
