"""The plain model's fit: from events, a graph and a recipe to a population."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.events import Events
from ..estimator.summary import FitReport
from ..intensity.layout import Parameters
from ..optimize.runtime import Progress
from ..pooled.fit import PooledFit, fit_pooled
from .adaptation import MAX_SPREAD, GradientSteps, Identities
from .alternation import GROWTH, Alternation
from .em import EM, EMStep
from .network import Network
from .population import Population
from .recipe import Recipe
from .starts import choose_start, inner_start

ALIKE = "The subjects do not differ detectably, so every identity is the pooled fit."


def fit_population(
    recipe: Recipe, events: Events, graph: Any, checkpoint: str | os.PathLike[str] | None
) -> tuple[Population, FitReport]:
    sequences = events.packed
    with Progress("Fitting", recipe.progress) as progress:
        loop = Alternation(recipe, events, graph, checkpoint, progress)
        pooled = fit_pooled(sequences, recipe.decay, recipe.n_timescales)
        centre = inner_start(pooled, sequences, recipe.decay)
        # Several decays are common to all: a short sequence says too little about each.
        learns_decay = recipe.decay is None and recipe.n_timescales == 1
        adaptation = recipe.adaptation(None if learns_decay else centre.decay)
        em = EM(
            sequences,
            adaptation,
            adaptation.coordinates.to_theta(centre),
            recipe.n_identities,
            None if loop.network.shared else recipe.concentration,
            polish_above=GROWTH**2 * len(loop.batches[0]),
        )
        step, report = loop.run(em, lambda: choose_start(loop, em, pooled, centre))
    assert isinstance(step, EMStep)

    if adaptation.learns_spread and step.log_likelihood < pooled.optimum.value + len(em.centre):
        return _as_pooled(pooled, recipe, loop.network, step, report)
    widest = np.linalg.svd(step.state.identities.factor, compute_uv=False).max()
    if adaptation.learns_spread and widest > 0.999 * MAX_SPREAD:
        flag = f"the spread within an identity ({MAX_SPREAD:g} in logs)"
        report = replace(report, at_boundary=(flag,))
    return in_order(em, loop.network, step), report


def in_order(em: EM, network: Network, step: EMStep) -> Population:
    """Identities go from the quietest to the busiest, unless they are the communities."""
    mean, factor = step.state.identities.mean, step.state.identities.factor
    natural = em.adaptation.coordinates.to_parameters
    baseline = Parameters.of(natural(mean)).baseline
    order = np.arange(len(mean)) if network.shared else np.argsort(baseline, kind="stable")
    return Population(
        *network.assign(step.state.table[:, order], step.likelihood[order], natural(step.theta)),
        em.adaptation,
        Identities(mean[order], factor[order]),
    )


def _as_pooled(
    pooled: PooledFit, recipe: Recipe, network: Network, step: EMStep, report: FitReport
) -> tuple[Population, FitReport]:
    """The same shapes, with no adaptation and every identity at the pooled fit."""
    count, found = recipe.n_identities, Parameters(pooled.baseline, pooled.excitation, pooled.decay)
    fixed = None if recipe.decay is None and recipe.n_timescales == 1 else pooled.decay
    none = GradientSteps(fixed, "none", eta=1.0, steps=1, nu=0.0)
    theta = np.tile(none.coordinates.to_theta(found), (count, 1))
    fields = network.assign(
        np.full_like(step.state.table, 1 / count),
        np.ones_like(step.likelihood),
        np.tile(found.pack(), (len(step.theta), 1)),
    )
    identities = Identities(theta, np.zeros((*theta.shape, theta.shape[1])))
    return Population(*fields, none, identities), FitReport.of(
        pooled.optimum,
        recipe.tol,
        pooled.optimum.value,
        at_boundary=pooled.at_boundary,
        notes=(*report.notes, ALIKE),
    )
