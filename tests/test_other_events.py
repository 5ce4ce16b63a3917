"""A fitted model is applied to other events, compared, copied and handed to scikit-learn."""

import pickle
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import threadpoolctl
from sklearn.model_selection import GridSearchCV

import cohawkes as ch
from cohawkes import baselines, evaluation

EPOCH = 1.7e9


@pytest.fixture(scope="module")
def clocks():
    """One log, with a daily rhythm, on several clocks."""
    log = ch.Hawkes.from_params(2, 0.5, 50).simulate(30, 40, random_state=0).to_frame()
    log = log[log["time"] % 1 < 0.6]
    seconds, who = np.round(EPOCH + 86400 * log["time"], 3), log["sequence"]
    dates = pd.to_datetime(np.round(seconds * 1000), unit="ms")
    zoned = dates.dt.tz_localize("UTC")
    return {
        "numbers": ch.Events(seconds, who),
        "seconds": ch.Events(seconds, who, unit="seconds"),
        "dates": ch.Events(dates, who),
        "hours": ch.Events(dates, who, unit="hours"),
        "utc": ch.Events(zoned, who),
        "tokyo": ch.Events(zoned.dt.tz_convert("Asia/Tokyo"), who),
    }


@pytest.mark.parametrize(
    ("fitted_on", "given"),
    [
        ("seconds", "dates"),
        ("dates", "seconds"),
        ("dates", "hours"),
        ("tokyo", "utc"),
        ("tokyo", "seconds"),
        ("seconds", "tokyo"),
    ],
)
def test_a_declared_clock_is_converted(clocks, fitted_on, given, tmp_path):
    own, other = clocks[fitted_on], clocks[given]
    ch.Hawkes().fit(own).save(tmp_path / "model")
    model, ratio = ch.load(tmp_path / "model"), own.clock.day / other.clock.day
    right = model.forecast(own, "6 hours", "3 hours", n_paths=10)["expected"].to_numpy()
    table = model.forecast(other, other.clock.day / 4, "3 hours", n_paths=10)
    assert table["expected"].to_numpy() == pytest.approx(right, rel=1e-5)
    assert other.clock.to_float("start", table["start"][0]) == pytest.approx(other.end[0])
    assert model.score(other) == pytest.approx(model.score(own) + np.log(ratio))
    assert model.sequence_scores(other).sum() == pytest.approx(model.log_likelihood(other))
    for ask, factor in (
        (lambda x: model.intensity(x, 5)["intensity"].dropna(), ratio),
        (lambda x: model.event_scores(x)["intensity"], ratio),
        (lambda x: model.event_probability(x, "1 hour"), 1),
    ):
        assert ask(other).to_numpy() == pytest.approx(factor * ask(own).to_numpy(), rel=1e-4)
    waits = [
        (x.clock.to_floats("", model.next_event_quantiles(x)[0.5]) - x.end) / x.clock.day
        for x in (own, other)
    ]
    assert waits[0] == pytest.approx(waits[1], rel=1e-4)
    future = model.simulate_future(other, "1 day", random_state=0)["time"]
    ahead = (other.clock.to_floats("time", future) - other.end[0]) / other.clock.day
    assert 0 <= ahead.min() < 0.9 < 1 / ahead.max() < 2


@pytest.mark.parametrize(("fitted_on", "given"), [("numbers", "dates"), ("dates", "numbers")])
def test_an_undeclared_clock_is_refused(clocks, fitted_on, given):
    model = ch.Hawkes(parts=()).fit(clocks[fitted_on])
    for ask in (model.score, model.p_alive, lambda events: model.forecast(events, 1)):
        with pytest.raises(ValueError, match="unit="):
            ask(clocks[given])


@pytest.mark.parametrize("given", ["dates", "seconds"])
def test_one_subjects_rows_need_an_end(clocks, given):
    model, events = ch.Hawkes(parts=()).fit(clocks["dates"]), clocks[given]
    rows, end = events.to_frame().head(20), events.to_frame()["time"].max()
    alone = ch.Events(rows["time"], rows["sequence"], unit=events.clock.unit)
    assert np.isfinite(model.score(alone))
    for ask in (model.p_alive, model.state, lambda events: model.forecast(events, 1)):
        with pytest.raises(ValueError, match=r"well before the end of the fitted data.*end="):
            ask(alone)
    told = ch.Events(rows["time"], rows["sequence"], unit=events.clock.unit, end=end)
    assert model.forecast(told, "1 day")["expected"][0] < 4
    half = events.to_frame().query("sequence < 20")
    half = ch.Events(half["time"], half["sequence"], unit=events.clock.unit)
    assert len(model.forecast(half, "1 day")) == 20


def test_fitted_attributes_cannot_change_the_model(fitted):
    model, events = fitted
    score = model.score(events)
    for one in (model, pickle.loads(pickle.dumps(model))):
        for name in (name for name in dir(one) if name.endswith("_") and name[0] != "_"):
            value = getattr(one, name, None)
            if isinstance(value, np.ndarray) and value.flags.writeable and value.dtype == float:
                before = value.copy()
                value *= 2
                assert np.array_equal(getattr(one, name), before), name
        with pytest.raises(AttributeError):
            one.baseline_ = 1
        assert one.score(events) == score


def test_huge_requests_are_refused_before_any_work(people):
    model, began = ch.Hawkes.from_params(1, 0.5, 1), time.process_time()
    for ask in (
        lambda: model.intensity(people.events, 10**9),
        lambda: model.simulate(10, 2 * 10**9),
        lambda: model.simulate_future(people.events, 1, n_paths=5 * 10**6),
        lambda: model.forecast(people.events, 1, every=2e-5, by=(), n_paths=10**7),
    ):
        with pytest.raises(MemoryError, match="over the limit"):
            ask()
    assert time.process_time() - began < 5


def test_only_an_explosive_model_is_called_so():
    for excitation in (0.5, 1.5):
        with pytest.raises(ValueError, match="max_events") as caught:
            ch.Hawkes.from_params(1, excitation, 1).simulate(1e6, max_events=1000)
        assert ("explosive" in str(caught.value)) == (excitation > 1)


def test_models_that_print_alike_each_get_a_row(cascades):
    masks = [np.eye(4, dtype=bool), np.ones((4, 4), bool)]
    models = [ch.Hawkes(1.5, mask=mask, parts=()) for mask in masks]
    table = evaluation.compare(models, evaluation.split_time(cascades))
    assert table.index.is_unique and len(table) == 2 and table["gain"].iloc[1] > 0


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_comparison_shows_the_warnings_of_its_fits(people, n_jobs):
    models = {"hasty": ch.Hawkes(max_iter=1, parts=()), "patient": ch.Hawkes(parts=())}
    with pytest.warns(ch.FitWarning, match="hasty: Not converged") as caught:
        evaluation.compare(models, evaluation.split_time(people.events), n_jobs=n_jobs)
    assert len(caught) == 1


def test_comparisons_in_threads_leave_no_setting_changed(people):
    def settings():
        return list(warnings.filters), [x["num_threads"] for x in threadpoolctl.threadpool_info()]

    split, models = evaluation.split_time(people.events), [ch.Hawkes(parts=()), baselines.DMHP(2)]
    evaluation.compare(models, split)
    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = settings()
        list(pool.map(lambda _: evaluation.compare(models, split), range(12)))
        assert settings() == before


def test_scikit_learn_searches_over_whole_sequences():
    events = ch.Hawkes.from_params(0.3, 0.6, 2).simulate(30, 60, random_state=0)
    search = GridSearchCV(ch.Hawkes(parts=()), {"decay": [0.02, 2.0, 200.0]}, cv=3).fit(events)
    assert search.best_params_ == {"decay": 2.0}
    assert search.score(events) == ch.Hawkes(2.0, parts=()).fit(events, None).score(events, None)
    with pytest.raises(TypeError, match="takes no graph"):
        ch.Hawkes().fit(events, np.ones(60))


def test_every_model_has_the_members_that_the_reference_lists(fitted):
    model, _ = fitted
    names = ["baseline_", "excitation_", "decay_", "unit_", "parts_", "standard_errors", "state"]
    assert [name for name in names if not hasattr(model, name)] == []


def test_gamma_poisson_has_standard_errors_that_match_refits():
    rng, fits = np.random.default_rng(0), []
    for _ in range(150):
        counts = rng.poisson(rng.gamma(2, 0.25, 300) * 10)
        who, ends = np.repeat(np.arange(300), counts), dict.fromkeys(range(300), 10)
        events = ch.Events(rng.uniform(0, 10, len(who)), who, start=0, end=ends)
        model = baselines.GammaPoisson().fit(events)
        fits.append([model.baseline_, model.shape_])
    table = model.standard_errors(events)
    assert list(table["parameter"]) == ["baseline", "shape"]
    assert list(table["standard_error"] / table["estimate"]) == pytest.approx(
        np.std(np.log(fits), axis=0), rel=0.2
    )
