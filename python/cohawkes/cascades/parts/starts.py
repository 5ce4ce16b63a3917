"""Where the search starts from when it tries a part, or tries doing without one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._types import Floats
from ..axis import Axis
from .baseline import Baseline, age_basis, with_age, with_calendar, with_cycle
from .climbing import Fit
from .excitation import Excitation
from .objective import Data, PartsObjective
from .parameters import PartsParameters
from .probes import Probe


def even_factors(data: Data, excitation: Excitation, offspring: float) -> Excitation:
    """With one more column, in which all send alike and receive in proportion to their events."""
    return excitation.with_factors(offspring * (data.counts > 0), data.counts / data.counts.sum())


def offer(part: str, baseline: Baseline, axis: Axis, ties: Floats) -> tuple[Baseline, int] | None:
    """The baseline with a part that as yet does little, and its number of parameters."""
    if part == "popularity":
        head_start = np.full(int(ties.any()), 0.1)
        wider = replace(baseline, shape=np.array([2.0]), head_start=head_start)
        return (wider, 1 + len(head_start)) if len(ties) > 1 else None
    found = {"age": with_age, "cycle": with_cycle, "covariates": with_calendar}[part](
        baseline, axis
    )
    return None if found is None else (found, len(getattr(found, part)) - 2 * (part == "age"))


def without(part: str, fit: Fit) -> Baseline:
    """The baseline without a part, at rates that give as many events."""
    simpler = fit.at.with_baseline(fit.at.baseline.without(part))
    with_it = fit.objective.evaluate(fit.at)
    data = fit.objective.data
    found = PartsObjective(data, simpler).evaluate(simpler)
    popularity = 1.0 if part == "popularity" else with_it.popularity
    ratio = (
        data.weights
        @ (with_it.popularity * with_it.expected)
        / (data.weights @ (popularity * found.expected))
    )
    return replace(simpler.baseline, rates=simpler.baseline.rates * ratio)


def with_leaders(old: Excitation, decay: float, sender: Floats, receiver: Floats) -> Excitation:
    """With a new scale, on which these senders reach these receivers."""
    if not old.rank:
        old = old.with_factors(0 * sender, receiver)
    before = old.offspring().sum(axis=1)
    wide = old.with_delays().with_scales(np.array([decay]), 0.0)
    new = sender / (before + sender + 1e-300)
    mix, receivers = wide.mix * (1 - new[:, None]), wide.by_scale.receiver.copy()
    mix[:, -1], receivers[:, :, -1] = new, receiver[:, None]
    return replace(
        wide, mix=mix, sender=wide.sender + sender[:, None] / old.rank, receiver=receivers
    )


def aged(data: Data, flat: PartsParameters) -> PartsParameters:
    """A start for the age's factor, which may span many decades: events over those expected."""
    probe = Probe(PartsObjective(data, flat), flat)
    basis = age_basis(len(flat.baseline.age))
    seen = np.bincount(probe.rows["age_step"], probe.weight, len(basis))
    expected = np.maximum(seen - probe.found.by_age * flat.baseline.level, 0)
    age = np.log((seen @ basis + 0.5) / (expected @ basis + 0.5))
    age[0] = age[0] if expected[0] else age[1]
    return flat.with_baseline(replace(flat.baseline, age=age))


def even_excitation(data: Data, blank: Excitation, once: bool, pruned: bool) -> Excitation:
    """Where excitation starts from: every source alike."""
    settings = data.settings
    size, cross_gate = len(data.counts), settings.gate == "cross" and not once
    allowed = np.True_ if settings.allowed is None else settings.allowed.diagonal()
    pattern = replace(blank, own=0.1 * ((data.counts > 0) & allowed & (not once)))
    if settings.rank is not None:
        return even_factors(data, replace(pattern, own_adds=cross_gate), 0.3)
    # A background could not keep to a mask, nor to a gate that spares the diagonal alone.
    gated = cross_gate and data.axis.events.exposure is not None
    if pruned and settings.allowed is None and not gated:
        return even_factors(data, pattern, 0.3)
    free = ~np.eye(size, dtype=bool) & (np.True_ if settings.allowed is None else settings.allowed)
    senders, targets = np.nonzero(free & (data.counts > 0))
    return pattern.with_pairs(senders, targets, 0.3 * data.counts[targets] / data.counts.sum())


def widened(data: Data, fit: Fit) -> Excitation:
    """With one more column of the factors, along which the likelihood rises."""
    sides = [(data.counts > 0) * 1.0, 0 * data.counts]
    for side in (1, 0, 1, 0, 1):
        sides[side] = 0 * sides[side]
        at = fit.at.with_excitation(fit.excitation.with_factors(*sides))
        values, name = (
            at.values(fit.objective.beats, data.ties),
            ("sender", "receiver")[side],
        )
        slope = fit.objective.evaluate(at).slopes[name].reshape(len(sides[0]), -1)[:, -1]
        curvature = fit.objective.core.curvature(**values)[2][2 + side][:, -1].sum(axis=1)
        sides[side] = np.maximum(slope, 0) / (curvature + 1e-3 * curvature.mean() + 1e-300)
        sides[side] /= sides[side].max() + 1e-300
    return fit.excitation.with_factors(0.1 * sides[0], sides[1] / (sides[1].sum() + 1e-300))
