"""Plots of the kinds of subject, and of their communities."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._types import Floats, Ints
from ..data.graph import Graph
from ..data.labels import locate
from ..estimator.wording import as_percent
from ..harmless.mixture_model import MixtureModel
from ..intensity.layout import Parameters
from .style import axes, legible_rate, palette, plain_numbers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_NODES = 500
_MAX_DOTS = 4000


def identities(model: MixtureModel, *, ax: Axes | None = None) -> Axes:
    """Subjects by their own baseline and excitation, in the colour of their segment.

    A segment holds the subjects whose likeliest identity is the same. Its number marks its middle.
    The typical delay replaces the excitation if it tells the segments apart much better.

    Parameters
    ----------
    model : Harmless
        A fitted model.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    ax, subjects = axes(ax), model.process_.subjects
    segment, own = subjects.responsibility.argmax(axis=1), Parameters.of(subjects.parameters)
    (factor, per), colours = legible_rate(model.unit_), palette(len(model.baseline_))
    x, y = factor * own.baseline, own.excitation.sum(axis=1)
    weights = own.excitation + 1e-12
    log_delay = -np.average(np.log(factor * own.decay), axis=1, weights=weights)
    by_delay = y.mean() > 0.05 and _separation(log_delay, segment) > _separation(y, segment) + 0.2
    y = np.exp(log_delay) if by_delay else y
    sizes = np.bincount(segment, minlength=len(colours))
    # Large segments are thinned and drawn first, so that they hide no small one.
    kept = np.random.default_rng(0).random(len(x)) * sizes[segment] < _MAX_DOTS / len(sizes)
    shown = np.flatnonzero(kept)[np.argsort(-sizes[segment[kept]], kind="stable")]
    ax.scatter(x[shown], y[shown], c=colours[segment[shown]], s=10, alpha=0.5, linewidths=0)
    for k in np.flatnonzero(sizes):
        middle = float(np.median(x[segment == k])), float(np.median(y[segment == k]))
        label = f"segment {k}: {as_percent(sizes[k] / len(x))}"
        ax.plot(*middle, "o", color=colours[k], ms=13, markeredgecolor="white", label=label)
        ax.annotate(str(k), middle, color="white", ha="center", va="center_baseline", weight="bold")
    ax.set(xscale="log", xlabel=f"baseline: unprompted events {per}", title="Subjects by segment")
    if by_delay:
        unit = f" ({per.removeprefix('per ')}s)" if model.unit_ else ""
        ax.set(yscale="log", ylabel=f"typical delay of the events set off{unit}")
        ax.set_ylim(top=y.max() * (y.max() / y.min()) ** 0.3)
    else:
        top = max(y.max(), 0.1)
        ax.set(ylabel="excitation: events set off by each", ylim=(-0.05 * top, 1.3 * top))
    plain_numbers(ax.yaxis)
    ax.legend(frameon=False, fontsize="small", ncols=2, loc="upper left", markerscale=0.7)
    plain_numbers(ax.xaxis)
    return ax


def graph(
    model: MixtureModel, graph: Any, *, membership: Floats | None = None, ax: Axes | None = None
) -> Axes:
    """The graph, or its 500 best-linked nodes, in a blend of their communities' colours.

    Parameters
    ----------
    model : Harmless
        Fitted with a graph.
    graph : Graph
        The graph, in any form that `fit` takes.
    membership : array, optional
        Replaces the model's; it has a row for each node of the graph.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    ax, communities = axes(ax, (6.4, 5.4)), model.process_.communities
    if communities is None:
        raise ValueError("the model was fitted without a graph")
    links = Graph.of(graph, model.process_.subjects.labels)
    if membership is None:
        known = locate(communities.nodes, links.nodes)
        membership = np.where(
            known[:, None] >= 0, communities.membership[known], 1 / len(communities.block)
        )
    tail, head = links.ordered_pairs()
    kept = np.sort(
        np.argsort(-np.bincount(np.r_[tail, head], minlength=len(links.nodes)), kind="stable")[
            :_MAX_NODES
        ]
    )
    inside = np.isin(tail, kept) & np.isin(head, kept)
    tail, head = np.searchsorted(kept, tail[inside]), np.searchsorted(kept, head[inside])
    place = _layout(len(kept), tail, head)
    segments = np.c_[place[tail], place[head], np.full(len(tail), np.nan)].ravel()
    ax.plot(
        segments.real,
        segments.imag,
        color="grey",
        linewidth=0.4,
        alpha=min(0.6, 20 / np.sqrt(len(tail) + 1)),
        zorder=1,
    )
    own_colours = palette(max(membership.shape[1], 8))[::-1][
        : membership.shape[1]
    ]  # not the segments'
    colours = np.clip(membership[kept] @ own_colours, 0, 1)
    for k, colour in enumerate(own_colours[:8]):
        ax.plot([], [], "o", color=colour, label=f"community {k}")
    ax.legend(frameon=False, fontsize="small", ncols=3, loc="upper center", bbox_to_anchor=(0.5, 0))
    ax.scatter(
        place.real,
        place.imag,
        c=colours,
        s=np.clip(3000 / len(kept), 14, 50),
        edgecolors="white",
        linewidths=0.3,
        zorder=2,
    )
    ax.set_title(
        "Communities" + f" of the {len(kept)} best-linked nodes" * (len(kept) < len(links.nodes))
    )
    ax.set_axis_off()
    return ax


def _separation(values: Floats, segment: Ints) -> float:
    """The share of the variance that lies between the segments."""
    means = np.bincount(segment, values) / np.maximum(np.bincount(segment), 1)
    return float(means[segment].var() / (values.var() + 1e-12))


def _layout(count: int, tail: Any, head: Any) -> Any:
    """Fruchterman and Reingold's springs, with places as complex numbers."""
    place = np.random.default_rng(0).normal(size=(count, 2)) @ [1, 1j] * np.sqrt(count) / 2
    for heat in np.geomspace(np.sqrt(count) / 4, 0.01, 120):
        apart = place[:, None] - place
        force = (apart / (apart.real**2 + apart.imag**2 + 1e-6)).sum(axis=1) - 0.5 * place
        pull = apart[tail, head] * np.abs(apart[tail, head]) * min(0.5, count / (len(tail) + 1))
        np.add.at(force, head, pull)
        np.subtract.at(force, tail, pull)
        place += force * np.minimum(1, heat / (np.abs(force) + 1e-12))
    return place
