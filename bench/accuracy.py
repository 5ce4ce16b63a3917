"""Held-out accuracy and calibration of the models for subjects."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import normalized_mutual_info_score

import cohawkes as ch
import common
from cohawkes import datasets, evaluation
from common import ANSWERS, Row, duration, timed


def _with_parts(model: ch.Harmless) -> str:
    return ", ".join(model.parts_)


def messages(data: Path) -> Iterator[Row]:
    """Gains over the plain pooled model in nats per later event, and the forecast of their number."""
    college = data / "college-messages.csv.gz"
    for name, (split, _) in {
        "MathOverflow cut": common.messages_cut(data / ANSWERS),
        "the same rows, 0.5 to 0.7": common.messages_cut(data / ANSWERS, cut=0.5, end=0.7),
        "college, 0.15 to 0.25": common.messages_cut(college, 0, 0.15, 0.25),
        "college, 0.12 to 0.2": common.messages_cut(college, 0, 0.12, 0.2),
        "college, 0.3 to 0.4": common.messages_cut(college, 0, 0.3, 0.4),
        "college, 0.6 to 0.8": common.messages_cut(college, 0, 0.6, 0.8),
    }.items():
        pooled, horizon = (
            split.score(ch.Hawkes(parts=()).fit(split.train)),
            split.test.end[0] - split.since,
        )
        plain = ch.Harmless(parts=()).fit(split.train)
        model, seconds = timed(partial(ch.Harmless().fit, split.train))
        totals = [
            each.forecast(split.train, horizon)["expected"].sum() / split.counts().sum()
            for each in (plain, model)
        ]
        yield {
            "data": name,
            "plain gain": f"{split.score(plain) - pooled:.3f}",
            "default gain": f"{split.score(model) - pooled:.3f}",
            "plain total": f"{totals[0]:.2f}",
            "default total": f"{totals[1]:.2f}",
            "parts": _with_parts(model),
            "fit": duration(seconds),
        }


def purchases(data: Path) -> Iterator[Row]:
    """By customer: the forecast total over the actual one, the absolute and the squared error."""
    for name, last, weeks in (
        ("cdnow-sample", "1997-09-30", 39),
        ("cdnow-sample", "1997-06-30", 26),
        ("cdnow-sample", "1997-12-30", 26),
        ("cdnow-full", "1997-09-30", 39),
        ("grocery", "2006-12-31", 52),
        ("grocery", "2006-09-30", 39),
        ("grocery", "2007-06-30", 26),
    ):
        end, row = pd.Timestamp(last), {"data": name, "trained to": last, "weeks": weeks}
        past, whole = (
            ch.read_events(data / f"{name}.csv.gz", "date", "customer", end=at)
            for at in (end, end + pd.Timedelta(weeks=weeks))
        )
        actual = whole.select(past.sequences).lengths - past.lengths
        for label, model in (("plain", ch.Harmless(parts=())), ("default", ch.Harmless())):
            expected = model.fit(past).forecast(past, 7 * weeks)["expected"]
            error = expected - actual
            row[label] = (
                f"{expected.sum() / actual.sum():.2f}; {error.abs().mean():.3f}; {(error**2).mean():.2f}"
            )
        yield row | {"parts": _with_parts(model)}


def seeds(data: Path) -> Iterator[Row]:
    """The forecast total on cdnow-full, with each seed given to the fit and to the forecast."""
    events = ch.read_events(data / "cdnow-full.csv.gz", "date", "customer", end="1997-09-30")
    totals = [
        ch.Harmless(random_state=seed)
        .fit(events)
        .forecast(events, 273, random_state=seed)["expected"]
        .sum()
        for seed in range(5)
    ]
    yield {"least": f"{min(totals):,.0f}", "most": f"{max(totals):,.0f}"}


def whole_sequences(data: Path) -> Iterator[Row]:
    """Nats per event, in seconds, of unseen sequences: on the file's split, and on ten random ones."""
    for name in ("yelp-toronto", "wikipedia-edits"):
        log = pd.read_csv(data / f"{name}.csv.gz")
        events, given = (
            ch.Events(log["time"], log["sequence"], end="last"),
            log.groupby("sequence")["split"].first(),
        )
        scores = []
        for split in [
            given.to_numpy(),
            *(np.random.default_rng(seed).permutation(given) for seed in range(10)),
        ]:
            train, test = (events.select(given.index[split == side]) for side in ("train", "test"))
            scores.append(ch.Harmless().fit(train).score(test))
        yield {
            "data": name,
            "its split": f"{scores[0]:.3f}",
            "mean of ten": f"{np.mean(scores[1:]):.3f}",
            "their deviation": f"{np.std(scores[1:], ddof=1):.3f}",
        }


def chance(_: Path) -> Iterator[Row]:
    """Of 100 default fits to data from a plain model, those that keep no part."""
    pooled = ch.Hawkes.from_params(0.3, 0.6, 1.5)
    for name, kind, make in (
        ("one sequence of 4,000", ch.Hawkes, partial(pooled.simulate, 5000)),
        ("500 alike", ch.Hawkes, partial(pooled.simulate, 20, 500)),
        ("500 alike", ch.Harmless, partial(pooled.simulate, 20, 500)),
        (
            "1,000 of four kinds",
            ch.Harmless,
            lambda **seed: datasets.make_communities(1000, **seed).events,
        ),
    ):
        logs = (make(random_state=seed).to_frame() for seed in range(100))
        fits = (kind().fit(ch.Events(log["time"], log["sequence"], unit="days")) for log in logs)
        yield {"data": name, "model": kind.__name__, "no part": sum(not fit.parts_ for fit in fits)}


def graphs(data: Path) -> Iterator[Row]:
    """Default Harmless: gains over pooled with no graph, the real one and a random one."""
    events, linked = datasets.load_linkedin(data / "linkedin.csv")
    rows, planted = events.to_frame(), datasets.make_communities(random_state=0)
    jobs = ch.Events(rows["time"], rows["sequence"], start=0, end="last")
    for name, split, real, count in (
        ("MathOverflow cut", *common.messages_cut(data / ANSWERS), 3),
        (
            "college, 0.15 to 0.25",
            *common.messages_cut(data / "college-messages.csv.gz", 0, 0.15, 0.25),
            3,
        ),
        ('LinkedIn, last events, end="last"', evaluation.split_last(jobs), linked, 3),
        ("planted, 4 identities", evaluation.split_time(planted.events), planted.graph, 4),
    ):
        random = np.random.default_rng(0).choice(split.train.sequences, (2, real.n_links))
        row: Row = {"data": name}
        pooled = split.score(ch.Hawkes(parts=()).fit(split.train))
        for label, graph in (("no graph", None), ("random graph", random), ("its graph", real)):
            model = ch.Harmless(count).fit(split.train, graph)
            row[label] = split.score(model) - pooled
        found = model.membership_.argmax(axis=1)
        known = real is planted.graph
        yield row | {"NMI": normalized_mutual_info_score(planted.identity, found) if known else ""}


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
    common.run_tables(
        __doc__, messages, purchases, seeds, whole_sequences, chance, graphs, calibration, data=True
    )
