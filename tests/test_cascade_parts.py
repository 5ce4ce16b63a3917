"""The numerics of cascade models with parts, against direct calculations."""

import itertools
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import cohawkes as ch
import oracles
from cohawkes.cascades.axis import Axis
from cohawkes.cascades.parts.baseline import Baseline
from cohawkes.cascades.parts.excitation import Excitation
from cohawkes.cascades.parts.objective import Data, PartsObjective
from cohawkes.cascades.parts.parameters import PartsParameters
from cohawkes.cascades.process import CascadeProcess

M = 4
ROWS = [(0, -1, 2.0, 1), (0, 2, 0.5, 1), (1, -1, 1.0, 1), (1, 1.5, 3.0, 0), (1, 3, 1.5, 1)]
ROWS += [(2, 1, 1.0, 1), (2, 4.5, 0.0, 0), (3, -1, 1.0, 1)]
CALENDAR = pd.DataFrame({"sale": [0.0, 2.0, 1.0]}, [0.5, 2.0, 3.5])
# (gate, bins, once); "same" bins let offspring fall in their parent's own.
VARIANTS = list(itertools.product([None, "all", "cross"], [None, "later", "same"], [False, True]))


def make_model(gate, bins, once, popular=True, profile=True):
    """Every part at once: delays by sender, a background, listed pairs and a low diagonal."""
    rng, adds = np.random.default_rng(0), gate == "cross" and not once
    excitation = Excitation(
        np.array([0.7, 4.0]),
        rng.dirichlet([2, 2], M),
        rng.uniform(0.2, 0.6, (M, 1)),
        rng.uniform(0.1, 0.4, (M, 1, 2)),
        np.array([0.01, 0.2, 0.1, 0.05]) * (not once),
        adds,
        same_bin=bins == "same",
    ).with_pairs(np.array([0, 1, 2]), np.array([1, 0, 0]), np.array([0.2, 0.15, 0.1]))
    baseline = Baseline(rng.uniform(0.1, 0.3, M))
    if popular:
        baseline = replace(baseline, shape=np.array([1.3]))
    if profile:
        ages = np.array([0.5, 1, 1.5, 2, 3, 4])
        baseline = replace(baseline, ages=ages, age=np.array([0.2, 0.6, 0, -0.5]))
        baseline = replace(
            baseline, period=12.0, anchor=0.0, n_phases=24, cycle=rng.normal(0, 0.2, 8)
        )
        if gate is None and bins != "same":
            excitation = replace(excitation, fertility=np.array([0.3, 0.2, 0, -0.6]))
    model = ch.Hawkes(gate=gate or "all")
    at = PartsParameters(baseline, excitation, once)
    model._process = CascadeProcess(
        np.arange(M), at, gate or "all", baseline.parts + ("once",) * once
    )
    return model


def simulate(model, gate, bins, n, end=6, seed=0):
    exposure = ch.Exposure(*zip(*ROWS, strict=True)) if gate else None
    return model.simulate(end, n, step=bins and 0.5, exposure=exposure, random_state=seed)


def objective_of(model, events, weights=None, **settings):
    at = model.process_.general.per(events.step or 1)
    data = Data(
        model.clone().set_params(**settings)._settings(events.sources),
        Axis(events),
        events.sources,
        weights,
    )
    return PartsObjective(data, at), at


def direct_rates(at, gate, t, times, sources):
    """Each source's baseline and excitation in continuous time."""
    size, active = np.full((2, M), float(gate is None))
    for v, time, *values in sorted(ROWS if gate else [], key=lambda row: row[1]):
        if time <= t:
            size[v], active[v] = values
    baseline, e, past = at.baseline, at.excitation, times < t
    step = 1 + np.searchsorted(baseline.ages, t - times[0], "right") if past.any() else 0
    level = baseline.by_age()[step] * baseline.by_phase()[int(t % 12 * 2)]
    excited = np.zeros(M)
    for age, u in zip(t - times[past], sources[past], strict=True):
        for p, decay in enumerate(e.decay):
            row = e.sender[u] @ e.receiver[:, :, p].T
            row[e.targets[e.senders == u]] += e.pair[e.senders == u]
            row[u] *= e.own_adds
            row *= active
            row[u] += e.own[u] * (1 if gate == "cross" else active[u])
            if len(e.fertility):
                parent = t - age - times[0]
                row *= e.by_age()[
                    (parent > 1e-12) + np.searchsorted(baseline.ages, parent, "right")
                ]
            excited += e.mix[u, p] * row * decay * np.exp(-decay * age)
    at_risk = ~np.isin(np.arange(M), sources[past]) if at.once else 1
    return baseline.rates * size * (
        1 if gate == "cross" else active
    ) * level * at_risk, excited * at_risk


def direct_log_likelihood(at, gate, times, sources, end):
    knots = np.r_[
        np.arange(0, end + 0.1, 0.5),
        times,
        times[:1, None].repeat(6) + at.baseline.ages[: 6 * len(times)],
    ]
    nodes, weights = np.polynomial.legendre.leggauss(8)
    expected = np.zeros(2)
    for low, high in itertools.pairwise(np.unique(np.minimum(knots, end))):
        values = [
            np.sum(direct_rates(at, gate, low + (high - low) * (x + 1) / 2, times, sources), 1)
            for x in nodes
        ]
        expected += (high - low) / 2 * weights @ values
    own = [
        np.array(direct_rates(at, gate, t, times, sources))[:, v]
        for t, v in zip(times, sources, strict=True)
    ]
    baseline, excited = np.reshape(own, (-1, 2)).T

    def likelihood(z):
        return np.prod(z * baseline + excited) * np.exp(-z * expected[0] - expected[1])

    if not len(shape := at.baseline.shape):
        return np.log(likelihood(1))
    prior = stats.gamma(shape[0], scale=1 / shape[0])
    return np.log(integrate.quad(lambda z: prior.pdf(z) * likelihood(z), 0, 40, epsabs=0)[0])


@pytest.mark.parametrize("popular", [False, True])
@pytest.mark.parametrize(("gate", "once"), [(v[0], v[2]) for v in VARIANTS if v[1] is None])
def test_scores_match_numerical_integration(gate, once, popular):
    model = make_model(gate, None, once, popular)
    events = simulate(model, gate, None, 4)
    expected = [
        direct_log_likelihood(
            model.process_.general, gate, events.time[rows], events.source[rows], 6
        )
        for rows in map(slice, events.offsets[:-1], events.offsets[1:])
    ]
    objective, at = objective_of(model, events)
    assert objective.evaluate(at).log_likelihood == pytest.approx(sum(expected), abs=1e-4)
    # Scores carry the popularity as a gamma distribution with the posterior's mean and variance.
    assert model.sequence_scores(events).to_numpy() == pytest.approx(
        expected, abs=0.1 if popular else 1e-7
    )


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_fit_and_the_scores_agree_and_slopes_match_differences(variant):
    flat, model = make_model(*variant, popular=False), make_model(*variant)
    rows = simulate(model, *variant[:2], 30).to_frame()
    events = simulate(model, *variant[:2], 30)
    if variant[0] != "cross":  # with history, and a calendar
        events = ch.Events(
            rows["time"], rows["sequence"], rows["source"], end=6, step=events.step,
            exposure=events.exposure, calendar=CALENDAR,
        )  # fmt: skip
        more = {
            "columns": ("sale",),
            "moments": np.array([[1.0], [2.0]]),
            "covariates": np.array([0.4]),
        }
        for one in (flat, model):
            at = one.process_.general
            baseline = replace(at.baseline, head_start=np.full(len(at.baseline.shape), 0.3), **more)
            one._process = replace(one.process_, parameters=at.with_baseline(baseline))
    for one, error in ((flat, 1e-8), (model, 0.6)):
        objective, at = objective_of(one, events)
        assert objective.evaluate(at).log_likelihood == pytest.approx(
            one.log_likelihood(events), abs=error
        )
    objective, at = objective_of(
        model, events, np.arange(events.n_sequences) % 3 * 1.0, l1=1.0, l2=3.0
    )
    x = objective.flatten(at)
    slopes = oracles.differences(lambda y: objective.value_and_gradient(y)[0], x, 1e-6)
    assert objective.value_and_gradient(x)[1] == pytest.approx(slopes, rel=1e-4, abs=1e-3)


@pytest.mark.parametrize("bins", [None, "same"])
def test_a_long_cascade_has_the_same_value_and_slopes(bins):
    model = make_model(None, bins, False, popular=False, profile=False)
    events = simulate(model, None, bins, 1, end=4000)
    objective, at = objective_of(model, events)
    assert len(events.to_frame().drop_duplicates()) > 2500
    assert objective.evaluate(at).log_likelihood == pytest.approx(model.log_likelihood(events))
    x = objective.flatten(at)
    slopes = oracles.differences(lambda y: objective.value_and_gradient(y)[0], x, 1e-6)
    assert objective.value_and_gradient(x)[1] == pytest.approx(slopes, rel=1e-4, abs=1e-2)


@pytest.mark.parametrize("popular", [False, True])
@pytest.mark.parametrize(
    ("bins", "once"), [("later", False), ("same", False), ("later", True), ("same", True)]
)
def test_the_chances_of_a_bin_are_those_of_the_simulation(bins, once, popular):
    """Every outcome of the bin after a first event, with up to 6 events at a source."""
    model = make_model(None, bins, once, popular)
    outcomes = np.array(list(itertools.product(range(2 if once else 7), repeat=M)))
    outcomes = outcomes[outcomes[:, 0] == 0] if once else outcomes
    sequence, source = (
        np.repeat(index.ravel(), outcomes.ravel()) for index in np.indices(outcomes.shape)
    )
    roots = np.arange(len(outcomes))
    events = ch.Events(
        np.r_[0 * roots, 0 * source + 0.5],
        np.r_[roots, sequence],
        np.r_[0 * roots, source],
        step=0.5,
    )
    chances = np.exp(model.sequence_scores(events).to_numpy())
    # With both, adoptions in one bin are scored by a lower bound.
    assert 1 - (0.02 if once and bins == "same" else 2e-3) < chances.sum() < 1 + 1e-5
    n = 100_000
    paths = model.simulate_future(
        ch.Events([0], source=[0], step=0.5), 0.5, n_paths=n, random_state=0
    )
    drawn = np.zeros((n, M), int)
    np.add.at(drawn, (paths["path"], paths["source"]), 1)
    common = np.argsort(-chances)[:8]
    seen = [(drawn == outcome).all(axis=1).mean() for outcome in outcomes[common]]
    assert seen == pytest.approx(chances[common], abs=0.005)


@pytest.mark.parametrize("variant", VARIANTS)
def test_own_simulations_pass_the_ks_test_and_scores_add_up(variant):
    model = make_model(*variant)
    events = simulate(model, *variant[:2], 1500)
    assert model.ks_test(events).pvalue > 0.002
    assert model.log_likelihood(events.until(3)) + model.log_likelihood(
        events, since=3
    ) == pytest.approx(model.log_likelihood(events), rel=1e-7)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_summary_stands_for_the_past(variant):
    model = make_model(*variant)
    events, process = simulate(model, *variant[:2], 20), model.process_
    later = events.time >= 3
    offsets = np.r_[0, np.cumsum(later)][events.offsets]
    rest = events.filled(events.time[later], offsets, events.source[later])
    rest = rest.replace(start=0 * events.start + 3, memory=process.summarise(events.until(3)))
    assert process.summarise(rest) == pytest.approx(process.summarise(events), rel=1e-5, abs=1e-12)
    assert model.log_likelihood(rest) == pytest.approx(
        model.log_likelihood(events, since=3), rel=1e-6
    )


@pytest.mark.parametrize("profile", [False, True])
@pytest.mark.parametrize("variant", [v for v in VARIANTS if v[0] != "all"])
def test_what_is_said_of_the_future_agrees_with_its_paths(variant, profile):
    model, n = make_model(*variant, profile=profile), 5000
    past = simulate(model, *variant[:2], 6, end=1)
    paths = model.simulate_future(past, 3, n_paths=n, random_state=0)
    table = model.forecast(past, 3, every=1.5, by="source", n_paths=n)
    assert table.groupby("source")["expected"].sum().to_numpy() == pytest.approx(
        np.bincount(paths["source"]) / n, rel=0.05
    )
    first = paths.groupby(["sequence", "path"])["time"].min()
    assert (first <= 2).sum() / n == pytest.approx(model.event_probability(past, 1).sum(), rel=0.03)
    if not variant[1]:
        early = model.next_event_quantiles(past, [0.2])[0.2]
        assert (
            first <= early[first.index.get_level_values(0)].to_numpy()
        ).sum() / n == pytest.approx(0.2 * (early < 4).sum(), abs=0.06 + 0.2 * (early >= 4).sum())
    if variant[2]:
        assert paths.merge(past.to_frame(), on=["sequence", "source"]).empty
        assert not paths.duplicated(["sequence", "path", "source"]).any()


def test_a_model_with_parts_survives_saving(tmp_path):
    model = make_model(None, None, False)
    events = simulate(model, None, None, 20)
    model.forecast(events, 1)
    model.save(tmp_path / "model")
    for copy in (ch.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.log_likelihood(events) == model.log_likelihood(events)
        assert copy.parts_ == model.parts_


def test_a_slow_kernel_costs_only_its_events_inside_the_horizon():
    model = ch.Hawkes.from_params([1.0], [[1e9]], 1e-10)
    assert 20 < model.simulate(20, random_state=0, max_events=1000).n_events < 200
