"""Who is linked to whom."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .. import backend
from .._types import Column, Ints, Labels
from .labels import as_column, check_lengths, encode_together


class Graph:
    """Edges between labelled nodes, matched to sequences by label.

    Repeated edges count once, and self-loops are ignored by the models.

    Parameters
    ----------
    source, target : columns of labels
        The two ends of each edge.
    directed : bool
        Whether an edge runs only from its source to its target.
    nodes : column of labels, optional
        Further nodes, known to have no edges.

    Attributes
    ----------
    nodes : array
        The sorted labels.

    Examples
    --------
    >>> import cohawkes as ch
    >>> ch.Graph(["ann", "bob"], ["bob", "cy"])
    <Graph: 3 nodes, 2 undirected edges>
    """

    def __init__(
        self, source: Column, target: Column, directed: bool = False, nodes: Column | None = None
    ) -> None:
        columns = {"source": as_column("source", source), "target": as_column("target", target)}
        check_lengths(**columns)
        if nodes is not None:
            columns["nodes"] = as_column("nodes", nodes)
        self.nodes, (self._tail, self._head, *_) = encode_together(**columns)
        self.directed = bool(directed)

    @classmethod
    def of(cls, graph: Any, sequences: Labels) -> Graph:
        """Any form of graph that `Harmless.fit` takes; a matrix is in the order of `sequences`.

        :meta private:
        """
        if isinstance(graph, Graph):
            return graph
        if hasattr(graph, "is_directed"):
            edges = list(graph.edges())
            tails, heads = ([edge[side] for edge in edges] for side in (0, 1))
            return cls(tails, heads, graph.is_directed(), list(graph.nodes))
        if hasattr(graph, "tocoo"):
            if graph.shape != (len(sequences),) * 2:
                raise ValueError(
                    f"graph has shape {graph.shape}, but there are {len(sequences)} sequences; a "
                    "matrix needs a row and a column for each, in the order of events.sequences"
                )
            linked = graph.tocsr() != 0
            tail, head = linked.nonzero()
            return cls(sequences[tail], sequences[head], (linked != linked.T).nnz > 0, sequences)
        if hasattr(graph, "columns") and len(graph.columns) == 2:
            return cls(*(graph[name] for name in graph.columns))
        if isinstance(graph, np.ndarray) and graph.ndim == 2 and graph.shape[1] == 2 < len(graph):
            return cls(*graph.T)
        if isinstance(graph, tuple | list | set | np.ndarray):
            if _is_pair_of_columns(graph):
                return cls(*graph)
            if all(
                isinstance(edge, tuple | list | np.ndarray) and len(edge) == 2 for edge in graph
            ):
                return cls([edge[0] for edge in graph], [edge[1] for edge in graph])
        raise TypeError(
            "graph must be a pair of label columns (source, target), a cohawkes.Graph, a SciPy "
            f"sparse matrix or a NetworkX graph, not this {type(graph).__name__}"
        )

    @cached_property
    def outgoing(self) -> backend.Adjacency:
        """Each node's neighbours, as the core takes them."""
        return backend.Adjacency(len(self.nodes), self._tail, self._head, not self.directed)

    @cached_property
    def incoming(self) -> backend.Adjacency | None:
        """None where the graph is undirected."""
        if not self.directed:
            return None
        return backend.Adjacency(len(self.nodes), self._head, self._tail, False)

    @property
    def n_links(self) -> int:
        """Distinct edges between different nodes."""
        return len(self.outgoing.neighbours) // (1 if self.directed else 2)

    @property
    def n_self_loops(self) -> int:
        """Nodes that have an edge to themselves."""
        return len(np.unique(self._tail[self._tail == self._head]))

    @property
    def n_edges(self) -> int:
        """Distinct edges, self-loops included."""
        return self.n_links + self.n_self_loops

    def ordered_pairs(self) -> tuple[Ints, Ints]:
        """The positions in `nodes` of each link's ends; an undirected one appears both ways.

        :meta private:
        """
        degree = np.diff(self.outgoing.offsets)
        return np.repeat(np.arange(len(degree), dtype=np.int32), degree), self.outgoing.neighbours

    def to_frame(self) -> pd.DataFrame:
        """The links as a table, with one row for each.

        Returns
        -------
        pandas.DataFrame
            The columns source and target, without self-loops.
        """
        tail, head = self.ordered_pairs()
        once = slice(None) if self.directed else tail < head
        return pd.DataFrame({"source": self.nodes[tail[once]], "target": self.nodes[head[once]]})

    def __repr__(self) -> str:
        kind = "directed" if self.directed else "undirected"
        return f"<Graph: {len(self.nodes):,} nodes, {self.n_edges:,} {kind} edges>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("nodes", "directed", "_tail", "_head")}


def _is_pair_of_columns(graph: Any) -> bool:
    """Two short rows could be two edges too: a tuple holds columns, and a list of tuples edges."""
    if len(graph) != 2 or isinstance(graph, set):
        return False
    lengths = {len(part) for part in graph if isinstance(part, tuple | list | np.ndarray)}
    tuples = all(isinstance(part, tuple) for part in graph)
    if isinstance(graph, list) and tuples and lengths == {2}:
        return False
    if (lengths == {2} and (tuples or not isinstance(graph, tuple))) or (
        lengths == {3} and tuples and isinstance(graph, list)
    ):
        raise ValueError(
            f"graph={graph!r} may be two edges, or a column of sources and one of targets; "
            "pass cohawkes.Graph(source, target)"
        )
    return True
