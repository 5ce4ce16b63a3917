"""SQUAREM (Varadhan and Roland, 2008): speeds up any slow fixed-point iteration, such as EM."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from .._types import Floats

FIRST_REACH = 2.0
# In any one coordinate, which are logs or the like.
_LONGEST_MOVE = 1.5


class Iterate(Protocol):
    """A state, and the next one under the plain iteration."""

    @property
    def state(self) -> Any: ...
    @property
    def updated(self) -> Any: ...


It = TypeVar("It", bound=Iterate)


def extrapolate(
    first: It,
    second: It,
    reach: float,
    *,
    evaluate: Callable[[Any], It],
    flatten: Callable[[Any], Floats],
    unflatten: Callable[[Floats], Any],
    is_better: Callable[[It, It], bool],
) -> tuple[It, float]:
    """Jump along the curve through two successive iterates, or else stay at the second.

    `flatten` gives a state as a vector in which any extrapolation is valid. `reach` bounds the
    jump, in plain steps; the one returned is for the next call, and grows while jumps pay.
    """
    origin = flatten(first.state)
    move = flatten(second.state) - origin
    bend = flatten(second.updated) - origin - 2 * move
    length = float(np.clip(np.linalg.norm(move) / (np.linalg.norm(bend) + 1e-300), 1, reach))
    jump = 2 * length * move + length**2 * bend
    jump *= min(1, _LONGEST_MOVE / (np.abs(jump).max() + 1e-300))
    # One more plain step damps the fast directions, which the jump overshoots.
    landed = evaluate(evaluate(unflatten(origin + jump)).updated)
    if is_better(landed, second):
        return landed, reach * 3 if length == reach else reach
    return second, max(1.5, length / 3)
