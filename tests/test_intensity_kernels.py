"""The core's intensity with parts, against direct sums, quadrature and finite differences."""

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from cohawkes import backend

DAY = np.linspace(0, 1, 25)
SHARED = 1 + 0.7 * np.sin(2 * np.pi * DAY[:-1])
GAP_KNOTS, GAP = np.array([0, 0.2, 1, 3, 6]), np.array([0.2, 1.5, 0.7, 1.2, 1.2])
# Excitation, decay and spread: a steady and a paced column of own events, and one of received ones.
COLUMNS = np.array([[0.3, 9, 0.5], [0.2, 0.6, 1], [0.4, 3, 0.7]])
PACED = [0, 1, 1]


def arguments(count=1, spread=1.0):
    scale = np.linspace(1, 1.5, count)[:, None]
    return {
        "baseline": scale * [0.5, 0.8 * spread],
        "columns": scale[..., None] * COLUMNS * [1, 1, spread],
        "n_received": 1,
        "paced": PACED,
        "ages": scale[..., None] * [[2, 0.8]],
        "leaving": scale * [0.1, 0.3, 0.2],
        "gap": (GAP_KNOTS, GAP[:-1], GAP[1:], False),
        "shared": (DAY, SHARED, SHARED, True),
    }


def personal(count):
    days = np.array([0.0, 1]), np.ones(1), np.ones(1), True
    return arguments(count) | {"days": days, "own_weight": 0.3, "drift": np.full((count, 1), 0.1)}


def predictor(core, own, received=(), end=8.0):
    mail = backend.Sequences(np.array(received, float), start=0, end=end)
    sequences = backend.Sequences(np.array(own, float), start=0, end=end)
    return backend.SequencePredictor(backend.Intensity(**core), sequences, received=mail)


def direct_log_likelihood(own, received, end):
    """Both clocks by quadrature, and every pair of events."""
    grid = np.union1d(np.linspace(0, end, 400_001), np.r_[own, received, np.add(own, 1e-12)])
    rhythm = SHARED[(grid % 1 * 24).astype(int)]
    cycled, seen = cumulative_trapezoid(rhythm, grid, initial=0), np.searchsorted(own, grid)
    last = np.r_[0, own][seen]
    since = grid - last, cycled - np.interp(last, grid, cycled)
    speeds = [np.where(seen > 0, np.interp(x, GAP_KNOTS, GAP), 1) for x in since]
    speeds[1] *= rhythm
    clocks = [cumulative_trapezoid(speed, grid, initial=0) for speed in speeds]
    rate = 0.5 * (1 + 2 * np.exp(-0.8 * clocks[1])) * speeds[1]
    for (excitation, decay, _), paced, parents in zip(
        COLUMNS, PACED, (own, own, received), strict=True
    ):
        for time in parents:
            age = np.maximum(clocks[paced] - np.interp(time, grid, clocks[paced]), 0)
            rate += (grid > time) * excitation * decay * np.exp(-decay * age) * speeds[paced]
    hazard = np.interp([own[-1], end], grid, cumulative_trapezoid(rate, grid, initial=0))
    odds = 0.1 / (1 + 0.3 * np.arange(len(own))) + 0.2 * np.diff(own, prepend=own[0])
    quiet = np.log(odds[-1] + np.exp(hazard[0] - hazard[1])) - hazard[0]
    return np.log(np.interp(own, grid, rate)).sum() + quiet - np.log1p(odds).sum()


@pytest.mark.parametrize("seed", range(3))
def test_the_likelihood_is_the_direct_one(seed):
    own, received = np.sort(np.random.default_rng(seed).uniform(0, 7, (2, 9)))
    found = predictor(arguments(spread=0), own, received)
    assert found.log_likelihoods()[0] == pytest.approx(
        direct_log_likelihood(own, received, 8), abs=2e-3
    )
    assert found.gradient()["value"] == pytest.approx(found.log_likelihoods(), rel=1e-12)


@pytest.mark.parametrize("count", [1, 3, 11])
def test_the_hazard_is_the_integral_of_the_intensity(count):
    own, received = np.sort(np.random.default_rng(count).uniform(0, 7, (2, 9)))
    found, grid = predictor(personal(count), own, received), np.linspace(0, 8, 200_001)
    hazard = cumulative_trapezoid(found.intensity(grid)[0], grid, initial=0)
    (rate, between, _), tail = found.event_terms()
    assert np.r_[between, tail] == pytest.approx(
        np.diff(np.interp([0, *own, 8], grid, hazard)), abs=1e-3
    )
    assert np.log(rate).sum() - between.sum() - tail[0] == pytest.approx(found.log_likelihoods()[0])


def test_gamma_beliefs_are_near_the_exact_posterior():
    times = np.array([0.5, 0.6, 2.5, 2.55, 2.7, 6])
    sequences = backend.Sequences(times, start=0, end=8)
    levels = (np.arange(300) + 0.5) / 300
    baseline, excitation = np.meshgrid(
        stats.gamma.ppf(levels, 2, scale=0.25), stats.gamma.ppf(levels, 4, scale=0.1)
    )
    particles = np.stack([baseline.ravel(), excitation.ravel(), np.full(300**2, 5)], axis=-1)
    exact = np.log(np.exp(backend.log_likelihoods(sequences, particles[None])).mean())
    model = backend.Intensity([[0.5, 0.5]], [[[0.4, 5, 0.25]]])
    assert backend.SequencePredictor(model, sequences).log_likelihoods()[0] == pytest.approx(
        exact, abs=0.05
    )


@pytest.mark.parametrize(("count", "length"), [(1, 700), (3, 12), (11, 12)])
@pytest.mark.parametrize("name", ["baseline", "columns", "ages", "leaving", "drift"])
def test_the_gradient_is_that_of_the_value(name, count, length):
    rng, core = np.random.default_rng(0), personal(count)
    own, received = np.sort(rng.uniform(0, 7, (2, length)))
    direction = rng.normal(size=core[name].shape)
    high, low = (
        predictor(
            core | {name: core[name] * np.exp(step * direction)}, own, received
        ).log_likelihoods()[0]
        for step in (1e-6, -1e-6)
    )
    slope = (predictor(core, own, received).gradient()[name] * direction).sum()
    assert slope == pytest.approx((high - low) / 2e-6, rel=1e-5, abs=1e-6)


def test_simulated_paths_rescale_to_unit_exponentials():
    core = arguments(2, spread=0)
    core = core | {"columns": core["columns"][:, :2], "paced": PACED[:2], "n_received": 0}
    core |= {name: personal(2)[name] for name in ("days", "own_weight")}
    model, empty = backend.Intensity(**core), backend.Sequences(np.empty(0), start=0.0, end=0.0)
    times, offsets = backend.SequencePredictor(model, empty).simulate(
        6.0, backend.Drawing(4000, 0, 10**7)
    )
    terms, tail = backend.SequencePredictor(
        model, backend.Sequences(times, offsets, 0, 6)
    ).event_terms()
    joined = np.cumsum(np.insert(terms[1], offsets[1:], tail))
    gaps = np.diff(np.delete(joined, offsets[1:] + np.arange(4000)))
    assert stats.kstest(gaps, "expon").pvalue > 0.01


def test_a_memory_continues_the_past_exactly():
    own, received = np.sort(np.random.default_rng(0).uniform(0, 7, (2, 12)))
    core = personal(3)
    memory = predictor(core, own[own < 4], received[received < 4], end=4.0).remember()
    later = (backend.Sequences(x[x >= 4], start=4, end=8) for x in (own, received))
    continued = backend.SequencePredictor(
        backend.Intensity(**core), next(later), received=next(later), memory=memory
    )
    whole = predictor(core, own, received)
    assert continued.remember() == pytest.approx(whole.remember(), abs=1e-9)
    assert continued.log_likelihoods() == pytest.approx(whole.log_likelihoods(4.0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"baseline": [[-1, 0]]}, "baseline"),
        ({"columns": np.zeros((1, 3, 3))}, "decay below"),
        ({"columns": np.ones((2, 3, 3))}, "columns must have shape"),
        ({"gap": ([0, 0], [1], [1], False)}, "rising order"),
        ({"n_received": 4}, "received columns"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        backend.Intensity(**arguments() | change)


@pytest.mark.parametrize("hourly", [True, False])
@pytest.mark.parametrize("horizon", [0.3, 3.0])
def test_first_simulated_waits_follow_the_hazard(horizon, hourly):
    """With uncertain baselines and mail to come, which the test for an empty path must allow for."""
    core = personal(2) | {"baseline": np.array([[0.1, 3.0], [0.3, 0.6]])}
    core["columns"] = core["columns"] * [1, 1, 0]
    if not hourly:
        core["shared"] = (DAY[::2], SHARED[::2], SHARED[::2], True)
    empty = backend.Sequences(np.empty(0), start=0.0, end=8.0)
    found = backend.SequencePredictor(
        backend.Intensity(**core),
        backend.Sequences(np.array([3.0, 7.5]), start=0, end=8),
        received=backend.Sequences(np.array([7.8]), start=0, end=8),
        mail=backend.SequencePredictor(backend.Intensity([[0.7, 0]], [[[0.1, 2, 0]]]), empty),
    )
    drawing, waits = backend.Drawing(64_000, 0, 10**7), np.linspace(0, horizon, 9)[1:]
    times, offsets = found.simulate(horizon, drawing)
    first = times[offsets[:-1][np.diff(offsets) > 0]] - 8
    chances = -np.expm1(-found.outlook(waits[None], drawing)[0][0])
    assert (first[:, None] <= waits).sum(axis=0) / 64_000 == pytest.approx(chances, abs=0.006)
