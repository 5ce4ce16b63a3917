import re
from pathlib import Path

import pandas as pd
import pytest

import cohawkes as ch
from cohawkes.cli import main

HOSTILE = "=<script>$x^$</script>"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, people, cascades):
    monkeypatch.chdir(tmp_path)
    table = people.events.to_frame().astype({"sequence": str})
    table.replace({table["sequence"].mode()[0]: HOSTILE}).to_csv("log.csv", index=False)
    people.graph.to_frame().to_csv("edges.csv", index=False)
    cascades.to_frame().replace({"a": HOSTILE}).to_csv("cascades.csv", index=False)
    pd.DataFrame({"source": [HOSTILE, "b", "c", "d"], "time": 0, "size": 2}).to_csv(
        "sizes.csv", index=False
    )


def run(line):
    return main(line.split())


def test_fit_forecast_and_simulate(capsys):
    assert run("fit log.csv --edges edges.csv --identities 4 --table subjects.csv") == 0
    assert "Graph: 400 nodes" in capsys.readouterr().out
    assert f"'{HOSTILE}" in set(pd.read_csv("subjects.csv")["sequence"])
    assert run("forecast log.csv --load log.cohawkes --horizon 2 -o forecast.parquet") == 0
    expected = ch.load("log.cohawkes").forecast(ch.read_events("log.csv"), 2)
    assert pd.read_parquet("forecast.parquet").equals(expected)
    assert run("simulate log.cohawkes --end 10 --sequences 50 --seed 1 -o new.csv.gz") == 0
    assert ch.read_events("new.csv.gz").time == pytest.approx(
        ch.load("log.cohawkes").simulate(10, 50, random_state=1).time
    )
    assert run("fit log.csv --model hawkes") == 0
    assert isinstance(ch.load("log.cohawkes"), ch.Harmless) and isinstance(
        ch.load("log-2.cohawkes"), ch.Hawkes
    )


def test_cascades_with_exposure(capsys):
    assert (
        run("fit cascades.csv --exposure sizes.csv --decay 1.5 --bootstrap 10 --table ranks.csv")
        == 0
    )
    assert pd.read_csv("ranks.csv")["source"][0] == f"'{HOSTILE}"
    assert run("forecast cascades.csv --load cascades.cohawkes --horizon 1") == 1
    assert "with exposure" in capsys.readouterr().err


def test_links_and_p_values(capsys):
    assert run("fit cascades.csv --parts none --permutations 4 --links l.csv --table t.csv") == 0
    assert pd.read_csv("l.csv")["source"][0] == f"'{HOSTILE}"
    assert pd.read_csv("t.csv")["p_value"][0] == 0.2
    assert "p_value" in capsys.readouterr().out


@pytest.mark.parametrize(
    "options", ["log.csv", "log.csv --split last", "cascades.csv --split sequences --model hawkes"]
)
def test_evaluate(options):
    assert run(f"evaluate {options} -o scores.csv") == 0
    assert pd.read_csv("scores.csv")["gain"].iloc[-1] > 0


@pytest.mark.parametrize("options", ["log.csv --edges edges.csv", "cascades.csv --bootstrap 5"])
def test_a_report_stands_alone_and_keeps_text_as_text(options):
    assert run(f"report {options} -o page.html") == 0
    page = Path("page.html").read_text()
    assert page.count("<img") == page.count('src="data:image/png') >= 5
    assert "http" not in re.sub(r"base64,[^\"]*", "", page)
    assert "&lt;script&gt;" in page and "<script" not in page


def test_totals_by_period_and_the_plain_model():
    assert run("fit log.csv --parts none") == 0
    assert ch.load("log.cohawkes").parts == ()
    assert run("forecast log.csv --load log.cohawkes --horizon 2 --every 1 --by none -o a.pq") == 0
    totals = ch.load("log.cohawkes").forecast(ch.read_events("log.csv"), 2, every=1, by=())
    assert pd.read_parquet("a.pq").equals(totals)


def test_evaluate_says_when_the_best_score_has_a_wrong_total(capsys):
    log = pd.read_csv("log.csv")
    log[(log["time"] < 8) | (log.index % 2 == 0)].to_csv("fading.csv", index=False)
    assert run("evaluate fading.csv --cut 8 --every 1 -o scores.csv --periods periods.csv") == 0
    assert re.search(r"best score.*total was \d+% too high", capsys.readouterr().out)
    assert pd.read_csv("scores.csv")["bias"].min() > 0.4
    periods = pd.read_csv("periods.csv")
    assert periods["model"].nunique() == 5 and set(periods["start"]) == {8, 9}


def test_the_nightly_update(capsys):
    log = pd.read_csv("log.csv")
    log[log["time"] < 9].to_csv("past.csv", index=False)
    log[log["time"] >= 9].to_csv("night.csv", index=False)
    assert run("fit past.csv --model hawkes --state first.state") == 0
    assert run("update past.csv --load past.cohawkes --state now.state") == 0
    assert ch.load("first.state").forecast(1).equals(ch.load("now.state").forecast(1))
    assert run("update night.csv --state now.state --table subjects.csv") == 0
    assert pd.read_csv("subjects.csv")["events"].sum() == len(log)
    assert run("forecast --state now.state --horizon 2 -o state.csv") == 0
    assert run("forecast log.csv --load past.cohawkes --horizon 2 -o whole.csv") == 0
    state, whole = (pd.read_csv(f"{name}.csv") for name in ("state", "whole"))
    pd.testing.assert_frame_equal(state.iloc[:, :4], whole.iloc[:, :4])

    saved = Path("now.state").read_bytes()
    capsys.readouterr()
    for line, message in (
        ("update night.csv --state now.state", "already seen"),
        ("update past.csv --load past.cohawkes --state now.state", "does not exist yet"),
        ("update night.csv --state past.cohawkes", "a model and not a state"),
        ("forecast --state now.state --horizon 1 -o now.state", "would replace"),
    ):
        assert run(line) == 1
        assert message in capsys.readouterr().err
    assert Path("now.state").read_bytes() == saved
    assert run("update --state now.state --end 12") == 0
    assert (
        run(f"forecast --state now.state --horizon 1 --only {log['sequence'][0]} -o one.csv") == 0
    )
    assert list(pd.read_csv("one.csv")["start"]) == [12]


def test_a_snap_file_brings_its_graph(people, capsys):
    table = people.events.to_frame()
    table.insert(1, "asker", table["sequence"][::-1].to_numpy())
    table.to_csv("snap.txt", sep=" ", header=False, index=False)
    assert run("fit snap.txt") == run("evaluate snap.txt") == 0
    assert "Graph:" in capsys.readouterr().out


def test_demo(capsys):
    assert run("demo") == 0
    assert float(capsys.readouterr().out.split()[-1]) > 0.1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv", "does not exist"),
        ("fit log.csv --time when", "no column 'when'"),
        ("fit log.csv -o log.csv", "would replace"),
        ("fit log.csv -o nowhere/model", "does not exist"),
        ("fit log.csv --rank 2", "--rank does not apply"),
        ("forecast log.csv --horizon -1", "horizon=-1"),
        ("forecast log.csv --horizon 1 --by week", "may name only"),
        ("forecast --horizon 1", "either a file of events, or --state"),
        ("forecast log.csv --horizon 1 --parts cycle,nonsense", "nonsense"),
        ("evaluate log.csv --horizon 5 --cuts 3", "nothing to fit"),
        ("fit log.csv --state log.csv", "would replace"),
        ("fit log.csv --permutations 9", "name a --source"),
        ("update log.csv --state edges.csv", "not a cohawkes file"),
        ("simulate log.csv --end 1", "not a cohawkes file"),
    ],
)
def test_errors_are_one_line_and_lose_nothing(line, message, capsys):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(line) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
