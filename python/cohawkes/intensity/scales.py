"""The range of time scales that a data set can speak about."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import backend
from .._types import Floats, Ints


class Scales(NamedTuple):
    """Starts and limits come from these, so that no fit depends on the unit of time."""

    n_scored: float
    duration: float
    longest_window: float
    short_gap: float
    shortest_gap: float

    @classmethod
    def of(cls, sequences: backend.Sequences, weights: Floats | None = None) -> Scales:
        lengths, counts = sequences.end - sequences.start, sequences.stop - sequences.first
        times, longest = sequences.times, float(lengths.max())
        rows = np.arange(1, len(times), max(1, len(times) // 50_000))
        begin = sequences.begin
        rows = rows[begin[np.searchsorted(begin, rows, "right") - 1] != rows]
        gaps = times[rows] - times[rows - 1]
        gaps = gaps[gaps > 0] if (gaps > 0).any() else np.array([longest])
        short = np.partition(gaps, len(gaps) // 50)[len(gaps) // 50]
        n_scored, duration = (
            x.sum() if weights is None else x @ weights for x in (counts, lengths)
        )
        return cls(float(n_scored), float(duration), longest, float(short), float(gaps.min()))

    @property
    def rate(self) -> float:
        return self.n_scored / self.duration

    @property
    def decay_limits(self) -> tuple[float, float]:
        return 1e-3 / self.longest_window, 1e3 / self.shortest_gap

    def decay_grid(self, ratio: float = 4.0) -> Floats:
        """Decays, slow to fast, that cover the windows and the short gaps."""
        slow, fast = 1 / self.longest_window, 2 / min(self.short_gap, self.longest_window)
        return np.geomspace(slow, fast, min(2 + int(np.log(fast / slow) / np.log(ratio)), 16))


def likely_peaks(height: Floats) -> Ints:
    """The peaks of a profile over the grid, best first, that could turn out highest."""
    padded = np.pad(height, 1, constant_values=-np.inf)
    floor = min((height.max() + height.min()) / 2, height.max() - 10)
    peaks = np.flatnonzero((height >= padded[:-2]) & (height >= padded[2:]) & (height >= floor))
    return peaks[np.argsort(-height[peaks], kind="stable")]


def spread_decays(grid: Floats, mass: Floats, count: int) -> list[Floats]:
    """Starts for several decays: by the excitation that a fit on the grid put on each, and evenly."""
    levels = (np.arange(count) + 0.5) / count
    shares = (mass / mass.sum() + 0.2 / len(grid), np.ones(len(grid)))
    return [
        np.exp(np.interp(levels, (np.cumsum(share) - share / 2) / share.sum(), np.log(grid)))
        for share in shares
    ]


def sample_windows(sequences: backend.Sequences, size: int) -> backend.Sequences:
    """About `size` scored events from all over the data; a part of a window keeps its history."""
    first, stop = sequences.first, sequences.stop
    counts = stop - first
    stride = int(counts.sum() // size)
    if stride < 2:
        return sequences
    part = size // 8
    n_parts = np.maximum(-(-counts // part), 1)
    ends = np.cumsum(n_parts)
    chosen = np.arange(stride // 2, ends[-1], stride)
    owner = np.searchsorted(ends, chosen, "right")
    low = first[owner] + (chosen - (ends - n_parts)[owner]) * part
    high = low + part
    opens = np.where(low > first[owner], sequences.times.take(low, mode="clip"), -np.inf)
    closes = np.where(high < stop[owner], sequences.times.take(high, mode="clip"), np.inf)
    sample = sequences.take(owner).split(opens)[1].split(closes)[0]
    return sample if (sample.stop > sample.first).any() else sequences
