"""A sharded log must give the answers of the same log on one machine."""

import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import cohawkes as ch
from cohawkes import baselines, evaluation

SMALL = {"shard_size": 8000, "sample_size": 2500}


def shuffled(table):
    return table.sample(frac=1, random_state=0).reset_index(drop=True)


def both(table, sizes=SMALL, **options):
    """The log on one machine and in shards. An option that names a column stands for it."""

    def build(rows, **more):
        named = {k: rows[v] if isinstance(v, str) and v in table else v for k, v in options.items()}
        return ch.Events(rows.time, rows.sequence, getattr(rows, "source", None), **named, **more)

    return build(table), build(dd.from_pandas(table, npartitions=3), **sizes)


@pytest.fixture(scope="module")
def subjects():
    """Two kinds of subject, on [0, 10]."""
    kinds = [(0.3, 0.3, 4.0), (1.0, 0.5, 15.0)]
    tables = [ch.Hawkes.from_params(*kind).simulate(10, 900, random_state=1) for kind in kinds]
    tables = [one.to_frame().eval(f"sequence = 2 * sequence + {k}") for k, one in enumerate(tables)]
    return shuffled(pd.concat(tables))


@pytest.fixture(scope="module")
def dated(subjects):
    time = pd.Timestamp("2024-03-25", tz="Europe/Paris") + pd.to_timedelta(subjects.time, "D")
    labels = subjects.sequence.map("user {}".format)
    return pd.DataFrame({"time": time.dt.as_unit("s"), "sequence": labels})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"start": "2024-03-27", "end": "2024-04-02", "unit": "hours"},
        {"start": "2024-04-03", "end": "last"},
        {"start": "joined", "end": "left"},
        {"target": "to", "count": "n", "end": "2024-04-02"},
    ],
)
def test_the_shards_hold_the_same_events(dated, options):
    rng, by_user = np.random.default_rng(0), dated.groupby("sequence").time
    table = dated.assign(
        joined=by_user.transform("min") - pd.Timedelta(hours=1),
        left=by_user.transform("max").where(dated.sequence < "user 5"),
        to=pd.Series(rng.integers(2500, size=len(dated)))
        .map("user {}".format)
        .where(dated.index % 3 > 0),
        n=rng.integers(1, 3, len(dated)),
    )
    covariates = pd.DataFrame({"x": range(1800)}, [f"user {j}" for j in range(1800)])
    local, sharded = both(table, SMALL | {"sample_size": 10**6}, covariates=covariates, **options)
    assert sharded.n_shards == 3 and len(sharded) == len(local)
    for one, many in (
        (local, sharded),
        (local.until("2024-04-03 12:00"), sharded.until("2024-04-03 12:00")),
    ):
        whole = many.sample()
        for name in vars(one).keys() - {"packed", "received_outside", "_covariates", "grid_origin"}:
            np.testing.assert_equal(getattr(whole, name), getattr(one, name), name)
        assert whole.covariates.equals(one.covariates)
        assert many.n_scored("2024-04-01") == one.n_scored("2024-04-01")


@pytest.mark.parametrize("time", [None, "date"])
def test_a_parquet_folder_is_read_where_it_lies(dated, time, tmp_path):
    for day, rows in dated.rename(columns={"sequence": "User"}).groupby(dated.time.dt.day):
        rows.assign(date=rows.time.dt.date).to_parquet(tmp_path / f"{day}.parquet")
    local = ch.read_events(tmp_path, time, "user")
    sharded = ch.read_events(tmp_path, time, "user", sharded=True, **SMALL)
    labels = ["user 7", "user 1000", "user 31"]
    assert sharded.select(labels).to_frame().equals(local.select(labels).to_frame())
    assert 2000 < len(sharded.sample()) < 3000 and sharded.n_sequences == local.n_sequences


def assert_same_fit(model, local, sharded, cut, within):
    """The sample alone must be clearly worse, or the comparison would show nothing."""
    train = local.until(cut)
    one, many = model.clone().fit(train), model.clone().fit(sharded.until(cut))
    assert many.converged_
    assert many.score(sharded, since=cut) == pytest.approx(one.score(local, since=cut), abs=0.002)
    assert many.score(train) == pytest.approx(one.score(train), abs=within)
    assert many.report_.log_likelihood == pytest.approx(many.log_likelihood(train))
    assert model.fit(sharded.until(cut).sample()).score(train) < one.score(train) - 2 * within
    return many


@pytest.mark.parametrize(
    ("model", "within"),
    [
        (ch.Hawkes(parts=(), l1=300), 1e-6),
        (ch.Hawkes(parts=["dropout"]), 1e-4),
        (ch.Harmless(2, parts=(), adaptation="none"), 1e-5),
        (ch.Harmless(2, parts=()), 5e-4),
        (ch.Harmless(2), 3e-4),
    ],
    ids=repr,
)
def test_sequences_are_fitted_as_on_one_machine(subjects, model, within, tmp_path):
    local, sharded = both(subjects)
    fitted = assert_same_fit(model, local, sharded, 8, within)
    assert f"{local.until(8).n_scored():,}" in str(fitted.summary())
    fitted.save(tmp_path / "model")
    assert ch.load(tmp_path / "model").score(sharded) == pytest.approx(fitted.score(local))


@pytest.fixture(scope="module")
def cascades():
    """Two sources lead a pair each, and one more is so rare that the sample has none of it."""
    excitation = 0.2 * np.eye(6)
    excitation[0, 1:3], excitation[3, 4:6] = 0.7, 0.3
    truth = ch.Hawkes.from_params([0.2] * 6, excitation, 3.0, sources=list("abcdef"))
    table = truth.simulate(10, 900, random_state=0).to_frame()
    table.loc[table.index[(table.sequence == 1) & (table.time < 8)][1:3], "source"] = "rare"
    return shuffled(table)


@pytest.mark.parametrize(
    ("model", "step", "within"),
    [
        (ch.CoarseHawkes(parts=()), None, 1e-6),
        (ch.CoarseHawkes(2, 3.0, parts=(), l2=50), 0.25, 1e-5),
        (ch.CoarseHawkes(parts=["popularity"]), None, 5e-5),
        (ch.CoarseHawkes(), None, 1e-3),
        (ch.Hawkes(parts=(), mask=~np.eye(7, k=2, dtype=bool)), None, 1e-6),
        (ch.Hawkes(), None, 1e-3),
    ],
    ids=repr,
)
def test_cascades_are_fitted_as_on_one_machine(cascades, model, step, within):
    table = cascades.assign(time=cascades.time // step * step) if step else cascades
    local, sharded = both(table, step=step)
    assert "rare" not in sharded.sample().to_frame().source.unique()
    fitted = assert_same_fit(model, local, sharded, 8, within)
    one, many = (fitted.forecast(events, 2, by="source") for events in (local, sharded))
    np.testing.assert_allclose(many.expected, one.expected, rtol=0.02, atol=0.5)


def test_a_repeat_outside_the_sample_is_seen(cascades):
    first = cascades.sort_values("time").drop_duplicates(["sequence", "source"])
    unseen = np.setdiff1d(first.sequence, both(first)[1].sample().sequences)[0]
    again = first[first.sequence == unseen].tail(1).assign(time=9.99)
    sharded = both(pd.concat([first, again], ignore_index=True))[1]
    assert "once" in ch.CoarseHawkes().fit(sharded.sample()).parts_
    fitted = ch.CoarseHawkes().fit(sharded)
    assert "once" not in fitted.parts_ and np.isfinite(fitted.score(sharded))
    with pytest.raises(ValueError, match=f"appears twice in sequence {unseen}"):
        ch.CoarseHawkes(parts=["once"]).fit(sharded)


@pytest.mark.parametrize("parts", ["auto", ()])
def test_subjects_who_are_alike_stay_so(parts):
    table = ch.Hawkes.from_params(0.5, 0.5, 5).simulate(10, 1500, random_state=0).to_frame()
    local, sharded = both(table, start=0)
    fitted, pooled = ch.Harmless(parts=parts).fit(sharded), ch.Hawkes(parts=()).fit(local)
    assert np.ptp(fitted.excitation_) == 0
    assert fitted.excitation_[0] == pytest.approx(pooled.excitation_, abs=0.002)


def test_a_bot_outside_the_sample_bends_no_fit():
    table = ch.Hawkes.from_params(0.5, 0.5, 5).simulate(10, 1500, random_state=0).to_frame()
    table = pd.concat([table, pd.DataFrame({"sequence": 1501, "time": np.linspace(0, 9, 4000)})])
    local, sharded = both(shuffled(table))
    assert 1501 not in sharded.sample().sequences
    assert ch.Hawkes().fit(sharded).excitation_ == pytest.approx(
        ch.Hawkes().fit(local).excitation_, abs=0.002
    )


def test_answers_by_sequence_are_those_of_one_machine(dated):
    local, sharded = both(dated)
    model = ch.Harmless(2, parts=["cycle", "dropout"]).fit(sharded.sample())
    for ask in (
        lambda events: model.sequence_scores(events, since="2024-04-01"),
        lambda events: model.p_alive(events),
        lambda events: model.event_probability(events, "1 day"),
        lambda events: model.next_event_quantiles(events, [0.1]),
        lambda events: model.forecast(events, "2 days", "1 day", n_paths=20),
    ):
        pd.testing.assert_frame_equal(pd.DataFrame(ask(sharded)), pd.DataFrame(ask(local)))
    lazy = sharded.map_shards(model.event_scores)
    assert lazy.log_density.sum().compute() == pytest.approx(
        model.event_scores(local).log_density.sum()
    )


@pytest.mark.parametrize("arrivals", [False, True])
def test_a_total_is_that_of_all_shards(subjects, arrivals):
    joined = subjects.sequence % 100 / 10
    local, sharded = both(
        subjects[subjects.time > joined], {"shard_size": 4000, "sample_size": 6000}
    )
    model = ch.Hawkes(parts=()).fit(local)
    one, many = (model.forecast(events, 2, 1, (), arrivals=arrivals) for events in (local, sharded))
    assert many[["start", "end"]].equals(one[["start", "end"]])
    np.testing.assert_allclose(many.expected, one.expected, rtol=0.03 if arrivals else 0.01)
    np.testing.assert_allclose(many[["lower", "upper"]], one[["lower", "upper"]], rtol=0.1)


def test_what_cannot_be_done_is_named(subjects):
    log, sharded = dd.from_pandas(subjects, npartitions=2), both(subjects)[1]
    stray = dd.from_pandas(subjects.assign(time=subjects.time.mask(subjects.index == 77, 1e9)), 2)
    for message, attempt in {
        "takes no graph": lambda: ch.Harmless().fit(sharded, ([0], [1])),
        "takes no weights": lambda: ch.Hawkes().fit(sharded, weights=[1]),
        "MLESep cannot fit": lambda: baselines.MLESep().fit(sharded),
        r"events.sample\(\)": lambda: ch.Hawkes.from_params(1, 0.5, 1).ks_test(sharded),
        "need a sequence column": lambda: ch.Events(log.time),
        "sequence must be a column of the same": lambda: ch.Events(log.time, subjects.sequence),
        "end must be a column of the same": lambda: ch.Events(log.time, log.sequence, end={0: 9}),
        "time is missing": lambda: ch.Events(log.time.mask(log.time > 9), log.sequence),
        f"in sequence {subjects.sequence[77]}, far after": lambda: ch.Events(
            stray.time, stray.sequence
        ),
        "holds no events": lambda: ch.Events((none := log[log.time < 0]).time, none.sequence),
        "no sequence starts before": lambda: sharded.until(-1),
        "names -5": lambda: sharded.select([3, -5]),
        "take timezone": lambda: ch.read_events("log.pq", sharded=True, timezone="UTC"),
        "events.start needs events on one": lambda: evaluation.split_time(sharded),
        "reads Parquet": lambda: ch.read_events("log.csv", sharded=True),
    }.items():
        with pytest.raises((AttributeError, TypeError, ValueError), match=message):
            attempt()


@pytest.mark.filterwarnings("ignore")  # distributed warns about its own sockets and ports
def test_a_fit_survives_the_loss_of_a_worker(subjects, monkeypatch):
    from distributed import Client, LocalCluster

    total, passes = ch.ShardedEvents.total, []

    def total_with_a_loss(*args):
        passes.append(1)
        if len(passes) == 2:
            address = max(held := client.has_what(), key=lambda worker: len(held[worker]))
            nanny = next(one for one in cluster.workers.values() if one.worker_address == address)
            psutil.Process(nanny.pid).kill()
        return total(*args)

    psutil = pytest.importorskip("psutil")
    expected = ch.Hawkes(parts=()).fit(both(subjects)[0])
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        sharded = both(subjects)[1]
        monkeypatch.setattr(ch.ShardedEvents, "total", total_with_a_loss)
        fitted = ch.Hawkes(parts=()).fit(sharded)
    assert len(passes) > 2
    assert fitted.report_.log_likelihood == pytest.approx(expected.report_.log_likelihood)


def test_dask_is_imported_only_for_shards():
    code = "from cohawkes import *; import sys; Hawkes().fit(Events([1, 2, 4])); assert 'dask' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
