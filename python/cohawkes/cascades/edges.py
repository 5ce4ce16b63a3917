"""The pairs of sources that the data support, with their false discoveries held in check."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from .._types import Floats
from ..data.events import Events
from .axis import Axis
from .parts.objective import Data, PartsObjective
from .parts.pairs import count_pairs, run_tests
from .process import CascadeProcess
from .settings import Settings


def find_edges(
    settings: Settings, process: CascadeProcess, events: Events, fdr: float, level: float
) -> pd.DataFrame:
    from scipy.special import ndtr, ndtri

    assert process.sources is not None
    axis = Axis(events, process.grid)
    data, at = Data(settings, axis, process.sources, None), process.general.per(axis.width)
    floor = np.maximum(at.baseline.rates, data.least_rate)
    at = at.with_baseline(replace(at.baseline, rates=floor))
    found = run_tests(PartsObjective(data, at), at, max(ndtri(min(fdr, 0.45)) ** 2 / 2, 1e-3))
    p_value = ndtr(-np.sqrt(2 * found.gain))
    # An excitation is positive, so its interval is even in logs.
    width = np.exp(ndtri((1 + level) / 2) * np.sqrt(np.abs(found.variance)) / found.estimate)
    table = pd.DataFrame(
        {
            "source": process.sources[found.senders],
            "target": process.sources[found.targets],
            "excitation": found.estimate,
            "lower": found.estimate / width,
            "upper": found.estimate * width,
            "p_value": p_value,
        }
    )
    table = table[p_value <= _threshold(p_value, count_pairs(data), fdr)]
    table = table.sort_values("excitation", ascending=False, kind="stable", ignore_index=True)
    table.attrs |= {"level": level, "fdr": fdr}
    return table


def _threshold(smallest: Floats, n_tests: int, fdr: float) -> float:
    """Benjamini and Hochberg's, from the p-values that are small enough to matter."""
    ordered = np.sort(smallest)
    passes = ordered <= fdr * np.arange(1, len(ordered) + 1) / max(n_tests, 1)
    return float(ordered[passes].max(initial=-1))
