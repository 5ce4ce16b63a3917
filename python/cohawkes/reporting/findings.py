"""The report's later sections: segments or the ranking, what the model found, and the checks."""

from __future__ import annotations

from functools import partial
from typing import Any

import pandas as pd

from .. import plots
from ..cascades.estimator import CascadeEstimator
from ..data.events import Events
from ..estimator.model import Model
from ..estimator.wording import PARTS, as_percent, as_probability, per_unit
from ..harmless.mixture_model import MixtureModel
from ..plots.timing import kernels_of
from . import markup
from .outlook import Outlook

_SMALL_MISFIT = 0.02


def segments(model: MixtureModel, outlook: Outlook, graph: Any) -> list[str]:
    """The kinds of subject."""
    table = model.segments(outlook.events, outlook.horizon)
    words = (
        "Each subject is in the segment whose behaviour it most likely shares. The rate is for each "
        "subject, after its first event; the time since the last event is the segment's median."
    )
    if "dropout" in model.parts_:
        words += " Still active is the estimated share that has not left for good."
    else:
        table = table.drop(columns="still_active")
        words += " The model does not say that any subject has left for good."
    if (fitted := len(model.responsibility_)) != outlook.events.n_sequences:
        words += f" The plot shows the {fitted:,} subjects that the model was fitted to."
    draws: list[markup.Draw] = [partial(plots.identities, model)]
    if graph is not None and model.block_ is not None:
        draws.append(partial(plots.graph, model, graph))
    table = table.rename(columns={"expected": "events to come"})
    return [
        markup.tag("h2", "Kinds of subject"),
        markup.tag("p", words),
        markup.table(table, {"share": as_percent, "still_active": as_percent}),
        markup.figures(*draws),
    ]


def leaders(
    model: CascadeEstimator,
    events: Events,
    ranking: pd.DataFrame | None,
    edges: pd.DataFrame | None,
) -> list[str]:
    """The ranking of the sources, and the network."""
    ranking = model.ranking() if ranking is None else ranking
    first, test = ranking.iloc[0], getattr(model, "influence_test_", None)
    if first["influence"] < 0.001:
        return [
            markup.tag("h2", "Who leads whom"),
            markup.tag("p", "Nobody: the events show no sign that one source sets off another."),
            markup.folded("The sources", markup.table(ranking.drop(columns="rank"))),
        ]
    words = (
        f"The leader is {ranking.index[0]}: each of its events is followed by "
        f"{markup.number(first['influence'])} more in other sources. That number is a source's "
        "influence."
    )
    if test is not None:
        verdict = (
            "fit the events clearly worse"
            if test.pvalue < 0.05
            else "fit about as well, so the ranking may be chance"
        )
        words += f" Sources with no influence at all would {verdict} ({_p(test.pvalue)})."
    if edges is None:
        try:
            edges = model.edges(events)
        except ValueError as error:
            words += f" The links were not tested: {error}."
    second = (
        partial(plots.excitation, model, 20) if edges is None else partial(plots.network, edges)
    )
    parts = [
        markup.tag("h2", "Who leads whom"),
        markup.tag("p", words),
        markup.tag(
            "p",
            "Timing alone does not prove cause: sources that share a topic also look as if they "
            "set each other off.",
            "note",
        ),
        markup.figures(partial(plots.ranking, ranking, 20), second, height=5),
        markup.folded("The ranking", _level_note(ranking), markup.table(ranking)),
    ]
    if edges is not None and len(edges):
        strongest = edges.sort_values("excitation", ascending=False, kind="stable")
        table = markup.table(strongest, {"target": str})
        parts.append(markup.folded("The links that the data support", _level_note(edges), table))
    return parts


def findings(model: Model[Any]) -> list[str]:
    """The parts kept, and how an event's effect fades."""
    lines, draws, tables = [], list[markup.Draw](), []
    masses, _ = kernels_of(model)
    excited = masses.max() > 1e-3 and model.branching_ratio_ > 1e-3
    # Without sources, the plot of the time scales is the kernel's running sum, and stands for it.
    cumulative = "timescales" in model.parts_ and model.process_.source_labels() is None
    for name in sorted(model.parts_, key=lambda name: (name != "cycle", name == "rounding")):
        heading, meaning = PARTS.get(name, (name, "kept"))
        lines.append(f"{heading}: {meaning}.")
        if name in ("rounding", "once", "pruning") or (name == "timescales" and not cumulative):
            continue
        if len(table := model.part_table(name)) > 2:
            draws.append(partial(plots.part, model, name))
        else:
            tables.append(markup.folded(heading, markup.table(table)))
    if excited and not cumulative:
        draws.append(partial(plots.kernel, model))
    if not excited:
        lines.append("No sign that one event sets off others.")
    elif not model.parts_:
        lines.append("Events come at a steady rate, and each makes others more likely for a while.")
    return [
        markup.tag("h2", "What the model found"),
        markup.items(lines),
        markup.figures(*draws),
        *tables,
    ]


def fit_warnings(model: Model[Any]) -> list[str]:
    """Flags of the fit that bear on every number in the report."""
    found = []
    if model._report is not None and not model.converged_ and model._complaints():
        found.append("The fit did not converge, so every number here is unsure.")
    if model.explosive_:
        found.append("The model is explosive: in it, events set each other off without limit.")
    return found


def checks(model: Model[Any], events: Events, comparison: pd.DataFrame | None) -> list[str]:
    """The test of fit, held-out scores, and the model's summary."""
    test, summary = model.ks_test(events), model.summary()
    facts = (
        f"(Kolmogorov-Smirnov test on {test.n_residuals:,} gaps: distance {test.statistic:.3f}, "
        f"{_p(test.pvalue)}.)"
    )
    verdict = markup.tag(
        "p",
        f"The model passes the check of fit: the gaps between events are as it expects. {facts}",
    )
    if test.pvalue < 0.01:
        size = (
            "The misfit is small, and shows only because there are many events."
            if test.statistic < _SMALL_MISFIT
            else "Do not rely on the exact timing of single events, and judge totals by the back-test."
        )
        words = f"The model fails the check of fit: the gaps between events are not as it expects. {size}"
        verdict = markup.tag("p", f"{words} {facts}", "warning")
    parts = [
        markup.tag("h2", "Checks"),
        verdict,
        markup.figures(partial(plots.qq, model, events), partial(plots.intensity, model, events)),
    ]
    if comparison is not None:
        last, first = comparison.iloc[-1], comparison.index[0]
        words = (
            f"On later events that no fit had seen, {last.name} gave each event "
            f"{as_probability(last['gain'])} than {first} did. Scores are in nats per event."
        ).replace("times the probability than", "times the probability that")
        formats = dict.fromkeys(("score", "gain", "standard_error"), "{:.3f}".format)
        parts += [
            markup.tag("p", words),
            markup.table(comparison.drop(columns="converged", errors="ignore"), formats),
        ]
    details = [markup.items(list(summary.lines)), markup.table(summary, {"share": as_percent})]
    details.append(markup.tag("p", f"Baselines and decays are {per_unit(model.unit_)}.", "note"))
    return [*parts, markup.folded("The model and its parameters", *details)]


def _p(value: float) -> str:
    return "p under 0.001" if value < 0.001 else f"p = {value:.3f}"


def _level_note(table: pd.DataFrame) -> str:
    level = table.attrs.get("level")
    return (
        markup.tag("p", f"Lower and upper bound a {100 * level:g}% interval.", "note")
        if level
        else ""
    )
