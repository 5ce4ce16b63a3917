"""The pieces of time on which a cycle and a calendar are constant."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Floats, Ints
from .stream import Stream

HOURS, WEEK = 24, 168


@dataclass(frozen=True)
class Rhythm:
    """One week that repeats, or else all the time that a stream covers."""

    knots: Floats
    periodic: bool
    # With a cycle: the length of a day, and by piece its hour of the week from Monday and its day.
    day: float
    hour: Ints
    day_number: Ints

    @classmethod
    def of(cls, stream: Stream, *, cycle: bool, calendar: bool) -> Rhythm:
        key = (cls, cycle, calendar)
        if key not in stream.cache:
            stream.cache[key] = cls._cut(stream, cycle, calendar)
        return stream.cache[key]

    @classmethod
    def _cut(cls, stream: Stream, cycle: bool, calendar: bool) -> Rhythm:
        clock, none = stream.clock, np.empty(0, np.int64)
        if calendar and stream.calendar is None:
            raise ValueError("the model was fitted with a calendar, so the events need one too")
        edges = stream.calendar[0] if calendar and stream.calendar else np.empty(0)
        if not cycle:
            return cls(edges, False, 1.0, none, none)
        if (day := clock.day) is None:
            raise ValueError(
                "the model has the part 'cycle', so the events need datetimes or a unit"
            )
        own = stream.own
        first = own.times.take(own.begin[own.first > own.begin]).min(initial=own.start.min())
        date = clock.to_dates(np.array([first]))[0]
        monday = first - day * (
            date.day_of_week + (date - date.normalize()).total_seconds() / 86400
        )
        periodic = not calendar and clock.zone in (None, "UTC")
        n_hours = WEEK if periodic else HOURS * (2 + int((stream.until - monday) / day))
        hours = monday + np.arange(n_hours + 1) * (day / HOURS)
        between = edges[(edges > hours[0]) & (edges < hours[-1])]
        offset = (between - monday) * HOURS / day
        knots = np.sort(np.append(hours, between[np.abs(offset - np.round(offset)) > 1e-4]))
        middle = (knots[1:] + knots[:-1]) / 2
        number = ((middle - monday) * (HOURS / day)).astype(np.int64)
        hour = number % WEEK
        if clock.zone not in (None, "UTC"):  # the clocks change
            dates = clock.to_dates(middle)
            hour = np.asarray(dates.day_of_week * HOURS + dates.hour, np.int64)
        return cls(knots, periodic, day, hour, number // HOURS)

    def curves(self, log_pace: Floats, *, own: bool) -> dict[str, Any]:
        """The core's arguments; a subject's `own` profile multiplies each day's mean pace."""
        pace = np.exp(np.clip(log_pace, -30, 30))
        core: dict[str, Any] = {"shared": (self.knots, pace, pace, self.periodic)}
        if own:
            daily = np.bincount(self.day_number, pace * np.diff(self.knots)) / self.day
            midnights = self.knots[0] + self.day * np.arange(len(daily) + 1)
            core |= {
                "days": (midnights, daily, daily, self.periodic),
                "day": self.day,
                "midnight": self.knots[0],
            }
        return core

    def slopes(self, gradient: Floats) -> Floats:
        """By piece, the gradient in the pace, from the core's in the two curves."""
        shared, days = np.split(gradient, [3 * len(self.knots)])
        slope = shared.reshape(3, -1)[:2, :-1].sum(axis=0)
        if len(days):
            slope += (
                days.reshape(3, -1)[:2].sum(axis=0)[self.day_number]
                * np.diff(self.knots)
                / self.day
            )
        return slope

    def time_spent(self, stream: Stream) -> Floats:
        """By piece, in proportion to the time that the stream covers."""
        return np.diff(
            self.knots
            if self.periodic
            else np.clip(self.knots, stream.own.start.min(), stream.until)
        )
