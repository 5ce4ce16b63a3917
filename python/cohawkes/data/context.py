"""Tables that describe the subjects and the days: covariates, and a calendar."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .._types import Labels
from .clock import Clock
from .labels import as_numbers, locate, show


def align_covariates(covariates: Any, sequences: Labels, key: Any) -> pd.DataFrame:
    """One row for each sequence, in order. `key` names a column that may hold the labels."""
    table = _indexed("covariates", covariates, key, "sequence")
    if isinstance(table.index, pd.RangeIndex) and table.index.name is None:
        for name, column in table.items():
            if len(sequences) > 2 and column.is_unique and (locate(column, sequences) >= 0).all():
                raise ValueError(
                    f"covariates is indexed by row number, but its column {name!r} holds the "
                    f"sequences' labels; pass covariates.set_index({name!r})"
                )
    rows = locate(table.index.to_numpy(), sequences)
    if (rows < 0).any():
        raise ValueError(
            f"covariates has no row for sequence {show(sequences[np.argmin(rows)])} "
            f"({(rows < 0).sum():,} in all); it needs one for each, indexed by label"
        )
    table = table.iloc[rows].set_axis(pd.Index(sequences, name="sequence", tupleize_cols=False))
    for name, column in table.items():
        unknown = (column.isna() | column.isin([np.inf, -np.inf])).to_numpy(bool)
        if unknown.any():
            row = np.argmax(unknown)
            raise ValueError(
                f"covariates has {column.iloc[row]} in column {name!r} for sequence "
                f"{show(sequences[row])}; fill in a value, or drop the column"
            )
    return table


def sort_calendar(calendar: Any, clock: Clock, key: Any) -> pd.DataFrame:
    """Finite numbers, in order of time. `key` names a column that may hold the times."""
    table = _indexed("calendar", calendar, key, "time")
    if len(table) < 2:
        raise ValueError("calendar needs two rows or more, since a row holds until the next")
    if table.index.inferred_type == "string":
        dates = [clock.to_float("calendar time", text) for text in table.index]
        table = table.set_axis(clock.from_floats(np.array(dates)))
    elif isinstance(table.index, pd.PeriodIndex):
        table = table.to_timestamp()
    order = np.argsort(clock.to_floats("calendar time", table.index))
    columns = {name: as_numbers(f"calendar column {name!r}", table[name]) for name in table}
    for name, values in columns.items():
        if np.isinf(values).any():
            row = np.argmax(np.isinf(values))
            raise ValueError(f"calendar column {name!r} is not finite in row {row}")
    return pd.DataFrame(columns, table.index.rename("time")).iloc[order]


def _indexed(name: str, given: Any, *keys: Any) -> pd.DataFrame:
    """A pandas table, indexed by the first of these columns that it has."""
    table = given.to_pandas() if hasattr(given, "to_pandas") else given
    if isinstance(table, pd.Series):
        table = table.to_frame(name if table.name is None else table.name)
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"{name} must be a table indexed by {keys[-1]}, not {type(given).__name__}")
    if found := [key for key in keys if key in table.columns and table.index.name not in keys[-1:]]:
        table = table.set_index(found[0])
    for axis, what in ((table.index, keys[-1]), (table.columns, "column")):
        if not axis.is_unique:
            raise ValueError(f"{name} has {what} {show(axis[axis.duplicated()][0])} twice")
    if not table.shape[1]:
        raise ValueError(f"{name} has no column of values")
    return table
