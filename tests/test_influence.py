"""The default cascade fit finds the influence that is there, and no other."""

import numpy as np
import pandas as pd
import pytest

import cascade_logs as logs
import cohawkes as ch
from cohawkes import baselines, evaluation

KINDS = [ch.Hawkes, ch.CoarseHawkes]
PARTS = {None: set(), "daily": {"cycle"}, "rise_and_fall": {"age"}, "both": {"age", "popularity"}}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("confounder", logs.CONFOUNDERS)
@pytest.mark.parametrize("strength", [0, 0.3])
def test_confounders_are_not_taken_for_influence(rng, kind, confounder, strength):
    model = kind().fit(logs.as_events(logs.confounded(rng, confounder, strength), unit="days"))
    assert model.converged_
    assert set(model.parts_) - {"pruning"} == PARTS.get(confounder, {confounder})
    assert model.influence_.mean() == pytest.approx(
        logs.true_influence(strength).mean(), abs=0.06 * bool(strength)
    )
    assert (model.influence_test_.pvalue < 0.01) == bool(strength)
    assert "Test against no influence" in str(model.summary())
    assert all(
        model.report_.gains[part] > 0 and len(model.part_table(part)) for part in model.parts_
    )
    assert np.ndim(model.decay_) == 0
    if strength:
        assert model.ranking().index[0] == logs.LEADER


@pytest.mark.parametrize("kind", KINDS)
def test_data_from_a_plain_model_give_the_plain_model(cascades, kind):
    model = kind().fit(cascades)
    assert model.parts_ == ()
    assert np.array_equal(model.excitation_, kind(parts=()).fit(cascades).excitation_)


def test_bursts_within_sources_are_not_influence(rng):
    rows = logs.descend(
        rng, logs.steady_roots(rng, 0.2, 5, 20, 150), 0.5 * np.eye(5), lambda _: 0.3, 20
    )
    model = ch.CoarseHawkes().fit(logs.as_events(rows))
    assert not model.influence_.any()
    assert model.self_excitation_ == pytest.approx(0.5, abs=0.08)


def test_a_cycle_is_found_without_a_unit_and_follows_local_time_with_one(rng):
    rows = logs.confounded(rng, "daily", 0)
    bare = ch.CoarseHawkes().fit(logs.as_events(rows * [7, 1, 1]))
    assert bare.part_table("cycle").index[12] == pytest.approx(3.5, rel=0.005)
    assert not bare.influence_.any()
    # The clocks go forward in these 20 days.
    local = pd.Timestamp("2024-03-20") + pd.to_timedelta(rows[:, 0], "D")
    dates = local.tz_localize("Europe/Paris", nonexistent="shift_forward")
    events = ch.Events(dates, rows[:, 1], rows[:, 2], end=dates.max().ceil("D"))
    model = ch.CoarseHawkes().fit(events)
    assert model.part_table("cycle").iloc[:, 0].idxmax() % 24 in (11, 12)
    hourly = model.forecast(events, "1 day", every="1 hour", by=())
    assert hourly["start"][hourly["expected"].idxmax()].hour in (11, 12)


def test_a_calendar_explains_a_surge_and_shapes_the_forecast(rng):
    calendar = pd.DataFrame({"campaign": np.arange(30) % 5 == 2}, np.arange(30.0))
    rows = logs.steady_roots(rng, 0.9, 4, 20, 100)
    rows = rows[rng.random(len(rows)) < np.where(rows[:, 0] // 1 % 5 == 2, 1, 1 / 3)]
    events = logs.as_events(rows, calendar=calendar, end=20)
    model = ch.CoarseHawkes().fit(events)
    assert model.parts_ == ("covariates",) and not model.influence_.any()
    assert model.part_table("covariates").iloc[0, 0] == pytest.approx(3, rel=0.1)
    daily = model.forecast(events, 5, every=1, by=())["expected"]
    assert daily.to_numpy() == pytest.approx([120, 120, 360, 120, 120], rel=0.1)
    with pytest.raises(ValueError, match="campaign"):
        model.score(logs.as_events(rows, end=20))


@pytest.mark.parametrize("step", [None, 1])
def test_independent_adoptions_have_no_leader_and_no_second_adoption(rng, step):
    events = logs.as_events(logs.adoptions(rng, 30, 250), step=step)
    model = ch.CoarseHawkes().fit(events)
    assert {"once", "popularity"} <= set(model.parts_) and not model.influence_.any()
    forecast = model.forecast(events, 10, n_paths=50)
    assert forecast["expected"].sum() > 0
    assert not forecast.merge(events.to_frame(), on=["sequence", "source"])["expected"].any()
    with pytest.raises(ValueError, match="source 3 appears twice in sequence 'x'"):
        model.score(ch.Events([1990, 1991], ["x", "x"], [3, 3], step=step))
    resampler = model._resampler(events, None)
    resampler.spans = resampler._cut_time(None)
    shuffled = resampler._shuffled(rng).to_frame()
    assert not shuffled.duplicated(["sequence", "source"]).any()
    assert len(shuffled.merge(events.to_frame())) < 0.3 * len(shuffled)


@pytest.mark.parametrize(("seed", "spread"), [(1, 0.8), (5, 0.8), (15, 0.8), (0, 0)])
def test_leaders_with_separate_audiences_raise_the_rank(seed, spread):
    events = logs.as_events(logs.two_audiences(np.random.default_rng(seed), spread))
    model = ch.CoarseHawkes().fit(events)
    assert model.parts_ == ("popularity",) * (spread > 0)
    assert model.influence_ == pytest.approx([1.5] * 2 + [0] * 6, rel=0.25, abs=0.2)
    assert model.sender_.shape == (8, 2) and "Rank: 2" in str(model.summary())
    assert model.bootstrap(events, 5)["influence_lower"].iloc[:2].min() > 1


def test_a_part_is_not_dropped_because_its_fit_was_on_a_lower_peak():
    events = logs.as_events(logs.two_audiences(np.random.default_rng(15), 0.8))
    model = ch.CoarseHawkes(rank=1).fit(events)
    assert "popularity" in model.parts_ and model.sender_.shape == (8, 1)
    assert len(model.edges(events)) <= 9


@pytest.mark.parametrize("kind", KINDS)
def test_a_slow_leader_is_found_beside_a_quick_one(rng, kind):
    model = kind().fit(logs.as_events(logs.quick_and_slow(rng)))
    assert model.influence_ == pytest.approx([0.3, 0.6, 0, 0], rel=0.2, abs=0.06)
    assert model.part_table("delays").iloc[:2, 0].to_numpy() == pytest.approx([0.05, 3], rel=0.7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("settings", [{}, {"n_timescales": 2, "parts": ()}])
@pytest.mark.parametrize("step", [None, 0.005])
def test_distant_time_scales_reach_the_likelihood_of_the_truth(rng, kind, settings, step):
    rows, truth = logs.far_apart(rng)
    events = logs.as_events(rows, step, step=step)
    assert kind(**settings).fit(events).log_likelihood(events) > truth.log_likelihood(events) - 1


@pytest.mark.parametrize("grid", [None, 2.0])
def test_a_sparse_network_is_pruned_to_its_links(rng, grid):
    events = logs.as_events(logs.circle(rng, 40), grid)
    model = ch.Hawkes().fit(events)
    assert model.branching_ratio_ == pytest.approx(0.4, abs=0.05)
    edges = model.edges(events)
    true = edges[(edges["target"] - edges["source"]) % 40 == 1]
    assert len(true) == 40 and len(edges) <= 46
    assert ((true["lower"] < 0.4) & (true["upper"] > 0.4)).mean() > 0.7


@pytest.mark.parametrize("kind", KINDS)
def test_no_edges_are_found_under_a_confounder(rng, kind):
    events = logs.as_events(logs.confounded(rng, "both", 0))
    assert kind().fit(events).edges(events).empty


@pytest.mark.parametrize("step", [None, 1.2])
def test_rounding_hardly_moves_the_offspring(rng, step):
    rows = logs.confounded(rng, "popularity", 0.3, end=19.2)
    exact = ch.CoarseHawkes().fit(logs.as_events(rows))
    events = logs.as_events(rows, 1.2, step=step)
    model = ch.CoarseHawkes().fit(events)
    assert "rounding" in model.parts_
    assert model.branching_ratio_ == pytest.approx(exact.branching_ratio_, abs=0.05)
    assert model.ks_test(events).pvalue > 0.001
    assert model.log_likelihood(events.until(9.6)) + model.log_likelihood(
        events, since=9.6
    ) == pytest.approx(model.log_likelihood(events))
    paths = model.simulate_future(events, 2.4, n_paths=100, random_state=0)
    assert len(paths) / 100 == pytest.approx(
        model.forecast(events, 2.4, by=())["expected"].sum(), rel=0.03
    )


def test_named_parts_are_kept_and_the_others_barred(rng, cascades):
    assert ch.Hawkes(parts=["popularity", "age"]).fit(cascades).parts_ == ("age", "popularity")
    model = ch.CoarseHawkes(parts=["timescales"]).fit(cascades)
    assert len(model.part_table("timescales")) == 2
    popular = logs.as_events(logs.confounded(rng, "popularity", 0))
    assert ch.CoarseHawkes(parts=["age"]).fit(popular).influence_.mean() > 0.3
    assert ch.CoarseHawkes(decay=[1.0, 5.0]).fit(popular).decay_ == pytest.approx([1, 5])
    for part, cause in (
        ("once", "twice"),
        ("covariates", "calendar"),
        ("rounding", "grid"),
        ("gap", "parts are"),
    ):
        with pytest.raises(ValueError, match=cause):
            ch.CoarseHawkes(parts=[part]).fit(cascades)


@pytest.mark.parametrize("strength", [0, 0.3])
def test_the_rival_loses_only_where_there_is_influence(rng, strength):
    split = evaluation.split_sequences(logs.as_events(logs.confounded(rng, "both", strength)))
    table = evaluation.compare([baselines.GammaPoisson(), ch.CoarseHawkes()], split)
    assert (table["gain"].iloc[1] > 0.005) == bool(strength)
    rival = baselines.GammaPoisson().fit(split.train)
    assert rival.parts_ == ("age", "popularity") and rival.branching_ratio_ == 0
    assert rival.shape_ == pytest.approx(1, rel=0.4)
    assert (rival.standard_errors(split.train)["standard_error"] > 0).any()


@pytest.mark.parametrize("kind", KINDS)
def test_errors_and_tests_account_for_the_parts(rng, kind):
    events = logs.as_events(logs.confounded(rng, "both", 0.3))
    model = kind().fit(events)
    table = model.bootstrap(events, 30).sort_index()
    errors = model.standard_errors(events).query("parameter == 'influence'")["standard_error"]
    widths = (table["influence_upper"] - table["influence_lower"]) / (2 * 1.645)
    assert widths.mean() == pytest.approx(errors.mean(), rel=0.3)
    assert (np.abs(model.influence_ - logs.true_influence(0.3)) < 3.5 * errors).all()
    assert model.permutation_test(events, 19)["p_value"][logs.LEADER] == 0.05


def test_without_influence_the_intervals_reach_zero_but_allow_some(rng):
    events = logs.as_events(logs.confounded(rng, "popularity", 0))
    table = ch.CoarseHawkes().fit(events).bootstrap(events, 20)
    assert not table["influence_lower"].any()
    assert 0 < table["influence_upper"].mean() < 0.3


def test_standard_errors_refuse_penalties_and_weights(cascades):
    weights = 1 + np.arange(cascades.n_sequences) % 2
    for model in (ch.Hawkes(l2=50.0).fit(cascades), ch.Hawkes().fit(cascades, weights=weights)):
        with pytest.raises(ValueError, match="bootstrap"):
            model.standard_errors(cascades)


def test_a_fit_with_parts_ignores_unit_order_and_threads_and_resumes(rng, tmp_path):
    rows = logs.confounded(rng, "both", 0.3)
    model = ch.Hawkes().fit(logs.as_events(rows), checkpoint=tmp_path / "fit")
    moved = ch.Hawkes().fit(logs.as_events(rng.permutation(rows) * [3600, 1, 1] + [1e9, 0, 0]))
    resumed = ch.Hawkes().fit(logs.as_events(rows), checkpoint=tmp_path / "fit")
    for other in (moved, resumed):
        assert other.influence_ == pytest.approx(model.influence_, abs=0.005)
    before, found = ch.backend.get_num_threads(), []
    for count in (1, 2):
        ch.backend.set_num_threads(count)
        found.append(
            ch.CoarseHawkes()
            .fit(logs.as_events(logs.quick_and_slow(np.random.default_rng(1))))
            .influence_
        )
    ch.backend.set_num_threads(before)
    assert np.array_equal(*found)
