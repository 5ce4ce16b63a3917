"""Plots of what a model found about timing, and of how well it fits."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._types import Floats, Time
from ..cascades.estimator import CascadeEstimator
from ..data.events import Events
from ..estimator.model import Model
from ..estimator.wording import PARTS, describe_stop, per_unit
from ..harmless.mixture_model import MixtureModel
from ..intensity.layout import Parameters
from .style import (
    BLUE,
    INK,
    along_time,
    axes,
    delay_axis,
    legible_length,
    legible_rate,
    one_sequence,
    palette,
    plain_numbers,
    text,
    time_axis,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MAX_BARS = 25
_MAX_EVENTS = 200


def intensity(
    model: Model[Any], events: Events, sequence: Any = None, *, ax: Axes | None = None
) -> Axes:
    """One sequence's events, under the rate that the model expected at each moment.

    Parameters
    ----------
    model : Model
        A fitted model.
    events : Events
        The events, with their windows.
    sequence : label, optional
        By default the longest. Rates are summed over sources. Of a long one, only the end is drawn.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    one, ax = one_sequence(events, sequence), axes(ax)
    cut = one.step is None and one.n_events > _MAX_EVENTS
    shown = one.time[-_MAX_EVENTS:] if cut else one.time
    grid = np.linspace(shown[0] if cut else one.start[0], one.end[0], 1500)
    if one.step is not None:
        grid = np.unique(one.from_core(one.to_core("times", grid, round_up=True)))
    else:  # just after each event, or the peaks would be missed
        grid = np.concatenate([grid, shown + 1e-4 * np.ptp(grid)])
    table = model.intensity(one, one.clock.from_floats(grid))
    factor, per = legible_rate(events.clock.unit)
    rate = factor * table.groupby("time")["intensity"].sum(min_count=1)
    x, steps = along_time(one, one.clock.to_floats("time", rate.index)), one.step is not None
    ax.plot(
        x, rate, color=BLUE, lw=0.9, drawstyle="steps-mid" if steps else "default", label="rate"
    )
    marks = along_time(one, shown[:: 1 + len(shown) // 3000])
    low = np.full(len(marks), 0.02)
    ax.plot(
        marks, low, "|", color=INK, alpha=0.5, transform=ax.get_xaxis_transform(), label="event"
    )
    if rate.max() > 50 * rate.median() > 0:
        ax.set(yscale="log", ylim=(None, 5 * rate.max()))
    else:
        ax.set_ylim(-0.06 * rate.max(), 1.2 * rate.max())
    plain_numbers(ax.yaxis)
    ax.legend(frameon=False, ncols=2, loc="upper right")
    name = text(one.sequences[0]) + f", over its last {_MAX_EVENTS} events" * cut
    ax.set(ylabel=f"events {per}", title=f"Rate of sequence {name}")
    return time_axis(ax, events)


def kernel(model: Model[Any], *, ax: Axes | None = None) -> Axes:
    """How one event's effect fades: the rate that it adds, over the time since it happened.

    The area under a curve is its excitation; with sources it is 1. The axes are logarithmic where
    the time scales lie far apart.

    Parameters
    ----------
    model : Model
        A fitted model.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    masses, decays = kernels_of(model)
    if not (matters := masses > 1e-3 * masses.max()).any():
        raise ValueError("the model has no excitation, so there is no kernel to draw")
    ax, slow, fast = axes(ax), decays[matters].min(), decays[matters].max()
    wide = fast > 15 * slow
    delay = np.geomspace(0.1 / fast, 5 / slow, 400) if wide else np.linspace(0, 4 / slow, 400)
    rates = (np.exp(-delay[:, None, None] * decays) * decays * masses).sum(axis=2)
    for k, colour in enumerate(palette(len(masses))):
        if matters[k].any():
            label = f"segment {k}: {masses[k].sum():.2f} events in all"
            ax.plot(delay, rates[:, k], color=colour, label=label)
    if wide:
        ax.set(xscale="log", yscale="log", ylim=(3 * rates[-1].max(), 30 * rates.max()))
    else:
        ax.set(xlim=(0, delay[-1]), ylim=(0, None))
    if len(masses) > 1:
        ax.legend(frameon=False, fontsize="small")
    what = "share of the effect" if getattr(model, "sources_", None) is not None else "extra events"
    ax.set(
        xlabel=f"time since the event{f' ({model.unit_})' if model.unit_ else ''}",
        ylabel=f"{what} {per_unit(model.unit_)}",
        title="How an event's effect fades",
    )
    delay_axis(ax, model.unit_)
    plain_numbers(ax.yaxis)
    return ax


def kernels_of(model: Model[Any]) -> tuple[Floats, Floats]:
    """(identities or 1, time scales) excitations, or with sources their shares; and decays."""
    if (found := model.process_.kernels()) is not None:
        return found
    if isinstance(model, MixtureModel):
        parameters = Parameters.of(model.process_.parameters())
        return parameters.excitation, parameters.decay
    if isinstance(model, CascadeEstimator) and model.branching_ratio_ > 0:
        masses = model.excitation_ if model.sources_ is None else model.shares_
        return np.atleast_2d(masses), np.atleast_2d(model.decay_)
    return np.zeros((1, 1)), np.ones((1, 1))


def part(model: Model[Any], name: str, *, ax: Axes | None = None) -> Axes:
    """What one part of the model found, such as the daily rhythm.

    Parameters
    ----------
    model : Model
        A fitted model.
    name : str
        One of `model.parts_`. `model.part_table(name)` has the numbers.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    table, ax = model.part_table(name).select_dtypes("number"), axes(ax)
    # Columns such as "rate, identity 0" share their axis's label.
    pieces = [str(column).partition(", identity ") for column in table]
    shared = pieces[0][0] if len({piece[0] for piece in pieces}) == 1 else ""
    if shared and len(pieces) > 1:
        table.columns = [f"segment {piece[2]}" for piece in pieces]
    labelled = table.index.dtype.kind not in "iuf" or table.index.name in ("source", "identity")
    if model.unit_ and table.index.name in ("age", "mean delay"):
        table.index.name += f" ({model.unit_})"
    if model.unit_ and shared == "typical delay":
        size, unit = legible_length(float(table.max(axis=None)), model.unit_)
        table, shared = table / size, f"{shared} ({unit})"
    if table.index.name == "source":
        table = table.dropna().sort_values(table.columns[0], ascending=False)
        if len(table) > _MAX_BARS:  # evenly through the order, with both extremes
            table = table.iloc[np.linspace(0, len(table) - 1, _MAX_BARS).astype(int)]
            table.index.name = f"{_MAX_BARS} of the sources"
    if labelled or len(table) <= 2:
        _bars(ax, table.head(_MAX_BARS), text(shared, 60))
    else:
        _curves(ax, table, text(shared, 45), model.unit_)
    if table.shape[1] > 1:
        ax.legend(frameon=False, fontsize="small")
    ax.set_title(PARTS.get(name, (name,))[0])
    return ax


def _curves(ax: Axes, table: pd.DataFrame, what: str, unit: str | None) -> None:
    x, name = table.index.to_numpy(float), str(table.index.name)
    for colour, (column, y) in zip(palette(table.shape[1]), table.items(), strict=True):
        if name.startswith("mean delay"):  # separate time scales, with nothing between them
            ax.vlines(x, 0, y, color=colour, linewidth=1)
        style = "o" if name.startswith("mean delay") else "o-" if len(x) <= 16 else "-"
        ax.plot(x, y, style, ms=4, color=colour, label=text(column, 45))
    ax.set(xlabel=text(name, 60), ylabel=what)
    low, high = table.min(axis=None), table.max(axis=None)
    if low > 0 and high > 20 * table.median(axis=None):
        ax.set_yscale("log")
    elif low >= 0:
        ax.set_ylim(0, 1.1 * high or 1)
    if x.min() >= 0 and x.max() > 300 * x[x > 0].min():
        ax.set_xscale("log", nonpositive="mask")
    elif table.index.dtype.kind != "f":
        ax.locator_params(axis="x", integer=True)
    delay_axis(ax, unit if name.endswith(f"({unit})") else None)
    plain_numbers(ax.yaxis)
    if name.startswith("day of week"):
        ax.set_xticks(range(7), _DAYS)
        ax.set_xlabel("")
    elif name.startswith("hour of week"):
        ax.set(xlim=(0, 168), xlabel="")
        ax.set_xticks(np.arange(12, 168, 24), _DAYS)
        ax.set_xticks(np.arange(0, 169, 24), minor=True)
        ax.tick_params(axis="x", length=0)
        ax.grid(axis="x", which="minor", color="#dddddd")
    elif name.startswith("hour of day"):
        ax.set_xticks(np.arange(0, 25, 4), [f"{hour:02}:00" for hour in range(0, 25, 4)])


def _bars(ax: Axes, table: pd.DataFrame, what: str) -> None:
    rows, height = np.arange(len(table)), 0.7 / max(table.shape[1], 1)
    for j, (colour, column) in enumerate(zip(palette(table.shape[1]), table, strict=True)):
        place = rows + (j + 0.5) * height - 0.35
        ax.barh(place, table[column], height, color=colour, label=text(column, 45))
    ax.set_yticks(rows, [text(label) for label in table.index], fontsize="small")
    ax.set(ylim=(max(len(table), 3) - 0.5, -0.5), ylabel=text(table.index.name or ""))
    ax.set_xlabel(what)
    ax.locator_params(axis="x", nbins=4)
    plain_numbers(ax.xaxis)


def qq(model: Model[Any], events: Events, since: Time = None, *, ax: Axes | None = None) -> Axes:
    """The gaps between events against those that the model expects; a true one follows the line.

    Parameters
    ----------
    model : Model
        A fitted model.
    events : Events
        The events, with their windows.
    since : time, optional
        Use only the events from then on.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    residuals, ax = np.sort(model.residuals(events, since)), axes(ax)
    n = len(residuals)
    rank = np.r_[np.linspace(0, n - 1, min(n, 400)), n - np.geomspace(1, n, 200)]
    rank = np.unique(rank.astype(int))
    ax.axline((0, 0), slope=1, color="grey", linewidth=0.8, label="a perfect fit")
    expected = -np.log1p(-(rank + 0.5) / n)
    ax.plot(expected, residuals[rank], ".", color=BLUE, markersize=4, label="the data")
    ax.legend(frameon=False, loc="upper left")
    ax.set(
        xlabel="gap if the model were true",
        ylabel="actual gap, in expected events",
        title="Gaps between events, shortest to longest",
    )
    return ax


def convergence(model: Model[Any], *, ax: Axes | None = None) -> Axes:
    """How far each iteration of the fit's last stage was from its final objective.

    A fit that recorded fewer than three iterations has no curve, and is described in words.

    Parameters
    ----------
    model : Model
        A fitted model.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    from matplotlib.ticker import MaxNLocator

    history, ax = model.report_.history, axes(ax)
    ax.set_title("Convergence")
    if len(history) < 3:
        words = textwrap.fill(describe_stop(model.report_), 45)
        ax.text(0.5, 0.5, words, ha="center", va="center", transform=ax.transAxes)
        ax.set_axis_off()
        return ax
    gap = history[-1] - history
    ax.plot(gap, ".-", color=BLUE)
    ax.set_yscale("symlog", linthresh=1e-2)
    ax.set_ylim(min(2 * gap.min(), -2e-3), max(2 * gap.max(), 0.1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    plain_numbers(ax.yaxis)
    ax.set(xlabel="iteration", ylabel="nats below the final objective")
    return ax
