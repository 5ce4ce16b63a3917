import re
from pathlib import Path

import pytest

import cohawkes as ch

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/harmless.md", "docs/cascades.md", "docs/backend.md"]
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    """A block that reads the user's own files is marked ```py, and is left out."""
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


def test_the_reference_names_the_whole_interface():
    text = (ROOT / "docs/api.md").read_text()
    members = {
        name
        for kind in (ch.Hawkes, ch.CoarseHawkes, ch.Harmless)
        for name in dir(kind)
        if name[0] != "_"
    }
    assert [name for name in [*ch.__all__, *members] if name not in text] == []
