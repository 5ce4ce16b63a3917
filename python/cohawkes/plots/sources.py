"""Plots of who leads whom."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..cascades.estimator import CascadeEstimator
from .style import BLUE, INK, axes, plain_numbers, text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LETTER = 4.8  # the width of a letter of a label, in points


def ranking(table: pd.DataFrame, top: int = 25, *, ax: Axes | None = None) -> Axes:
    """Influence by source, with intervals if the table has them.

    Parameters
    ----------
    table : DataFrame
        From `model.ranking()` or `model.bootstrap(events)`.
    top : int
        The number of sources shown.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    level, table = table.attrs.get("level"), table.head(top)
    ax, rows = axes(ax, (6.4, 1.5 + 0.2 * len(table))), np.arange(len(table))
    ax.plot(
        table["influence"], rows, "o", color=BLUE, markersize=4, label="estimate", clip_on=False
    )
    if "influence_lower" in table:
        label = f"{100 * level:g}% interval" if level else "interval"
        limits = table["influence_lower"], table["influence_upper"]
        ax.hlines(rows, *limits, color=BLUE, alpha=0.35, linewidth=3, label=label)
        ax.legend(frameon=False, loc="lower right")
    ax.set_yticks(rows, [text(label, 24) for label in table.index], fontsize="small")
    ax.grid(axis="y", color="#eeeeee")
    ax.set_axisbelow(True)
    ax.set(xlabel="events set off in other sources, per event", title="Influence")
    ax.set(xlim=(0, max(ax.get_xlim()[1], 0.01)), ylim=(len(table) - 0.5, -0.5))
    ax.locator_params(axis="x", nbins=5)
    plain_numbers(ax.xaxis)
    return ax


def excitation(model: CascadeEstimator, top: int = 30, *, ax: Axes | None = None) -> Axes:
    """The excitation matrix among the most influential sources.

    Parameters
    ----------
    model : Hawkes or CoarseHawkes
        Fitted to events with sources.
    top : int
        The number of sources shown.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    from matplotlib.colors import PowerNorm

    ax, process = axes(ax, (6.4, 5.4)), model._cascade()
    order = np.argsort(-model.influence_, kind="stable")[:top]
    matrix = process.general.excitation.matrix(order)
    image = ax.imshow(matrix, cmap="Blues", norm=PowerNorm(0.5, 0, max(matrix.max(), 0.01)))
    names = [text(label, 20) for label in np.asarray(process.sources)[order]]
    ax.set_xticks(range(len(order)), names, rotation=90, fontsize="x-small")
    ax.set_yticks(range(len(order)), names, fontsize="x-small")
    ax.set(xlabel="to", ylabel="from", title="Excitation")
    ax.figure.colorbar(image, ax=ax, label="events set off, per event", shrink=0.8)
    return ax


def network(edges: pd.DataFrame, top: int = 40, *, ax: Axes | None = None) -> Axes:
    """The strongest links between sources, as arrows whose width follows the excitation.

    Parameters
    ----------
    edges : DataFrame
        From `model.edges(events)`: source, target, excitation.
    top : int
        The number of links shown.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    ax, links = axes(ax, (6.4, 6)), edges[edges["source"] != edges["target"]]
    shown = links.nlargest(top, "excitation")
    ax.set(xlim=(-1, 1), ylim=(-1, 1), aspect="equal")
    ax.set_title(
        f"The {len(shown)} strongest of {len(links):,} links"
        if len(shown) < len(links)
        else "Links"
    )
    ax.set_axis_off()
    if shown.empty:
        ax.text(0, 0, "The data support no link\nbetween two sources.", ha="center", va="center")
        return ax
    codes, labels = pd.factorize(pd.concat([shown["source"], shown["target"]]))
    tail, head = codes.reshape(2, -1)
    angle = 2 * np.pi * np.argsort(_linked_order(len(labels), tail, head)) / len(labels)
    place, strength = np.c_[np.cos(angle), np.sin(angle)], shown["excitation"].to_numpy()
    # Labels point outwards, and may take up to half of the radius.
    radius = 72 * min(ax.bbox.size) / ax.figure.dpi / 2
    names = [text(label, max(int(radius / 2 / _LETTER), 5)) for label in labels]
    reach = 1.1 / (1 - min(_LETTER * max(map(len, names)) / radius, 0.55))
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach))
    for u, v, share in zip(tail, head, strength / strength.max(), strict=True):
        arrow = {"arrowstyle": "-|>", "color": BLUE, "alpha": 0.35 + 0.5 * share, "shrinkB": 4}
        turn = np.sin(angle[v] - angle[u]) + 1e-9
        bend = 0.25 / np.linalg.norm(place[v] - place[u])  # short arrows bend most, to be seen
        inwards = -np.sign(turn) * bend * (1.3 if turn > 0 else 0.8)
        arrow |= {"linewidth": 0.5 + 2.5 * share, "connectionstyle": f"arc3,rad={inwards}"}
        ax.annotate("", tuple(place[v]), tuple(place[u]), arrowprops=arrow)
    ax.scatter(place[:, 0], place[:, 1], s=22, color=INK, zorder=3)
    for name, (x, y), turn in zip(names, 1.06 * place, np.degrees(angle), strict=True):
        side = {"ha": "left" if x >= 0 else "right", "rotation": turn + 180 * (x < 0)}
        ax.text(x, y, name, side, va="center", rotation_mode="anchor", fontsize=8)
    note = f"The widest arrow is {strength.max():.2g} events set off per event."
    ax.text(0.5, 0, note, ha="center", va="top", fontsize="small", transform=ax.transAxes)
    return ax


def _linked_order(count: int, tail: np.ndarray, head: np.ndarray) -> list[int]:
    """A depth-first walk, which puts linked sources side by side on the circle."""
    from scipy.sparse import csgraph, csr_array

    links, order = csr_array((np.ones(len(tail)), (tail, head)), (count, count)), dict[int, None]()
    for node in range(count):
        if node not in order:
            order |= dict.fromkeys(csgraph.depth_first_order(links, node, False, False))
    return list(order)
