"""The events of subjects who have not arrived yet."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import backend
from .._types import Floats, Ints
from ..data.events import Events
from ..data.labels import locate
from .periods import MAX_PERIODS, Periods
from .process import Process

_POOL = 8192  # simulated newcomers, from whom every path draws its own
_ENOUGH_ARRIVALS = 30


class Newcomers(NamedTuple):
    """`expected` is (periods, M or 1) and `totals` (paths, periods, M or 1).

    `unsteadiness` is the relative variance of the arrival rate from one period to the next.
    """

    expected: Floats
    totals: Floats
    unsteadiness: float = 0.0


def first_events(events: Events) -> Events:
    """Each sequence as it was on arrival: with the event that opened its window, if one did."""
    opened = events.take(np.arange(events.n_sequences), events.offsets[:-1] + events.opens_at_first)
    return opened.replace(end=opened.start, memory=None)


def count_newcomers(
    process: Process,
    arrived: Events,
    periods: Periods,
    tick: float,
    n_paths: int,
    rng: np.random.Generator,
    *,
    by_source: bool,
) -> Newcomers:
    """Newcomers go on arriving as they lately did; `arrived` is from `first_events`."""
    from scipy.sparse import csr_array

    now, horizon = float(periods.opening.max()), float(periods.edges[-1])
    labels = process.source_labels() if by_source else None
    shape = (len(periods.edges), 1 if labels is None else len(labels))
    recent, rate, variance = _recent_rate(arrived.start, now, horizon, arrived.clock.day, tick)
    if not len(recent):
        return Newcomers(np.zeros(shape), np.zeros((n_paths, *shape)))
    pool, reach = _future_arrivals(arrived.take(rng.choice(recent, _POOL)), now, horizon, tick, rng)
    member, time, source = _lives(process, pool, now + horizon, int(rng.integers(2**63)))
    period = np.searchsorted(periods.edges[:-1], time - now + 1e-9 * horizon, "right")
    cell = period * shape[1] + (0 if labels is None else source)
    counts = csr_array((np.ones(len(cell)), (member, cell)), (pool.n_sequences, np.prod(shape)))
    each = rate * reach / _POOL  # how many real newcomers a simulated one stands for
    levels = rng.gamma(1 / variance, variance, n_paths)
    totals = [rng.poisson(each * level, pool.n_sequences) @ counts for level in levels]
    return Newcomers(
        each * counts.sum(axis=0).reshape(shape),
        np.reshape(totals, (-1, *shape)),
        _unsteadiness(now - arrived.start[recent], float(periods.edges[0])),
    )


def _unsteadiness(ages: Floats, width: float) -> float:
    """What the recent periods' arrivals vary by beyond chance; 0 if there are too few periods."""
    counts = np.bincount((ages[ages < MAX_PERIODS * width] / width - 1e-9).astype(int))[:-1]
    if len(counts) < 4 or not counts.any():
        return 0.0
    return float(max(counts.var(ddof=1) - counts.mean(), 0) / counts.mean() ** 2)


def _recent_rate(
    starts: Floats, now: float, horizon: float, day: float | None, tick: float
) -> tuple[Ints, float, float]:
    """The recent arrivals, their rate, and its relative variance as a forecast of the next rate."""
    ages, span = now - starts, now - starts.min()
    enough = np.partition(ages, k := min(_ENOUGH_ARRIVALS, len(ages) - 1))[k]
    # At a log's start everyone looks new, so the stretch stays well clear of it.
    length = min(max(horizon / 2, span / 20, enough), span / 4)
    for whole in (7 * (day or 0), day or 0, tick):
        if 0 < whole <= length:
            length = length // whole * whole
            break
    stretch = np.ceil(ages / (length or 1) - 1e-9).clip(1) - 1
    counts = np.array([np.count_nonzero(stretch == back) for back in range(3)], float)
    if not (counts[0] and length):
        return np.empty(0, int), 0.0, 0.0
    changes = np.diff(np.log(counts + 0.5)) ** 2 - 1 / (counts[1:] + 0.5) - 1 / (counts[:-1] + 0.5)
    variance = 1 / counts[0] + np.clip(changes.mean() * max(horizon / length, 1), 0, 1)
    return np.flatnonzero(stretch == 0), counts[0] / length, variance


def _future_arrivals(
    like: Events, now: float, horizon: float, tick: float, rng: np.random.Generator
) -> tuple[Events, float]:
    """Strangers like these, arriving evenly at the same times of day; and the time they span."""
    day = like.clock.day
    cycle = day if day and tick < day <= now - like.start.min() else tick
    slots = (np.arange(_POOL) + rng.random(_POOL)) / _POOL
    if cycle:
        n_cycles = np.ceil(horizon / cycle - 1e-9)
        phase = (like.start - now) % cycle if cycle > tick else 0
        waits, reach = np.floor(slots * n_cycles) * cycle + phase, n_cycles * cycle
    else:
        waits, reach = slots * horizon, horizon
    start = now + waits
    strangers = np.array([f"newcomer {number:04}" for number in range(_POOL)], object)
    pool = like.replace(
        sequences=strangers,
        time=start[like.opens_at_first],
        start=start,
        end=start - (like.step or 0) * ~like.opens_at_first,
        includes_end=True,
        received=like.received and (np.empty(0), np.zeros(_POOL + 1, np.int64)),
    )
    return pool.take(np.flatnonzero(waits < horizon * (1 - 1e-9))), reach


def _lives(process: Process, pool: Events, end: float, seed: int) -> tuple[Ints, Floats, Ints]:
    """The member, time and source of every event up to `end`, first events included."""
    left = np.maximum(end - pool.end - (pool.step or process.tick()), 0)
    paths = process.simulate(pool, left, 1, seed, backend.MAX_EVENTS)
    members = np.arange(pool.n_sequences)
    member = np.r_[np.repeat(members, pool.lengths), np.repeat(members, np.diff(paths.offsets))]
    source, labels = np.zeros(len(member), int), process.source_labels()
    if labels is not None and pool.sources is not None and paths.source is not None:
        source = np.r_[locate(labels, pool.sources)[pool.source], paths.source]
    return member, np.r_[pool.time, paths.time], source
