"""SQUAREM (Varadhan and Roland, 2008): extrapolation along two EM steps."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from .adaptation import Adaptation
from .mixture import Mixture, Step

_LONGEST_MOVE = 1.5
# Cycles without progress before an approximate objective counts as being at its top.
_PATIENCE = 3


def accelerate(
    evaluate: Callable[[Mixture], Step],
    here: Step,
    reach: float,
    adaptation: Adaptation,
    tolerance: float,
    *,
    polishing: bool,
) -> tuple[Step, float]:
    """A better step than `here`. `reach` bounds the extrapolation, and grows while that pays.

    Where the adaptation has an objective, that never falls, and the gain reported is at most what
    this call achieved. When `polishing` a fit to a large batch, a step that fails is not retried.
    """
    cycle = partial(
        _cycle, evaluate, adaptation=adaptation, tolerance=tolerance, polishing=polishing
    )
    if adaptation.objective == "none":
        return cycle(here, reach)
    patient = adaptation.objective == "approximate" and here.gain > 10 * tolerance and not polishing
    step = here
    for _ in range(_PATIENCE if patient else 1):
        step, reach = cycle(step, reach)
        if step.objective > here.objective:
            return step._replace(gain=min(step.gain, step.objective - here.objective)), reach
    return here._replace(gain=0.0), reach


def _cycle(
    evaluate: Callable[[Mixture], Step],
    here: Step,
    reach: float,
    adaptation: Adaptation,
    tolerance: float,
    polishing: bool,
) -> tuple[Step, float]:
    origin = here.mixture.flatten()
    step = evaluate(here.updated)
    for _ in range(8 if adaptation.objective == "exact" else 0):
        if step.objective < here.objective:  # a Newton M step can overshoot
            step = evaluate(here.mixture.like(origin + (step.mixture.flatten() - origin) / 3))
    stalled = adaptation.objective != "none" and step.objective - here.objective <= tolerance
    if step.gain <= tolerance or (polishing and stalled):
        return step, reach
    move = step.mixture.flatten() - origin
    bend = step.updated.flatten() - origin - 2 * move
    length = float(np.clip(np.linalg.norm(move) / (np.linalg.norm(bend) + 1e-300), 1, reach))
    jump = 2 * length * move + length**2 * bend
    jump *= min(1, _LONGEST_MOVE / (np.abs(jump).max() + 1e-300))
    # One more EM step damps the fast directions, which the jump overshoots.
    landed = evaluate(evaluate(here.mixture.like(origin + jump)).updated)
    if landed.objective >= step.objective or (
        adaptation.objective == "none" and landed.gain < step.gain
    ):
        return landed, reach * 3 if length == reach else reach
    return step, max(1.5, length / 3)
