"""A report on a fitted model, as one HTML page that needs no other file."""

from __future__ import annotations

import base64
import html
import io
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd

from .. import plots
from .._types import Duration
from ..cascades.estimator import CascadeEstimator
from ..data.events import Events
from ..estimator.model import Model
from ..harmless.mixture_model import MixtureModel
from ..io.files import atomic_write

_MAX_ROWS = 200
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 1100px;
       margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h2 { border-bottom: 1px solid #ccc; margin-top: 1.6em }
img { width: 540px; max-width: 100% }
.table { max-height: 28em; overflow: auto; margin: 1em 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
td, th { padding: 0.15em 0.8em; text-align: right; border-bottom: 1px solid #eee }
thead th { position: sticky; top: 0; background: #f4f4f4 }
"""


def write_report(
    path: str | os.PathLike[str],
    model: Model[Any],
    events: Events,
    *,
    graph: Any = None,
    horizon: Duration | None = None,
    comparison: pd.DataFrame | None = None,
    ranking: pd.DataFrame | None = None,
    title: str = "cohawkes report",
    notes: Sequence[str] = (),
) -> None:
    """The summary, checks of fit, plots and a forecast. Needs the 'plot' extra.

    `comparison` is a table from `evaluation.compare`, and `ranking` one from `bootstrap`. The
    horizon defaults to a twentieth of the observed time.
    """
    plots.require_matplotlib()
    if horizon is None:
        horizon = (events.end.max() - events.start.min()) / 20
        horizon = (
            max(round(horizon / events.step), 1) * events.step
            if events.step
            else float(f"{horizon:.2g}")
        )
    length = events.clock.duration("horizon", horizon)
    summary, test = model.summary(), model.ks_test(events)
    parts = [f"<h1>{html.escape(title)}</h1><h2>Model</h2>", _lines(*summary.lines, *notes)]
    parts += [
        _table(summary if ranking is None else ranking),
        *map(_figure, _model_plots(model, graph, ranking)),
    ]
    if comparison is not None:
        parts += [
            "<h2>Held-out scores</h2>",
            _lines(
                "Nats per later event, from fits to earlier ones. Gains are over the first row."
            ),
            _table(comparison),
        ]
    parts += [
        "<h2>Check of fit</h2>",
        _lines(
            f"Kolmogorov-Smirnov distance {test.statistic:.3f} on {test.n_residuals:,} rescaled gaps, "
            f"p = {test.pvalue:.2g}.",
            "With many events even a small misfit is significant; the plot shows where it lies.",
        ),
        _figure(partial(plots.qq, model, events)),
        _figure(partial(plots.intensity, model, events)),
        f"<h2>Forecast for the next {length:g} {events.clock.unit or 'units of time'}</h2>",
    ]
    try:
        table = model.forecast(events, length).sort_values(
            "expected", ascending=False, kind="stable"
        )
        parts += [
            _lines("Expected counts with 90% intervals, largest first."),
            _table(table),
            _figure(partial(plots.forecast, model, events, length)),
        ]
    except ValueError as error:
        parts.append(_lines(f"No forecast: {error}."))
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>{html.escape(title)}</title><style>{_STYLE}</style>"
    )
    with atomic_write(path) as file:
        file.write(
            f'<!doctype html><html lang="en"><head>{head}</head><body>{"".join(parts)}</body></html>'.encode()
        )


def _model_plots(
    model: Model[Any], graph: Any, ranking: pd.DataFrame | None
) -> list[Callable[..., Any]]:
    chosen: list[Callable[..., Any]] = []
    if isinstance(model, MixtureModel):
        chosen.append(partial(plots.identities, model))
        if graph is not None and model.block_ is not None:
            chosen.append(partial(plots.graph, model, graph))
    if isinstance(model, CascadeEstimator) and model.sources_ is not None:
        chosen += [
            partial(plots.ranking, model.ranking() if ranking is None else ranking),
            partial(plots.excitation, model),
        ]
    if isinstance(model, CascadeEstimator | MixtureModel):
        chosen.append(partial(plots.kernel, model))
    return [*chosen, partial(plots.convergence, model)] if hasattr(model, "report_") else chosen


def _lines(*lines: str) -> str:
    return f"<p>{'<br>'.join(map(html.escape, lines))}</p>"


def _table(table: pd.DataFrame) -> str:
    shown = pd.DataFrame(table).head(_MAX_ROWS).reset_index(drop=table.index.name is None)
    body = shown.to_html(index=False, border=0, float_format="{:.4g}".format, na_rep="")
    more = (
        _lines(f"The first {_MAX_ROWS} of {len(table):,} rows.") if len(table) > _MAX_ROWS else ""
    )
    return f'<div class="table">{body}</div>{more}'


def _figure(draw: Callable[..., Any]) -> str:
    from matplotlib.figure import Figure

    figure, image = Figure(figsize=(6, 4.2), layout="constrained"), io.BytesIO()
    title = draw(ax=figure.subplots()).get_title()
    figure.savefig(image, format="png", dpi=130, metadata={"Software": None})
    return f'<img alt="{html.escape(title)}" src="data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}">'
