import datetime
import pickle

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


@pytest.mark.parametrize("storage", [object, "U", "string[python]", "string[pyarrow]", "chunks"])
@pytest.mark.parametrize("prefix", ["", "https://example.org/user/"])
def test_text_labels_sort_as_python_sorts_them(storage, prefix):
    rng = np.random.default_rng(0)
    pieces = ["a", "b", "B", "é", "😀", "\0b", "longer than eight"]
    names = [prefix + "".join(rng.choice(pieces, n)) for n in rng.integers(6, size=5000)]
    if storage == "chunks":
        whole = pd.Series(["unseen", *names], dtype="string[pyarrow]")
        column = pd.concat([whole[1:700], whole[:0], whole[700:]])
    else:
        column = np.array(names) if storage == "U" else pd.Series(names, dtype=storage)
    events = ch.Events(np.arange(5000), column)
    assert events.sequences.tolist() == sorted(set(names))
    owners = np.repeat(events.sequences, events.lengths)[np.argsort(events.time)]
    assert owners.tolist() == names


@pytest.mark.parametrize("with_sources", [False, True])
@pytest.mark.parametrize("swap", [None, 0, 4095, 4096, 8998])
def test_rows_nearly_in_order_are_sorted(swap, with_sources):
    rows = np.column_stack(
        [np.arange(9000) // 10 * 2, np.arange(9000) % 10 // 2, np.arange(9000) % 2]
    )
    if not with_sources:
        rows[:, 1] = np.arange(9000) % 10
    given = rows.copy()
    if swap is not None:
        given[[swap, swap + 1]] = rows[[swap + 1, swap]]
    times, offsets, sources = ch.backend.sort_events(
        given[:, 0], 1801, given[:, 1], given[:, 2] if with_sources else None
    )
    assert np.array_equal(times, rows[:, 1])
    assert np.array_equal(np.diff(offsets), np.bincount(rows[:, 0], minlength=1801))
    assert np.array_equal(sources, rows[:, 2]) if with_sources else sources is None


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


def test_months_and_days_follow_the_calendar():
    clock = ch.Events([pd.Timestamp("2024-01-31", tz="Europe/Paris")]).clock
    ends = clock.to_dates(clock.shift("every", 0.0, "1 month", np.arange(-1, 4)))
    assert (list(ends.day), set(ends.hour)) == ([31, 31, 29, 31, 30], {0})
    assert clock.duration("horizon", "90 days", since=0.0) == pytest.approx(90 - 1 / 24)
    with pytest.raises(ValueError, match="uneven"):
        ch.Events([DAY], step="1 month")


def test_numbers_with_a_unit_take_durations_and_dates():
    events = ch.Events([DAY.timestamp()], end="2024-03-08", unit="seconds")
    assert events.end[0] - events.start[0] == events.clock.duration("horizon", "7 days") == 604800
    assert events.clock.to_dates(events.time)[0] == DAY
    days = events.in_unit("days")
    assert (days.end[0] - days.start[0], days.clock.day) == pytest.approx((7, 1))
    assert days.clock.duration("horizon", 86400) == pytest.approx(1)
    assert days.to_frame()["time"][0] == pytest.approx(DAY.timestamp(), abs=1e-5)


@pytest.mark.parametrize("step", [None, 1])
@pytest.mark.parametrize("with_sources", [False, True])
def test_a_period_inside_a_log_scores_as_the_whole_does_there(step, with_sources):
    rng = np.random.default_rng(0)
    time = rng.integers(100, size=300) if step else 100 * rng.random(300)
    columns = time, rng.integers(5, size=300), rng.integers(2, size=300) if with_sources else None
    model = ch.Hawkes(0.3, parts=()).fit(ch.Events(*columns, step=step))
    period = ch.Events(*columns, start=30, end=70, step=step)
    early = [None if column is None else column[time <= 70] for column in columns]
    whole = ch.Events(*early, start=0, end=70, step=step)
    assert period.n_scored() == ((time >= 30) & (time <= 70)).sum()
    assert f"later events left out: {(time > 70).sum()}" in repr(period)
    assert model.log_likelihood(period) == pytest.approx(model.log_likelihood(whole, since=30))
    assert model.clone().fit(period).log_likelihood(period) >= model.log_likelihood(period)


def test_a_cut_leaves_no_trace_of_later_rows():
    events = ch.Events(
        [1, 9, 2, 8], list("abac"), list("xyxz"), start=0, end=5, target=list("baca")
    )
    assert (list(events.sequences), list(events.sources), len(events.received.times)) == (
        ["a"],
        ["x"],
        0,
    )
    with pytest.raises(ValueError, match=r"2\.5 in row 2"):
        ch.Events([9.5, 1, 2.5], end=5, step=1)
    assert list(ch.Events([1, 2, 6], list("abb"), start=3, end="last").sequences) == ["b"]


@pytest.mark.parametrize("column", [lambda x: x, list, pd.Series.to_numpy, pl.Series])
@pytest.mark.parametrize("index", [[0, 1, 2, 3], [7, 1, 0, 4]])
def test_windows_given_by_row(column, index):
    log = pd.DataFrame(
        {
            "user": [1, 0, 1, 2],
            "time": [3, 2, 4, 5],
            "opened": [1, 0, 1, 4],
            "closed": [9, 7, 9, np.nan],
        },
        index,
    )
    for time in (log.time, log.time.to_numpy()):
        events = ch.Events(
            time, log.user.to_numpy(), start=column(log.opened), end=column(log.closed)
        )
        assert (list(events.start), list(events.end)) == ([0, 1, 4], [7, 9, 5])
    by_user = ch.Events(log.time, log.user, start=log.groupby("user").opened.min())
    assert list(by_user.start) == [0, 1, 4]
    with pytest.raises(ValueError, match=r"row 2.*one window"):
        ch.Events(log.time, log.user, start=column(log.time))
    with pytest.raises(ValueError, match="4 values for 2 rows"):
        ch.Events([3, 2], ["a", "b"], start=column(log.opened))


@pytest.mark.parametrize(
    ("times", "stray", "edge"),
    [
        (pd.date_range(DAY, periods=500).date, datetime.date(9999, 12, 31), "end"),
        (pd.date_range(DAY, periods=500).date, datetime.date(2204, 3, 1), "end"),
        (pd.date_range(DAY, periods=500).date, datetime.date(1970, 1, 1), "start"),
        (np.linspace(1.2e9, 1.7e9, 500), 1.5e12, "end"),
        (np.linspace(1.6e12, 1.601e12, 500), 1.6e9, "start"),
    ],
)
def test_a_stray_time_does_not_move_a_default_window(times, stray, edge):
    column = [*times[:7], stray, *times[7:]]
    with pytest.raises(ValueError, match=f"in row 7 .*give the {edge}"):
        ch.Events(column)
    assert ch.Events(column, start=times[0], end=times[-1]).n_scored() == 500
    wide = ch.Events(column, start=min(column), end=max(column))
    assert wide.to_frame()["time"].notna().all()


def test_windows_by_label_are_not_taken_by_row():
    log = pd.DataFrame({"user": [1, 0], "time": [5, 3]})
    assert list(ch.Events(log.time, log.user, start=log.groupby("user").time.min()).start) == [3, 5]


def test_long_tails_are_not_strays():
    for seed in range(50):
        assert len(ch.Events(np.random.default_rng(seed).lognormal(0, 2.5, 500))) == 500


def test_a_row_may_stand_for_several_events():
    events = ch.Events(
        [2, 1, 3, 4], list("aaba"), list("xyxx"), count=[2, 1, 0, 0], target=list("bbaa")
    )
    assert (list(events.time), list(events.source), list(events.lengths)) == (
        [1, 2, 2],
        [1, 0, 0],
        [3, 0],
    )
    assert (list(events.start), list(events.end)) == ([1, 3], [4, 4])
    assert list(events.received.times) == [1, 2, 2]
    for count, message in (
        (-1, "row 0"),
        (0.5, "whole"),
        (None, "number"),
        (1e15, "over the limit"),
    ):
        with pytest.raises(ValueError, match=message):
            ch.Events([1], count=[count])


def test_what_each_sequence_received_follows_every_subset():
    rng = np.random.default_rng(1)
    time, (sender, target) = rng.integers(50, size=200), rng.integers([[6], [8]], size=(2, 200))
    ages = pd.DataFrame({"age": np.arange(10) * 10}, pd.Index(np.arange(10), name="id"))[::-1]
    whole = ch.Events(time, sender, end="last", target=target, covariates=ages)
    whole = whole.replace(memory=whole.sequences[:, None] * 1.0)
    assert sorted(whole.received_outside[1]) == sorted(time[target > 5])
    for events in (
        whole,
        whole.until(20),
        whole.select([4, 1]),
        whole.hold_out_last()[0],
        whole[[3]],
    ):
        times, offsets = events.received
        for i, label in enumerate(events.sequences):
            seen = (time <= events.end[i]) & (events.includes_end | (time < 20))
            expected = sorted(time[(target == label) & (sender != label) & seen])
            assert list(times[offsets[i] : offsets[i + 1]]) == expected
            assert events.covariates["age"].iloc[i] == 10 * label == 10 * events.memory[i, 0]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"covariates": pd.DataFrame({"x": [1, 2]}, [0, 1])}, "no row for sequence 2"),
        ({"covariates": pd.DataFrame({"x": [1, 2, 3]}, [0, 1, 1])}, "sequence 1 twice"),
        ({"covariates": pd.DataFrame({"x": [1, np.nan, 3]})}, "column 'x' for sequence 1"),
        ({"covariates": pd.DataFrame({"id": [2, 0, 1], "x": 1})}, r"set_index\('id'\)"),
        ({"calendar": pd.DataFrame({"x": [1]})}, "two rows"),
        ({"calendar": pd.DataFrame({"x": [1, "Easter"]})}, "'Easter' in row 1"),
        ({"calendar": pd.DataFrame({"x": [1, 0]}, pd.date_range(DAY, periods=2))}, "datetimes"),
    ],
)
def test_faults_in_covariates_and_calendars_are_named(tables, message):
    with pytest.raises(ValueError, match=message):
        ch.Events([1, 2, 3], [0, 1, 2], **tables)


def test_events_are_read_only():
    made = ch.Events([1, 2], ["a", "b"], target=["b", "a"], calendar=pd.Series([1, 0]))
    for events in (made, made.until(2), pickle.loads(pickle.dumps(made))):
        with pytest.raises(AttributeError, match="read-only"):
            events.end = 5
        for array in (events.time, events.end, events.sequences, events.received.times):
            assert not array.flags.writeable
        table = events.calendar
        table.iloc[0, 0] = 7
        assert events.calendar.iloc[0, 0] == 1


def test_two_edges_are_not_two_columns():
    def pairs(graph):
        return ch.Graph.of(graph, np.arange(4)).to_frame().to_numpy().tolist()

    for graph in ([(0, 1), (2, 3)], {(0, 1), (2, 3)}, ([0, 2], [1, 3]), ((0, 1), (2, 3), (0, 1))):
        assert pairs(graph) == [[0, 1], [2, 3]]
    for graph in ([[0, 1], [2, 3]], ((0, 1), (2, 3)), np.eye(2), [(0, 1, 0.5), (2, 3, 0.5)]):
        with pytest.raises(ValueError, match="two edges"):
            pairs(graph)
