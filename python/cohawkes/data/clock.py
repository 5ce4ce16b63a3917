"""The caller's times, numbers or datetimes, as floats and back."""

from __future__ import annotations

import datetime
import re
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._types import Column, Duration, Floats, Ints, Time
from .durations import split_duration
from .labels import RowError, as_column

LARGEST_TIME = 1e100
UNITS = {
    "weeks": pd.Timedelta(weeks=1),
    "days": pd.Timedelta(days=1),
    "hours": pd.Timedelta(hours=1),
    "minutes": pd.Timedelta(minutes=1),
    "seconds": pd.Timedelta(seconds=1),
    "milliseconds": pd.Timedelta(milliseconds=1),
}
_EPOCH = pd.Timestamp("1970-01-01").as_unit("us")
_NEVER = 3.2e17  # microseconds in 10,000 years


@dataclass(frozen=True)
class Clock:
    """Converts between the caller's times and the floats that models work with.

    Attributes
    ----------
    origin : pandas.Timestamp or None
        The datetime that is 0. None where the caller's times are numbers.
    unit : str or None
        What the floats count. None for numbers whose unit was not declared.
    by_calendar : bool
        Whether a day on which the clocks change counts as 24 hours.
    scale : float
        The float that the caller's number 1 stands for; only `in_unit` changes it.
    epoch : pandas.Timestamp
        The date of the number 0, which is the Unix epoch, in the zone that dates come back in.
    """

    origin: pd.Timestamp | None = None
    unit: str | None = None
    by_calendar: bool = False
    scale: float = 1.0
    epoch: pd.Timestamp = _EPOCH

    @classmethod
    def of(
        cls, name: str, times: Column, unit: str | None = None, *, binned: bool = False
    ) -> Clock:
        """The clock that suits a column of times, which errors call `name`."""
        if unit is not None:
            _check_unit(unit)
        column = _typed(name, times)
        if not isinstance(column, pd.DatetimeIndex):
            return cls(None, unit)
        daily = False
        if binned and column.tz is not None:
            local = column.tz_localize(None)
            daily = (local - local.normalize()).nunique() == 1
        return cls(column.min().as_unit("us"), unit or "days", daily)

    @property
    def day(self) -> float | None:
        """The length of a day, or None without a unit."""
        return None if self.unit is None else UNITS["days"] / UNITS[self.unit]

    @property
    def zone(self) -> str | None:
        """The name of the time zone, or None."""
        zone = self._zero().tz
        # dateutil prints the path of a zone's file.
        return zone and re.sub(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", r"\1", str(zone)).replace(
            "tzutc()", "UTC"
        )

    def in_unit(self, unit: str, zone: str | None = None) -> Clock:
        """A clock whose floats count `unit`; the caller's own numbers keep their meaning.

        Its dates are local to `zone`, unless the caller's datetimes have no zone or count whole days.
        """
        scale = self.scale * (self._tick() / UNITS[_check_unit(unit)])
        clock = replace(self, unit=unit, scale=scale)
        if zone is not None and self.origin is None:
            return replace(clock, epoch=pd.Timestamp(0, tz="UTC").as_unit("us").tz_convert(zone))
        if zone is not None and self.origin is not None and self.zone and not self.by_calendar:
            return replace(clock, origin=self.origin.tz_convert(zone))
        return clock

    def to_floats(self, name: str, times: Column) -> Floats:
        """A column of the caller's times as floats; numbers with a unit also accept datetimes."""
        column = _typed(name, times)
        if not len(column):
            return np.empty(0)
        if isinstance(column, pd.DatetimeIndex):
            if self.unit is None:
                raise ValueError(
                    f"{name} holds datetimes, but the events' times are numbers; if those count "
                    "from 1970, declare their unit"
                )
            values = self.from_dates(column, name)
        elif self.origin is not None:
            raise ValueError(f"{name} holds numbers, but the events' times are datetimes")
        else:
            values = column if self.scale == 1 else column * self.scale
        if not -LARGEST_TIME <= values.min() <= values.max() <= LARGEST_TIME:
            row = int(np.argmin(np.abs(values) <= LARGEST_TIME))
            place = f" in row {row}" if len(values) > 1 else ""
            raise RowError(f"{name} is {column[row]}{place}; times must be finite", name, row)
        return values

    def to_float(self, name: str, time: Time) -> float:
        """One time as a float. Where the clock has a unit it may be text, as "2024-03-31"."""
        if isinstance(time, str) and self.unit is not None:
            try:
                time = datetime.datetime.fromisoformat(time)
            except ValueError:
                raise ValueError(f"{name}={time!r} must be written like 2024-03-31") from None
        return float(self.to_floats(name, [time])[0])

    def from_floats(self, values: Floats) -> Any:
        """Floats as the kind of time that the caller gave: numbers, or datetimes."""
        if self.origin is not None:
            return self.to_dates(values)
        return values if self.scale == 1 else values / self.scale

    def to_dates(self, values: Floats) -> pd.DatetimeIndex:
        """Floats as datetimes, to the microsecond, and NaT for 'never'.

        Numbers with a unit count from the Unix epoch.
        """
        origin = self._zero()
        ticks = np.round(np.atleast_1d(values) * (self._tick() / pd.Timedelta(microseconds=1)))
        ticks = np.where(np.abs(ticks) < _NEVER, ticks, np.iinfo(np.int64).min).astype(np.int64)
        zero = origin.tz_localize(None) if self.by_calendar else origin
        # NumPy adds in a tenth of the time that pandas takes, which counts for a single forecast.
        dates = pd.DatetimeIndex(zero.as_unit("us").to_datetime64() + ticks.view("m8[us]"))
        if self.by_calendar:
            return _localize(dates, origin.tz)
        return dates if origin.tz is None else dates.tz_localize("UTC").tz_convert(origin.tz)

    def from_dates(self, dates: Column, name: str = "time") -> Floats:
        """The inverse of `to_dates`. Datetimes without a zone are taken to be in the clock's."""
        dates, origin = pd.DatetimeIndex(dates), self._zero()
        if dates.tz is not None and self.origin is None and origin.tz is None:
            dates = dates.tz_convert(None)
        elif dates.tz is not None and origin.tz is None:
            raise ValueError(f"{name} has a time zone, but the events' times have none")
        elif dates.tz is None and origin.tz is not None:
            dates = _localize(dates, origin.tz)
        if self.by_calendar:
            dates, origin = dates.tz_convert(origin.tz).tz_localize(None), origin.tz_localize(None)
        try:
            elapsed = dates - origin
        except (OverflowError, ValueError):  # nanoseconds span only 292 years
            elapsed = dates.as_unit("us") - origin
        return elapsed.to_numpy() / self._tick().as_unit("us").to_timedelta64()

    def duration(self, name: str, length: Duration, since: float | None = None) -> float:
        """A positive length of time as a float; by the calendar, if it runs from the float `since`."""
        months, fixed = self._split(name, length)
        if since is not None and (months or self.zone):
            return float(self.shift(name, since, length, np.ones(1, int))[0] - since)
        if months:
            raise ValueError(
                f"{name}={length!r} is uneven, as months and years are; give it in days or weeks, "
                "or give monthly and yearly times as whole numbers"
            )
        return fixed / self._tick() if isinstance(fixed, pd.Timedelta) else fixed

    def shift(self, name: str, start: float, length: Duration, times: Ints) -> Floats:
        """`start + times * length`, where months and whole days follow the local calendar."""
        months, fixed = self._split(name, length)
        times = np.asarray(times)
        if not isinstance(fixed, pd.Timedelta):
            return start + times * fixed
        if not months and (self.zone is None or fixed % UNITS["days"]):
            return start + times * (fixed / self._tick())
        date = self.to_dates(np.array([start])).tz_localize(None)[0]
        if months:
            date = pd.DatetimeIndex(
                [date + pd.DateOffset(months=months * k) for k in times.tolist()]
            )
        dates = date + pd.TimedeltaIndex(times * fixed.as_unit("us").to_timedelta64())
        return np.where(times == 0, start, self.from_dates(dates))

    def show_duration(self, length: float) -> str:
        """A float length as an argument that gives it again."""
        if self.origin is None:
            return f"{length / self.scale:.12g}"
        return repr(str((self._tick() * float(length)).round("us")).removesuffix(" 00:00:00"))

    def show(self, value: float) -> str:
        """A float time as a message quotes it."""
        return str(self.from_floats(np.array([value]))[0])

    def _zero(self) -> pd.Timestamp:
        return self.epoch if self.origin is None else self.origin

    def _tick(self) -> pd.Timedelta:
        if self.unit is None:
            raise ValueError("the events' times are plain numbers; declare their unit")
        return UNITS[self.unit]

    def _split(self, name: str, length: Duration) -> tuple[int, pd.Timedelta | float]:
        """Calendar months and a fixed time; a number comes back as a float."""
        if not isinstance(length, str | datetime.timedelta | np.timedelta64 | pd.DateOffset):
            if isinstance(length, Real) and 0 < float(length) <= LARGEST_TIME:
                return 0, float(length) * self.scale
        elif isinstance(length, str) and re.fullmatch(r"[\d.\s]+", length):
            raise ValueError(f"{name}={length!r} is text without a unit; pass a number, or add one")
        elif self.unit is None:
            raise ValueError(
                f"{name}={length!r} must be a number, as the events' times are; or declare their unit"
            )
        else:
            try:
                months, fixed = split_duration(length)
            except (ValueError, OverflowError):
                raise ValueError(
                    f"{name}={length!r} must be a length of time such as '7 days', '1.5 hours' or "
                    "'3 months'"
                ) from None
            if months > 0 or fixed > pd.Timedelta(0):
                return months, fixed
        raise ValueError(f"{name}={length!r} must be a positive, finite length of time")


def _check_unit(unit: str) -> str:
    if unit not in UNITS:
        raise ValueError(f"unit={unit!r} must be one of {', '.join(UNITS)}")
    return unit


def _localize(local: pd.DatetimeIndex, zone: Any) -> pd.DatetimeIndex:
    return local.tz_localize(zone, np.ones(len(local), bool), "shift_forward")


def _typed(name: str, times: Column) -> Any:
    """A column as a DatetimeIndex or as floats."""
    column = as_column(name, times)
    kind = column.dtype.kind
    if kind == "M":
        return pd.DatetimeIndex(column)
    if kind == "m":
        raise ValueError(
            f"{name} holds durations; divide them by a unit, as pandas.Timedelta(days=1)"
        )
    if kind in "iuf" or not len(column):
        return np.asarray(pd.Series(column, copy=False).to_numpy(float, na_value=np.nan))
    content = pd.api.types.infer_dtype(np.asarray(column, object))
    if content in ("datetime", "datetime64", "date"):
        zoned = {getattr(time, "tzinfo", None) is not None for time in column if pd.notna(time)}
        if len(zoned) > 1:
            raise ValueError(f"{name} mixes times with and without a time zone")
        return pd.DatetimeIndex(column, dtype="datetime64[us, UTC]" if True in zoned else "M8[us]")
    if content in ("integer", "floating", "mixed-integer-float", "decimal"):
        return pd.Series(column).to_numpy(float, na_value=np.nan)
    row = next((i for i, time in enumerate(column) if not isinstance(time, int | float)), 0)
    raise ValueError(
        f"{name} must hold numbers or datetimes, but row {row} is {column[row]!r}; "
        "convert text with pandas.to_datetime, or use read_events"
    )
