"""Tests of single pairs of sources, for the part `pruning` and for `edges`."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ... import backend
from ..._options import check_memory
from ..._types import Floats, Ints
from .excitation import Excitation
from .objective import Data, PartsObjective
from .parameters import PartsParameters


class PairTests(NamedTuple):
    senders: Ints
    targets: Ints
    gain: Floats
    estimate: Floats
    variance: Floats


def count_pairs(data: Data) -> int:
    """How many pairs of different sources may have an excitation."""
    allowed, size = data.settings.allowed, len(data.counts)
    return size * (size - 1) if allowed is None else int(allowed.sum() - allowed.trace())


def pair_price(data: Data, n_listed: int) -> float:
    """The nats that it takes to name one pair among all, given how many are listed, and to size it."""
    return float(np.log(max(count_pairs(data) / (n_listed + 1), 1)) + 2)


def run_tests(objective: PartsObjective, at: PartsParameters, least_gain: float) -> PairTests:
    """With `least_gain` 0, the pairs that pay their price on top of the factors.

    Otherwise those that gain this much over no excitation at all.
    """
    data, excitation = objective.data, at.excitation
    busiest = np.sort(data.counts)[-backend.get_num_threads() :].sum()
    check_memory(
        int(8 * len(data.counts) * (len(data.counts) + busiest)),
        f"a test of the pairs of {len(data.counts):,} sources",
        "keep the busiest sources only, or use CoarseHawkes and its ranking",
    )
    slopes = objective.evaluate(at).slopes
    by_logs = (
        slopes["rates"] * at.baseline.rates,
        (slopes["receiver"] * excitation.receiver).sum(axis=(1, 2)),
    )
    found = objective.core.test_pairs(
        **at.values(objective.beats, data.ties),
        kernels=_kernels(excitation, data.counts).by_scale,
        slopes=np.column_stack(by_logs),
        allowed=data.settings.allowed,
        price=pair_price(data, len(excitation.pair)),
        least_gain=least_gain,
    )
    return PairTests(*found)


def select_pairs(objective: PartsObjective, at: PartsParameters) -> Excitation:
    """The excitation with the pairs that pay their price; its `mix` must be normalised."""
    found = run_tests(objective, at, 0.0)
    excitation = at.excitation
    if excitation.has_delays:
        # A sender without offspring so far has no delays of its own.
        idle = excitation.offspring().sum(axis=1) == 0
        shares = excitation.shares(objective.data.counts)
        excitation = replace(excitation, mix=np.where(idle[:, None], shares, excitation.mix))
    return excitation.with_pairs(found.senders, found.targets, found.estimate)


def _kernels(excitation: Excitation, counts: Floats) -> Excitation:
    """Each sender's delays, as its excitation of itself."""
    mix = excitation.mix
    if excitation.has_delays:
        mix = excitation.offspring() + 1e-3 * excitation.shares(counts)
    mix = mix / mix.sum(axis=1, keepdims=True)
    blank = replace(excitation.without_factors(), pair=0 * excitation.pair)
    return replace(blank, mix=mix, own=np.ones(len(counts)))
