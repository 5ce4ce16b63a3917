"""Independent fits through joblib: on this machine, or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from .runtime import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")


def parallel_map(
    work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None, progress: bool | None
) -> list[Result]:
    """`work` holds the data, so each worker gets one task, and with it one copy.

    If `work` reports its size through `__sizeof__`, Dask is sent a single copy for all workers.
    """
    from joblib import Parallel, delayed, effective_n_jobs

    n_tasks = min(effective_n_jobs(n_jobs), len(items))
    if n_tasks <= 1:
        return _run(work, items, progress)
    parts = Parallel(n_jobs, batch_size=1, pre_dispatch="all")(
        delayed(_run)(work, items[task::n_tasks], False) for task in range(n_tasks)
    )
    return [parts[number % n_tasks][number // n_tasks] for number in range(len(items))]


def _run(work: Callable[[Item], Result], items: Sequence[Item], shown: bool | None) -> list[Result]:
    results = []
    with Progress("Fits", shown, len(items)) as progress:
        for item in items:
            results.append(work(item))
            progress.step()
    return results
