import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import digamma, gammaln

import cohawkes as ch
import oracles
from cohawkes.harmless.blockmodel import CollapsedBlockmodel
from cohawkes.harmless.mean_field import MeanFieldBlockmodel


def small_graph(directed, n=13, size=3):
    rng = np.random.default_rng(0)
    linked = (rng.random((n, n)) < 0.2) & ~np.eye(n, dtype=bool)
    graph = ch.Graph(*np.nonzero(linked), directed, np.arange(n))
    return (
        graph,
        (linked if directed else linked | linked.T).astype(float),
        rng.dirichlet(np.full(size, 3), n),
        rng,
    )


@pytest.mark.parametrize("directed", [False, True])
def test_mean_field_sweep_is_the_papers_equations(directed):
    graph, linked, start, rng = small_graph(directed)
    model = MeanFieldBlockmodel(graph, start, 0.5, None, rng)
    alpha, beta, likelihood = model.alpha, model.beta, rng.random(start.shape)
    phi, psi, bound = oracles.mean_field_pairs(linked, beta, model.block)
    expected_log = digamma(beta) - digamma(beta.sum(axis=1, keepdims=True))
    for concentration, sign in ((np.tile(alpha, (len(beta), 1)), 1), (beta, -1)):
        normaliser = gammaln(concentration.sum(axis=1)).sum() - gammaln(concentration).sum()
        bound += sign * (normaliser + ((concentration - 1) * expected_log).sum())
    assert model.bound == pytest.approx(bound)

    model.sweep(likelihood)
    gamma = np.exp(expected_log) * likelihood  # 6
    beta = alpha + gamma / gamma.sum(axis=1, keepdims=True) + phi.sum(axis=1) + psi.sum(axis=0)  # 5
    assert model.beta == pytest.approx(beta, rel=1e-6)
    block = np.einsum("ij,ijk,ijl->kl", linked, phi, psi) / np.einsum("ijk,ijl->kl", phi, psi)  # 12
    assert model.block == pytest.approx(block, rel=1e-6)
    slope = len(beta) * (digamma(alpha.sum()) - digamma(alpha))
    slope += (digamma(beta) - digamma(beta.sum(axis=1, keepdims=True))).sum(axis=0)  # 11
    step = (model.alpha - alpha) / slope
    assert step[0] > 0
    assert step == pytest.approx(step[0], rel=1e-5)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("corrected", [False, True])
@pytest.mark.parametrize("size", [3, 5])
def test_collapsed_sweep_matches_dense_algebra(directed, corrected, size):
    graph, linked, pi, _ = small_graph(directed, size=size)
    model = CollapsedBlockmodel(graph, pi, 0.1, corrected)
    sends, receives = (
        linked.sum(axis) / linked.sum(axis).mean() if corrected else np.ones(len(pi))
        for axis in (1, 0)
    )
    block, pairs = model.block, np.outer(sends, receives) * (1 - np.eye(len(pi)))
    assert block == pytest.approx(np.minimum(pi.T @ linked @ pi / (pi.T @ pairs @ pi), 1))
    ratio = linked / (pi @ block @ pi.T)
    counts = 0.1 + pi * (ratio @ pi @ block.T + directed * ratio.T @ pi @ block)
    rates = pairs @ pi @ block.T + directed * pairs.T @ pi @ block
    model.sweep(None)
    for n, r, found in zip(counts, rates, model.membership, strict=True):
        shift = brentq(lambda x, n=n, r=r: (n / (x + r)).sum() - 1, 1e-9 - r.min(), n.sum() + 1)
        assert found == pytest.approx(n / (shift + r), rel=1e-6)


@pytest.mark.parametrize("coupling", ["shared", "learned"])
def test_the_elbo_never_falls(people, coupling):
    model = ch.Harmless(4, adaptation="none", inference="mean-field", coupling=coupling, tol=1e-10)
    history = model.fit(people.events, people.graph).report_.history
    assert len(history) > 3
    assert (np.diff(history) >= -1e-7).all()


def test_sampled_non_edges_agree_with_all_of_them(people):
    full, sampled = (
        ch.Harmless(4, adaptation="none", inference="mean-field", batch_size=size).fit(
            people.events, people.graph
        )
        for size in (None, 100)
    )
    assert np.abs(full.membership_ - sampled.membership_).mean() < 0.03
    assert sampled.block_ == pytest.approx(full.block_, abs=0.15 * full.block_.max())


def test_a_complete_graph_keeps_probabilities_valid(people):
    model = ch.Harmless(2).fit(people.events.select(range(30)), np.nonzero(np.ones((30, 30))))
    assert ((model.block_ >= 0) & (model.block_ <= 1)).all()
    assert model.membership_.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("batch_size", [None, 100])
def test_an_earlier_fit_to_the_same_graph_changes_no_result(people, batch_size):
    edges = people.graph.to_frame()
    used, fresh = (ch.Graph(edges["source"], edges["target"]) for _ in range(2))
    model = ch.Harmless(adaptation="maml", inference="mean-field", batch_size=batch_size)
    for other in ({"eta": 0.1}, {"alpha": 1.0}, {"random_state": 3}):
        model.clone().set_params(**other).fit(people.events, used)
    expected = model.fit(people.events, fresh).membership_
    assert np.array_equal(model.fit(people.events, used).membership_, expected)
