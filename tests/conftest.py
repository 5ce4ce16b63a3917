import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import cohawkes as ch
from cohawkes import baselines, datasets

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("COHAWKES_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data files are absent; set COHAWKES_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def people():
    return datasets.make_communities(400, random_state=0)


@pytest.fixture(scope="session")
def coarse_truth():
    sender, receiver = np.array([0.6, 0.3, 0.1, 0.2]), np.array([0.2, 0.3, 0.4, 0.1])
    return ch.CoarseHawkes.from_params(
        [0.2, 0.1, 0.15, 0.1], sender, receiver, [0.2, 0.3, 0.1, 0.25], 1.5, sources=list("abcd")
    )


@pytest.fixture(scope="session")
def cascades(coarse_truth):
    return coarse_truth.simulate(20, 150, random_state=0)


MAKERS = {
    "hawkes": lambda: ch.Hawkes(parts=()),
    "plain": lambda: ch.Harmless(parts=()),
    "hawkes-2": lambda: ch.Hawkes(n_timescales=2, parts=()),
    "bayes": ch.Harmless,
    "bayes-2": lambda: ch.Harmless(n_timescales=2),
    "maml": lambda: ch.Harmless(adaptation="maml", inference="mean-field", coupling="shared"),
    **{model.__name__: model for model in baselines.MODELS},
    "vanilla": ch.Hawkes,
    "vanilla-2": lambda: ch.Hawkes([0.5, 3.0]),
    "coarse": lambda: ch.CoarseHawkes(2),
    "coarse-bins": ch.CoarseHawkes,
    "hawkes-bins": ch.Hawkes,
}


@pytest.fixture(scope="session", params=MAKERS)
def fitted(request, people, cascades, coarse_truth):
    """Every kind of model, with the events it was fitted to."""
    events = cascades if request.param.startswith(("vanilla", "coarse")) else people.events
    if request.param.endswith("bins"):
        truth = (
            coarse_truth if request.param == "coarse-bins" else ch.Hawkes.from_params(0.5, 0.5, 1.0)
        )
        events = truth.simulate(20, 100, step=0.5, random_state=0)
    return MAKERS[request.param]().fit_any(events, people.graph), events


@pytest.fixture
def python():
    """Runs code in a new interpreter, and returns what it printed."""

    def run(code, **environment):
        done = subprocess.run(
            [sys.executable, "-c", code],
            capture_output=True,
            text=True,
            timeout=600,
            env=os.environ | environment,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
