"""The ups and downs that all subjects share, measured on the past.

A process draws its subjects independently, so its totals are far steadier than real ones, which
move with weather, campaigns and seasons. We forecast the past from several cuts and see by how much
more the actual totals miss than the process's own paths do. That excess is the variance of a common
factor: a sum of fluctuations that fade over several time scales, and a random walk that does not.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from .._types import Floats, Ints
from ..data.events import Events
from ..io.archive import Record
from .periods import closing_times, is_month
from .process import Process

_CUTS = np.linspace(0.25, 0.92, 8)  # as shares of the past
_N_PATHS = 12
_MAX_EVENTS = 200_000  # a larger log is sampled
_MAX_BINS = 2**14
_EVENTS_PER_BIN = 8
# The cuts share their actual events, so no group of periods counts as more than this many.
_MAX_WEIGHT = 30
_LEAST_SEEN = 3  # about as many independent steps as any stretch of a random walk shows


@dataclass(frozen=True)
class Swings(Record):
    """`variances` go with the time `scales`; `drift` is the walk's variance per unit of time."""

    scales: Floats
    variances: Floats
    drift: float

    @classmethod
    def none(cls) -> Swings:
        """No common ups and downs."""
        return cls(np.empty(0), np.empty(0), 0.0)

    def variance(self, lead: Floats, width: Floats) -> Floats:
        """The factor's relative variance over periods that start `lead` after the forecast."""
        return _basis(self.scales, lead, width) @ np.append(self.variances, self.drift)


# Events and processes are read-only, and a total is often asked for in several ways.
_MEASURED: WeakKeyDictionary[Events, tuple[Process, Swings]] = WeakKeyDictionary()


def measure_swings(process: Process, events: Events, tick: float) -> Swings:
    """What the past of these events shows. Periods are whole ticks, if the clock has them."""
    known = _MEASURED.get(events)
    if known is None or known[0] is not process:
        known = _MEASURED[events] = process, _measure(process, events, tick)
    return known[1]


def _measure(process: Process, events: Events, tick: float) -> Swings:
    events, first = _recent_sample(events)
    close = closing_times(events, tick)
    span = close.max() - first
    n_bins = min(int(np.count_nonzero(events.time >= first)) // _EVENTS_PER_BIN, _MAX_BINS)
    if n_bins < 4 or span <= 0:
        return Swings.none()
    width = np.ceil(span / n_bins / tick) * tick if tick else span / n_bins
    n_bins = int(span / width + 1e-9)
    # Months are uneven, so even bins must start a little early to hold each month's first day.
    last = close.max() - 0.15 * tick * is_month(events.clock, tick)
    groups: dict[tuple[int, int], list[Floats]] = defaultdict(list)
    for ahead in np.unique(np.round((1 - _CUTS) * n_bins).astype(int)):
        if 0 < ahead < n_bins:
            counts = _replay(process, events, close, last - ahead * width, width, ahead)
            for key, misses in _misses(counts):
                groups[key].append(misses)
    return _fit(groups, width, n_bins)


def _recent_sample(events: Events) -> tuple[Events, float]:
    """At most about `_MAX_EVENTS` events: a sample of the sequences, then their latest stretch."""
    share = _MAX_EVENTS / max(events.n_events, 1)
    if share < 1 and events.n_sequences > 1000:
        count = max(1000, int(share * events.n_sequences))
        events = events[np.random.default_rng(0).permutation(events.n_sequences)[:count]]
    if events.n_events <= _MAX_EVENTS:
        return events, float(events.start.min())
    return events, float(np.partition(events.time, -_MAX_EVENTS)[-_MAX_EVENTS])


def _replay(
    process: Process, events: Events, close: Floats, cut: float, width: float, n_bins: int
) -> Ints:
    """(1 + paths, bins) totals after the cut: the actual ones, and then simulated ones."""
    followed = (events.start < cut - 1e-6 * width) & (close > cut + 1e-6 * width)
    if not followed.any():
        return np.zeros((1 + _N_PATHS, 0), int)
    if not followed.all():
        events, close = events[followed], close[followed]
    past = events.until(events.clock.from_floats(np.array([cut]))[0])
    limit = 5 * _N_PATHS * events.n_events
    try:
        paths = process.simulate(past, np.minimum(close - cut, n_bins * width), _N_PATHS, 0, limit)
    except ValueError:  # an explosive process can be followed only a short way
        if n_bins < 4:
            return np.zeros((1 + _N_PATHS, 0), int)
        return _replay(process, events, close, cut, width, n_bins // 4)
    path = np.repeat(np.arange(len(paths.offsets) - 1) % _N_PATHS + 1, np.diff(paths.offsets))
    path = np.concatenate([np.zeros(events.n_events, int), path])
    place = np.floor((np.concatenate([events.time, paths.time]) - cut) / width + 1e-6).astype(int)
    inside = (place >= 0) & (place < n_bins)
    cells = path[inside] * n_bins + place[inside]
    return np.bincount(cells, minlength=(1 + _N_PATHS) * n_bins).reshape(-1, n_bins)


def _misses(counts: Ints) -> Iterator[tuple[tuple[int, int], Floats]]:
    """For periods of 1, 2, 4, ... bins, grouped by the doubling of their lead.

    Rows: the lead in bins, the root of the expected count, how far the actual count is from it, and
    how far a path is. Counts are compared by their square roots, which evens out their noise.
    """
    size = 1
    while counts.shape[1]:
        actual, paths = counts[0], counts[1:]
        expected = np.sqrt(paths.mean(axis=0))
        others = np.sqrt((paths.sum(axis=0) - paths) / (_N_PATHS - 1))
        own = np.abs(np.sqrt(paths) - others).mean(axis=0)
        lead = size * np.arange(len(actual))
        rows = np.array([lead, expected, np.abs(np.sqrt(actual) - expected), own])
        for doubling in range(len(actual).bit_length()):
            yield (size, doubling), rows[:, 2**doubling - 1 : 2 ** (doubling + 1) - 1]
        pairs = counts.shape[1] // 2
        counts, size = counts[:, : 2 * pairs].reshape(len(counts), pairs, 2).sum(axis=2), 2 * size


def _fit(groups: dict[tuple[int, int], list[Floats]], width: float, n_bins: int) -> Swings:
    """Non-negative least squares on the groups' excess variances, reweighted as in a gamma GLM."""
    from scipy.optimize import nnls
    from scipy.special import ndtri, stdtrit

    rows = []
    for (size, _), group in groups.items():
        misses = np.hstack(group)
        lead, root, actual, own = misses.mean(axis=1)
        if root > 1 and own > 0:
            # Variances from mean absolute misses, which a rare storm does not sway.
            count = min(misses.shape[1], n_bins / size, _MAX_WEIGHT)
            scale = 2 * np.pi / root**2
            total = scale * actual**2 / (1 + (np.pi / 2 - 1) / count)
            rows.append((lead * width, size * width, total, scale * own**2, count))
    if not rows:
        return Swings.none()
    lead, length, total, own, count = np.array(rows).T
    scales = width * 4.0 ** np.arange(-1, np.log2(n_bins) / 2 + 0.5)
    basis = _basis(scales, lead, length) / np.append(np.ones(len(scales)), n_bins * width)
    fitted, found = np.maximum(total, own), np.zeros(basis.shape[1])
    for _ in range(10):
        weight = np.sqrt(count) / fitted
        found = nnls(basis * weight[:, None], (total - own) * weight)[0]
        fitted = own + basis @ found
    # A slow swing was seen only a few times, so its interval widens as Student's t does.
    seen = np.maximum(n_bins * width / np.append(2 * scales, np.inf), _LEAST_SEEN)
    found *= (stdtrit(seen, 0.95) / ndtri(0.95)) ** 2
    return Swings(scales, found[:-1], float(found[-1] / (n_bins * width)))


def _basis(scales: Floats, lead: Floats, width: Floats) -> Floats:
    """The variance of a period's mean, for a unit fluctuation of each scale and for a unit walk."""
    x = np.maximum(width[:, None] / scales, 1e-5)
    return np.column_stack([2 * (x + np.expm1(-x)) / x**2, lead + width / 3])
