"""Maximum likelihood for the vanilla and coarse cascade models."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ... import backend
from ..._types import Bools, Floats
from ...intensity.scales import likely_peaks, spread_decays
from ...optimize.newton import Optimum
from ..climber import Climber
from ..settings import Settings
from .objective import PlainObjective, PlainParameters


class PlainFit(NamedTuple):
    parameters: PlainParameters
    # Its optimality is in nats in all.
    optimum: Optimum


@dataclass
class PlainFitter:
    """`tol` is in nats per event. A `start` replaces the search for one."""

    objective: PlainObjective
    tol: float
    climber: Climber

    def fit(self, settings: Settings, start: PlainParameters | None) -> PlainFit:
        if settings.rank is None:
            return self.fit_vanilla(settings.allowed, start)
        return self.fit_coarse(settings.rank, start)

    def fit_vanilla(self, allowed: Bools | None, start: PlainParameters | None) -> PlainFit:
        m = len(self.objective.cascades.counts)
        if start is not None:
            return self._fit_vanilla_from(start, allowed)
        blank = (np.zeros(m), np.zeros((m, m)), None, np.zeros(m))
        starts = [PlainParameters(*blank, *kernel) for kernel in self._kernels()]
        return _best([self._fit_vanilla_from(at, allowed) for at in starts])

    def fit_coarse(self, rank: int, start: PlainParameters | None) -> PlainFit:
        if start is not None:
            return self._fit_coarse_from(start)
        found = _best(
            [self._fit_coarse_from(self._even_start(*kernel)) for kernel in self._kernels()]
        )
        for _ in range(1, rank):
            found = self._fit_coarse_from(self._add_component(found.parameters))
        return found

    def restart_coarse(self, like: PlainParameters, rng: np.random.Generator) -> PlainFit:
        """From random senders and receivers, with the rank and the kernel of `like`."""
        even, shape = self._even_start(like.decay, like.shares), like.sender.shape
        assert even.receiver is not None
        sender, receiver = (
            even.sender * rng.exponential(1 / shape[1], shape),
            rng.exponential(size=shape),
        )
        return self._fit_coarse_from(
            replace(even, sender=sender, receiver=receiver * even.receiver)
        )

    @property
    def _tolerance(self) -> float:
        return self.tol * self.objective.scales.n_scored

    def _fit_vanilla_from(self, at: PlainParameters, allowed: Bools | None) -> PlainFit:
        """The kernel climbs the profile likelihood: for each kernel the rest is solved exactly."""
        objective = self.objective

        def solve(kernel: Floats) -> tuple[backend.CascadeLikelihood, float, float, int]:
            nonlocal at
            at = objective.with_kernel(at, kernel)
            likelihood = objective.likelihood(at, slopes=True)
            baseline, matrix, value, gains, n_steps = likelihood.solve_vanilla(
                at.baseline,
                at.matrix(),
                allowed=allowed,
                l1=objective.l1,
                l2=objective.l2,
                tolerance=self.tol / 4,
                max_iter=self.climber.max_iter,
                least_baseline=objective.least_baseline,
            )
            at = PlainParameters(*backend.vanilla_factors(baseline, matrix), at.decay, at.shares)
            return likelihood, value, float(gains.sum()), n_steps

        def profile(kernel: Floats) -> tuple[float, Floats]:
            likelihood = solve(kernel)[0]
            value, gradient = objective.evaluate(at, likelihood)
            return value, gradient[-len(kernel) :]

        outer = Optimum(objective.kernel_vector(at), 0.0, 0.0, [])
        if objective.n_kernel:
            outer = self.climber.climb(
                profile,
                lambda *_: objective.kernel_curvature(),
                outer.x,
                objective.kernel_limits(),
                self._tolerance,
            )
        _, value, gain, n_steps = solve(outer.x)
        found = Optimum(outer.x, value, max(gain, outer.optimality), outer.history or [value])
        return PlainFit(at, found._replace(inner_steps=n_steps))

    def _fit_coarse_from(self, at: PlainParameters) -> PlainFit:
        objective = self.objective
        start = objective.flatten(at)
        found = self.climber.climb(
            lambda x: objective.evaluate(objective.unflatten(x, at)),
            lambda x, gradient: objective.curvature(objective.unflatten(x, at), gradient),
            start,
            objective.limits(at),
            self._tolerance,
        )
        return PlainFit(_normalised(objective.unflatten(found.x, at)), found)

    def _even_start(self, decay: Floats, shares: Floats) -> PlainParameters:
        """Every source sends alike, and receives in proportion to its events."""
        cascades = self.objective.cascades
        counts, exposure = cascades.counts, cascades.exposure
        baseline = (
            0.5 * counts / np.where(exposure > 0, exposure, np.inf) + self.objective.least_baseline
        )
        seen = (counts > 0).astype(float)
        return PlainParameters(
            baseline, 0.3 * seen[:, None], counts[:, None] / counts.sum(), 0.1 * seen, decay, shares
        )

    def _add_component(self, at: PlainParameters) -> PlainParameters:
        """A new sender and receiver along which the likelihood rises: a power iteration."""
        assert at.receiver is not None
        objective, (m, rank) = self.objective, at.sender.shape

        def widened(sender: Floats, receiver: Floats) -> PlainParameters:
            wide = replace(
                at, sender=np.c_[at.sender, sender], receiver=np.c_[at.receiver, receiver]
            )
            return (
                replace(wide, own=at.own - sender * receiver) if objective.gate == "all" else wide
            )

        sides = [(objective.cascades.counts > 0).astype(float), np.zeros(m)]
        for side in (1, 0, 1, 0, 1, 0, 1):
            probe = widened(sides[0] * side, sides[1] * (1 - side))
            gradient = objective.evaluate(probe)[1]
            step = np.maximum(gradient, 0) / objective.curvature(probe, gradient)
            step *= objective.limits(probe)[1] > 0
            sides[side] = step[m : m + 2 * m * (rank + 1)].reshape(2, m, rank + 1)[side, :, -1]
        # A Newton step for each entry alone overshoots when all take it.
        return _normalised(widened(sides[0], 0.3 * sides[1]))

    def _kernels(self) -> list[tuple[Floats, Floats]]:
        """(decays, shares) to start from: the peaks of a three-parameter model over a grid."""
        objective, count = self.objective, self.objective.n_timescales
        shares = np.full(count, 1 / count)
        if objective.decay is not None:
            return [(objective.decay, shares)]
        grid = objective.scales.decay_grid()
        if count > 1:
            on_grid = self._tied_fit(grid, 25)[1]
            return [(decays, shares) for decays in spread_decays(grid, on_grid, count)]
        height = np.array([self._tied_fit(grid[[j]], 5)[0] for j in range(len(grid))])
        return [(grid[[peak]], shares) for peak in likely_peaks(height - height.min() + 1e-9)[:2]]

    def _tied_fit(self, decays: Floats, n_steps: int) -> tuple[float, Floats]:
        """EM on one multiplier each for the baseline, the cross-excitation and the self-excitation.

        Returns the value, and the offspring on each time scale.
        """
        cascades, several = self.objective.cascades, len(decays) > 1
        shares, size = np.full(len(decays), 1 / len(decays)), np.ones(3)
        baseline, sender, receiver, own = self._even_start(decays, shares).factors

        def by_size(by: tuple[Floats, Floats, Floats | None, Floats]) -> Floats:
            return np.array([by[0] @ baseline, by[1][:, 0] @ sender[:, 0], by[3] @ own])

        for step in range(n_steps):
            factors = size[0] * baseline, size[1] * sender, receiver, size[2] * own
            if several or not step:
                likelihood = backend.CascadeLikelihood(
                    cascades, decays, shares, kernel_gradient=several
                )
                _, costs, _, share_costs = likelihood.compensator(factors)
            value, slopes, _, by_share = likelihood.gradient(factors)
            if by_share is not None and step % 3:
                shares = shares * np.clip(1 + by_share / (share_costs + 1e-300), 1e-3, 1e3)
            else:
                size = np.clip(size * (1 + by_size(slopes) / (by_size(costs) + 1e-300)), 1e-9, 1e6)
        self.climber.progress.step("searching for the decay")
        return max(value, -1e300), shares * share_costs + 1e-300


def _best(fits: list[PlainFit]) -> PlainFit:
    return max(fits, key=lambda fit: fit.optimum.value)


def _normalised(at: PlainParameters) -> PlainParameters:
    """Only products are identified: receivers sum to 1, and the largest component comes first."""
    assert at.receiver is not None
    totals = at.receiver.sum(axis=0)
    sender = at.sender * totals
    order = np.argsort(-sender.sum(axis=0), kind="stable")
    receiver = (at.receiver / np.where(totals > 0, totals, 1))[:, order]
    result = replace(
        at, sender=np.ascontiguousarray(sender[:, order]), receiver=np.ascontiguousarray(receiver)
    )
    return replace(result, own=np.maximum(at.own, -result.overlap))
