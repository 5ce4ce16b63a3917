"""Forecasts by period and in sums, and back-tests."""

import numpy as np
import pandas as pd
import pytest

import cohawkes as ch
from cohawkes import baselines, evaluation

POISSON = ch.Hawkes.from_params(2.0, 0.0, 1.0)


def poisson_log(rng, rates, n_sequences=50):
    """`rates` holds the expected total of each unit of time."""
    counts = rng.poisson(rates)
    time = np.repeat(np.arange(len(rates)), counts) + rng.random(counts.sum())
    return ch.Events(time, rng.integers(n_sequences, size=len(time)), start=0, end=len(rates))


def test_periods_and_sums_add_up(fitted):
    model, events = fitted
    some = events.select(events.sequences[:20])
    whole, fine = model.forecast(some, 2.5, n_paths=50), model.forecast(some, 2.5, 1, n_paths=50)
    labels = [name for name in ("sequence", "source") if name in whole]
    assert list(fine) == [*labels, "start", "end", "expected", "lower", "upper"]
    assert list(fine["end"][:3] - fine["start"][:3]) == pytest.approx([1, 1, 0.5])
    summed = fine.groupby(labels)["expected"].sum().to_numpy()
    assert summed == pytest.approx(whole["expected"].to_numpy(), rel=0.02)
    for by in [[], *([name] for name in labels)]:
        table = model.forecast(some, 2.5, 1, by, n_paths=200)
        expected = fine.groupby([*by, "start"])["expected"].sum().to_numpy()
        assert table["expected"].to_numpy() == pytest.approx(expected, rel=0.02)
        assert list(table)[: len(by) + 1] == [*by, "start"]
    total = model.forecast(some, 2.5, by=()).iloc[0]
    assert total["lower"] < total["expected"] < total["upper"] < whole["upper"].sum()


def test_a_period_follows_the_calendar():
    dates = pd.date_range("2023-11-01", "2023-12-31")
    table = POISSON.forecast(ch.Events(dates), "3 months", every="1 month")
    assert list(table["start"]) == list(pd.date_range("2024-01-01", periods=3, freq="MS"))
    assert list(table["expected"]) == pytest.approx([62, 58, 62], rel=1e-3)

    spring = ch.Events(pd.DatetimeIndex(["2024-03-29 12:00"], tz="Europe/Paris"), end="2024-03-30")
    days = POISSON.forecast(spring, "3 days", every="1 day")
    assert set(days["end"].dt.hour) == {0}
    assert list(days["expected"]) == pytest.approx([2, 2 * 23 / 24, 2], rel=1e-3)


@pytest.mark.parametrize(
    ("stamps", "zone", "every"),
    [
        ("h", None, "1 hour"),
        ("D", "Europe/Paris", "1 day"),
        ("7D", None, "1 week"),
        ("MS", None, "1 month"),
    ],
)
def test_a_rounded_time_stands_for_its_whole_cell(stamps, zone, every):
    cells = pd.date_range(end="2024-10-28", periods=41, freq=stamps, tz=zone)
    counts = np.random.default_rng(0).poisson(3, (40, 10)) + 1
    cell, who = (np.repeat(x.ravel(), counts.ravel()) for x in np.indices(counts.shape))
    events = ch.Events(cells[cell], who)
    model = ch.Hawkes().fit(events)
    for table in (model.forecast(events, every, by=()), model.state(events).forecast(every, by=())):
        assert table["start"][0] == cells[-1]
        assert 25 < table["lower"][0] < 40 < table["upper"][0] < 64
    periods = evaluation.backtest(model, events, 2, every).periods
    assert list(periods["actual"][::3]) == list(counts[-2:].sum(axis=1))
    assert evaluation.split_time(events).since in cells


def test_windows_that_end_apart_have_their_own_periods():
    table = POISSON.forecast(ch.Events([1, 3, 2, 7], list("aabb"), end="last"), 2, every=1)
    assert (list(table["start"]), list(table["end"])) == ([3, 4, 7, 8], [4, 5, 8, 9])


@pytest.mark.parametrize("kind", ["steady", "daily", "lasting"])
def test_intervals_of_totals_hold_the_common_ups_and_downs(kind):
    inside, widths = [], []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        shocks = rng.normal(size=130)
        factor = {"steady": 0 * shocks, "daily": 0.25 * shocks, "lasting": 0.04 * shocks.cumsum()}
        events = poisson_log(rng, 200 * np.exp(factor[kind]))
        past = events.until(100)
        table = baselines.GammaPoisson().fit(past).forecast(past, 30, 3, (), n_paths=100)
        actual = np.histogram(events.time, np.arange(100, 131, 3))[0]
        inside.append((table["lower"] <= actual) & (actual <= table["upper"]))
        widths.append(table["upper"] - table["lower"])
    assert 0.75 <= np.mean(inside) <= 0.97
    near, far = np.mean(widths, axis=0)[[0, -1]]
    if kind == "steady":
        assert far == pytest.approx(2 * 1.645 * 600**0.5, rel=0.2)
    if kind == "lasting":
        assert far > 1.1 * near


def test_a_short_past_leaves_the_level_unsure():
    past = poisson_log(np.random.default_rng(0), np.full(2, 12), n_sequences=2)
    table = ch.Hawkes(decay=1e3, parts=()).fit(past).forecast(past, 200, by=()).iloc[0]
    relative = (table["upper"] - table["lower"]) / table["expected"] / (2 * 1.645)
    assert relative == pytest.approx(past.n_events**-0.5, rel=0.3)


@pytest.mark.parametrize("dated", [False, True])
def test_newcomers_arrive_with_their_first_event(dated):
    rng = np.random.default_rng(0)
    joined = np.sort(rng.uniform(0, 100, 2000))
    later = rng.poisson(0.1 * (100 - joined))
    time = np.r_[joined, rng.uniform(np.repeat(joined, later), 100)]
    who = np.r_[np.arange(2000), np.repeat(np.arange(2000), later)]
    end = 100
    if dated:
        time, end = (pd.Timestamp("2024-01-01") + pd.to_timedelta(x, "D") for x in (time, 100))
    events, model = ch.Events(time, who, end=end), ch.Hawkes.from_params(0.1, 0, 1)
    known, everyone = (model.forecast(events, 20, 10, (), arrivals=x) for x in (False, True))
    # 20 arrive in a day, and each then acts at the rate 0.1.
    assert list(everyone["expected"] - known["expected"]) == pytest.approx([300, 500], rel=0.15)
    assert (everyone["lower"] > known["lower"]).all()


def test_newcomers_of_a_cascade_model_start_at_the_usual_sources(coarse_truth):
    events = ch.Events(np.arange(200) / 2, np.arange(200), ["c"] * 200, end=100)
    known, everyone = (
        coarse_truth.forecast(events, 0.01, by="source", arrivals=x, n_paths=20) for x in (0, 1)
    )
    added = everyone["expected"] - known["expected"]
    assert list(added) == pytest.approx([0, 0, 0.02, 0], abs=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "source"}, "may name only 'sequence'"),
        ({"by": ["sequence", "week"]}, "by="),
        ({"every": 0}, "every=0"),
        ({"every": 1e-9}, "over the limit"),
        ({"every": "1 week"}, "must be a number"),
        ({"arrivals": True}, "needs a sum"),
    ],
)
def test_bad_questions_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        POISSON.forecast(ch.Events([1, 2]), 5, **options)


def test_a_backtest_counts_what_happened_and_what_the_rules_say():
    rng = np.random.default_rng(0)
    hours = np.tile(np.r_[np.full(12, 1.0), np.full(12, 9.0)], 77)
    events = poisson_log(rng, hours, n_sequences=5)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(events.time, "h")
    log = ch.Events(times, np.repeat(events.sequences, events.lengths), start="2024-01-01")
    cuts = ["2024-03-04", "2024-03-10"]
    table = evaluation.backtest({"flat": baselines.GammaPoisson()}, log, cuts, "1 day", "6 hours")
    assert list(table.index) == ["flat", "last period", "mean of last 8 weeks"]

    counts = pd.Series(1, times).resample("6h").sum()
    flat, last, weeks = (rows for _, rows in table.periods.groupby("model", sort=False))
    assert list(flat["actual"]) == list(counts[flat["start"]])
    assert list(last["expected"]) == pytest.approx(list(counts.shift(1)[last["cut"]]))
    same_hours = sum(counts.shift(28 * back) for back in range(1, 9)) / 8
    assert list(weeks["expected"]) == pytest.approx(list(same_hours[weeks["start"]]))
    assert table.loc["flat"].to_dict() == pytest.approx(
        {
            "expected": flat["expected"].sum(),
            "actual": flat["actual"].sum(),
            "bias": flat["expected"].sum() / flat["actual"].sum() - 1,
            "mean_absolute_error": (flat["expected"] - flat["actual"]).abs().mean(),
            "coverage": flat["actual"].between(flat["lower"], flat["upper"]).mean(),
        }
    )
    assert table["mean_absolute_error"].idxmin() == "mean of last 8 weeks"


def test_a_backtest_on_dates_counts_each_day_once_and_only_known_subjects():
    days = pd.date_range("2024-01-01", periods=40)
    events = ch.Events(days.append([days, days[30:]]), ["a"] * 40 + ["b"] * 40 + ["late"] * 10)
    model = baselines.GammaPoisson()
    periods = evaluation.backtest(model, events, 2, "7 days").periods
    assert list(periods["actual"][periods["model"] == repr(model)]) == [14, 21]
    assert periods["end"].max() == pd.Timestamp("2024-02-10")
    assert evaluation.backtest(model, events, 2, "7 days", arrivals=True)["actual"].iloc[0] == 38
    own = evaluation.backtest(model, events, 1, "14 days", by="sequence").periods
    assert list(zip(own["sequence"], own["actual"], strict=True))[:2] == [("a", 14), ("b", 14)]


@pytest.mark.parametrize("step", [None, 0.5])
def test_a_backtest_of_cascades_by_source(coarse_truth, step):
    events = coarse_truth.simulate(20, 100, step=step, random_state=1)
    table = evaluation.backtest(ch.CoarseHawkes(parts=()), events, [14], 4, 2, by="source")
    own, log = table.periods.iloc[:8], events.to_frame().query("14 <= time < 18")
    assert list(own["actual"]) == list(log.groupby(["source", log["time"] >= 16]).size())
    assert abs(table["bias"].iloc[0]) < 0.3


@pytest.mark.parametrize(
    ("cuts", "message"),
    [([9], "past the end"), ([-1], "nothing to fit"), (6, "nothing to fit"), ([], "empty")],
)
def test_cuts_must_leave_a_past_and_a_future(people, cuts, message):
    with pytest.raises(ValueError, match=message):
        evaluation.backtest(ch.Hawkes(), people.events, cuts, 2)
