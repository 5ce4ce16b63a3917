"""Forecasts made from past cuts, held against what then happened."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from .._options import check_count, check_number
from .._types import Column, Duration, Floats, Seed
from ..data.events import Events
from ..estimator.forecasting import check_by
from ..estimator.matching import check_is_events
from ..estimator.model import Model
from ..optimize.parallel import parallel_map
from ..prediction.periods import closing_times, coarse_tick, cut_horizon
from .naive import Tally, naive_forecasts
from .rivals import Models, fit_copy, name_models, pass_on

_FORMATS = {
    "expected": "{:,.0f}".format,
    "actual": "{:,.0f}".format,
    "bias": "{:+.1%}".format,
    "mean_absolute_error": "{:,.4g}".format,
    "coverage": "{:.0%}".format,
}


class Backtest(pd.DataFrame):  # type: ignore[misc]
    """The table of `backtest`, which carries every forecast made as `periods`."""

    _metadata: ClassVar[list[str]] = ["periods"]
    periods: pd.DataFrame

    def __repr__(self) -> str:
        return pd.DataFrame(self).to_string(formatters=_FORMATS, na_rep="")


def backtest(
    models: Models,
    events: Events,
    cuts: Column | int,
    horizon: Duration,
    every: Duration | None = None,
    *,
    by: str | Sequence[str] = (),
    graph: Any = None,
    level: float = 0.9,
    arrivals: bool = False,
    n_jobs: int | None = None,
    random_state: Seed = 0,
) -> Backtest:
    """How wrong the forecasts would have been, in counts, beside two rules of thumb.

    At each cut a copy of each model is fitted to the earlier events, and forecasts the horizon.
    One rule carries the last period forward. The other takes the mean of the same period in the
    last 8 weeks; or of the last 8 periods, if they are longer than a week or time has no unit.

    Parameters
    ----------
    models : model, list of models, or a mapping from name to model
        Their settings are used; they need not be fitted.
    events : Events
        The events, with their windows.
    cuts : list of times, or int
        A whole number takes that many horizons, one after another, up to the end of the events.
    horizon : duration
        How far to look: a number in the events' unit, or text such as "7 days".
    every : duration, optional
        Cuts the horizon into periods, each of which is scored.
    by : str or list of str
        As in `Model.forecast`, but by default the grand total.
    graph : Graph, or a function from training events to a Graph, optional
        It should hold only the edges known at each cut.
    level : float
        Of the intervals.
    arrivals : bool
        Whether subjects who arrive after a cut are forecast and counted.
    n_jobs : int, optional
        Processes for the fits, as in joblib.
    random_state : int, optional
        Seeds the random draws.

    Returns
    -------
    DataFrame
        By model. `expected` and `actual` are totals over all cuts, and `bias` is
        expected / actual - 1. `mean_absolute_error` is per period, and `coverage` is the share of
        periods inside their interval. Its attribute `periods` holds every forecast: model,
        cut, [sequence,] [source,] start, end, expected, lower, upper, actual.

    Examples
    --------
    >>> import cohawkes as ch
    >>> from cohawkes import evaluation
    >>> events = ch.Hawkes.from_params(0.2, 0.5, 2).simulate(60, 200, random_state=0)
    >>> table = evaluation.backtest(ch.Hawkes(), events, cuts=[40, 50], horizon=10, every=2)
    >>> list(table.index)
    ['Hawkes()', 'last period', 'mean of last 8 periods']
    >>> bool(abs(table["bias"].iloc[0]) < 0.1)
    True
    """
    check_is_events(events)
    named, kept = name_models(models), check_by(by, has_sources=events.sources is not None)
    level = check_number("level", level, positive=True, below=1)
    close = _known_until(events)
    trials = [
        _Trial.at(events, close, cut, horizon, every) for cut in _cut_times(events, cuts, horizon)
    ]
    options = {"by": kept, "level": level, "arrivals": arrivals, "random_state": random_state}
    jobs = [(trial, name, model.clone()) for trial in trials for name, model in named.items()]
    found = parallel_map(_Forecaster(events, graph, horizon, every, options), jobs, n_jobs, None)
    pass_on((name, complaints) for (_, name, _), (_, complaints) in zip(jobs, found, strict=True))

    tables = []
    for number, trial in enumerate(trials):
        train = trial.scored(events)
        tally = Tally(events, train, kept, everyone=arrivals)
        own = (table for table, _ in found[number * len(named) : (number + 1) * len(named)])
        forecasts = dict(zip(named, own, strict=True))
        like = next(iter(forecasts.values()))
        for name, expected in naive_forecasts(tally, trial.edges, train).items():
            forecasts.setdefault(
                name, like.assign(expected=expected.ravel(), lower=np.nan, upper=np.nan)
            )
        actual = tally.between(trial.edges[:-1], trial.edges[1:]).ravel()
        cut = events.clock.from_floats(trial.edges[:1])[0]
        for name, table in forecasts.items():
            labelled = table.assign(model=name, cut=cut, actual=actual)
            tables.append(labelled[["model", "cut", *table, "actual"]])
    return _summarise(pd.concat(tables, ignore_index=True), level)


@dataclass(frozen=True)
class _Trial:
    """The edges of the periods, from the cut on; and which sequences are watched to the last one."""

    edges: Floats
    watched: Any

    @classmethod
    def at(
        cls, events: Events, close: Floats, cut: float, horizon: Duration, every: Duration | None
    ) -> _Trial:
        edges = cut + np.r_[0, cut_horizon(events.clock, cut, horizon, every)]
        if events.start.min() >= cut:
            raise ValueError(
                f"the cut at {events.clock.show(cut)} leaves nothing to fit, as the events begin at "
                f"{events.clock.show(events.start.min())}; take later or fewer cuts, or a shorter horizon"
            )
        watched = (events.start < cut) & (close >= edges[-1] - 1e-7 * (edges[-1] - cut))
        if not watched.any():
            raise ValueError(
                f"the horizon after the cut at {events.clock.show(cut)} runs to "
                f"{events.clock.show(edges[-1])}, past the end of the events "
                f"({events.clock.show(events.end.max())}); take an earlier cut, or a shorter horizon"
            )
        return cls(edges, watched)

    def past(self, events: Events) -> Events:
        return events.until(events.clock.from_floats(self.edges[:1])[0])

    def scored(self, events: Events) -> Events:
        return self.past(events[self.watched])


@dataclass
class _Forecaster:
    events: Events
    graph: Any
    horizon: Duration
    every: Duration | None
    options: dict[str, Any]

    def __call__(self, job: tuple[_Trial, str, Model[Any]]) -> tuple[pd.DataFrame, list[str]]:
        trial, _, model = job
        train = trial.past(self.events)
        fitted = fit_copy(model, train, self.graph(train) if callable(self.graph) else self.graph)
        table = fitted.forecast(trial.scored(self.events), self.horizon, self.every, **self.options)
        return table, fitted._complaints()

    def __sizeof__(self) -> int:
        return self.events.__sizeof__()


def _known_until(events: Events) -> Floats:
    """A log that just stops at its last event was surely watched for a usual gap or two longer."""
    close = closing_times(events, coarse_tick(events))
    gap = (events.end.max() - events.start.min()) / max(events.n_events, 1)
    return np.maximum(close, events.end + 5 * gap * events.end_is_default)


def _cut_times(events: Events, cuts: Column | int, horizon: Duration) -> Floats:
    clock, tick = events.clock, coarse_tick(events)
    if isinstance(cuts, int | np.integer):
        back = np.arange(-check_count("cuts", cuts, high=10_000), 0)
        times = clock.shift("horizon", float(closing_times(events, tick).max()), horizon, back)
    else:
        listed = list(cuts) if np.ndim(cuts) else [cuts]
        if not listed:
            raise ValueError("cuts is empty; give at least one time")
        times = np.unique([clock.to_float("cuts", cut) for cut in listed])
    return events.from_core(events.to_core("cuts", times, round_up=True))


def _summarise(periods: pd.DataFrame, level: float) -> Backtest:
    inside = periods["actual"].between(periods["lower"], periods["upper"])
    groups = periods.assign(
        miss=(periods["expected"] - periods["actual"]).abs(),
        inside=inside.astype(float).where(periods["lower"].notna()),
    ).groupby("model", sort=False)
    table = Backtest(groups[["expected", "actual"]].sum())
    table["bias"] = table["expected"] / table["actual"] - 1
    table["mean_absolute_error"] = groups["miss"].mean()
    table["coverage"] = groups["inside"].mean()
    table.periods = periods
    table.attrs["level"] = periods.attrs["level"] = level
    return table
