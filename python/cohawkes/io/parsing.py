"""Cells as labels, numbers and times. What is ambiguous is refused, never guessed."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..data.labels import RowError
from .dates import are_compact_dates, cast, parse_dates, require
from .files import FORMULA

_NUMBER = r"^[-+]?((\d+|[1-9]\d{{0,2}}([{group}'\pZ]\d{{3}})+)([{point}]\d*)?|[{point}]\d+)([eE][-+]?\d+)?$"
_TRUTH = {"true": 1, "t": 1, "yes": 1, "y": 1, "1": 1, "false": 0, "f": 0, "no": 0, "n": 0, "0": 0}


@dataclass(frozen=True)
class FileFormat:
    """The keyword options of every reader; docs/data.md says when each is needed."""

    sep: str | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    time_format: str | None = None
    timezone: str | None = None
    encoding: str = "utf-8"
    drop_missing: bool = False
    header: bool | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.sep not in (None, "\\t") and not re.fullmatch("[\x01-\x7f]", self.sep or ""):
            raise ValueError(f"sep={self.sep!r} must be one ASCII character")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal={self.decimal!r} must be '.' or ','")
        try:
            codecs.lookup(self.encoding)
            pd.Timestamp(0, tz=self.timezone)
        except LookupError as error:
            raise ValueError(f"{error}; use names like 'cp1252' and 'Europe/Paris'") from None


def is_missing(cells: Any) -> Any:
    """Only an empty cell is missing: "NA" and "null" are labels like any other."""
    if cells.type == pa.string():
        return ~(pc.binary_length(cells).to_numpy() > 0)  # a null's length is NaN
    return pc.is_null(cells, nan_is_null=True).to_numpy()


def join(parts: list[Any]) -> Any:
    """Columns such as a date and a time of day as one."""
    if len(parts) == 1:
        return parts[0]
    first, *rest = (part.cast(pa.string()) for part in parts)
    return pc.binary_join_element_wise(
        pc.replace_substring_regex(first, r"[ T]00:00:00[.0]*$", ""), *rest, " "
    )


def parse(role: str, cells: Any, form: FileFormat, sep: str | None) -> Any:
    """A column as its role asks; a "value" is a number or a label. `sep` is None for Parquet."""
    try:
        if role == "time":
            return _times(cells, form, sep)
        if role == "active" or role.startswith("value"):
            flags = cells.to_pandas().astype(str).str.lower().str.removesuffix(".0").map(_TRUTH)
            if role == "active" or flags.notna().all():
                require(cells, flags.notna().to_numpy(), "is neither true nor false")
                return flags.to_numpy()
        if role in ("size", "count") or (role.startswith("value") and _are_numbers(cells)):
            return _numbers(cells, form.decimal, sep)
        if (missing := is_missing(cells)).any():
            given = pd.array(_labels(cells.filter(~missing), sep))
            return given.take(np.where(missing, -1, np.cumsum(~missing) - 1), allow_fill=True)
        return _labels(cells, sep)
    except RowError as error:
        raise RowError(str(error), role, error.row) from None


def _labels(cells: Any, sep: str | None) -> Any:
    """Whole numbers if every label is one as it would be printed, so "007" stays text."""
    if cells.type != pa.string():
        return cells.to_pandas().to_numpy()
    whole = cells
    if all(pc.all(pc.ends_with(part, ".0")).as_py() for part in (cells[:1], cells)):  # saved floats
        whole = pc.utf8_slice_codeunits(cells, 0, -2)
    if (numbers := cast(whole, pa.int64())) is not None:
        signed_or_padded = whole.filter(pc.less(whole, "1"))
        if pc.all(
            pc.match_substring_regex(signed_or_padded, r"^(0|-[1-9]\d*)$"), min_count=0
        ).as_py():
            return numbers.to_numpy()
    # Ordinary names need none of what follows, which starts by hashing them all.
    unusual = pc.or_(pc.match_substring(cells, "+"), pc.starts_with(cells, "'"))
    if not pc.any(pc.or_(unusual, pc.invert(pc.string_is_ascii(cells)))).as_py():
        return pd.array(cells, "string[pyarrow]")
    encoded = cells.dictionary_encode().combine_chunks()
    labels, rows = encoded.dictionary, encoded.indices.to_numpy()
    rounded = pc.match_substring_regex(labels, r"^\d([.,]\d{1,9})?E\+[1-9]\d$")
    problem = "is a long label that a spreadsheet has rounded; export the column as text"
    require(cells, ~np.asarray(rounded)[rows], problem)
    if pc.all(pc.match_substring_regex(labels, r"^\d(\.\d+)?[eE]\+(0\d|1[0-4])$")).as_py():
        with suppress(pa.ArrowInvalid):  # whole numbers as numpy.savetxt writes them
            return labels.cast(pa.float64()).cast(pa.int64()).to_numpy()[rows]
    if sep is not None:  # undo what keeps a label from being run by a spreadsheet
        labels = pc.replace_substring_regex(labels, f"^'({FORMULA})", r"\1")
    names = labels.to_pandas()
    if not pc.all(pc.string_is_ascii(labels)).as_py():
        names = names.str.normalize("NFC")
    codes, distinct = pd.factorize(names)
    return pd.Categorical.from_codes(codes[rows], distinct)


def _times(cells: Any, form: FileFormat, sep: str | None) -> Any:
    if pa.types.is_timestamp(cells.type):
        times = pd.DatetimeIndex(cells.to_pandas())
    elif form.time_format == "number":
        return _numbers(cells, form.decimal, sep)
    elif form.time_format not in (None, "ISO8601"):
        if not re.search("%[YyGcx]", pattern := str(form.time_format)):
            raise ValueError(
                f"time_format={pattern!r} has no year, so the day is unknown; if the date is in "
                "another column, name both: time=['Date', 'Time'] (--time Date,Time)"
            )
        text = cells.cast(pa.string()).to_pandas()
        times = pd.DatetimeIndex(
            pd.to_datetime(text, format=pattern, errors="coerce", utc="%z" in pattern)
        )
        require(cells, times.notna(), f"does not match time_format={pattern!r}")
    elif not _are_numbers(cells):
        times = parse_dates(cells.cast(pa.string()), form.dayfirst)
    elif are_compact_dates(cells, numbers := _numbers(cells, form.decimal, sep)):
        times = parse_dates(
            pa.chunked_array([numbers]).cast(pa.int64(), False).cast(pa.string()), None
        )
    else:
        return numbers
    if form.timezone is None:
        return times
    zone = form.timezone
    local = times.tz_convert(zone) if times.tz else times.tz_localize(zone, "NaT", "NaT")
    require(
        cells,
        local.notna(),
        f"is skipped or repeated by a clock change in {zone}; give UTC offsets, or leave out the "
        "time zone to take the times as written",
    )
    return local


def _spelled(cells: Any, point: str) -> Any:
    pattern = _NUMBER.format(point=point, group="," if point == "." else ".")
    return pc.match_substring_regex(cells, pattern).to_numpy()


def _are_numbers(cells: Any) -> bool:
    """Whether a column is meant as numbers, though some cell may be spoilt."""
    if cells.type != pa.string():
        return bool(
            pa.types.is_integer(cells.type)
            or pa.types.is_floating(cells.type)
            or pa.types.is_decimal(cells.type)
        )
    return bool(max(_spelled(cells[:100], point).mean() for point in ".,") >= 0.5)


def _numbers(cells: Any, decimal: str | None, sep: str | None) -> Any:
    numbers = None
    if cells.type != pa.string():
        numbers = cells.cast(pa.float64(), safe=False)
    # Where fields are separated by semicolons, 1.234 may well be a thousand and more.
    elif decimal == "." or (decimal is None and sep != ";"):
        numbers = cast(cells, pa.float64())
    if numbers is None:
        valid = {point: _spelled(cells, point) for point in decimal or ".,"}
        point = max(valid, key=lambda mark: valid[mark].sum())
        require(cells, valid[point], "is not a number")
        if sum(one.all() for one in valid.values()) == 2:
            require(
                cells,
                ~pc.match_substring_regex(cells, "[.,]").to_numpy(),
                "may have a decimal mark or a thousands mark; set decimal (--decimal) to '.' or ','",
            )
        digits = pc.replace_substring_regex(cells, rf"^\+|[^-+\deE{point}]", "")
        numbers = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    require(cells, np.isfinite(numbers := numbers.to_numpy()), "is not finite")
    return numbers
