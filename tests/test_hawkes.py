import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import cohawkes as ch
import oracles
from cohawkes import baselines, datasets


def estimates(model):
    return np.hstack([model.baseline_, model.excitation_, model.decay_])


@pytest.mark.parametrize(
    ("truth", "end", "seed"),
    [((0.01, 0.8, 0.025), 2922, s) for s in range(4)] + [((1, 0.5, 2), 10, s) for s in range(4)],
)
def test_slow_and_tiny_fits_reach_the_optimum(truth, end, seed):
    events = ch.Hawkes.from_params(*truth).simulate(end, random_state=seed)
    model = ch.Hawkes(parts=()).fit(events)
    rival = minimize(
        lambda x: -oracles.univariate(events.time, 0, end, *np.exp(x)),
        np.log(truth),
        bounds=[(-12, 6)] * 3,
    )
    assert model.converged_
    assert model.log_likelihood(events) >= -rival.fun - 0.01


@pytest.mark.parametrize(("end", "n"), [(100_000, 1), (10, 20_000)])
def test_planted_time_scales_are_recovered_within_their_errors(end, n):
    truth = ch.Hawkes.from_params(0.5, [0.3, 0.4], [0.5, 20.0])
    events = truth.simulate(end, n, random_state=0)
    table = ch.Hawkes(n_timescales=2).fit(events).standard_errors(events)
    assert (np.abs(table["estimate"] - estimates(truth)) < 4 * table["standard_error"]).all()
    assert (table["standard_error"] < 0.05 * table["estimate"]).all()


def test_discrete_time_without_sources():
    events = ch.Hawkes.from_params(0.5, 0.6, 0.3).simulate(2000, 50, step=2, random_state=0)
    assert estimates(ch.Hawkes().fit(events)) == pytest.approx([0.5, 0.6, 0.3], rel=0.1)


def test_weights_count_as_repeats(people):
    table = people.events.to_frame()
    twice = table[table["sequence"] % 2 == 0]
    both = pd.concat([table, twice.assign(sequence=twice["sequence"] + 1000)])
    events = ch.Events(table["time"], table["sequence"])
    weighted = ch.Hawkes(parts=()).fit(
        events, weights={label: 2 - label % 2 for label in events.sequences}
    )
    assert estimates(weighted) == pytest.approx(
        estimates(ch.Hawkes(parts=()).fit(ch.Events(both["time"], both["sequence"]))), rel=1e-3
    )
    assert not hasattr(weighted, "aic_")


def test_flags_and_criteria():
    regular = ch.Hawkes(parts=()).fit(ch.Events(np.arange(50.0), start=-1))
    assert "At a boundary" in str(regular.summary())
    assert regular.bic_ - regular.aic_ == pytest.approx(3 * (np.log(50) - 2))
    growing = ch.Hawkes.from_params(1, 1.5, 1).simulate(12, random_state=0)
    assert "Explosive" in str(ch.Hawkes(parts=()).fit(growing).summary())
    with pytest.warns(ch.FitWarning, match="Not converged"):
        assert not ch.Hawkes(parts=(), max_iter=1).fit(growing).converged_


def test_different_rates_are_not_mistaken_for_contagion():
    rates = np.random.default_rng(0).gamma(1.0, 1.0, 2000)
    events = datasets.make_communities(
        2000, [(rate, 0, 1) for rate in rates], random_state=0
    ).events
    model, poisson = ch.Harmless().fit(events), baselines.GammaPoisson().fit(events)
    assert ch.Hawkes(parts=()).fit(events).excitation_ > 0.5
    assert np.average(model.subjects()["excitation"], weights=events.lengths) < 0.15
    assert (poisson.shape_, poisson.baseline_) == pytest.approx((1, 1), rel=0.15)
