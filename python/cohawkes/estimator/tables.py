"""Pieces that the tables of answers share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._options import TooLargeError
from .._types import Labels

MAX_ROWS = 50_000_000


def check_rows(shape: Sequence[int], remedy: str) -> None:
    """Refuse a table with a row for each cell of this shape, if it would be too long."""
    if (n_rows := math.prod(shape)) > MAX_ROWS:
        raise TooLargeError(
            f"the table would have {n_rows:,} rows, over the limit of {MAX_ROWS:,}; {remedy}"
        )


def sequence_index(labels: Labels) -> pd.Index:
    """The index of a table by sequence."""
    return pd.Index(labels, name="sequence", tupleize_cols=False)


def long_table(keys: dict[str, Labels | None], columns: dict[str, Any]) -> pd.DataFrame:
    """Arrays with one axis for each key, as one row for each combination."""
    axes = {name: labels for name, labels in keys.items() if labels is not None}
    index = np.indices([len(labels) for labels in axes.values()]).reshape(len(axes), -1)
    table = {name: labels[rows] for (name, labels), rows in zip(axes.items(), index, strict=True)}
    return pd.DataFrame(table | {name: values.ravel() for name, values in columns.items()})


def without_dust(table: pd.DataFrame) -> pd.DataFrame:
    """For display: a number that differs from 0 only by rounding becomes 0."""
    shown = pd.DataFrame(table).copy()
    for name, column in shown.select_dtypes("floating").items():
        # A rate may be tiny in earnest, if its unit is.
        is_rate = str(name).startswith(("baseline", "decay", "rate"))
        shown[name] = column.mask(column.abs() < 1e-7 * (column.abs().max() if is_rate else 1), 0.0)
    return shown
