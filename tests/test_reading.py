import gzip

import pandas as pd
import pytest

import cohawkes as ch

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
    ("written", "read"), [(["0.0", "12.0"], [0, 12]), (["1", "1.0"], ["1", "1.0"])]
)
def test_whole_labels_saved_as_floats(tmp_path, written, read):
    (tmp_path / "log.csv").write_text("sequence,time\n" + "".join(f"{x},1\n" for x in written))
    assert list(ch.read_events(tmp_path / "log.csv").sequences) == read
