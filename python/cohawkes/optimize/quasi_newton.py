"""L-BFGS-B in variables scaled by their curvature, stopped by the gain that is left."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._types import Floats
from .newton import Optimum
from .runtime import single_threaded_blas


def climb(
    evaluate: Callable[[Floats], tuple[float, Floats]],
    curvature: Callable[[Floats, Floats], Floats],
    x: Floats,
    limits: tuple[Floats, Floats],
    tolerance: float,
    max_iter: int,
    on_step: Callable[[Floats, float], None],
) -> Optimum:
    """Maximise within limits. The scaling is checked after ever longer rounds, and renewed if stale."""
    from scipy.optimize import Bounds, minimize

    lower, upper = limits
    x = np.clip(x, lower, upper)
    value, gradient = evaluate(x)
    history, round_length, checked = [value], 12, 0
    fresh: Floats | None = None
    # The remembered steps cost time for each variable.
    memory = int(np.clip(200_000 / len(x), 10, 20))

    def gain_left() -> float:
        step = np.clip(x + gradient / scale**2, lower, upper) - x
        return float(step @ gradient - np.square(step * scale).sum() / 2)

    def scaled(y: Floats) -> tuple[float, Floats]:
        nonlocal x, value, gradient
        trial = np.clip(origin + y / scale, lower, upper)
        found = evaluate(trial) if not np.array_equal(trial, x) else (value, gradient)
        if found[0] > value:
            x, (value, gradient) = trial, found
        return history[0] - found[0], -found[1] / scale

    def after_step(intermediate_result: Any) -> None:
        nonlocal checked, round_length, fresh
        history.append(value)
        on_step(x, gain := gain_left())
        if gain <= tolerance / 2:
            raise StopIteration
        if len(history) - checked >= round_length:
            checked, round_length = len(history), min(4 * round_length, 200)
            now = np.sqrt(curvature(x, gradient))
            if np.abs(np.log2(now / scale)).max() > 1:
                fresh = now
                raise StopIteration

    stalled = False
    while True:
        scale = np.sqrt(curvature(x, gradient)) if fresh is None else fresh
        origin, checked, fresh = x, len(history), None
        if gain_left() <= tolerance or len(history) > max_iter or stalled or value == -np.inf:
            return Optimum(x, value, gain_left(), history)
        options = {"maxiter": max_iter + 1 - len(history), "maxcor": memory, "ftol": 0, "gtol": 0}
        bounds = Bounds((lower - x) * scale, (upper - x) * scale)
        with single_threaded_blas():
            minimize(
                scaled,
                0 * x,
                jac=True,
                method="L-BFGS-B",
                bounds=bounds,
                callback=after_step,
                options=options,
            )
        stalled = x is origin
