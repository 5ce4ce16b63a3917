"""Known answers on public data; skipped when the files are absent."""

import numpy as np
import pytest

import cohawkes as ch
from cohawkes import datasets, evaluation
from cohawkes.cli import main
from cohawkes.io.reading import read_columns


@pytest.mark.parametrize("minutes", [1 / 60, 1, 525_960])
def test_niwa_in_any_unit(data, minutes):
    seconds = np.unique(ch.read_events(data / "niwa-retweets.csv").time)
    events = ch.Events((seconds - seconds[0]) / 60 / minutes, start=0)
    model = ch.Hawkes(parts=()).fit(events)
    found = model.baseline_ / minutes, model.excitation_, model.decay_ / minutes
    assert found == pytest.approx((0.063281, 0.96021, 0.079113), rel=1e-3)
    assert model.log_likelihood(events) - 4772 * np.log(minutes) == pytest.approx(
        -1114.3641, abs=1e-4
    )


def test_mathoverflow_cut(data):
    log = read_columns(data / "sx-mathoverflow-a2q.txt", sequence=0, target=1, time=2)
    time, answerer, asker = (
        log[role][log["time"] >= 1.399e9] for role in ("time", "sequence", "target")
    )
    time = (time - time.min()) / np.ptp(time)
    split = evaluation.split_time(ch.Events(time, answerer), 0.8)
    pooled, alone = (
        split.score(model.fit(split.train))
        for model in (ch.Hawkes(parts=()), ch.Harmless(parts=()))
    )
    assert (split.train.n_sequences, split.counts().sum(), round(pooled, 4)) == (3133, 3636, 2.3692)
    assert alone - pooled >= 0.105
    for graph in (
        (answerer[time < 0.8], asker[time < 0.8]),
        np.random.default_rng(0).choice(split.train.sequences, (2, 15_000)),
    ):
        assert split.score(ch.Harmless(parts=()).fit(split.train, graph)) >= alone - 0.005
    assert split.score(ch.Harmless(n_timescales=4, parts=()).fit(split.train)) - pooled >= 0.125


def test_mathoverflow_last_events(data):
    events, graph = datasets.load_mathoverflow(data / "sx-mathoverflow-a2q.txt")
    assert (events.n_sequences, graph.n_edges, graph.n_self_loops) == (1529, 6937, 400)
    models = evaluation.candidates(
        ch.Harmless(6, parts=()), adaptation=["maml", "fomaml", "reptile"]
    )
    table = evaluation.compare([ch.Hawkes(parts=()), *models], evaluation.split_last(events), graph)
    assert round(table["score"].iloc[0], 4) == 1.1366
    assert table["gain"][1:].min() >= 0.05 and table["gain"].max() >= 0.09


def test_linkedin(data):
    events, graph = datasets.load_linkedin(data / "linkedin.csv")
    assert (events.n_sequences, graph.n_edges) == (1369, 12_815)
    assert (
        round(
            evaluation.compare([ch.Hawkes(parts=())], evaluation.split_last(events))["score"].iloc[
                0
            ],
            4,
        )
        == 1.5803
    )
    rows = events.to_frame()
    split = evaluation.split_last(ch.Events(rows["time"], rows["sequence"], start=0, end="last"))
    table = evaluation.compare([ch.Hawkes(parts=()), ch.Harmless(parts=())], split, graph)
    assert round(table["score"].iloc[0], 3) == 2.064
    assert table["gain"].iloc[1] >= -0.01


def test_acl(data):
    sizes = ch.read_exposure(data / "acl-venue-sizes.csv", "venue", "year")
    events = ch.read_events(
        data / "acl-word-events.csv", "year", "word", "venue", step=1, exposure=sizes
    )
    coarse = ch.CoarseHawkes(decay=0.5, parts=()).fit(events)
    assert events.n_scored() == 89_990
    assert ch.Hawkes(0.5, parts=()).fit(events).log_likelihood(events) == pytest.approx(
        -135_953.05, abs=0.01
    )
    assert coarse.log_likelihood(events) >= -137_279.8
    assert list(coarse.ranking().index[:4]) == ["EMNLP", "ACL", "COLING", "NAACL"]


def test_memetracker(data):
    events = ch.read_events(data / "memetracker-top100.csv", "unix_time", "cascade", "source")
    train, test = events[:1500], events[1500:1800]
    model = ch.CoarseHawkes().fit(train)
    assert {"once", "popularity", "timescales"} <= set(model.parts_)
    assert model.score(test) > ch.CoarseHawkes(parts=()).fit(train).score(test) + 0.2
    forecast = model.forecast(test, 30 * 86_400, n_paths=50)
    assert not forecast.merge(test.to_frame(), on=["sequence", "source"])["expected"].any()


def test_911(data, tmp_path, capsys):
    assert datasets.load_911(data / "911-calls.csv.gz").events.n_sequences == 68
    command = [
        "forecast",
        str(data / "911-calls.csv.gz"),
        "--time",
        "timestamp",
        "--sequence",
        "zip",
        "--horizon",
        "7 days",
    ]
    assert main(command) == 1
    assert "22,996 rows" in capsys.readouterr().err
    assert main([*command, "--drop-missing"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 115


@pytest.mark.parametrize("year", [1996, 2002, 2004, 2010, 2013])
def test_acl_before_some_venues_began(data, year):
    sizes = ch.read_exposure(data / "acl-venue-sizes.csv", "venue", "year")
    events = ch.read_events(
        data / "acl-word-events.csv", "year", "word", "venue", step=1, exposure=sizes
    ).until(year)
    coarse, vanilla = (
        kind(decay=0.5, parts=()).fit(events) for kind in (ch.CoarseHawkes, ch.Hawkes)
    )
    assert 0 < vanilla.score(events) - coarse.score(events) < 0.2
    assert coarse.converged_ and coarse.influence_.max() < 5


@pytest.mark.filterwarnings("ignore::cohawkes.FitWarning")
def test_more_time_scales_than_the_pool_needs_still_tell_subjects_apart(data):
    events = ch.read_events(data / "grocery.csv.gz", "date", "customer").until("2007-01-01")
    pooled = ch.Hawkes(parts=()).fit(events).log_likelihood(events)
    assert ch.Harmless(n_timescales=4).fit(events).log_likelihood(events) > pooled + 150
