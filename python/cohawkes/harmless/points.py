"""Fixed points that stand for a standard normal distribution."""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from .._types import Floats


@lru_cache
def standard_points(count: int, size: int) -> Floats:
    """Evenly spread antithetic points, with exact second and nearly exact fourth moments.

    With exact moments, a subject whose events say little does not bias its identity's spread.
    """
    half = count // 2
    golden = 2.0
    for _ in range(60):
        golden = (1 + golden) ** (1 / size)
    index = np.arange(half)[:, None] + 0.5
    # Ranks put one point in each of `half` equal slices of every axis.
    ranks = ((index / golden ** np.arange(1, size)) % 1).argsort(axis=0).argsort(axis=0)
    lattice = np.hstack([0.5 + index / (2 * half), (ranks + 0.5) / half])
    points = np.vectorize(NormalDist().inv_cdf)(lattice)
    for _ in range(200):  # gradient descent on the squared error of those moments
        products = points @ points.T
        squares = np.diag(products)[:, None]
        fourth = (products * products * products) @ points / half - 3 * squares * points
        second = products @ points / half - points
        points = points - 0.3 * (fourth + 3 * size * second) / (size + squares) ** 2
    values, vectors = np.linalg.eigh(points.T @ points / half)
    points = points @ (vectors / np.sqrt(values)) @ vectors.T
    return np.vstack([points, -points])
