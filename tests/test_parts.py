"""The parts of models without sources: each is found when it is there, and only then."""

import numpy as np
import pandas as pd
import pytest

import cohawkes as ch
import planted
from cohawkes import datasets
from cohawkes.intensity.objective import Objective
from cohawkes.intensity.stream import Stream

MODELS = pytest.mark.parametrize("kind", [ch.Hawkes, ch.Harmless])
PLANTED = [
    "timescales",
    "rounding",
    "cycle",
    "age",
    "dropout",
    "gap",
    "inbox",
    "covariates",
    "calendar",
]


def make(name, seed=0):
    return getattr(planted, name)(np.random.default_rng(seed))


def events_of(log, **options):
    return ch.Events(log["time"], log["sequence"], **options)


def crowd(rng):
    slow = planted.descendants(
        rng, *planted.immigrants(rng, 250, 0.05), lambda n: rng.exponential(3, n), 0.6
    )
    time, who = planted.immigrants(rng, 250, 0.15)
    return pd.concat(
        [slow, planted.descendants(rng, time, who + 250, lambda n: rng.exponential(0.3, n))]
    )


@pytest.fixture(scope="module", params=PLANTED)
def found(request):
    events = make(request.param)
    return request.param, ch.Harmless().fit(events), events


def test_a_planted_part_is_found_alone(found):
    name, model, events = found
    expected = ("covariates" if name == "calendar" else name,)
    assert model.parts_ == ch.Hawkes().fit(events).parts_ == expected
    assert model.converged_ and model.excitation_.shape == model.decay_.shape == (3,)
    assert model.excitation_ == pytest.approx(0 if name == "gap" else planted.EXCITATION, abs=0.04)


def test_a_planted_part_is_recovered(found):
    name, model, _ = found
    curve = model.part_table(model.parts_[0]).iloc[:, 0]
    at = lambda *x: np.interp(x, curve.index, curve)
    match name:
        case "timescales":
            assert at(0.05, 5) == pytest.approx([0.21, 0.4], abs=0.03)
        case "rounding":
            assert curve.iloc[0] == pytest.approx(1 / 24)
        case "cycle":
            assert np.abs(curve - planted.daily_pace((curve.index + 0.5) / 24)).mean() < 0.1
        case "age":
            assert at(1, 8) == pytest.approx(1 + 5 * np.exp([-0.25, -2]), rel=0.15)
        case "dropout":
            assert at(3) == pytest.approx(0.08, abs=0.015)
        case "gap":
            assert at(7)[0] / at(3.5)[0] == pytest.approx(20, rel=0.4)
        case "inbox":
            assert at(0.1, 0.4) == pytest.approx([0.316, 0.49], abs=0.04)
        case "covariates":
            assert curve["channel = web"] / curve["channel = shop"] == pytest.approx(2, rel=0.12)
        case "calendar":
            assert curve.iloc[0] == pytest.approx(2, rel=0.12)


def test_scores_are_densities_of_the_past_alone(found):
    name, model, events = found
    cut = "2024-02-01 10:20"
    whole = model.log_likelihood(events)
    assert model.report_.log_likelihood == pytest.approx(whole)
    assert model.log_likelihood(events.until(cut)) + model.log_likelihood(
        events, since=cut
    ) == pytest.approx(whole, rel=1e-9)
    # The planted gap has sheer edges, which the curve must round off.
    assert model.ks_test(make(name, seed=1)).statistic < (0.08 if name == "gap" else 0.03)


def test_forecasts_come_true(found):
    _, model, events = found
    past = events.until("2024-02-05")
    actual = events.select(past.sequences).n_scored("2024-02-05")
    assert model.forecast(past, "21 days")["expected"].sum() == pytest.approx(actual, rel=0.1)
    paths = model.simulate_future(past, "3 days", n_paths=200, random_state=0)
    chance = model.event_probability(past, "3 days")
    assert len(paths.groupby(["sequence", "path"])) / 200 == pytest.approx(chance.sum(), rel=0.03)
    soon = model.next_event_quantiles(past, [0.2])[0.2] < pd.Timestamp("2024-02-08")
    assert (soon == (chance > 0.2))[np.abs(chance - 0.2) > 0.03].all()


def test_a_saved_model_is_the_same(found, tmp_path):
    _, model, events = found
    model.save(tmp_path / "model")
    copy = ch.load(tmp_path / "model")
    assert copy.score(events) == model.score(events) and copy.parts_ == model.parts_
    assert copy.forecast(events, 2).equals(model.forecast(events, 2))
    errors = copy.standard_errors(events).query("parameter == 'baseline'")
    assert (errors["standard_error"] < 0.3 * errors["estimate"]).all()


def test_own_simulations_pass_the_test_of_fit(found):
    name, model, events = found
    drawn = model.simulate("2024-02-26", 600, start="2024-01-01", random_state=0)
    if name in ("inbox", "covariates", "calendar"):  # the new subjects are average, and bring none
        assert drawn.lengths.mean() == pytest.approx(events.lengths.mean(), rel=0.12)
        return
    test = model.ks_test(drawn)
    # Rounding again blurs delays that the fit has already blurred.
    assert test.statistic < 0.06 if name == "rounding" else test.pvalue > 0.01


@MODELS
@pytest.mark.parametrize("seed", range(4))
def test_plain_data_keep_no_part(kind, seed):
    events = make("plain", seed)
    model = kind().fit(events)
    assert model.parts_ == ()
    assert model.score(events) == pytest.approx(kind(parts=()).fit(events).score(events), abs=1e-3)


def test_different_kinds_of_subject_are_no_part():
    events = datasets.make_communities(1000, random_state=0).events
    assert ch.Harmless().fit(events).parts_ == ()


@MODELS
def test_noise_has_no_excitation(kind):
    time, who = planted.immigrants(np.random.default_rng(0), 200)
    assert np.all(kind().fit(ch.Events(time, who)).excitation_ == 0)


def test_the_gradient_reaches_every_parameter():
    rng, calendar = np.random.default_rng(0), make("calendar").calendar
    log = planted.descendants(rng, *planted.immigrants(rng, 20))
    table = pd.DataFrame({"size": rng.random(20)}).rename_axis("sequence")
    events = planted.dated(
        log, target=rng.integers(20, size=len(log)), covariates=table, calendar=calendar
    )
    model = ch.Harmless(
        2, parts=["timescales", "cycle", "age", "dropout", "gap", "inbox", "covariates"]
    ).fit(events)
    own = model.process_.fitted.own
    own = own.with_(
        *(
            type(part)(**part.to_plain() | {"spread": None})
            for part in own.parts.values()
            if hasattr(part, "spread")
        )
    )
    objective = Objective.of(Stream.of(events, None))
    point = objective.start(own)
    point = objective.move(point, point.x + rng.normal(0, 0.2, len(point.x)))
    rise = [
        objective.move(point, point.x + step).value - objective.move(point, point.x - step).value
        for step in 1e-6 * np.eye(len(point.x))
    ]
    assert point.gradient == pytest.approx(np.array(rise) / 2e-6, abs=1e-4)


@pytest.mark.parametrize("adaptation", ["none", "maml", "fomaml", "reptile"])
def test_every_adaptation_takes_parts(adaptation):
    assert ch.Harmless(adaptation=adaptation).fit(make("cycle")).parts_ == ("cycle",)


@MODELS
def test_settings_win(kind):
    events = make("timescales")
    assert "timescales" not in kind(n_timescales=1).fit(events).parts_
    assert np.ravel(kind(decay=[200, 1], parts=["age"]).fit(events).decay_)[:2] == pytest.approx(
        [200, 1]
    )
    assert kind(parts=["gap", "dropout"]).fit(make("plain")).parts_ == ("dropout", "gap")


@MODELS
@pytest.mark.parametrize("step", [None, 0.08])
def test_a_coarse_clock_keeps_the_excitation(kind, step):
    rng = np.random.default_rng(0)
    log = planted.descendants(rng, *planted.immigrants(rng, 300))
    log["time"] = np.floor(log["time"] / 0.08) * 0.08
    model = kind().fit(events_of(log, step=step))
    assert model.excitation_ == pytest.approx(planted.EXCITATION, abs=0.03)
    shuffled = events_of(
        log.sample(frac=1, random_state=0).assign(sequence=lambda x: -x["sequence"]), step=step
    )
    assert kind().fit(shuffled).excitation_ == pytest.approx(model.excitation_, abs=1e-4)


def test_nudged_ties_are_ties():
    rng = np.random.default_rng(0)
    log = planted.descendants(
        rng, *planted.immigrants(rng, 1, 60), lambda n: rng.exponential(1e-4, n)
    )
    seconds = np.floor(log["time"] * 86400)
    model = ch.Hawkes().fit(ch.Events(seconds + 1e-3 * seconds.groupby(seconds).cumcount()))
    assert model.part_table("rounding").iloc[0, 0] == pytest.approx(1, rel=0.01)
    assert model.excitation_ == pytest.approx(planted.EXCITATION, abs=0.04)


def test_a_few_ties_are_rounding_too():
    time, who = planted.immigrants(np.random.default_rng(0), 300, 0.3)
    rows = np.r_[np.arange(len(time)), 0:8]
    assert "rounding" in ch.Harmless().fit(ch.Events(time[rows], who[rows])).parts_


def test_several_rows_for_one_order():
    rng = np.random.default_rng(0)
    time, who = planted.immigrants(rng, 300, 0.1)
    rows = np.repeat(np.arange(len(time)), rng.integers(1, 5, len(time)))
    events = ch.Events(time[rows], who[rows])
    assert ch.Harmless().fit(events).event_probability(events, 5).mean() == pytest.approx(
        1 - np.exp(-0.5), abs=0.03
    )


@MODELS
def test_odd_rows_do_not_move_the_others(kind):
    rng = np.random.default_rng(0)
    log, unseen = crowd(rng), events_of(crowd(rng))
    clean = kind().fit(events_of(log)).score(unseen)
    bot = pd.DataFrame({"time": 20 + rng.random(2000) / 1000, "sequence": -1})
    twice = log.sample(frac=0.05, random_state=0).assign(time=lambda x: x["time"] + 1e-8)
    for extra, loss in ((bot, 0.01), (twice, 0.07)):
        assert kind().fit(events_of(pd.concat([log, extra]))).score(unseen) > clean - loss


@pytest.mark.parametrize("seen", [False, True])
def test_a_busy_subject_gets_its_own_rate(seen):
    rng = np.random.default_rng(0)
    time, who = planted.immigrants(rng, 1, 60)
    busy = planted.descendants(rng, time, who - 1, lambda n: rng.exponential(0.002, n))
    model = ch.Harmless().fit(events_of(pd.concat([crowd(rng), busy[: len(busy) * seen]])))
    assert model.forecast(events_of(busy, end=planted.END), 5)["expected"][0] == pytest.approx(
        500, rel=0.1
    )


def test_those_who_left_are_known():
    events = make("dropout")
    alive = ch.Harmless().fit(events).p_alive(events)
    quiet = events.end - events.last_time
    assert alive[quiet > 30].max() < 0.05 and alive[quiet < 1].min() > 0.8


def test_each_subject_has_its_own_hours():
    rng = np.random.default_rng(0)
    peak = rng.random(150)
    time, who = planted.immigrants(
        rng, 150, 1, lambda t, who: planted.daily_pace(t - peak[who]) ** 3 / 1.8**3
    )
    events = planted.dated(planted.descendants(rng, time, who))
    hours = planted.MONDAY + pd.to_timedelta(planted.END + np.arange(24) / 24, unit="D")
    rate = (
        ch.Harmless().fit(events).intensity(events, hours)["intensity"].to_numpy().reshape(150, 24)
    )
    assert np.cos(2 * np.pi * ((rate.argmax(axis=1) - 15) / 24 - peak)).mean() > 0.6


def test_the_cycle_follows_local_time_across_a_clock_change():
    log = make("cycle").to_frame()
    local = (log["time"] + pd.Timedelta(weeks=8)).dt.tz_localize(
        "Europe/Paris", nonexistent="shift_forward"
    )
    pace = ch.Hawkes().fit(ch.Events(local, log["sequence"])).part_table("cycle").iloc[:, 0]
    assert np.abs(pace - planted.daily_pace((pace.index + 0.5) / 24)).mean() < 0.1


@MODELS
@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (["cycles"], "'cycles', but this model's parts are"),
        ("cycle", "must be 'auto' or a list"),
        (["cycle"], "'cycle', but the times are plain numbers"),
        (["inbox"], "'inbox', but the events have no target"),
        (["covariates"], "neither covariates nor a calendar"),
        (["dropout"], "'dropout', but fewer than two"),
    ],
)
def test_a_part_that_cannot_be_is_refused(kind, parts, message):
    with pytest.raises(ValueError, match=message):
        kind(parts=parts).fit(ch.Events([1, 2.5, 3, 7]))


def test_what_a_part_needs_is_asked_for():
    events = make("calendar")
    model = ch.Hawkes().fit(events)
    with pytest.raises(ValueError, match="calendar ends at 2024-03-11"):
        model.forecast(events, "15 days")
    with pytest.raises(ValueError, match="fitted with a calendar"):
        model.score(make("plain"))
    with pytest.raises(ValueError, match="column 'channel' in covariates"):
        ch.Hawkes().fit(make("covariates")).score(make("plain"))
    with pytest.raises(ValueError, match="need a target column"):
        ch.Hawkes().fit(make("inbox")).score(make("plain"))


def test_identities_do_not_stand_in_for_a_covariate():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"channel": rng.choice(["web", "shop"], 200), "noise": rng.normal(size=200)}
    )
    who = np.repeat(np.arange(200), rng.poisson(np.where(table["channel"] == "web", 20, 4)))
    model = ch.Harmless().fit(
        ch.Events(rng.uniform(0, 100, len(who)), who, start=0, covariates=table)
    )
    factor = model.part_table("covariates").iloc[:, 0]
    assert factor["channel = web"] / factor["channel = shop"] == pytest.approx(5, rel=0.15)


def test_a_few_timed_rows_do_not_hide_the_dates():
    rng = np.random.default_rng(0)
    days = rng.integers(120, size=3000) + 0.43 * (np.arange(3000) < 20)
    model = ch.Hawkes().fit(ch.Events(days, rng.integers(30, size=3000), unit="days"))
    assert (model.parts_, model.excitation_) == (("rounding",), 0)


@MODELS
@pytest.mark.parametrize("count", [2, 20, 100])
def test_all_events_at_one_time(kind, count):
    events = ch.Events([3.0] * count, start=0, end=10)
    model = kind().fit(events)
    assert np.isfinite(model.score(events))
    assert model.event_probability(events, 1)[0] < 0.5


def test_no_kernel_is_far_slower_than_the_windows():
    rng = np.random.default_rng(0)
    events = ch.Events(
        rng.uniform(0, 10, 30), rng.integers(5, size=30), start=0, end=dict.fromkeys(range(12), 10)
    )
    assert ch.Hawkes().fit(events).decay_ >= 0.05 > ch.Hawkes(parts=()).fit(events).decay_


@pytest.mark.parametrize("light", [0, 1e-7])
@pytest.mark.parametrize("n_heavy", [1, 150])
def test_parts_are_chosen_on_the_sequences_that_have_weight(n_heavy, light):
    """They are too few to be in an even sample, and unlike the others they come and go."""
    rng = np.random.default_rng(0)
    many = ch.Hawkes.from_params(0.5, 0.3, 2).simulate(28, 10_000, random_state=0).to_frame()
    time, subject = rng.exponential(4, 40 * n_heavy) % 28, np.arange(40 * n_heavy) % n_heavy
    events = ch.Events(np.r_[time, many.time], np.r_[subject - n_heavy, many.sequence], end=28)
    heavy = events.select(events.sequences[events.sequences < 0])
    weighted = ch.Hawkes().fit(events, weights=np.where(events.sequences < 0, 1, light))
    assert weighted.score(heavy) == pytest.approx(ch.Hawkes().fit(heavy).score(heavy), abs=0.02)


def test_the_chance_of_an_event_allows_for_mail_as_the_simulation_does():
    events = make("inbox")
    model, horizon = ch.Hawkes().fit(events), (events.end - events.start).max() / 30
    paths = model.simulate_future(events, horizon, n_paths=2000, random_state=0)
    active = paths.groupby("sequence")["path"].nunique().reindex(events.sequences, fill_value=0)
    error = model.event_probability(events, horizon) - active / 2000
    assert abs(error.mean()) < 0.005 and error.std() < 0.022


@pytest.mark.parametrize("seed", range(4))
def test_a_steep_fall_with_age_does_not_pass_for_excitation(seed):
    """Without `age`, nearly critical excitation explains it and leaves no baseline to age."""
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(30), rng.poisson(300, 30))
    time = rng.exponential(4, len(subject))
    model = ch.Harmless().fit(ch.Events(time[time < 28], subject[time < 28], end=28))
    assert "age" in model.parts_ and np.max(model.excitation_) < 0.1


def test_the_scale_of_the_weights_chooses_no_part():
    events = make("dropout")
    fits = [ch.Hawkes().fit(events, weights=np.full(events.n_sequences, w)) for w in (0.01, 100)]
    assert fits[0].parts_ == fits[1].parts_ == ("dropout",)
