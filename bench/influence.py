"""How far the cascade models' rankings can be trusted, and how they score on public data."""

from __future__ import annotations

import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import cohawkes as ch
import common
from cohawkes import evaluation
from cohawkes.baselines import GammaPoisson
from common import Row, duration, timed

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import cascade_logs as logs

QUANTITIES = ("influence", "reception", "self_excitation", "baseline")
SIMULATIONS, SEEDS = 100, 20
KINDS = {"coarse": ch.CoarseHawkes, "vanilla": ch.Hawkes}


def coverage(_: Path) -> Iterator[Row]:
    """How often the plain models' 90% bootstrap intervals hold the truth: 4 sources, 200 cascades."""
    sizes = ch.Exposure(
        [0, 0, 1, 1, 1, 2, 2, 3], [0, 8, 0, 5, 9, 2, 15, 0], [1, 2, 1, 0, 1.5, 1, 0.5, 1]
    )
    factors = [0.2, 0.1, 0.15, 0.1], [0.6, 0.3, 0.15, 0.2], [0.2, 0.3, 0.4, 0.1]
    for kind, gate, step in itertools.product(
        (ch.Hawkes, ch.CoarseHawkes), (None, "all", "cross"), (None, 0.5)
    ):
        gating = {"gate": gate or "all"}
        truth = ch.CoarseHawkes.from_params(*factors, [0.2, 0.3, 0.1, 0.25], 1.5, **gating)
        if kind is ch.Hawkes:
            truth = ch.Hawkes.from_params(truth.baseline_, truth.excitation_, 1.5, **gating)
        known, held = truth.ranking().sort_index(), []
        for seed in range(SIMULATIONS):
            events = truth.simulate(20, 200, step=step, exposure=gate and sizes, random_state=seed)
            table = (
                kind(parts=(), **gating).fit(events).bootstrap(events, 100, n_jobs=-1).sort_index()
            )
            held.append(
                {
                    name: known[name].between(table[f"{name}_lower"], table[f"{name}_upper"]).mean()
                    for name in (*QUANTITIES, "rank")
                }
            )
        variant = {"model": kind.__name__, "gate": gate or "none", "step": str(step)}
        yield variant | dict(pd.DataFrame(held).mean())


def read_acl(data: Path, *, sized: bool = True) -> ch.Events:
    sizes = ch.read_exposure(data / "acl-venue-sizes.csv", "venue", "year") if sized else None
    return ch.read_events(
        data / "acl-word-events.csv", "year", "word", "venue", step=1, exposure=sizes
    )


def acl_ranking(data: Path) -> Iterator[Row]:
    """The default coarse model, beside the plain one with decay 0.5."""
    events = read_acl(data)
    model, plain = ch.CoarseHawkes().fit(events), ch.CoarseHawkes(decay=0.5, parts=()).fit(events)
    table = model.bootstrap(events, 59)
    table = table.join(model.permutation_test(events, 39)[["p_value"]])
    for venue, row in table.head(8).iterrows():
        yield {
            "venue": venue,
            "influence": "{influence:.2f} ({influence_lower:.2f} to {influence_upper:.2f})".format(
                **row
            ),
            "rank": "{rank:.0f} ({rank_lower:.0f} to {rank_upper:.0f})".format(**row),
            "p-value": f"{row['p_value']:.3f}",
            "plain: influence (rank)": "{influence:.2f} ({rank:.0f})".format(
                **plain.ranking().loc[venue]
            ),
        }


def acl_parts(data: Path) -> Iterator[Row]:
    """Nats per held-out event, trained on 80% of the words."""
    split = evaluation.split_sequences(read_acl(data))
    for model in (
        GammaPoisson(),
        ch.CoarseHawkes(parts=()),
        ch.CoarseHawkes(),
        ch.Hawkes(parts=()),
        ch.Hawkes(),
    ):
        model.fit(split.train)
        yield {
            "model": repr(model),
            "held-out": split.score(model),
            "parts": ", ".join(model.parts_),
        }


def acl_scores(data: Path) -> Iterator[Row]:
    """Decay 0.5; nats per held-out event, as the mean over 10 random splits of the words."""
    gated, plain = read_acl(data), read_acl(data, sized=False)
    for name, model, events in (
        ("vanilla", ch.Hawkes(0.5, parts=()), gated),
        ("coarse", ch.CoarseHawkes(decay=0.5, parts=()), gated),
        ('coarse, gate="cross"', ch.CoarseHawkes(decay=0.5, gate="cross", parts=()), gated),
        ("coarse, no exposure", ch.CoarseHawkes(decay=0.5, parts=()), plain),
    ):
        row: Row = {
            "model": name,
            "all words, total": f"{model.fit(events).report_.log_likelihood:,.2f}",
        }
        for share in (0.05, 0.8):
            splits = [evaluation.split_sequences(events, share, random_state=s) for s in range(10)]
            scores = [split.score(model.fit(split.train)) for split in splits]
            row[f"trained on {share:.0%}"] = np.mean(scores)
        yield row


def acl_variance(data: Path) -> Iterator[Row]:
    """Influence over 100 random samples of the words: its standard deviation, averaged by venue."""
    events = read_acl(data)
    for share in (0.02, 0.05, 0.2):
        samples = [
            evaluation.split_sequences(events, share, random_state=s).train for s in range(100)
        ]
        row: Row = {"words": f"{share:.0%}"}
        for name, model in (
            ("vanilla", ch.Hawkes(0.5, parts=())),
            ("coarse", ch.CoarseHawkes(decay=0.5, parts=())),
        ):
            whole = model.fit(events).influence_
            found = pd.DataFrame([model.fit(sample).influence_ for sample in samples])
            row[f"{name}: deviation"] = found.std().mean()
            row[f"{name}: rank correlation with all"] = found.corrwith(
                pd.Series(whole), axis=1, method="spearman"
            ).mean()
        yield row


def memetracker(data: Path) -> Iterator[Row]:
    """Trained on 80% of the memes. Sizes after 30 days are forecast from the others' first hour."""
    events = ch.read_events(data / "memetracker-top100.csv", "unix_time", "cascade", "source")
    split, rows, month = evaluation.split_sequences(events), events.to_frame(), 30 * 86_400
    born = rows.groupby("sequence")["time"].min()
    age = rows["time"] - rows["sequence"].map(born)
    early, final = ((age <= limit).groupby(rows["sequence"]).sum() for limit in (3600, month))
    watched = born.index[born + month <= rows["time"].max()]
    train = watched.intersection(split.train.sequences)
    test = watched.difference(train)
    line = np.polynomial.Polynomial.fit(early[train], final[train], 1)
    error = np.abs(line(early[test]) - final[test]).mean()
    yield {
        "model": "regression on the first hour's count",
        "held-out": "",
        "size: mean absolute error": error,
        "time": "",
    }
    seen = rows[rows["sequence"].isin(test) & (age <= 3600)]
    hour = ch.Events(seen["time"], seen["sequence"], seen["source"], end=born[test] + 3600)
    plain = ch.CoarseHawkes(parts=()), ch.Hawkes(parts=())
    for model in (GammaPoisson(), *plain, ch.CoarseHawkes(), ch.CoarseHawkes(4), ch.Hawkes()):
        seconds = timed(lambda model=model: model.fit(split.train))[1]
        more = model.forecast(hour, month - 3600, by="sequence")["expected"].to_numpy()
        yield {
            "model": repr(model),
            "held-out": split.score(model),
            "size: mean absolute error": np.abs(early[test] + more - final[test]).mean(),
            "time": duration(seconds),
        }


def generators() -> Iterator[np.random.Generator]:
    return map(np.random.default_rng, range(SEEDS))


def no_influence(_: Path) -> Iterator[Row]:
    """No event causes another. Mean influence over the sources, and the test at the 5% level."""
    for confounder in logs.CONFOUNDERS:
        samples = [
            logs.as_events(logs.confounded(rng, confounder, 0), unit="days") for rng in generators()
        ]
        plain = [ch.CoarseHawkes(parts=()).fit(events).influence_.mean() for events in samples]
        row: Row = {"confounder": confounder or "none", "plain coarse: median": np.median(plain)}
        for name, kind in KINDS.items():
            fits = [kind().fit(events) for events in samples]
            row[f"{name}: mean"] = np.mean([fit.influence_.mean() for fit in fits])
            row[f"{name}: rejects"] = np.mean([fit.influence_test_.pvalue < 0.05 for fit in fits])
        yield row


def true_influence(_: Path) -> Iterator[Row]:
    """The truth has a mean influence of 0.25. Intervals are 90% ones from 29 replicates."""
    truth = logs.true_influence(0.3)
    for confounder, (name, kind) in itertools.product(logs.CONFOUNDERS, KINDS.items()):
        found = []
        for rng in generators():
            events = logs.as_events(logs.confounded(rng, confounder, 0.3), unit="days")
            table = kind().fit(events).bootstrap(events, 29).sort_index()
            held = (table["influence_lower"] <= truth) & (truth <= table["influence_upper"])
            found.append((table["influence"].mean(), table["rank"][logs.LEADER] == 1, held.mean()))
        columns = zip(
            ("mean influence", "leader first", "coverage"), np.mean(found, axis=0), strict=True
        )
        yield {"confounder": confounder or "none", "model": name, **dict(columns)}


def hard_cases(_: Path) -> Iterator[Row]:
    """The mean over the seeds, and the range."""
    found = defaultdict(list)
    for rng in generators():
        adopted, unequal = (
            logs.as_events(logs.adoptions(rng)),
            logs.as_events(logs.quick_and_slow(rng)),
        )
        rows, truth = logs.far_apart(rng)
        distant, fine = logs.as_events(rows), logs.confounded(rng, None, 0.3, end=19.2)
        for name, kind in KINDS.items():
            found["independent adoptions: largest influence", 0, name].append(
                kind().fit(adopted).influence_.max()
            )
            quick, slow = kind().fit(unequal).influence_[:2]
            found["a quick leader's influence", 0.3, name].append(quick)
            found["a slow leader's influence", 0.6, name].append(slow)
            gain = kind().fit(distant).log_likelihood(distant) - truth.log_likelihood(distant)
            found["delays of 0.01 and 100: nats above the truth", 0, name].append(gain)
            exact, rounded = (
                kind().fit(logs.as_events(fine, grid)).excitation_ for grid in (None, 1.2)
            )
            moved = logs.SHARES @ (rounded - exact).sum(axis=1)
            found["rounding to 4 mean delays: change in offspring", 0, name].append(moved)
        ring = logs.as_events(logs.circle(rng))
        model = ch.Hawkes().fit(ring)
        edges = model.edges(ring)
        true = (edges["target"] - edges["source"]) % 249 == 1
        found["ring of 249: branching ratio", 0.4, "vanilla"].append(model.branching_ratio_)
        found["ring: share of links that edges finds", 1, "vanilla"].append(true.sum() / 249)
        found["ring: share of edges that are false", 0, "vanilla"].append(1 - true.mean())
    for (what, right, name), values in found.items():
        spread = f"{np.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})"
        yield {"case": what, "truth": str(right), "model": name, "found": spread}


def default_cost(_: Path) -> Iterator[Row]:
    """On data from a plain model."""
    coarse = common.coarse_model(100).simulate(80_000, random_state=0)
    links = 0.17 * (np.random.default_rng(0).random((100, 100)) < 0.03)
    sparse = ch.Hawkes.from_params(np.full(100, 0.1), links, 1.5).simulate(10, 1000, random_state=0)
    for name, kind, events in (
        ("vanilla, 10 sources, one cascade", ch.Hawkes, common.cascades(10, 1e6)),
        ("vanilla, 10 sources, 2,000 cascades", ch.Hawkes, common.cascades(10, 1e5, 2000)),
        ("vanilla, 100 sources, one cascade", ch.Hawkes, common.cascades(100, 2e5)),
        ("vanilla, 100 sources, 3% of pairs, 1,000 cascades", ch.Hawkes, sparse),
        ("coarse, 100 sources, one cascade", ch.CoarseHawkes, coarse),
    ):
        plain, (model, default) = (
            timed(partial(kind(parts=()).fit, events))[1],
            timed(partial(kind().fit, events)),
        )
        times = {
            "plain": duration(plain),
            "default": duration(default),
            "ratio": f"{default / plain:.1f}",
        }
        yield {
            "data": name,
            "events": f"{events.n_events:,}",
            **times,
            "parts": ", ".join(model.parts_),
        }


if __name__ == "__main__":
    simulated = no_influence, true_influence, hard_cases, default_cost, coverage
    public = acl_ranking, acl_parts, acl_scores, acl_variance, memetracker
    common.run_tables(__doc__, *simulated, *public, data=True)
