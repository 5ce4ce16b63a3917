"""Cells as labels, numbers and times. What is ambiguous is refused, never guessed."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._types import Bools
from .tables import Cells

_NUMBER = r"^[-+]?(\d+|[1-9]\d{{0,2}}([{group} '\x{{a0}}\x{{202f}}]\d{{3}})+)?([{point}]\d*)?([eE][-+]?\d+)?$"
_DAY_MONTH_YEAR = r"^(?:[A-Za-z]+,? )?(\d{1,2})[/.\-] ?(\d{1,2})[/.\-] ?(\d{4})(?!\d),?"
_HAS_DATE = r"\d{4}|^\d{1,2}[ \-][A-Za-z]{3,}[ \-]\d{2}"
_HAS_ZONE = r"\d:\d\d.*(?:Z|UTC|GMT|[+\-]\d\d(?::?\d\d)?)$"
_TRUTH = {"true": 1, "t": 1, "yes": 1, "y": 1, "1": 1, "false": 0, "f": 0, "no": 0, "n": 0, "0": 0}


def is_missing(cells: Cells) -> Bools:
    """Only an empty cell is missing: "NA" and "null" are labels like any other."""
    missing = pc.is_null(cells.values, nan_is_null=True)
    if _is_text(cells.values):
        missing = pc.or_kleene(missing, pc.equal(pc.binary_length(cells.values), 0))
    return missing.to_numpy()


def parse_labels(cells: Cells) -> Any:
    """Whole numbers if every label is one as it would be printed, so "007" stays text."""
    values = cells.values
    if not _is_text(values):
        return values.to_pandas()
    whole = values
    if pc.all(pc.ends_with(values, ".0")).as_py():  # as a column of floats is saved
        whole = pc.utf8_slice_codeunits(values, 0, -2)
    padded = pc.and_(pc.starts_with(whole, "0"), pc.greater(pc.binary_length(whole), 1))
    plain = not pc.any(pc.or_(padded, pc.starts_with(values, "-0"))).as_py()
    if plain and (numbers := _cast(whole, pa.int64())) is not None:
        return numbers.to_numpy()
    return values.dictionary_encode().to_pandas()


def parse_flags(cells: Cells) -> Any:
    flags = cells.values.to_pandas().astype(str).str.lower().map(_TRUTH)
    _require(cells, flags.notna().to_numpy(), "is neither true nor false")
    return flags


def parse_numbers(cells: Cells, decimal: str | None) -> Any:
    numbers = _numbers(cells, decimal)
    if numbers is None:
        _require(
            cells,
            _spelled_as_number(cells.values, decimal or _likelier_point(cells.values)),
            "is not a number",
        )
    return numbers


def parse_times(
    cells: Cells,
    decimal: str | None,
    dayfirst: bool | None,
    time_format: str | None,
    timezone: str | None,
) -> Any:
    values = cells.values
    if pa.types.is_temporal(values.type):
        times = pd.DatetimeIndex(values.to_pandas())
    elif time_format is not None:
        text = values.cast(pa.string()).to_pandas()
        times = pd.DatetimeIndex(
            pd.to_datetime(text, format=time_format, errors="coerce", utc="%z" in time_format)
        )
        _require(cells, times.notna(), f"does not match time_format={time_format!r}")
    elif (numbers := _numbers(cells, decimal)) is not None:
        if (times := _compact_dates(numbers)) is None:
            return numbers
    elif _spelled_as_number(values[:100], _likelier_point(values[:100])).mean() >= 0.5:
        return parse_numbers(cells, decimal)
    else:
        times = _datetimes(cells, dayfirst)
    if timezone is None:
        return times
    try:
        local = (
            times.tz_convert(timezone) if times.tz else times.tz_localize(timezone, "NaT", "NaT")
        )
    except KeyError:
        raise ValueError(
            f"timezone={timezone!r} is unknown; use a name like 'Europe/Paris'"
        ) from None
    _require(
        cells,
        local.notna(),
        f"is skipped or repeated by a clock change in {timezone}; give UTC offsets, or leave out "
        "timezone to take the times as written",
    )
    return local


def _is_text(values: Any) -> bool:
    return bool(pa.types.is_string(values.type) or pa.types.is_large_string(values.type))


def _cast(values: Any, kind: Any) -> Any:
    try:
        values[:64].cast(kind)  # a failing cast is slow, so try a few values first
        return values.cast(kind)
    except pa.ArrowInvalid:
        return None


def _require(cells: Cells, valid: Bools, problem: str) -> None:
    if not valid.all():
        row = int(np.argmin(valid))
        raise cells.error(row, f"{str(cells.values[row].as_py())[:60]!r} {problem}")


def _spelled_as_number(values: Any, point: str) -> Bools:
    pattern = _NUMBER.format(point=point, group="," if point == "." else ".")
    return pc.and_(
        pc.match_substring_regex(values, pattern), pc.match_substring_regex(values, r"^[-+.,]*\d")
    ).to_numpy()


def _likelier_point(values: Any) -> str:
    return max(".,", key=lambda point: _spelled_as_number(values, point).sum())


def _numbers(cells: Cells, decimal: str | None) -> Any:
    """Floats, or None if some cell is no number."""
    values = cells.values
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal={decimal!r} must be '.' or ','")
    numbers = None
    if not _is_text(values):
        numbers = values.cast(pa.float64(), safe=False)
    # Where fields are separated by semicolons, 1.234 may well be a thousand and more.
    elif decimal == "." or (decimal is None and cells.separator != ";"):
        numbers = _cast(values, pa.float64())
    if numbers is None:
        points = [
            p
            for p in decimal or ".,"
            if _spelled_as_number(values[:64], p).all() and _spelled_as_number(values, p).all()
        ]
        if not points:
            return None
        if len(points) == 2:
            unmarked = ~pc.match_substring_regex(values, "[.,]").to_numpy()
            _require(
                cells,
                unmarked,
                "may have a decimal mark or a thousands mark; set decimal to '.' or ','",
            )
        digits = pc.replace_substring_regex(values, rf"^\+|[^-+\deE{points[0]}]", "")
        numbers = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    numbers = numbers.to_numpy()
    _require(cells, np.isfinite(numbers), "is not finite")
    return numbers


def _compact_dates(numbers: Any) -> Any:
    """Numbers that all read as 20240131 or 20240131235959 are dates."""
    for pattern, scale in (("%Y%m%d", 1), ("%Y%m%d%H%M%S", 10**6)):
        if (
            numbers.min() >= 19000101 * scale
            and numbers.max() < 21000101 * scale
            and (numbers % 1 == 0).all()
        ):
            times = pd.to_datetime(
                numbers.astype(np.int64).astype(str), format=pattern, errors="coerce"
            )
            return times if times.notna().all() else None
    return None


def _datetimes(cells: Cells, dayfirst: bool | None) -> Any:
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        if (iso := _cast(cells.values, kind)) is not None:
            return pd.DatetimeIndex(iso.to_pandas())
    text = cells.values.to_pandas().str.replace("[\u00a0\u202f]", " ", regex=True)
    dated = text.str.contains(_HAS_DATE) & ~text.str.match(
        r"\d{1,2}[/.\-]\d{1,2}[/.\-]\d{1,2}(?:\D|$)"
    )
    _require(
        cells,
        dated.to_numpy(bool),
        "is neither a number nor a date with a full year; set time_format if it is a date",
    )
    parts = text.str.extract(_DAY_MONTH_YEAR).astype(float).to_numpy()
    if dayfirst is None:
        day_leads, month_leads = parts[:, 0] > 12, parts[:, 1] > 12
        if day_leads.any():
            _require(
                cells,
                ~month_leads,
                f"puts the month first, but line {cells.lines[day_leads][0]} the day",
            )
        elif not month_leads.any():
            _require(
                cells,
                ~(np.abs(parts[:, 0] - parts[:, 1]) > 0),
                "may be day/month or month/day; set dayfirst to say which",
            )
        dayfirst = bool(day_leads.any())
    _require(cells, ~(parts[:, int(dayfirst)] > 12), "has a month above 12; check dayfirst")
    text = text.str.replace(
        re.compile(_DAY_MONTH_YEAR), r"\3-\2-\1" if dayfirst else r"\3-\1-\2", regex=True
    )
    zoned = text.str.contains(_HAS_ZONE).to_numpy(bool)
    _require(
        cells,
        zoned == zoned[0],
        f"and line {cells.lines[0]} must both have a time zone, or neither",
    )
    named = text.str.contains(
        r"\d:\d\d.*\b(?!UTC|GMT)[A-Z]{3,5}$|(?:UTC|GMT)[+\-]0?[1-9]"
    ).to_numpy(bool)
    _require(cells, ~named, "names its time zone ambiguously; use an offset such as -05:00")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas warns when it must parse cell by cell
        times = pd.to_datetime(text, errors="coerce", utc=bool(zoned[0]))
        if times.isna().any():
            times = pd.to_datetime(text, errors="coerce", utc=bool(zoned[0]), format="mixed")
    _require(cells, times.notna().to_numpy(), "is not a date that can be read; set time_format")
    return pd.DatetimeIndex(times)
