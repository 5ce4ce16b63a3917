import numpy as np
import pandas as pd
import pytest

import cohawkes as ch
from cohawkes.cascades.axis import Axis

EXPOSURE = ch.Exposure(list("aabbbccd"), [0, 8, 0, 5, 9, 2, 15, 0], [1, 2, 1, 0, 1.5, 1, 0.5, 1])


@pytest.mark.parametrize("kind", [ch.Hawkes, ch.CoarseHawkes])
@pytest.mark.parametrize("gate", [None, "all", "cross"])
@pytest.mark.parametrize("step", [None, 0.5])
def test_planted_parameters_are_recovered(coarse_truth, kind, gate, step):
    truth = ch.CoarseHawkes.from_params(
        coarse_truth.baseline_,
        coarse_truth.sender_,
        coarse_truth.receiver_,
        coarse_truth.self_excitation_,
        1.5,
        sources=list("abcd"),
        gate=gate or "all",
    )
    events = truth.simulate(
        20, 3000, step=step, exposure=EXPOSURE if gate else None, random_state=0
    )
    model = kind(gate=gate or "all").fit(events)
    assert model.converged_
    assert model.excitation_ == pytest.approx(truth.excitation_, abs=0.025)
    assert model.baseline_ == pytest.approx(truth.baseline_, rel=0.08)
    assert model.decay_ == pytest.approx(1.5, rel=0.05)
    assert model.influence_ == pytest.approx(model.excitation_.sum(axis=1) - model.self_excitation_)
    assert model.report_.log_likelihood == pytest.approx(model.log_likelihood(events))
    assert model.ks_test(events).pvalue > 0.01


def test_time_scales_and_rank_are_recovered():
    sender, receiver = (
        np.kron(np.eye(2), [[0.6], [0.3], [0.4]]),
        np.kron(np.eye(2)[::-1], [[0.2], [0.5], [0.3]]),
    )
    truth = ch.CoarseHawkes.from_params(
        np.full(6, 0.1), sender, receiver, np.full(6, 0.1), [0.5, 20], shares=[0.6, 0.4]
    )
    events = truth.simulate(100_000, random_state=0)
    for model in (
        ch.CoarseHawkes(2, n_timescales=2, parts=()),
        ch.Hawkes(n_timescales=2, parts=()),
    ):
        model.fit(events)
        assert model.excitation_ == pytest.approx(truth.excitation_, abs=0.03)
        assert np.r_[model.decay_, model.shares_] == pytest.approx([0.5, 20, 0.6, 0.4], rel=0.1)


def test_the_seed_does_not_matter(cascades):
    fits = [
        ch.CoarseHawkes(n_restarts=3, random_state=seed).fit(cascades).influence_
        for seed in range(3)
    ]
    assert np.array_equal(fits[0], fits[1]) and np.array_equal(fits[0], fits[2])


@pytest.mark.parametrize("kind", [ch.Hawkes, ch.CoarseHawkes])
def test_penalised_fits_cannot_be_improved(cascades, kind):
    model = kind(decay=1.5, l1=30.0, l2=200.0).fit(cascades)

    def objective(matrix):
        known = ch.Hawkes.from_params(model.baseline_, matrix, 1.5, sources=model.sources_)
        return known.log_likelihood(cascades) - 30 * matrix.sum() - 100 * (matrix**2).sum()

    for source in np.eye(4):
        for change in (-0.02, 0.02):
            assert (
                objective(model.excitation_ * (1 + change * source[:, None]))
                < objective(model.excitation_) + 1e-3
            )
    assert model.excitation_.sum() < kind(decay=1.5).fit(cascades).excitation_.sum()


def test_a_mask_holds_pairs_at_zero(cascades, tmp_path):
    mask = pd.DataFrame(np.tri(4, dtype=bool), list("dcba"), list("dcba"))
    ch.Hawkes(mask=mask).fit(cascades).save(tmp_path / "model")
    model = ch.load(tmp_path / "model")
    assert np.array_equal(model.excitation_ > 0, np.tri(4).T)
    assert model.mask.equals(mask)


def test_absent_sources_empty_cascades_and_zero_excitation():
    events = ch.Events(
        [1, 2, 3.0], ["x", "x", "y"], ["a", "b", "a"], start=dict.fromkeys("xyz", 0), end=5
    )
    model = ch.Hawkes.from_params([0.2, 0.1, 0.4], np.zeros((3, 3)), 1, sources=list("abc"))
    assert model.log_likelihood(events) == pytest.approx(np.log(0.2 * 0.2 * 0.1) - 15 * 0.7)
    for kind in (ch.Hawkes, ch.CoarseHawkes):
        assert kind().fit(events).converged_


def test_a_vast_vanilla_fit_is_refused():
    with pytest.raises(ValueError, match="CoarseHawkes"):
        ch.Hawkes(1.0).fit(ch.Events(np.arange(300_000.0), source=np.arange(300_000)))


@pytest.mark.parametrize("kind", [ch.Hawkes, ch.CoarseHawkes])
def test_the_bootstrap_agrees_with_standard_errors(cascades, kind):
    model = kind().fit(cascades)
    table = model.bootstrap(cascades, 100)
    errors = (
        model.standard_errors(cascades)
        .query("parameter == 'influence'")
        .set_index("source")["standard_error"]
    )
    widths = (table["influence_upper"] - table["influence_lower"]) / (2 * 1.645)
    assert widths.sort_index().to_numpy() == pytest.approx(errors.to_numpy(), rel=0.3)
    assert list(table.loc["a", ["rank", "rank_lower", "rank_upper"]]) == [1, 1, 1]


def test_the_permutation_test_finds_the_leader(cascades):
    table = ch.CoarseHawkes(decay=1.5).fit(cascades).permutation_test(cascades, 39)
    assert table["p_value"]["a"] <= 0.05 < table["p_value"]["c"]


@pytest.mark.parametrize("step", [None, 1])
def test_shuffling_respects_gates_and_sizes(coarse_truth, step):
    events = coarse_truth.simulate(20, 50, step=step, exposure=EXPOSURE, random_state=0)
    refit = coarse_truth._resampler(events, None)
    refit.spans = refit._cut_time(None)
    shuffled = refit._shuffled(np.random.default_rng(0))
    assert not np.array_equal(shuffled.source, events.source)
    assert np.array_equal(
        Axis(shuffled).pack(events.sources, "all").counts, np.bincount(events.source)
    )


def test_future_exposure_changes_the_forecast(coarse_truth):
    events = coarse_truth.simulate(20, 3, exposure=EXPOSURE, random_state=0)
    closed = (
        coarse_truth.forecast(events, 5, exposure=ch.Exposure(["a"], [20], [0]))
        .groupby("source")["expected"]
        .sum()
    )
    usual = coarse_truth.forecast(events, 5).groupby("source")["expected"].sum()
    assert closed["a"] == 0
    assert 0 < closed["b"] < usual["b"]


@pytest.mark.parametrize("gate", ["all", "cross"])
@pytest.mark.parametrize("rank", [1, 2])
@pytest.mark.parametrize("cut", [10, 11])
def test_a_source_that_opens_late_gets_no_influence_from_rounding(coarse_truth, gate, rank, cut):
    late = ch.Exposure(list("aabbcd"), [0, 4, 0, 7, 0, 10], [1, 2, 3, 1, 1, 2])
    events = coarse_truth.simulate(20, 500, step=1, exposure=late, random_state=0).until(cut)
    model = ch.CoarseHawkes(rank, gate=gate).fit(events)
    assert model.converged_
    assert model.influence_[3] == 0 and model.influence_.max() < 1
    assert model.log_likelihood(events) <= ch.Hawkes().fit(events).log_likelihood(events) + 1e-3


def test_the_bootstrap_doubts_a_source_with_one_event(cascades):
    rows = cascades.to_frame()
    events = ch.Events(
        [*rows["time"], 19.99, 20], [*rows["sequence"], 1, 1], [*rows["source"], "rare", "c"]
    )
    rare = ch.CoarseHawkes().fit(events).bootstrap(events, 40).loc["rare"]
    assert (rare["influence_lower"], rare["rank_upper"]) == (0, 5)
