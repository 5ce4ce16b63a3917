"""Comparing and choosing models on events that they have not seen.

Fits run through joblib: pass `n_jobs`, or call inside `joblib.parallel_config(backend="dask")`.
"""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ._options import check_count, check_number
from ._types import Floats, Ints, Seed, Time
from .data.events import Events
from .estimator.model import Model
from .estimator.summary import FitWarning
from .optimize.parallel import parallel_map


@dataclass(frozen=True)
class Split:
    """Training events, and what to score afterwards: next events' times, or later events."""

    train: Events
    test: Events | pd.Series
    since: Time = None

    def scores(self, model: Model[Any]) -> Floats:
        """A fitted model's held-out log-density, for each test sequence."""
        if isinstance(self.test, Events):
            return model.sequence_scores(self.test, self.since).to_numpy()
        return model.next_event_log_density(self.train, self.test)

    def counts(self) -> Ints:
        """The number of held-out events in each test sequence."""
        if not isinstance(self.test, Events):
            return np.ones(len(self.test), np.int64)
        since = None if self.since is None else self.test.clock.to_float("since", self.since)
        scored = self.test.split_packed(since)[1]
        return scored.stop - scored.first

    def score(self, model: Model[Any]) -> float:
        """In nats per held-out event."""
        return float(self.scores(model).sum() / self.counts().sum())

    def __post_init__(self) -> None:
        if not self.counts().any():
            raise ValueError("the split holds out no event")


def split_last(events: Events) -> Split:
    """Hold out each sequence's last event, as the HARMLESS paper does."""
    return Split(*events.hold_out_last())


def split_time(events: Events, at: Time = None, *, share: float = 0.8) -> Split:
    """Train before `at`, and score the later events of the sequences that had begun by then.

    By default the cut leaves `share` of the observed time for training. A graph used with this
    split should hold only the edges known before the cut.
    """
    if at is None:
        share, first = check_number("share", share, positive=True, below=1), events.start.min()
        at = events.clock.from_floats(np.array([first + share * (events.end.max() - first)]))[0]
    train = events.until(at)
    return Split(train, events.select(train.sequences), at)


def split_sequences(events: Events, share: float = 0.8, *, random_state: Seed = 0) -> Split:
    """Train on a random share of the sequences, and score the others whole."""
    shuffled = np.random.default_rng(random_state).permutation(events.sequences)
    cut = round(check_number("share", share, positive=True, below=1) * len(shuffled))
    if not 0 < cut < len(shuffled):
        raise ValueError(f"share={share} of {len(shuffled)} sequences leaves one side empty")
    return Split(events.select(shuffled[:cut]), events.select(shuffled[cut:]))


def compare(
    models: Mapping[str, Model[Any]] | Sequence[Model[Any]],
    split: Split,
    graph: Any = None,
    *,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Fit a copy of each model to the training events, and score it in nats per held-out event.

    `gain` is over the first model. Its `standard_error` and `p_value` pair the two by sequence,
    and are NaN with fewer than five sequences.
    """
    named = (
        dict(models) if isinstance(models, Mapping) else {repr(model): model for model in models}
    )
    scores, converged = _held_out(list(named.values()), split, graph, n_jobs)
    counts = split.counts()
    differences = scores - scores[0]
    gain = differences.sum(axis=1) / counts.sum()
    spread = np.linalg.norm(differences - gain[:, None] * counts, axis=1) / counts.sum()
    spread = np.where((spread > 0) & (len(counts) >= 5), spread, np.nan)
    table = {"score": scores.sum(axis=1) / counts.sum(), "gain": gain, "standard_error": spread}
    table |= {"p_value": _two_sided(gain / spread), "converged": converged}
    return pd.DataFrame(table, pd.Index(named, name="model"))


def multi_split(
    methods: Mapping[str, Sequence[Model[Any]] | Model[Any]],
    split: Split,
    graph: Any = None,
    *,
    n_splits: int = 30,
    n_jobs: int | None = None,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """The paper's protocol, for methods that each have candidate settings.

    The held-out sequences are halved at random `n_splits` times; one half picks a method's
    candidate, and the other scores it. `standard_error` is the standard deviation over the splits,
    which for halves estimates that of the mean. `gain` and `p_value` pair a method with the first,
    and `chosen` is its most frequent pick.
    """
    groups = {name: [one] if isinstance(one, Model) else list(one) for name, one in methods.items()}
    scores, converged = _held_out(
        [model for group in groups.values() for model in group], split, graph, n_jobs
    )
    counts, rng = split.counts(), np.random.default_rng(random_state)
    tests = np.array(
        [rng.permutation(len(counts)) % 2 == 0 for _ in range(check_count("n_splits", n_splits, 2))]
    )
    if not (tests @ counts).all():
        raise ValueError("too few sequences have held-out events to split them in half")
    rows, results = [], []
    for group, stop in zip(
        groups.values(), np.cumsum([len(group) for group in groups.values()]), strict=True
    ):
        own = slice(stop - len(group), stop)
        picks = np.array([scores[own, ~test].sum(axis=1).argmax() for test in tests])
        results.append(np.where(tests, scores[own][picks], 0).sum(axis=1) / (tests @ counts))
        gains = results[-1] - results[0]
        rows.append(
            {
                "score": results[-1].mean(),
                "standard_error": results[-1].std(ddof=1),
                "gain": gains.mean(),
                "p_value": _two_sided(gains.mean() / (gains.std(ddof=1) or np.nan))[()],
                "chosen": repr(group[np.bincount(picks).argmax()]),
                "converged": all(converged[own]),
            }
        )
    return pd.DataFrame(rows, pd.Index(groups, name="method"))


def candidates(model: Model[Any], **settings: Sequence[Any]) -> list[Model[Any]]:
    """Copies of a model with every combination of these settings."""
    grid = itertools.product(*settings.values())
    return [model.clone().set_params(**dict(zip(settings, values, strict=True))) for values in grid]


class Selection(NamedTuple):
    model: Model[Any]
    table: pd.DataFrame


def select(
    models: Sequence[Model[Any]],
    events: Events,
    graph: Any = None,
    *,
    split: Split | None = None,
    n_jobs: int | None = None,
) -> Selection:
    """The candidate that scores best on a validation split, refitted to all the events.

    The split is `split_time(events)` unless one is given.
    """
    table = compare(
        {f"{j}": model for j, model in enumerate(models)},
        split or split_time(events),
        graph,
        n_jobs=n_jobs,
    )
    best = models[int(table["score"].argmax())].clone()
    return Selection(
        best.fit_any(events, graph), table.set_axis(pd.Index(map(repr, models), name="model"))
    )


@dataclass
class _FitAndScore:
    split: Split
    graph: Any

    def __call__(self, model: Model[Any]) -> tuple[Floats, bool]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)  # the table says whether it converged
            fitted = model.fit_any(self.split.train, self.graph)
        return self.split.scores(fitted), fitted.converged_

    def __sizeof__(self) -> int:
        return self.split.train.__sizeof__()


def _held_out(
    models: list[Model[Any]], split: Split, graph: Any, n_jobs: int | None
) -> tuple[Floats, list[bool]]:
    if not models:
        raise ValueError("there is no model to evaluate")
    found = parallel_map(
        _FitAndScore(split, graph), [model.clone() for model in models], n_jobs, None
    )
    return np.array([scores for scores, _ in found]), [converged for _, converged in found]


def _two_sided(z: Floats) -> Floats:
    return np.vectorize(math.erfc, otypes=[float])(np.abs(z) / math.sqrt(2))
