"""BFGS that starts from the Fisher information, so that its first step is one of scoring."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Protocol, TypeVar

import numpy as np

from .._types import Floats

# No step changes a log by more than this.
_LONGEST_STEP = 1.5


class Point(Protocol):
    @property
    def x(self) -> Floats: ...

    @property
    def value(self) -> float: ...

    @property
    def gradient(self) -> Floats: ...

    def curvature(self) -> Floats:
        """A positive definite estimate of minus the Hessian."""


P = TypeVar("P", bound=Point)


@dataclass(frozen=True)
class Ascent(Generic[P]):
    """A point, and the inverse of the curvature as learned on the way to it."""

    point: P
    inverse: Floats
    n_steps: int = 0
    stalled: bool = False

    @classmethod
    def at(cls, point: P) -> Ascent[P]:
        return cls(point, np.linalg.inv(point.curvature()))

    @cached_property
    def direction(self) -> Floats:
        return self.inverse @ self.point.gradient

    @property
    def gain(self) -> float:
        """What a further step is expected to bring. At the start, that is half a score test."""
        return float(self.direction @ self.point.gradient) / 2

    def step(self, move: Callable[[P, Floats], P]) -> Ascent[P]:
        """A better point. Where the learned curvature leads nowhere, the estimate is tried afresh."""
        found = self._search(move) or replace(Ascent.at(self.point), n_steps=self.n_steps)._search(
            move
        )
        return found or replace(self, stalled=True)

    def _search(self, move: Callable[[P, Floats], P]) -> Ascent[P] | None:
        here, slope = self.point, 2 * self.gain
        length = _LONGEST_STEP / max(np.abs(self.direction).max(initial=0), _LONGEST_STEP)
        for _ in range(8):
            there = move(here, here.x + length * self.direction)
            if (rise := there.value - here.value) > 1e-4 * length * slope:
                return Ascent(there, self._updated(there, length), self.n_steps + 1)
            parabola = length * slope / (2 * (length * slope - rise) + 1e-300)
            length *= np.clip(np.nan_to_num(parabola), 0.1, 0.5)
        return None

    def _updated(self, there: P, length: float) -> Floats:
        """With Powell's damping, which keeps the curvature positive where the surface is not concave."""
        moved, change = there.x - self.point.x, self.point.gradient - there.gradient
        expected = length * self.point.gradient
        if (seen := moved @ change) < 0.2 * (thought := moved @ expected):
            change += (expected - change) * (1 - 0.8 * thought / (thought - seen))
        pulled, scale = self.inverse @ change, 1 / (moved @ change)
        cross = np.outer(moved, scale * (moved * (1 + scale * change @ pulled) / 2 - pulled))
        return self.inverse + cross + cross.T
