"""The answers that people act on: totals by period, their intervals, and the nightly update."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cohawkes as ch
from cohawkes import baselines, datasets, evaluation
from common import Row, coarse_model, duration, run_tables

SHOPS = {
    "cdnow-sample": ("1997-10-01", "39 weeks"),
    "cdnow-full": ("1997-10-01", "39 weeks"),
    "grocery": ("2007-01-01", "52 weeks"),
}


def cpu_time(run: Callable[[], Any]) -> float:
    began = time.process_time()
    run()
    return time.process_time() - began


def read_calls(data: Path) -> ch.Events:
    return ch.read_events(
        data / "911-calls.csv.gz", time="timeStamp", sequence="zip", drop_missing=True
    )


def read_shop(data: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(data / f"{name}.csv.gz", parse_dates=["date"])


def hours(data: Path) -> Iterator[Row]:
    """Hourly totals of 911 calls, a week ahead, from each of the last six midnights a week apart."""
    calls = read_calls(data)
    last = calls.clock.from_floats(calls.end[:1])[0].normalize()
    cuts = last - pd.to_timedelta(np.arange(1, 7) * 7, "D")
    table = evaluation.backtest(ch.Harmless(), calls, cuts, "7 days", "1 hour")
    for name, row in table.iterrows():
        yield {"model": name, **row[["bias", "mean_absolute_error", "coverage"]]}


def weeks(data: Path) -> Iterator[Row]:
    """Weekly totals of purchases in the usual hold-outs."""
    for name, (cut, horizon) in SHOPS.items():
        log = read_shop(data, name)
        events = ch.Events(log["date"], log["customer"])
        table = evaluation.backtest(ch.Harmless(), events, [cut], horizon, "1 week")
        own = table.periods[table.periods["model"] == table.index[0]]
        yield {
            "log": name,
            **table.iloc[0][["bias", "mean_absolute_error", "coverage"]],
            "width / expected": ((own["upper"] - own["lower"]) / own["expected"]).mean(),
            "error of the mean of 8 weeks": table["mean_absolute_error"].iloc[-1],
        }


def calibration(data: Path, n_logs: int = 20) -> Iterator[Row]:
    """90% intervals of weekly totals and of their sum, on refits to each model's own simulations."""
    people = datasets.make_communities(1000, random_state=0).events
    log = read_shop(data, "grocery")
    shop = ch.Harmless().fit(ch.Events(log["date"], log["customer"]).until("2007-01-01"))
    truths: dict[str, tuple[Any, Any, int, float]] = {
        "Hawkes": (ch.Hawkes.from_params(0.02, 0.6, 0.5), ch.Hawkes(), 300, 7),
        "GammaPoisson": (baselines.GammaPoisson().fit(people), baselines.GammaPoisson(), 300, 0.5),
        "Harmless": (ch.Harmless().fit(people), ch.Harmless(), 300, 0.5),
        "Harmless, as fitted to grocery": (shop, ch.Harmless(), 500, 7),
        "CoarseHawkes": (coarse_model(10), ch.CoarseHawkes(), 100, 0.5),
    }
    for name, (truth, model, n_sequences, week) in truths.items():
        inside, whole = [], []
        for seed in range(n_logs):
            events = truth.simulate(52 * week, n_sequences, random_state=seed)
            past = events.until(39 * week)
            fitted = model.clone().fit(past)
            actual = np.histogram(events.time, np.arange(39, 53) * week - 1e-9)[0]
            table = fitted.forecast(past, 13 * week, week, by=())
            inside.append(((table["lower"] <= actual) & (actual <= table["upper"])).mean())
            total = fitted.forecast(past, 13 * week, by=()).iloc[0]
            whole.append(total["lower"] <= actual.sum() <= total["upper"])
        yield {"model": name, "weeks covered": np.mean(inside), "quarters covered": np.mean(whole)}


def updates(data: Path) -> Iterator[Row]:
    """A state after 30 daily updates, against a forecast of 30 days from the whole log."""
    memes = pd.read_csv(data / "memetracker-top100.csv").rename(columns={"cascade": "sequence"})
    memes["time"] = pd.to_datetime(memes["unix_time"], unit="s")
    calls, names = read_calls(data).to_frame(), {"date": "time", "customer": "sequence"}
    shop = read_shop(data, "cdnow-full").rename(columns=names)
    grocery = read_shop(data, "grocery").rename(columns=names)
    for name, log, model in (
        ("cdnow-full", shop, ch.Harmless()),
        ("cdnow-full", shop, ch.Harmless(parts=())),
        ("grocery", grocery, ch.Harmless()),
        ("grocery", grocery, ch.Hawkes()),
        ("911", calls, ch.Harmless()),
        ("911", calls, ch.Harmless(parts=())),
        ("MemeTracker", memes, ch.CoarseHawkes()),
    ):
        yield {"log": name, "model": repr(model), **_updated(log, model)}


def _updated(log: pd.DataFrame, model: Any) -> Row:
    events = lambda rows: ch.Events(rows["time"], rows["sequence"], rows.get("source"))
    days = log["time"].dt.normalize()
    late = days > days.max() - pd.Timedelta(days=30)
    past, batches = events(log[~late]), [events(rows) for _, rows in log[late].groupby(days)]
    state = model.fit(past).state(past)
    each = np.median([cpu_time(partial(state.update, batch)) for batch in batches])
    with tempfile.TemporaryDirectory() as folder:
        state.save(Path(folder, "state"))
        state = ch.load(Path(folder, "state"))
    ask = partial(state.forecast, "30 days", by="sequence")
    found, right = ask(), model.forecast(events(log), "30 days", by="sequence")
    some = np.random.default_rng(0).choice(past.sequences, 200).tolist()
    ones = [cpu_time(partial(ask, sequences=[label])) for label in some]
    return {
        "mean difference": f"{(found['expected'] / right['expected'] - 1).abs().mean():.2%}",
        "an update": duration(each),
        "one subject's forecast": duration(np.median(ones)),
        "the slowest of 200": duration(max(ones)),
    }


def update_costs(data: Path) -> Iterator[Row]:
    """The time of an update, by the size of the state and of the batch."""
    model = ch.Harmless().fit(datasets.make_communities(1000, random_state=0).events)
    rng = np.random.default_rng(0)
    for n_subjects in (10_000, 300_000):
        state = model.state(model.simulate(5, n_subjects, random_state=0))
        row: Row = {"subjects": f"{n_subjects:,}"}
        for size in (100, 1000, 10_000):
            times = []
            for _ in range(5):
                when = state.end + 0.01 * (0.01 + rng.random(size))
                batch = ch.Events(when, rng.integers(n_subjects, size=size))
                times.append(cpu_time(partial(state.update, batch)))
            row[f"{size:,} events"] = duration(min(times))
        yield row


if __name__ == "__main__":
    run_tables(__doc__, hours, weeks, calibration, updates, update_costs, data=True)
