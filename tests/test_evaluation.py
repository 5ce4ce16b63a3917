import numpy as np
import pytest

import cohawkes as ch
from cohawkes import baselines, datasets, evaluation


def test_compare_pairs_models_by_sequence(people):
    split = evaluation.split_last(people.events)
    table = evaluation.compare({"pooled": ch.Hawkes(), "ours": ch.Harmless(4)}, split, people.graph)
    gains = split.scores(ch.Harmless(4).fit(split.train, people.graph)) - split.scores(
        ch.Hawkes().fit(split.train)
    )
    assert list(table.loc["ours", ["gain", "standard_error"]]) == pytest.approx(
        [gains.mean(), gains.std() / np.sqrt(len(gains))]
    )


def test_multi_split_picks_the_better_candidate(people):
    split = evaluation.split_time(people.events)
    methods = {
        "pooled": baselines.MLECom(),
        "mixture": evaluation.candidates(baselines.DMHP(), n_identities=[1, 4]),
    }
    table, whole = (
        evaluation.multi_split(methods, split),
        evaluation.compare([ch.Hawkes(parts=()), baselines.DMHP(4)], split),
    )
    assert table["chosen"]["mixture"] == "DMHP(n_identities=4)"
    assert table["gain"]["mixture"] == pytest.approx(whole["gain"].iloc[1], abs=0.02)
    assert table["p_value"]["mixture"] < 0.01


def test_select_refits_the_best(people):
    found = evaluation.select(
        evaluation.candidates(ch.Harmless(adaptation="maml"), n_identities=[1, 4], eta=[0.01, 0.1]),
        people.events,
        n_jobs=2,
    )
    assert found.model.n_identities == 4
    assert found.table["score"].idxmax() == repr(found.model)
    assert found.model.responsibility_.shape == (400, 4)


def test_split_sequences_shares_none(cascades):
    split = evaluation.split_sequences(cascades, 0.2)
    assert (split.train.n_sequences, len({*split.train.sequences, *split.test.sequences})) == (
        30,
        150,
    )


def test_the_papers_generator():
    data = datasets.make_paper_synthetic(random_state=0)
    assert (data.events.n_sequences, len(data.graph.nodes), data.events.time.max()) == (50, 50, 1)
    mu, a, _ = data.parameters.T
    assert data.events.n_events == pytest.approx((mu / (1 - a)).sum(), rel=0.15)
    assert (
        datasets.make_paper_synthetic(mixing=10, random_state=0).graph.n_edges
        > 1.5 * data.graph.n_edges
    )


def test_the_stackoverflow_loader(tmp_path):
    rows = [
        (1, 2, 10),
        (1, 9, 20),
        (2, 8, 30),
        (2, 8, 50),
        (3, 9, 15),
        (3, 9, 25),
        (4, 1, 35),
        (5, 5, 11),
        (5, 9, 12),
        (4, 1, -5),
        (4, 1, 3e6),
    ]
    (tmp_path / "a2q.txt").write_text("".join(f"{a} {b} {int(1.447e9 + t)}\n" for a, b, t in rows))
    events, graph = datasets.load_stackoverflow(tmp_path / "a2q.txt")
    assert (list(events.sequences), graph.n_edges, graph.n_self_loops) == ([1, 2, 5], 2, 1)
    assert list(events.time[:4]) == [0, 0.25, 0.5, 1]
