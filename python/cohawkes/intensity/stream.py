"""Sequences without sources as the core reads them, with all that the parts need beside."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .. import backend
from .._types import Bools, Floats, Ints
from ..data.clock import LARGEST_TIME, Clock
from ..data.events import Events
from .rounding import Grid
from .scales import Scales


@dataclass(frozen=True)
class Stream:
    """It can be pickled and cut into shards. `until` is the latest time that will be asked about."""

    own: backend.Sequences
    received: backend.Sequences | None
    covariates: pd.DataFrame | None
    weights: Floats | None
    clock: Clock
    # Edges, values and the columns' names.
    calendar: tuple[Floats, Floats, list[str]] | None
    # The width of the cells over which times were spread, or 0.
    tick: float
    until: float
    suspects: Bools | None = None
    # For what the parts work out once from the above.
    cache: dict[Any, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        events: Events,
        grid: Grid | None,
        *,
        weights: Floats | None = None,
        horizon: float = 0.0,
        memories: tuple[Floats | None, Floats | None] = (None, None),
    ) -> Stream:
        """`memories` continue the spreading of own and of received events."""
        own, received, calendar = (
            grid.spread(events, memories[0]) if grid else events.packed,
            None,
            None,
        )
        if (mail := received_events(events)) is not None:
            times = grid.times(mail, memories[1]) if grid else mail.time
            received = backend.Sequences(times, mail.offsets, -LARGEST_TIME, LARGEST_TIME)
        if (table := events.calendar) is not None:
            calendar = *events.calendar_steps(), [str(name) for name in table]
        tick, until = grid.width if grid else 0.0, float(own.end.max()) + horizon
        return cls(own, received, events.covariates, weights, events.clock, calendar, tick, until)

    @cached_property
    def scales(self) -> Scales:
        return Scales.of(self.own, self.weights)

    @cached_property
    def n_scored(self) -> int:
        return int((self.own.stop - self.own.first).sum())

    @cached_property
    def gaps(self) -> Floats:
        """The sorted positive gaps between own events; no subject gives more than its share."""
        begin, count = self.own.begin, np.maximum(self.own.stop - self.own.begin - 1, 0)
        kept = np.minimum(count, max(np.quantile(count, 0.99, method="lower"), 1))
        rows = np.repeat(begin + kept - np.cumsum(kept), kept) + np.arange(kept.sum())
        gaps = self.own.times[rows + 1] - self.own.times[rows]
        return np.sort(gaps[gaps > 0]) if gaps.any() else np.array([self.scales.longest_window])

    def with_suspects(self) -> Stream:
        """For a fit, in which only a sequence far longer than nearly all others may count as odd."""
        counts = self.own.stop - self.own.first
        usual = np.quantile(counts, 0.99, method="lower") if len(counts) >= 10 else np.inf
        suspects = counts > 5 * max(usual, 10)
        return replace(self, suspects=suspects if suspects.any() else None)

    def take(self, index: Ints) -> Stream:
        """The sequences at these positions."""
        return replace(
            self,
            own=self.own.take(index),
            received=self.received and self.received.take(index),
            covariates=None if self.covariates is None else self.covariates.iloc[index],
            weights=None if self.weights is None else self.weights[index],
            suspects=None if self.suspects is None else self.suspects[index],
        )

    def sample(self, size: float, mark: Floats | float = 0.0) -> tuple[Ints, Stream]:
        """The positions and the stream of about `size` events, whatever the labels, and no suspect.

        `mark` tells apart sequences whose events are the same, such as empty ones.
        """
        own = self.own
        lengths = own.stop - own.begin
        last = np.where(lengths > 0, own.times.take(own.stop - 1, mode="clip"), own.start)
        # Sorted by content first, so that the shuffle owes nothing to the labels.
        content = last + np.e * own.start + np.pi * lengths * self.scales.longest_window
        content += 1e-6 * mark * self.scales.longest_window
        order = np.argsort(content)[np.random.default_rng(0).permutation(len(own))]
        order = order if self.suspects is None else order[~self.suspects[order]]
        if self.weights is not None:  # priority sampling: heavy sequences come early
            priority = self.weights[order] * len(order) / np.arange(1, len(order) + 1)
            order, priority = order[ranks := np.argsort(-priority, kind="stable")], priority[ranks]
        # A long sequence gives only its beginning, unless a calendar's later days must be seen.
        longest = int(lengths.max() if self.calendar else size / min(len(order), 8))
        cost = np.minimum(lengths, longest) * (1 + (self.received is not None) / 2)
        index = order[: 1 + np.searchsorted(np.cumsum(cost[order]), size)]
        sample = self.take(index)
        if sample.weights is not None and len(index) < len(order):
            # Each light sequence also stands for those like it that were left out.
            sample = replace(sample, weights=np.maximum(sample.weights, priority[len(index)]))
        cut = sample.own.first + longest
        at = np.where(cut < sample.own.stop, own.times.take(cut, mode="clip"), np.inf)
        return index, replace(
            sample,
            own=sample.own.split(at)[0],
            received=sample.received and sample.received.split(at)[0],
        )

    def typical_weight(self) -> float:
        """Over it, the weights count the events that the stream is worth."""
        if self.weights is None:
            return 1.0
        return float(
            np.average(self.weights, weights=self.weights * (self.own.stop - self.own.first))
        )

    def as_mail(self) -> Stream:
        """The received events as sequences of their own, on the same windows."""
        assert self.received is not None
        own = self.received.split(self.own.start)[1].split(self.own.end, inclusive=True)[0]
        return replace(self, own=own, received=None, covariates=None, calendar=None, suspects=None)


def received_events(events: Events) -> Events | None:
    """The events that each sequence received, in place of its own."""
    if events.received is None:
        return None
    return events.replace(time=events.received.times, offsets=events.received.offsets)
