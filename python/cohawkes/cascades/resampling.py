"""Refitting a cascade model many times: the bootstrap and the permutation test."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .. import backend
from .._options import check_count, draw_seed
from .._types import Duration, Floats, Ints, Seed
from ..data.events import Events
from ..optimize.parallel import parallel_map
from ..optimize.runtime import single_threaded_blas
from .fit import make_objective
from .fitter import CascadeFitter
from .process import Cascade
from .settings import Settings

_DEFAULT_SPANS = 50


class Refit:
    """Each replicate starts from the fitted model, and has its own seed wherever it runs."""

    def __init__(
        self, settings: Settings, process: Cascade, events: Events, weights: Floats | None
    ) -> None:
        self.settings, self.process, self.events = settings, process, events
        self.weights = np.ones(events.n_sequences) if weights is None else weights
        self.index = pd.Index(self.process.sources, name="source", tupleize_cols=False)
        self.spans: Ints | None = None

    def bootstrap(
        self, n_replicates: int, level: float, n_jobs: int | None, random_state: Seed
    ) -> pd.DataFrame:
        if np.count_nonzero(self._scored_by_sequence()) < 5:
            raise ValueError(
                "the bootstrap resamples whole cascades, and needs at least 5 with scored events; "
                "use standard_errors"
            )
        found = self._replicates(n_replicates, n_jobs, random_state)
        tail, table = (1 - level) / 2, {}
        for name, values in found.items():
            table[f"{name}_lower"], table[f"{name}_upper"] = np.quantile(
                values, [tail, 1 - tail], axis=0, method="weibull"
            )
        for side, ties, share, rounding in (
            ("lower", "min", tail, "lower"),
            ("upper", "max", 1 - tail, "higher"),
        ):
            ranks = pd.DataFrame(found["influence"]).rank(axis=1, method=ties, ascending=False)
            table[f"rank_{side}"] = ranks.quantile(share, interpolation=rounding).to_numpy(int)
        return pd.DataFrame(table, self.index)

    def permutation_test(
        self, n_replicates: int, within: Duration | None, n_jobs: int | None, random_state: Seed
    ) -> pd.DataFrame:
        self.spans = self._cut_time(within)
        null = self._replicates(n_replicates, n_jobs, random_state)["influence"]
        as_large = (null >= self.process.parameters.by_source()["influence"]).sum(axis=0)
        table = {"null_influence": null.mean(axis=0), "p_value": (1 + as_large) / (1 + len(null))}
        return pd.DataFrame(table, self.index)

    def __call__(self, seed: tuple[int, int]) -> dict[str, Floats]:
        rng, events, settings = np.random.default_rng(seed), self.events, self.settings
        if self.spans is None:
            weights = 0 * self.weights
            while not weights @ self._scored_by_sequence():
                weights = self.weights * np.bincount(
                    rng.integers(len(weights), size=len(weights)), minlength=len(weights)
                )
        else:
            events, weights = self._shuffled(rng), self.weights
        step = events.step or 1
        objective = make_objective(settings, events, self.process.sources, weights)
        # A replicate needs far less precision than the spread between replicates.
        tol = max(settings.tol, 1e-3 / objective.scales.n_scored)
        fitter = CascadeFitter(objective, tol, settings.max_iter)
        with single_threaded_blas():
            found = fitter.fit(settings, self.process.parameters.per(step))
        return found.parameters.per(1 / step).by_source()

    def __sizeof__(self) -> int:
        return self.events.__sizeof__()

    def _scored_by_sequence(self) -> Floats:
        return (self.events.packed.stop - self.events.packed.first) * self.weights

    def _replicates(self, count: int, n_jobs: int | None, random_state: Seed) -> dict[str, Floats]:
        seed = draw_seed(random_state)
        seeds = [(seed, number) for number in range(check_count("n_replicates", count, 2))]
        found = parallel_map(self, seeds, n_jobs, self.settings.progress)
        return {name: np.array([one[name] for one in found]) for name in found[0]}

    def _cut_time(self, within: Duration | None) -> Ints:
        """Each event's span. No span crosses a change of exposure, so shuffling respects the gates."""
        events, times = self.events, self.events.packed.times
        if within is not None:
            span = np.floor(
                (events.time - events.time.min()) / events.clock.duration("within", within)
            )
        elif events.step is not None:
            span = times
        else:
            span = np.searchsorted(
                np.quantile(times, np.arange(1, _DEFAULT_SPANS) / _DEFAULT_SPANS), times
            )
        span = np.unique(span, return_inverse=True)[1]
        if events.exposure is not None and events.sources is not None:
            knots = np.unique(events.exposure.rows(events, events.sources)[1])
            span += np.searchsorted(knots, times, "right")
        return span

    def _shuffled(self, rng: np.random.Generator) -> Events:
        events = self.events
        assert events.source is not None and self.spans is not None
        source = np.empty_like(events.source)
        source[np.argsort(self.spans + rng.random(len(source)))] = events.source[
            np.argsort(self.spans, kind="stable")
        ]
        sequence = np.repeat(np.arange(events.n_sequences, dtype=np.int32), events.lengths)
        return events.filled(
            *backend.sort_events(sequence, events.n_sequences, events.time, source)
        )
