"""Every public operation, for every model and interface, at small, usual and ten times usual size.

A model is the default one unless its name says parts=().
Memory is the peak above the process's size before the call (Linux). It is compared only where the
usual size takes 10 MB or more.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import cohawkes as ch
import common
import kernels
from cohawkes import baselines, datasets
from common import Jobs, Row, best_time, duration, timed

SIZES = {"small": 1_000, "usual": 300_000, "10x": 3_000_000}
SCRATCH = tempfile.TemporaryDirectory()


def over_sizes(make_jobs: Callable[[int], Jobs]) -> Iterator[Row]:
    """`make_jobs` takes a number of events."""
    found: dict[str, list[tuple[float, float]]] = {}
    for size in SIZES.values():
        for name, job in make_jobs(size):
            seconds, memory = common.time_and_memory(job)
            if seconds < 1:
                seconds = min(seconds, best_time(job, budget=0.1, repeats=2))
            found.setdefault(name, []).append((seconds, memory))
    for name, results in found.items():
        seconds, memory = np.array(results).T
        yield {
            "operation": name,
            **dict(zip(SIZES, map(duration, seconds), strict=True)),
            "time growth": f"{seconds[2] / seconds[1]:.1f}x",
            "memory at 10x": f"{memory[2] / 1e6:.0f} MB",
            "memory growth": f"{memory[2] / memory[1]:.1f}x" if memory[1] > 1e7 else "",
        }


def subjects(n_events: int) -> datasets.Synthetic:
    return datasets.make_communities(n_events // 7, random_state=0)


def spreads(n_events: int, step: float | None = None) -> ch.Events:
    """Cascades of about 200 events over 20 sources."""
    return common.coarse_model(20).simulate(80, n_events // 200, step=step, random_state=0)


def write_log(events: ch.Events, name: str) -> Path:
    path = Path(SCRATCH.name, name)
    table = events.to_frame().sample(frac=1, random_state=0)
    table.to_parquet(path) if path.suffix == ".parquet" else table.to_csv(path, index=False)
    return path


def data_jobs(size: int) -> Jobs:
    data = subjects(size)
    table, edges = data.events.to_frame().sample(frac=1, random_state=0), data.graph.to_frame()
    names, dates = "user" + table["sequence"].astype(str), (table["time"] * 1e6).astype("M8[s]")
    yield "Events, numbers", lambda: ch.Events(table["time"], table["sequence"]).packed
    yield "Events, text and datetimes", lambda: ch.Events(dates, names).packed
    yield "Graph", lambda: ch.Graph(edges["source"], edges["target"]).outgoing
    yield "until", lambda: data.events.until(8)
    yield "hold_out_last", data.events.hold_out_last
    for name, events in (
        ("numbers.csv", data.events),
        ("numbers.parquet", data.events),
        ("datetimes.csv", ch.Events(dates, names)),
    ):
        yield f"read_events, {name}", partial(ch.read_events, write_log(events, name))


def model_jobs(name: str, model: Any, events: ch.Events, graph: Any = None) -> Jobs:
    path, end = Path(SCRATCH.name, "model"), events.end[0]
    jobs = {
        "fit": lambda: model.fit_any(events, graph),
        "score": lambda: model.log_likelihood(events, since=0.8 * end),
        "forecast": lambda: model.forecast(events, 1),
        "next event": lambda: model.next_event_quantiles(events),
        "simulate": lambda: model.simulate(end, events.n_sequences, random_state=0),
        "KS test": lambda: model.ks_test(events),
        "event scores": lambda: model.event_scores(events),
        "intensity": lambda: model.intensity(events, 10),
        "save": lambda: model.save(path),
        "load": lambda: ch.load(path),
    }
    return ((f"{name}: {operation}", job) for operation, job in jobs.items())


def subject_jobs(size: int) -> Jobs:
    events, graph, *_ = subjects(size)
    for model in (
        ch.Hawkes(),
        ch.Harmless(4),
        ch.Hawkes(parts=()),
        ch.Harmless(4, parts=()),
        ch.Harmless(4, adaptation="maml", parts=()),
    ):
        yield from model_jobs(repr(model), model, events, graph)
    yield from model_jobs("GammaPoisson()", baselines.GammaPoisson(), events)
    for model in (
        ch.Hawkes(n_timescales=4, parts=()),
        ch.Harmless(4, n_timescales=4, parts=()),
        *(ch.Harmless(4, adaptation=rule, parts=()) for rule in ("none", "fomaml", "reptile")),
        *(kind() for kind in baselines.MODELS[:-1]),
    ):
        yield f"{model!r}: fit", partial(model.fit_any, events, graph)


def cascade_jobs(size: int) -> Jobs:
    for step, time in ((None, "continuous"), (1, "in bins")):
        events = spreads(size, step)
        for model in (
            ch.Hawkes(),
            ch.CoarseHawkes(),
            ch.Hawkes(parts=()),
            ch.CoarseHawkes(parts=()),
        ):
            yield from model_jobs(f"{model!r}, {time}", model, events)
        yield f"{model!r}, {time}: 10 replicates", partial(model.bootstrap, events, 10)


def command_jobs(size: int) -> Jobs:
    def command(*words: Any) -> Callable[[], Any]:
        line = [sys.executable, "-m", "cohawkes", *map(str, words)]
        return lambda: subprocess.run(line, check=True, capture_output=True, cwd=SCRATCH.name)

    for name, events in (("subjects", subjects(size).events), ("cascades", spreads(size))):
        log, out = write_log(events, f"{name}.csv"), ("-o", "out")
        saved, window = ("--load", "model"), ("--end", events.end[0])
        yield f"fit, {name}", command("fit", log, "-o", "model")
        yield f"evaluate, {name}", command("evaluate", log)
        yield f"forecast, {name}", command("forecast", log, *saved, "--horizon", 1, *out)
        yield f"report, {name}", command("report", log, *saved, *out)
        count = ("--sequences", events.n_sequences)
        yield f"simulate, {name}", command("simulate", "model", *window, *count, *out)


def backend() -> Iterator[Row]:
    return over_sizes(kernels.jobs)


def data() -> Iterator[Row]:
    return over_sizes(data_jobs)


def subject_models() -> Iterator[Row]:
    return over_sizes(subject_jobs)


def cascade_models() -> Iterator[Row]:
    return over_sizes(cascade_jobs)


def commands() -> Iterator[Row]:
    """Each runs in its own process, whose memory is not measured here."""
    for row in over_sizes(command_jobs):
        yield {name: cell for name, cell in row.items() if "memory" not in name}


def awkward() -> Iterator[Row]:
    rng, (usual, graph, *_) = np.random.default_rng(0), subjects(700_000)
    rows, edges = usual.to_frame(), graph.to_frame()
    long, end = common.long_sequence(len(rows))
    hub = np.r_[edges["source"], np.zeros(100_000, int)], np.r_[edges["target"], usual.sequences]
    lone = ch.Events(rng.uniform(0, 10, 10**6), np.arange(10**6), start=0)
    giant = ch.Events(
        np.r_[rows["time"], long * 10 / end], np.r_[rows["sequence"], np.full(len(long), -1)]
    )
    tied = ch.Events(rows["time"].round(), rows["sequence"])
    for name, events, links, count in (
        ("usual: 100,000 sequences and a graph", usual, graph, 3),
        ("a million one-event sequences", lone, None, 3),
        ("one sequence holds half the events", giant, graph, 3),
        ("a hub with 100,000 edges", usual, hub, 3),
        ("20 identities", usual, graph, 20),
        ("heavy ties", tied, graph, 3),
    ):
        model = ch.Harmless(count)
        jobs = {
            "Hawkes fit": partial(ch.Hawkes().fit, events),
            "Harmless fit": partial(model.fit, events, links),
            "score": partial(model.log_likelihood, events),
            "forecast": partial(model.forecast, events, 1),
            "KS test": partial(model.ks_test, events),
        }
        times = {operation: duration(timed(job)[1]) for operation, job in jobs.items()}
        yield {"shape": name, **times, "converged": model.converged_}


def imports() -> Iterator[Row]:
    for statement in (
        "import numpy",
        "import cohawkes.backend",
        "import pandas",
        "from cohawkes import Events, Harmless, Hawkes",
    ):
        yield {"statement": statement, "time": duration(common.import_time(statement))}


if __name__ == "__main__":
    common.run_tables(
        __doc__, backend, data, subject_models, cascade_models, commands, awkward, imports
    )
