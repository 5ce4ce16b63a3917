import itertools

import numpy as np
import pytest

import cohawkes as ch
import oracles
from cohawkes import backend
from cohawkes.cascades.axis import Axis

ROWS = [
    (0, -1, 2.0, 1),
    (0, 2, 0.5, 1),
    (1, 0, 1.0, 1),
    (1, 1.5, 3.0, 0),
    (1, 3, 1.5, 1),
    (2, 1, 1.0, 1),
    (2, 4.25, 0.0, 0),
]
VARIANTS = list(itertools.product([None, 1, 2], [None, "all", "cross"], [None, 0.5], [1, 2]))


def make_case(rank, gate, step, n_scales, start="first"):
    """Ties, gates that switch inside the windows, and a diagonal below sender . receiver."""
    rng = np.random.default_rng(1)
    times, sources, sequence = (
        rng.integers(0, 11, 45) / 2,
        rng.integers(3, size=45),
        rng.integers(3, size=45),
    )
    inactive = ((sources == 1) & (times >= 1.5) & (times < 3)) | (
        (sources == 2) & ((times < 1) | (times > 4))
    )
    sources[inactive] = 0
    exposure = ch.Exposure(*zip(*ROWS, strict=True)) if gate else None
    events = ch.Events(times, sequence, sources, start, {0: 5, 1: 5.5, 2: 7}, step, exposure)
    baseline, decay, shares = (
        rng.uniform(0.2, 0.5, 3),
        np.array([0.8, 3.0])[:n_scales],
        np.array([[1.0], [0.3, 0.7]][n_scales - 1]),
    )
    common = {"shares": shares, "gate": gate or "all"}
    if rank is None:
        matrix = rng.uniform(0.05, 0.3, (3, 3))
        cross, own = matrix - np.diag(matrix.diagonal()), matrix.diagonal()
        model = ch.Hawkes.from_params(baseline, matrix, decay, **common)
    else:
        sender, receiver = rng.uniform(0.2, 0.5, (2, 3, rank))
        cross, own = sender @ receiver.T, np.array([0.1, 0.2, 0.05 if gate == "cross" else -0.03])
        model = ch.CoarseHawkes.from_params(
            baseline, sender, receiver, cross.diagonal() + own, decay, **common
        )
    return (
        events,
        model,
        oracles.Cascade(
            baseline, cross, own, decay, shares, gate or "all", ROWS if gate else None, step
        ),
    )


def each_cascade(events):
    for i, rows in enumerate(map(slice, events.offsets[:-1], events.offsets[1:])):
        yield events.time[rows], events.source[rows], events.start[i], events.end[i]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("start", ["first", 0])
def test_value_matches_numerical_integration(variant, start):
    events, model, oracle = make_case(*variant, start)
    expected = [oracle.log_likelihood(*one, start == "first") for one in each_cascade(events)]
    assert model.log_likelihood(events) == pytest.approx(sum(expected), rel=1e-10)
    assert model.sequence_scores(events).to_numpy() == pytest.approx(expected, rel=1e-10)
    later = sum(
        oracle.log_likelihood(t, v, 2.5, end, False) for t, v, _, end in each_cascade(events)
    )
    assert model.log_likelihood(events, since=2.5) == pytest.approx(later, rel=1e-10)
    grid = np.array([2.0, 3.5, 4.5])
    rates = [
        oracle.rates(t, *one[:2]) / (events.step or 1) for one in each_cascade(events) for t in grid
    ]
    assert model.intensity(events, grid)["intensity"].to_numpy() == pytest.approx(
        np.ravel(rates), abs=1e-12
    )


def check_gradient(cascades, parts, tolerance):
    """`parts` is (baseline, sender, receiver, own, decay, shares)."""
    _, by_factor, *by_kernel = backend.CascadeLikelihood(
        cascades, *parts[4:], kernel_gradient=True
    ).gradient(tuple(parts[:4]))
    for j, found in enumerate([*by_factor, *by_kernel]):

        def value(x, j=j):
            moved = [*parts[:j], x, *parts[j + 1 :]]
            return backend.CascadeLikelihood(cascades, *moved[4:]).value(tuple(moved[:4]))

        if parts[j] is not None:
            assert found.ravel() == pytest.approx(
                oracles.differences(value, parts[j], 1e-6), rel=tolerance, abs=tolerance
            )


@pytest.mark.parametrize("variant", VARIANTS)
def test_gradient_matches_finite_differences(variant):
    events, model, _ = make_case(*variant)
    at = model.process_.parameters
    cascades = Axis(events).pack(events.sources, model.gate, weights=np.array([1.0, 0.5, 2.0]))
    check_gradient(
        cascades, [at.baseline, at.sender + 0.01, at.receiver, at.own, at.decay, at.shares], 1e-6
    )


@pytest.mark.parametrize("variant", [v for v in VARIANTS if v[1] == "cross"])
def test_under_the_cross_gate_an_inactive_source_still_excites_itself(variant):
    given, model, oracle = make_case(*variant)
    events = model.simulate(5, 6, step=given.step, exposure=given.exposure, random_state=0)
    assert ((events.source == 1) & (events.time >= 1.5) & (events.time < 3)).any()
    expected = [oracle.log_likelihood(*one, False) for one in each_cascade(events)]
    assert model.log_likelihood(events) == pytest.approx(sum(expected), rel=1e-10)
    assert model.sequence_scores(events).to_numpy() == pytest.approx(expected, rel=1e-10)
    at = model.process_.parameters
    parts = [at.baseline, at.sender + 0.01, at.receiver, at.own, at.decay, at.shares]
    check_gradient(Axis(events).pack(events.sources, "cross"), parts, 1e-5)


@pytest.mark.parametrize("decay", [1e-4, 1.5])
@pytest.mark.parametrize("rank", [1, 2])
def test_one_long_cascade_is_cut_into_chunks_without_loss(decay, rank):
    rng = np.random.default_rng(0)
    times, source = np.sort(rng.uniform(0, 4000, 160_000).round(2)), rng.integers(2, size=160_000)
    cascades = backend.Cascades(backend.Sequences(times, start=0, end=4000), source, 2)
    # Two sources that each get half of every rate are one univariate process.
    factors = [
        np.full(2, 5.0),
        np.full((2, rank), 0.6 / rank),
        np.full((2, rank), 0.5),
        np.zeros(2),
    ]
    expected = backend.log_likelihood(times, 10, 0.6, decay, start=0, end=4000) - len(
        times
    ) * np.log(2)
    assert backend.CascadeLikelihood(cascades, decay).value(tuple(factors)) == pytest.approx(
        expected, rel=1e-11
    )
    assert cascades.recursion(decay).sum(axis=1) == pytest.approx(
        backend.recursion(times, decay), rel=1e-10
    )
    check_gradient(cascades, [*factors, np.array([decay]), np.ones(1)], 2e-3)


@pytest.mark.parametrize("decay", [1e-4, 1.5, 300.0])
@pytest.mark.parametrize(("n_sources", "digits"), [(3, 9), (3, 1), (11, 9), (27, 9)])
def test_the_vanilla_solver_leaves_no_slope_on_many_events(n_sources, digits, decay):
    """Source 0 is too rare to be in a sample of the rows, and a slow decay makes columns alike."""
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 4000, 90_000)).round(digits)
    source = rng.integers(1, n_sources, len(times))
    source[rng.integers(len(times), size=3)] = 0
    source[1:][(source[:-1] == 2) & (rng.random(len(times) - 1) < 0.3)] = 1
    cascades = backend.Cascades(backend.Sequences(times, start=0, end=4000), source, n_sources)
    likelihood, blank = backend.CascadeLikelihood(cascades, decay), np.zeros((n_sources,) * 2)
    baseline, matrix, value, _, n_steps = likelihood.solve_vanilla(blank[0], blank, tolerance=1e-13)
    exact, by_baseline, by_pair = backend.vanilla_gradient(likelihood, baseline, matrix)[:3]
    assert value == pytest.approx(exact, rel=1e-12) and n_steps < 25
    # Each coordinate's slope over its cost: 0 where it is in use, and nowhere above 0.
    offspring = np.bincount(source, -np.expm1(-decay * (4000 - times)))
    slopes = np.vstack([by_baseline / 4000, by_pair / offspring[:, None]])
    assert slopes.max() < 1e-4 and slopes[np.vstack([baseline, matrix]) > 0].min() > -1e-4


def test_vanilla_gradient_is_by_pair():
    events, model, _ = make_case(None, "cross", None, 1)
    likelihood = backend.CascadeLikelihood(Axis(events).pack(events.sources, "cross"), 0.8)
    expected = oracles.differences(
        lambda x: likelihood.value(backend.vanilla_factors(model.baseline_, x)), model.excitation_
    )
    assert backend.vanilla_gradient(likelihood, model.baseline_, model.excitation_)[
        2
    ].ravel() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("variant", [v for v in VARIANTS if v[0] != 1 and v[3] == 2])
def test_simulated_futures_agree_with_the_exact_forecast(variant):
    events, model, _ = make_case(*variant)
    past, n = events.until(2.0), 20_000
    paths = model.simulate_future(past, 3.0, n_paths=n, random_state=0)
    means = paths.groupby(["sequence", "source"]).size().to_numpy() / n
    assert means == pytest.approx(
        model.forecast(past, 3.0, n_paths=10)["expected"].to_numpy(), rel=0.04
    )
    first = paths.groupby(["sequence", "path"])["time"].min()
    soon = (first <= past.end[0] + 0.5).groupby("sequence").sum() / n
    assert soon.to_numpy() == pytest.approx(
        model.event_probability(past, 0.5).to_numpy(), abs=0.015
    )
    # In bins a quantile jumps, so it is checked by the chances on either side of it.
    quantiles = model.next_event_quantiles(past, [0.4])[0.4]
    for (_, times), at in zip(first.groupby("sequence"), quantiles, strict=True):
        assert (times < at).sum() / n - 0.012 < 0.4 < (times <= at).sum() / n + 0.012


@pytest.mark.parametrize("step", [None, 0.5])
def test_forecasts_without_a_dense_matrix_agree(monkeypatch, step):
    events, model, _ = make_case(2, "all", step, 2)
    dense = model.forecast(events.until(2.0), 3.0)["expected"].to_numpy()
    monkeypatch.setattr("cohawkes.cascades.expectation.DENSE_STATES", 0)
    assert model.forecast(events.until(2.0), 3.0)["expected"].to_numpy() == pytest.approx(
        dense, rel=1e-10
    )
