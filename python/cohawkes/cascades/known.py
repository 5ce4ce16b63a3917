"""A cascade process from parameters that the user gives."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._options import check_choice, check_timescales, check_values
from .._types import Column, Floats
from ..data.labels import encode
from .plain.objective import PlainParameters
from .process import CascadeProcess


def known_decays(decay: Any) -> Floats:
    decays = check_timescales(decay, 1)[0]
    if decays is None:
        raise ValueError("decay must be a number or a list of numbers, not None")
    return decays


def known_cascade(
    factors: tuple[Floats, Floats, Floats | None, Floats],
    decays: Floats,
    shares: Any,
    sources: Column | None,
    gate: str,
) -> CascadeProcess:
    """A cascade process from given parameters, put in the order of its sorted labels."""
    check_choice("gate", gate, ("all", "cross"))
    own = factors[3]
    weights = (
        np.full(len(decays), 1 / len(decays))
        if shares is None
        else check_values("shares", shares, positive=True)
    )
    if weights.shape != decays.shape or not np.isclose(weights.sum(), 1):
        raise ValueError("shares must have one value for each decay, and sum to 1")
    labels, codes = encode("sources", np.arange(len(own)) if sources is None else sources)
    if not len(labels) == len(codes) == len(own):
        raise ValueError(f"sources must hold {len(own)} different labels")
    return CascadeProcess(
        labels, PlainParameters(*factors, decays, weights).take(np.argsort(codes)), gate
    )
