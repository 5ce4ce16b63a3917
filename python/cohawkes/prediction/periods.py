"""The periods of a forecast, on the caller's clock."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._options import TooLargeError
from .._types import Duration, Floats
from ..data.clock import Clock
from ..data.events import Events

MAX_PERIODS = 100_000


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
    return events.end + (events.step or tick * events.includes_end)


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
    """The step; a day for dates without times; 1 for whole numbers such as years; or else 0."""
    if events.step is not None:
        return events.step
    sample, day = events.time[:: 1 + events.n_events // 500], events.clock.day
    if len(sample) < 10:
        return 0.0
    if events.clock.origin is not None and day is not None:
        dates = events.clock.to_dates(sample).tz_localize(None)
        return day * bool((dates == dates.normalize()).all())
    tick = day or 1.0
    return tick * bool(np.ptp(sample) < 20_000 * tick and not (sample % tick).any())
