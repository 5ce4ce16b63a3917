"""Plots of forecasts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._types import Duration
from ..data.events import Events
from ..estimator.model import Model
from ..estimator.wording import describe_length
from ..evaluation import Backtest
from ..evaluation.plan import usual_period
from .style import BLUE, INK, RED, along_time, axes, one_sequence, plain_numbers, text, time_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_N_PATHS = 500


def totals(
    model: Model[Any],
    events: Events,
    horizon: Duration,
    every: Duration | None = None,
    *,
    level: float = 0.9,
    arrivals: bool = False,
    backtest: Backtest | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The total of each period: what happened, and the forecast with its interval.

    Parameters
    ----------
    model : Model
        A fitted model.
    events : Events
        The events, with their windows.
    horizon, every, level, arrivals : optional
        As for `Model.forecast`. By default `every` is a usual period that suits the horizon.
    backtest : Backtest, optional
        From `evaluation.backtest` with the same `every`. Its first model is drawn over the past.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> import cohawkes as ch
    >>> model = ch.Hawkes.from_params(baseline=0.2, excitation=0.5, decay=1)
    >>> events = model.simulate(100, 200, random_state=0)
    >>> ch.plots.totals(model, events, horizon=20, every=2).figure.savefig("totals.png")
    """
    every = usual_period(events, horizon) if every is None else every
    table = model.forecast(events, horizon, every, (), level=level, arrivals=arrivals)
    return draw_totals(table, events, every, backtest, ax=ax)


def draw_totals(
    table: pd.DataFrame, events: Events, every: Duration, backtest: Backtest | None, ax: Axes | None
) -> Axes:
    """`totals`, from a forecast that is already made."""
    if events.end.min() < events.end.max():
        raise ValueError("totals by period need windows that all end at the same time")
    ax, clock, level = axes(ax, (9, 4)), events.clock, f"{100 * table.attrs['level']:g}%"
    now = clock.to_floats("start", table["start"])[0]
    length = clock.duration("every", every, now)

    def draw(rows: pd.DataFrame, colour: str, label: str | None) -> None:
        starts, ends = (clock.to_floats(name, rows[name]) for name in ("start", "end"))
        whole = (ends - starts > 0.85 * length) | (len(rows) == 1)  # a short last period would dip
        x, rows, few = along_time(events, starts[whole]), rows[whole], whole.sum() < 4
        if few:
            band: Any = ax.vlines(x, rows["lower"], rows["upper"], colour, linewidth=7, alpha=0.25)
        else:
            band = ax.fill_between(x, rows["lower"], rows["upper"], color=colour, alpha=0.2, lw=0)
        line = ax.plot(x, rows["expected"], "o-" if few else "-", color=colour, lw=1.8, ms=4)[0]
        if label:
            handles[f"{label}, with {level} interval"] = (band, line)

    back, tried = max(2 * len(table), 24), pd.DataFrame()
    if backtest is not None:
        if {"sequence", "source"} & set(backtest.periods):
            raise ValueError("backtest must be of the grand total, by=()")
        tried = backtest.periods[backtest.periods["model"] == backtest.index[0]]
        back = max(back, int((now - clock.to_floats("cut", tried["cut"]).min()) / length * 1.3))
    edges = clock.shift("every", now, every, np.arange(-back, 1))
    edges = edges[edges >= events.start.min() - 1e-7 * length]
    counts = np.diff(np.searchsorted(np.sort(events.time), edges - 1e-7 * length))
    style = {"marker": "o" if len(counts) <= 80 else "", "ms": 3, "lw": 1 if back < 300 else 0.6}
    actual = ax.plot(along_time(events, edges[:-1]), counts, color=INK, zorder=3, **style)  # type: ignore[arg-type]
    handles: dict[str, Any] = {"actual": actual[0]}
    for _, rows in tried.groupby("cut") if len(tried) else ():
        draw(rows, RED, "back-test")
    draw(table, BLUE, "forecast")
    narrow = ax.bbox.width < 6 * ax.figure.dpi
    ax.set_ylim(0, ax.get_ylim()[1] * (1.3 if narrow else 1.1))
    columns = 1 if narrow else 3
    ax.legend(handles.values(), handles, frameon=False, loc="upper left", ncols=columns, fontsize=9)
    ax.set(ylabel=f"events per {describe_length(events, every, each=True)}", title="Forecast total")
    plain_numbers(ax.yaxis)
    return time_axis(ax, events)


def forecast(
    model: Model[Any],
    events: Events,
    horizon: Duration,
    sequence: Any = None,
    *,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """One sequence's running count, and its future with an interval.

    Parameters
    ----------
    model : Model
        A fitted model.
    events : Events
        The events, with their windows.
    horizon : duration
        How far to look: a number in the events' unit, or text such as "7 days".
    sequence : label, optional
        By default the longest.
    level : float
        The share of outcomes that the interval should hold.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    one, ax = one_sequence(events, sequence), axes(ax)
    end = float(one.end[0])
    length = one.clock.duration("horizon", horizon, end)
    grid = end + np.linspace(0, length, 101 if one.step is None else round(length / one.step) + 1)
    paths = model.simulate_future(one, horizon, n_paths=_N_PATHS, random_state=0)
    column = np.searchsorted(grid[:-1], one.clock.to_floats("time", paths["time"]) - 1e-9 * length)
    cells = paths["path"] * len(grid) + np.maximum(column, 1)
    counts = np.bincount(cells, minlength=_N_PATHS * len(grid)).reshape(_N_PATHS, -1)
    counts = one.n_events + counts.cumsum(axis=1)
    since = max(one.start[0], end - 4 * length)
    past = np.unique(np.r_[since, one.time[one.time > since], end])
    so_far = np.searchsorted(one.time, past, "right")
    ax.step(along_time(one, past), so_far, where="post", color=INK, label="actual")
    band = np.quantile(counts, [(1 - level) / 2, (1 + level) / 2], axis=0)
    x, label = along_time(one, grid), f"{100 * level:g}% interval"
    ax.plot(x, counts.mean(axis=0), color=BLUE, label="forecast")
    ax.fill_between(x, band[0], band[1], color=BLUE, alpha=0.2, linewidth=0, label=label)
    ax.legend(frameon=False, loc="upper left")
    ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    plain_numbers(ax.yaxis)
    ax.set(ylabel="events so far", title=f"Forecast for sequence {text(one.sequences[0])}")
    return time_axis(ax, events)
