"""Timing, tables and simulated inputs shared by the benchmarks."""

from __future__ import annotations

import argparse
import ctypes
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import cohawkes as ch
from cohawkes import backend
from cohawkes.evaluation import Split, split_time
from cohawkes.io.reading import read_columns

BRANCHING, DECAY = 0.6, 1.5
ANSWERS = "sx-mathoverflow-a2q.txt"
Row = dict[str, Any]
Jobs = Iterator[tuple[str, Callable[[], Any]]]


def best_time(run: Callable[[], Any], budget: float = 1.0, repeats: int = 3) -> float:
    """The fastest of at least `repeats` timings; quick calls are timed in loops."""
    number, best, began = 1, np.inf, time.perf_counter()
    while repeats > 0 or time.perf_counter() - began < budget:
        start = time.perf_counter()
        for _ in range(number):
            run()
        elapsed = time.perf_counter() - start
        best, repeats = min(best, elapsed / number), repeats - 1
        number *= 10 if elapsed < 1e-3 else 1
    return best


def timed(run: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return run(), time.perf_counter() - start


def peak_memory() -> float:
    """This process's largest resident size so far, in bytes (Linux)."""
    status = Path("/proc/self/status").read_text()
    return 1024 * float(status.split("VmHWM:")[1].split()[0])


def time_and_memory(run: Callable[[], Any]) -> tuple[float, float]:
    """Seconds, and the peak in bytes above the process's size before the call (Linux)."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak_memory()
    return timed(run)[1], peak_memory() - before


def import_time(statement: str) -> float:
    code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(15))


def duration(seconds: float) -> str:
    unit, scale = next(
        x
        for x in (("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9))
        if seconds * x[1] >= 1 or x[0] == "ns"
    )
    return f"{seconds * scale:.3g} {unit}"


def print_machine() -> None:
    info = Path("/proc/cpuinfo")
    name = (
        info.read_text().split("model name")[1].split("\n")[0].strip("\t: ")
        if info.exists()
        else platform.processor()
    )
    print(
        f"{name}, {os.cpu_count()} cores, {backend.instruction_set}, Python {platform.python_version()}"
    )


def print_table(title: str, rows: Iterable[Mapping[str, Any]]) -> None:
    """As Markdown, a row at a time."""
    print(f"\n### {title}\n")
    for number, row in enumerate(rows):
        if number == 0:
            print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
        cells = (f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row.values())
        print(f"| {' | '.join(cells)} |", flush=True)


def run_tables(
    about: str | None, *tables: Callable[..., Iterable[Mapping[str, Any]]], data: bool = False
) -> None:
    """A command line that prints some or all of the tables; with `data`, from a folder of files."""
    named = {table.__name__: table for table in tables}
    parser = argparse.ArgumentParser(description=about)
    if data:
        parser.add_argument("data", type=Path, help="the folder of public data files")
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(named)}; all by default")
    options = parser.parse_args()
    print_machine()
    for name in options.tables or named:
        print_table(name, named[name](*([options.data] if data else [])))


def long_sequence(n_events: float, seed: int = 0) -> tuple[Any, float]:
    end = n_events * (1 - BRANCHING)
    return backend.simulate(1.0, BRANCHING, DECAY, end, seed=seed)[0], end


def short_sequences(n_sequences: int, seed: int = 0) -> tuple[Any, Any, float]:
    """About 8 events each."""
    return *backend.simulate(0.4, BRANCHING, DECAY, 9.5, n_sequences, seed=seed), 9.5


def random_matrix(n_sources: int, seed: int = 0) -> Any:
    matrix = np.random.default_rng(seed).random((n_sources, n_sources))
    return matrix * BRANCHING / matrix.sum(axis=1).mean()


def cascades(n_sources: int, n_events: float, n_cascades: int = 1, seed: int = 0) -> ch.Events:
    """From a dense random matrix. One cascade has 0.25 events per source and unit of time."""
    end = 4 * n_events / n_sources if n_cascades == 1 else 20.0
    baseline = n_events * (1 - BRANCHING) / (n_cascades * n_sources * (end - 1))
    model = ch.Hawkes.from_params(
        np.full(n_sources, baseline), random_matrix(n_sources, seed), DECAY
    )
    return model.simulate(end, n_cascades, random_state=seed)


def coarse_model(n_sources: int, seed: int = 0) -> ch.CoarseHawkes:
    """Sources of very uneven size."""
    rng = np.random.default_rng(seed)
    size = rng.lognormal(0, 1, n_sources)
    size /= size.sum()
    sender, own = rng.uniform(0.1, 0.7, n_sources), rng.uniform(0.1, 0.3, n_sources)
    return ch.CoarseHawkes.from_params(size, sender, size, own + sender * size, DECAY)


def synthetic_answers(n_users: int, seed: int = 0) -> tuple[Any, Any, Any]:
    """(answerer, asker, Unix time) in order of time, about 7 rows for each user.

    Users join over seven years with log-normal rates, in three kinds, so lengths and degrees are
    heavy-tailed. Askers are drawn by activity, mostly from the answerer's own topic.
    """
    rng, span = np.random.default_rng(seed), 2.4e8
    kinds = np.array([[0.3, 0.25, 100.0], [1.0, 0.2, 50_000.0], [2.0, 0.7, 100.0]])
    topic = rng.integers(4, size=n_users)
    kind = np.where(rng.random(n_users) < 0.3, topic % 3, rng.choice(3, n_users, p=[0.6, 0.2, 0.2]))
    theta = np.log(kinds[kind]) + rng.normal(size=(n_users, 3)) * [1.6, 0.2, 0.7]
    parameters = np.minimum(np.exp(theta), [np.inf, 0.95, np.inf]) * [1.32 / span, 1, 1 / span]
    joined = 1.2175e9 + span * rng.random(n_users)
    first = backend.Sequences(joined, np.arange(n_users + 1), None, joined)
    later, offsets = backend.simulate_future(
        first, parameters[:, None], np.zeros((n_users, 1)), 1.2175e9 + span - joined, 1, seed, 10**8
    )
    answerer = np.r_[np.arange(n_users), np.repeat(np.arange(n_users), np.diff(offsets))]
    time = np.r_[joined, later].astype(np.int64)
    pool = answerer[np.argsort(topic[answerer], kind="stable")]
    bounds = np.r_[0, np.cumsum(np.bincount(topic[answerer], minlength=4))]
    own = rng.integers(bounds[topic[answerer]], bounds[topic[answerer] + 1])
    asker = pool[np.where(rng.random(len(own)) < 0.7, own, rng.integers(len(own), size=len(own)))]
    repeated = np.flatnonzero(rng.random(len(own) - 1) < 0.13) + 1
    asker[repeated] = np.where(
        answerer[repeated] == answerer[repeated - 1], asker[repeated - 1], asker[repeated]
    )
    order, label = np.argsort(time, kind="stable"), rng.permutation(2 * n_users)
    return label[answerer[order]], label[asker[order]], time[order]


def write_snap(path: Path, *columns: Any) -> None:
    import pyarrow
    from pyarrow import csv

    table = pyarrow.table(list(columns), names=["answerer", "asker", "time"])
    csv.write_csv(table, path, csv.WriteOptions(include_header=False, delimiter=" "))


def messages_cut(
    path: Path, earliest: float = 1.399e9, cut: float = 0.8, end: float = 1.0
) -> tuple[Split, ch.Graph]:
    """A log of sender, receiver and Unix time from `earliest` on, split at shares of its span.

    The graph is from before the cut.
    """
    log = read_columns(path, sequence=0, target=1, time=2)
    time, sender, receiver = (
        log[role][log["time"] >= earliest] for role in ("time", "sequence", "target")
    )
    at, last = time.min() + np.ptp(time) * np.array([cut, end])
    events = ch.Events(time, sender, end=last, target=receiver, unit="seconds")
    return split_time(events, at), ch.Graph(sender[time < at], receiver[time < at])
