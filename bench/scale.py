"""A synthetic log the size of StackOverflow's, and the fits with a memory target.

Memory is measured in a process of its own. The log is written to a temporary folder.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

import cohawkes as ch
import common
from cohawkes import backend, datasets, evaluation
from common import Row, best_time, duration, timed

USERS = 2_500_000


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def peer_pass(n_events: int) -> float:
    """The time that hawkes-rs takes for the log-likelihood of so many events."""
    from hawkes import univariate as hawkes_rs

    long, end = common.long_sequence(n_events)
    return best_time(
        lambda: hawkes_rs.negative_log_likelihood(hawkes_rs.Parameters(1.0, 0.6, 1.5), long, end)
    )


def three_kinds(n_users: int) -> tuple[Any, Any, tuple[Any, Any]]:
    """(time, user, edges): plain subjects on [0, 1], with a planted graph of degree 13."""
    rng = np.random.default_rng(0)
    kind = np.arange(n_users) % 3
    table = np.array([[0.8, 0.5, 20], [2, 0.5, 200], [5, 0.5, 50]])[kind]
    table[:, 0] *= rng.lognormal(0, 0.8, n_users)
    blank = backend.Sequences(np.empty(0), np.zeros(n_users + 1, int), 0.0, 0.0)
    time, offsets = backend.simulate_future(
        blank, table[:, None], np.zeros((n_users, 1)), 1.0, 1, 0, 10**8
    )
    tail, head = rng.integers(n_users - 3, size=(2, int(6.5 * n_users)))
    head = np.where(rng.random(len(head)) < 0.8, head - head % 3 + tail % 3, head)
    return time, np.repeat(np.arange(n_users), np.diff(offsets)), (tail, head)


def with_parts(n_users: int) -> tuple[Any, Any, Any]:
    """(days, user, target): users fade after joining, keep daily hours, and answer messages."""
    rng, found = np.random.default_rng(0), []
    user = np.repeat(np.arange(n_users), 1 + rng.poisson(rng.gamma(1, 3.2, n_users)))
    age = np.where(
        rng.random(len(user)) < 0.5, rng.exponential(30, len(user)), rng.uniform(0, 1000, len(user))
    )
    time = (
        np.floor(rng.uniform(0, 700, n_users)[user] + age)
        + 0.5
        + rng.vonmises(0, 1.5, len(user)) / (2 * np.pi)
    )
    while len(user):
        user, time = user[time < 1000], time[time < 1000]
        target = rng.integers(n_users, size=len(user))
        found.append((time, user, target))
        again, answer = rng.random((2, len(user))) < [[0.3], [0.2]]
        user = np.r_[user[again], target[answer]]
        time = np.r_[time[again], time[answer]] + rng.exponential(0.02, len(user))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def stackoverflow() -> Iterator[Row]:
    """Default fits with a graph, from columns, and the command on the first log's text."""

    def row(name: str, fit: Callable[[], ch.Harmless], n_events: int) -> Row:
        model, seconds = timed(fit)
        passes = f"{seconds / peer_pass(n_events):.0f}"
        return {
            "log": name,
            "events": f"{n_events:,}",
            "time": duration(seconds),
            "peer passes": passes,
            "parts": ", ".join(model.parts_),
        }

    time, user, edges = three_kinds(USERS)
    yield row("three kinds", lambda: ch.Harmless().fit(ch.Events(time, user), edges), len(time))
    time, user, target = with_parts(USERS)
    fit = lambda: ch.Harmless().fit(
        ch.Events(time, user, target=target, unit="days"), (user, target)
    )
    yield row("cycles, ageing and replies", fit, len(time))
    user, target, time = common.synthetic_answers(USERS)
    yield row(
        "answers", lambda: ch.Harmless().fit(ch.Events(time, user), (user, target)), len(time)
    )


def command() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "synthetic-a2q.txt")
        common.write_snap(path, *common.synthetic_answers(USERS))
        code = "import sys, common; from cohawkes.cli import main; main(sys.argv[1:]); print(common.peak_memory())"
        words = [sys.executable, "-c", code, "fit", path, "-o", Path(folder, "model")]
        output, seconds = timed(lambda: subprocess.check_output(words, cwd=Path(__file__).parent))
    yield {
        "cohawkes fit, from text": duration(seconds),
        "peak memory": f"{float(output.split()[-1]) / 1e9:.2f} GB",
    }


def prediction() -> Iterator[Row]:
    """In peer passes, with default models. Forecasts look a tenth of the log's span ahead."""
    logs = {"200,000 of three kinds": ch.Events(*three_kinds(200_000)[:2])}
    if folder := os.environ.get("COHAWKES_DATA"):
        logs["MathOverflow"] = ch.read_events(Path(folder, common.ANSWERS))
    for name, events in logs.items():
        model, peer = ch.Harmless().fit(events), peer_pass(events.n_events)
        horizon = (events.end.max() - events.start.min()) / 10
        calls = {
            "score": (),
            "forecast": (horizon,),
            "event_probability": (horizon,),
            "event_scores": (),
            "ks_test": (),
        }
        seconds = {
            call: best_time(partial(getattr(model, call), events, *more), repeats=2)
            for call, more in calls.items()
        }
        yield {"log": name, "parts": len(model.parts_)} | {
            call: f"{time / peer:.0f}" for call, time in seconds.items()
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
                    adaptation=rule, batch_size=size, parts=()
                ).fit(split.train, graph)
            )
            row |= {f"{name} score": split.score(model), f"{name} time": duration(seconds)}
        yield row


def many_sources() -> Row:
    events = common.coarse_model(40_000).simulate(250, 1750, random_state=0)
    model, seconds = timed(lambda: ch.CoarseHawkes(parts=()).fit(events))
    return _memory_row("coarse, learned decay, 40,000 sources", events, model, seconds)


def vanilla() -> Row:
    events = common.cascades(1000, 2e5)
    fit = timed(lambda: ch.Hawkes(common.DECAY, parts=()).fit(events))
    return _memory_row("vanilla, 1,000 sources", events, *fit)


def mean_field() -> Row:
    data = datasets.make_communities(13_434, mean_degree=2.9, random_state=0)
    model = ch.Harmless(4, adaptation="maml", inference="mean-field", coupling="shared", parts=())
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
        "vanilla, M=1,000": lambda: ch.Hawkes(parts=()).fit(spread),
    }.items():
        heard = [perf_counter()]
        signal.signal(signal.SIGALRM, lambda *_, heard=heard: heard.append(perf_counter()))
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        job()
        signal.setitimer(signal.ITIMER_REAL, 0)
        yield {"step": name, "longest wait": duration(np.diff([*heard, perf_counter()]).max())}


if __name__ == "__main__":
    common.run_tables(__doc__, stackoverflow, command, prediction, batches, memory, interrupts)
