"""Newton's method for a few parameters in a box."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._types import Bools, Floats


class Optimum(NamedTuple):
    x: Floats
    value: float
    # The gain that one more step is expected to bring.
    optimality: float
    history: list[float]
    # Steps of an inner solver, which leave no history.
    inner_steps: int = 0

    @property
    def n_iter(self) -> int:
        return max(len(self.history) - 1, self.inner_steps)


def ascent_step(gradient: Floats, curvature: Floats, radius: float) -> tuple[Floats, float]:
    """A Newton step that climbs even where the surface is not concave, and its expected gain.

    Along each eigenvector of `curvature`, minus the Hessian, it goes at most `radius`.
    """
    values, vectors = np.linalg.eigh(curvature)
    slope = gradient @ vectors
    length = slope / np.maximum(np.abs(values), np.abs(slope) / radius + 1e-300)
    return vectors @ length, float(slope @ length) / 2


def maximise(
    evaluate: Callable[[Floats], tuple[float, Floats, Floats]],
    x: Floats,
    lower: Floats,
    upper: Floats,
    tolerance: float,
    max_iter: int,
) -> Optimum:
    """`evaluate` gives the value, gradient and Hessian."""

    def step_from(
        at: Floats, gradient: Floats, hessian: Floats, radius: float
    ) -> tuple[Floats, float]:
        """Holds each parameter that is at a limit, if its slope or the step would pass it."""

        def blocked(move: Floats) -> Bools:
            return ((at <= lower) & (move < 0)) | ((at >= upper) & (move > 0))

        free = ~blocked(gradient)
        while True:
            push, gain = ascent_step(gradient * free, -hessian * np.outer(free, free), radius)
            push *= free
            if not (held := blocked(push)).any():
                return np.minimum(np.maximum(at + push, lower), upper), gain
            free &= ~held

    x = np.minimum(np.maximum(x, lower), upper)
    found = evaluate(x)
    history, radius = [found[0]], 2.0
    while True:
        trial, gain = step_from(x, *found[1:], 2.0)
        if gain <= tolerance or len(history) >= max_iter or radius < 1e-9:
            return Optimum(x, found[0], gain, history)
        if radius < 2:
            trial = step_from(x, *found[1:], radius)[0]
        length, tried = float(np.abs(trial - x).max()), evaluate(trial)
        if not tried[0] > found[0]:  # it may have left a curved ridge: step back onto that
            trial = step_from(trial, *tried[1:], length / 4 + 1e-12)[0]
            tried = evaluate(trial)
        if tried[0] > found[0]:
            x, found, radius = trial, tried, min(2 * radius, 2.0)
            history.append(found[0])
        else:
            radius = min(radius, length) / 4
