import datetime
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cohawkes as ch

RELEASED = Path(__file__).parent / "saved"
SCORES = json.loads((RELEASED / "scores.json").read_text())
FORECASTS = json.loads((RELEASED / "forecasts.json").read_text())


def probe(model):
    sources = list("abcdab") if getattr(model, "sources_", None) is not None else None
    return ch.Events([0.5, 1, 1.2, 3, 4, 6], [1, 1, 1, 2, 2, 2], sources)


@pytest.fixture(params=["as released", "saved again"])
def reopen(request, tmp_path):
    def load(file):
        if request.param == "as released":
            return ch.load(RELEASED / file)
        ch.load(RELEASED / file).save(tmp_path / file)
        return ch.load(tmp_path / file)

    return load


@pytest.mark.parametrize("file", SCORES)
def test_released_files_open_whole(file, reopen):
    """Never rewrite these files or their numbers; a new format version adds its own."""
    model, released = reopen(file), FORECASTS[file]
    events = probe(model)
    assert model.log_likelihood(events, since=1.1) == pytest.approx(SCORES[file], rel=1e-7)
    for name, found in {
        "expected": model.forecast(events, 3.0)["expected"],
        "probability": model.event_probability(events, 0.5),
        "median_time": model.next_event_quantiles(events, [0.5])[0.5],
        "baseline": model.baseline_,
    }.items():
        assert np.ravel(found) == pytest.approx(released[name], rel=1e-6), name
    assert "Converged" in str(model.summary())
    assert model.get_params().get("parts", ()) == model.parts_ == ()


def test_an_array_cannot_be_named_twice(tmp_path):
    """Otherwise a small file could ask for any amount of memory."""
    with zipfile.ZipFile(tmp_path / "model", "w") as file:
        content = {"dict": {"many": [{"array": 0}] * 1000}}
        file.writestr("cohawkes.json", json.dumps({"format": 2, "content": content}))
        with file.open("0.npy", "w") as member:
            np.save(member, np.zeros(10_000))
    with pytest.raises(ValueError, match="named twice"):
        ch.load(tmp_path / "model")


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
