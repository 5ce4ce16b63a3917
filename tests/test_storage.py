import datetime
import json
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cohawkes as ch

RELEASED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("name", json.loads((RELEASED / "scores.json").read_text()).items())
def test_released_files_open_whole(name):
    """Never rewrite these files; a new format version adds its own."""
    file, expected = name
    model = ch.load(RELEASED / file)
    sources = list("abcdab") if getattr(model, "sources_", None) is not None else None
    events = ch.Events([0.5, 1, 1.2, 3, 4, 6], [1, 1, 1, 2, 2, 2], sources)
    assert model.log_likelihood(events, since=1.1) == pytest.approx(expected, rel=1e-7)
    assert "Converged" in str(model.summary())


@pytest.mark.parametrize(
    "labels",
    [
        ["=x", "007"],
        [(1, "a"), (2, "b")],
        [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
        [7, "7"],
    ],
)
def test_labels_survive(tmp_path, labels):
    ch.Hawkes.from_params([1, 2], [[0, 0], [0, 0]], 1, sources=labels).save(tmp_path / "model")
    assert set(ch.load(tmp_path / "model").sources_) == set(labels)


@given(st.data())
def test_a_damaged_file_gives_the_model_or_an_error(tmp_path_factory, data):
    original, path = RELEASED / "v1-coarse.cohawkes", tmp_path_factory.getbasetemp() / "damaged"
    content = bytearray(original.read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    content[place] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content[:place] if data.draw(st.booleans()) else content)
    try:
        assert str(ch.load(path).summary()) == str(ch.load(original).summary())
    except ValueError as error:
        assert "damaged" in str(error)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 99', "newer cohawkes"),
        ("CoarseHawkes", "os.system", "damaged"),
        ('{"array": 0}', '{"array": 1}', "damaged"),
        ('"gate": "all"}', '"gate": 3}', "damaged"),
    ],
)
def test_a_file_that_makes_no_sense_is_refused(tmp_path, old, new, message):
    with (
        zipfile.ZipFile(RELEASED / "v1-coarse.cohawkes") as source,
        zipfile.ZipFile(tmp_path / "model", "w") as changed,
    ):
        for name in source.namelist():
            changed.writestr(name, source.read(name).replace(old.encode(), new.encode()))
    with pytest.raises(ValueError, match=message):
        ch.load(tmp_path / "model")


def test_a_kill_during_a_write_leaves_the_earlier_file(tmp_path, python):
    path = tmp_path / "model"
    ch.Hawkes.from_params(1, 0.5, 2).save(path)
    python(
        f"import os, numpy, cohawkes as ch; numpy.save = lambda *_, **__: os._exit(0); "
        f"ch.Hawkes.from_params(9, 0, 9).save({str(path)!r})"
    )
    assert ch.load(path).baseline_ == 1
