"""From events, a graph and a recipe to a fitted population."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import backend
from .._options import draw_seed
from .._types import Floats, Ints
from ..data.events import Events
from ..data.graph import Graph
from ..data.labels import locate, show
from ..estimator.summary import FitReport
from ..intensity.scales import Scales
from ..optimize.checkpoint import Checkpoint
from ..optimize.runtime import Progress
from ..pooled.fit import PooledFit, fit_pooled
from ..pooled.gamma_poisson import fit_gamma_rates
from .adaptation import MAX_SPREAD, Adaptation, GradientSteps, Identities
from .blockmodel import Blockmodel, CollapsedBlockmodel
from .meta_em import Coupling, MetaEM, Position, growing_batches
from .mixture import Batch, Mixture, MixtureEM, Step
from .population import Communities, Population, Subjects
from .recipe import Recipe
from .starts import start_identities, start_memberships

# The first mini-batch holds this many subjects, and more where there are many identities.
AUTO_BATCH, AUTO_BATCH_PER_IDENTITY = 4096, 512
# Mean-field inference visits every pair of nodes up to this many, and samples them beyond.
AUTO_PAIR_NODES, AUTO_PAIR_BATCH = 2_000, 256


def fit_population(
    recipe: Recipe, events: Events, graph: Any, checkpoint_path: str | os.PathLike[str] | None
) -> tuple[Population, FitReport]:
    sequences = events.packed
    graph, node = _match_graph(graph if recipe.n_communities else None, events)
    # The fit is repeatable by default; a seed only picks the batches and the spectral start.
    seed = recipe.random_state or 0
    seed = draw_seed(seed) if isinstance(seed, np.random.RandomState) else seed
    batch_rng, spectral_rng, pair_rng = np.random.default_rng(seed).spawn(3)
    size = recipe.batch_size
    if isinstance(size, str):
        size = max(AUTO_BATCH, AUTO_BATCH_PER_IDENTITY * recipe.n_identities)
        size = size if len(sequences) > 3 * size else None
    batches = growing_batches(len(sequences), size, batch_rng)
    checkpoint = Checkpoint(checkpoint_path, lambda: _fingerprint(recipe, events, graph, node))
    saved = checkpoint.load()

    with Progress("Fitting", recipe.progress) as progress:
        pooled = fit_pooled(sequences, recipe.decay, recipe.n_timescales)
        # Several decays stay as pooled: a short sequence says too little about each.
        learns_decay = recipe.decay is None and recipe.n_timescales == 1
        adaptation = recipe.adaptation(None if learns_decay else pooled.decay)
        centre = adaptation.coordinates(*_away_from_boundary(pooled, sequences))
        shared = graph is not None and recipe.coupling == "shared"
        em = MixtureEM(adaptation, centre, None if shared else recipe.concentration)
        blockmodel = None
        if graph is not None:
            blockmodel = _make_blockmodel(
                recipe, graph, spectral_rng, pair_rng, resumed=bool(saved)
            )
        coupling = Coupling(blockmodel, node, joint=recipe.joint)
        start_from = partial(_start_mixture, recipe, em, sequences, batches[0], coupling)
        if saved:
            position, state = Position.from_plain(saved[0]), saved[1]
            vars(blockmodel or coupling).update(state)
        else:
            position = Position(start_from(centre))
        loop = MetaEM(
            em,
            sequences,
            coupling,
            batches,
            recipe.tol,
            recipe.max_iter,
            checkpoint,
            progress,
            lambda: [start_from(calm) for calm in _calmer_centres(adaptation, pooled, sequences)],
        )
        step, optimality = loop.run(position)

    notes = [] if graph is None else [_describe_graph(graph, node)]
    if graph is not None and recipe.inference == "mean-field":
        notes.append("Mean-field memberships stay near their spectral start on a sparse graph.")
    if adaptation.learns_spread and step.log_likelihood < pooled.optimum.value + len(centre):
        notes.append("The subjects do not differ detectably, so every identity is the pooled fit.")
        em, step = _as_pooled(pooled, em, step)
        optimality, at_boundary = pooled.optimum.optimality, pooled.at_boundary
    else:
        at_boundary = _boundaries(em, step.mixture.identities)
    return _collect(recipe, em, step, events, graph, coupling), FitReport(
        converged=optimality <= recipe.tol,
        optimality=optimality,
        tolerance=recipe.tol,
        n_iter=position.n_iter,
        history=np.array(position.history),
        log_likelihood=step.log_likelihood,
        at_boundary=at_boundary,
        notes=tuple(notes),
    )


def _as_pooled(pooled: PooledFit, em: MixtureEM, step: Step) -> tuple[MixtureEM, Step]:
    """The same shapes, with no adaptation and every identity at the pooled fit."""
    none = GradientSteps(em.adaptation.decay, "none", eta=1.0, steps=1, nu=0.0)
    theta, old = none.coordinates(pooled.baseline, pooled.excitation, pooled.decay), step.mixture
    identities = Identities(
        np.tile(theta, (len(old.identities.mean), 1)), 0 * old.identities.factor
    )
    return replace(em, adaptation=none), step._replace(
        mixture=Mixture(identities, np.full_like(old.table, 1 / old.table.shape[1])),
        log_likelihood=pooled.optimum.value,
        likelihood=np.ones_like(step.likelihood),
        theta=np.tile(theta, (len(step.theta), 1)),
    )


def _boundaries(em: MixtureEM, identities: Identities) -> tuple[str, ...]:
    widest = np.linalg.svd(identities.factor, compute_uv=False).max()
    if em.adaptation.learns_spread and widest > 0.999 * MAX_SPREAD:
        return (f"the spread within an identity ({MAX_SPREAD:g} in logs)",)
    return ()


def _match_graph(given: Any, events: Events) -> tuple[Graph | None, Ints]:
    """The graph, and each sequence's position among its nodes or -1."""
    if given is None:
        return None, np.full(events.n_sequences, -1)
    graph = Graph.of(given, events.sequences)
    if not graph.n_links:
        raise ValueError("graph has no edge between two different nodes; fit without a graph")
    node = locate(graph.nodes, events.sequences)
    if (node < 0).all():
        raise ValueError(
            f"graph shares no label with the events: its first node is {show(graph.nodes[0])}, "
            f"and the first sequence is {show(events.sequences[0])}"
        )
    return graph, node


def _describe_graph(graph: Graph, node: Ints) -> str:
    return (
        f"Graph: {len(graph.nodes):,} nodes and {graph.n_links:,} links; "
        f"{np.count_nonzero(node >= 0):,} of the sequences are in it."
    )


def _fingerprint(recipe: Recipe, events: Events, graph: Graph | None, node: Ints) -> Iterator[Any]:
    # max_iter is left out, so that a fit that ran out of iterations can go on.
    yield replace(recipe, adaptation=recipe.adaptation(None), max_iter=0, progress=None)  # type: ignore[arg-type]
    yield from (events.time, events.offsets, events.packed.first, events.start, events.end, node)
    if graph is not None:
        yield from (graph.directed, graph.outgoing.offsets, graph.outgoing.neighbours)


def _away_from_boundary(
    pooled: PooledFit, sequences: backend.Sequences
) -> tuple[float, Floats, Floats]:
    """In logs, a parameter that starts near 0 could never leave it."""
    scales = Scales.of(sequences)
    grid, floor = scales.decay_grid(), 0.02 / len(pooled.decay)
    decay = np.clip(pooled.decay, grid[0], grid[-1])
    return max(pooled.baseline, 0.25 * scales.rate), np.clip(pooled.excitation, floor, 2), decay


def _calmer_centres(
    adaptation: Adaptation, pooled: PooledFit, sequences: backend.Sequences
) -> list[Floats]:
    """Where a spread of rates explains more than contagion does, the pooled fit misleads."""
    if not adaptation.learns_spread:
        return []
    if fit_gamma_rates(sequences, 1e-4, 20)[1].value < pooled.optimum.value:
        return []
    rate, count = Scales.of(sequences).rate, len(pooled.decay)
    decay = np.maximum(_away_from_boundary(pooled, sequences)[2], rate)
    return [
        adaptation.coordinates(rate * (1 - total), np.full(count, total / count), decay)
        for total in (0.02, 0.25)
    ]


def _make_blockmodel(
    recipe: Recipe,
    graph: Graph,
    spectral_rng: np.random.Generator,
    pair_rng: np.random.Generator,
    *,
    resumed: bool,
) -> Blockmodel:
    n_nodes, count = len(graph.nodes), recipe.n_communities or 1
    start = (
        np.full((n_nodes, count), 1 / count)
        if resumed
        else start_memberships(graph, count, spectral_rng)
    )
    if recipe.inference == "collapsed":
        return CollapsedBlockmodel(graph, start, recipe.alpha, recipe.degree_corrected)
    from .mean_field import MeanFieldBlockmodel

    size = recipe.batch_size
    if isinstance(size, str):
        size = AUTO_PAIR_BATCH if n_nodes > AUTO_PAIR_NODES else None
    return MeanFieldBlockmodel(graph, start, recipe.alpha, size, pair_rng)


def _start_mixture(
    recipe: Recipe,
    em: MixtureEM,
    sequences: backend.Sequences,
    index: Ints,
    coupling: Coupling,
    centre: Floats,
) -> Mixture:
    count, size = recipe.n_identities, len(centre)
    mean = start_identities(em.adaptation, centre, sequences.take(index), count)
    identities = Identities(mean, np.tile(recipe.spread * np.eye(size), (count, 1, 1)))
    weights = coupling.weights()
    mixture = Mixture(identities, np.full((len(weights), count), 1 / count))
    if em.concentration is not None:
        return mixture
    # Where community k is identity k, pair them by the subjects that they share.
    from scipy.optimize import linear_sum_assignment

    batch = Batch(sequences, index, identities.factor.shape)
    likelihood = em.step(mixture, batch, weights[:, index]).likelihood
    overlap = weights[:, index] @ (likelihood / likelihood.sum(axis=0)).T
    order = linear_sum_assignment(overlap, maximize=True)[1]
    return Mixture(Identities(mean[order], identities.factor), np.eye(count))


def _collect(
    recipe: Recipe,
    em: MixtureEM,
    step: Step,
    events: Events,
    graph: Graph | None,
    coupling: Coupling,
) -> Population:
    identities, blockmodel = step.mixture.identities, coupling.blockmodel
    order = np.arange(recipe.n_identities)
    if em.concentration is not None:
        order = np.argsort(identities.mean[:, 0], kind="stable")
    table, weights = step.mixture.table[:, order], coupling.weights()
    responsibility = _normalised((weights.T @ table) * step.likelihood[order].T)
    communities = None
    if blockmodel is None or graph is None:
        membership = _normalised(recipe.alpha + responsibility)
    else:
        membership = coupling.by_sequence(blockmodel.membership)
        node_weights = _normalised(blockmodel.weights())
        communities = Communities(
            graph.nodes, blockmodel.membership, node_weights, blockmodel.block, table
        )
    return Population(
        em.adaptation,
        Identities(identities.mean[order], identities.factor[order]),
        _normalised(weights.mean(axis=1) @ table),
        communities,
        Subjects(events.sequences, membership, responsibility, em.adaptation.natural(step.theta)),
    )


def _normalised(rows: Floats) -> Floats:
    return rows / (rows @ np.ones(rows.shape[-1]))[..., None]
