"""What the command reads, and the files that it writes."""

import bz2
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import cohawkes as ch
from cohawkes._options import memory_limit
from cohawkes.cli import main
from cohawkes.cli.arguments import make_parser
from cohawkes.cli.inputs import Inputs
from cohawkes.cli.models import new_model
from cohawkes.cli.outputs import write_table
from cohawkes.io.files import atomic_write


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    users = np.array([f"@u{n}" for n in range(20)])
    table = pd.DataFrame(
        {
            "sequence": rng.choice(users, 300),
            "time": rng.integers(100, size=300),
            "to": rng.choice(users, 300),
        }
    )
    table.to_csv("log.csv", index=False)
    return table


def inputs(line):
    return Inputs(make_parser().parse_args(["fit", *line.split()]))


def test_a_period_is_cut_from_the_log_and_from_its_graph(log, capsys):
    given = inputs("log.csv --start 20 --end 30 --target to")
    early = log[log["time"] <= 30]
    assert given.events.n_scored() == (early["time"] >= 20).sum()
    assert given.graph().to_frame().equals(ch.Graph(early["sequence"], early["to"]).to_frame())
    assert f"Left out {300 - len(early)} events after the end" in capsys.readouterr().err


def test_the_flags_are_the_arguments_of_read_events():
    Path("a.csv").write_text(
        "Date,Time,user,count,to\n2024-01-01,10:00,a,2,b\n2024-01-02,11:00,b,1,\n"
    )
    Path("who.csv").write_text("user,age\nb,30\na,40\n")
    Path("days.csv").write_text("Date,sale\n2024-01-01,1\n2024-01-02,0\n")
    common = "a.csv --time Date,Time --sequence user"
    given = inputs(
        f"{common} --count count --target to --covariates who.csv --calendar days.csv --unit hours"
    )
    events = given.events
    assert (list(events.time), list(events.received.times)) == ([0, 0, 25], [0, 0])
    assert (list(events.covariates["age"]), list(events.calendar_steps()[0])) == (
        [40, 30],
        [-10, 14, 38],
    )
    assert given.graph().n_edges == 1
    assert len(inputs(f"{common} --no-count").events) == 2
    with pytest.raises(ValueError, match="--count count"):
        inputs(common)


def test_a_flag_about_the_clock_does_not_change_the_model():
    assert repr(new_model(inputs("log.csv --step 1"))) == repr(new_model(inputs("log.csv")))


def test_questions_about_an_edge_list_have_flags():
    Path("edges.csv").write_text("fan,idol\n@u1,@u2\n")
    with pytest.raises(ValueError, match="--edge-header"):
        inputs("log.csv --edges edges.csv")
    for answer in ("--edge-header", "--edge-columns fan,idol"):
        assert list(inputs(f"log.csv --edges edges.csv {answer}").graph().nodes) == ["@u1", "@u2"]


def test_the_command_reads_what_it_simulated():
    ch.Hawkes.from_params([1, 1], np.eye(2) / 2, 1, sources=["@a", "-b"]).save("model")
    assert (
        main(
            ["simulate", "model", "--end", "20", "--sequences", "3", "--seed", "0", "-o", "new.csv"]
        )
        == 0
    )
    assert (
        main(
            [
                "forecast",
                "new.csv",
                "--load",
                "model",
                "--end",
                "20",
                "--horizon",
                "1",
                "-o",
                "next.parquet",
            ]
        )
        == 0
    )
    assert set(pd.read_parquet("next.parquet")["source"]) == {"@a", "-b"}


@pytest.mark.parametrize(
    "line",
    [
        "fit log.csv --table log.cohawkes",
        "fit log.csv --checkpoint log.cohawkes",
        "fit log.csv --table old.cohawkes",
        "fit log.csv -o old.cohawkes",
        "fit log.csv --covariates who.csv --table who.csv",
        "forecast log.csv --horizon 1 -o next.xlsx",
    ],
)
def test_no_output_replaces_what_it_should_not(line):
    Path("who.csv").write_text("sequence,age\n" + "".join(f"@u{n},{n}\n" for n in range(20)))
    Path("old.cohawkes").write_text("kept")
    Path("old.cohawkes").chmod(0o444 if "-o old" in line else 0o644)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(line.split()) == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_table_is_compressed_as_its_name_says():
    for name in ("t.csv.bz2", "t.csv.zst"):
        write_table(pd.DataFrame({"=x": [1]}), name)
    assert bz2.decompress(Path("t.csv.bz2").read_bytes()) == b"'=x\n1\n"
    with pa.input_stream("t.csv.zst", "zstd") as stream:
        assert stream.read() == b"'=x\n1\n"


def test_a_save_clears_the_draft_of_a_killed_one_but_not_of_a_live_one(monkeypatch):
    code = "import os; from cohawkes.io.files import atomic_write\nwith atomic_write('a'): os.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert len(list(Path().glob(".*"))) == 1
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.fstat(file).st_ino))
    with atomic_write("a") as outer, atomic_write("b") as inner:
        outer.write(b"a")
        inner.write(b"b")
    assert sorted(map(str, Path().iterdir())) == ["a", "b", "log.csv"]
    assert synced[-2:] == [Path("a").stat().st_ino, Path().stat().st_ino]


@pytest.mark.parametrize(
    ("group", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/docker/1", "memory/memory.limit_in_bytes")],
)
def test_the_memory_limit_is_the_containers(tmp_path, group, file):
    texts = {
        "proc/self/cgroup": group,
        "sys/fs/cgroup/memory.max": "max",
        f"sys/fs/cgroup/{file}": "1000000",
    }
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    assert memory_limit(tmp_path) == 1_000_000
