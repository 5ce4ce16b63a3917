"""The fit with parts: choose them on a sample, then climb the exact likelihood beside the graph."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._types import Floats, Ints
from ..data.events import Events
from ..estimator.summary import FitReport
from ..intensity.objective import Objective, Point
from ..intensity.part import Intensity
from ..intensity.parts import Baseline, Kernel, Mix
from ..intensity.selection import LEAST_GAIN, SAMPLE, choose_grid
from ..intensity.stream import Stream
from ..io.archive import Plain
from ..optimize.runtime import Progress
from ..optimize.scoring import Ascent
from ..prediction.with_parts import (
    FittedParts,
    intensity_from_plain,
    intensity_to_plain,
    mean_baselines,
)
from .alternation import Alternation
from .choose_parts import choose_parts
from .fit import ALIKE, fit_population
from .identities import MixtureProcess
from .learner import Step
from .recipe import Recipe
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
        point = Objective.of(batch.stream, weights).start(state.model)
        ascent = (
            Ascent.at(point)
            if state.inverse is None
            else Ascent(point, state.inverse / batch.n_scored)
        )
        return self._step(state, ascent, batch)

    def improve(
        self, step: PartsStep, batch: Batch, weights: Floats, tolerance: float
    ) -> PartsStep:
        ascent, move = step.ascent, Objective.of(batch.stream, weights).move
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
    stream = Stream.of(events, grid).with_suspects()
    with Progress("Fitting", recipe.progress) as progress:
        tol = max(recipe.tol, LEAST_GAIN / stream.n_scored) if recipe.tol else 0.0
        loop = Alternation(replace(recipe, tol=tol), events, graph, checkpoint, progress)
        sampled = SAMPLE * events.n_sequences / events.n_events
        loop.batches = [
            batch for batch in loop.batches[:-1] if len(batch) > 2 * sampled
        ] + loop.batches[-1:]
        step, report = loop.run(PartsLearner(stream), lambda: _choose(loop, stream, progress))
    model, notes = replace(step.state.model, odd_rate=stream.scales.rate), report.notes
    if (
        recipe.parts_spread is not None
        and grid is None
        and not model.names()
        and model[Kernel].logs.size
    ):
        # On plain data, the paper's gradient steps apply as they are.
        return fit_population(recipe, events, graph, None)

    order = np.arange(recipe.n_identities)
    if model[Baseline].spread != recipe.parts_spread or model.n_identities < len(order):
        order, notes = 0 * order, (*notes, ALIKE)
    elif not loop.network.shared:
        order = np.argsort(mean_baselines(model), kind="stable")
    model = model.reordered(order)
    fitted = FittedParts.of(model, grid, stream)
    fields = loop.network.assign(model[Mix].values(), step.likelihood[order], np.empty(0))
    process = PopulationWithParts(*fields, fitted)
    process = replace(
        process, subjects=replace(process.subjects, parameters=process.describe(events)[1])
    )
    gains = {name: gain * stream.n_scored for name, gain in step.state.gains.items()}
    value = report.log_likelihood + fitted.cell_sums(events, None).sum()
    return process, replace(report, gains=gains, notes=notes, log_likelihood=float(value))


def _choose(loop: Alternation, stream: Stream, progress: Progress) -> PartsState:
    weights = loop.network.weights()
    index, sample = stream.sample(SAMPLE, np.sqrt(np.arange(len(weights))) @ weights)
    weights, size = weights[:, index], sample.n_scored
    best, gains = choose_parts(
        loop.recipe, sample, weights, progress.step, shared=loop.network.shared
    )
    return PartsState(
        best.point.model, {name: gain / size for name, gain in gains.items()}, best.inverse * size
    )
