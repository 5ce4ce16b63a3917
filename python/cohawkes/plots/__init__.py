"""Plots of fitted models. Each takes `ax`, or makes a figure, and returns the axes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._types import Duration, Floats
from ..cascades.estimator import CascadeEstimator
from ..data.events import Events
from ..data.graph import Graph
from ..data.labels import locate
from ..estimator.model import Model
from ..harmless.mixture_model import MixtureModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_NODES = 500


def intensity(
    model: Model[Any], events: Events, sequence: Any = None, *, ax: Axes | None = None
) -> Axes:
    """One sequence's events under its intensity, summed over sources; by default the longest."""
    one, ax = _one_sequence(events, sequence), _axes(ax)
    grid = np.linspace(one.start[0], one.end[0], 1500)
    if one.step is not None:
        grid = np.unique(one.from_core(one.to_core("times", grid, round_up=True)))
    elif one.n_events < 1500:  # just after each event, or the peaks would be missed
        grid = np.concatenate([grid, one.time + 1e-6 * np.ptp(grid)])
    rate = (
        model.intensity(one, one.clock.from_floats(grid))
        .groupby("time")["intensity"]
        .sum(min_count=1)
    )
    ax.plot(rate.index, rate, linewidth=0.9, drawstyle="steps-mid" if one.step else "default")
    marks = one.clock.from_floats(one.time[:: 1 + one.n_events // 3000])
    ax.plot(
        marks,
        np.full(len(marks), 0.02),
        "|",
        color="black",
        alpha=0.5,
        transform=ax.get_xaxis_transform(),
    )
    if rate.max() > 50 * rate.median() > 0:
        ax.set_yscale("log")
    else:
        ax.set_ylim(bottom=-0.06 * rate.max())
    ax.set(
        ylabel=f"events per {_unit(events)}",
        title=f"Intensity of sequence {_text(one.sequences[0])}",
    )
    return _time_axis(ax, events)


def kernel(model: CascadeEstimator | MixtureModel, *, ax: Axes | None = None) -> Axes:
    """When an event's direct offspring arrive: their density over the logarithm of the delay."""
    ax = _axes(ax)
    if isinstance(model, MixtureModel):
        masses, decays = np.split(model.process_.parameters()[:, 1:], 2, axis=1)
    else:
        masses, decays = model.shares_[None], np.atleast_2d(model.decay_)
    delay = np.geomspace(0.01 / decays.max(), 10 / decays.min(), 400)
    for k, (mass, decay) in enumerate(zip(masses, decays, strict=True)):
        x = delay[:, None] * decay
        ax.semilogx(delay, np.log(10) * (x * np.exp(-x)) @ mass, label=f"identity {k}")
    if len(masses) > 1:
        ax.legend(frameon=False)
    what = "offspring" if isinstance(model, MixtureModel) else "share of offspring"
    ax.set(
        xlabel=f"delay ({model.unit_ or 'units of time'})",
        ylabel=f"{what} per decade of delay",
        title="Kernel",
    )
    return ax


def part(model: Model[Any], name: str, *, ax: Axes | None = None) -> Axes:
    """What one of `model.parts_` found: the columns of `model.part_table(name)` over its index."""
    table, ax = model.part_table(name).select_dtypes("number"), _axes(ax)
    table.plot(ax=ax, kind="line" if table.index.dtype.kind in "iufM" else "barh", title=name)
    return ax


def qq(model: Model[Any], events: Events, since: Any = None, *, ax: Axes | None = None) -> Axes:
    """Residuals against the unit exponential; a true model follows the diagonal."""
    residuals, ax = np.sort(model.residuals(events, since)), _axes(ax)
    n = len(residuals)
    rank = np.unique(
        np.r_[np.linspace(0, n - 1, min(n, 400)), n - np.geomspace(1, n, 200)].astype(int)
    )
    ax.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    ax.plot(-np.log1p(-(rank + 0.5) / n), residuals[rank], ".", markersize=4)
    ax.set(xlabel="quantile of the unit exponential", ylabel="rescaled gap", title="Residuals")
    return ax


def forecast(
    model: Model[Any],
    events: Events,
    horizon: Duration,
    sequence: Any = None,
    *,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """One sequence's running count, and its simulated future with a band."""
    one, ax = _one_sequence(events, sequence), _axes(ax)
    length, end, as_times = (
        one.clock.duration("horizon", horizon),
        one.end[0],
        one.clock.from_floats,
    )
    n_paths, grid = (
        500,
        end + np.linspace(0, length, 101 if one.step is None else round(length / one.step) + 1),
    )
    paths = model.simulate_future(one, length, n_paths=n_paths, random_state=0)
    column = np.searchsorted(grid, one.clock.to_floats("time", paths["time"]) - 1e-9 * length)
    counts = np.bincount(paths["path"] * len(grid) + column, minlength=n_paths * len(grid))
    counts = one.n_events + counts.reshape(n_paths, -1).cumsum(axis=1)
    past = np.unique(
        np.r_[max(one.start[0], end - 4 * length), one.time[one.time > end - 4 * length], end]
    )
    ax.step(
        as_times(past),
        np.searchsorted(one.time, past, "right"),
        where="post",
        color="black",
        label="observed",
    )
    band = np.quantile(counts, [(1 - level) / 2, (1 + level) / 2], axis=0)
    ax.fill_between(as_times(grid), *band, alpha=0.25, linewidth=0, label=f"{level:.0%} band")
    ax.plot(as_times(grid), counts.mean(axis=0), label="expected")
    ax.legend(frameon=False)
    ax.set(ylabel="events so far", title=f"Forecast for sequence {_text(one.sequences[0])}")
    return _time_axis(ax, events)


def identities(model: MixtureModel, *, ax: Axes | None = None) -> Axes:
    """Subjects by their own baseline and excitation, coloured by identity, around the centres."""
    ax, subjects = _axes(ax), model.process_.subjects
    shown, colours = (
        slice(None, None, 1 + len(subjects.labels) // 5000),
        _palette(len(model.baseline_)),
    )

    def place(parameters: Floats) -> tuple[Floats, Floats]:
        return parameters[:, 0], np.split(parameters[:, 1:], 2, axis=1)[0].sum(axis=1)

    mixed = np.clip(subjects.responsibility[shown] @ colours, 0, 1)
    ax.scatter(*place(subjects.parameters[shown]), c=mixed, s=10, alpha=0.5, linewidths=0)
    for k, (x, y) in enumerate(zip(*place(model.process_.parameters()), strict=True)):
        label = f"identity {k} ({subjects.responsibility[:, k].mean():.0%})"
        ax.scatter(x, y, color=colours[k], s=120, marker="X", edgecolors="black", label=label)
    ax.legend(frameon=False, fontsize="small")
    ax.set(xscale="log", xlabel="baseline", ylabel="excitation", title="Identities and subjects")
    return ax


def graph(
    model: MixtureModel, graph: Any, *, membership: Floats | None = None, ax: Axes | None = None
) -> Axes:
    """The graph, or its 500 best-linked nodes, in a blend of their communities' colours.

    `membership` replaces the model's; it has a row for each node of the graph.
    """
    ax, communities = _axes(ax), model.process_.communities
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
    colours = np.clip(membership[kept] @ _palette(membership.shape[1]), 0, 1)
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


def ranking(table: pd.DataFrame, top: int = 25, *, ax: Axes | None = None) -> Axes:
    """Influence by source, from `model.ranking()`, or with intervals from `model.bootstrap()`."""
    table, ax = table.head(top), _axes(ax)
    rows = np.arange(len(table))
    if "influence_lower" in table:
        ax.hlines(rows, table["influence_lower"], table["influence_upper"], alpha=0.5, linewidth=2)
    ax.plot(table["influence"], rows, "o", markersize=4)
    ax.set_yticks(rows, [_text(label) for label in table.index], fontsize="small")
    ax.set(
        xlabel="offspring in other sources, per event",
        title="Influence",
        ylim=(len(table) - 0.5, -0.5),
    )
    return ax


def excitation(model: CascadeEstimator, top: int = 30, *, ax: Axes | None = None) -> Axes:
    """The excitation matrix among the most influential sources."""
    from matplotlib.colors import PowerNorm

    ax, process = _axes(ax), model._cascade()
    order = np.argsort(-model.influence_, kind="stable")[:top]
    image = ax.imshow(
        process.parameters.take(order).matrix(), cmap="Blues", norm=PowerNorm(0.5, vmin=0)
    )
    names = [_text(label) for label in np.asarray(process.sources)[order]]
    ax.set_xticks(range(len(order)), names, rotation=90, fontsize="x-small")
    ax.set_yticks(range(len(order)), names, fontsize="x-small")
    ax.set(xlabel="to", ylabel="from", title="Excitation")
    ax.figure.colorbar(image, ax=ax, label="direct offspring per event")
    return ax


def convergence(model: Model[Any], *, ax: Axes | None = None) -> Axes:
    """How far each iteration of the fit's last stage was from its final objective."""
    from matplotlib.ticker import MaxNLocator

    history, ax = model.report_.history, _axes(ax)
    gap = history[-1] - history
    ax.plot(gap, ".-")
    ax.set_yscale("symlog", linthresh=1e-2)
    ax.set_ylim(min(2 * gap.min(), -2e-3), max(2 * gap.max(), 0.1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="iteration", ylabel="nats below the final objective", title="Convergence")
    return ax


def require_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError(
            "plots and reports need matplotlib: install cohawkes with its 'plot' extra"
        ) from error


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    require_matplotlib()
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _one_sequence(events: Events, sequence: Any) -> Events:
    return events.select(
        [events.sequences[np.argmax(events.lengths)] if sequence is None else sequence]
    )


def _text(label: Any) -> str:
    """A label that matplotlib will not read as mathematics."""
    return str(label)[:30].replace("$", r"\$")


def _unit(events: Events) -> str:
    return (events.clock.unit or "unit of time").removesuffix("s")


def _time_axis(ax: Axes, events: Events) -> Axes:
    if events.clock.origin is None:
        ax.set_xlabel("time")
    else:
        from matplotlib import dates

        concise: Any = dates.ConciseDateFormatter
        ax.xaxis.set_major_formatter(concise(ax.xaxis.get_major_locator(), events.clock.origin.tz))
    return ax


def _palette(count: int) -> Floats:
    from matplotlib import colormaps

    if count <= 10:
        return colormaps["tab10"](np.arange(count))[:, :3]
    return colormaps["turbo"](np.linspace(0, 1, count))[:, :3]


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
