"""Comparing and choosing models by their scores on held-out events."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._options import check_count
from .._types import Floats, Seed
from ..data.events import Events
from ..estimator.model import Model
from ..optimize.parallel import parallel_map
from .rivals import Models, fit_copy, name_models, pass_on
from .splits import Split, split_time


def compare(
    models: Models,
    split: Split,
    graph: Any = None,
    *,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Fit a copy of each model to the training events, and score it in nats per held-out event.

    Parameters
    ----------
    models : list of models, or a mapping from name to model
        Their settings are used; they need not be fitted.
    split : Split
        What to train on, and what to score.
    graph : Graph, optional
        For the models that take one.
    n_jobs : int, optional
        Processes for the fits, as in joblib.

    Returns
    -------
    DataFrame
        By model: score, gain, standard_error, p_value, converged. `gain` is over the first model.
        Its error and p-value pair the two by sequence, and are NaN with fewer than five sequences.

    Examples
    --------
    >>> import cohawkes as ch
    >>> from cohawkes import baselines, evaluation
    >>> events = ch.Hawkes.from_params(0.2, 0.6, 2).simulate(50, 100, random_state=0)
    >>> models = {"no contagion": baselines.GammaPoisson(), "contagion": ch.Hawkes()}
    >>> evaluation.compare(models, evaluation.split_time(events))["score"].idxmax()
    'contagion'
    """
    named = name_models(models)
    scores, converged = _held_out(named, split, graph, n_jobs)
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
    candidate, and the other scores it.

    Parameters
    ----------
    methods : mapping from name to a model or a list of candidates
        Their settings are used; they need not be fitted.
    split : Split
        What to train on, and what to score.
    graph : Graph, optional
        For the models that take one.
    n_splits : int
        The number of random halvings.
    n_jobs : int, optional
        Processes for the fits, as in joblib.
    random_state : int, optional
        Seeds the random draws.

    Returns
    -------
    DataFrame
        By method. `standard_error` is the standard deviation over the splits, which for halves
        estimates that of the mean. `gain` and `p_value` pair a method with the first, and `chosen`
        is its most frequent pick.
    """
    groups = {name: [one] if isinstance(one, Model) else list(one) for name, one in methods.items()}
    scores, converged = _held_out(
        name_models([model for group in groups.values() for model in group]), split, graph, n_jobs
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
    """Copies of a model with every combination of these settings.

    Parameters
    ----------
    model : Model
        The model whose other settings are kept.
    **settings : lists
        The values to try for each setting.

    Returns
    -------
    list of unfitted models
        One for each combination.
    """
    grid = itertools.product(*settings.values())
    return [model.clone().set_params(**dict(zip(settings, values, strict=True))) for values in grid]


class Selection(NamedTuple):
    """The result of `select`: the best model, fitted, and the table of all the candidates."""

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

    Parameters
    ----------
    models : list of models
        Their settings are used; they need not be fitted.
    events : Events
        The events, with their windows.
    graph : Graph, optional
        For the models that take one.
    split : Split, optional
        By default `split_time(events)`.
    n_jobs : int, optional
        Processes for the fits, as in joblib.

    Returns
    -------
    Selection
        `model`, and the `table` of `compare`.
    """
    table = compare(models, split or split_time(events), graph, n_jobs=n_jobs)
    best = models[int(table["score"].argmax())].clone()
    return Selection(best.fit_any(events, graph), table)


@dataclass
class _FitAndScore:
    split: Split
    graph: Any

    def __call__(self, model: Model[Any]) -> tuple[Floats, bool, list[str]]:
        fitted = fit_copy(model, self.split.train, self.graph)
        return self.split.scores(fitted), fitted.converged_, fitted._complaints()

    def __sizeof__(self) -> int:
        return self.split.train.__sizeof__()


def _held_out(
    named: dict[str, Model[Any]], split: Split, graph: Any, n_jobs: int | None
) -> tuple[Floats, list[bool]]:
    unfitted = [model.clone() for model in named.values()]
    found = parallel_map(_FitAndScore(split, graph), unfitted, n_jobs, None)
    scores, converged, complaints = zip(*found, strict=True)
    pass_on(zip(named, complaints, strict=True))
    return np.array(scores), list(converged)


def _two_sided(z: Floats) -> Floats:
    return np.vectorize(math.erfc, otypes=[float])(np.abs(z) / math.sqrt(2))
