"""Models without sources: from the fit to a sample, on to the optimum for all the shards."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._options import check_timescales
from .._types import Floats, Ints
from ..data.events import Events
from ..estimator.summary import FitReport
from ..harmless.adaptation import Identities
from ..harmless.alternation import Alternation
from ..harmless.em import EM, Blocks, EMStep, EStepSums, Mixture
from ..harmless.estimator import Harmless
from ..harmless.fit import ALIKE, in_order
from ..harmless.network import Network
from ..harmless.population import Population
from ..harmless.starts import inner_start
from ..harmless.with_parts import PopulationWithParts
from ..intensity.layout import Parameters
from ..intensity.objective import Layout, Objective, Sums, sum_over
from ..intensity.part import Intensity
from ..intensity.parts import Mix
from ..intensity.scales import Scales
from ..intensity.selection import LEAST_GAIN
from ..intensity.stream import Stream
from ..optimize.newton import Optimum
from ..optimize.runtime import Progress
from ..optimize.scoring import Ascent
from ..pooled.fit import PooledProblem, best_from, fit_pooled
from ..pooled.process import PooledParts, Univariate
from ..prediction.process import Process
from ..prediction.with_parts import FittedParts
from .events import ShardedEvents


def refine_pooled(
    model: Any, sample: Events, events: ShardedEvents, progress: Progress
) -> tuple[Process, FitReport]:
    """`Hawkes`, plain or with parts."""
    process, penalty = model.process_, (model.l1, model.l2)
    if isinstance(process, PooledParts):
        fitted, report = _climb_parts(model, process.fitted, events, progress, penalty)
        return PooledParts(fitted), report
    if model.parts != () and not process.excitation.any():
        duration = events.total(lambda shard: (shard.end - shard.start).sum())
        return replace(process, baseline=events.n_scored() / duration), model.report_
    start = Parameters(process.baseline, process.excitation, process.decay)
    found, report = _climb_plain(model, start, sample, events, penalty)
    return Univariate(float(found.baseline), found.excitation, found.decay), report


def refine_harmless(
    model: Harmless, sample: Events, events: ShardedEvents, progress: Progress
) -> tuple[Process, FitReport]:
    """The fitted mixture's table of subjects is that of the sample."""
    process, recipe = model.process_, replace(model._recipe(), batch_size=None)
    alike, count = ALIKE in model.report_.notes, recipe.n_identities
    if isinstance(process, PopulationWithParts):
        # Identities that are copies of one stay so.
        kept = np.arange(1 if alike else count)
        start = replace(process.fitted, own=process.fitted.own.reordered(kept))
        fitted, report = _climb_parts(recipe, start, events, progress, (0.0, 0.0))
        own = fitted.own.reordered(np.resize(kept, count))
        own = replace(own, odd_rate=process.fitted.own.odd_rate)
        table = own[Mix].values()
        process = replace(process, prior=table[0], fitted=replace(fitted, own=own))
        chances, parameters = process.describe(sample)
        fields = Network(recipe, sample, None).assign(table, (chances / table).T, parameters)
        return replace(process, subjects=fields[2]), report
    assert isinstance(process, Population)
    adaptation = process.adaptation
    if alike:
        found, report = _climb_plain(
            recipe, Parameters.of(process.parameters()[0]), sample, events, (0.0, 0.0)
        )
        mean = np.tile(adaptation.coordinates.to_theta(found), (count, 1))
        subjects = replace(
            process.subjects, parameters=np.tile(found.pack(), (sample.n_sequences, 1))
        )
        return replace(
            process, identities=Identities(mean, process.identities.factor), subjects=subjects
        ), report
    pooled = fit_pooled(sample.packed, recipe.decay, recipe.n_timescales)
    centre = adaptation.coordinates.to_theta(inner_start(pooled, sample.packed, recipe.decay))
    em = EM(sample.packed, adaptation, centre, count, recipe.concentration, polish_above=0)
    loop = Alternation(recipe, sample, None, None, progress)
    step, report = loop.run(
        _ShardedEM(**vars(em), events=events),
        lambda: Mixture(process.identities, process.prior[None]),
    )
    on_sample: EMStep = em.evaluate(step.state, em.batch(loop.batches[0]), loop.network.weights())
    return in_order(em, loop.network, on_sample), replace(report, at_boundary=model.at_boundary_)


@dataclass(frozen=True)
class _ShardedEM(EM):
    """Whatever the batch, the E step is the sum of every shard's own."""

    events: ShardedEvents = field(kw_only=True)

    def batch(self, index: Ints) -> Blocks:
        blocks = super().batch(index)
        blocks.n_scored = self.events.n_scored()
        return blocks

    def expect(
        self, at: Mixture, batch: Blocks, weights: Floats
    ) -> tuple[EStepSums, Floats, Floats]:
        settings = self.adaptation, self.centre, self.n_identities, self.concentration

        def sums(shard: Events) -> tuple[Any, ...]:
            em, size = EM(shard.packed, *settings), shard.n_sequences
            return tuple(em.expect(at, em.batch(np.arange(size)), np.ones((1, size)))[0])

        return EStepSums(*self.events.total(sums)), np.empty(0), np.empty(0)


def _climb_parts(
    settings: Any,
    start: FittedParts,
    events: ShardedEvents,
    progress: Progress,
    penalty: tuple[float, float],
) -> tuple[FittedParts, FitReport]:
    grid, size = start.grid, events.n_scored()

    def sum_over_shards(layout: Layout, at: Intensity) -> Sums:
        def sums(shard: Events) -> Sums:
            stream = Stream.of(shard, grid).with_suspects()
            own = replace(at, odd_rate=None) if stream.suspects is None else at
            return sum_over(stream, None, layout, own)

        progress.step()
        value, gradient = events.total(
            lambda shard: ((one := sums(shard)).log_likelihood, one.gradient)
        )
        return Sums(
            value,
            gradient,
            lambda: events.total(lambda shard: sums(shard).information()),
            np.empty(0),
        )

    objective, tolerance = Objective(sum_over_shards, penalty), max(settings.tol * size, LEAST_GAIN)
    ascent = Ascent.at(objective.start(start.own))
    history = [ascent.point.value]
    while ascent.gain > tolerance and not ascent.stalled and len(history) <= settings.max_iter:
        history.append((ascent := ascent.step(objective.move)).point.value)
    optimum = Optimum(ascent.point.x, ascent.point.value, ascent.gain / size, history)
    report = FitReport.of(optimum, tolerance / size, optimum.value, stalled=ascent.stalled)
    return replace(start, own=ascent.point.model), report


def _climb_plain(
    settings: Any,
    start: Parameters,
    sample: Events,
    events: ShardedEvents,
    penalty: tuple[float, float],
) -> tuple[Parameters, FitReport]:
    scales = Scales.of(sample.packed)
    scales = scales._replace(n_scored=events.n_scored(), duration=events.n_scored() / scales.rate)
    share = penalty[0] / events.n_shards, penalty[1] / events.n_shards

    problem = PooledProblem(sample.packed, scales)
    problem.evaluate = lambda x: events.total(  # type: ignore[method-assign]
        lambda shard: PooledProblem(shard.packed, scales, None, share).evaluate(x)
    )
    # In logs, what starts near 0 could never leave it.
    start = Parameters(
        max(start.baseline, 1e-3 * scales.rate), np.maximum(start.excitation, 1e-3), start.decay
    )
    fixed = check_timescales(settings.decay, len(start.decay))[0]
    found = best_from(
        problem,
        [np.log(start.pack())],
        fixed,
        settings.tol,
        settings.max_iter,
    )
    report = FitReport.of(
        found.optimum, settings.tol, found.optimum.value, at_boundary=found.at_boundary
    )
    return Parameters(found.baseline, found.excitation, found.decay), report
