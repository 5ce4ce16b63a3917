"""Intervals for counts that are summed over subjects."""

from __future__ import annotations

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
    totals: Floats | Ints, variance: Floats, levels: Floats, rng: np.random.Generator
) -> Ints:
    """(periods, M or 1, levels) quantiles of the paths, each scaled by a gamma factor of mean 1."""
    from scipy.special import ndtri

    # With few paths, each meets several factors, so that the factor's tails are well drawn.
    copies = int(np.clip(2e6 // totals.size, 1, -(-4000 // len(totals))))
    count = copies * len(totals)
    # Wilson and Hilferty's cube. All periods share the draws, which keeps a band smooth.
    normal = ndtri((rng.permutation(count) + 0.5) / count).reshape(copies, -1, 1, 1)
    variance = np.minimum(variance, 3)
    factors = np.maximum(1 - variance / 9 + normal * np.sqrt(variance) / 3, 0) ** 3
    scaled = np.rint(totals * factors).reshape(-1, *totals.shape[1:])
    bounds = np.quantile(scaled, levels, axis=0, method="inverted_cdf")
    return np.moveaxis(bounds, 0, -1).astype(np.int64)
