"""The fit with parts: choose them on a sample, then climb the exact likelihood beside the graph."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._types import Floats, Ints
from ..data.events import Events
from ..estimator.summary import FitReport
from ..intensity.layout import Coordinates, Parameters
from ..intensity.objective import Objective, Point
from ..intensity.part import Intensity
from ..intensity.parts import Baseline, Kernel, Mix
from ..intensity.selection import LEAST_GAIN, SAMPLE, Selection, choose_grid
from ..intensity.starts import plain_start
from ..intensity.stream import Stream
from ..io.archive import Plain
from ..optimize.runtime import Progress
from ..optimize.scoring import Ascent
from ..pooled.fit import PooledFit, fit_pooled
from ..prediction.with_parts import (
    FittedParts,
    intensity_from_plain,
    intensity_to_plain,
    mean_baselines,
)
from .alternation import Alternation
from .clustering import split_clusters
from .fit import fit_population, pooled_report
from .identities import MixtureProcess
from .learner import Step
from .recipe import Recipe
from .starts import broad_posterior_means
from .with_parts import PopulationWithParts

_STEPS_PER_ROUND = 8


@dataclass(frozen=True)
class PartsState:
    model: Intensity
    # By name, what each part gained in nats per event.
    gains: dict[str, float]
    # The inverse of the curvature per event, as learned so far.
    inverse: Floats | None = None

    @property
    def table(self) -> Floats:
        return self.model[Mix].values()

    def to_plain(self) -> Plain:
        return {
            "model": intensity_to_plain(self.model),
            "gains": self.gains,
            "inverse": self.inverse,
        }


@dataclass(frozen=True)
class PartsStep(Step[PartsState]):
    ascent: Ascent[Point]


class Batch(NamedTuple):
    positions: Ints
    stream: Stream
    n_scored: int


@dataclass
class PartsLearner:
    stream: Stream

    def batch(self, index: Ints) -> Any:
        stream = self.stream if len(index) == len(self.stream.own) else self.stream.take(index)
        return Batch(index, stream, max(stream.n_scored, 1))

    def evaluate(self, state: PartsState, batch: Batch, weights: Floats) -> PartsStep:
        point = _objective(batch.stream, weights).start(state.model)
        ascent = (
            Ascent.at(point)
            if state.inverse is None
            else Ascent(point, state.inverse / batch.n_scored)
        )
        return self._step(state, ascent, batch)

    def improve(
        self, step: PartsStep, batch: Batch, weights: Floats, tolerance: float
    ) -> PartsStep:
        ascent, move = step.ascent, _objective(batch.stream, weights).move
        for _ in range(_STEPS_PER_ROUND):
            if (ascent := ascent.step(move)).stalled or ascent.gain <= tolerance:
                break
        return self._step(step.state, ascent, batch)

    def restore(self, plain: Plain) -> PartsState:
        return PartsState(intensity_from_plain(plain["model"]), plain["gains"], plain["inverse"])

    def _step(self, old: PartsState, ascent: Ascent[Point], batch: Batch) -> PartsStep:
        point = ascent.point
        state = PartsState(point.model, old.gains, ascent.inverse * batch.n_scored)
        stall = "no step raises the likelihood any further" * ascent.stalled
        likelihood = np.maximum(point.sums.likelihood.T, 1e-200)
        return PartsStep(
            state,
            point.sums.log_likelihood,
            point.value,
            ascent.gain,
            likelihood,
            ascent,
            stall=stall,
        )


def fit_with_parts(
    recipe: Recipe, events: Events, graph: Any, checkpoint: str | os.PathLike[str] | None
) -> tuple[MixtureProcess, FitReport]:
    grid = choose_grid(events, recipe.parts)
    stream = Stream.of(events, grid)
    with Progress("Fitting", recipe.progress) as progress:
        tol = max(recipe.tol, LEAST_GAIN / stream.n_scored) if recipe.tol else 0.0
        loop = Alternation(replace(recipe, tol=tol), events, graph, checkpoint, progress)
        index, sample = stream.sample(SAMPLE)
        loop.batches = [
            batch for batch in loop.batches[:-1] if len(batch) > 2 * len(index)
        ] + loop.batches[-1:]
        step, report = loop.run(
            PartsLearner(stream), lambda: _choose(loop, index, sample, progress)
        )
    model, likelihood = step.state.model, step.likelihood
    assert isinstance(step, PartsStep)
    if grid is None and not model.names() and len(model[Kernel].floor):  # plain data
        if recipe.parts_spread is not None:  # the paper's gradient steps apply as they are
            return fit_population(recipe, events, graph, None)
        pooled = fit_pooled(events.packed, recipe.decay, recipe.n_timescales)
        if report.log_likelihood < pooled.optimum.value + step.ascent.point.n_parameters:
            model, likelihood = _as_pooled(model, pooled, stream), np.ones_like(likelihood)
            report = pooled_report(pooled, report)

    order = (
        np.arange(model.n_identities)
        if loop.network.shared
        else np.argsort(mean_baselines(model), kind="stable")
    )
    model = model.with_(*(part.reordered(order) for part in model.parts.values()))
    fitted = FittedParts.of(model, grid, stream)
    fields = loop.network.assign(model[Mix].values(), likelihood[order], np.empty(0))
    process = PopulationWithParts(*fields, fitted)
    process = replace(
        process, subjects=replace(process.subjects, parameters=process.describe(events)[1])
    )
    gains = {name: gain * stream.n_scored for name, gain in step.state.gains.items()}
    return process, replace(
        report, gains=gains, log_likelihood=report.log_likelihood + fitted.cell_total(events)
    )


def _as_pooled(model: Intensity, pooled: PooledFit, stream: Stream) -> Intensity:
    """The same shapes, with every identity at the pooled fit; odd subjects are still caught."""
    count, kernel = model.n_identities, model[Kernel]
    plain = Parameters.of(np.tile(Parameters(*pooled[:3]).pack(), (count, 1)))
    mix = Mix.at(np.full(model[Mix].logs.shape, 1 / count))
    alike = plain_start(stream, plain, mix, spread=0.0, count=kernel.count, learned=kernel.learned)
    return replace(alike, odd_rate=model.odd_rate)


def _objective(stream: Stream, weights: Floats) -> Objective:
    return Objective.of(stream, weights if len(weights) > 1 else None)


def _choose(loop: Alternation, index: Ints, sample: Stream, progress: Progress) -> PartsState:
    recipe, weights = loop.recipe, loop.network.weights()[:, index]
    selection = Selection(_objective(sample, weights), sample, recipe.parts, progress.step)
    fits = [selection.fit(start) for start in _starts(loop, sample, weights)]
    chosen = selection.run(max(fits, key=lambda fit: fit.point.value))
    gains = {name: gain / sample.n_scored for name, gain in selection.gains.items()}
    return PartsState(chosen.point.model, gains, chosen.inverse * sample.n_scored)


def _starts(loop: Alternation, sample: Stream, weights: Floats) -> list[Intensity]:
    """Identities from clusters of the subjects, and from the graph's communities if it has as many."""
    recipe, count = loop.recipe, loop.recipe.n_identities

    def start(plain: Parameters, mix: Mix, spread: float | None = recipe.parts_spread) -> Intensity:
        return plain_start(
            sample,
            plain,
            mix,
            spread=spread,
            count=recipe.fixed_timescales,
            learned=recipe.decay is None,
        )

    # One identity first, whose spread takes up what a pooled fit would call slow excitation.
    decay = np.array([1 / np.quantile(sample.gaps, 0.25)]) if recipe.decay is None else recipe.decay
    first = Parameters(
        np.array([sample.scales.rate / 2]), np.full((1, len(decay)), 0.3 / len(decay)), decay[None]
    )
    alone = Selection(Objective.of(sample), sample, ())
    one = alone.fit(start(first, Mix.at(np.ones((1, 1))), None)).point.model
    excitation, decay, _ = one[Kernel].values()[0].T
    centre = Parameters(
        one[Baseline].values()[0, 0], np.maximum(excitation, 0.05 / len(decay)), decay
    )

    coordinates = Coordinates(recipe.decay, stable=True)
    theta = broad_posterior_means(sample.own, coordinates, centre)
    even, shared = np.full((len(weights), count), 1 / count), loop.network.shared
    options = [] if shared else [(split_clusters(theta, count), Mix.at(even))]
    if len(weights) == count > 1 or shared:
        table = np.eye(count) if shared else 0.7 * np.eye(count) + 0.3 * even
        options.append(
            (
                weights @ theta / (weights.sum(axis=1, keepdims=True) + 1e-9),
                Mix.at(table, learned=not shared),
            )
        )
    return [start(Parameters.of(coordinates.to_parameters(means)), mix) for means, mix in options]
