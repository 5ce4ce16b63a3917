"""Comparing and choosing models on events that they have not seen.

Fits run through joblib: pass `n_jobs`, or call inside `joblib.parallel_config(backend="dask")`.
"""

from .backtesting import Backtest as Backtest
from .backtesting import backtest
from .comparison import Selection, candidates, compare, multi_split, select
from .splits import Split, split_last, split_sequences, split_time

__all__ = [
    "Selection",
    "Split",
    "backtest",
    "candidates",
    "compare",
    "multi_split",
    "select",
    "split_last",
    "split_sequences",
    "split_time",
]
