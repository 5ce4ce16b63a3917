"""Microbenchmarks of the plain models' kernels in cohawkes.backend: on one thread, and on more.

Set COHAWKES_INSTRUCTION_SET to time another build.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

import common
from cohawkes import backend, datasets
from cohawkes.cascades.axis import Axis
from cohawkes.harmless.adaptation import Bayes
from common import Jobs, Row, best_time

THETA = np.log([[0.2, 0.3, 1], [0.4, 0.6, 2], [1, 0.2, 4]])


def univariate_jobs(n_events: int) -> Jobs:
    long, end = common.long_sequence(n_events)
    times, offsets, window = common.short_sequences(n_events // 8)
    one, many = backend.Sequences(long, None, 0, end), backend.Sequences(times, offsets, 0, window)
    yield "recursion, one sequence", lambda: backend.recursion(long, 1.5)
    for shape, sequences in (("one sequence", one), ("short sequences", many)):
        for kernel in (backend.log_likelihood, backend.gradient, backend.hessian):
            yield f"{kernel.__name__}, {shape}", partial(kernel, sequences, 0.7, 0.6, 1.5)
    yield "gradient, 4 time scales", lambda: backend.gradient(one, 1, [0.15] * 4, [0.1, 1, 10, 99])
    for rule in ("none", "maml", "fomaml", "reptile"):
        yield f"adapt, {rule}, 3 identities", partial(backend.adapt, many, THETA, rule)
    prior = THETA, np.tile(0.5 * np.eye(3), (3, 1, 1)), Bayes.of(None, 64).points
    yield "posterior, 3 identities", lambda: backend.posterior(many, *prior, 32, stable=True)
    known = many, np.exp(THETA)[None], np.zeros((1, 3))
    yield "event_terms, 3 particles", lambda: backend.event_terms(*known)
    yield "forecast, 100 paths", lambda: backend.forecast(*known, 1, [0.05, 0.95], 100, 0, 10**7)
    yield "simulate, short sequences", lambda: common.short_sequences(n_events // 8)


def graph_jobs(n_edges: int) -> Jobs:
    graph = datasets.make_communities(n_edges // 6, [(0, 0, 1)] * 3, random_state=0).graph
    shares = np.random.default_rng(0).dirichlet(np.ones(3), len(graph.nodes))
    state = shares, shares, np.eye(3) * 1e-5 + 1e-6, np.tile(shares.sum(axis=0), (2, 1))
    links = graph.outgoing
    yield (
        "collapsed_sweep, per edge",
        lambda: backend.collapsed_sweep(links, None, *state, 0.1, True),
    )


def cascade_jobs(n_events: int) -> Jobs:
    truth = common.coarse_model(100)
    events = truth.simulate(0.4 * n_events, random_state=0)
    packed = Axis(events).pack(truth.sources_, "all")
    fixed, factors = backend.CascadeLikelihood(packed, 1.5), truth.process_.parameters.factors
    free = partial(backend.CascadeLikelihood, packed, 1.5, kernel_gradient=True)
    yield "coarse value, one cascade", lambda: fixed.value(factors)
    yield "coarse gradient", lambda: fixed.gradient(factors)
    yield "coarse gradient with a new decay", lambda: free().gradient(factors)
    matrix, blank = (truth.baseline_, truth.excitation_), (np.zeros(100), np.zeros((100, 100)))
    yield "vanilla gradient, M=100", lambda: backend.vanilla_gradient(fixed, *matrix)
    yield "solve_vanilla, M=100", lambda: fixed.solve_vanilla(*blank)


def jobs(n_events: int) -> Jobs:
    for part in (univariate_jobs, graph_jobs, cascade_jobs):
        yield from part(n_events)


def per_event() -> Iterator[Row]:
    size, most = 4_000_000, backend.get_num_threads()
    counts = sorted({1, 2, most} | {n for n in (4, 8) if n < most})
    for name, job in jobs(size):
        seconds = {}
        for count in counts:
            backend.set_num_threads(count)
            seconds[count] = best_time(job, budget=0.5)
        gains = {f"{n} threads": f"{seconds[1] / seconds[n]:.2f}x" for n in counts[1:]}
        yield {"kernel": name, "ns per event": f"{1e9 * seconds[1] / size:.3g}", **gains}


if __name__ == "__main__":
    common.run_tables(__doc__, per_event)
