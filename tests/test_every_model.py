"""What must hold for every kind of model."""

import pickle

import numpy as np
import pytest
import sklearn.base

import cohawkes as ch
from cohawkes import backend


def adapts_by_steps(model):
    """Such models adapt once, at `since`, so their scores do not chain."""
    return type(model).__name__ in ("MTL", "MLESep") or getattr(model, "adaptation", "") == "maml"


def test_scores_add_up_across_a_cut(fitted):
    model, events = fitted
    past, future = model.log_likelihood(events.until(6)), model.log_likelihood(events, since=6)
    assert np.isfinite(future)
    if not adapts_by_steps(model):
        assert past + future == pytest.approx(model.log_likelihood(events), rel=1e-10)
    assert model.sequence_scores(events, 6).sum() == pytest.approx(future, rel=1e-9)


def test_event_scores_and_the_last_quiet_make_the_likelihood(fitted):
    model, events = fitted
    table = events.to_frame()
    closed = ch.Events(
        table["time"], table["sequence"], table.get("source"), end="last", step=events.step
    )
    scores = model.event_scores(closed)
    assert len(scores) == closed.n_scored()
    assert scores["log_density"].sum() == pytest.approx(
        model.log_likelihood(closed), abs=0.01 * len(scores)
    )
    assert scores["background"].between(0, 1 + 1e-12).all()


def test_the_next_event_has_a_normalised_density(fitted):
    model, events = fitted
    one = events.select([events.sequences[np.argmax(events.lengths == 5)]])
    if one.step:
        waits = one.step * np.arange(1, 100)
        total = sum(
            np.exp(model.next_event_log_density(one, one.last_time + wait))[0] for wait in waits
        )
    else:
        waits = np.geomspace(1e-9, 1e9, 200)
        density = [
            np.exp(model.next_event_log_density(one, one.last_time + wait))[0] for wait in waits
        ]
        total = np.trapezoid(density * waits, np.log(waits))
    assert total == pytest.approx(1, abs=2e-3)


def test_forecasts_agree_with_simulated_futures(fitted):
    model, events = fitted
    some, n = events.select(events.sequences[:30]), 2000
    table, paths = (
        model.forecast(some, 2.0),
        model.simulate_future(some, 2.0, n_paths=n, random_state=0),
    )
    assert paths["time"].between(some.end[0], some.end[0] + 2, inclusive="right").all()
    assert len(paths) / n == pytest.approx(table["expected"].sum(), rel=0.03)
    assert len(paths.groupby(["sequence", "path"])) / n == pytest.approx(
        model.event_probability(some, 2.0).sum(), rel=0.03
    )
    keys = [key for key in ("sequence", "source") if key in table]
    counts = paths.groupby([*keys, "path"]).size().unstack(fill_value=0)
    counts = (
        table[keys].join(counts.reindex(columns=range(n)), on=keys).drop(columns=keys).fillna(0)
    )
    # Each bound is the 5% quantile of its tail: little lies beyond it, and enough beyond or at it.
    for bound, beyond, reached in (("lower", "lt", "le"), ("upper", "gt", "ge")):
        assert getattr(counts, beyond)(table[bound], axis=0).mean(axis=None) < 0.06
        assert getattr(counts, reached)(table[bound], axis=0).mean(axis=1).min() > 0.02
    assert list(table.columns[-3:]) == ["expected", "lower", "upper"]


def test_intensity_at_the_events_is_theirs(fitted):
    model, events = fitted
    one = events.select([events.sequences[np.argmax(events.lengths)]])
    scores = model.event_scores(one)
    keys = [key for key in ("time", "source") if key in scores]
    both = scores.merge(model.intensity(one, np.unique(one.time)), on=keys)
    assert len(both) == len(scores)
    assert both["intensity_x"].to_numpy() == pytest.approx(both["intensity_y"].to_numpy())


def test_saving_pickling_and_cloning(fitted, tmp_path):
    model, events = fitted
    model.save(tmp_path / "model")
    for copy in (ch.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.log_likelihood(events, since=5) == model.log_likelihood(events, since=5)
        assert str(copy.summary()) == str(model.summary())
        assert np.array_equal(
            copy.simulate(5, 3, random_state=0).time, model.simulate(5, 3, random_state=0).time
        )
    assert sklearn.base.clone(model).get_params() == model.get_params()
    assert not hasattr(model.clone(), "baseline_")
    assert "<table" in model._repr_html_()


def test_threads_do_not_change_a_bit(fitted, people):
    model, events = fitted
    before, results = backend.get_num_threads(), []
    for count in (1, 2):
        backend.set_num_threads(count)
        refit = model.clone().fit_any(events, people.graph)
        results.append(
            (refit.log_likelihood(events), refit.forecast(events, 1, n_paths=20).to_csv())
        )
    backend.set_num_threads(before)
    assert results[0] == results[1]


def test_unit_origin_order_and_labels_do_not_matter(fitted, people):
    model, events = fitted
    table, edges, unit = (
        events.to_frame().sample(frac=1, random_state=0),
        people.graph.to_frame(),
        86400.0,
    )
    name = {label: f"s{(label * 7919) % 1009}" for label in range(400)}
    moved = ch.Events(
        1e6 + unit * table["time"],
        table["sequence"].map(name),
        table.get("source"),
        start={name[label]: 1e6 for label in events.sequences},
        end=1e6 + unit * events.end[0],
        step=events.step and unit * events.step,
    )
    other = model.clone()
    if getattr(model, "decay", None):
        other.set_params(decay=np.divide(model.decay, unit))
    other.fit_any(moved, (edges["source"].map(name), edges["target"].map(name)))
    assert other.score(moved) + (0 if events.step else np.log(unit)) == pytest.approx(
        model.score(events), abs=2e-4
    )
