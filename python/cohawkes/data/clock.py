"""The caller's times, numbers or datetimes, as floats and back."""

from __future__ import annotations

import datetime
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._types import Column, Duration, Floats, Time
from .labels import as_column

LARGEST_TIME = 1e100
UNITS = {
    "weeks": pd.Timedelta(weeks=1),
    "days": pd.Timedelta(days=1),
    "hours": pd.Timedelta(hours=1),
    "minutes": pd.Timedelta(minutes=1),
    "seconds": pd.Timedelta(seconds=1),
    "milliseconds": pd.Timedelta(milliseconds=1),
}


@dataclass(frozen=True)
class Clock:
    """Numbers stay as they are; datetimes become a count of `unit` since `origin`.

    With `by_calendar`, a day on which the clocks change counts as 24 hours.
    """

    origin: pd.Timestamp | None = None
    unit: str | None = None
    by_calendar: bool = False

    @classmethod
    def of(
        cls, name: str, times: Column, unit: str | None = None, *, binned: bool = False
    ) -> Clock:
        """The clock that suits a column of times."""
        if unit is not None and unit not in UNITS:
            raise ValueError(f"unit={unit!r} must be one of {', '.join(UNITS)}")
        column = _typed(name, times)
        if isinstance(column, pd.DatetimeIndex):
            daily = False
            if binned and column.tz is not None:
                local = column.tz_localize(None)
                daily = (local - local.normalize()).nunique() == 1
            return cls(column.min(), unit or "days", daily)
        if unit is not None:
            raise ValueError(f"unit={unit!r} is for datetimes; numbers keep their own unit")
        return cls()

    def to_floats(self, name: str, times: Column) -> Floats:
        column = _typed(name, times)
        is_datetime = isinstance(column, pd.DatetimeIndex)
        if len(column) and is_datetime != (self.origin is not None):
            given, wanted = ("datetimes", "numbers") if is_datetime else ("numbers", "datetimes")
            raise ValueError(f"{name} holds {given}, but the events' times are {wanted}")
        values = column
        if is_datetime and self.origin is not None and self.unit is not None:
            if column.tz is None and self.origin.tz is not None:
                column = column.tz_localize(self.origin.tz)
            elif column.tz is not None and self.origin.tz is None:
                raise ValueError(f"{name} has a time zone, but the events' times have none")
            origin = self.origin
            if self.by_calendar:
                column, origin = (
                    column.tz_convert(origin.tz).tz_localize(None),
                    origin.tz_localize(None),
                )
            values = ((column - origin) / UNITS[self.unit]).to_numpy(float)
        if len(values) and not -LARGEST_TIME <= values.min() <= values.max() <= LARGEST_TIME:
            row = np.argmin(np.abs(values) <= LARGEST_TIME)
            place = f" in row {row}" if len(values) > 1 else ""
            raise ValueError(f"{name} is {column[row]}{place}; times must be finite")
        return values

    def to_float(self, name: str, time: Time) -> float:
        if isinstance(time, str) and self.origin is not None:
            try:
                time = datetime.datetime.fromisoformat(time)
            except ValueError:
                raise ValueError(f"{name}={time!r} must be written like 2024-03-31") from None
        return float(self.to_floats(name, [time])[0])

    def duration(self, name: str, length: Duration) -> float:
        """A positive length of time, in this clock's unit."""
        value = length
        if isinstance(length, str) and re.fullmatch(r"[\d.\s]+", length):
            raise ValueError(f"{name}={length!r} is text without a unit; pass a number, or add one")
        if isinstance(length, str | datetime.timedelta | np.timedelta64):
            if self.unit is None:
                raise ValueError(f"{name}={length!r} must be a number, as the events' times are")
            try:
                spelled = re.sub(r"(?i)weeks?", "W", length) if isinstance(length, str) else length
                value = pd.Timedelta(spelled) / UNITS[self.unit]
            except ValueError:
                raise ValueError(
                    f"{name}={length!r} must be a duration such as '7 days'; months and years are uneven, "
                    "so give such times as whole numbers"
                ) from None
        if not isinstance(value, int | float | np.number) or not 0 < float(value) <= LARGEST_TIME:
            raise ValueError(f"{name}={length!r} must be a positive, finite length of time")
        return float(value)

    def from_floats(self, values: Floats) -> Any:
        """Times as the caller gave them; datetimes to the microsecond, and NaT for 'never'."""
        if self.origin is None or self.unit is None:
            return values
        ticks = np.round(values * (UNITS[self.unit] / pd.Timedelta(microseconds=1)))
        ticks = np.where(np.abs(ticks) < 2e17, ticks, np.iinfo(np.int64).min).astype(np.int64)
        elapsed = pd.TimedeltaIndex(ticks.view("m8[us]"))
        if not self.by_calendar:
            return self.origin + elapsed
        local = self.origin.tz_localize(None) + elapsed
        return local.tz_localize(self.origin.tz, np.ones(len(local), bool), "shift_forward")

    def show_duration(self, length: float) -> str:
        """As an argument that gives this length again."""
        if self.unit is None:
            return f"{length:.12g}"
        return repr(str((UNITS[self.unit] * float(length)).round("us")).removesuffix(" 00:00:00"))

    def show(self, value: float) -> str:
        return str(self.from_floats(np.array([value]))[0])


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
        return pd.DatetimeIndex(pd.to_datetime(column, utc=True in zoned))
    if content in ("integer", "floating", "mixed-integer-float", "decimal"):
        return pd.Series(column).to_numpy(float, na_value=np.nan)
    row = next((i for i, time in enumerate(column) if not isinstance(time, int | float)), 0)
    raise ValueError(
        f"{name} must hold numbers or datetimes, but row {row} is {column[row]!r}; "
        "convert text with pandas.to_datetime, or use read_events"
    )
