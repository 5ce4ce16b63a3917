"""Fitting a model again, to resampled or shuffled events."""

from __future__ import annotations

from .._types import Floats
from ..data.events import Events
from .axis import Axis
from .climber import Climber
from .parts.climbing import climb_from
from .parts.objective import Data
from .parts.pairs import select_pairs
from .parts.starts import even_factors
from .plain.fit import make_objective
from .plain.fitter import PlainFitter
from .plain.objective import PlainParameters
from .process import CascadeProcess
from .settings import Settings


def refit(
    settings: Settings, process: CascadeProcess, events: Events, weights: Floats
) -> dict[str, Floats]:
    """The columns of the ranking for other events, with the same parts and from the fitted values."""
    axis, climber = Axis(events, process.grid), Climber(settings.max_iter)
    # A replicate needs far less precision than the spread between replicates.
    if isinstance(process.parameters, PlainParameters):
        objective = make_objective(settings, events, process.sources, weights)
        fitter = PlainFitter(
            objective, max(settings.tol, 1e-3 / objective.scales.n_scored), climber
        )
        found = fitter.fit(settings, process.parameters.per(axis.width))
        return found.parameters.per(1 / axis.width).by_source()
    data, at = Data(settings, axis, process.sources, weights), process.general.per(axis.width)
    tolerance = max(0.005, 1e-6 * data.scales.n_scored)
    if not at.excitation.has_influence and settings.allowed is None:
        # How much influence the data allow is worth knowing even if none was kept.
        at = at.with_excitation(even_factors(data, at.excitation, 0.02))
    fit = climb_from(data, climber, at, tolerance)
    if settings.rank is None and "pruning" in process.parts and not at.excitation.rank:
        # Without a background, a source's influence is 0 or not by the choice of pairs.
        fit = climb_from(
            data, climber, fit.at.with_excitation(select_pairs(fit.objective, fit.at)), tolerance
        )
    return fit.at.per(1 / axis.width).by_source()
