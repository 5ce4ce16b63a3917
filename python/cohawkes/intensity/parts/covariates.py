"""The part `covariates`: a subject's columns scale its baseline, and a calendar's set the pace."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._types import Floats
from ..part import Arguments, Intensity, Part, Slopes
from ..stream import Stream
from .kernel import Kernel, paced

_MOST_LEVELS = 100


@dataclass(frozen=True)
class _Regression(Part):
    """A coefficient for each term. Terms are standardised as they were in training."""

    # By term: its column, and the level that it marks, or None for a number.
    columns: list[str]
    levels: list[str | None]
    mean: Floats
    scale: Floats

    name, identity_axis = "covariates", None

    def precision(self) -> Floats:
        return np.eye(len(self.logs))

    def _standardised(self, table: pd.DataFrame, what: str) -> Floats:
        table = table.rename(columns=str)
        for column in self.columns:
            if column not in table:
                raise ValueError(
                    f"the model was fitted with the column {column!r} in {what}, which these events lack"
                )
        return (_terms(table, self.columns, self.levels) - self.mean) / self.scale

    def table(self, model: Intensity, unit: str) -> pd.DataFrame:
        terms = [
            f"{column}, per unit" if level is None else f"{column} = {level}"
            for column, level in zip(self.columns, self.levels, strict=True)
        ]
        return pd.DataFrame(
            {"factor on the rate": np.exp(self.logs / self.scale)},
            pd.Index(terms, name="covariate"),
        )


@dataclass(frozen=True)
class Covariates(_Regression):
    key = "covariates"

    @classmethod
    def obstacle(cls, stream: Stream) -> str | None:
        return (
            "the events have neither covariates nor a calendar"
            if stream.covariates is None
            else None
        )

    @classmethod
    def additions(cls, model: Intensity, stream: Stream) -> list[Intensity]:
        assert stream.covariates is not None
        return [] if cls in model else [model.with_(cls(*_describe(stream.covariates)))]

    def supply(self, core: Arguments, stream: Stream) -> None:
        core["log_scale"] = self.log_scale(stream)[:, None]

    def log_scale(self, stream: Stream) -> Floats:
        """By subject: the log of the factor on its baseline."""
        return np.clip(self._design(stream) @ self.logs, -30, 30)

    def slopes(self, found: Slopes, stream: Stream) -> Floats:
        return found["by_row"](found["log_scale"][:, None] * self._design(stream))

    def _design(self, stream: Stream) -> Floats:
        if self.key not in stream.cache:
            table = pd.DataFrame() if stream.covariates is None else stream.covariates
            stream.cache[self.key] = self._standardised(table, "covariates")
        return stream.cache[self.key]


@dataclass(frozen=True)
class Calendar(_Regression):
    key = "calendar"

    @classmethod
    def obstacle(cls, stream: Stream) -> str | None:
        return (
            "the events have neither covariates nor a calendar" if stream.calendar is None else None
        )

    @classmethod
    def additions(cls, model: Intensity, stream: Stream) -> list[Intensity]:
        if cls in model or stream.calendar is None:
            return []
        edges, values, names = stream.calendar
        seen = (edges[1:] > stream.own.start.min()) & (edges[:-1] < stream.until)
        above = min(model[Kernel].paced_above, float(np.median(np.diff(edges))))
        return [
            paced(model, above).with_(cls(*_describe(pd.DataFrame(values[seen], columns=names))))
        ]

    def supply(self, core: Arguments, stream: Stream) -> None:
        core["log_pace"] = core["log_pace"] + self._design(core["rhythm"].knots, stream) @ self.logs

    def slopes(self, found: Slopes, stream: Stream) -> Floats:
        slope = found["by_log_pace"] @ self._design(found["pieces"].knots, stream)
        return np.tile(slope / found["n_rows"], (found["n_rows"], 1))

    def information(self, found: Slopes, stream: Stream) -> Floats:
        design = self._design(found["pieces"].knots, stream)
        return design.T * found["paced_counts"] @ design

    def _design(self, knots: Floats, stream: Stream) -> Floats:
        if (key := (self.key, len(knots))) not in stream.cache:
            edges, values, names = stream.calendar or (knots, np.empty((0, 0)), [])
            design = self._standardised(pd.DataFrame(values, columns=names), "its calendar")
            _check_cover(edges, stream)
            row = np.searchsorted(edges[1:-1], (knots[1:] + knots[:-1]) / 2, "right")
            stream.cache[key] = design[row]
        return stream.cache[key]


def _check_cover(edges: Floats, stream: Stream) -> None:
    show, slack = stream.clock.show, 1e-6 * (edges[-1] - edges[-2])
    if (start := stream.own.start.min()) < edges[0] - slack:
        raise ValueError(
            f"calendar begins at {show(edges[0])}, after the first window opens at {show(start)}; "
            "add earlier rows"
        )
    if stream.until > edges[-1] + slack:
        raise ValueError(
            f"calendar ends at {show(edges[-1])}, before the windows or the horizon do at "
            f"{show(stream.until)}; add rows up to then"
        )


def _describe(table: pd.DataFrame) -> tuple[Any, ...]:
    """The fields of a regression with no effect yet: numbers as they are, and text by level."""
    columns: list[str] = []
    levels: list[str | None] = []
    table = table.rename(columns=str)
    for name, column in table.items():
        numeric = pd.api.types.is_numeric_dtype(column)
        found: list[Any] = [None] if numeric else sorted(set(column.astype(str)))
        if len(found) > _MOST_LEVELS:
            raise ValueError(
                f"covariates has {len(found):,} different values in column {name!r}, over the limit of "
                f"{_MOST_LEVELS}; group them, or drop the column"
            )
        columns += [name] * len(found)
        levels += found
    terms = _terms(table, columns, levels)
    scale = np.where(
        np.isin(terms, (0, 1)).all(axis=0) | (np.ptp(terms, axis=0) == 0), 1, terms.std(axis=0)
    )
    return (
        np.zeros(len(columns)),
        np.zeros(len(columns)),
        columns,
        levels,
        terms.mean(axis=0),
        scale,
    )


def _terms(table: pd.DataFrame, columns: list[str], levels: list[str | None]) -> Floats:
    text = {
        name: table[name].astype(str)
        for name, level in dict(zip(columns, levels, strict=True)).items()
        if level is not None
    }
    terms = [
        table[name] if level is None else text[name] == level
        for name, level in zip(columns, levels, strict=True)
    ]
    return np.array(terms, float).T.reshape(len(table), len(columns))
