"""SQUAREM (Varadhan and Roland, 2008): extrapolation along two EM steps."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .mixture import Mixture, Step

_LONGEST_MOVE = 1.5


def accelerate(
    evaluate: Callable[[Mixture], Step], here: Step, reach: float, slack: float
) -> tuple[Step, float]:
    """One cycle from `here`. `reach` bounds the extrapolation, and grows while that pays.

    The objective falls by no more than `slack`, and with a slack of 0 never.
    """
    origin = here.mixture.flatten()
    first = _em_step(evaluate, here, slack)
    move = first.mixture.flatten() - origin
    bend = first.updated.flatten() - origin - 2 * move
    length = min(np.linalg.norm(move) / (np.linalg.norm(bend) + 1e-300), reach)
    if length > 1.2:
        jump = 2 * length * move + length**2 * bend
        jump *= min(1, _LONGEST_MOVE / np.abs(jump).max())
        # One more EM step damps the fast directions, which the jump overshoots.
        landed = evaluate(evaluate(here.mixture.like(origin + jump)).updated)
        if landed.objective >= first.objective - slack and (slack < np.inf or landed.gain < 4 * here.gain):
            return landed, reach * 3 if length == reach else reach
        reach = max(2.0, float(length) / 3)
    return _em_step(evaluate, first, slack), reach


def _em_step(evaluate: Callable[[Mixture], Step], here: Step, slack: float) -> Step:
    """A Newton M step can overshoot, so it is shortened until it climbs."""
    target = here.updated
    for _ in range(12):
        found = evaluate(target)
        if slack > 0 or found.objective >= here.objective:
            return found
        origin = here.mixture.flatten()
        target = target.like(origin + (target.flatten() - origin) / 3)
    return here
