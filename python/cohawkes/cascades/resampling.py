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
from .axis import Axis
from .process import CascadeProcess
from .refit import refit
from .settings import Settings

_DEFAULT_SPANS = 50


class Resampler:
    """Each replicate starts from the fitted model, and has its own seed wherever it runs."""

    def __init__(
        self, settings: Settings, process: CascadeProcess, events: Events, weights: Floats | None
    ) -> None:
        self.settings, self.process, self.events = settings, process, events
        self.axis = Axis(events, process.grid)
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
        for name, fitted in self.process.general.by_source().items():
            lower, upper = np.quantile(found[name], [tail, 1 - tail], axis=0, method="weibull")
            # What the fit set to 0 for lack of evidence may well be 0.
            table[f"{name}_lower"], table[f"{name}_upper"] = lower * (fitted > 0), upper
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
        as_large = (null >= self.process.general.by_source()["influence"]).sum(axis=0)
        table = {"null_influence": null.mean(axis=0), "p_value": (1 + as_large) / (1 + len(null))}
        return pd.DataFrame(table, self.index)

    def __call__(self, seed: tuple[int, int]) -> dict[str, Floats]:
        rng, events, weights = np.random.default_rng(seed), self.events, self.weights
        if self.spans is not None:
            events = self._shuffled(rng)
        else:
            weights = 0 * weights
            while not weights @ self._scored_by_sequence():
                drawn = rng.integers(len(weights), size=len(weights))
                weights = self.weights * np.bincount(drawn, minlength=len(weights))
        with single_threaded_blas():
            return refit(self.settings, self.process, events, weights)

    def __sizeof__(self) -> int:
        return self.events.__sizeof__()

    def _scored_by_sequence(self) -> Floats:
        return (self.axis.windows.stop - self.axis.windows.first) * self.weights

    def _replicates(self, count: int, n_jobs: int | None, random_state: Seed) -> dict[str, Floats]:
        seed = draw_seed(random_state)
        seeds = [(seed, number) for number in range(check_count("n_replicates", count, 2))]
        found = parallel_map(self, seeds, n_jobs, self.settings.progress)
        return {name: np.array([one[name] for one in found]) for name in found[0]}

    def _cut_time(self, within: Duration | None) -> Ints:
        """Each event's span. No span crosses a change of exposure, so shuffling respects the gates.

        Under `once` a span stays inside one cascade, as no source may come to appear in it twice.
        """
        events, times, once = self.events, self.axis.windows.times, self.process.general.once
        if within is not None:
            span = np.floor(
                (events.time - events.time.min()) / events.clock.duration("within", within)
            )
        elif once:
            span = np.zeros(len(times))
        elif self.axis.binned:
            span = times
        else:
            span = np.searchsorted(
                np.quantile(times, np.arange(1, _DEFAULT_SPANS) / _DEFAULT_SPANS), times
            )
        span = np.unique(span, return_inverse=True)[1]
        if (exposure := self.axis.exposure(events.sources)) is not None:
            offsets, knots, _, active = exposure
            # Within a cascade few events share a size, so there only the gates count.
            changes = (np.diff(active, prepend=False) != 0) | (not once)
            changes[offsets[:-1]] = True
            span += np.searchsorted(np.unique(knots[changes]), times, "right")
        if once:
            span += np.repeat(np.arange(events.n_sequences), events.lengths) * (span.max() + 1)
        return np.unique(span, return_inverse=True)[1]

    def _shuffled(self, rng: np.random.Generator) -> Events:
        events = self.events
        assert events.source is not None and self.spans is not None
        sequence = np.repeat(np.arange(events.n_sequences, dtype=np.int32), events.lengths)
        source = np.empty_like(events.source)
        in_order = events.source[np.argsort(self.spans, kind="stable")]
        source[np.argsort(self.spans + rng.random(len(source)))] = in_order
        return events.filled(
            *backend.sort_events(sequence, events.n_sequences, events.time, source)
        )
