"""Clusterings that depend on no label and hardly any seed, from which fits start."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._types import Floats, Ints
from ..data.graph import Graph
from ..optimize.runtime import single_threaded_blas

_KMEANS_ROWS = 50_000


def split_clusters(rows: Floats, count: int) -> Floats:
    """The centres of `count` clusters of the rows."""
    centres = rows.mean(axis=0, keepdims=True)
    while len(centres) < count:  # halve the cluster that is longest along some axis
        nearest = _nearest(rows, centres)
        gaps = [rows[nearest == k] - centres[k] for k in range(len(centres))]
        axes = [np.linalg.eigh(gap.T @ gap) for gap in gaps]
        widest = int(np.argmax([values[-1] for values, _ in axes]))
        values, vectors = axes[widest]
        direction = vectors[:, -1] * np.copysign(1, vectors[0, -1])
        offset = direction * (0.01 + np.sqrt(max(values[-1], 0) / max(len(gaps[widest]), 1)))
        centres = np.vstack([centres, centres[widest] + offset])
        centres[widest] -= offset
        centres = _kmeans(rows, centres)
    return centres


def spectral_memberships(graph: Graph, count: int, rng: np.random.Generator) -> Floats:
    """Regularised spectral clustering, softened so that a node can still change community."""
    n_nodes = len(graph.nodes)
    if count == 1:
        return np.ones((n_nodes, 1))
    embedding = _embed(graph, min(count, n_nodes), rng)
    length = np.linalg.norm(embedding, axis=1, keepdims=True)
    placed = length[:, 0] > 1e-5 * length.max()
    rows = np.flatnonzero(placed)
    rows = rows[:: 1 + len(rows) // _KMEANS_ROWS]
    # Seeds as in a pivoted QR: each is the row least explained by those before.
    residual, seeds = embedding[rows].astype(float), []
    for _ in range(embedding.shape[1]):
        seeds.append(rows[pivot := np.argmax(np.square(residual).sum(axis=1))])
        axis = residual[pivot] / (np.linalg.norm(residual[pivot]) + 1e-300)
        residual -= np.outer(residual @ axis, axis)
    embedding /= np.maximum(length, 1e-30)
    nearest = _nearest(embedding, _kmeans(embedding[rows], embedding[seeds]))
    membership = np.full((n_nodes, count), 0.2 / count)
    membership[np.arange(n_nodes), nearest] += 0.8
    membership[~placed] = 1 / count
    return membership


def _embed(graph: Graph, count: int, rng: np.random.Generator) -> Floats:
    """The leading eigenvectors, by magnitude, of the degree-normalised adjacency."""
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import LinearOperator, eigsh

    n_nodes = len(graph.nodes)
    large = n_nodes > 100_000  # there a rough answer must do; the sweeps refine it
    dtype = np.float32 if large else np.float64
    sides = [side for side in (graph.outgoing, graph.incoming) if side is not None]
    ones = np.ones(len(graph.outgoing.neighbours), dtype)
    index_type = np.int32 if len(ones) < 2**31 else np.int64
    matrices = [
        csr_array((ones, side.neighbours, side.offsets.astype(index_type)), (n_nodes, n_nodes))
        for side in sides
    ]
    degree = np.sum([np.diff(side.offsets) for side in sides], axis=0)
    scale = ((degree + degree.mean()) ** -0.5).astype(dtype)
    if n_nodes <= max(200, 4 * count):
        values, vectors = np.linalg.eigh(
            scale[:, None] * sum(m.toarray() for m in matrices) * scale
        )
        return vectors[:, np.argsort(-np.abs(values + 1e-9))[:count]]

    def multiply(x: Floats) -> Any:
        scaled = scale * x
        # The shift breaks the tie between the twin eigenvalues of a bipartite graph.
        return scale * sum(matrix @ scaled for matrix in matrices) + dtype(1e-3) * x

    with single_threaded_blas():
        return eigsh(
            LinearOperator((n_nodes, n_nodes), multiply, dtype=dtype),
            count,
            v0=rng.standard_normal(n_nodes).astype(dtype),
            ncv=2 * count + (6 if large else 20),
            tol=0.02 if large else 1e-7,
        )[1]


def _nearest(rows: Floats, centres: Floats) -> Ints:
    return np.argmax(rows @ centres.T - np.square(centres).sum(axis=1) / 2, axis=1)


def _kmeans(rows: Floats, centres: Floats) -> Floats:
    """SciPy's takes 150 ms to import, a third of a typical fit, and warns of an empty cluster."""
    for _ in range(20):
        nearest = _nearest(rows, centres)
        counts = np.bincount(nearest, minlength=len(centres))[:, None]
        sums = np.stack([np.bincount(nearest, column, len(centres)) for column in rows.T], axis=1)
        moved = np.where(counts > 0, sums / np.maximum(counts, 1), centres)
        if np.array_equal(moved, centres):
            break
        centres = moved
    return centres
