import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from matplotlib import pyplot

from cohawkes.cli import main

ROOT = Path(__file__).parents[1]
PAGES = ["harmless", "cascades", "backend", "data", "parts"]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_the_examples_run(page, tmp_path, monkeypatch):
    """A block that reads the user's own files is marked ```py, and is left out."""
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


def follow(page):
    """Run a tutorial's Python and then its commands; the result is what the Python left."""
    text, names = (ROOT / page).read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    pyplot.close("all")
    (commands,) = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    for line in commands.replace("\\\n", " ").splitlines():
        assert main(shlex.split(line)[1:]) == 0, line
    return names


def test_the_shop_tutorial_reaches_its_decision(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = follow("docs/shop.md")
    record = found["record"]
    assert abs(record["bias"].iloc[0]) < 0.1 and record["coverage"].iloc[0] > 0.75
    assert len(found["win_back"]) > 20 and (found["win_back"]["last"] < "2024-12").all()
    assert pd.read_csv("customers.csv")["events"].sum() == len(found["log"])


def test_the_staffing_tutorial_reaches_its_decision(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = follow("docs/staffing.md")
    record, roster = found["record"], found["roster"]
    assert record["mean_absolute_error"].idxmin() == "Harmless()"
    assert 0.85 < record["coverage"].iloc[0] < 0.97
    assert roster.shape == (24, 7) and roster.iloc[10, 0] > roster.iloc[10, 6] > roster.iloc[3, 0]
    assert list(pd.read_csv("hours.csv")["upper"]) == list(found["hours"]["upper"])
