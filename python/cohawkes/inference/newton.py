"""Newton's method for a few parameters in a box."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._types import Floats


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
    x = np.minimum(np.maximum(x, lower), upper)
    value, gradient, hessian = evaluate(x)
    history, radius = [value], 2.0
    while True:
        free = ~(((x <= lower) & (gradient < 0)) | ((x >= upper) & (gradient > 0)))
        slope, curvature = gradient * free, -hessian * np.outer(free, free)
        step, gain = ascent_step(slope, curvature, 2.0)
        if gain <= tolerance or len(history) >= max_iter or radius < 1e-9:
            return Optimum(x, value, gain, history)
        if radius < 2:
            step = ascent_step(slope, curvature, radius)[0]
        trial = np.minimum(np.maximum(x + step, lower), upper)
        found = evaluate(trial)
        if found[0] > value:
            x, (value, gradient, hessian), radius = trial, found, min(2 * radius, 2.0)
            history.append(value)
        else:
            radius = min(radius, float(np.abs(step).max())) / 4
