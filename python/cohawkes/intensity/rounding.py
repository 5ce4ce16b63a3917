"""The part `rounding`: a rounded time stands for a cell, over which its events are spread.

Spread times are exact draws from a process whose rounding gives the data, if that process is even
within a cell. So a density of them is a density of the data, and ties can excite each other.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from pandas.util import hash_array

from .. import backend
from .._types import Floats
from ..data.clock import LARGEST_TIME
from ..data.events import Events

_SAMPLE = 20_000
# Rounding matters once this share of the gaps are a single cell long, or a few are ties: the
# likelihood of a tie has no upper bound.
_LEAST_SHARE, _LEAST_TIES = 0.005, 3
# In cells: how far a time may be nudged to break a tie, and how uneven cells (months) may be.
_NUDGE, _UNEVEN = 0.005, 0.1


class Grid(NamedTuple):
    """Cells of this width. Without `regular`, there is no grid, and a cell only parts ties."""

    width: float
    regular: bool = True

    def offsets(self, events: Events, memory: Floats | None = None) -> tuple[Floats, Floats]:
        """Where in its cell each event falls, and the memory with which later events continue.

        The place is a hash of the sequence's gaps so far, so it depends on no label, row order,
        unit or later event. A row of memory is that hash, and the time since the last event.
        """
        time, lengths, seen = events.time, events.lengths, events.lengths > 0
        key, since = (np.tile([0, np.nan], (len(seen), 1)) if memory is None else memory).T
        first = events.offsets[:-1][seen]
        gaps = np.diff(time, prepend=0)
        gaps[first] = time[first] - (events.start - since)[seen]
        # Logs keep long gaps, whose last digits depend on the unit, from changing the hash.
        size = np.round(64 * np.log1p(np.round(np.nan_to_num(gaps / self.width))))
        running = np.r_[0, np.cumsum(hash_array(size + 1).astype(np.int64) & 0xFFFFFF)]
        opening = key.astype(np.int64) - running[events.offsets[:-1]]
        places = hash_array(running[1:] + np.repeat(opening, lengths)) / 2.0**64
        last = np.where(seen, events.last_time, events.start - since)
        close = events.end + self.width * (events.includes_end or events.step is not None)
        return places * self.width, np.c_[opening + running[events.offsets[1:]], close - last]

    def windows(self, events: Events) -> tuple[Floats, Floats]:
        """Starts and ends that hold whole cells; a cell of history is left out."""
        start = np.maximum(events.start, self.cells_before(events, events.start))
        start += self.width * (events.opens_at_first & (events.lengths > 0))
        end = events.end + self.width * (events.includes_end or events.step is not None)
        last = np.where(events.lengths > 0, events.last_time + self.width, start)
        return start, np.maximum(np.maximum(end, start), last)

    def cells_before(self, events: Events, time: Floats | float) -> Floats:
        """The end of each sequence's last occupied cell that begins before `time`."""
        whole = backend.Sequences(events.time, events.offsets, -LARGEST_TIME, LARGEST_TIME)
        stop = whole.split(time)[0].stop
        last = events.time.take(stop - 1, mode="clip") if events.n_events else 0.0
        return np.where(stop > events.offsets[:-1], last + self.width, -np.inf)

    def times(self, events: Events, memory: Floats | None = None) -> Floats:
        """The spread times, sorted again. Row `j` is still in the cell of `events.time[j]`."""
        if not events.n_events:
            return events.time
        owner = np.repeat(np.arange(events.n_sequences, dtype=np.int32), events.lengths)
        moved = events.time + self.offsets(events, memory)[0]
        return backend.sort_events(owner, events.n_sequences, moved)[0]

    def spread(self, events: Events, memory: Floats | None = None) -> backend.Sequences:
        """The sequences in continuous time."""
        return backend.Sequences(self.times(events, memory), events.offsets, *self.windows(events))


def find_grid(events: Events, *, always: bool = False) -> Grid | None:
    """The grid of the events' clock, if it is coarse enough to matter, or `always`."""
    if events.step is not None:
        return Grid(events.step)
    rows = np.arange(1, events.n_events, 1 + events.n_events // _SAMPLE)
    rows = rows[events.offsets[np.searchsorted(events.offsets, rows)] != rows]
    gaps = events.time[rows] - events.time[rows - 1]
    needed = always or np.count_nonzero(gaps == 0) >= _LEAST_TIES
    if len(gaps) < 20 and not needed:
        return None
    times, counts = np.unique(events.time[:_SAMPLE], return_counts=True)
    # The times that hold most of the events show the grid, whatever a few finer ones do.
    between = np.sort(
        np.diff(times[counts >= np.quantile(np.repeat(counts, counts), 0.1, method="lower")])
    )
    width = next(filter(None, (_common_width(between, size) for size in _guesses(between))), None)
    usual = np.median(between) if len(between) else (events.end - events.start).max()
    grid = Grid(width) if width else Grid(1e-4 * float(usual), regular=False)
    close = gaps < 1.5 * width if width else gaps == 0
    return grid if grid.width and (needed or close.mean() >= _LEAST_SHARE) else None


def _guesses(gaps: Floats) -> Floats:
    """A cell is about as long as the shortest of the sorted gaps, or of those after nudged ties."""
    short = gaps[[len(gaps) // 10, len(gaps) // 100, 0]] if len(gaps) else gaps
    return np.r_[gaps[1:][gaps[1:] > 20 * gaps[:-1]][::-1], short]


def _common_width(gaps: Floats, guess: float) -> float | None:
    """The width near `guess` of which the short gaps are whole multiples, if there is one."""
    near = gaps[(gaps > _NUDGE * guess) & (gaps < 12.5 * guess)]
    cells = np.maximum(np.round(near / guess), 1)
    width = float(np.median(near / cells))
    misfit = np.quantile(np.abs(near / width - cells), 0.95)
    by_chance = (2 * misfit) ** min(len(near) - 1, 50)
    return width if misfit < _UNEVEN and by_chance < 1e-6 else None
