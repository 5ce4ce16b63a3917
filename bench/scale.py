"""A synthetic log the size of StackOverflow's, and the fits with a memory target.

Memory is measured in a process of its own. The log is written to a temporary folder.
"""

from __future__ import annotations

import multiprocessing
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

import cohawkes as ch
import common
from cohawkes import datasets, evaluation
from common import Row, best_time, duration, timed

USERS = 2_500_000


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def stackoverflow() -> Iterator[Row]:
    from hawkes import univariate as hawkes_rs

    answerer, asker, time = common.synthetic_answers(USERS)
    long, end = common.long_sequence(len(time))
    peer = best_time(
        lambda: hawkes_rs.negative_log_likelihood(hawkes_rs.Parameters(1.0, 0.6, 1.5), long, end)
    )
    events, building = timed(lambda: ch.Events(time, answerer))
    model, fitting = timed(lambda: ch.Harmless().fit(events, (answerer, asker)))
    print(f"{events}\n{model.summary()}\n")
    yield {
        "step": "one pass of hawkes-rs",
        "time": duration(peer),
        "peer passes": "1",
        "peak memory": "",
    }
    for step, seconds in (
        ("Events", building),
        ("Harmless with the graph", fitting),
        ("both", building + fitting),
    ):
        yield {
            "step": step,
            "time": duration(seconds),
            "peer passes": f"{seconds / peer:.0f}",
            "peak memory": "",
        }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "synthetic-a2q.txt")
        common.write_snap(path, answerer, asker, time)
        code = "import sys, common; from cohawkes.cli import main; main(sys.argv[1:]); print(common.peak_memory())"
        command = [sys.executable, "-c", code, "fit", path, "-o", Path(folder, "model")]
        output, seconds = timed(lambda: subprocess.check_output(command, cwd=Path(__file__).parent))
    yield {
        "step": "cohawkes fit, from text",
        "time": duration(seconds),
        "peer passes": f"{seconds / peer:.0f}",
        "peak memory": f"{float(output.split()[-1]) / 1e9:.2f} GB",
    }


def batches() -> Iterator[Row]:
    answerer, asker, time = common.synthetic_answers(USERS // 10)
    split = evaluation.split_time(ch.Events(time, answerer))
    graph = ch.Graph(answerer[time < split.since], asker[time < split.since])
    for adaptation in ("bayes", "none", "maml", "fomaml", "reptile"):
        row: Row = {"adaptation": adaptation}
        for name, size in (("mini-batch", "auto"), ("full batch", None)):
            model, seconds = timed(
                lambda size=size, rule=adaptation: ch.Harmless(
                    adaptation=rule, batch_size=size
                ).fit(split.train, graph)
            )
            row |= {f"{name} score": split.score(model), f"{name} time": duration(seconds)}
        yield row


def many_sources() -> Row:
    events = common.coarse_model(40_000).simulate(250, 1750, random_state=0)
    model, seconds = timed(lambda: ch.CoarseHawkes().fit(events))
    return _memory_row("coarse, learned decay, 40,000 sources", events, model, seconds)


def vanilla() -> Row:
    events = common.cascades(1000, 2e5)
    fit = timed(lambda: ch.Hawkes(common.DECAY).fit(events))
    return _memory_row("vanilla, 1,000 sources", events, *fit)


def mean_field() -> Row:
    data = datasets.make_communities(13_434, mean_degree=2.9, random_state=0)
    model = ch.Harmless(4, adaptation="maml", inference="mean-field", coupling="shared")
    return _memory_row(
        "stochastic mean-field, 13,434 subjects",
        data.events,
        *timed(lambda: model.fit(data.events, data.graph)),
    )


def _memory_row(name: str, events: ch.Events, model: Any, seconds: float) -> Row:
    sizes = {
        "events": f"{events.n_events:,}",
        "time": duration(seconds),
        "converged": model.converged_,
    }
    return {"fit": name, **sizes, "peak memory": f"{common.peak_memory() / 1e6:.0f} MB"}


def memory() -> Iterator[Row]:
    return map(in_own_process, (many_sources, vanilla, mean_field))


def interrupts() -> Iterator[Row]:
    """The longest wait for Ctrl-C at that size, from timer signals that arrive every 20 ms."""
    answerer, asker, time = common.synthetic_answers(USERS)
    events, spread = ch.Events(time, answerer), common.cascades(1000, 2e5)
    model = ch.Harmless()
    for name, job in {
        "Events": lambda: ch.Events(time, answerer),
        "Harmless with the graph": lambda: model.fit(events, (answerer, asker)),
        "its score": lambda: model.log_likelihood(events),
        "vanilla, M=1,000": lambda: ch.Hawkes().fit(spread),
    }.items():
        heard = [perf_counter()]
        signal.signal(signal.SIGALRM, lambda *_, heard=heard: heard.append(perf_counter()))
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        job()
        signal.setitimer(signal.ITIMER_REAL, 0)
        yield {"step": name, "longest wait": duration(np.diff([*heard, perf_counter()]).max())}


if __name__ == "__main__":
    common.run_tables(__doc__, stackoverflow, batches, memory, interrupts)
