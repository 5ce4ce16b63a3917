"""Actual counts by period, and the rules of thumb that a forecast should beat."""

from __future__ import annotations

import numpy as np

from .._types import Floats, Ints
from ..data.events import Events
from ..data.labels import locate

_RECENT = 8


class Tally:
    """Counts a log's events between times, in the cells of a forecast's table."""

    def __init__(
        self, events: Events, train: Events, by: tuple[str, ...], *, everyone: bool
    ) -> None:
        """Only the sequences of `train` count, or with `everyone` later arrivals too."""
        sequence = np.repeat(locate(train.sequences, events.sequences), events.lengths)
        kept = np.flatnonzero((sequence >= 0) | everyone)
        kept = kept[np.argsort(events.time[kept], kind="stable")]
        self._time, self._cell, self._n_cells = events.time[kept], np.zeros(len(kept), int), 1
        if "sequence" in by:
            self._cell, self._n_cells = sequence[kept], train.n_sequences
        if "source" in by and events.sources is not None and events.source is not None:
            self._cell = self._cell * len(events.sources) + events.source[kept]
            self._n_cells *= len(events.sources)

    def between(self, starts: Floats, ends: Floats) -> Ints:
        """(cells, periods) counts of the events from each start up to, but not at, each end."""
        nudge = 1e-7 * (ends - starts).min()  # dates on an edge belong to the later period
        first, stop = np.searchsorted(self._time, np.array([starts, ends]) - nudge)
        counts = [
            np.bincount(self._cell[a:b], minlength=self._n_cells)
            for a, b in zip(first, stop, strict=True)
        ]
        return np.array(counts).T


def naive_forecasts(tally: Tally, edges: Floats, train: Events) -> dict[str, Floats]:
    """(cells, periods) forecasts for the periods between these edges, by the name of the rule."""
    cut, lengths, day = edges[0], np.diff(edges), train.clock.day
    history, usual = cut - train.start.min(), lengths[0]

    def recent_rate(length: float) -> Floats:
        length = min(length, history)
        return tally.between(np.array([cut - length]), np.array([cut])) / length

    forecasts = {"last period": recent_rate(usual) * lengths}
    if day is None or usual > 7.1 * day or history < 7 * day + usual:
        return forecasts | {
            f"mean of last {_RECENT} periods": recent_rate(_RECENT * usual) * lengths
        }
    # The same period of the week, in the latest weeks before the cut. Local time holds over
    # a change of the clocks.
    least = np.ceil((edges[1:] - cut) / (7 * day) - 0.01)
    local = train.clock.to_dates(edges).tz_localize(None)
    total, count = np.zeros_like(forecasts["last period"]), np.zeros(len(lengths))
    for back in range(_RECENT):
        shift = ((least + back) * 7).astype(int).astype("m8[D]")
        starts = train.clock.from_dates(local[:-1] - shift)
        seen = starts >= cut - history - 1e-7 * usual
        total += tally.between(starts, np.minimum(starts + lengths, cut)) * seen
        count += seen
    return forecasts | {f"mean of last {_RECENT} weeks": total / np.maximum(count, 1)}
