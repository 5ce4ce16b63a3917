"""Columns of labels as sorted distinct labels and integer codes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .. import backend
from .._types import Column, Floats, Ints, Labels


class RowError(ValueError):
    """A fault in one row of a column, which a reader can trace to a line of its file."""

    def __init__(self, message: str, column: str = "", row: int = 0) -> None:
        super().__init__(message)
        self.column, self.row = column, int(row)


def as_column(name: str, values: Column) -> Any:
    """Any kind of column as a one-dimensional NumPy or pandas array."""
    if isinstance(values, list | tuple | range):
        values = pd.Series(values)  # NumPy would turn [1, "a"] into text and split tuples
    elif type(values).__module__.startswith(("polars", "pyarrow")) and hasattr(values, "to_pandas"):
        values = values.to_pandas()
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values
    if np.ma.is_masked(values):
        raise ValueError(f"{name} is masked in row {np.argmax(values.mask)}; drop or fill the row")
    array = np.asarray(values)
    if array.ndim != 1:
        given = f"an array of shape {array.shape}" if array.ndim else repr(values)
        raise ValueError(f"{name} must be a column of values, not {given}")
    return array


def as_numbers(name: str, values: Column) -> Floats:
    """A column as floats, none of them missing."""
    column = pd.Series(as_column(name, values))
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    invalid = np.isnan(numbers) | (column.dtype.kind in "mM")
    if invalid.any():
        row = int(np.argmax(invalid))
        raise RowError(
            f"{name} is {show(column[row])} in row {row}; it must be a number", name, row
        )
    return numbers


def check_lengths(**columns: Any) -> None:
    lengths = {name: len(column) for name, column in columns.items() if column is not None}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"columns must have the same length, but {listed} rows")


def encode(name: str, values: Column) -> tuple[Labels, Ints]:
    """The sorted distinct labels, and each row's position among them."""
    column = as_column(name, values)
    if _are_small(column):
        present = np.zeros(int(column.max()) + 1, bool)
        present[column[: 64 * len(present)]] = True
        if present.all():  # they are codes already
            return np.arange(len(present)), column.astype(np.int32)
        column = column.astype(np.intp, copy=False)
        present[column[64 * len(present) :]] = True
        return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1).take(column)
    if text := _encode_text(column):
        return text
    codes, distinct = pd.factorize(column)
    missing = np.flatnonzero(codes < 0)
    if len(missing):
        raise ValueError(
            f"{name} is missing in row {missing[0]} ({len(missing):,} rows in all); "
            "drop those rows or give them a label"
        )
    labels = np.asarray(distinct)
    if labels.dtype.kind == "U":
        labels = labels.astype(object)
    try:
        order = pd.Index(labels, tupleize_cols=False).argsort()
    except TypeError:
        keys = [(type(label).__name__, str(label)) for label in labels]
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
    rank = np.empty(len(labels), np.int32)
    rank[order] = np.arange(len(labels))
    return labels[order], rank[codes]


def encode_together(**columns: Column) -> tuple[Labels, list[Ints]]:
    """The sorted labels of all the columns, and each column's codes."""
    parts = [encode(name, column) for name, column in columns.items()]
    found = [labels for labels, _ in parts if len(labels)] or [parts[0][0]]
    kinds = {labels.dtype.kind for labels in found}
    dtype = None if len(kinds) == 1 or kinds == {"i", "f"} else object
    labels, moved = encode("labels", np.concatenate(found, dtype=dtype))
    moves = np.split(moved, np.cumsum([len(labels) for labels, _ in parts]))
    return labels, [move[codes] for move, (_, codes) in zip(moves, parts, strict=False)]


def locate(labels: Labels, wanted: Column) -> Ints:
    """The position of each wanted label among `labels`, or -1.

    Whole numbers match their text, since one file may read 7 where another, which also holds
    "007", reads "7".
    """
    column = as_column("labels", wanted)
    if _are_small(column) and _are_small(labels, len(column)):
        table = np.full(int(max(column.max(), labels.max())) + 1, -1, np.int32)
        table[labels] = np.arange(len(labels))
        return table[column]
    if len(column) == len(labels) and pd.Index(labels, tupleize_cols=False).equals(
        pd.Index(column, tupleize_cols=False)
    ):
        return np.arange(len(labels))
    distinct, codes = _encode_text(column) or pd.factorize(column)[::-1]
    known = pd.Index(labels, tupleize_cols=False)
    asked = pd.Index(np.asarray(distinct), tupleize_cols=False)
    if {known.inferred_type, asked.inferred_type} == {"integer", "string"}:
        known, asked = known.astype(str), asked.astype(str)
    return np.append(known.get_indexer(asked), -1)[codes]


def _encode_text(column: Any) -> tuple[Labels, Ints] | None:
    """`encode` for a column of nothing but text, which pandas hashes and sorts far more slowly."""
    if pd.api.types.infer_dtype(column, skipna=False) != "string":
        return None
    if isinstance(column, np.ndarray):
        column = column.astype(object, copy=False)  # Arrow would cut fixed-width text at a NUL
    try:
        text = pa.table([pa.array(column)], ["text"])[0].cast(pa.large_string())
    except UnicodeEncodeError:  # half of a surrogate pair has no UTF-8
        return None
    if text.null_count:
        return None
    chunks: list[Any] = []
    for chunk in filter(len, text.chunks):
        _, offsets, letters = chunk.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(chunk) + 1, 8 * chunk.offset)
        chunks.append((np.frombuffer(letters or b"", np.uint8), bounds))
    labels, codes = backend.encode_text(chunks)
    return np.array(labels, object), codes


def _are_small(column: Any, length: int = 0) -> bool:
    """Whether labels can index a table, which is several times faster than hashing them."""
    limit = 4 * max(len(column), length)
    whole = isinstance(column, np.ndarray) and column.dtype.kind in "iu"
    return whole and len(column) > 0 and 0 <= column.min() <= column.max() < limit


def show(label: Any) -> str:
    """A label as an error message quotes it."""
    return repr(label.item() if isinstance(label, np.generic) else label)
