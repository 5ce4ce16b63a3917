"""Plots of fitted models. Each takes `ax`, or makes a figure, and returns the axes.

They need the "plot" extra.
"""

from .future import forecast, totals
from .sources import excitation, network, ranking
from .subjects import graph, identities
from .timing import convergence, intensity, kernel, part, qq

__all__ = [
    "convergence",
    "excitation",
    "forecast",
    "graph",
    "identities",
    "intensity",
    "kernel",
    "network",
    "part",
    "qq",
    "ranking",
    "totals",
]
