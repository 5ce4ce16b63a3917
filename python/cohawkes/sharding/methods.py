"""A model's methods on sharded events: each shard answers for itself, and the answers are combined."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.util import hash_array

from .._types import Floats, Ints, Time
from ..data.events import Events
from ..data.labels import encode
from ..estimator.forecasting import Past, Question, caller_times, count_sums, forecast_table
from ..estimator.model import Model
from ..harmless.estimator import Harmless
from ..harmless.identities import Subjects
from ..prediction.arrivals import first_events
from ..prediction.periods import Periods
from ..prediction.swings import measure_swings
from .events import ShardedEvents
from .fit import fit


def log_likelihood(model: Model[Any], events: ShardedEvents, since: Time = None) -> float:
    light = _for_travel(model)
    return events.total(lambda shard: light.log_likelihood(shard, since))


def by_sequence(
    method: str, model: Model[Any], events: ShardedEvents, *args: Any, **options: Any
) -> Any:
    """The table that one machine would give, in the same order."""
    answer = getattr(_for_travel(model), method)
    table = pd.concat(events.each(lambda shard: answer(shard, *args, **options)))
    indexed = table.index.name == "sequence"
    order = np.argsort(
        encode("sequence", table.index if indexed else table["sequence"])[1], kind="stable"
    )
    return table.iloc[order] if indexed else table.iloc[order].reset_index(drop=True)


def forecast(model: Model[Any], events: ShardedEvents, *args: Any, **options: Any) -> pd.DataFrame:
    """A sum adds up the shards' paths; what the subjects share is measured on the sample."""
    call = inspect.signature(model.forecast).bind(events, *args, **options)
    call.apply_defaults()
    given, light = call.arguments, _for_travel(model)
    settings = ("by", "level", "arrivals", "n_paths", "random_state")
    question = Question.of(model.process_, *(given[name] for name in settings))
    if question.by_sequence:
        return by_sequence("forecast", model, events, *args, **options)
    sample, exposure = events.sample(), given["exposure"]
    process, own, ratio = model._prepare_ahead(sample, exposure)
    tick, ends = model._tick(own), np.ravel([shard.ends for shard in events.census])
    periods = Periods.after(
        sample.replace(end=ends), tick / ratio, given["horizon"], given["every"]
    )
    periods = periods.times(ratio)

    def paths(shard: Events) -> tuple[Floats, Ints]:
        seed = question.seed ^ int(hash_array(shard.sequences[:1])[0] >> 33)
        prepared = light._prepare_ahead(shard, exposure)[:2]
        return count_sums(*prepared, periods, replace(question, seed=seed))

    past = Past(
        tick,
        lambda: measure_swings(process, own, tick),
        lambda: first_events(own),
        lambda: events.total(paths, _add_paths),
        events.n_sequences / sample.n_sequences,
    )
    times = caller_times(sample.clock, ratio)
    with model._naming_explosions():
        return forecast_table(process, own, periods, question, past, model._training, times)


def _add_paths(one: tuple[Floats, Ints], other: tuple[Floats, Ints]) -> tuple[Floats, Ints]:
    n_paths = min(len(one[1]), len(other[1]))
    return one[0] + other[0], one[1][:n_paths] + other[1][:n_paths]


def _for_travel(model: Model[Any]) -> Model[Any]:
    """Without the table of training subjects, which `Harmless` needs for no prediction."""
    process, light = model.process_, copy.copy(model)
    if isinstance(model, Harmless):
        none = Subjects(*(column[:0] for column in vars(process.subjects).values()))
        light._process = replace(process, subjects=none)
    return light


_BY_SEQUENCE = "sequence_scores", "p_alive", "event_probability", "next_event_quantiles"
METHODS: dict[str, Callable[..., Any]] = {
    "fit": fit,
    "log_likelihood": log_likelihood,
    "forecast": forecast,
    **{name: partial(by_sequence, name) for name in _BY_SEQUENCE},
}
