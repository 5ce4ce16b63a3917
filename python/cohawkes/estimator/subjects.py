"""What a state keeps: the time reached, and a table of subjects that grows without being copied."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Ints, Labels
from ..data.events import Events
from ..data.labels import encode, locate
from ..io.archive import Record
from ..prediction.process import Process

Columns = dict[str, np.ndarray[Any, Any]]


@dataclass(frozen=True)
class Progress(Record):
    """How far a state has come. Times are floats on the model's clock."""

    end: float
    includes_end: bool
    last_event: float
    # The start that all windows share, if they were given one; newcomers take it too.
    start: float | None
    tick: float
    # From `end` to the start of a forecast.
    rest: float
    covariates: list[Any]

    def opening(self, process: Process, frame: Events) -> float:
        """The first instant that the process has not seen."""
        return self.end + (frame.step or process.tick() * self.includes_end)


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


def new_rows(process: Process, events: Events, at: Progress) -> Columns:
    """The columns for subjects whose whole past is in these events."""
    seen = events.lengths > 0
    columns = {
        "label": events.sequences,
        "memory": process.summarise(events),
        "seen until": np.full(events.n_sequences, at.opening(process, events)),
        "events": events.lengths,
        "start": events.start,
        "opens at first": events.opens_at_first,
        "last": np.where(seen, events.last_time, np.nan),
    }
    if (sources := process.source_labels()) is not None:
        assert events.sources is not None and events.source is not None
        columns["first source"] = np.zeros(events.n_sequences, np.int32)
        first = events.source[events.offsets[:-1][seen]]
        columns["first source"][seen] = locate(sources, events.sources)[first]
    if (table := events.covariates) is not None:
        columns |= {f"covariate {j}": table[name].to_numpy() for j, name in enumerate(table)}
    return columns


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
