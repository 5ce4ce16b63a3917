"""The climbs of one fit, which share its progress line and its checkpoint."""

from __future__ import annotations

from collections.abc import Callable

from .._types import Floats
from ..optimize.checkpoint import Checkpoint
from ..optimize.newton import Optimum
from ..optimize.quasi_newton import climb
from ..optimize.runtime import Progress


class Climber:
    """A resumed fit starts each climb where it had got to, so the finished ones end at once."""

    def __init__(
        self, max_iter: int, progress: Progress | None = None, checkpoint: Checkpoint | None = None
    ) -> None:
        self.max_iter = max_iter
        self.progress = progress or Progress("", False)
        self._checkpoint = checkpoint or Checkpoint(None, list)
        self._reached: list[Floats] = self._checkpoint.load() or []
        self._n_climbs = 0

    def climb(
        self,
        evaluate: Callable[[Floats], tuple[float, Floats]],
        curvature: Callable[[Floats, Floats], Floats],
        x: Floats,
        limits: tuple[Floats, Floats],
        tolerance: float,
    ) -> Optimum:
        """`tolerance` is in nats."""
        number, self._n_climbs = self._n_climbs, self._n_climbs + 1
        if number == len(self._reached) or len(self._reached[number]) != len(x):
            self._reached[number:] = [x]

        def on_step(now: Floats, gain: float) -> None:
            self._reached[number] = now
            self._checkpoint.offer(lambda: self._reached)
            self.progress.step(f"{gain:.1e} nats to gain")

        start = self._reached[number]
        return climb(evaluate, curvature, start, limits, tolerance, self.max_iter, on_step)


def stop_reason(optimum: Optimum, tolerance: float, max_iter: int) -> str:
    if optimum.optimality <= tolerance:
        return "less than the tolerance is left to gain"
    if optimum.n_iter >= max_iter:
        return "it reached max_iter, so raise that"
    return "no step could raise the likelihood further"
