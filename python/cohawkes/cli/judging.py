"""The `evaluate` command: held-out scores, and beside them a back-test in counts."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import pandas as pd

from .. import evaluation
from ..data.events import Events
from ..estimator.model import Model
from ..estimator.wording import describe_length
from ..evaluation.plan import usual_cuts, usual_horizon, usual_period
from ..prediction.periods import closing_times, coarse_tick
from ..reporting.outlook import backtest_warnings
from .inputs import Inputs
from .models import with_rivals
from .outputs import write_table


def evaluate(inputs: Inputs) -> None:
    """Print both tables, and write them side by side."""
    options, models = inputs.options, with_rivals(inputs)
    split = _split(inputs.events, options)
    table = evaluation.compare(models, split, inputs.graph(split.train), n_jobs=options.jobs)
    count = split.counts().sum()
    print(f"Nats per event on {count:,} held-out events; gains are over the first row.")
    print(table.to_string(float_format="{:.4f}".format, na_rep=""))
    if options.backtest:
        try:
            table = table.join(pd.DataFrame(_backtest(inputs, models, table["score"].idxmax())))
        except ValueError as error:
            if options.horizon or options.every or options.cuts or options.periods:
                raise
            print(f"\nNo back-test: {error}.")
    if options.output:
        write_table(table.reset_index(), options.output)


def _split(events: Events, options: Namespace) -> evaluation.Split:
    if options.split == "time":
        return evaluation.split_time(events, options.cut)
    if options.cut is not None:
        raise ValueError("--cut needs --split time")
    if options.split == "last":
        return evaluation.split_last(events)
    return evaluation.split_sequences(events, random_state=options.seed or 0)


def _backtest(inputs: Inputs, models: dict[str, Model[Any]], best: str) -> evaluation.Backtest:
    """By default over the same time as the scores; otherwise from several cuts."""
    options, events = inputs.options, inputs.events
    if events.end.min() < events.end.max():
        raise ValueError("the windows end at different times")
    if options.horizon is None and options.cuts is None:
        past, tick = evaluation.split_time(events, options.cut).train, coarse_tick(events)
        cut = closing_times(past, tick)[:1]
        cuts = events.clock.from_floats(cut)
        horizon = float(closing_times(events, tick)[0] - cut[0])
    else:
        horizon = usual_horizon(events) if options.horizon is None else options.horizon
        cuts = options.cuts or (
            max(usual_cuts(events, horizon), 1) if options.cut is None else [options.cut]
        )
    every = usual_period(events, horizon) if options.every is None else options.every
    tried = evaluation.backtest(
        models,
        events,
        cuts,
        horizon,
        every,
        graph=inputs.graph,
        level=options.level,
        arrivals=options.arrivals,
        n_jobs=options.jobs,
        random_state=options.seed or 0,
    )
    count = tried.periods["cut"].nunique()
    print(
        f"\nBack-test of totals per {describe_length(events, every, each=True)}, up to "
        f"{describe_length(events, horizon)} ahead, from {count} cut{'s' * (count > 1)}; "
        f"coverage is of {100 * options.level:g}% intervals."
    )
    print(tried)
    for text in backtest_warnings(tried, best):
        print(f"{best} has the best score. {text}")
    if options.periods:
        write_table(tried.periods, options.periods)
    return tried
