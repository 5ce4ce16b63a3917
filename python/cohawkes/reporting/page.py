"""A report for whoever must act on a forecast, as one HTML page that needs no other file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._options import check_number
from .._types import Duration
from ..cascades.estimator import CascadeEstimator
from ..data.events import Events
from ..estimator.model import Model
from ..evaluation import Backtest
from ..harmless.mixture_model import MixtureModel
from ..io.files import atomic_write, check_writable
from ..plots.style import require_matplotlib
from . import findings, markup
from .outlook import Outlook, show_time


def write_report(
    path: str | os.PathLike[str],
    model: Model[Any],
    events: Events,
    *,
    graph: Any = None,
    horizon: Duration | None = None,
    every: Duration | None = None,
    level: float = 0.9,
    backtest: Backtest | bool = True,
    comparison: pd.DataFrame | None = None,
    ranking: pd.DataFrame | None = None,
    edges: pd.DataFrame | None = None,
    title: str = "cohawkes report",
    notes: Sequence[str] = (),
) -> None:
    """Write one HTML page: the forecast and its record, who is who, the findings and the checks.

    The total includes newcomers, if they were still arriving late in the log. Needs the "plot" extra.

    Parameters
    ----------
    path : str or path
        An earlier file there survives any failure.
    model : Model
        A fitted model.
    events : Events
        The events, with their windows.
    graph : Graph, optional
        The graph that the model was fitted with.
    horizon, every : duration, optional
        The length of the forecast and of its periods. By default round ones that suit the log.
    level : float
        The share of outcomes that an interval should hold.
    backtest : Backtest or bool
        A result of `evaluation.backtest` with the same periods. True makes one, which fits the
        model again at up to three cuts; False leaves it out.
    comparison : DataFrame, optional
        A table from `evaluation.compare`, with this model last.
    ranking : DataFrame, optional
        A table from `model.bootstrap` or `model.permutation_test`.
    edges : DataFrame, optional
        A table from `model.edges`; by default that of these events.
    title : str
        The page's heading.
    notes : list of str
        Lines to show under it.

    Examples
    --------
    >>> import cohawkes as ch
    >>> events = ch.Hawkes.from_params(0.2, 0.5, 1).simulate(100, 50, random_state=0)
    >>> ch.write_report("report.html", ch.Hawkes().fit(events), events, horizon=20, every=5)
    """
    require_matplotlib()
    check_writable(path)
    model._prepare_ahead(events, None)
    outlook = Outlook.of(
        events, horizon, every, check_number("level", level, positive=True, below=1)
    )
    notes, tried = list(notes), backtest if isinstance(backtest, Backtest) else None
    if backtest is True and model._report is not None:
        try:
            tried = outlook.backtest(model, graph)
        except ValueError as error:
            notes.append(f"No back-test: {error}.")
    parts = [markup.tag("p", " ".join([_describe(events), *notes]), "note")]
    try:
        answer = outlook.sections(model, tried)
    except ValueError as error:
        answer = [markup.tag("p", f"No forecast: {error}.", "warning")]
    parts += [
        answer[0],
        *(markup.tag("p", text, "warning") for text in findings.fit_warnings(model)),
    ]
    parts += answer[1:]
    if isinstance(model, MixtureModel) and len(model.baseline_) > 1:
        parts += findings.segments(model, outlook, graph)
    if isinstance(model, CascadeEstimator) and model.sources_ is not None:
        parts += findings.leaders(model, events, ranking, edges)
    parts += findings.findings(model) + findings.checks(model, events, comparison)
    with atomic_write(path) as file:
        file.write(markup.page(title, parts))


def _describe(events: Events) -> str:
    span = events.clock.from_floats(np.array([events.start.min(), events.end.max()]))
    first, last = map(show_time(events), span)
    sequences = f" in {events.n_sequences:,} sequences" * (events.n_sequences > 1)
    sources = "" if events.sources is None else f" over {len(events.sources):,} sources"
    return f"From {events.n_events:,} events{sequences}{sources}, {first} to {last}."
