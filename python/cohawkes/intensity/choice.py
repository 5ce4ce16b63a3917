"""Which parts a model keeps: those that are named, or those that earn their price."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

# The normal deviate that a useless part exceeds once in a thousand fits.
_RARE = 3.1


def check_parts(parts: Any, known: Collection[str]) -> tuple[str, ...] | None:
    """The named parts in the order of `known`, or None for "auto"."""
    if isinstance(parts, str) and parts == "auto":
        return None
    if isinstance(parts, str) or not isinstance(parts, Collection):
        raise ValueError(
            f"parts={parts!r} must be 'auto' or a list of names; () is the plain model"
        )
    for name in parts:
        if name not in known:
            raise ValueError(f"parts names {name!r}, but this model's parts are {', '.join(known)}")
    return tuple(name for name in known if name in parts)


def price(n_parameters: int, n_events: float) -> float:
    """The nats that a part must gain: more than chance gives, and enough to matter."""
    # Wilson and Hilferty's quantile of the chi-squared distribution.
    variance = 2 / (9 * n_parameters)
    chance = n_parameters * (1 - variance + _RARE * variance**0.5) ** 3 / 2
    return float(chance + np.log(max(n_events, 1)) / 2)
