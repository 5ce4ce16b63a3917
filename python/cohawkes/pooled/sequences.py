"""`Hawkes` on events without sources."""

from __future__ import annotations

from collections.abc import Sequence

from .._options import check_timescales
from .._types import Floats
from ..data.events import Events
from ..estimator.summary import FitReport
from ..prediction.particles import Univariate
from ..prediction.process import Process
from .fit import fit_pooled


def fit_sequences(
    events: Events,
    weights: Floats | None,
    *,
    decay: float | Sequence[float] | None,
    n_timescales: int | None,
    penalty: tuple[float, float],
    tol: float,
    max_iter: int,
) -> tuple[Process, FitReport]:
    fixed, count = check_timescales(decay, 1 if n_timescales is None else n_timescales)
    baseline, excitation, decays, optimum, at_boundary = fit_pooled(
        events.packed, fixed, count, weights=weights, penalty=penalty, tol=tol, max_iter=max_iter
    )
    l1, l2 = penalty
    plain = weights is None and not (l1 or l2)
    return Univariate(baseline, excitation, decays), FitReport.of(
        optimum,
        tol,
        optimum.value + l1 * excitation.sum() + l2 / 2 * excitation @ excitation,
        n_parameters=1 + count * (1 + (fixed is None)) if plain else None,
        at_boundary=at_boundary,
    )
