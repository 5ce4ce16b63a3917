"""Intervals for counts that are summed over subjects."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._types import Floats, Ints
from .periods import Periods
from .swings import Swings


def shared_variance(
    expected: Floats, totals: Ints, periods: Periods, swings: Swings, n_fitted: int | None
) -> Floats:
    """(periods, M or 1): the relative variance of the factor that all subjects share.

    Beside the swings, it holds the error of a level estimated from `n_fitted` events: one over their
    number, times the clustering that the paths show. A source has only its share of those events.
    """
    variance = swings.variance(periods.leads, periods.edges - periods.leads)[:, None]
    whole = expected.sum(axis=0)
    if n_fitted is None or not 0 < whole.sum() < np.inf:
        return variance + 0 * np.isfinite(expected)
    drawn = totals.sum(axis=1)
    clustering = np.maximum(drawn.var(axis=0) / np.maximum(drawn.mean(axis=0), 1e-9), 1)
    return variance + np.minimum(clustering / np.maximum(n_fitted * whole / whole.sum(), 1), 1)


def bounds_of_sums(
    groups: list[tuple[Any, Floats]], levels: Floats, rng: np.random.Generator
) -> Ints:
    """(periods, M or 1, levels) quantiles of the sum of these groups' paths.

    Each group's totals are scaled by a gamma factor of mean 1 and its own variance. The factors rise
    and fall together, and all periods share the draws, which keeps a band smooth.
    """
    from scipy.special import ndtri

    shape = groups[0][0].shape
    # With few paths, each meets several factors, so that the factor's tails are well drawn.
    copies = int(np.clip(2e6 // np.prod(shape), 1, -(-4000 // shape[0])))
    count = copies * shape[0]
    normal = ndtri((rng.permutation(count) + 0.5) / count).reshape(copies, -1, 1, 1)
    scaled = np.zeros((copies, *shape))
    for totals, variance in groups:
        spread = np.sqrt(np.minimum(variance, 3)) / 3
        scaled += totals * np.maximum(1 - spread**2 + normal * spread, 0) ** 3  # Wilson-Hilferty
    bounds = np.quantile(scaled.reshape(-1, *shape[1:]), levels, axis=0, method="inverted_cdf")
    return np.rint(np.moveaxis(bounds, 0, -1)).astype(np.int64)
