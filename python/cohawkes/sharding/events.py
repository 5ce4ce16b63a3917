"""A log that is kept in shards of whole sequences, on Dask's workers."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from pandas.util import hash_array

from .._options import check_count
from .._types import Bools, Column, Duration, Floats, Labels, Time
from ..data.events import Events
from ..data.exposure import Exposure
from ..data.labels import as_column, encode_together, locate
from ..estimator.matching import RemoteEvents

T = TypeVar("T")


class Census(NamedTuple):
    """What is known of a shard without asking for it."""

    n_events: int
    n_sequences: int
    n_scored: int
    first_start: float
    ends: tuple[float, float]
    sources: Labels | None
    # The least lot among the sequences with a scored event, and the longest's length and label.
    least_lot: float
    longest: tuple[int, Any]

    @classmethod
    def of(cls, shard: Events) -> Census:
        scored, longest = shard.packed.stop > shard.packed.first, shard.lengths.argmax()
        return cls(
            shard.n_events,
            shard.n_sequences,
            shard.n_scored(),
            shard.start.min(),
            (shard.end.min(), shard.end.max()),
            shard.sources,
            _lots(shard)[scored].min(initial=1),
            (shard.lengths[longest], shard.sequences[longest]),
        )


class ShardedEvents(RemoteEvents):
    """Events too many for one machine, kept by Dask in shards of whole sequences.

    `Events` gives these when its columns are Dask's, and so does `read_events` with
    ``sharded=True``. `Harmless`, `Hawkes` and `CoarseHawkes` fit, score and forecast them. Start
    a `distributed.Client` first; without one the shards stay in this process's memory.

    Parameters
    ----------
    time, sequence, source : columns of one Dask DataFrame
        As in `Events`. A sequence's rows may be in any partitions.
    start, end : a word or a time as in `Events`, or a column of that DataFrame
        The default end is the latest time in all the shards.
    step, exposure, unit : optional
        As in `Events`.
    target, count : columns of that DataFrame, optional
        As in `Events`.
    covariates, calendar : pandas.DataFrame, optional
        As in `Events`. Every worker gets a copy.
    shard_size : int
        About how many rows a shard holds. A worker needs room for a few shards at a time.
    sample_size : int, optional
        About how many events `sample` holds. A fit chooses its parts and its start on those. By
        default 500,000, or 1,000 for each source up to 5 million.

    Attributes
    ----------
    n_events, n_sequences, n_shards : int
    sources : array of sorted labels, or None

    Examples
    --------
    >>> import cohawkes as ch, dask.dataframe as dd
    >>> table = ch.Hawkes.from_params(1, 0.5, 2).simulate(10, 500, random_state=0).to_frame()
    >>> log = dd.from_pandas(table, npartitions=4)
    >>> events = ch.Events(log.time, log.sequence)
    >>> round(ch.Hawkes().fit(events.until(8)).excitation_, 1)
    0.5
    """

    def __init__(
        self,
        time: Column,
        sequence: Column | None = None,
        source: Column | None = None,
        start: Time = "first",
        end: Time = None,
        step: Duration | None = None,
        exposure: Exposure | None = None,
        *,
        unit: str | None = None,
        target: Column | None = None,
        count: Column | None = None,
        covariates: Any = None,
        calendar: Any = None,
        shard_size: int = 500_000,
        sample_size: int | None = None,
    ) -> None:
        from .building import cut_into_shards

        given = {"time": time, "sequence": sequence, "source": source, "target": target}
        given |= {"count": count, "start": start, "end": end, "step": step, "unit": unit}
        given |= {"exposure": exposure, "covariates": covariates, "calendar": calendar}
        self._sample_size = None if sample_size is None else check_count("sample_size", sample_size)
        shards, n_given = cut_into_shards(given, check_count("shard_size", shard_size))
        self._hold(shards)
        cut = pd.api.types.is_scalar(end) and end not in (None, "last")
        self._n_left_out = (n_given - self.n_events) * cut

    def n_scored(self, since: Time = None) -> int:
        """How many events a log-likelihood scores: those that are not history.

        Parameters
        ----------
        since : time, optional
            Count only the events from this time on.

        Returns
        -------
        int
            The number of scored events.
        """
        if since is None:
            return sum(shard.n_scored for shard in self.census)
        return self.total(lambda shard: shard.n_scored(since))

    def until(self, time: Time) -> ShardedEvents:
        """The events before `time`, with windows closed there; later sequences are left out.

        Parameters
        ----------
        time : number or datetime
            Where to cut. Events at this very time are left out.

        Returns
        -------
        ShardedEvents
            The earlier part of the log. Each shard is cut when it is used, so it takes no room.
        """

        def cut(shard: Events) -> list[Events]:
            at = shard.clock.to_float("time", time) - 1e-6 * (shard.step or 0)
            return [shard.replace().until(time)] if shard.start.min() < at else []

        result = copy.copy(self)
        result._hold(self._shards.map(cut).flatten(), f"no sequence starts before time={time}")
        return result

    def select(self, sequences: Column) -> Events:
        """Bring the sequences with these labels to this machine.

        Parameters
        ----------
        sequences : column of labels
            The sequences to fetch.

        Returns
        -------
        Events
            Ordinary events, for any method or plot.
        """
        wanted = pd.unique(as_column("sequences", sequences))
        found = (
            self.fetch(lambda shard: locate(wanted, shard.sequences) >= 0) if len(wanted) else None
        )
        return (self.sample() if found is None else found).select(wanted)  # or refuses the labels

    def sample(self) -> Events:
        """Bring a random share of the sequences to this machine, about `sample_size` events.

        Returns
        -------
        Events
            Ordinary events, for any method or plot. The labels alone decide which are drawn.
        """
        return self._sample

    def map_shards(self, function: Callable[[Events], pd.DataFrame | pd.Series]) -> Any:
        """A table made from each shard where it is, for results too large to bring here.

        Parameters
        ----------
        function : callable
            From `Events` to a pandas table, as `model.event_scores` is.

        Returns
        -------
        dask.dataframe.DataFrame or Series
            It is lazy, with a partition for each shard.
        """
        import dask.dataframe as dd

        tables = self._map(function).to_delayed()
        return dd.from_delayed(
            [one[0] for one, held in zip(tables, self._held, strict=True) if held]
        )

    def each(self, function: Callable[[Events], T]) -> list[T]:
        """One pass, with a result for each shard.

        :meta private:
        """
        return list(self._map(function).compute(scheduler=_scheduler()))

    def total(self, function: Callable[[Events], T], add: Any = None) -> T:
        """One pass, whose results the workers add up, always in the same order.

        :meta private:
        """
        return self._map(function).fold(add or _add).compute(scheduler=_scheduler())

    def fetch(self, chosen: Callable[[Events], Bools]) -> Events | None:
        """The chosen sequences of every shard, if there are any.

        :meta private:
        """
        from .building import join

        pieces = self.each(lambda shard: shard.take(np.flatnonzero(chosen(shard))))
        if not any(piece.n_sequences for piece in pieces):
            return None
        return join(pieces, self.sources).replace(n_left_out=self._n_left_out)

    def run(self, model: Any, method: str, *args: Any, **options: Any) -> Any:
        """A model's method, on these events.

        :meta private:
        """
        from .methods import METHODS

        return METHODS[method](model, self, *args, **options)

    def __len__(self) -> int:
        return self.n_events

    def __repr__(self) -> str:
        sources = "" if self.sources is None else f", {len(self.sources):,} sources"
        return (
            f"<ShardedEvents: {self.n_events:,} events in {self.n_sequences:,} sequences{sources}, "
            f"{self.n_shards:,} shard{'s' * (self.n_shards > 1)}>"
        )

    def _hold(self, shards: Any, if_empty: str = "no event lies inside the windows") -> None:
        self._shards = shards
        vars(self).pop("_sample", None)
        found = (
            self._map(Census.of)
            .map_partitions(lambda one: [list(one)])
            .compute(scheduler=_scheduler())
        )
        self._held, self.census = list(map(bool, found)), [one[0] for one in found if one]
        if not self.census:
            raise ValueError(if_empty)
        self.n_shards = len(self.census)
        self.n_events = sum(shard.n_events for shard in self.census)
        self.n_sequences = sum(shard.n_sequences for shard in self.census)
        self.sources: Labels | None = reduce(_union, (shard.sources for shard in self.census))

    def _map(self, function: Callable[[Events], Any]) -> Any:
        # On a copy, so that no cache makes a shard grow behind Dask's back.
        return self._shards.map(lambda shard: function(shard.replace()))

    @cached_property
    def _sample(self) -> Events:
        n_sources = 0 if self.sources is None else len(self.sources)
        size = self._sample_size or np.clip(1000 * n_sources, 500_000, 5_000_000)
        share = max(size / max(self.n_events, 1), min(one.least_lot for one in self.census))
        sample = self.fetch(lambda shard: _lots(shard) <= share)
        assert sample is not None
        return sample


def _scheduler() -> Any:
    """Without a client the shards take turns, as the core already uses every thread."""
    from dask.base import get_scheduler

    return get_scheduler() or "sync"


def _lots(shard: Events) -> Floats:
    """For each sequence, a uniform number that follows from its label."""
    return hash_array(shard.sequences, categorize=False) / 2.0**64


def _union(one: Labels | None, other: Labels | None) -> Labels | None:
    return None if one is None else encode_together(one=one, other=other)[0]


def _add(one: Any, other: Any) -> Any:
    """Numbers and arrays, however they are nested in tuples and dicts."""
    if isinstance(one, tuple):
        return tuple(map(_add, one, other))
    if isinstance(one, dict):
        return {name: _add(value, other[name]) for name, value in one.items()}
    return None if one is None else one + other
