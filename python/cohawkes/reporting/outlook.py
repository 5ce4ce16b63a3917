"""The report's opening: the forecast, and how such forecasts did in the past."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._types import Duration
from ..data.events import Events
from ..estimator.model import Model
from ..estimator.wording import as_percent, describe_length, shows_dates
from ..evaluation import Backtest, backtest
from ..evaluation.plan import usual_cuts, usual_horizon, usual_period
from ..plots.future import draw_totals
from . import markup

_TOLERABLE_BIAS = 0.15
_TOP = 10


@dataclass(frozen=True)
class Outlook:
    """What a report forecasts."""

    events: Events
    horizon: Duration
    every: Duration
    level: float
    arrivals: bool

    @classmethod
    def of(
        cls, events: Events, horizon: Duration | None, every: Duration | None, level: float
    ) -> Outlook:
        """Newcomers count if they were still arriving in the last quarter of the log."""
        horizon = usual_horizon(events) if horizon is None else horizon
        every = usual_period(events, horizon) if every is None else every
        first, end = events.start.min(), events.end.max()
        events.clock.duration("every", every, end)
        arriving = events.end.min() == end and events.start.max() > end - (end - first) / 4
        return cls(events, horizon, every, level, bool(arriving))

    def backtest(self, model: Model[Any], graph: Any, n_jobs: int | None = None) -> Backtest:
        """The same forecast from earlier cuts; a ValueError says why there can be none."""
        events = self.events
        if events.end.min() < events.end.max():
            raise ValueError("the windows end at different times")
        if not (cuts := usual_cuts(events, self.horizon)):
            raise ValueError("the horizon is too long for this log to try it")
        options = {"graph": graph, "level": self.level, "arrivals": self.arrivals, "n_jobs": n_jobs}
        return backtest({"this model": model}, events, cuts, self.horizon, self.every, **options)

    def sections(self, model: Model[Any], tried: Backtest | None) -> list[str]:
        """The answer first, then its record, then the numbers behind it."""
        events, level = self.events, f"{100 * self.level:g}%"
        ask = partial(model.forecast, events, self.horizon, level=self.level)
        total = ask(by=(), arrivals=self.arrivals).iloc[0]
        together, date = events.end.min() == events.end.max(), show_time(events)
        since = f"from {date(total['start'])}" if together else "after each sequence's window"
        parts = [
            markup.tag(
                "p",
                f"Expect about {_about(total['expected'])} events in the "
                f"{describe_length(events, self.horizon).removeprefix('1 ')} {since}. The {level} interval is "
                f"{_about(total['lower'])} to {_about(total['upper'])}.",
                "answer",
            )
        ]
        by_sequence = ask(by="sequence") if events.n_sequences > 1 else None
        new = 0 if by_sequence is None else total["expected"] - by_sequence["expected"].sum()
        if self.arrivals and new > 0.01 * total["expected"]:
            who = (
                "subjects that have not yet appeared" if events.sources is None else "new cascades"
            )
            words = f"About {_about(new)} of them come from {who}, at the recent rate of arrivals."
            parts[0] += markup.tag("p", words)
        if tried is not None:
            parts += [markup.tag("p", text, "warning") for text in backtest_warnings(tried)]
        bounds = {"lower": f"{level} from", "upper": f"{level} to"}
        details = []
        if together:
            periods = ask(self.every, by=(), arrivals=self.arrivals)
            parts.append(
                markup.wide_figure(partial(draw_totals, periods, events, self.every, tried))
            )
            shown = periods.drop(columns="end").rename(columns=bounds)
            period = describe_length(events, self.every, each=True)
            details.append(
                markup.folded(f"The forecast per {period}", markup.table(shown, {"start": date}))
            )
        if by_sequence is not None:
            top = by_sequence.nlargest(_TOP, "expected").drop(columns=["start", "end"])
            heading = f"The {len(top)} sequences with the most events to come"
            details.append(markup.folded(heading, markup.table(top.rename(columns=bounds))))
        return parts + details + ([] if tried is None else self._record(tried))

    def _record(self, tried: Backtest) -> list[str]:
        own, count = tried.iloc[0], tried.periods["cut"].nunique()
        period = describe_length(self.events, self.every, each=True)
        error = f"usual miss per {period}"
        table = pd.DataFrame(tried).rename_axis("forecast by").drop(columns="actual")
        names = {"expected": "total", "bias": "off by", "mean_absolute_error": error}
        table = table.rename(columns=names | {"coverage": "inside the interval"})
        return [
            markup.tag("h2", "How wrong were we last time?"),
            markup.tag(
                "p",
                f"We fitted the model again to the events before {count} earlier "
                f"{'cut' if count == 1 else 'cuts'}, and made the same forecast from "
                f"{'it' if count == 1 else 'each'}. It expected {own['expected']:,.0f} events in all, "
                f"and {own['actual']:,.0f} happened. Two rules of thumb stand beside it.",
            ),
            markup.table(table, {"off by": "{:+.0%}".format, "inside the interval": as_percent}),
        ]


def backtest_warnings(tried: Backtest, name: str | None = None) -> list[str]:
    """What a reader must know before acting on a model's forecast; by default the first one's."""
    name = tried.index[0] if name is None else name
    own, rules = tried.loc[name], tried[tried["coverage"].isna()]["mean_absolute_error"]
    count, level = np.count_nonzero(tried.periods["model"] == name), tried.attrs["level"]
    found = []
    if abs(own["expected"] - own["actual"]) > max(
        _TOLERABLE_BIAS * own["actual"], 3 * own["expected"] ** 0.5
    ):
        side = f"{abs(own['bias']):.0%} too {'high' if own['bias'] > 0 else 'low'}"
        side = side if own["actual"] else f"{own['expected']:,.0f}, though nothing happened"
        found.append(f"In the back-test, the forecast total was {side}.")
    if own["coverage"] < level - max(0.15, 2 * np.sqrt(level * (1 - level) / count)):
        found.append(
            f"In the back-test, the {100 * level:g}% intervals held only {own['coverage']:.0%} of "
            "the periods, so they are too narrow."
        )
    misses = (tried.periods["expected"] - tried.periods["actual"]).abs()
    for rule in rules.nsmallest(1).index if count > 2 else ():
        ours, theirs = (misses[tried.periods["model"] == one].to_numpy() for one in (name, rule))
        excess = ours - theirs
        if excess.mean() > max(0.15 * ours.mean(), 2 * excess.std(ddof=1) / count**0.5):
            found.append(
                f"In the back-test, a rule of thumb ({rule}) missed by less than the model."
            )
    return found


def show_time(events: Events) -> Callable[[Any], str]:
    """The caller's times as a reader would write them."""

    def show(time: Any) -> str:
        if not shows_dates(events):
            return f"{time:.10g}" if abs(time) >= 1e4 else f"{time:.6g}"
        date = events.clock.to_dates(np.array([events.clock.to_float("time", time)]))[0].round(
            "s", True
        )
        return f"{date.day} {date:%b %Y}" + ("" if date == date.normalize() else f", {date:%H:%M}")

    return show


def _about(count: float) -> str:
    return markup.number(float(f"{count:.3g}") if count >= 100 else round(count, int(count < 10)))
