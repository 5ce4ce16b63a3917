"""Lengths of time written as text."""

from __future__ import annotations

import datetime
import re

import numpy as np
import pandas as pd

from .._types import Duration

_NUMBER = r"(\d+\.?\d*|\.\d+)"
_TERM = re.compile(rf"{_NUMBER}\s*([A-Za-zµ]+)(?:, |\s*)")
_HOURS = re.compile(r"\d+:\d\d:\d\d(\.\d+)?$")
_ISO = re.compile("P(?:#Y)?(?:#M)?(?:#W)?(?:#D)?(?:T(?:#H)?(?:#M)?(?:#S)?)?".replace("#", _NUMBER))
_ISO_UNITS = ("years", "months", "weeks", "days", "hours", "minutes", "seconds")
_MONTHS = {"mo": 1, "month": 1, "quarter": 3, "y": 12, "yr": 12, "year": 12}
_SPELLINGS = {"w": "W", "wk": "W", "week": "W", "d": "D", "hr": "h", "min": "min", "sec": "s"}


def split_duration(length: Duration) -> tuple[int, pd.Timedelta]:
    """Whole calendar months, and the fixed time beyond them; ValueError if it is no duration."""
    if isinstance(length, datetime.timedelta | np.timedelta64):
        return 0, pd.Timedelta(length)
    if isinstance(length, pd.offsets.Day):
        return 0, pd.Timedelta(days=length.n)
    if isinstance(length, pd.offsets.Tick):
        return 0, pd.Timedelta(length)
    months, fixed = 0.0, pd.Timedelta(0)
    if type(length) is pd.DateOffset:
        terms = [(number * length.n, unit) for unit, number in length.kwds.items()]
    elif iso := _ISO.fullmatch(text := str(length).strip()):
        terms = [term for term in zip(iso.groups(), _ISO_UNITS, strict=True) if term[0]]
    else:
        if hours := _HOURS.search(text):
            text, fixed = text[: hours.start()], pd.Timedelta(hours[0])
        # pandas would skip what it does not understand, and read "1,5 days" as 15.
        if _TERM.sub("", text):
            raise ValueError(length)
        terms = _TERM.findall(text)
    for number, unit in terms:
        if unit == "M":  # months to some, minutes to others
            raise ValueError(length)
        singular = unit.lower().removesuffix("s")
        if singular in _MONTHS:
            months += float(number) * _MONTHS[singular]
        else:
            fixed += pd.Timedelta(float(number), _SPELLINGS.get(singular, unit.lower()))
    if months % 1:
        raise ValueError(length)
    return int(months), fixed
