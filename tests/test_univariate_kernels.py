import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

import oracles
from cohawkes import backend
from cohawkes.harmless.points import standard_points


@pytest.mark.parametrize(
    ("times", "decay", "expected"),
    [
        ([1, 2, 3], 1, -5.4229675195),
        ([1, 2, 3], 2, -5.8154739269),
        ([1, 1, 2], 1, -5.7683840346),
        ([], 1, -1.5),
    ],
)
@pytest.mark.parametrize("kind", [list, lambda x: np.array(x, float)])
def test_known_values(times, decay, expected, kind):
    assert backend.log_likelihood(kind(times), 0.3, 0.5, decay, start=0, end=5) == pytest.approx(
        expected, abs=1e-10
    )


def ragged(lengths, seed=0, decimals=2):
    rng = np.random.default_rng(seed)
    parts = [np.sort(rng.uniform(0, 10, n).round(decimals)) for n in lengths]
    return parts, np.concatenate(parts), np.cumsum([0, *lengths])


@given(
    st.lists(st.sampled_from([0, 1, 2, 5, 17, 64, 600]), min_size=1, max_size=12),
    st.sampled_from([None, 0.0, 4.0]),
    st.lists(st.sampled_from([1e-3, 0.7, 40.0, 1e4]), min_size=1, max_size=3),
    st.integers(0, 3),
)
def test_value_matches_the_direct_sum(lengths, start, decay, decimals):
    parts, times, offsets = ragged(lengths, decimals=decimals)
    excitation, expected = np.linspace(0.2, 0.5, len(decay)), []
    for part in parts:
        opens = start if start is not None else part[0] if len(part) else 10
        history = np.sum(part <= opens if start is None else part < opens)
        expected.append(oracles.univariate(part, opens, 10, 0.4, excitation, decay, history))
        assert backend.log_likelihood(
            part, 0.4, excitation, decay, start=start, end=10
        ) == pytest.approx(expected[-1], rel=1e-10, abs=1e-10)
    weights = np.arange(len(parts)) % 3
    total = backend.log_likelihood(times, 0.4, excitation, decay, offsets, start, 10, weights)
    assert total == pytest.approx(weights @ expected, rel=1e-10, abs=1e-10)
    each = backend.log_likelihoods(
        backend.Sequences(times, offsets, start, 10), [[[0.4, *excitation, *decay]]]
    )
    assert each[:, 0] == pytest.approx(expected, rel=1e-10, abs=1e-10)


@pytest.mark.parametrize("decay", [1e-3, 2.0, 3e3])
def test_a_sequence_shared_among_threads_matches_a_plain_loop(decay):
    times = np.sort(np.random.default_rng(0).uniform(0, 1000, 70_000).round(2))
    r, after = np.zeros(len(times)), 1.0
    for j, gap in enumerate(np.diff(times), 1):
        after *= np.exp(-decay * gap)
        r[j], after = after if gap else r[j - 1], after + 1
    assert backend.recursion(times, decay) == pytest.approx(r, rel=1e-11, abs=1e-200)
    expected = (
        np.log(20 + 0.5 * decay * r).sum() - 20_000 + 0.5 * np.expm1(-decay * (1000 - times)).sum()
    )
    assert backend.log_likelihood(times, 20, 0.5, decay, start=0, end=1000) == pytest.approx(
        expected, rel=1e-11
    )


@pytest.mark.parametrize("lengths", [[9], [3, 0, 12, 1, 700], [40_000]])
@pytest.mark.parametrize("theta", [[0.4, 0.6, 1.5], [0.4, 0.2, 0.3, 0.5, 20.0]])
@pytest.mark.parametrize("start", [None, 3.0])
def test_derivatives_match_finite_differences(lengths, theta, start):
    _, times, offsets = ragged(lengths)

    def call(function):
        return lambda x: function(
            times,
            x[0],
            *np.split(np.asarray(x[1:]), 2),
            offsets if len(lengths) > 1 else None,
            start,
            10.0,
        )

    _, gradient, hessian = call(backend.hessian)(theta)
    assert call(backend.gradient)(theta)[1] == pytest.approx(gradient, rel=1e-9)
    assert gradient == pytest.approx(
        oracles.differences(call(backend.log_likelihood), theta), rel=1e-5, abs=1e-5
    )
    assert hessian == pytest.approx(
        oracles.differences(lambda x: call(backend.gradient)(x)[1], theta), rel=1e-5, abs=1e-4
    )


@pytest.fixture
def sequences():
    return backend.Sequences(*ragged([0, 1, 3, 8, 20, 5, 2, 9, 4, 530])[1:], 0.0, 10.0)


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize(
    ("theta", "decay"),
    [([-0.5, -1, 0.4], None), ([-0.5, -1, -2], [0.3, 5]), ([0, -1, -2, 0, 2], None)],
)
def test_maml_meta_gradient_matches_finite_differences(sequences, steps, theta, decay):
    def adapt(x):
        return backend.adapt(sequences, [x], "maml", eta=0.2, steps=steps, nu=0.05, decay=decay)

    expected = oracles.differences(lambda x: adapt(x)[0][0], theta).T
    assert adapt(theta)[2][0] == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_first_order_rules_follow_their_definitions(sequences):
    theta, counts = np.array([-0.5, -1, 0.4]), sequences.stop - sequences.first

    def gradient(i, x):
        return np.exp(x) * backend.gradient(sequences.take([i]), *np.exp(x))[1]

    fomaml, reptile = (
        backend.adapt(sequences, [theta], rule, eta=0.1, steps=2) for rule in ("fomaml", "reptile")
    )
    for i, n in enumerate(counts):
        x = theta
        for _ in range(2):
            step = 0.1 / (1 + 0.1 * n) * gradient(i, x)
            x = x + step / np.hypot(1, step)
        assert fomaml[1][0, i] == pytest.approx(x)
        assert fomaml[2][0, i] == pytest.approx(gradient(i, x))
        assert reptile[2][0, i] == pytest.approx(x - theta)


@pytest.mark.parametrize("stable", [False, True])
@pytest.mark.parametrize("decay", [None, [0.5, 4.0]])
def test_posterior_matches_quadrature(sequences, stable, decay):
    short = sequences.take(np.arange(9))
    mean, factor = (
        np.array([-0.7, -1, -0.5]),
        np.array([[0.6, 0, 0], [0.2, 0.5, 0], [-0.1, 0.1, 0.4]]),
    )
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    z = np.stack(np.meshgrid(nodes, nodes, nodes), axis=-1).reshape(-1, 3)
    natural, scales = np.exp(mean + z @ factor.T), slice(1, 3 if decay else 2)
    if stable:
        natural[:, scales] /= 1 + natural[:, scales].sum(axis=1, keepdims=True)
    natural = np.c_[natural, np.tile(decay or [], (len(z), 1))]
    joint = backend.log_likelihoods(short, natural[None]) + np.log(
        np.einsum("i,j,k", *[weights / weights.sum()] * 3).ravel()
    )
    expected = logsumexp(joint, axis=1)
    points = standard_points(128, 3)
    evidence, first, _ = backend.posterior(
        short, [mean], [factor], np.r_[points, points], 128, decay=decay, stable=stable
    )
    assert evidence[0] == pytest.approx(expected, abs=0.03)
    assert first[0] == pytest.approx(np.exp(joint - expected[:, None]) @ z, abs=0.07)

    # Without points the result is the mode, where the penalised likelihood is flat.
    mode = backend.posterior(short, [mean], [factor], np.empty((0, 3)), decay=decay, stable=stable)
    penalised = backend.log_likelihoods(short, natural[None]) - (z**2).sum(axis=1) / 2
    assert (mode[0][0] >= penalised.max(axis=1) - 1e-9).all()


@pytest.mark.parametrize("end", [0.2, 3.0])
def test_simulation_is_unbiased_on_short_windows(end):
    mu, a, w, n = 1.0, 0.8, 2.0, 200_000
    counts = np.diff(backend.simulate(mu, a, w, end, n, seed=0)[1])
    expected = mu / (1 - a) * (end + a * np.expm1(-w * (1 - a) * end) / (w * (1 - a)))
    assert counts.mean() == pytest.approx(expected, abs=4 * counts.std() / np.sqrt(n))


def test_no_seed_never_repeats_a_path():
    assert not np.array_equal(*(backend.simulate(1, 0.5, 1, 50)[0] for _ in range(2)))
    assert np.array_equal(*(backend.simulate(1, 0.5, 1, 50, seed=3)[0] for _ in range(2)))


def test_an_explosion_stops_at_the_limit():
    with pytest.raises(ValueError, match="max_events=10000"):
        backend.simulate(1, 2.0, 5, 100, max_events=10_000)


@pytest.mark.parametrize("decay", [1e-5, 2.0])
def test_views_of_one_long_sequence_score_as_they_do_alone(decay):
    times = np.sort(np.random.default_rng(0).uniform(0, 1000, 20_000).round(2))
    copies = backend.Sequences(times, start=0, end=1000).take([0] * 5)
    opens = np.array([0, 300, 100, 100, 700.0])
    views = copies.split(opens)[1].split(opens + np.array([250, 200, 150, 150, 50]))[0]
    alone = [backend.hessian(views.take([j]), 5, 0.5, decay) for j in range(5)]
    for found, parts in zip(
        backend.hessian(views, 5, 0.5, decay), zip(*alone, strict=True), strict=True
    ):
        assert found == pytest.approx(sum(parts), rel=1e-10)
