import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.metrics import normalized_mutual_info_score
from sklearn.utils.validation import check_is_fitted

import cohawkes as ch
from cohawkes import baselines, datasets, evaluation

ADAPTATIONS = ["bayes", "none", "maml", "fomaml", "reptile"]


def test_planted_communities_are_found_and_help():
    data = datasets.make_communities(random_state=1)
    split = evaluation.split_time(data.events)
    model = ch.Harmless(4).fit(split.train, data.graph)
    assert normalized_mutual_info_score(data.identity, model.membership_.argmax(axis=1)) >= 0.95
    assert split.score(model) - split.score(ch.Harmless(4).fit(split.train)) >= 0.05
    assert model.baseline_ == pytest.approx([row[0] for row in datasets.BEHAVIOURS], rel=0.2)
    errors = model.standard_errors(split.train).query("parameter == 'baseline'")
    assert (
        np.abs(errors["estimate"] - [row[0] for row in datasets.BEHAVIOURS])
        < 4 * errors["standard_error"]
    ).all()
    assert (errors["standard_error"] < 0.3 * errors["estimate"]).all()


def test_alike_subjects_fall_back_to_the_pooled_fit():
    events = ch.Hawkes.from_params(0.4, 0.5, 2).simulate(8, 1000, random_state=0)
    model = ch.Harmless().fit(events)
    assert model.log_likelihood(events) == pytest.approx(
        ch.Hawkes().fit(events).log_likelihood(events), abs=0.05
    )
    assert "pooled fit" in str(model.summary())


def test_every_form_of_graph_gives_one_fit(people):
    edges = people.graph.to_frame()
    matrix = sparse.coo_array((np.ones(len(edges)), (edges["source"], edges["target"])), (400, 400))
    forms = [
        (edges["target"], edges["source"]),
        edges,
        edges.to_numpy(),
        list(edges.itertuples(index=False)),
        matrix + matrix.T,
        nx.from_pandas_edgelist(edges),
    ]
    expected = ch.Harmless(adaptation="none").fit(people.events, people.graph).membership_
    for form in forms:
        assert np.array_equal(
            ch.Harmless(adaptation="none").fit(people.events, form).membership_, expected
        )


def test_strangers_and_nodes_without_events(people):
    edges = people.graph.to_frame().query("source >= 20 and target >= 20")
    model = ch.Harmless(4).fit(
        people.events.select(range(300)), ch.Graph(edges["source"], edges["target"], True)
    )
    assert list(model.subjects().index) == list(range(300))
    unseen = people.events.select(range(300, 400))
    table = unseen.to_frame()
    strangers = ch.Events(
        table["time"], table["sequence"] + 1000, start=dict.fromkeys(range(1300, 1400), 0), end=10
    )
    assert (
        model.log_likelihood(unseen)
        > model.log_likelihood(strangers)
        > ch.Hawkes().fit(people.events).log_likelihood(unseen)
    )


@pytest.mark.parametrize("adaptation", ADAPTATIONS)
def test_mini_batches_reach_the_full_batch_score(adaptation):
    split = evaluation.split_time(datasets.make_communities(3000, random_state=2).events)
    full, batched = (
        ch.Harmless(adaptation=adaptation, batch_size=size).fit(split.train) for size in (None, 150)
    )
    assert batched.converged_
    assert batched.responsibility_.shape == (3000, 3)
    assert split.score(batched) == pytest.approx(split.score(full), abs=0.005)


@pytest.mark.parametrize("adaptation", ADAPTATIONS)
@pytest.mark.parametrize("inference", ["collapsed", "mean-field"])
def test_awkward_little_inputs(adaptation, inference):
    events = ch.Events([0, 0, 1, 2, 2, 3.5], list("aaabbc"), start={"d": 0})
    model = ch.Harmless(5, adaptation=adaptation, inference=inference).fit(
        events, (["a", "b"], ["b", "x"])
    )
    assert np.isfinite(model.log_likelihood(events))
    assert np.isfinite(model.subjects().to_numpy()).all()


def test_baselines_are_what_they_say(people):
    events = people.events
    assert baselines.MLECom().fit(events).log_likelihood(events) == pytest.approx(
        ch.Hawkes(parts=()).fit(events).log_likelihood(events)
    )
    long = ch.Hawkes.from_params(0.5, 0.5, 2).simulate(500, 3, random_state=0)
    alone = ch.Hawkes(parts=()).fit(long.select([1]))
    own = baselines.MLESep().fit(long).subjects().loc[1, ["baseline", "excitation", "decay"]]
    assert list(own) == pytest.approx([alone.baseline_, alone.excitation_, alone.decay_], rel=1e-3)
    loose, tight = (
        np.log(baselines.MTL(p).fit(events).subjects()["baseline"]).std() for p in (1, 100)
    )
    assert tight < loose / 5
    blind = baselines.TwoStep(4, parts=()).fit(events.until(3), people.graph).membership_
    assert np.array_equal(
        baselines.TwoStep(4, parts=()).fit(events, people.graph).membership_, blind
    )


def test_scikit_learn_habits(people, tmp_path):
    model = ch.Harmless(adaptation="none", random_state=np.random.RandomState(0))
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    check_is_fitted(model.fit(people.events, people.graph))
    model.save(tmp_path / "model")
    assert ch.load(tmp_path / "model").random_state is None


def test_a_fit_says_why_it_stopped(people):
    def report(**settings):
        return ch.Harmless(parts=(), **settings).fit(people.events).report_

    assert "less than tol" in report(adaptation="none").reason
    with pytest.warns(ch.FitWarning, match="max_iter"):
        assert not report(max_iter=1).stalled
    stalled = report(n_points=16, tol=1e-12)
    assert stalled.stalled and not stalled.converged and "n_points" in stalled.reason
    assert stalled.optimality > 1e-12
