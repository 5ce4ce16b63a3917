"""A cascade model with known parameters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import backend
from .._types import Floats, Ints, Labels
from ..data.events import Events
from ..data.labels import show
from ..io.archive import Plain
from ..prediction.process import EventTerms, Paths, Process, joined_gaps
from .objective import CascadeParameters
from .packing import pack_cascades
from .rates import Rates


@dataclass(frozen=True)
class Cascade(Process):
    """`sources` is None for a univariate model in discrete time."""

    sources: Labels | None
    parameters: CascadeParameters
    gate: str

    kind = "cascade"

    def to_plain(self) -> Plain:
        return {"sources": self.sources, "gate": self.gate, **self.parameters.to_plain()}

    @classmethod
    def from_plain(cls, plain: Plain) -> Cascade:
        sources, gate = plain.pop("sources"), plain.pop("gate")
        return cls(sources, CascadeParameters.from_plain(plain), gate)

    def source_labels(self) -> Labels | None:
        return self.sources

    def branching_ratio(self) -> float:
        return self._spectral_radius

    @cached_property
    def _spectral_radius(self) -> float:
        at, size = self.parameters, len(self.parameters.own)
        if size <= 200:
            return float(np.abs(np.linalg.eigvals(at.matrix())).max())
        # Power iteration; adding the identity keeps it from cycling.
        vector, radius = np.full(size, 1 / size), -1.0
        for _ in range(2000):
            vector += at.spread(vector) + at.own * vector
            previous, radius = radius, float(vector.sum() - 1)
            vector /= 1 + radius
            if abs(radius - previous) < 1e-10 * (1 + radius):
                break
        return radius

    def total_log_likelihood(self, events: Events, since: float | None) -> float:
        at = self.parameters.per(events.step or 1)
        cascades = pack_cascades(events, self.sources, self.gate, events.split_packed(since)[1])
        return backend.CascadeLikelihood(cascades, at.decay, at.shares).value(at.factors)

    def log_likelihood(self, events: Events, since: float | None) -> Floats:
        terms, tail = self._predictor(events, events.split_packed(since)[1]).event_terms()
        density = _log_density(events, terms[0], terms[1])
        sequence = np.repeat(np.arange(events.n_sequences), events.lengths)
        return np.bincount(sequence, np.where(np.isnan(terms[0]), 0, density), len(tail)) - tail

    def next_event_log_density(self, events: Events, times: Floats) -> Floats:
        last, when = events.to_core("times", events.last_time), events.to_core("times", times)
        discrete, seen = events.step is not None, events.lengths > 0
        if discrete and (tied := (when == last) & seen).any():
            raise ValueError(
                f"the next event of sequence {show(events.sequences[np.argmax(tied)])} is in the bin of "
                "its last one; with step, score whole bins: cut in time, and pass since"
            )
        to_last = events.packed.split(last + (discrete & seen), inclusive=not discrete)[0]
        hazard, rate = self._predictor(events, to_last).outlook(when)
        with np.errstate(divide="ignore"):
            return np.log(-np.expm1(-rate) if discrete else rate) - hazard

    def forecast(
        self, events: Events, horizon: float, levels: Floats, n_paths: int, seed: int
    ) -> tuple[Floats, Ints]:
        length = float(_in_core(events, np.array(horizon)))
        bounds = self._predictor(events).count_quantiles(
            length, levels, n_paths, seed, backend.MAX_EVENTS
        )
        return self._rates(events).expected_counts(length), bounds

    def event_probability(self, events: Events, horizon: float) -> Floats:
        until = events.packed.end + _in_core(events, np.array(horizon))
        return -np.expm1(-self._predictor(events).outlook(until)[0])

    def waiting_time(self, events: Events, levels: Floats) -> Floats:
        times = self._predictor(events).next_times(levels)
        return (
            events.from_core(times if events.step is None else np.floor(times))
            - events.end[:, None]
        )

    def simulate(
        self, events: Events, horizon: Floats, n_paths: int, seed: int, max_events: int
    ) -> Paths:
        times, offsets, source = self._predictor(events).simulate(
            _in_core(events, horizon), n_paths, seed, max_events
        )
        return Paths(events.from_core(times), offsets, None if self.sources is None else source)

    def intensity(self, events: Events, grid: Floats) -> Floats:
        return self._rates(events).on_grid(events.to_core("times", grid)) / (events.step or 1)

    def event_terms(self, events: Events, since: float | None) -> EventTerms:
        rate, hazard, background, _ = self._predictor(
            events, events.split_packed(since)[1]
        ).event_terms()[0]
        return EventTerms(rate / (events.step or 1), _log_density(events, rate, hazard), background)

    def residuals(self, events: Events, since: float | None, seed: int) -> Floats:
        terms, tail = self._predictor(events, events.split_packed(since)[1]).event_terms()
        gaps = joined_gaps(terms[1], tail, events.offsets)
        if events.step is None:
            return gaps
        # Given their number, a bin's events fall evenly over its share of the rescaled time.
        in_bin = terms[3][~np.isnan(terms[3])]
        places = np.cumsum(gaps) - np.random.default_rng(seed).random(len(gaps)) * in_bin
        return np.diff(np.sort(places), prepend=0)

    def _predictor(
        self, events: Events, windows: backend.Sequences | None = None
    ) -> backend.CascadePredictor:
        at = self.parameters.per(events.step or 1)
        cascades = pack_cascades(events, self.sources, self.gate, windows)
        return backend.CascadePredictor(cascades, at.factors, at.decay, at.shares)

    def _rates(self, events: Events) -> Rates:
        return Rates(events, self.sources, self.parameters.per(events.step or 1), self.gate)


def _in_core(events: Events, horizon: Floats) -> Floats:
    if events.step is None:
        return horizon
    bins = np.round(horizon / events.step)
    if not np.allclose(bins, horizon / events.step, rtol=0, atol=1e-6):
        raise ValueError(
            f"horizon={horizon.max():g} must be a whole number of bins of step={events.step:g}"
        )
    return bins


def _log_density(events: Events, rate: Floats, hazard: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        density = np.log(rate) - hazard
    if events.step is None:
        return density
    # The j-th event of a source in a bin takes log j of the bin's log(count!).
    row = np.arange(events.n_events)
    opens = np.isin(row, events.offsets) | (np.diff(events.packed.times, prepend=np.nan) != 0)
    if events.source is not None:
        opens |= np.diff(events.source, prepend=-1) != 0
    return density - np.log1p(row - np.maximum.accumulate(row * opens))
