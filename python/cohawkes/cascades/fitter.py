"""Maximum likelihood for the vanilla and coarse cascade models."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .. import backend
from .._types import Bools, Floats
from ..intensity.scales import likely_peaks, spread_decays
from ..optimize.checkpoint import Checkpoint
from ..optimize.newton import Optimum
from ..optimize.quasi_newton import climb
from ..optimize.runtime import Progress
from .objective import CascadeObjective, CascadeParameters
from .settings import Settings


class CascadeFit(NamedTuple):
    parameters: CascadeParameters
    # Its optimality is in nats in all.
    optimum: Optimum


@dataclass
class CascadeFitter:
    """`tol` is in nats per event. A `start` replaces the search for one."""

    objective: CascadeObjective
    tol: float
    max_iter: int
    progress: Progress = field(default_factory=lambda: Progress("", False))
    checkpoint: Checkpoint = field(default_factory=lambda: Checkpoint(None, list))
    # Where each climb has got to. A resumed fit starts each from there, so finished ones end at once.
    _reached: list[Floats] = field(default_factory=list)
    _n_climbs: int = 0

    def __post_init__(self) -> None:
        self._reached = self.checkpoint.load() or []

    def fit(self, settings: Settings, start: CascadeParameters | None) -> CascadeFit:
        if settings.rank is None:
            return self.fit_vanilla(settings.allowed, start)
        return self.fit_coarse(settings.rank, start)

    def fit_vanilla(self, allowed: Bools | None, start: CascadeParameters | None) -> CascadeFit:
        m = len(self.objective.cascades.counts)
        if start is not None:
            return self._fit_vanilla_from(start, allowed)
        blank = (np.zeros(m), np.zeros((m, m)), None, np.zeros(m))
        starts = [CascadeParameters(*blank, *kernel) for kernel in self._kernels()]
        return _best([self._fit_vanilla_from(at, allowed) for at in starts])

    def fit_coarse(self, rank: int, start: CascadeParameters | None) -> CascadeFit:
        if start is not None:
            return self._fit_coarse_from(start)
        found = _best(
            [self._fit_coarse_from(self._even_start(*kernel)) for kernel in self._kernels()]
        )
        for _ in range(1, rank):
            found = self._fit_coarse_from(self._add_component(found.parameters))
        return found

    def restart_coarse(self, like: CascadeParameters, rng: np.random.Generator) -> CascadeFit:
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

    def _climb(
        self,
        evaluate: Callable[[Floats], tuple[float, Floats]],
        curvature: Callable[[Floats, Floats], Floats],
        x: Floats,
        limits: tuple[Floats, Floats],
    ) -> Optimum:
        number, self._n_climbs = self._n_climbs, self._n_climbs + 1
        if number == len(self._reached):
            self._reached.append(x)

        def on_step(now: Floats, gain: float) -> None:
            self._reached[number] = now
            self.checkpoint.offer(lambda: self._reached)
            self.progress.step(f"gain {gain / self.objective.scales.n_scored:.1e}")

        start = self._reached[number]
        return climb(evaluate, curvature, start, limits, self._tolerance, self.max_iter, on_step)

    def _fit_vanilla_from(self, at: CascadeParameters, allowed: Bools | None) -> CascadeFit:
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
                max_iter=self.max_iter,
                least_baseline=objective.least_baseline,
            )
            at = CascadeParameters(*backend.vanilla_factors(baseline, matrix), at.decay, at.shares)
            return likelihood, value, float(gains.sum()), n_steps

        def profile(kernel: Floats) -> tuple[float, Floats]:
            likelihood = solve(kernel)[0]
            value, gradient = objective.evaluate(at, likelihood)
            return value, gradient[-len(kernel) :]

        outer = Optimum(objective.kernel_vector(at), 0.0, 0.0, [])
        if objective.n_kernel:
            outer = self._climb(
                profile, lambda *_: objective.kernel_curvature(), outer.x, objective.kernel_limits()
            )
        _, value, gain, n_steps = solve(outer.x)
        found = Optimum(outer.x, value, max(gain, outer.optimality), outer.history or [value])
        return CascadeFit(at, found._replace(inner_steps=n_steps))

    def _fit_coarse_from(self, at: CascadeParameters) -> CascadeFit:
        objective = self.objective
        start = objective.flatten(at)
        found = self._climb(
            lambda x: objective.evaluate(objective.unflatten(x, at)),
            lambda x, gradient: objective.curvature(objective.unflatten(x, at), gradient),
            start,
            objective.limits(at),
        )
        return CascadeFit(_normalised(objective.unflatten(found.x, at)), found)

    def _even_start(self, decay: Floats, shares: Floats) -> CascadeParameters:
        """Every source sends alike, and receives in proportion to its events."""
        cascades = self.objective.cascades
        counts, exposure = cascades.counts, cascades.exposure
        baseline = (
            0.5 * counts / np.where(exposure > 0, exposure, np.inf) + self.objective.least_baseline
        )
        seen = (counts > 0).astype(float)
        return CascadeParameters(
            baseline, 0.3 * seen[:, None], counts[:, None] / counts.sum(), 0.1 * seen, decay, shares
        )

    def _add_component(self, at: CascadeParameters) -> CascadeParameters:
        """A new sender and receiver along which the likelihood rises: a power iteration."""
        assert at.receiver is not None
        objective, (m, rank) = self.objective, at.sender.shape

        def widened(sender: Floats, receiver: Floats) -> CascadeParameters:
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
        height = np.array([self._tied_fit(decay) for decay in grid])
        height -= height.min() - 1e-9
        if count > 1:
            return [(spread_decays(grid, height**2, count)[0], shares)]
        return [(grid[[peak]], shares) for peak in likely_peaks(height)[:2]]

    def _tied_fit(self, decay: float) -> float:
        """EM on one multiplier each for the baseline, the cross-excitation and the self-excitation."""
        likelihood = backend.CascadeLikelihood(self.objective.cascades, decay)
        baseline, sender, receiver, own = self._even_start(np.array([decay]), np.ones(1)).factors

        def slopes(size: Floats) -> tuple[float, Floats]:
            value, by, *_ = likelihood.gradient(
                (size[0] * baseline, size[1] * sender, receiver, size[2] * own)
            )
            return value, np.array([by[0] @ baseline, by[1][:, 0] @ sender[:, 0], by[3] @ own])

        # Under a vast baseline no event pulls, which leaves the expected counts.
        expected, size = -slopes(np.array([1e30, 1, 1]))[1] + 1e-300, np.ones(3)
        for _ in range(5):
            value, slope = slopes(size)
            size = np.clip(size * (1 + slope / expected), 1e-9, 1e6)
        self.progress.step("searching for the decay")
        return max(value, -1e300)


def _best(fits: list[CascadeFit]) -> CascadeFit:
    return max(fits, key=lambda fit: fit.optimum.value)


def _normalised(at: CascadeParameters) -> CascadeParameters:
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
