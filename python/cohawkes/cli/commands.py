"""One function for each command."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from .. import evaluation
from ..baselines import GammaPoisson
from ..cascades.estimator import CascadeEstimator
from ..datasets import make_communities
from ..estimator.model import Model
from ..estimator.tables import without_dust
from ..harmless.estimator import Harmless
from ..harmless.mixture_model import MixtureModel
from ..hawkes import Hawkes
from ..loading import load
from ..plots.style import require_matplotlib
from ..reporting.outlook import Outlook
from ..reporting.page import write_report
from . import judging
from .inputs import Inputs, exposure_of
from .models import fitted_model, load_state, model_in, new_model, with_rivals
from .outputs import check_outputs, unused_name, write_table


def fit(options: Namespace) -> None:
    check_outputs(options)
    inputs = Inputs(options)
    model, events = new_model(inputs), inputs.events
    _check_source_flags(inputs, model)
    more = {"checkpoint": options.checkpoint} if options.checkpoint else {}
    model.fit_any(events, inputs.graph(), **more)
    path = options.output or unused_name(options.data, ".cohawkes")
    model.save(path)
    summary = model.summary()
    print(f"{summary}\n\nSaved the model to {path}.")
    if options.state:
        model.state(events).save(options.state)
        print(f"Saved the state to {options.state}.")
    table = _ranking(model, inputs)
    if table is not None:
        wanted = ("influence", "influence_lower", "influence_upper", "rank_lower", "rank_upper")
        columns = [name for name in (*wanted, "null_influence", "p_value") if name in table]
        shown = without_dust(table[columns]).to_string(float_format="{:.4g}".format, max_rows=60)
        print(f"\nInfluence{', with 90% intervals' * bool(options.bootstrap)}:\n{shown}")
    if options.links and isinstance(model, CascadeEstimator):
        write_table(model.edges(events, options.fdr), options.links)
    if options.table:
        if table is None:
            table = model.subjects() if isinstance(model, MixtureModel) else summary
        write_table(table.reset_index(drop=table.index.name is None), options.table)


def evaluate(options: Namespace) -> None:
    check_outputs(options)
    judging.evaluate(Inputs(options))


def forecast(options: Namespace) -> None:
    if (options.data is None) == (options.state is None) or (options.state and options.load):
        raise ValueError("forecast needs either a file of events, or --state")
    check_outputs(options)
    question = {name: getattr(options, name) for name in ("every", "by", "level", "arrivals")}
    question["random_state"] = options.seed or 0
    if options.state:
        state = load_state(options)
        if options.end is not None:
            state.update(end=options.end)
        more = {"sequences": options.only, "exposure": exposure_of(options)}
        table = state.forecast(options.horizon, **question, **more)
    else:
        inputs = Inputs(options)
        events = inputs.events.select(options.only) if options.only else inputs.events
        for name in ("horizon", "every"):  # before the fit, which may be long
            if (length := getattr(options, name)) is not None:
                events.clock.duration(name, length, events.end.max())
        table = fitted_model(inputs).forecast(events, options.horizon, **question)
    write_table(table, options.output)


def update(options: Namespace) -> None:
    check_outputs(options)
    if options.load:
        if options.data is None or Path(options.state).exists():
            raise ValueError(
                "--load starts a new state, from a file of all events so far and a --state that "
                "does not exist yet; leave it out to update a state"
            )
        inputs = Inputs(options)
        state = fitted_model(inputs).state(inputs.events)
    else:
        state = load_state(options)
        if options.data is None:
            state.update(end=options.end)
        else:
            for name, value in state._reading_options().items():
                setattr(options, name, getattr(options, name) or value)
            state.update(Inputs(options).events)
    # The state comes last: if anything fails, the same command can be run again.
    if options.table:
        write_table(state.subjects().reset_index(), options.table)
    state.save(options.state)
    print(f"Saved the state to {options.state}: {repr(state).removeprefix('<State: ')[:-1]}.")


def simulate(options: Namespace) -> None:
    check_outputs(options)
    events = model_in(load(options.load)).simulate(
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
    _check_source_flags(inputs, new_model(inputs))
    events, notes = inputs.events, inputs.notes
    outlook = Outlook.of(events, options.horizon, options.every, options.level)
    model, comparison, tried = fitted_model(inputs), None, None
    try:
        split = evaluation.split_time(events)
        comparison = evaluation.compare(
            with_rivals(inputs), split, inputs.graph(split.train), n_jobs=options.jobs
        )
    except ValueError as error:
        notes.append(f"No held-out comparison: {error}.")
    try:
        tried = outlook.backtest(model, inputs.graph, options.jobs) if options.backtest else None
    except ValueError as error:
        notes.append(f"No back-test: {error}.")
    path = options.output or unused_name(options.data, ".html")
    write_report(
        path,
        model,
        events,
        graph=inputs.graph(),
        horizon=outlook.horizon,
        every=outlook.every,
        level=options.level,
        backtest=False if tried is None else tried,
        comparison=comparison,
        ranking=_ranking(model, inputs),
        title=options.title or Path(options.data).name,
        notes=notes,
    )
    print(f"Wrote {path}.")


def demo(options: Namespace) -> None:
    data = make_communities(random_state=options.seed or 0)
    split = evaluation.split_time(data.events)
    print(f"Simulated 4 communities, each with its own behaviour:\n{data.events}\n{data.graph}\n")
    model = Harmless(4).fit(split.train, data.graph)
    print(f"{model.summary()}\n")
    print("Nats per event on the last fifth of the time, which the fits did not see:")
    rivals: dict[str, Model[Any]] = {
        "pooled Hawkes": Hawkes().fit(split.train),
        "gamma-mixed Poisson": GammaPoisson().fit(split.train),
        "HARMLESS without the graph": Harmless(4).fit(split.train),
        "HARMLESS": model,
    }
    scores = pd.Series({name: split.score(rival) for name, rival in rivals.items()})
    table = pd.DataFrame({"score": scores, "gain": scores - scores.iloc[0]})
    print(table.to_string(float_format="{:.4f}".format))


def _check_source_flags(inputs: Inputs, model: Model[Any]) -> None:
    ranks = inputs.events.sources is not None and isinstance(model, CascadeEstimator)
    for name in ("bootstrap", "permutations", "links"):
        if getattr(inputs.options, name, None) and not ranks:
            raise ValueError(
                f"--{name} is for rankings of sources; name a --source column, with --model coarse or hawkes"
            )


def _ranking(model: Model[Any], inputs: Inputs) -> pd.DataFrame | None:
    """The ranking with the intervals and p-values that the flags ask for, if any."""
    options, table = inputs.options, None
    if not isinstance(model, CascadeEstimator):
        return None
    more = {"n_jobs": options.jobs, "random_state": options.seed or 0}
    if options.bootstrap:
        table = model.bootstrap(inputs.events, options.bootstrap, **more)
    if options.permutations:
        tested = model.permutation_test(inputs.events, options.permutations, **more)
        table = tested if table is None else table.assign(**tested[["null_influence", "p_value"]])
    return table
