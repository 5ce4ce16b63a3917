"""What a cascade fit is asked for, checked once and free of the estimator that asked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._options import check_choice, check_count, check_number, check_timescales
from .._types import Bools, Floats, Labels
from ..data.labels import locate, show
from ..intensity.choice import check_parts

PARTS = (
    "timescales",
    "rounding",
    "cycle",
    "age",
    "covariates",
    "popularity",
    "once",
    "delays",
    "pruning",
)


@dataclass(frozen=True)
class Settings:
    """`rank` is None for the vanilla model, and `decay` None where the decays are learned."""

    rank: int | None
    decay: Floats | None
    # None lets the data choose.
    n_timescales: int | None
    parts: tuple[str, ...] | None
    gate: str
    l1: float
    l2: float
    tol: float
    max_iter: int
    progress: bool | None
    allowed: Bools | None = None
    n_restarts: int = 0
    n_jobs: int | None = None
    seed: int = 0
    # Whether the search may go beyond `rank`.
    grows_rank: bool = False

    @classmethod
    def of(cls, model: Any, rank: int | None, **more: Any) -> Settings:
        """From the settings that `Hawkes` and `CoarseHawkes` share."""
        check_choice("gate", model.gate, ("all", "cross"))
        decay, count = check_timescales(
            model.decay, 1 if model.n_timescales is None else model.n_timescales
        )
        fixed = decay is not None or model.n_timescales is not None
        return cls(
            rank,
            decay,
            count if fixed else None,
            check_parts(model.parts, PARTS),
            model.gate,
            check_number("l1", model.l1),
            check_number("l2", model.l2),
            check_number("tol", model.tol),
            check_count("max_iter", model.max_iter),
            model.progress,
            **more,
        )

    def n_excitation_parameters(self, n_sources: int) -> int:
        if self.rank is None:
            return n_sources**2 if self.allowed is None else int(self.allowed.sum())
        rank = min(self.rank, n_sources)
        return min(n_sources + rank * (2 * n_sources - rank), n_sources**2)


def allowed_pairs(given: Any, sources: Labels | None) -> Bools | None:
    """A user's mask, in the order of these sources."""
    if given is None:
        return None
    mask, size = np.asarray(given), 1 if sources is None else len(sources)
    if isinstance(given, pd.DataFrame) and sources is not None:
        places = [locate(np.asarray(axis), sources) for axis in given.axes]
        if min(place.min() for place in places) < 0:
            raise ValueError(f"mask lacks source {show(sources[np.argmin(np.minimum(*places))])}")
        mask = mask[np.ix_(*places)]
    if mask.shape != (size, size) or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"mask must hold booleans in the shape {(size, size)}; its shape is {mask.shape}"
        )
    return mask.astype(bool)
