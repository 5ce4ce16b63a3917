import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cohawkes as ch

DAY = pd.Timestamp("2024-03-01")


@pytest.mark.parametrize(
    "column", [list, np.array, pd.Series, pl.Series, lambda x: pd.Series(x).convert_dtypes()]
)
def test_any_column_in_any_order(column):
    events = ch.Events(column([3.0, 1.0, 2.0, 1.0]), column(["b", "b", "a", "b"]))
    assert list(events.sequences) == ["a", "b"]
    assert list(events.time) == [2, 1, 1, 3]
    assert (list(events.start), list(events.end), events.n_scored()) == ([2, 1], [3, 3], 1)


def test_labels_keep_their_kind():
    assert list(ch.Events([1, 2, 3], [(1, "x"), (0, "y"), (1, "x")]).sequences) == [
        (0, "y"),
        (1, "x"),
    ]
    assert list(ch.Events([1, 2, 3], ["7", 7, "NA"]).sequences) == [7, "7", "NA"]


def test_mappings_set_windows_and_name_empty_sequences():
    events = ch.Events([1, 2], ["a", "a"], start={"a": 0, "z": 1}, end={"z": 9})
    assert (list(events.sequences), list(events.lengths), list(events.end)) == (
        ["a", "z"],
        [2, 0],
        [2, 9],
    )


@pytest.mark.parametrize("convert", [list, pd.Series, pl.Series, lambda x: np.array(x, "M8[s]")])
def test_datetimes_are_counted_in_days(convert):
    events = ch.Events(
        convert([datetime.datetime(2024, 3, 1), datetime.datetime(2024, 3, 2, 12)]),
        end="2024-03-04",
    )
    assert (list(events.time), events.end[0]) == ([0, 1.5], 3)
    assert events.to_frame()["time"][1] == DAY + pd.Timedelta(hours=36)


def test_cutting_and_holding_out():
    events = ch.Events([1, 2, 3, 5, 6], list("aaabc"), end="last")
    early = events.until(3)
    assert (list(early.sequences), list(early.time), list(early.end)) == (["a"], [1, 2], [3])
    train, times = events.hold_out_last()
    assert (times.to_dict(), list(train.end)) == ({"a": 3}, [2, 5, 6])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ch.Events([1, np.nan]), "time is nan in row 1"),
        (lambda: ch.Events([np.inf, 1]), "time is inf in row 0"),
        (lambda: ch.Events([DAY, pd.NaT]), "time is NaT in row 1"),
        (lambda: ch.Events([1, "x"]), "row 1 is 'x'"),
        (lambda: ch.Events([]), "no events"),
        (lambda: ch.Events([1, 2], ["a"]), "time has 2, sequence has 1"),
        (lambda: ch.Events([1, 2], ["a", None]), "sequence is missing in row 1"),
        (
            lambda: ch.Events([6.2, 1], ["ann", "ann"], end={"ann": 5}),
            r"end=5.0 is before the event in row 0 \(sequence 'ann'",
        ),
        (lambda: ch.Events([3, 1], start=4), "end is before start"),
        (lambda: ch.Events([3, 1], end=0), "end=0.0 is before every event"),
        (lambda: ch.Events([DAY], end=5), "end holds numbers"),
        (lambda: ch.Events([0, 1, 2.5], step=1), "2.5 in row 2 is off the grid of step=1"),
        (lambda: ch.Exposure(["a"], [0], [-1]), r"size is -1.0 in row 0 \(source 'a'"),
        (lambda: ch.Exposure(["a", "a"], [0, 0], [1, 2]), "rows 0 and 1"),
        (
            lambda: ch.Events([1], None, ["b"], exposure=ch.Exposure(["a"], [0], [1])),
            "lacks source 'b'",
        ),
        (
            lambda: ch.Events(
                [1, 3], None, ["a", "a"], exposure=ch.Exposure(["a", "a"], [0, 2], [1, 0])
            ),
            "row 1 is at source 'a'.*inactive",
        ),
        (lambda: ch.Hawkes().fit(ch.Events([1, 2], ["a", "b"])), "no event to fit"),
        (lambda: ch.Hawkes(-1).fit(ch.Events([1, 2])), "decay=-1"),
        (lambda: ch.Hawkes.from_params([1, 1], [[0, -1], [0, 0]], 1), r"excitation\[0, 1\]=-1"),
        (
            lambda: ch.Harmless().fit(ch.Events([1, 2], ["a", "a"]), (["x"], ["y"])),
            "shares no label",
        ),
        (lambda: ch.Harmless(adaptation="bays").fit(ch.Events([1, 2])), "adaptation='bays'"),
        (lambda: ch.Hawkes().summary(), "not fitted"),
        (
            lambda: ch.Hawkes.from_params([1], [[0]], 1, sources=["a"]).log_likelihood(
                ch.Events([1], None, ["q"])
            ),
            "source 'q'",
        ),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_graph_counts_each_edge_once():
    graph = ch.Graph(["a", "b", "a", "c"], ["b", "a", "b", "c"], nodes=["z"])
    assert (list(graph.nodes), graph.n_edges, graph.n_self_loops) == (["a", "b", "c", "z"], 2, 1)
    assert ch.Graph(["a", "b"], ["b", "a"], directed=True).n_edges == 2


def test_daily_bins_cross_a_clock_change():
    days = pd.date_range("2020-03-01", periods=20, freq="D", tz="America/New_York")
    events = ch.Events(days, step="1 day")
    assert list(events.time) == list(range(20))
    assert list(events.to_frame()["time"]) == list(days)
    assert ch.Events(days).time[-1] == pytest.approx(19 - 1 / 24)


def test_lengths_of_time():
    clock = ch.Events(pd.to_datetime(["2020-03-01"])).clock
    assert clock.duration("horizon", "2 weeks") == 14
    with pytest.raises(ValueError, match="horizon='7' is text without a unit"):
        clock.duration("horizon", "7")


def test_the_advised_step_is_accepted():
    hours = np.random.default_rng(0).integers(200, size=300)
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(hours, unit="h")
    with pytest.warns(ch.FitWarning, match="rounded") as caught:
        ch.Hawkes(1.0).fit(ch.Events(times))
    advised = str(caught[0].message).split("step='")[1].split("'")[0]
    assert ch.Events(times, step=advised).step == pytest.approx(1 / 24)
