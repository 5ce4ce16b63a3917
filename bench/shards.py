"""Sharded fits beside one-machine fits, on a synthetic log twice the size of the workers' memory.

It needs the dask extra, 5 GB of disk, and 12 GB of memory for the one-machine side.
"""

from __future__ import annotations

import logging
import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import cohawkes as ch
import common
from cohawkes import backend
from common import Row, duration, timed

N_FILES = int(os.environ.get("N_FILES", 128))  # of a million rows each
N_WORKERS, LIMIT = 2, 500e6
END, CUT = 10.0, 8.0
# Three kinds of subject: baseline, excitation and decay.
KINDS = (0.4, 0.3, 4.0), (1.0, 0.5, 15.0), (2.0, 0.5, 40.0)
SUBJECTS_PER_KIND = 15_500


def write_log(folder: Path) -> None:
    """A subject's rows lie in two files, so that they must be brought together."""
    rng, late = np.random.default_rng(0), []
    for number in range(N_FILES + 1):
        tables = late
        for k, kind in enumerate(KINDS if number < N_FILES else ()):
            batch = number * len(KINDS) + k
            time, offsets = backend.simulate(*kind, END, SUBJECTS_PER_KIND, seed=batch)
            user = (
                np.repeat(np.arange(SUBJECTS_PER_KIND), np.diff(offsets))
                + batch * SUBJECTS_PER_KIND
            )
            source = np.minimum(rng.geometric(0.05, len(time)), 100)
            tables.append(pd.DataFrame({"time": time, "user": user, "source": source}))
        rows = pd.concat(tables, ignore_index=True)
        waits = (rows.user >= number * len(KINDS) * SUBJECTS_PER_KIND) & (rows.time > END / 2)
        rows[~waits].to_parquet(folder / f"{number:04}.parquet", index=False, use_dictionary=False)
        late = [rows[waits]]


def compare(
    name: str,
    model: ch.Hawkes,
    local: ch.Events,
    sharded: ch.ShardedEvents,
    lose: threading.Timer | None,
) -> Row:
    one, one_time = timed(lambda: model.clone().fit(local.until(CUT)))
    train = sharded.until(CUT)
    train.sample()
    if lose:
        lose.start()
    many, many_time = timed(lambda: model.clone().fit(train))
    assert not (lose and lose.is_alive()), "the fit ended before the worker did"
    score = one.score(local, since=CUT)
    return {
        "model": name + ", a worker killed" * bool(lose),
        "one machine": f"{score:.6f}",
        "sharded, less that": f"{many.score(sharded, since=CUT) - score:+.1e}",
        "one-machine fit": duration(one_time),
        "sharded fit": duration(many_time),
        "converged": many.converged_,
    }


def fits() -> Iterator[Row]:
    cluster = LocalCluster(
        n_workers=N_WORKERS,
        threads_per_worker=1,
        memory_limit=LIMIT,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.ERROR,
    )
    lose = threading.Timer(2, lambda: psutil.Process(cluster.workers[0].pid).kill())
    jobs = {
        None: [(ch.Hawkes(parts=()), None), (ch.Harmless(), lose)],
        "source": [(ch.CoarseHawkes(parts=()), None)],
    }
    with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster):
        write_log(Path(folder))
        for source, models in jobs.items():
            local = ch.read_events(folder, "time", "user", source)
            sharded, seconds = timed(
                lambda s=source: ch.read_events(folder, "time", "user", s, sharded=True)
            )
            size = (16 + 8 * bool(source)) * len(local)
            print(
                f"{sharded}: {size / 1e9:.2f} GB as columns and {local.__sizeof__() / 1e9:.2f} GB "
                f"packed, for {N_WORKERS} workers of {LIMIT / 1e6:.0f} MB; cut in {duration(seconds)}",
                flush=True,
            )
            for model, timer in models:
                yield compare(repr(model), model, local, sharded, timer)
            del local, sharded


if __name__ == "__main__":
    common.run_tables(__doc__, fits)
