"""How far the cascade models' rankings can be trusted, and how they score on public data."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import cohawkes as ch
import common
from cohawkes import evaluation
from common import Row, duration, timed

QUANTITIES = ("influence", "reception", "self_excitation", "baseline")
SIMULATIONS = 100


def coverage(_: Path) -> Iterator[Row]:
    """How often 90% bootstrap intervals hold the truth: 4 sources, 200 cascades, 100 replicates."""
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
            table = kind(**gating).fit(events).bootstrap(events, 100, n_jobs=-1).sort_index()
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
    events = read_acl(data)
    model = ch.CoarseHawkes(decay=0.5).fit(events)
    table = model.bootstrap(events, 200).join(model.permutation_test(events)[["p_value"]])
    for venue, row in table.head(6).iterrows():
        yield {
            "venue": venue,
            "influence": "{influence:.2f} ({influence_lower:.2f} to {influence_upper:.2f})".format(
                **row
            ),
            "rank": "{rank:.0f} ({rank_lower:.0f} to {rank_upper:.0f})".format(**row),
            "p-value": f"{row['p_value']:.3f}",
        }


def acl_scores(data: Path) -> Iterator[Row]:
    """Decay 0.5; nats per held-out event, as the mean over 10 random splits of the words."""
    gated, plain = read_acl(data), read_acl(data, sized=False)
    for name, model, events in (
        ("vanilla", ch.Hawkes(0.5), gated),
        ("coarse", ch.CoarseHawkes(decay=0.5), gated),
        ('coarse, gate="cross"', ch.CoarseHawkes(decay=0.5, gate="cross"), gated),
        ("coarse, no exposure", ch.CoarseHawkes(decay=0.5), plain),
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
        for name, model in (("vanilla", ch.Hawkes(0.5)), ("coarse", ch.CoarseHawkes(decay=0.5))):
            whole = model.fit(events).influence_
            found = pd.DataFrame([model.fit(sample).influence_ for sample in samples])
            row[f"{name}: deviation"] = found.std().mean()
            row[f"{name}: rank correlation with all"] = found.corrwith(
                pd.Series(whole), axis=1, method="spearman"
            ).mean()
        yield row


def memetracker(data: Path) -> Iterator[Row]:
    """Raw Unix times and a learned decay; trained on 80% of the memes."""
    events = ch.read_events(data / "memetracker-top100.csv", "unix_time", "cascade", "source")
    split = evaluation.split_sequences(events)
    for model in (ch.Hawkes(), *(ch.CoarseHawkes(rank) for rank in (1, 2, 4))):
        seconds = timed(lambda model=model: model.fit(split.train))[1]
        yield {
            "model": repr(model),
            "held-out nats per event": split.score(model),
            "mean delay": f"{1 / model.decay_ / 3600:.1f} h",
            "converged": model.converged_,
            "time": duration(seconds),
        }


if __name__ == "__main__":
    common.run_tables(
        __doc__, coverage, acl_ranking, acl_scores, acl_variance, memetracker, data=True
    )
