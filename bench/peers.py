"""cohawkes beside the fastest correct peer for each job, on one thread. Needs the 'bench' extra.

Our fits are of the peers' model (parts=()) and start from plain columns, so they include building
Events. A peer's fit counts once it is within 0.1 nats of the optimum, at the loosest SciPy
tolerance that gets there.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = os.environ[
    "RAYON_NUM_THREADS"
] = "1"

import hawkes_engine
import hawkesbook
import numba
import numpy as np
from hawkes import univariate as hawkes_rs
from intensify._libintensify import likelihood as intensify
from scipy.optimize import minimize

import cohawkes as ch
import common
from cohawkes import backend, datasets
from cohawkes.harmless.em import EM, Mixture
from cohawkes.harmless.network import Network
from cohawkes.harmless.recipe import Recipe
from common import BRANCHING, DECAY, Row, best_time, duration, timed


def row(job: str, peer: str, theirs: float, ours: float, target: float) -> Row:
    times = {"its time": duration(theirs), "cohawkes": duration(ours)}
    return {
        "job": job,
        "peer": peer,
        **times,
        "ratio": f"{theirs / ours:.2f}x",
        "target": f"{target:.3g}x",
    }


def scipy_fit(make_loss: Callable[[], Any], start: Any, optimum: float) -> float:
    """The time of L-BFGS-B on a peer's loss, set-up included."""
    for ftol in (2.2e-9, 1e-10, 1e-11, 1e-13):

        def fit(ftol: float = ftol) -> Any:
            options = {"ftol": ftol, "gtol": 0, "maxiter": 5000}
            return minimize(
                make_loss(),
                start,
                jac=True,
                method="L-BFGS-B",
                bounds=[(1e-8, None)] * len(start),
                options=options,
            )

        found, seconds = timed(fit)
        if -found.fun >= optimum - 0.1:
            assert -found.fun < optimum + 0.1, "the peer found a better optimum"
            return min(seconds, timed(fit)[1])
    raise AssertionError("the peer did not reach the optimum")


@numba.njit
def hawkesbook_loop(times: Any, offsets: Any, end: float, theta: Any) -> float:
    total = 0.0
    for i in range(len(offsets) - 1):
        if offsets[i + 1] > offsets[i]:
            total += hawkesbook.exp_log_likelihood(times[offsets[i] : offsets[i + 1]], end, theta)
        else:
            total -= theta[0] * end
    return total


def univariate() -> Iterator[Row]:
    long, end = common.long_sequence(1e6)
    theirs = lambda: intensify.uni_exp_neg_ll_with_grad(long, end, 1.0, BRANCHING, DECAY)
    ours = lambda: backend.gradient(long, 1.0, BRANCHING, DECAY, None, 0.0, end)
    assert np.isclose(-theirs()[0], ours()[0], rtol=1e-9)
    yield row(
        "value and gradient, one sequence of 1e6",
        "intensify",
        best_time(theirs),
        best_time(ours),
        20,
    )

    short, offsets, window = common.short_sequences(100_000)
    theta = np.array([0.4, BRANCHING * DECAY, DECAY])
    theirs = lambda: hawkesbook_loop(short, offsets, window, theta)
    ours = lambda: backend.log_likelihood(short, 0.4, BRANCHING, DECAY, offsets, 0.0, window)
    assert np.isclose(theirs(), ours(), rtol=1e-9)
    yield row(
        "value, 100,000 sequences of about 8", "hawkesbook", best_time(theirs), best_time(ours), 8
    )

    ours = lambda: ch.Hawkes(parts=()).fit(ch.Events(long, start=0, end=end))
    loss = lambda x: intensify.uni_exp_neg_ll_with_grad(long, end, *x)
    seconds = scipy_fit(
        lambda: loss, [len(long) / end / 2, 0.5, 1.0], ours().report_.log_likelihood
    )
    yield row("fit with decay, one sequence of 1e6", "intensify", seconds, best_time(ours), 15)

    # Joined with long gaps, the sequences are independent; the gaps' own terms are then taken out.
    sequence, gap = np.repeat(np.arange(100_000), np.diff(offsets)), 200.0
    sequence = np.unique(sequence, return_inverse=True)[1]  # columns cannot hold empty sequences
    count = sequence[-1] + 1
    joined, span = short + sequence * (window + gap), count * (window + gap)

    def joined_loss(x: Any) -> tuple[float, Any]:
        value, slope = hawkes_rs.negative_log_likelihood_and_gradient(
            hawkes_rs.Parameters(*x), joined, span
        )
        idle, late = count * gap, np.exp(-x[2] * (window - short))
        correction = np.array([idle, late.sum(), -x[1] * late @ (window - short)])
        return value - x[0] * idle - x[1] * correction[1], np.array(slope) - correction

    ours = lambda: ch.Hawkes(parts=()).fit(ch.Events(short, sequence, start=0, end=window))
    seconds = scipy_fit(lambda: joined_loss, [0.4, 0.5, 1.0], ours().report_.log_likelihood)
    yield row("fit with decay, 100,000 short", "hawkes-rs", seconds, best_time(ours), 15)


def joined_by_source(events: ch.Events) -> tuple[list[Any], float]:
    """The peer takes one realisation, so cascades are laid end to end with gaps."""
    stride = events.end[0] + (50 if events.n_sequences > 1 else 0)
    times = events.time + stride * np.repeat(np.arange(events.n_sequences), events.lengths)
    return [
        times[events.source == v] for v in range(len(events.sources))
    ], stride * events.n_sequences


def vanilla_peer(events: ch.Events, optimum: float) -> float:
    (by_source, span), m = joined_by_source(events), len(events.sources)
    late = np.bincount(events.source, np.exp(-DECAY * (events.end[0] - events.time)), m)
    in_gaps = np.r_[np.full(m, span - events.end.sum()), np.tile(late, m)] * (
        events.n_sequences > 1
    )

    def make_loss() -> Any:
        model, slope = intensify.MvExpRecursiveLogLik(by_source, span, DECAY), np.zeros(m + m * m)
        return lambda x: (model.loss_and_grad(x, slope) - x @ in_gaps, slope - in_gaps)

    return scipy_fit(
        make_loss,
        np.r_[np.full(m, events.n_events / m / events.end.sum() / 2), np.full(m * m, 0.5 / m)],
        optimum,
    )


def from_columns(model: Any, events: ch.Events) -> Callable[[], Any]:
    sequence = np.repeat(events.sequences, events.lengths) if events.n_sequences > 1 else None
    return lambda: model.fit(ch.Events(events.time, sequence, events.source, 0, events.end[0]))


def cascade() -> Iterator[Row]:
    for name, shape, target in (
        ("M=10, 1e6 events", (10, 1e6), 10),
        ("M=100, 2e5 events", (100, 2e5), 12),
        ("2,000 cascades of 50, M=100", (100, 1e5, 2000), 12),
    ):
        events = common.cascades(*shape)
        ours = from_columns(ch.Hawkes(DECAY, parts=()), events)
        seconds = vanilla_peer(events, ours().report_.log_likelihood)
        yield row(f"vanilla fit, {name}", "intensify", seconds, best_time(ours), target)
        if shape == (100, 2e5):
            coarse = best_time(from_columns(ch.CoarseHawkes(1, DECAY, parts=()), events))
            yield row(f"coarse fit, {name}", "intensify, vanilla", seconds, coarse, 25)
    events = common.cascades(1000, 2e5)
    by_source, span = joined_by_source(events)
    seconds = timed(lambda: intensify.MvExpRecursiveLogLik(by_source, span, DECAY))[1]
    yield row(
        "vanilla fit, M=1,000, 2e5 events",
        "intensify, set-up alone",
        seconds,
        best_time(from_columns(ch.Hawkes(DECAY, parts=()), events)),
        15,
    )


def simulation() -> Iterator[Row]:
    end, parameters = 1e6 * (1 - BRANCHING), hawkes_rs.Parameters(1.0, BRANCHING, DECAY)
    model = ch.Hawkes.from_params(1.0, BRANCHING, DECAY)
    theirs = best_time(lambda: hawkes_rs.simulate(parameters, end, 1))
    yield row(
        "simulate 1e6, univariate",
        "hawkes-rs",
        theirs,
        best_time(lambda: model.simulate(end, random_state=1)),
        5,
    )
    baseline, matrix = np.full(100, 0.1), common.random_matrix(100)
    model = ch.Hawkes.from_params(baseline, matrix, DECAY)
    theirs = best_time(
        lambda: hawkes_engine.simulate(
            baseline, matrix.T, np.full((100, 100), DECAY), 4e4, method="cluster", seed=1
        )
    )
    yield row(
        "simulate 1e6, M=100",
        "hawkes-engine",
        theirs,
        best_time(lambda: model.simulate(4e4, random_state=1)),
        12,
    )


def importing() -> Iterator[Row]:
    theirs, ours = (common.import_time(f"import {name}") for name in ("numpy", "cohawkes.backend"))
    yield row("import cohawkes.backend", "import numpy", theirs, ours, 1 / 1.5)


def maml_iteration() -> Iterator[Row]:
    """E and M steps with 3 identities, on the MathOverflow subset if COHAWKES_DATA holds it."""
    if not (path := Path(os.environ.get("COHAWKES_DATA", ""), common.ANSWERS)).exists():
        return
    events, graph = datasets.load_mathoverflow(path)
    events = events.hold_out_last()[0]
    fitted = ch.Harmless(adaptation="maml", parts=()).fit(events, graph).process_
    communities, identities = fitted.communities, fitted.identities
    em = EM(events.packed, fitted.adaptation, identities.mean.mean(axis=0), 3, 0.5)
    network = Network(
        Recipe(lambda _: fitted.adaptation, None, 1, 3, n_communities=3), events, graph
    )
    network.start(*np.random.default_rng(0).spawn(2), None)
    batch = em.batch(np.arange(events.n_sequences))

    def iteration() -> None:
        step = em.evaluate(Mixture(identities, communities.table), batch, network.weights())
        network.sweep(step, 1, 0.0)

    long, end = common.long_sequence(events.n_events)
    peer = best_time(lambda: intensify.uni_exp_neg_ll_with_grad(long, end, 1.0, BRANCHING, DECAY))
    yield row("one MAML iteration", "intensify, 15 gradients", 15 * peer, best_time(iteration), 1)


def agreement_with_tick() -> Iterator[Row]:
    """tick reports minus the log-likelihood per event, against a unit Poisson process, transposed."""
    from tick.hawkes import ModelHawkesExpKernLogLik

    events, baseline, matrix = (
        common.cascades(5, 5000),
        np.linspace(0.05, 0.2, 5),
        common.random_matrix(5, seed=1),
    )
    by_source, end = joined_by_source(events)
    peer = ModelHawkesExpKernLogLik(DECAY).fit(by_source, end)
    theirs = -peer.loss(np.r_[baseline, matrix.T.ravel()]) * events.n_events - 5 * end
    ours = ch.Hawkes.from_params(baseline, matrix, DECAY).log_likelihood(events)
    yield {
        "tick": f"{theirs:.10f}",
        "cohawkes": f"{ours:.10f}",
        "relative difference": f"{abs(theirs / ours - 1):.1e}",
    }


if __name__ == "__main__":
    common.run_tables(
        __doc__, univariate, cascade, simulation, importing, maml_iteration, agreement_with_tick
    )
