import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/harmless.md", "docs/cascades.md", "docs/backend.md", "docs/data.md"]
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    """A block that reads the user's own files is marked ```py, and is left out."""
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
