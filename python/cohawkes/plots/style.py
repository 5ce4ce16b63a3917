"""What the plots share: colours, axes and labels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._types import Floats
from ..data.clock import UNITS
from ..data.events import Events
from ..estimator.wording import per_unit, shows_dates
from ..prediction.periods import coarse_tick

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555", "#BBB020")
BLUE, RED, INK = COLOURS[0], COLOURS[1], "#222222"
_LENGTHS = {"1 ms": 0.001, "1 s": 1, "1 min": 60, "1 hour": 3600, "1 day": 86400}
_LENGTHS |= {"1 month": 30.44 * 86400, "1 year": 365.25 * 86400}


def require_matplotlib() -> None:
    """Refuse at once if nothing can be drawn."""
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError(
            "plots and reports need matplotlib: install cohawkes with its 'plot' extra"
        ) from error


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """These axes or new ones, without a frame."""
    if ax is None:
        require_matplotlib()
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def palette(count: int) -> Floats:
    """(count, 3) colours."""
    from matplotlib import colormaps, colors

    if count <= len(COLOURS):
        return colors.to_rgba_array(COLOURS[:count])[:, :3]
    return colormaps["turbo"](np.linspace(0.05, 0.95, count))[:, :3]


def text(label: Any, length: int = 30) -> str:
    """A label that matplotlib will not read as mathematics."""
    shown = str(label) if len(str(label)) <= length else f"{str(label)[: length - 1]}…"
    return shown.replace("$", r"\$")


def plain_numbers(axis: Any) -> None:
    """Ticks as 0.001 and 12,000, on a linear or a logarithmic axis."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    if axis.get_scale() == "log":
        low, high = sorted(axis.get_view_interval())
        if high < 100 * low:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high > 5 * low else "all"))
        axis.set_minor_formatter(NullFormatter())
    axis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.8g}"))


def legible_rate(unit: str | None) -> tuple[float, str]:
    """A factor for rates and its words: those per second are shown per day."""
    if unit in ("seconds", "milliseconds"):
        return UNITS["days"] / UNITS[unit], per_unit("days")
    return 1.0, per_unit(unit)


def legible_length(length: float, unit: str) -> tuple[float, str]:
    """The largest unit up to days of which this length is a few, and its size in `unit`."""
    sizes = {name: size / UNITS[unit] for name, size in UNITS.items() if name != "weeks"}
    name = next((name for name, size in sizes.items() if length >= 3 * size), "milliseconds")
    return sizes[name], name


def delay_axis(ax: Axes, unit: str | None) -> None:
    """An x axis of lengths of time in a unit that suits them; if logarithmic, as "1 min", "1 day"."""
    from matplotlib.ticker import MaxNLocator

    plain_numbers(ax.xaxis)
    if unit not in UNITS:
        return
    (low, high), seconds = ax.get_xlim(), UNITS[unit].total_seconds()
    if ax.get_xscale() != "log":
        size, name = legible_length(high, unit)
        places = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, high / size)
        shown = [x for x in places if low <= x * size <= high]
        ax.set_xticks([x * size for x in shown], [f"{x:,.6g}" for x in shown])
        ax.set_xlabel(ax.get_xlabel().replace(f"({unit})", f"({name})"))
        return
    ticks = {name: x / seconds for name, x in _LENGTHS.items() if low <= x / seconds <= high}
    if len(ticks) > 1:
        ax.set_xticks(list(ticks.values()), list(ticks), fontsize="small")
        ax.set_xticks([], minor=True)
        ax.set_xlabel(ax.get_xlabel().removesuffix(f" ({unit})"))


def along_time(events: Events, floats: Floats) -> Any:
    """Floats as the x values of `time_axis`."""
    return (events.clock.to_dates if shows_dates(events) else events.clock.from_floats)(floats)


def time_axis(ax: Axes, events: Events) -> Axes:
    """Dates in short form; whole numbers, such as years, stay whole."""
    from matplotlib import dates, ticker

    if shows_dates(events):
        zone, calendar = events.clock.to_dates(np.zeros(1)).tz, vars(dates)
        ticks = (3, 11) if ax.bbox.width > 7 * ax.figure.dpi else (2, 6)
        locator = calendar["AutoDateLocator"](zone, *ticks)
        ax.xaxis.set_major_locator(locator)
        # By the ticks' spacing, from years to seconds; and where a larger unit turns over.
        usual = ["%Y", "%b\n%Y", "%d %b", "%H:%M", "%H:%M", "%S.%f"]
        turning = ["", "%b\n%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
        corner = ["", "", "%Y", "%Y", "%d %b %Y", "%d %b %Y, %H:%M"]
        concise = calendar["ConciseDateFormatter"](locator, zone, usual, corner, turning)
        ax.xaxis.set_major_formatter(concise)
        return ax
    tick = coarse_tick(events)
    whole = tick > 0 and tick % 1 == 0
    ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=whole, steps=[1, 2, 5, 10]))
    ax.ticklabel_format(axis="x", useOffset=False, scilimits=(-4, 7))
    years = whole and not events.clock.unit and 1500 < events.start.min() < events.end.max() < 2200
    ax.set_xlabel(
        "year" if years else f"time ({events.clock.unit})" if events.clock.unit else "time"
    )
    return ax


def one_sequence(events: Events, sequence: Any) -> Events:
    """This sequence, or the longest."""
    return events[np.argmax(events.lengths)] if sequence is None else events.select([sequence])
