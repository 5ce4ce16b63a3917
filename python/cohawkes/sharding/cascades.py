"""Cascade models: from the fit to a sample, on to the optimum for all the shards."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import backend
from .._types import Floats
from ..cascades.axis import Axis, first_repeat
from ..cascades.climber import Climber, stop_reason
from ..cascades.fit import at_mean_rates
from ..cascades.parts.climbing import Fit
from ..cascades.parts.excitation import ByScale, Excitation
from ..cascades.parts.objective import Data, Evaluation, PartsObjective
from ..cascades.parts.pairs import select_pairs
from ..cascades.parts.parameters import PartsParameters
from ..cascades.parts.search import LEAST_TOLERANCE
from ..cascades.plain.fit import boundaries, make_objective
from ..cascades.plain.fitter import PlainFitter
from ..cascades.plain.objective import PlainObjective, PlainParameters
from ..cascades.process import CascadeProcess
from ..cascades.settings import Settings
from ..data.events import Events
from ..estimator.summary import FitReport
from ..optimize.newton import Optimum
from ..optimize.runtime import Progress
from .events import ShardedEvents


def refine_cascades(
    model: Any, sample: Events, events: ShardedEvents, progress: Progress
) -> tuple[CascadeProcess, FitReport]:
    """`Hawkes` with sources or in bins, and `CoarseHawkes`."""
    process, settings = model.process_, model._settings(sample.sources)
    climber, size, grid = Climber(settings.max_iter, progress), events.n_scored(), process.grid
    pack = partial(_pack, sources=process.sources, gate=settings.gate, grid=grid)
    counts, exposure = events.total(lambda shard: ((one := pack(shard)).counts, one.exposure))
    # A source that the sample missed starts from its own rate.
    missed = (pack(sample).counts == 0) * counts / np.maximum(exposure, 1e-300)
    at, width = process.parameters, Axis(sample, grid).width
    at, tol, flags = at.per(width), settings.tol, model.at_boundary_
    if isinstance(at, PlainParameters):
        local = make_objective(settings, sample, process.sources, None)
        local.scales = local.scales._replace(n_scored=size)
        local.cascades = SimpleNamespace(counts=counts, exposure=exposure)  # type: ignore[assignment]
        objective = _ShardedPlain(**vars(local), events=events, pack=pack)
        at, optimum = objective.climb(replace(at, baseline=at.baseline + missed), settings, climber)
        flags = boundaries(objective, at, optimum.x, process.sources)
    else:
        tol = max(tol, LEAST_TOLERANCE)
        at = at.with_baseline(replace(at.baseline, rates=at.baseline.rates + missed))
        if at.once and (repeat := next(filter(None, events.each(first_repeat)), None)):
            if settings.parts is not None:
                raise ValueError(f"parts names 'once', but {repeat}")
            # Sources do repeat, so they may also excite themselves.
            own = np.full(len(counts), 1e-3)
            at = PartsParameters(at.baseline, replace(at.excitation, own=own))
            process = replace(
                process, parts=tuple(name for name in process.parts if name != "once")
            )
        data = partial(_data, settings=settings, sources=process.sources, grid=grid)
        if settings.rank is None and "pruning" in process.parts:
            at = at.with_excitation(_with_every_shards_pairs(at, events, data))
        at, optimum = _ShardedParts(data(sample), at, events, data).climb(climber, tol * size)
        process = replace(process, fitted_shares=at.excitation.shares(counts))
    return replace(process, parameters=at.per(1 / width)), FitReport.of(
        optimum._replace(optimality=optimum.optimality / size),
        tol,
        optimum.value,
        at_boundary=flags,
        reason=stop_reason(optimum, tol * size, settings.max_iter),
        stalled=optimum.optimality > tol * size and optimum.n_iter < settings.max_iter,
    )


def _pack(shard: Events, sources: Any, gate: str, grid: float) -> Any:
    return Axis(shard, grid).pack(sources, gate)


def _data(shard: Events, settings: Settings, sources: Any, grid: float) -> Data:
    return Data(settings, Axis(shard, grid), sources, None)


def _with_every_shards_pairs(
    at: PartsParameters, events: ShardedEvents, data: Callable[[Events], Data]
) -> Excitation:
    """A weak pair that the sample missed shows in some shard; one that is noise then falls to 0."""
    old, size = at.excitation, len(at.baseline.rates)

    def pairs(shard: Events) -> Any:
        found = select_pairs(PartsObjective(data(shard), at), at)
        return found.senders.astype(np.int64) * size + found.targets

    new = np.setdiff1d(
        events.total(pairs, np.union1d), old.senders.astype(np.int64) * size + old.targets
    )
    return old.with_pairs(
        np.r_[old.senders, new // size], np.r_[old.targets, new % size], np.r_[old.pair, 0 * new]
    )


@dataclass
class _ShardedPlain(PlainObjective):
    """Every call of its likelihood is a sum over the shards."""

    events: ShardedEvents = field(kw_only=True)
    pack: Callable[[Events], Any] = field(kw_only=True)

    def likelihood(self, at: PlainParameters, *, slopes: bool = False) -> Any:
        pack, slopes = self.pack, slopes and self.n_kernel > 0

        def total(method: str, factors: Any) -> Any:
            def one(shard: Events) -> Any:
                core = backend.CascadeLikelihood(
                    pack(shard), at.decay, at.shares, kernel_gradient=slopes
                )
                return getattr(core, method)(factors)

            return self.events.total(one)

        return SimpleNamespace(
            **{name: partial(total, name) for name in ("gradient", "curvature", "compensator")}
        )

    def climb(
        self, at: PlainParameters, settings: Settings, climber: Climber
    ) -> tuple[PlainParameters, Optimum]:
        if settings.rank is not None:
            return PlainFitter(self, settings.tol, climber).fit_coarse(settings.rank, at)
        # The vanilla solver needs all of a target's events at once, so the gradient serves here too.
        size, (lower, upper) = len(at.own), self.limits(at)
        allowed = np.ones((size, size), bool) if settings.allowed is None else settings.allowed
        free = np.r_[(allowed & ~np.eye(size, dtype=bool)).ravel(), allowed.diagonal()]
        upper[size : size + len(free)][~free] = 0
        found = climber.climb(
            lambda x: self.evaluate(self.unflatten(x, at)),
            lambda x, gradient: self.curvature(self.unflatten(x, at), gradient),
            self.flatten(at),
            (lower, upper),
            settings.tol * self.scales.n_scored,
        )
        return self.unflatten(found.x, at), found


class _ShardedParts(PartsObjective):
    """The sample's data give the limits, and the shards every sum."""

    def __init__(
        self,
        sample: Data,
        like: PartsParameters,
        events: ShardedEvents,
        data: Callable[[Events], Data],
    ) -> None:
        super().__init__(sample, like)
        self._events, self._data_of = events, data

    def _total(self, ask: Callable[[PartsObjective], Any]) -> Any:
        data, like = self._data_of, self.like  # the task must not carry `self` along
        return self._events.total(lambda shard: ask(PartsObjective(data(shard), like)))

    def _evaluate(self, at: PartsParameters) -> Evaluation:
        value, slopes, by_scale = self._total(lambda one: one._evaluate(at)[:3])
        return Evaluation(value, slopes, ByScale(*by_scale), *np.empty((4, 0)))

    def curvature(self, x: Floats, gradient: Floats) -> Floats:
        # With a vanishing gradient, no shard puts a stand-in where it has no curvature.
        found = self._total(lambda one: one.curvature(x, np.full(len(x), 1e-100)))
        return np.where(
            found > 1e-6 * gradient**2 + 1e-150, found, np.where(gradient != 0, gradient**2, 1.0)
        )

    def climb(self, climber: Climber, tolerance: float) -> tuple[PartsParameters, Optimum]:
        start = self.flatten(self.like)
        found = climber.climb(
            self.value_and_gradient, self.curvature, start, self.limits(), tolerance
        )
        at = self.unflatten(found.x)
        at = at.with_excitation(at.excitation.normalised())
        return at_mean_rates(Fit(at, PartsObjective(self.data, at), found)), found
