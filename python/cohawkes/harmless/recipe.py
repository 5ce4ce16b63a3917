"""The checked settings of a population fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .._types import Floats, Seed
from .adaptation import Adaptation


@dataclass(frozen=True)
class Recipe:
    # Takes the fixed decays, or None.
    adaptation: Callable[[Floats | None], Adaptation]
    decay: Floats | None
    n_timescales: int
    n_identities: int = 1
    # The names of the parts, or None to let the data choose.
    parts: tuple[str, ...] | None = ()
    # With parts: the variance of a subject's multipliers, None if it is learned; and the number of
    # time scales, None unless a setting gives it.
    parts_spread: float | None = None
    fixed_timescales: int | None = None
    # None ignores the graph.
    n_communities: int | None = None
    inference: str = "collapsed"
    coupling: str = "learned"
    degree_corrected: bool = True
    joint: bool = True
    alpha: float = 0.1
    concentration: float = 0.5
    # The standard deviation of subjects around an identity: the start, or the fixed value.
    spread: float = 0.7
    batch_size: int | str | None = "auto"
    tol: float = 1e-6
    max_iter: int = 1000
    random_state: Seed = None
    progress: bool | None = None
