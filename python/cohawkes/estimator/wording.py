"""A fit in plain words, for the summary and the report."""

from __future__ import annotations

import math

from .._types import Duration
from ..data.events import Events
from .summary import FitReport, TrainingData

# Each part's heading, and what it says of the data.
PARTS = {
    "timescales": ("Time scales", "one event leads to others over several spans of time"),
    "rounding": ("Rounded times", "times are rounded, so their order within a tick is unknown"),
    "cycle": ("Daily and weekly rhythm", "activity follows the time of day or the day of the week"),
    "age": ("Ageing", "activity changes with the time since a sequence began"),
    "dropout": ("Leaving", "some subjects leave for good"),
    "gap": ("Pauses and habits", "the time since the last event matters, as in a pause or a habit"),
    "inbox": ("Received events", "being the target of an event makes a subject act"),
    "covariates": ("Covariates", "the covariates or the calendar change the rate"),
    "popularity": ("Popularity", "some cascades are simply bigger than others"),
    "once": ("Adoption", "a source appears at most once in a cascade"),
    "delays": ("Delays", "some sources are followed sooner than others"),
    "pruning": ("Pruning", "pairs of sources that the data do not support are dropped"),
}


def describe_stop(report: FitReport) -> str:
    """Whether the fit converged, and why it stopped."""
    verdict = "Converged" if report.converged else "Not converged"
    # The choice of parts can leave nothing for the last climb to do.
    steps = f" after {report.n_iter:,} iteration{'s' * (report.n_iter > 1)}" * (report.n_iter > 0)
    measure = f"optimality {report.optimality:.2g}, tolerance {report.tolerance:.2g}"
    reason = report.reason or ("" if report.converged else "if max_iter stopped it, raise that")
    return f"{verdict}{steps}{': ' * bool(reason)}{reason.rstrip('.')} ({measure})."


def describe_fit(report: FitReport, data: TrainingData) -> list[str]:
    """The data, the windows, the likelihood and the flags."""
    lines = [
        f"Data: {data.n_scored:,} scored events in {data.n_sequences:,} sequences; "
        f"rates are {per_unit(data.unit)}.",
        f"Windows: {data.windows}.",
        f"Log-likelihood: {report.log_likelihood:,.2f} "
        f"({report.log_likelihood / data.n_scored:.4f} per event).",
        describe_stop(report),
    ]
    if report.at_boundary:
        lines.append(f"At a boundary: {', '.join(report.at_boundary)}.")
    return [*lines, *report.notes]


def describe_parts(
    parts: tuple[str, ...], report: FitReport | None, data: TrainingData | None
) -> list[str]:
    """A line for each part kept: what it means, and what it gained."""
    lines = []
    for name in parts:
        line = f"Kept {name}: {PARTS[name][1]}." if name in PARTS else f"Kept {name}."
        if report is not None and data is not None and name in report.gains:
            nats = report.gains[name]
            line += f" It gives each event {as_probability(nats / data.n_scored)} ({nats:,.0f} nats in all)."
        lines.append(line)
    return lines


def as_probability(nats: float) -> str:
    """A gain in nats per event, as a change in each event's probability."""
    ratio = math.exp(min(nats, 20))
    if ratio >= 2:
        return f"{ratio:,.1f} times the probability"
    percent = 100 * abs(ratio - 1)
    shown = (
        f"{percent:.0f}" if percent >= 9.5 else f"{percent:.1f}" if percent >= 0.1 else "under 0.1"
    )
    return f"{shown}% {'more' if nats >= 0 else 'less'} probability"


def as_percent(share: float) -> str:
    """To the percent, but a small share is not shown as none."""
    percent = 100 * share
    return f"{percent:.1g}%" if 0.005 <= abs(percent) < 0.95 else f"{percent:.0f}%"


def per_unit(unit: str | None) -> str:
    """As in "events per day"."""
    return f"per {unit.removesuffix('s') if unit else 'unit of time'}"


def shows_dates(events: Events) -> bool:
    """Whether the times are datetimes, or numbers that are plainly Unix times."""
    clock = events.clock
    if clock.origin is not None or clock.day is None:
        return clock.origin is not None
    return bool(clock.day > 24 * 60 and 10 * 365 < events.start.min() / clock.day < 200 * 365)


def describe_length(events: Events, length: Duration, *, each: bool = False) -> str:
    """A duration in words; with `each`, as it follows "per"."""
    if isinstance(length, str):
        words = {"1h": "1 hour", "1d": "1 day", "7 days": "1 week" if each else length}
        length = words.get(length.lower(), length)
    else:
        clock, size = events.clock, events.clock.duration("length", length, events.end.max())
        name = f"{'unit' if size == 1 else 'units'} of time"
        if clock.day is not None:
            sizes = {"days": 1, "hours": 24, "minutes": 1440, "seconds": 86400}
            name = next((name for name, n in sizes.items() if size / clock.day * n >= 1), "seconds")
            size *= sizes[name] / clock.day
        elif 1500 < events.start.min() < events.end.max() < 2200 and events.step == 1:
            name = "years"
        length = f"{size:,.6g} {name.removesuffix('s') if size == 1 else name}"
    return length.removeprefix("1 ") if each else length
