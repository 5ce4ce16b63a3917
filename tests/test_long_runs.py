"""Instruction sets, threads, forks, interrupts, checkpoints and clusters."""

import os
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest

import cohawkes as ch
from cohawkes import backend, datasets, evaluation
from cohawkes.optimize import checkpoint, runtime


@pytest.mark.parametrize(
    "name", [name for name in backend.instruction_sets if name != backend.instruction_set]
)
def test_the_other_instruction_sets(name):
    files = [
        Path(__file__).with_name(f"test_{part}.py")
        for part in ("univariate_kernels", "cascade_kernels", "blockmodel", "cascade_models")
    ]
    environment = os.environ | {"COHAWKES_INSTRUCTION_SET": name}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", *files],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


def test_the_backend_imports_little(python):
    assert (
        python(
            "import sys, cohawkes.backend; print({'pandas', 'scipy', 'pyarrow'} & set(sys.modules))"
        )
        == "set()\n"
    )


def test_large_fits_are_bit_identical_across_threads(python):
    code = """
import cohawkes as ch
from cohawkes import datasets
data = datasets.make_communities(3000, random_state=0)
long = ch.Hawkes.from_params([1, 1, 1], [[0.2] * 3] * 3, 2).simulate(20_000, random_state=0)
models = ch.Harmless(), ch.Hawkes(), ch.Hawkes(), ch.CoarseHawkes()
for model, events in zip(models, [data.events, ch.Events(long.time), long, long]):
    print(model.fit_any(events, data.graph).log_likelihood(events).hex())
"""
    assert python(code, OMP_NUM_THREADS="1") == python(code, OMP_NUM_THREADS="2")


@pytest.mark.parametrize("restarts", ["TRUE", "FALSE"])  # of LLVM's threads, in a child
def test_a_forked_child_can_fit(python, restarts):
    code = """
import multiprocessing, cohawkes as ch
events = ch.Hawkes.from_params(1, 0.5, 2).simulate(10, 5000, random_state=0)
def fit(_): return ch.Hawkes().fit(events).decay_
before = fit(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(fit, [0]).get(120) == before == fit(0))
"""
    assert python(code, OMP_NUM_THREADS="2", KMP_INIT_AT_FORK=restarts) == "True\n"


def test_a_signal_stops_a_kernel_midway(python):
    code = """
import signal, numpy as np
from cohawkes import backend
signal.signal(signal.SIGALRM, signal.default_int_handler)
many = backend.Sequences(np.empty(0), np.zeros(100_001, int), 0.0, 0.0)
signal.setitimer(signal.ITIMER_REAL, 0.2)
try:  # hours of work
    backend.forecast(many, [[[1, 0.5, 1]]], [[0]], 1000.0, [0.5], 10_000, 0, 10**7)
except KeyboardInterrupt:
    print("stopped")
"""
    assert python(code) == "stopped\n"


@pytest.mark.parametrize("stop_at", [3, 14, 22])
@pytest.mark.parametrize("name", ["bayes", "mean-field", "coarse"])
def test_an_interrupted_fit_resumes(people, cascades, tmp_path, monkeypatch, stop_at, name):
    model = {
        "bayes": ch.Harmless(batch_size=90),
        "mean-field": ch.Harmless(4, adaptation="none", inference="mean-field", tol=1e-7),
        "coarse": ch.CoarseHawkes(2),
    }[name]
    events, steps = cascades if name == "coarse" else people.events, []

    def step(_, status=""):
        steps.append(status)
        if len(steps) == stop_at + 10 * (name == "coarse"):
            raise KeyboardInterrupt

    expected = model.clone().fit_any(events, people.graph)
    graph = people.graph
    monkeypatch.setattr(checkpoint.Checkpoint, "_WAIT_PER_WRITE", 0)
    monkeypatch.setattr(runtime.Progress, "step", step)
    with pytest.raises(KeyboardInterrupt):
        model.fit_any(events, graph, checkpoint=tmp_path / "state")
    assert (tmp_path / "state").exists() and not hasattr(model, "baseline_")
    model.fit_any(events, graph, checkpoint=tmp_path / "state")
    assert model.score(events) == pytest.approx(expected.score(events), abs=1e-4)
    with pytest.raises(ValueError, match="not written by a fit with these data"):
        model.fit_any(events.until(5), graph, checkpoint=tmp_path / "state")


def test_progress_is_shown(people, capsys):
    ch.Harmless(progress=True).fit(people.events)
    assert "Fitting" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore")  # distributed warns about its own sockets and ports
def test_a_dask_cluster_gives_the_same_answers(cascades, monkeypatch):
    from distributed import Client, LocalCluster

    model = ch.CoarseHawkes(decay=1.5).fit(cascades)
    split = evaluation.split_time(datasets.make_communities(300, random_state=0).events)
    jobs = [
        lambda: model.bootstrap(cascades, 12).to_numpy(),
        lambda: model.permutation_test(cascades, 9).to_numpy(),
        lambda: ch.CoarseHawkes(2, 1.5, n_restarts=4).fit(cascades).influence_,
        lambda: evaluation.compare(
            evaluation.candidates(ch.Harmless(), n_identities=[1, 2, 3]), split
        )["score"],
    ]
    expected, sent, getstate = [job() for job in jobs], [], ch.Events.__getstate__
    monkeypatch.setattr(
        ch.Events, "__getstate__", lambda events: sent.append(1) or getstate(events)
    )
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
        assert np.array_equal(jobs[0](), expected[0])
        assert len(sent) == 1
        for job, answer in zip(jobs[1:], expected[1:], strict=True):
            assert np.array_equal(job(), answer)
