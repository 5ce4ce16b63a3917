"""Held-out accuracy and calibration of the models for subjects."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

import cohawkes as ch
import common
from cohawkes import baselines, datasets, evaluation
from common import ANSWERS, Row, best_time, duration


def time_scales(data: Path) -> Iterator[Row]:
    """Gains over a pooled Hawkes process, in nats per later event, without the graph."""
    calls = ch.read_events(data / "911-calls.csv.gz", "timestamp", "zip", drop_missing=True)
    splits = {
        "MathOverflow, the standard cut": common.answers_cut(data / ANSWERS)[0],
        "the same rows, cut at 0.5": common.answers_cut(data / ANSWERS, cut=0.5)[0],
        "Unix times 1.32e9 to 1.399e9": common.answers_cut(data / ANSWERS, 1.32e9, 1.399e9)[0],
        "before 1.32e9": common.answers_cut(data / ANSWERS, 0, 1.32e9)[0],
        "911, all calls by zip": evaluation.split_time(calls),
    }
    for name, split in splits.items():
        pooled = split.score(ch.Hawkes().fit(split.train))
        poisson = split.score(baselines.GammaPoisson().fit(split.train))
        row: Row = {"data": name, "pooled score": pooled, "GammaPoisson": poisson - pooled}
        for label, count in (("Harmless", 1), ("4 time scales", 4)):
            model = ch.Harmless(n_timescales=count)
            seconds = best_time(partial(model.fit, split.train), repeats=2)
            row |= {label: split.score(model) - pooled, f"{label}, time": duration(seconds)}
        yield row


def graphs(data: Path) -> Iterator[Row]:
    """Default Harmless: gains over pooled with no graph, the real one and a random one."""
    events, linked = datasets.load_linkedin(data / "linkedin.csv")
    rows, planted = events.to_frame(), datasets.make_communities(random_state=0)
    jobs = ch.Events(rows["time"], rows["sequence"], start=0, end="last")
    for name, split, real, count in (
        ("MathOverflow cut", *common.answers_cut(data / ANSWERS), 3),
        ('LinkedIn, last events, end="last"', evaluation.split_last(jobs), linked, 3),
        ("planted, 4 identities", evaluation.split_time(planted.events), planted.graph, 4),
    ):
        random = np.random.default_rng(0).choice(split.train.sequences, (2, real.n_links))
        row: Row = {"data": name, "pooled score": split.score(ch.Hawkes().fit(split.train))}
        for label, graph in (("no graph", None), ("random graph", random), ("its graph", real)):
            model = ch.Harmless(count).fit(split.train, graph)
            row[label] = split.score(model) - row["pooled score"]
        found = model.membership_.argmax(axis=1)
        known = real is planted.graph
        yield row | {"NMI": normalized_mutual_info_score(planted.identity, found) if known else ""}


def forecasts(data: Path) -> Iterator[Row]:
    """Each subject's count in the last fifth of the MathOverflow cut, with 90% intervals."""
    split, graph = common.answers_cut(data / ANSWERS)
    counts = split.counts()
    for model in (
        ch.Hawkes(),
        baselines.GammaPoisson(),
        ch.Harmless(),
        ch.Harmless(n_timescales=4),
    ):
        table = model.fit_any(split.train, graph).forecast(split.train, 0.2)
        error = table["expected"] - counts
        yield {
            "model": repr(model),
            "coverage": ((table["lower"] <= counts) & (counts <= table["upper"])).mean(),
            "mean width": (table["upper"] - table["lower"]).mean(),
            "mean absolute error": error.abs().mean(),
            "root mean squared error": np.sqrt((error**2).mean()),
            "total forecast / actual": table["expected"].sum() / counts.sum(),
        }


def calibration(_: Path) -> Iterator[Row]:
    """On each model's own simulations. Whole counts put 0.9 between the two coverages."""
    coarse = common.coarse_model(4)
    for name, model, step in (
        ("Hawkes", ch.Hawkes.from_params(0.4, 0.6, 1.5), None),
        ("Harmless", ch.Harmless().fit(datasets.make_communities(random_state=0).events), None),
        ("coarse", coarse, None),
        ("coarse, in bins", coarse, 1),
    ):
        events = model.simulate(30, 10_000, step=step, random_state=0)
        past = events.until(10)
        table, later = model.forecast(past, 30 - past.end[0]), events.to_frame().query("time >= 10")
        keys = [key for key in ("sequence", "source") if key in table]
        table = table.set_index(keys)
        counts = later.groupby(keys).size().reindex(table.index, fill_value=0)
        above = counts > table["lower"]
        pvalues = [
            model.ks_test(model.simulate(3, 100, step=step, random_state=seed)).pvalue
            for seed in range(2000)
        ]
        yield {
            "model": name,
            "coverage with the bounds": counts.between(table["lower"], table["upper"]).mean(),
            "without them": (above & (counts < table["upper"])).mean(),
            "KS rejections at 5%": np.less(pvalues, 0.05).mean(),
        }


if __name__ == "__main__":
    common.run_tables(__doc__, time_scales, graphs, forecasts, calibration, data=True)
