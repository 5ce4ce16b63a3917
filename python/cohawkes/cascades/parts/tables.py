"""A table for each part: its index is a plot's x axis, and its columns are the series."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..._types import Floats, Labels
from .baseline import PHASES, WEEK_DAYS
from .parameters import PartsParameters


def part_table(
    part: str, at: PartsParameters, sources: Labels | None, shares: Floats, tick: float
) -> pd.DataFrame:
    baseline, excitation = at.baseline, at.excitation
    by_source = pd.Index(sources, name="source", tupleize_cols=False)
    match part:
        case "timescales":
            return _table(
                "mean delay", 1 / excitation.decay, "share of offspring", shares
            ).sort_index()
        case "rounding" if tick:
            same_bin = excitation.per(tick).by_scale.same_bin @ shares
            return _table(
                "width of a tick", [tick], "share of offspring in the parent's tick", [same_bin]
            )
        case "rounding":
            return _table(
                "mean delay", 1 / excitation.decay, "share of offspring", shares
            ).sort_index()
        case "cycle":
            name, steps = "hour of week", np.arange(baseline.n_phases)
            if baseline.n_phases == WEEK_DAYS:
                name = "day of week"
            elif baseline.n_phases == PHASES:
                name, steps = "time in the period", steps * baseline.period / PHASES
            return _table(
                name,
                steps,
                "factor of the baseline",
                baseline.by_phase() / baseline.by_phase().mean(),
            )
        case "age":
            table = _table(
                "age", np.r_[0, baseline.ages], "factor of the baseline", baseline.by_age()[1:]
            )
            if len(excitation.fertility):
                table["factor of the offspring"] = excitation.by_age()[1:]
            return table[~table.index.duplicated(keep="last")]
        case "covariates":
            factors = np.exp(baseline.covariates / baseline.moments[1])
            return _table("column", list(baseline.columns), "factor for one unit more", factors)
        case "popularity":
            from scipy.special import gammaincinv

            levels, shape = np.arange(5, 100, 5), baseline.shape[0]
            factors = gammaincinv(shape, levels / 100) / shape
            return _table("percentile of cascades", levels, "factor of the baseline", factors)
        case "once":
            return pd.DataFrame({"baseline until it adopts": baseline.rates}, by_source)
        case "delays":
            offspring = excitation.offspring()
            total = np.where(offspring.any(axis=1), offspring.sum(axis=1), np.nan)
            return pd.DataFrame(
                {"typical delay": np.exp(offspring @ -np.log(excitation.decay) / total)}, by_source
            )
    kept = np.bincount(excitation.senders, minlength=len(by_source))
    return pd.DataFrame({"targets with a term of their own": kept}, by_source)


def _table(axis: str, places: object, column: str, values: object) -> pd.DataFrame:
    return pd.DataFrame({column: values}, pd.Index(places, name=axis))
