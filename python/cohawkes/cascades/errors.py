"""Standard errors of a cascade model."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._types import Floats
from ..optimize.information import standard_errors
from .objective import CascadeObjective, CascadeParameters

MAX_FREE_PARAMETERS = 3000


def cascade_errors(
    objective: CascadeObjective,
    at: CascadeParameters,
    quantities: Callable[[CascadeParameters], Floats],
) -> Floats:
    """Differences the exact gradient. Parameters at a bound are held there."""
    x = objective.flatten(at)
    lower, upper = objective.limits(at)
    width = objective.curvature(at, objective.evaluate(at)[1]) ** -0.5
    free = np.flatnonzero((x - lower > 1e-3 * width) & (upper - x > 1e-3 * width))
    if len(free) > MAX_FREE_PARAMETERS:
        raise ValueError(
            f"the fit has {len(free):,} free parameters, and standard errors are limited to "
            f"{MAX_FREE_PARAMETERS:,}; use bootstrap"
        )
    hessian, jacobian = [], []
    for j in free:
        step = np.zeros(len(x))
        step[j] = 1e-4 * width[j]
        high, low = (objective.unflatten(moved, at) for moved in (x + step, x - step))
        hessian.append(
            (objective.evaluate(high)[1] - objective.evaluate(low)[1])[free] / (2 * step[j])
        )
        jacobian.append((quantities(high) - quantities(low)) / (2 * step[j]))
    information = -np.array(hessian)
    return standard_errors((information + information.T) / 2, np.array(jacobian).T)
