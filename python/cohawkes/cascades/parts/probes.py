"""Score tests: what a part would gain, judged from a fit without it in a pass or two."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._types import Floats
from .baseline import Baseline, age_basis, cycle_basis
from .excitation import ByScale, Excitation
from .objective import PartsObjective
from .parameters import PartsParameters


class Proposal(NamedTuple):
    gain: float
    start: Excitation


class Probe:
    """A column holds the slope of each occurrence's log-rate in one parameter."""

    def __init__(self, objective: PartsObjective, at: PartsParameters) -> None:
        self.objective, self.at = objective, at
        self.found = objective.evaluate(at)
        self.rows = rows = objective.core.occurrences()
        self.weight = objective.data.weights[rows["cascade"]] * rows["count"]
        self.pull = rows["by_excited"] / rows["count"]
        # Each occurrence's chance of having come from the baseline.
        self.share = rows["by_baseline"] * rows["baseline"] / rows["count"]

    def popularity(self) -> float:
        """From how much more the cascades' baseline events vary than chance allows."""
        data, cascade = self.objective.data, self.rows["cascade"]
        total, squares = (
            np.bincount(cascade, self.rows["count"] * self.share**power, len(data.weights))
            for power in (1, 2)
        )
        excess = float(data.weights @ ((total - self.found.expected) ** 2 - squares))
        return float(max(excess, 0) ** 2 / (4 * data.weights @ squares**2 + 1e-300))

    def baseline_part(self, part: str) -> float:
        """The gain from a part that the probed model has, flat."""
        baseline: Baseline = self.at.baseline
        beats, beat = self.objective.beats, self.rows["beat"]
        if part == "age":
            basis, step = age_basis(len(baseline.age)), self.rows["age_step"]
        elif part == "cycle":
            basis, step = cycle_basis(baseline.n_phases), beats.phase[beat]
        else:
            basis, step = beats.calendar, beat
        columns, scores, inverse = self._others
        pull = self.weight * self.share
        own = (basis.T * np.bincount(step, pull * self.share, len(basis))) @ basis
        mixed = np.array([np.bincount(step, pull * x, len(basis)) for x in columns.T]) @ basis
        score = self.found.slopes[part] - scores @ inverse @ mixed
        # The ridge keeps a step with next to no events from promising much.
        information = own - mixed.T @ inverse @ mixed + np.eye(len(own))
        return float(score @ np.linalg.solve(information, score) / 2)

    def new_scale(self, like: Excitation | None = None) -> Proposal:
        """The best decay at which to give every pair a further share of its offspring.

        With `like`, the probed model has no excitation, and the pairs' offspring are those.
        """
        grid = self.objective.data.decay_grid
        pattern = self.at.excitation if like is None else like
        columns, scores = self._scales(pattern, grid, alone=like is not None)
        gains, steps = self._gains(columns, scores)
        best = int(np.argmax(gains)) if gains.any() else len(grid) // 2
        size = float(np.clip(steps[best], 0.02, 0.5 if like is None else 1))
        if like is not None:
            return Proposal(
                gains[best], replace(like, decay=grid[[best]], mix=np.full((1, 1), size))
            )
        return Proposal(gains[best], pattern.with_scales(grid[[best]], size))

    def new_leaders(self, *, any_decay: bool = False) -> tuple[float, float, Floats, Floats]:
        """The best decay, apart from the present ones, for senders and receivers of its own.

        Returns the gain, the decay, the senders and the receivers. It is a power iteration.
        With `any_decay` the present ones count too, where such leaders are a further rank.
        """
        objective, excitation = self.objective, self.at.excitation
        data, n_old = objective.data, len(excitation.decay)
        grid, active = data.decay_grid, data.counts > 0
        if excitation.has_influence:
            grid = grid[np.abs(np.log(grid[:, None] / excitation.decay)).min(axis=1) > 1]
        if any_decay:
            grid = np.r_[grid, excitation.decay]
        if not len(grid):
            return 0.0, 1.0, 0 * data.counts, data.counts
        blank = np.zeros((len(active), len(grid)))
        sides = [blank, blank + (data.counts / data.counts.sum())[:, None]]
        values = self.at.values(objective.beats, data.ties)
        # At a present decay the even start is near a saddle, which takes a further round to leave.
        for side in (0, 1, 0, 1, 0) if any_decay else (0, 1, 0):
            sides[side] = blank
            values["excitation"] = _beside(excitation, grid, *sides)
            slopes, information = (
                ByScale(*pass_(**values)[2])
                for pass_ in (objective.core.gradient, objective.core.curvature)
            )
            slope = (slopes.sender, slopes.receiver)[side][:, 0, n_old:]
            slope = slope - slopes.own[:, n_old:] * sides[1 - side]
            curvature = (information.sender, information.receiver)[side][:, 0, n_old:]
            sides[side] = np.maximum(slope, 0) / (
                curvature + 1e-3 * curvature.mean(axis=0) + 1e-300
            )
            sides[side] *= active[:, None]
            if side:
                sides[1] /= sides[1].sum(axis=0) + 1e-300
        rates = objective.core.rates_by_scale(_beside(excitation, grid, *sides))[:, n_old:]
        gains, steps = self._gains(rates * self.pull[:, None], (slope * sides[0]).sum(axis=0))
        best = int(np.argmax(gains))
        sender = np.minimum(steps[best] * sides[0][:, best], 1)
        return float(gains[best]), float(grid[best]), sender, sides[1][:, best]

    @cached_property
    def _others(self) -> tuple[Floats, Floats, Floats]:
        """What would give way to a new part: the baseline, and each scale's size and decay.

        Returns their columns, their scores and the inverse of their information.
        """
        excitation = self.at.excitation
        columns, scores = (
            self.share[:, None],
            np.array([self.found.slopes["rates"] @ self.at.baseline.rates]),
        )
        if excitation.has_influence or excitation.own.any():
            near = self._scales(excitation, np.r_[excitation.decay, 0.8 * excitation.decay])
            columns, scores = np.c_[columns, near[0]], np.r_[scores, near[1]]
        return (
            columns,
            scores,
            np.linalg.pinv((columns.T * self.weight) @ columns, 1e-10, hermitian=True),
        )

    def _scales(
        self, pattern: Excitation, decays: Floats, alone: bool = False
    ) -> tuple[Floats, Floats]:
        """The columns and scores of the pattern's offspring at each of these decays."""
        n_old = len(pattern.decay)
        wide = pattern.with_scales(decays, 0.0)
        wide = replace(wide, mix=wide.mix * (not alone))
        scores = self.objective.evaluate(self.at.with_excitation(wide)).slopes["mix"].sum(axis=0)
        unit = pattern.with_scales(decays, 1.0).take_scales(n_old + np.arange(len(decays)))
        rates = self.objective.core.rates_by_scale(unit.by_scale)
        return rates * self.pull[:, None], scores[n_old:]

    def _gains(self, columns: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """For each column alone, whose coefficient may only rise: the gain, and that coefficient."""
        others, their_scores, inverse = self._others
        mixed = (others.T * self.weight) @ columns
        whole = self.weight @ columns**2
        information = np.maximum(
            whole - (mixed * (inverse @ mixed)).sum(axis=0), 1e-4 * whole + 1e-300
        )
        scores = np.maximum(scores - their_scores @ inverse @ mixed, 0) * (whole > 0)
        return scores**2 / (2 * information), scores / information


def _beside(excitation: Excitation, decays: Floats, sender: Floats, receiver: Floats) -> ByScale:
    """The excitation, and on each of these further scales one sender and receiver alone."""
    wide, n_old = excitation.with_scales(decays, 0.0), len(excitation.decay)
    whole = (wide if wide.rank else wide.with_factors(0 * wide.own, 0 * wide.own)).by_scale
    senders, receivers, own = whole.sender.copy(), whole.receiver.copy(), whole.own.copy()
    senders[:, 0, n_old:], receivers[:, 0, n_old:], own[:, n_old:] = (
        sender,
        receiver,
        -sender * receiver,
    )
    return whole._replace(sender=senders, receiver=receivers, own=own)
