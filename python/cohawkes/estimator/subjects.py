"""A table of subjects that is quick to look up, and grows without being copied."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._types import Ints, Labels
from ..data.labels import encode

Columns = dict[str, np.ndarray[Any, Any]]


class SubjectRows:
    """Columns with a row for each subject, in order of arrival; "label" is one of them."""

    def __init__(self, columns: Columns) -> None:
        self._columns = {name: np.array(values) for name, values in columns.items()}
        self._row = {_key(label): row for row, label in enumerate(columns["label"].tolist())}
        self._order: Ints | None = None

    def __len__(self) -> int:
        return len(self._row)

    def __getitem__(self, name: str) -> Any:
        return self._columns[name][: len(self._row)]

    def to_plain(self) -> Columns:
        return {name: self[name] for name in self._columns}

    def find(self, labels: Labels | list[Any]) -> Ints:
        """Each label's row, or -1."""
        labels = labels if isinstance(labels, list) else labels.tolist()
        return np.array([self._row.get(_key(label), -1) for label in labels], np.int64)

    def in_label_order(self) -> Ints:
        """All rows, as `Events` would sort them."""
        if self._order is None:
            self._order = np.argsort(encode("sequence", self["label"])[1])
        return self._order

    def write(self, rows: Ints, changed: Columns, added: Columns | None) -> None:
        """Change some rows and append others. Whatever can fail comes before the first change."""
        size, columns, keys = len(self), self._columns, {}
        if added is not None:
            columns = {name: _extended(old, size, added[name]) for name, old in columns.items()}
            keys = {_key(label): size + j for j, label in enumerate(added["label"].tolist())}
            self._order = None
        for name, values in changed.items():
            columns[name][rows] = values
        self._columns = columns
        self._row.update(keys)


def _key(label: Any) -> Any:
    """Whole numbers match their text, as in `locate`: one night's file may read 7, the next "7"."""
    whole = isinstance(label, int | np.integer) or (isinstance(label, float) and label.is_integer())
    return str(int(label)) if whole else label


def _extended(column: Any, size: int, values: Any) -> Any:
    """The column with these values after its first `size` rows; it doubles whenever it is full."""
    numbers = {column.dtype.kind, values.dtype.kind} <= set("if")
    dtype = np.result_type(column, values) if numbers or column.dtype == values.dtype else object
    if size + len(values) > len(column) or dtype != column.dtype:
        wider = np.zeros((2 * size + len(values), *column.shape[1:]), dtype)
        wider[:size] = column[:size]
        column = wider
    column[size : size + len(values)] = values
    return column
