"""Standard errors of a cascade model, from the observed information."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .._types import Floats
from ..data.events import Events
from ..estimator.base import scale_columns
from ..optimize.information import standard_errors
from .axis import Axis
from .parts.objective import Data, PartsObjective
from .parts.parameters import PartsParameters
from .plain.fit import make_objective
from .plain.objective import PlainParameters
from .process import CascadeProcess
from .settings import Settings

MAX_FREE_PARAMETERS = 3000


def error_table(settings: Settings, process: CascadeProcess, events: Events) -> pd.DataFrame:
    """parameter, [source, target,] estimate, standard_error."""
    axis, sources = Axis(events, process.grid), process.sources
    at = process.parameters.per(axis.width)
    unflatten: Callable[[Floats], PartsParameters]
    if isinstance(at, PlainParameters):
        plain, like = make_objective(settings, events, sources, None), at
        x, limits, counts = plain.flatten(at), plain.limits(at), plain.cascades.counts

        def gradient(y: Floats) -> Floats:
            return plain.evaluate(plain.unflatten(y, like))[1]

        def unflatten(y: Floats) -> PartsParameters:
            return PartsParameters.of(plain.unflatten(y, like), process.gate)

        curvature = plain.curvature(at, gradient(x))
    else:
        objective = PartsObjective(Data(settings, axis, sources, None), at)
        x, limits, counts = objective.flatten(at), objective.limits(), objective.data.counts

        def gradient(y: Floats) -> Floats:
            return objective.value_and_gradient(y)[1]

        unflatten, curvature = objective.unflatten, objective.curvature(x, gradient(x))

    def quantities(y: Floats) -> dict[str, Any]:
        return _quantities(
            unflatten(y).per(1 / axis.width), counts, settings.rank is None, sources is None
        )

    errors = _delta_method(
        x,
        limits,
        curvature,
        gradient,
        lambda y: np.concatenate([np.ravel(q) for q in quantities(y).values()]),
    )
    labels = np.array([0]) if sources is None else sources
    rows = [
        (name, *(*(labels[j] for j in place), None, None)[:2], value)
        for name, values in quantities(x).items()
        for place, value in np.ndenumerate(values)
    ]
    table = pd.DataFrame(rows, columns=["parameter", "source", "target", "estimate"], dtype=object)
    table = table.astype({"estimate": float}).assign(standard_error=errors)
    return table.drop(columns=["source", "target"]) if sources is None else table


def _quantities(
    at: PartsParameters, counts: Floats, by_pair: bool, univariate: bool
) -> dict[str, Any]:
    excitation, found = at.excitation, at.by_source()
    if set(at.baseline.parts) - {"popularity"}:
        del found["baseline"]  # it trades off against the level of the other factors
    if univariate:
        found = {"baseline": at.baseline.rates, "excitation": excitation.own}
    elif by_pair:
        found["excitation"] = excitation.matrix()
    found |= scale_columns("decay", excitation.decay)
    if len(excitation.decay) > 1:
        found |= scale_columns("share", excitation.shares(counts))
    return found | ({"popularity_shape": at.baseline.shape[0]} if len(at.baseline.shape) else {})


def _delta_method(
    x: Floats,
    limits: tuple[Floats, Floats],
    curvature: Floats,
    gradient: Callable[[Floats], Floats],
    quantities: Callable[[Floats], Floats],
) -> Floats:
    """Differences the exact gradient. Parameters at a bound are held there."""
    width = curvature**-0.5
    free = np.flatnonzero((x - limits[0] > 1e-3 * width) & (limits[1] - x > 1e-3 * width))
    if len(free) > MAX_FREE_PARAMETERS:
        raise ValueError(
            f"the fit has {len(free):,} free parameters, and standard errors are limited to "
            f"{MAX_FREE_PARAMETERS:,}; use bootstrap"
        )
    hessian, jacobian = [], []
    for j in free:
        step = np.zeros(len(x))
        step[j] = 1e-4 * width[j]
        hessian.append((gradient(x + step) - gradient(x - step))[free] / (2 * step[j]))
        change, middle = quantities(x + step) - quantities(x - step), quantities(x)
        # Rounding must not make a quantity move along a direction that is not identified.
        jacobian.append(
            np.where(np.abs(change) > 1e-13 * np.abs(middle), change, 0) / (2 * step[j])
        )
    information = -np.array(hessian)
    return standard_errors((information + information.T) / 2, np.array(jacobian).T)
