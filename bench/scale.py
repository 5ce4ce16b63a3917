"""A synthetic log the size of StackOverflow's, a coarse fit of 40,000 sources, and thread scaling.

Memory is measured in a process of its own. The log is written to a temporary folder.
"""

from __future__ import annotations

import multiprocessing
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cohawkes as ch
import common
from cohawkes import backend, datasets, evaluation
from cohawkes.data.cascades import pack_cascades
from cohawkes.inference.adaptation import Bayes
from common import best_time, duration, timed

Row = dict[str, Any]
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
    return map(in_own_process, (many_sources, mean_field))


def threads() -> Iterator[Row]:
    counts = sorted({1, 2, backend.get_num_threads()})
    long, end = common.long_sequence(1e7)
    one = backend.Sequences(long, None, 0.0, end)
    times, offsets, window = common.short_sequences(1_000_000)
    many = backend.Sequences(times, offsets, 0.0, window)
    some, theta = many.take(np.arange(100_000)), np.log([[0.2, 0.3, 1], [0.4, 0.6, 2], [1, 0.2, 4]])
    points, factor = Bayes.of(None, 64).points, np.tile(0.5 * np.eye(3), (3, 1, 1))
    truth = common.coarse_model(1000)
    events = truth.simulate(2e6, random_state=0)
    coarse = backend.CascadeLikelihood(pack_cascades(events, events.sources, "all"), 1.5)
    dense = common.cascades(100, 1e6)
    vanilla = backend.CascadeLikelihood(pack_cascades(dense, dense.sources, "all"), 1.5)
    graph = ch.Graph(*common.synthetic_answers(1_000_000)[:2])
    shares = np.random.default_rng(0).dirichlet(np.ones(3), len(graph.nodes))
    state = (shares, shares, np.eye(3) * 1e-5 + 1e-6, np.tile(shares.sum(axis=0), (2, 1)))
    kernels = {
        "Hessian, one sequence of 1e7": lambda: backend.hessian(one, 1.0, 0.6, 1.5),
        "Hessian, 1e6 short sequences": lambda: backend.hessian(many, 0.4, 0.6, 1.5),
        "MAML, 100,000 sequences": lambda: backend.adapt(some, theta),
        "Bayesian adaptation, 100,000 sequences": lambda: backend.posterior(
            some, theta, factor, points, 32, stable=True
        ),
        "blockmodel sweep, 6e6 edges": lambda: backend.collapsed_sweep(
            graph.outgoing, None, *state, 0.1, True
        ),
        "coarse gradient, one cascade of 5e6": lambda: coarse.gradient(
            truth.process_.parameters.factors
        ),
        "vanilla solve, M=100, 1e6 events": lambda: vanilla.solve_vanilla(
            np.zeros(100), np.zeros((100, 100))
        ),
    }
    for name, kernel in kernels.items():
        seconds = {}
        for count in counts:
            backend.set_num_threads(count)
            seconds[count] = best_time(kernel)
        yield {
            "kernel": name,
            "1 thread": duration(seconds[1]),
            **{f"{n} threads": f"{seconds[1] / seconds[n]:.2f}x" for n in counts[1:]},
        }


if __name__ == "__main__":
    common.run_tables(__doc__, stackoverflow, batches, memory, threads)
