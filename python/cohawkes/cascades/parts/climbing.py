"""The best parameters for given parts and pairs."""

from __future__ import annotations

from typing import NamedTuple

from ..._types import Floats
from ...optimize.newton import Optimum
from ..climber import Climber
from .excitation import Excitation
from .objective import Data, PartsObjective
from .parameters import PartsParameters


class Fit(NamedTuple):
    at: PartsParameters
    objective: PartsObjective
    optimum: Optimum

    @property
    def value(self) -> float:
        return self.optimum.value

    @property
    def excitation(self) -> Excitation:
        return self.at.excitation


def climb_from(data: Data, climber: Climber, start: PartsParameters, tolerance: float) -> Fit:
    """The best model with the parts and pairs of the start; `tolerance` is in nats."""
    objective = PartsObjective(data, start)
    tolerance *= slack(objective.flatten(start))
    found = climber.climb(
        objective.value_and_gradient,
        objective.curvature,
        objective.flatten(start),
        objective.limits(),
        tolerance,
    )
    at = objective.unflatten(found.x)
    return Fit(at.with_excitation(at.excitation.normalised()), objective, found)


def slack(x: Floats) -> float:
    """What is left to gain counts beside the noise in the parameters, which grows with their number."""
    return max(1.0, len(x) / 100)
