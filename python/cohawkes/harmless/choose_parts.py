"""The first stage of a fit with parts: on a sample, find the identities and choose the parts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._types import Floats
from ..intensity.layout import Coordinates, Parameters
from ..intensity.objective import Objective, Point
from ..intensity.part import Intensity
from ..intensity.parts import Baseline, Covariates, Drift, Kernel, Mix
from ..intensity.selection import Selection
from ..intensity.starts import plain_start
from ..intensity.stream import Stream
from ..optimize.scoring import Ascent
from .clustering import split_clusters
from .recipe import Recipe
from .starts import broad_posterior_means


def choose_parts(
    recipe: Recipe, sample: Stream, weights: Floats, on_step: Callable[[str], None], *, shared: bool
) -> tuple[Ascent[Point], dict[str, float]]:
    """The best model, and what its parts gained. `weights` and `shared` are as in `Network`."""
    selection = Selection(Objective.of(sample, weights), sample, recipe.parts, on_step)

    def identities(one: Ascent[Point]) -> Ascent[Point]:
        starts = _split(one.point.model, recipe, sample, weights, shared=shared)
        return max(map(selection.fit, starts), key=lambda fit: fit.point.value)

    # One identity comes first: its spread takes up what a pooled fit would call slow excitation,
    # and its time scales and covariates what would otherwise cost an identity each.
    alone = replace(selection, objective=Objective.of(sample), gains={}, among=(Kernel, Covariates))
    one = alone.add_required(alone.fit(_first(recipe, sample)))
    best = identities(one)
    if (wider := alone.add(one, alone.kinds())) is not one:
        best = selection.better(best, identities(wider))
    selection.gains = alone.gains
    best = selection.run(best)

    # Where the subjects do not differ, one identity without adaptation does as well.
    usual = best.point.model.reordered(best.point.sums.likelihood.sum(axis=0).argmax()[None])
    usual = usual.without(usual[Drift]) if Drift in usual else usual
    if recipe.n_identities > 1 or recipe.parts_spread is None:
        alike = selection.simplify(
            best, [usual.with_(*(part.pooled() for part in usual.parts.values()))]
        )
        best = best if alike is best else selection.drop_spare(alike)
    return best, selection.gains


def _first(recipe: Recipe, sample: Stream) -> Intensity:
    decay = np.array([1 / np.quantile(sample.gaps, 0.25)]) if recipe.decay is None else recipe.decay
    plain = Parameters(
        np.array([sample.scales.rate / 2]), np.full((1, len(decay)), 0.3 / len(decay)), decay[None]
    )
    return plain_start(
        sample,
        plain,
        Mix.at(np.ones((1, 1))),
        spread=None,
        count=recipe.fixed_timescales,
        learned=recipe.decay is None,
    )


def _split(
    one: Intensity, recipe: Recipe, sample: Stream, weights: Floats, *, shared: bool
) -> list[Intensity]:
    """Identities from clusters of the subjects, and from the graph's communities if it has as many."""
    count, kernel = recipe.n_identities, one[Kernel]
    excitation, decay, _ = kernel.values()[0].T
    centre = Parameters(
        one[Baseline].values()[0, 0], np.maximum(excitation, 0.05 / len(decay)), decay
    )
    coordinates = Coordinates(None if kernel.learned and len(decay) == 1 else decay, stable=True)
    theta = broad_posterior_means(sample.own, coordinates, centre)
    covariates = [part] if (part := one.get(Covariates)) else []
    for part in covariates:
        theta[:, 0] -= part.log_scale(sample)
    even = np.full((len(weights), count), 1 / count)
    options = [] if shared else [(split_clusters(theta, count), Mix.at(even))]
    if len(weights) == count > 1 or shared:
        table = np.eye(count) if shared else 0.7 * np.eye(count) + 0.3 * even
        options.append(
            (
                weights @ theta / (weights.sum(axis=1, keepdims=True) + 1e-9),
                Mix.at(table, learned=not shared),
            )
        )
    return [
        plain_start(
            sample,
            Parameters.of(coordinates.to_parameters(means)),
            mix,
            spread=recipe.parts_spread,
            count=kernel.count,
            learned=kernel.learned,
        ).with_(*covariates)
        for means, mix in options
    ]
