"""A fit in plain words, for the summary and the report."""

from __future__ import annotations

import math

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
    steps = f"{report.n_iter:,} iteration{'s' * (report.n_iter != 1)}"
    measure = f"optimality {report.optimality:.2g}, tolerance {report.tolerance:.2g}"
    reason = report.reason or ("" if report.converged else "if max_iter stopped it, raise that")
    return f"{verdict} after {steps}{': ' * bool(reason)}{reason.rstrip('.')} ({measure})."


def describe_fit(report: FitReport, data: TrainingData) -> list[str]:
    """The data, the windows, the likelihood and the flags."""
    lines = [
        f"Data: {data.n_scored:,} scored events in {data.n_sequences:,} sequences; "
        f"rates are per {data.unit.removesuffix('s') if data.unit else 'unit of time'}.",
        f"Windows: {data.windows}.",
        f"Log-likelihood: {report.log_likelihood:,.2f} "
        f"({report.log_likelihood / data.n_scored:.4f} per event).",
        describe_stop(report),
    ]
    if report.at_boundary:
        lines.append(f"At a boundary: {', '.join(report.at_boundary)}.")
    return [*lines, *report.notes, *([data.rounding] if data.rounding else [])]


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
