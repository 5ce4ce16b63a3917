"""Slow, direct versions of the mathematics. They share no code with the package."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import digamma, gammaln


def univariate(times, start, end, baseline, excitation, decay, history=0):
    """O(N^2); the first `history` events excite and are not scored."""
    times = np.asarray(times, float)
    age = times[history:, None] - times
    rate, expected = np.full(len(age), float(baseline)), baseline * (end - start)
    for a, w in zip(np.atleast_1d(excitation), np.atleast_1d(decay), strict=True):
        rate += (a * w * np.exp(-w * np.maximum(age, 0)) * (age > 0)).sum(axis=1)
        expected += (
            a * (np.exp(-w * np.maximum(start - times, 0)) - np.exp(-w * (end - times))).sum()
        )
    return np.log(rate).sum() - expected


def differences(function, x, step=1e-5):
    """Central differences, with one row for each entry of x."""
    x = np.asarray(x, float)
    moves = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.array(
        [(np.asarray(function(x + move)) - function(x - move)) / (2 * step) for move in moves]
    )


@dataclass
class Cascade:
    """`cross` is always gated and `own` only under gate "all". Rows are (source, time, size, active)."""

    baseline: np.ndarray
    cross: np.ndarray
    own: np.ndarray
    decay: np.ndarray
    shares: np.ndarray
    gate: str = "all"
    rows: list | None = None
    step: float | None = None

    def rates(self, t, times, sources):
        """The intensity of every source; in discrete time, the mean count of the bin."""
        size, active = np.full((2, len(self.own)), float(self.rows is None))
        for v, time, *values in sorted(self.rows or [], key=lambda row: row[1]):
            if time <= t:
                size[v], active[v] = values
        age, earlier = t - times[times < t], sources[times < t]
        w = self.decay[:, None]
        if self.step is None:
            kernel = self.shares @ (w * np.exp(-w * age))
        else:
            q = np.exp(-w * self.step)
            kernel = self.shares @ ((1 - q) * q ** (age / self.step - 1))
        summed = np.bincount(earlier, kernel, len(self.own))
        alone = self.baseline * size * (self.step or 1) + self.own * summed
        return (alone * active if self.gate == "all" else alone) + active * (summed @ self.cross)

    def log_likelihood(self, times, sources, start, end, skip_first):
        scored = times > start if skip_first else times >= start
        if self.step is not None:
            total = 0.0
            for t in np.arange(start + self.step * skip_first, end + self.step / 2, self.step):
                counts = np.bincount(sources[times == t], minlength=len(self.own))
                mean = self.rates(t, times, sources)
                total += (
                    counts[counts > 0] @ np.log(mean[counts > 0])
                    - mean.sum()
                    - gammaln(counts + 1).sum()
                )
            return total
        total = sum(
            np.log(self.rates(t, times, sources)[v])
            for t, v in zip(times[scored], sources[scored], strict=True)
        )
        knots = np.unique(
            np.clip([start, end, *times, *(row[1] for row in self.rows or [])], start, end)
        )
        nodes, weights = np.polynomial.legendre.leggauss(24)
        for low, high in pairwise(knots):
            values = [
                self.rates(t, times, sources).sum() for t in low + (high - low) * (nodes + 1) / 2
            ]
            total -= (high - low) / 2 * weights @ values
        return total


def mean_field_pairs(linked, beta, block):
    """The paper's equations 7 and 8 on dense (N, N, K) arrays, and the graph's part of the ELBO."""
    expected_log = digamma(beta) - digamma(beta.sum(axis=1, keepdims=True))
    y = linked[:, :, None, None]
    bernoulli = block**y * (1 - block) ** (1 - y)
    psi = np.tile(beta / beta.sum(axis=1, keepdims=True), (len(beta), 1, 1))
    for _ in range(300):
        phi = np.exp(expected_log)[:, None] * np.prod(bernoulli ** psi[:, :, None, :], axis=3)
        phi /= phi.sum(axis=2, keepdims=True)
        psi = np.exp(expected_log)[None] * np.prod(bernoulli ** phi[:, :, :, None], axis=2)
        psi /= psi.sum(axis=2, keepdims=True)
    terms = np.einsum("ijk,ijl,ijkl->ij", phi, psi, np.log(bernoulli))
    terms += (phi * (expected_log[:, None] - np.log(phi))).sum(axis=2)
    terms += (psi * (expected_log[None] - np.log(psi))).sum(axis=2)
    pairs = 1 - np.eye(len(beta))
    return phi * pairs[..., None], psi * pairs[..., None], (terms * pairs).sum()
