import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest

import cohawkes as ch


def test_known_expected_count():
    table = ch.Hawkes.from_params(0.1, 0.5, 1).forecast(ch.Events([1, 2], start=0, end=10), 2)
    assert table["expected"][0] == pytest.approx(0.2738660, abs=1e-7)


def test_a_critical_process_has_its_own_closed_form():
    table = ch.Hawkes.from_params(0.5, 1.0, 2).forecast(ch.Events([], start=0, end=1), 3)
    assert table["expected"][0] == pytest.approx(0.5 * (3 + 2 * 3**2 / 2))


def test_datetimes_in_datetimes_out():
    times = pd.to_datetime(["2024-03-01", "2024-03-02"]).tz_localize("Asia/Tokyo")
    events, model = ch.Events(times), ch.Hawkes.from_params(2.0, 0.0, 1)
    assert model.forecast(events, "12h")["expected"][0] == pytest.approx(1)
    median = model.next_event_quantiles(events, [0.5])[0.5].iloc[0]
    assert (median - times[1]) / pd.Timedelta(days=1) == pytest.approx(np.log(2) / 2)
    assert (
        model.simulate_future(events, pd.Timedelta(days=9), random_state=0)["time"] > times[1]
    ).all()


def test_an_event_that_may_never_come():
    quantiles = ch.Hawkes.from_params(0, 0.5, 1).next_event_quantiles(ch.Events([0.0]), [0.2, 0.9])
    assert list(quantiles.iloc[0]) == pytest.approx([-np.log(1 + 2 * np.log(0.8)), np.inf])


@pytest.fixture(scope="module")
def truths(people, coarse_truth):
    return {
        "pooled": (ch.Hawkes.from_params(0.4, 0.6, 1.5), None),
        "bayes": (ch.Harmless().fit(people.events), None),
        "coarse": (coarse_truth, None),
        "bins": (coarse_truth, 1),
    }


@pytest.mark.parametrize("name", ["pooled", "bayes", "coarse", "bins"])
def test_intervals_cover_as_claimed(truths, name):
    model, step = truths[name]
    events = model.simulate(12, 2000, step=step, random_state=0)
    past = events.until(6)
    table, future = (
        model.forecast(past, 12 - past.end[0], n_paths=500),
        events.to_frame().query("time >= 6"),
    )
    keys = [key for key in ("sequence", "source") if key in table]
    counts = (
        future.groupby(keys).size().reindex(table.set_index(keys).index, fill_value=0).to_numpy()
    )
    # With whole counts, the bounds themselves hold the share that straddles each tail.
    assert (counts < table["lower"]).mean() < 0.06 and (counts <= table["lower"]).mean() > 0.04
    assert (counts > table["upper"]).mean() < 0.06 and (counts >= table["upper"]).mean() > 0.04
    assert counts.mean() == pytest.approx(table["expected"].mean(), rel=0.07)


@pytest.mark.parametrize("name", ["pooled", "bayes", "coarse", "bins"])
def test_ks_is_calibrated_on_short_sequences(truths, name):
    model, step = truths[name]
    pvalues = [
        model.ks_test(model.simulate(3, 100, step=step, random_state=seed)).pvalue
        for seed in range(300)
    ]
    assert 0.02 <= np.mean(np.less(pvalues, 0.05)) <= 0.09


def test_ks_rejects_a_wrong_model(people):
    assert ch.Hawkes.from_params(0.7, 0, 1).ks_test(people.events).pvalue < 1e-6


@pytest.mark.parametrize("end", [10, 60, 500])
def test_ks_agrees_with_scipy(end):
    model = ch.Hawkes.from_params(1, 0.5, 2)
    events = model.simulate(end, random_state=0)
    exact = kstest(model.residuals(events), "expon", method="exact")
    assert model.ks_test(events)[:2] == pytest.approx((exact.statistic, exact.pvalue), abs=1e-3)
