import csv
import gzip
import io
import random
import re

import pandas as pd
import pytest

import cohawkes as ch
from cohawkes.cli.outputs import write_table

CLEAN = "user,when\nNA,2024-03-13 10:00:00\n007,2024-03-02 09:30:00\nnull,2024-01-25 00:00:00\n"


def read(tmp_path, text, name="log.csv", **options):
    content = text if isinstance(text, bytes) else text.encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return ch.read_events(tmp_path / name, time="when", sequence="user", **options).to_frame()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("\n", "\r\n"),
        "\ufeff" + CLEAN.replace("user,when", "User,WHEN"),
        "Calls, by user\n\n" + CLEAN.replace("\n0", "\n\n,\n0") + "\n",
        "user,when\nNA,13/03/2024 10:00\n007,02/03/2024 09:30\nnull,25/01/2024 00:00\n",
        "user,when\nNA,3/13/2024 10:00 AM\n007,3/2/2024 9:30 AM\nnull,1/25/2024 12:00 AM\n",
        'user,when\nNA,"March 13, 2024 10:00"\n007,2 Mar 2024 09:30\nnull,2024-01-25\n',
        "user,when\nNA,20240313100000\n007,20240302093000\nnull,20240125000000\n",
    ],
)
@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz"])
def test_files_as_people_save_them(tmp_path, text, name):
    table = read(tmp_path, text, name)
    assert list(table["sequence"]) == ["007", "NA", "null"]
    assert list(table["time"]) == list(
        pd.to_datetime(["2024-03-02 09:30", "2024-03-13 10:00", "2024-01-25 00:00"])
    )


def test_decimal_commas_and_thousands(tmp_path):
    assert list(read(tmp_path, "user;when\na;1,5\na;1.200,25\n")["time"]) == [1.5, 1200.25]
    assert list(read(tmp_path, 'user,when\na,1.5\na,"1,200.25"\n')["time"]) == [1.5, 1200.25]
    assert list(read(tmp_path, "user;when\na;1,234\n", decimal=",")["time"]) == [1.234]


def test_time_zones_are_compared_as_instants(tmp_path):
    times = read(tmp_path, "user,when\na,2024-03-01T12:00:00+02:00\na,2024-03-01T11:00:00Z\n")[
        "time"
    ]
    assert times[1] - times[0] == pd.Timedelta(hours=1)
    times = read(
        tmp_path, "user,when\na,2024-03-31 01:00\na,2024-03-31 04:00\n", timezone="Europe/Paris"
    )["time"]
    assert times[1] - times[0] == pd.Timedelta(hours=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,when\na,01/02/2024\na,03/04/2024\n", "line 2.*day/month or month/day"),
        ("user,when\na,13/02/2024\na,02/13/2024\n", "line 3.*month first"),
        ("user,when\na,01/02/24\n", "full year"),
        ("user;when\na;1,234\n", "line 2.*decimal mark"),
        ("user,when\na,1\n\n,2\n", "line 4.*sequence is empty"),
        ("user,when\na,1\na,2\na,soon\n", "line 4.*'soon' is not a number"),
        ("user,when\na,1\na,nan\n", "line 3.*not finite"),
        ("user,when\na,1\na,2,5\na,3\n", "line 3: found 3 fields"),
        ("user,when\na,2024-03-01 10:00Z\na,2024-03-01 11:00\n", "line 3.*time zone"),
        ("a,1\nb,2\nc,3\nuser,when\nx,4\n", "line 4 is the header, but rows stand above"),
        ("user,when\n7,1\n1.23457E+11,2\n", "line 3.*spreadsheet has rounded"),
        ("who,when\na,1\n", "no column 'user'.*'who', 'when'"),
        ("user,when\n", "no rows"),
        ("", "no rows"),
        ("user,when\nJosé,1\n".encode("latin-1"), "not utf-8"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_options_settle_what_is_unclear(tmp_path):
    assert read(tmp_path, "user,when\na,01/02/2024\n", dayfirst=True)["time"][0].month == 2
    assert len(read(tmp_path, "user,when\na,1\n,2\n", drop_missing=True)) == 1


def test_snap_parquet_edges_and_exposure(tmp_path):
    (tmp_path / "snap.txt").write_text("# answers\n1 4  100\n3\t4 90\n\n1 2 130\n")
    events = ch.read_events(tmp_path / "snap.txt")
    assert (list(events.sequences), list(events.time)) == ([1, 3], [100, 130, 90])
    assert ch.read_graph(tmp_path / "snap.txt").n_edges == 3
    events.to_frame().to_parquet(tmp_path / "log.parquet")
    assert ch.read_events(tmp_path / "log.parquet").to_frame().equals(events.to_frame())
    for header in ("", "From,To\n"):
        (tmp_path / "edges.csv").write_text(header + "ann,bob\nbob,cy\n")
        assert list(ch.read_graph(tmp_path / "edges.csv").nodes) == ["ann", "bob", "cy"]
    (tmp_path / "sizes.csv").write_text("venue,year,papers\nA,2000,3\nA,2001,0\n")
    assert list(ch.read_exposure(tmp_path / "sizes.csv", "venue", "year").to_frame()["active"]) == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["0.0", "12.0"], [0, 12]),
        (["1.000e+00", "1.200e+01"], [1, 12]),
        (["1", "1.0"], ["1", "1.0"]),
    ],
)
def test_whole_labels_saved_as_floats(tmp_path, written, read):
    (tmp_path / "log.csv").write_text("sequence,time\n" + "".join(f"{x},1\n" for x in written))
    assert list(ch.read_events(tmp_path / "log.csv").sequences) == read


def write(tmp_path, text, name="log.csv"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def rows(events):
    return sorted(events.to_frame().itertuples(index=False, name=None))


def edges(graph):
    return sorted(graph.to_frame().itertuples(index=False, name=None))


@pytest.mark.parametrize("sep", [",", ";", "\t"])
@pytest.mark.parametrize("later", ["fine", 'a "good" day', '"fine"', '"best" day'])
def test_an_unclosed_quote_in_an_unused_column_loses_no_row(tmp_path, sep, later):
    notes = {300: '"best day ever', 900: later}
    lines = [sep.join([str(n), f"u{n % 7}", notes.get(n, "ok")]) for n in range(10_000)]
    table = read(tmp_path, "\n".join([sep.join(["when", "user", "note"]), *lines]))
    assert sorted(table["time"]) == list(range(10_000))


def test_two_stray_quotes_do_not_swallow_the_rows_between(tmp_path):
    text = 'when,user,note\n1,a,ok\n2,b,"so\n3,c,ok\n4,d,12"\n5,e,ok\n'
    with pytest.raises(ValueError, match=r"line 3: a quote opens here and closes on line 5"):
        read(tmp_path, text)
    assert len(read(tmp_path, text.replace(",", "\t"))) == 5


def test_lines_are_counted_through_quoted_line_breaks(tmp_path):
    text = 'Title\nuser,when,note\na,1,"one\n\ntwo, and, three"\n\nb,2,\n'
    assert list(read(tmp_path, text)["time"]) == [1, 2]
    for last, problem in (("c,soon,", "not a number"), ("c,3,4,5", "4 fields"), (",,x", "empty")):
        with pytest.raises(ValueError, match=f"line 8.*{problem}"):
            read(tmp_path, text + last)


def test_hashtags_are_labels_and_comments_are_not(tmp_path):
    path = write(tmp_path, '# tags, "by time\n#metoo 1\n%done 2\n# end of part 1\n#metoo 3\n')
    assert rows(ch.read_events(path, 1, 0)) == [("#metoo", 1), ("#metoo", 3), ("%done", 2)]
    assert edges(ch.read_graph(write(tmp_path, "#a,#b\n#c,#d\n"))) == [("#a", "#b"), ("#c", "#d")]
    for top in (
        "# Directed graph\n# FromNodeId\tToNodeId\n",
        "% sym\n% 2 3\n",
        "#made today by us\n",
    ):
        for sep in " \t":
            path = write(tmp_path, f"{top}1{sep}2\n2{sep}3\n")
            assert edges(ch.read_graph(path)) == [(1, 2), (2, 3)]
    for top in ("# src dst time\n", "# time in seconds\n", "#SRC DST UNIXTS\n"):
        assert rows(ch.read_events(write(tmp_path, f"{top}1 2 5\n2 1 6\n"))) == [(1, 5), (2, 6)]


@pytest.mark.parametrize("text", ["a,1,x\nb,2\nc,3\n", "a,n/a\na,2\nb,3\n", "a,\nb,2\nc,3\n"])
def test_a_spoilt_first_row_is_no_title_or_header(tmp_path, text):
    with pytest.raises(ValueError, match="line 1"):
        ch.read_events(write(tmp_path, text), 1, 0)


@pytest.mark.parametrize(
    "text",
    [
        ",user,friend\n0,ann,bob\n1,cy,dee\n",
        ",a,b\n0,ann,bob\n1,cy,dee\n",
        ",0,1\n0,ann,bob\n1,cy,dee\n",
        "Unnamed: 0,a,b\n0,ann,bob\n1,cy,dee\n",
        "id,from,to\n7,ann,bob\n3,cy,dee\n",
        "to,from\nbob,ann\ndee,cy\n",
        "user,friend\nann,bob\ncy,dee\n",
        "a,b,weight\nann,bob,1\ncy,dee,2\n",
        "ann bob 1\ncy dee 2\n",
    ],
)
def test_edge_lists_as_people_save_them(tmp_path, text):
    graph = ch.read_graph(write(tmp_path, text), directed=True)
    assert edges(graph) == [("ann", "bob"), ("cy", "dee")]


@pytest.mark.parametrize(
    ("text", "question", "answer"),
    [
        ("fan,idol\nann,bob\ncy,dee\n", "header or an edge", {"header": True}),
        ("0,1\nann,bob\ncy,dee\n", "header or an edge", {"header": True}),
        ("ann,bob\ncy,dee\n", "header or an edge", {"header": False}),
        ("id,a,b\n1,ann,bob\n2,cy,dee\n", "name the two", {"source": "a", "target": "b"}),
        ("id,a,b\n9,ann,bob\n2,cy,dee\n", "name the two", {"source": "a", "target": "b"}),
        ("0,ann,bob\n1,cy,dee\n", "name the two", {"source": 1, "target": 2}),
    ],
)
def test_an_unclear_edge_list_is_asked_about(tmp_path, text, question, answer):
    with pytest.raises(ValueError, match=question):
        ch.read_graph(write(tmp_path, text))
    assert edges(ch.read_graph(write(tmp_path, text), **answer)) == [("ann", "bob"), ("cy", "dee")]


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("10:00 01/02/2024", "2024-02-01 10:00"),
        ("01 02 2024", "2024-02-01"),
        ("Thu 1.2.2024 9:05 p.m.", "2024-02-01 21:05"),
        ("1st Feb 2024 at 12:10\u202fAM", "2024-02-01 00:10"),
        ("1-Feb-24", "2024-02-01"),
        ("2024/2/1", "2024-02-01"),
        ("2024-02-01 10:00:00,123", "2024-02-01 10:00:00.123"),
        ("2024-02-01T10:00:00.123456789", "2024-02-01 10:00:00.123457"),
        ("Thu Feb 01 10:00:00 +0130 2024", "2024-02-01 08:30Z"),
        ("01/Feb/2024:10:00:00 -0700", "2024-02-01 17:00Z"),
        ("Thu, 01 Feb 2024 10:00:00 GMT", "2024-02-01 10:00Z"),
        ("2024-02-01 10:00:00 +0000 UTC", "2024-02-01 10:00Z"),
        ("20240201T101500Z", "2024-02-01 10:15Z"),
        ("20240201 10:15", "2024-02-01 10:15"),
        ("2024020110", "2024-02-01 10:00"),
        ("202312312359", "2023-12-31 23:59"),
        ("20240201.0", "2024-02-01"),
        ("February 2024", "2024-02-01"),
    ],
)
def test_spellings_of_dates(tmp_path, cell, time):
    assert read(tmp_path, f"user;when\na;{cell}\n", dayfirst=True, decimal=".")["time"][
        0
    ] == pd.Timestamp(time)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["10:00 01/02/2024"], {}, "line 2.*day/month"),
        (["13 02 2024", "02 13 2024"], {}, "line 3.*month first"),
        (["01/02/2024", "02/13/2024"], {"dayfirst": True}, "line 3.*check dayfirst"),
        (["2024-01-31", "2024-13-01"], {}, "line 3.*no day"),
        (["20240131", "20240201", "20240230"], {}, "line 4.*'20240230' is no day"),
        (["20240131", "20240201", "0"], {}, "line 4.*'0'"),
        (["202312312359", "202312312399"], {}, "line 3"),
        (["20240131", "20240201", "99991231"], {}, "line 4.*9999-12-31"),
        (["202312", "202401"], {}, "line 2.*date or a number"),
        (["01022024", "13022024"], {}, "line 2.*date or a number"),
        (["01.2024", "02.2024"], {}, "line 2.*date or a number"),
        (["10:00:00"], {}, "line 2.*full year"),
        (["10:00"], {"time_format": "%H:%M"}, "has no year"),
        (["2024-01-31 10:00 EST"], {}, "line 2.*time zone"),
        (["2024-01-31 25:00"], {}, "line 2"),
        (["2024-01-31 15:00 AM"], {}, "line 2.*no time of day"),
        ([*range(1_700_000_000, 1_700_000_900, 30), 1_700_000_000_000], {}, "line 32.*far after"),
    ],
)
def test_doubtful_times_are_refused(tmp_path, cells, options, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, "user,when\n" + "".join(f"a,{cell}\n" for cell in cells), **options)


def test_time_format_settles_months_and_numbers(tmp_path):
    text = "user,when\na,202312\n"
    assert read(tmp_path, text, time_format="%Y%m")["time"][0] == pd.Timestamp("2023-12-01")
    assert read(tmp_path, text, time_format="number")["time"][0] == 202312


def test_dates_centuries_apart(tmp_path):
    times = read(tmp_path, "user,when\na,1 Jan 1700\na,1 Jan 2020\n")["time"]
    assert [time.year for time in times] == [1700, 2020]


@pytest.mark.parametrize("options", [{}, {"time_format": "%d/%m/%Y %H:%M"}])
def test_date_and_time_in_two_columns(tmp_path, options):
    path = write(tmp_path, "Date,Time,user\n31/01/2024,10:30,a\n")
    events = ch.read_events(path, ["Date", "Time"], "user", **options)
    assert rows(events) == [("a", pd.Timestamp("2024-01-31 10:30"))]


def test_a_lone_column_of_dates_keeps_its_times_of_day(tmp_path):
    for time in ("2024-01-31 10:30", "31 Jan 2024 10:30", "1/31/2024 10:30 AM"):
        for top in ("", "when\n"):
            events = ch.read_events(write(tmp_path, top + f"{time}\n" * 30))
            assert rows(events) == [(0, pd.Timestamp("2024-01-31 10:30"))] * 30


@pytest.mark.parametrize("day", ["5 Jan 2024", "Jan 5 2024", "January 5, 2024"])
def test_a_lone_column_of_days_is_no_snap_file(tmp_path, day):
    assert rows(ch.read_events(write(tmp_path, f"{day}\n"))) == [(0, pd.Timestamp("2024-01-05"))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\na,0,1\nb,1,0\n", "is a matrix"),
        ("from,to\na,b\nfrom,to\nc,d\n", "repeats its header"),
    ],
)
def test_what_is_no_edge_list_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        ch.read_graph(write(tmp_path, text))


def test_a_count_is_read_or_asked_about(tmp_path):
    path = write(tmp_path, "time,Count\n1,30\n2,0\n3,12\n")
    for keys in ({}, {"time": "time"}):
        with pytest.raises(ValueError, match="set count='count'"):
            ch.read_events(path, **keys)
    assert len(ch.read_events(path, count="count")) == 42
    assert len(ch.read_events(path, count=False)) == 3
    with pytest.raises(ValueError, match=r"line 3, column 'n': count is 1\.5;"):
        ch.read_events(write(tmp_path, "time,n\n1,2\n2,1.5\n"), count="n")


def test_a_snap_file_has_targets_and_unix_seconds(tmp_path):
    path = write(tmp_path, "1 2 1700000000\n2 1 1700000060\n2 2 1700090000\n")
    events = ch.read_events(path, end="2023-11-15")
    assert (events.clock.unit, events.n_left_out) == ("seconds", 1)
    assert list(events.received.times) == [1700000060, 1700000000]
    assert ch.read_events(path, target=False).received is None
    assert ch.read_events(path, timezone="Asia/Tokyo").clock.to_dates(events.time)[0].hour == 7
    assert ch.read_events(write(tmp_path, "1 2 0.25\n")).clock.unit is None


def test_targets_covariates_and_a_calendar_from_files(tmp_path):
    events = ch.read_events(
        write(tmp_path, "user,when,to\n1,2024-01-01,2\n2,2024-01-02,\n2,2024-01-03,x\n"),
        "when",
        "user",
        target="to",
        covariates=write(tmp_path, "region;user;age;paid\nNA;2;30,5;no\nEU;1;41;yes\n", "who.csv"),
        calendar=write(tmp_path, "day,holiday\n2024-01-02,0\n2024-01-01,1\n", "days.csv"),
    )
    assert (list(events.received.times), list(events.received.offsets)) == ([0], [0, 0, 1])
    assert events.covariates.to_numpy().tolist() == [["EU", 41, 1], ["NA", 30.5, 0]]
    assert [part.tolist() for part in events.calendar_steps()] == [[0, 1, 2], [[1], [0]]]


TABLE = pd.DataFrame(
    {
        "sequence": ["007", "NA", "@me"],
        "time": pd.to_datetime(["2024-03-02 09:30", "2024-01-25 00:00", "2024-03-13 10:00"]),
    }
)


def parts(path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    TABLE[:1].to_parquet(path / "part-0.parquet", index=False)
    TABLE[1:].to_parquet(path / "part-1.parquet", index=False)


def workbook(path):
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(book, sheet_name="notes")
        TABLE.to_excel(book, sheet_name="log", startrow=2, startcol=1, index=False)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("log.xlsx", workbook),
        ("log.jsonl", lambda p: TABLE.to_json(p, orient="records", lines=True, date_format="iso")),
        ("log.jsonl.gz", lambda p: TABLE.astype(str).to_json(p, orient="records", lines=True)),
        ("LOG.CSV.ZIP", TABLE.to_csv),
        ("log", parts),
        ("log.parquet", lambda p: TABLE.astype(str).astype("category").to_parquet(p)),
        ("log.parquet", lambda p: TABLE.assign(sequence=" " + TABLE["sequence"]).to_parquet(p)),
        ("log.parquet", lambda p: TABLE.set_index("time").to_parquet(p)),
        *(
            (f"log.csv{ending}", lambda p: write_table(TABLE, str(p)))
            for ending in ("", ".gz", ".bz2", ".zst", ".xz", ".zip")
        ),
    ],
)
def test_other_formats(tmp_path, name, save):
    save(tmp_path / name)
    assert rows(ch.read_events(tmp_path / name)) == sorted(TABLE.itertuples(index=False, name=None))


@pytest.mark.parametrize(
    "name", ["a.xlsx", "a.zip", "a.csv.gz", "a.csv.xz", "a.parquet", "a.jsonl"]
)
def test_a_damaged_file_is_named(tmp_path, name):
    with pytest.raises(ValueError, match=name):
        ch.read_events(write(tmp_path, "time\n1\n", name))


def test_two_sheets_of_events_are_asked_about(tmp_path):
    with pd.ExcelWriter(tmp_path / "log.xlsx", engine="xlsxwriter") as book:
        TABLE[:1].to_excel(book, sheet_name="May")
        TABLE[1:].to_excel(book, sheet_name="June")
    with pytest.raises(ValueError, match="'May', 'June'"):
        ch.read_events(tmp_path / "log.xlsx")
    assert len(ch.read_events(tmp_path / "log.xlsx", sheet="June")) == 2


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"sequence,time\na,1\n")))
    assert rows(ch.read_events("-")) == [("a", 1)]


@pytest.mark.parametrize(
    "labels", [["+44", "44"], ["0x1f", "31"], ["-0", "0"], ["'=x", "=x"], ["'tis", "@me"]]
)
def test_labels_come_back_as_written(tmp_path, labels):
    write_table(pd.DataFrame({"sequence": labels, "time": 1}), str(tmp_path / "log.csv"))
    assert not re.search("^[-+=@]", (tmp_path / "log.csv").read_text(), re.MULTILINE)
    assert list(ch.read_events(tmp_path / "log.csv").sequences) == labels


def test_an_accent_is_one_label_however_it_is_stored(tmp_path):
    assert set(read(tmp_path, "user,when\nJos\u00e9,1\nJose\u0301,2\n")["sequence"]) == {"José"}


AWKWARD = [
    "NA",
    "007",
    "#tag",
    "%",
    "# 1",
    "a,b",
    "a;b",
    "a|b",
    "a b",
    'say "hi"',
    '"',
    "it's",
    "é漢🙂",
    "\\",
    "x\ty",
]
DATES = [
    "%Y-%m-%d %H:%M:%S",
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%H:%M:%S %d.%m.%Y",
    "%d %b %Y %H:%M:%S",
    "%Y%m%d%H%M%S",
]


@pytest.mark.parametrize("seed", [*range(300), 762, 995, 2261])
def test_random_dialects_give_every_row_or_name_the_line(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr("cohawkes.io.delimited.BLOCK", rng.choice([400, 1 << 20]))
    sep, ending = rng.choice(",;\t| "), rng.choice(["\n", "\r\n", "\r"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    awkward = AWKWARD[:-1] if sep == " " else AWKWARD  # a tab counts as a space
    labels = rng.sample(awkward, 3) + ["ann", "bob"] * rng.choice([1, 20])
    notes = ["ok"] * rng.choice([1, 100]) + rng.sample(
        [*awkward, "one\ntwo", "a\n\nb, c", "x\n#y"], 4
    )
    pattern = rng.choice([None, None, *DATES])
    order = rng.sample(["user", "when", "note"], 3)

    def line(row):
        text = io.StringIO()
        hidden = sep == " " and row[order[0]] == "%"  # or it would be a comment
        writer = csv.writer(text, delimiter=sep, quoting=csv.QUOTE_ALL if hidden else quoting)
        writer.writerow([row[name] for name in order])
        return text.getvalue().removesuffix("\r\n")

    truth, lines = (
        [],
        [*rng.choice([[], ["Events, by user", ""]]), line({name: name for name in order})],
    )
    first, stray = len(lines), rng.random() < 0.3
    for _ in range(rng.randint(20, 80)):
        time = rng.randrange(10**7) + 0.5
        cell = str(time).replace(".", "," if sep == ";" else ".")
        if pattern:
            time = pd.Timestamp("2024-01-13") + pd.Timedelta(seconds=int(time))
            cell = time.strftime(pattern)
        truth.append((rng.choice(labels), time))
        note = "NOTE" if stray and rng.random() < 0.1 else rng.choice(notes)
        written = line({"user": truth[-1][0], "when": cell, "note": note})
        lines += [re.sub('"?NOTE"?', rng.choice(['"so', '6"', '"a"b']), written)] + [""] * (
            rng.random() < 0.03
        )
    spoilt = not stray and rng.random() < 0.3
    if spoilt:
        at = rng.randrange(first + 1, len(lines))
        lines.insert(
            at, line({"user": "ann", "when": "soon", "note": "ok"}) + rng.choice(["", f"{sep}x"])
        )
    text = (
        rng.choice(["", "\ufeff"])
        + "\n".join(lines).replace("\n", ending)
        + rng.choice(["", ending])
    )
    try:
        table = read(tmp_path, text, rng.choice(["log.csv", "log.txt.gz"]))
    except ValueError as error:
        named = int(re.search(r"line (\d+)", str(error))[1])
        if spoilt:
            assert named == "\n".join(lines[: at + 1]).count("\n") + 1
        else:
            assert stray and '"' in text.split(ending)[named - 1]
    else:
        assert not spoilt and sorted(table.itertuples(index=False, name=None)) == sorted(truth)
