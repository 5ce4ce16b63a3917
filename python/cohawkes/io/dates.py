"""Dates written as text. The order of day and month is found once, for the whole column."""

from __future__ import annotations

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._types import Bools, Floats
from ..data.labels import RowError

_CLOCK = (
    r"(?is)^(?P<before>.*?)(?:(?:T|:|\b)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?\pZ?(?:(?P<half>[ap])\.?m\b\.?)?\pZ?"
    r"(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?(?: UTC)?)?(?P<after>.*))?$"
)
_COMPACT = r"^(\d{4})(\d\d)(\d\d)[T ]?(\d\d)(\d\d)(\d\d)?"
_MONTHS = "january february march april may june july august september october november december"
_FILLERS = r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(at|of)\b|(?<=\d)(st|nd|rd|th)\b"


def require(cells: Any, valid: Bools, problem: str) -> None:
    """Refuse the first cell that is not valid."""
    if not valid.all():
        row = int(np.argmin(valid))
        raise RowError(f"{str(cells[row].as_py())[:60]!r} {problem}", row=row)


def cast(cells: Any, kind: Any) -> Any:
    """The cells as this type, or None if one of them is not."""
    try:
        cells[:64].cast(kind)  # a failing cast is slow, so try a few values first
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def are_compact_dates(cells: Any, numbers: Floats) -> bool:
    """Whether most of these numbers read as 20240131, with or without a time of day."""
    sample = [f"{number:.15g}" for number in numbers[:: len(numbers) // 100 + 1]]
    month, day, hour = r"(19|20)\d\d(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])", r"([01]\d|2[0-3])"
    unclear = rf"{month}|[0-3]?\d[0-3]\d(19|20)\d\d|([1-9]|1[0-2])\.(19|20)\d\d"  # 202401, 31012024, 1.2024
    doubtful, days = (
        2 * sum(bool(re.fullmatch(pattern, text)) for text in sample) >= len(sample)
        for pattern in (unclear, rf"{month}{day}({hour}([0-5]\d){{0,2}})?")
    )
    remedy = "set time_format (--time-format) to a pattern such as '%Y%m', or to 'number'"
    require(cells, np.array([not doubtful]), f"may be a date or a number; {remedy}")
    return days


def parse_dates(cells: Any, dayfirst: bool | None) -> pd.DatetimeIndex:
    """Dates, with or without times of day; in UTC if they have offsets."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        if (iso := cast(cells, kind)) is not None:
            return pd.DatetimeIndex(iso.to_pandas())
    text = pc.replace_substring_regex(cells, r"^\d{10}$", r"\000")
    text = pc.replace_substring_regex(text, _COMPACT, r"\1-\2-\3 \4:\5:\6")
    parts = pa.Table.from_struct_array(pc.extract_regex(text, _CLOCK))

    def number(name: str, prefix: str = "0") -> Floats:
        return pc.binary_join_element_wise(prefix, parts[name], "").cast(pa.float64()).to_numpy()

    def has(name: str, letter: str = "^.") -> Bools:
        return pc.match_substring_regex(parts[name], letter, ignore_case=True).to_numpy()

    dates = pc.binary_join_element_wise(parts["before"], parts["after"], " ")
    days = _days(cells, dates.dictionary_encode().combine_chunks(), dayfirst)
    zoned = has("utc") | has("sign")
    require(cells, zoned == zoned[0], "and the first row must both have a time zone, or neither")
    hour = np.where(has("half"), number("hour") % 12 + 12 * has("half", "p"), number("hour"))
    require(cells, (hour == number("hour")) | (number("hour") <= 12), "is no time of day")
    offset = np.where(has("sign", "-"), -1, 1) * (60 * number("hours") + number("minutes"))
    seconds = (
        60 * (60 * hour + number("minute") - offset) + number("second") + number("fraction", "0.")
    )
    times = pd.DatetimeIndex(days + np.round(1e6 * seconds).astype("m8[us]"))
    return times.tz_localize("UTC") if zoned[0] else times


def _days(cells: Any, dates: Any, dayfirst: bool | None) -> Any:
    """Each cell's day. A log has few distinct days, so they are read one at a time."""
    codes = dates.indices.to_numpy()
    fields = np.array([_fields(text) for text in dates.dictionary.to_pylist()])
    year, month, day, open_order = fields.T
    require(
        cells,
        (year > 0)[codes],
        "is neither a number nor a date with a full year, and a time zone such as -05:00 if any; "
        "set time_format (--time-format) if it is a date",
    )
    day_leads, month_leads = (open_order * month > 12), (open_order * day > 12)
    if dayfirst is None and day_leads.any():
        example = cells[int(np.argmax(day_leads[codes]))]
        require(cells, ~month_leads[codes], f"puts the month first, but '{example}' the day")
    elif dayfirst is None and not month_leads.any():
        require(
            cells,
            (open_order * (month - day) == 0)[codes],
            "may be day/month or month/day; set dayfirst (--dayfirst or --no-dayfirst) to say which",
        )
    if day_leads.any() if dayfirst is None else dayfirst:
        month, day = np.where(open_order, (day, month), (month, day))
    first = (12 * (year - 1970) + month - 1).astype("M8[M]")
    days = first.astype("M8[D]") + (day - 1).astype("m8[D]")
    valid = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == first)
    require(
        cells,
        valid[codes],
        "is no day of the calendar" + "; check dayfirst" * bool(dayfirst is not None),
    )
    return days[codes]


def _fields(text: str) -> tuple[int, int, int, bool]:
    """Year (0 if unreadable), month and day, and whether the last two may be the other way round."""
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)\b", r"\1 \2 \3", re.sub(_FILLERS, " ", text.lower()))
    words = re.findall(r"[0-9]+|[^\W0-9]+", text)
    named = {
        w: n
        for w in words
        for n, name in enumerate(_MONTHS.split(), 1)
        if len(w) > 2 and name.startswith(w)
    }
    shape = "".join(
        "M" if w in named else {1: "n", 2: "n", 4: "Y"}.get(len(w), "?") if w.isdecimal() else "?"
        for w in words
    )
    values = [named.get(word) or int(word) for word in words if "?" not in shape]
    if shape == "nMn" and len(words[2]) == 2:  # 5-Jan-24, as spreadsheets write
        shape, values[2] = "nMY", datetime.datetime.strptime(words[2], "%y").year
    order = _ORDERS.get(shape)
    if order is None:
        return 0, 1, 1, False
    found = dict(zip(order, values, strict=True))
    return found["y"], found["m"], found.get("d", 1), shape == "nnY"


# For each run of a year (Y), a month's name (M) and short numbers (n): which is which.
_ORDERS = {
    "Ynn": "ymd",
    "YMn": "ymd",
    "nnY": "mdy",
    "MnY": "mdy",
    "nMY": "dmy",
    "Yn": "ym",
    "nY": "my",
    "MY": "my",
}
