"""The periods of a forecast, on the caller's clock."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._options import TooLargeError
from .._types import Duration, Floats
from ..data.clock import Clock
from ..data.events import Events

MAX_PERIODS = 100_000
_MONTH = 365.2425 / 12  # days


class Periods(NamedTuple):
    """Period `j` of sequence `i` runs from `opening[i] + edges[j - 1]` to `opening[i] + edges[j]`."""

    opening: Floats
    edges: Floats

    @classmethod
    def after(
        cls, events: Events, tick: float, horizon: Duration, every: Duration | None = None
    ) -> Periods:
        """The horizon that follows each window, whole or cut every so often."""
        opening = closing_times(events, tick)
        return cls(opening, cut_horizon(events.clock, float(opening.max()), horizon, every))

    def times(self, ratio: float) -> Periods:
        """The same periods in another unit."""
        return Periods(self.opening * ratio, self.edges * ratio)

    @property
    def leads(self) -> Floats:
        """The wait until each period starts."""
        return np.concatenate([[0.0], self.edges[:-1]])


def closing_times(events: Events, tick: float) -> Floats:
    """The first instant after each window. A window that includes a date includes that whole day."""
    return events.end + rest_of_cell(events, float(events.end.max()), tick * events.includes_end)


def rest_of_cell(events: Events, time: float, tick: float) -> float:
    """The length of the bin or tick that starts at this time; months and local days vary."""
    clock = events.clock
    if events.step or not tick or clock.day is None:
        return events.step or tick
    if is_month(clock, tick):
        return clock.duration("tick", "1 month", time)
    if clock.zone is None or (days := tick / clock.day) < 1:
        return tick
    return clock.duration("tick", f"{round(days)} days", time)


def is_month(clock: Clock, tick: float) -> bool:
    """Whether a tick stands for the calendar month."""
    return clock.day is not None and abs(tick / clock.day - _MONTH) < 1e-6


def cut_horizon(clock: Clock, start: float, horizon: Duration, every: Duration | None) -> Floats:
    """The waits from `start` to the end of each period; the last period may be a short one."""
    length = clock.duration("horizon", horizon, start)
    if every is None:
        return np.array([length])
    count = length / clock.duration("every", every, start)
    if count > MAX_PERIODS:
        raise TooLargeError(
            f"every={every!r} cuts the horizon into {count:,.0f} periods, over the limit of "
            f"{MAX_PERIODS:,}; use longer periods"
        )
    # Months differ in length by a ninth at most.
    edges = clock.shift("every", start, every, np.arange(1, int(1.12 * count) + 2)) - start
    return np.append(edges[edges < length * (1 - 1e-7)], length)


def coarse_tick(events: Events) -> float:
    """What a time stands for: a bin, whole hours, days or months, or a number such as a year.

    It is 0 where times are fine enough to pass for instants.
    """
    if events.step is not None:
        return events.step
    sample, day = events.time[:: 1 + events.n_events // 500], events.clock.day
    if len(sample) < 10:
        return 0.0
    if day is None:
        return float(np.ptp(sample) < 20_000 and not (sample % 1).any())
    local = events.clock.to_dates(sample).tz_localize(None).to_numpy()
    if (local != (hours := local.astype("M8[h]"))).any():
        return 0.0
    distinct = np.unique(hours).astype(np.int64)
    if len(distinct) > 3 and (local == local.astype("M8[M]")).all():
        return _MONTH * day
    spacing = int(np.gcd.reduce(np.diff(distinct))) if len(distinct) > 3 else 24
    return day * (7 if spacing % 168 == 0 else 1 if spacing % 24 == 0 else 1 / 24)
