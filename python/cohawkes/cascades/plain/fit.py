"""From events and settings to a plain model and the report of its fit."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ... import backend
from ..._types import Floats, Labels
from ...data.events import Events
from ...data.labels import show
from ...estimator.summary import FitReport
from ...intensity.scales import Scales
from ...optimize.parallel import parallel_map
from ...optimize.runtime import single_threaded_blas
from ..axis import Axis
from ..climber import Climber, stop_reason
from ..settings import Settings
from .fitter import PlainFit, PlainFitter
from .objective import PlainObjective, PlainParameters

IMPOSSIBLE = (
    "an event is impossible under this model: its source has size 0 then, and no earlier "
    "event can excite it; correct the exposure, or drop the event"
)


def fit_plain(
    settings: Settings, events: Events, weights: Floats | None, climber: Climber
) -> tuple[PlainParameters, FitReport, backend.Cascades]:
    """The parameters count time in the kernels' unit."""
    objective = make_objective(settings, events, events.sources, weights)
    found = PlainFitter(objective, settings.tol, climber).fit(settings, None)
    at, optimum = _best_of_restarts(found, settings, events, weights)
    if not np.isfinite(optimum.value) or not np.isfinite(optimum.optimality):
        raise ValueError(IMPOSSIBLE)
    plain = weights is None and not (settings.l1 or settings.l2)
    count = len(at.own) + settings.n_excitation_parameters(len(at.own)) + objective.n_kernel
    report = FitReport.of(
        optimum._replace(optimality=optimum.optimality / objective.scales.n_scored),
        settings.tol,
        optimum.value + objective.penalty(at),
        n_parameters=count if plain else None,
        reason=stop_reason(optimum, settings.tol * objective.scales.n_scored, settings.max_iter),
        at_boundary=boundaries(objective, at, optimum.x, events.sources),
    )
    if objective.decay is None:
        order = np.argsort(at.decay)
        at = replace(at, decay=at.decay[order], shares=at.shares[order])
    return at, report, objective.cascades


def make_objective(
    settings: Settings, events: Events, sources: Labels | None, weights: Floats | None
) -> PlainObjective:
    return PlainObjective(
        Axis(events).pack(sources, settings.gate, weights=weights),
        Scales.of(events.packed, weights),
        settings.gate,
        events.step is not None,
        None if settings.decay is None else settings.decay * (events.step or 1),
        settings.n_timescales or 1,
        settings.l1,
        settings.l2,
    )


@dataclass
class _Restart:
    """A coarse fit from a random start."""

    settings: Settings
    events: Events
    weights: Floats | None
    like: PlainParameters

    def __call__(self, seed: tuple[int, int]) -> PlainFit:
        objective = make_objective(self.settings, self.events, self.events.sources, self.weights)
        fitter = PlainFitter(objective, self.settings.tol, Climber(self.settings.max_iter))
        with single_threaded_blas():
            return fitter.restart_coarse(self.like, np.random.default_rng(seed))

    def __sizeof__(self) -> int:
        return self.events.__sizeof__()


def _best_of_restarts(
    found: PlainFit, settings: Settings, events: Events, weights: Floats | None
) -> PlainFit:
    if not settings.n_restarts:
        return found
    work = _Restart(settings, events, weights, found.parameters)
    seeds = [(settings.seed, j) for j in range(settings.n_restarts)]
    for other in parallel_map(work, seeds, settings.n_jobs, settings.progress):
        # Only a clear win counts, or the seed would choose among equal optima.
        if other.optimum.value > found.optimum.value + 1e3 * settings.tol * events.n_events:
            found = other
    return found


def boundaries(
    objective: PlainObjective, at: PlainParameters, x: Floats, sources: Labels | None
) -> tuple[str, ...]:
    """`x` is the optimiser's vector, whose factors are not yet normalised as those of `at` are."""
    flags = []
    slow, fast = objective.decay_limits
    if objective.decay is None and (at.decay.min() < 1.01 * slow or at.decay.max() > 0.99 * fast):
        flags.append("decay")
    if len(silent := np.flatnonzero(at.baseline < 10 * objective.least_baseline)):
        named = (
            ""
            if sources is None
            else " at " + ", ".join(show(label) for label in sources[silent[:5]])
        )
        flags.append(f"baseline (0{named}{f' and {len(silent) - 5:,} more' * (len(silent) > 5)})")
    if at.spread(np.ones(len(at.own))).sum() + at.own.sum() < 1e-7:
        flags.append("excitation (0)")
    if at.receiver is not None:
        factors = slice(len(at.own), len(at.own) + 2 * at.sender.size)
        ceiling = objective.limits(at)[1][factors]
        absurd = at.by_source()["influence"].max() > max(objective.scales.n_scored, 100)
        if absurd or ((x[factors] >= ceiling) & (ceiling > 0)).any():
            flags.append("sender or receiver (grows without limit; set l2)")
    return tuple(flags)
