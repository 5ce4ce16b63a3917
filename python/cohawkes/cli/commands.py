"""One function for each command."""

from __future__ import annotations

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import evaluation
from ..baselines import GammaPoisson
from ..cascades.estimator import CascadeEstimator
from ..datasets import make_communities
from ..estimator.model import Model
from ..estimator.summary import FitWarning
from ..harmless.estimator import Harmless
from ..harmless.mixture_model import MixtureModel
from ..hawkes import Hawkes
from ..loading import load
from ..plots import require_matplotlib
from ..reporting.page import write_report
from .inputs import Inputs, exposure_of
from .outputs import check_outputs, unused_name, write_table


def fit(options: Namespace) -> None:
    check_outputs(options)
    inputs = Inputs(options)
    model = inputs.new_model()
    if options.bootstrap and inputs.events.sources is None:
        raise ValueError("--bootstrap is for rankings of sources; name a --source column")
    more = {"checkpoint": options.checkpoint} if options.checkpoint else {}
    model.fit_any(inputs.events, inputs.graph(), **more)
    path = options.output or unused_name(options.data, ".cohawkes")
    model.save(path)
    summary = model.summary()
    print(f"{summary}\n\nSaved the model to {path}.")
    table = _ranking(model, inputs)
    if table is not None:
        columns = ["influence", "influence_lower", "influence_upper", "rank_lower", "rank_upper"]
        print(
            f"\n90% intervals:\n{table[columns].to_string(float_format='{:.4g}'.format, max_rows=60)}"
        )
    if options.table:
        table = (
            model.subjects()
            if isinstance(model, MixtureModel)
            else summary
            if table is None
            else table
        )
        write_table(table.reset_index(drop=table.index.name is None), options.table)


def evaluate(options: Namespace) -> None:
    check_outputs(options)
    inputs = Inputs(options)
    events = inputs.events
    if options.split == "time":
        split = evaluation.split_time(events, options.cut)
    elif options.cut is not None:
        raise ValueError("--cut needs --split time")
    elif options.split == "last":
        split = evaluation.split_last(events)
    else:
        split = evaluation.split_sequences(events, random_state=options.seed or 0)
    table = _compare(inputs, split)
    print(
        f"Nats per event on {split.counts().sum():,} held-out events; gains are over the first row."
    )
    print(table.to_string(float_format="{:.4f}".format, na_rep=""))
    for name in table.index[~table["converged"]]:
        warnings.warn(f"{name} did not converge, so its score is unsure", FitWarning, stacklevel=1)
    if options.output:
        write_table(table.reset_index(), options.output)


def forecast(options: Namespace) -> None:
    check_outputs(options)
    inputs = Inputs(options)
    horizon = inputs.events.clock.duration("horizon", options.horizon)
    table = inputs.fitted_model().forecast(
        inputs.events, horizon, level=options.level, random_state=options.seed or 0
    )
    write_table(table, options.output)


def simulate(options: Namespace) -> None:
    check_outputs(options)
    events = load(options.load).simulate(
        options.end,
        options.sequences,
        start=options.start,
        exposure=exposure_of(options),
        random_state=options.seed,
        max_events=options.max_events,
    )
    write_table(events.to_frame(), options.output)


def report(options: Namespace) -> None:
    check_outputs(options)
    require_matplotlib()
    inputs = Inputs(options)
    model, comparison = inputs.fitted_model(), None
    try:
        comparison = _compare(inputs, evaluation.split_time(inputs.events))
    except ValueError as error:
        inputs.notes.append(f"No held-out comparison: {error}.")
    path = options.output or unused_name(options.data, ".html")
    write_report(
        path,
        model,
        inputs.events,
        graph=inputs.graph(),
        horizon=options.horizon,
        comparison=comparison,
        ranking=_ranking(model, inputs),
        title=Path(options.data).name,
        notes=inputs.notes,
    )
    print(f"Wrote {path}.")


def demo(options: Namespace) -> None:
    data = make_communities(random_state=options.seed or 0)
    split = evaluation.split_time(data.events)
    print(f"Simulated 4 communities, each with its own behaviour:\n{data.events}\n{data.graph}\n")
    model = Harmless(4).fit(split.train, data.graph)
    print(
        f"{model.summary()}\n\nNats per event on the last fifth of the time, which the fits did not see:"
    )
    rivals: dict[str, Model[Any]] = {
        "pooled Hawkes": Hawkes().fit(split.train),
        "gamma-mixed Poisson": GammaPoisson().fit(split.train),
        "HARMLESS without the graph": Harmless(4).fit(split.train),
        "HARMLESS": model,
    }
    scores = pd.Series({name: split.score(rival) for name, rival in rivals.items()})
    print(
        pd.DataFrame({"score": scores, "gain": scores - scores.iloc[0]}).to_string(
            float_format="{:.4f}".format
        )
    )


def _compare(inputs: Inputs, split: evaluation.Split) -> pd.DataFrame:
    """The chosen model, after the simpler ones that it should beat."""
    model, events = inputs.new_model(), inputs.events
    simpler: list[Model[Any]] = [Hawkes(), GammaPoisson()] if events.step is None else [Hawkes()]
    named = {repr(one): one for one in simpler}
    if isinstance(model, CascadeEstimator) and events.sources is not None:
        named = {}
        if len(events.sources) <= 1000:  # the vanilla solver grows with their square
            mask = np.eye(len(events.sources), dtype=bool)
            named["self-excitation only"] = Hawkes(
                model.decay, model.n_timescales, gate=model.gate, mask=mask
            )
    return evaluation.compare(
        {**named, repr(model): model}, split, inputs.graph(split), n_jobs=inputs.options.jobs
    )


def _ranking(model: Model[Any], inputs: Inputs) -> pd.DataFrame | None:
    options = inputs.options
    if not options.bootstrap or not isinstance(model, CascadeEstimator):
        return None
    return model.bootstrap(
        inputs.events, options.bootstrap, n_jobs=options.jobs, random_state=options.seed or 0
    )
