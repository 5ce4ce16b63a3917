"""Timing, tables and simulated inputs shared by the benchmarks."""

from __future__ import annotations

import argparse
import os
import platform
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import cohawkes as ch
from cohawkes import backend
from cohawkes.data.reading import read_log
from cohawkes.evaluation import Split, split_time

BRANCHING, DECAY = 0.6, 1.5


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


def duration(seconds: float) -> str:
    unit, scale = next(x for x in (("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)) if seconds * x[1] >= 1 or x[0] == "ns")
    return f"{seconds * scale:.3g} {unit}"


def print_machine() -> None:
    info = Path("/proc/cpuinfo")
    name = info.read_text().split("model name")[1].split("\n")[0].strip("\t: ") if info.exists() else platform.processor()
    print(f"{name}, {os.cpu_count()} cores, {backend.instruction_set}, Python {platform.python_version()}")


def print_table(title: str, rows: Iterable[Mapping[str, Any]]) -> None:
    """As Markdown, a row at a time."""
    print(f"\n### {title}\n")
    for number, row in enumerate(rows):
        if number == 0:
            print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
        cells = (f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row.values())
        print(f"| {' | '.join(cells)} |", flush=True)


def run_parts(about: str | None, parts: Mapping[str, Callable[..., None]], *, data: bool = False) -> None:
    """A command line that runs some or all of the parts; with `data`, on a folder of files."""
    parser = argparse.ArgumentParser(description=about)
    if data:
        parser.add_argument("data", type=Path, help="the folder of public data files")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    options = parser.parse_args()
    print_machine()
    for name in options.parts or parts:
        parts[name](*([options.data] if data else []))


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
    model = ch.Hawkes.from_params(np.full(n_sources, baseline), random_matrix(n_sources, seed), DECAY)
    return model.simulate(end, n_cascades, random_state=seed)


def coarse_model(n_sources: int, seed: int = 0) -> ch.CoarseHawkes:
    """Sources of very uneven size."""
    rng = np.random.default_rng(seed)
    size = rng.lognormal(0, 1, n_sources)
    size /= size.sum()
    sender, own = rng.uniform(0.1, 0.7, n_sources), rng.uniform(0.1, 0.3, n_sources)
    return ch.CoarseHawkes.from_params(size, sender, size, own + sender * size, DECAY)


def answers_cut(path: Path, earliest: float = 1.399e9, latest: float = np.inf, cut: float = 0.8) -> tuple[Split, ch.Graph]:
    """A SNAP log between two Unix times, scaled to [0, 1] and cut; the graph is from before the cut."""
    log = read_log(path, snap_target=True)[0]
    kept = (log["time"] >= earliest) & (log["time"] < latest)
    times, answerer, asker = (log[role][kept] for role in ("time", "sequence", "target"))
    times = (times - times.min()) / np.ptp(times)
    return split_time(ch.Events(times, answerer), cut), ch.Graph(answerer[times < cut], asker[times < cut])
