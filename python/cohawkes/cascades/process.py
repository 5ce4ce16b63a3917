"""A cascade model with known parameters. The core's state does all the work on events."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .. import backend
from .._types import Floats, Labels
from ..data.events import Events
from ..data.labels import show
from ..io.archive import Plain
from ..prediction.process import Counts, EventTerms, Paths, Process, joined_gaps
from .axis import Axis, first_repeat
from .expectation import DENSE_STATES, Expectation, is_linear
from .parts.baseline import Beats
from .parts.evidence import InfluenceTest
from .parts.parameters import PartsParameters
from .parts.tables import part_table
from .plain.objective import PlainParameters

_PATHS, _MOST_TOTALS = 1000, 50_000_000
# A wait for the next event follows the cycle for this many periods, and then its mean.
_PERIODS_AHEAD = 100


@dataclass(frozen=True)
class CascadeProcess(Process):
    """`sources` is None for a univariate model in discrete time."""

    sources: Labels | None
    parameters: PlainParameters | PartsParameters
    gate: str
    parts: tuple[str, ...] = ()
    # The grid that the times were found to be rounded to, or 0.
    grid: float = 0.0
    # With parts: the fitted events' offspring by time scale, and whether the data chose the scales.
    fitted_shares: Floats | None = None
    chosen_scales: bool = False
    influence_test: InfluenceTest | None = None

    kind = "cascade"

    def to_plain(self) -> Plain:
        plain: Plain = {"sources": self.sources, "gate": self.gate}
        plain["influence_test"] = self.influence_test and tuple(self.influence_test)
        if isinstance(self.parameters, PlainParameters):
            return plain | self.parameters.to_plain()
        more = {
            name: getattr(self, name)
            for name in ("parts", "grid", "fitted_shares", "chosen_scales")
        }
        return plain | more | {"parameters": self.parameters.to_plain()}

    @classmethod
    def from_plain(cls, plain: Plain) -> CascadeProcess:
        sources, gate, test = (
            plain.pop("sources"),
            plain.pop("gate"),
            plain.pop("influence_test", None),
        )
        test = test and InfluenceTest(*test)
        if "parameters" not in plain:
            return cls(sources, PlainParameters.from_plain(plain), gate, influence_test=test)
        parameters = PartsParameters.from_plain(plain.pop("parameters"))
        return cls(sources, parameters, gate, **plain, influence_test=test)

    @cached_property
    def general(self) -> PartsParameters:
        """The parameters in the form that covers every model."""
        at = self.parameters
        return PartsParameters.of(at, self.gate) if isinstance(at, PlainParameters) else at

    @property
    def shares(self) -> Floats:
        """The share of the offspring on each time scale."""
        return self.general.excitation.mix[0] if self.fitted_shares is None else self.fitted_shares

    def source_labels(self) -> Labels | None:
        return self.sources

    def tick(self) -> float:
        return self.grid

    def branching_ratio(self) -> float:
        return self._spectral_radius

    def kernels(self) -> tuple[Floats, Floats] | None:
        return (
            (self.shares[None], self.general.excitation.decay[None]) if self.chosen_scales else None
        )

    def part_tables(self) -> dict[str, pd.DataFrame]:
        return {
            part: part_table(part, self.general, self.sources, self.shares, self.grid)
            for part in self.parts
        }

    def total_log_likelihood(self, events: Events, since: float | None) -> float:
        if not isinstance(self.parameters, PlainParameters) or events.memory is not None:
            return super().total_log_likelihood(events, since)
        at = self.parameters.per(events.step or 1)
        cascades = Axis(events).pack(self.sources, self.gate, events.split_packed(since)[1])
        return backend.CascadeLikelihood(cascades, at.decay, at.shares).value(at.factors)

    def log_likelihood(self, events: Events, since: float | None) -> Floats:
        terms, tail = self._score(events, since)
        sequence = np.repeat(np.arange(events.n_sequences), events.lengths)
        scored = np.where(np.isnan(terms.intensity), 0, terms.log_density)
        return np.bincount(sequence, scored, len(tail)) - tail

    def event_terms(self, events: Events, since: float | None) -> EventTerms:
        return self._score(events, since)[0]

    def residuals(self, events: Events, since: float | None, seed: int) -> Floats:
        axis = Axis(events, self.grid)
        gaps, tail = self._predictor(axis).residuals(_since(axis, since), seed)
        return joined_gaps(gaps, tail, events.offsets)

    def intensity(self, events: Events, grid: Floats) -> Floats:
        axis = Axis(events, self.grid)
        predictor = self._predictor(axis, grid[-1] - events.end.max())
        return predictor.intensity(axis.place(grid)) / axis.width

    def summarise(self, events: Events) -> Floats:
        return self._predictor(Axis(events, self.grid)).summarise()

    def next_event_log_density(self, events: Events, times: Floats) -> Floats:
        axis, seen = Axis(events, self.grid), events.lengths > 0
        last = axis.place(events.last_time)
        when = (
            last + seen + (times - events.last_time) / axis.width
            if axis.tick
            else axis.place(times)
        )
        if events.step is not None and (tied := (when == last) & seen).any():
            raise ValueError(
                f"the next event of sequence {show(events.sequences[np.argmax(tied)])} is in the bin of "
                "its last one; with step, score whole bins: cut in time, and pass since"
            )
        to_last = axis.windows.split(last + (axis.binned & seen), inclusive=not axis.binned)[0]
        predictor = self._predictor(axis, times.max() - events.end.max(), to_last)
        hazard, rate = predictor.outlook(np.maximum(when, to_last.end))
        with np.errstate(divide="ignore"):
            return np.log(-np.expm1(-rate) if events.step else rate / axis.width) - hazard

    def counts(
        self,
        events: Events,
        edges: Floats,
        levels: Floats,
        n_paths: int | None,
        seed: int,
        *,
        by_sequence: bool,
        by_source: bool,
    ) -> Counts:
        axis = Axis(events, self.grid)
        predictor, waits = self._predictor(axis, edges[-1]), _waits(axis, edges)
        cells = len(edges), len(self.general.baseline.rates) if by_source else 1
        quantiles = totals = None
        if by_sequence:
            drawn = predictor.counts(
                waits, levels, by_source, n_paths or _PATHS, seed, backend.MAX_EVENTS
            )
            expected, quantiles = (
                drawn[0].reshape(-1, *cells),
                drawn[1].reshape(-1, *cells, len(levels)),
            )
        else:
            n_paths = n_paths or int(np.clip(_MOST_TOTALS // np.prod(cells), 20, _PATHS))
            totals = predictor.totals(waits, by_source, n_paths, seed, backend.MAX_EVENTS).reshape(
                -1, *cells
            )
            expected = totals.mean(axis=0, keepdims=True)
        if (exact := self._expectation(axis)) is not None:
            expected = exact.counts(predictor.summarise(), axis.windows.end, waits, by_sequence)
            expected = expected if by_source else expected.sum(axis=2, keepdims=True)
        return Counts(expected, quantiles, totals)

    def event_probability(self, events: Events, horizon: float) -> Floats:
        axis = Axis(events, self.grid)
        until = axis.windows.end + _waits(axis, np.array(horizon))
        return -np.expm1(-self._predictor(axis, horizon).outlook(until)[0])

    def waiting_time(self, events: Events, levels: Floats) -> Floats:
        axis = Axis(events, self.grid)
        predictor = self._predictor(axis, _PERIODS_AHEAD * self.general.baseline.period)
        waits = predictor.next_times(levels) - axis.windows.end[:, None]
        opening = (axis.opening() - events.end)[:, None]
        return opening + axis.width * (waits if events.step is None else np.floor(waits))

    def simulate(
        self, events: Events, horizon: Floats, n_paths: int, seed: int, max_events: int
    ) -> Paths:
        axis = Axis(events, self.grid)
        predictor = self._predictor(axis, horizon.max())
        times, offsets, source = predictor.simulate(
            _waits(axis, horizon), n_paths, seed, max_events
        )
        times = axis.to_time(times)
        if axis.tick:  # the windows' ends may lie off the grid
            times += np.repeat(
                axis.opening() - axis.to_time(axis.windows.end), np.diff(offsets[::n_paths])
            )
        return Paths(times, offsets, None if self.sources is None else source)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name in self.__dataclass_fields__
        }

    @cached_property
    def _spectral_radius(self) -> float:
        return self.general.excitation.spectral_radius()

    @cached_property
    def _kept(self) -> dict[tuple[str, float], Any]:
        """What a small forecast would spend most of its time rebuilding, by the width of a bin."""
        return {}

    def _in_core(self, axis: Axis) -> PartsParameters:
        if (key := ("parameters", axis.width)) not in self._kept:
            self._kept[key] = self.general.per(axis.width)
        return self._kept[key]

    def _expectation(self, axis: Axis) -> Expectation | None:
        """None where the mean of simulated paths must serve."""
        at, binned = self._in_core(axis), axis.events.step is not None
        small = at.excitation.own.size * (len(at.excitation.decay) + 1) < DENSE_STATES
        if not is_linear(at, binned) or not (small or isinstance(self.parameters, PlainParameters)):
            return None
        if axis.events.exposure is not None:
            return Expectation(at, self.gate, binned, axis.exposure(self.sources))
        if (key := ("in bins" if binned else "continuous", axis.width)) not in self._kept:
            self._kept[key] = Expectation(at, self.gate, binned, None)
        return self._kept[key]

    def _predictor(
        self, axis: Axis, ahead: float = 0.0, windows: backend.Sequences | None = None
    ) -> backend.CascadePredictor:
        """For the windows, and for this much time after them."""
        at = self._in_core(axis)
        beats = Beats.of(at.baseline, axis, max(ahead, 0))
        ties = (
            axis.ties_with_first()
            if len(at.baseline.head_start)
            else np.zeros(axis.events.n_sequences)
        )
        return backend.CascadePredictor(
            axis.pack(self.sources, self.gate, windows),
            **at.structure(beats, axis.binned),
            **at.values(beats, ties),
            binned_future=axis.events.step is not None,
            memory=axis.events.memory,
        )

    def _score(self, events: Events, since: float | None) -> tuple[EventTerms, Floats]:
        """The terms by event, and each window's hazard after its last."""
        if self.general.once and (repeat := first_repeat(events)):
            raise ValueError(
                f"{repeat}, which a model with the part 'once' holds impossible; keep each source's "
                "first event, or refit with parts that leave 'once' out"
            )
        axis = Axis(events, self.grid)
        (rate, hazard, background), tail = self._predictor(axis).event_terms(_since(axis, since))
        with np.errstate(divide="ignore"):
            # A rounded time stands for any in its cell, so its score is a density; a bin's is a chance.
            density = np.log(rate / (axis.tick or 1)) - hazard
        if events.step is not None:
            density -= _log_repeats(events)
        return EventTerms(rate / axis.width, density, background), tail


def _since(axis: Axis, since: float | None) -> float:
    return -np.inf if since is None else float(axis.cut(np.array([since]))[0])


def _waits(axis: Axis, horizon: Floats) -> Floats:
    waits = horizon / axis.width
    if axis.events.step is None:
        return waits
    if (uneven := np.abs(np.round(waits) - waits) > 1e-6).any():
        raise ValueError(
            f"horizon={np.max(horizon * uneven):g} must be a whole number of bins of step={axis.width:g}"
        )
    return np.round(waits)


def _log_repeats(events: Events) -> Floats:
    """The j-th event of a source in a bin takes log j of the bin's log(count!)."""
    row = np.arange(events.n_events)
    opens = np.isin(row, events.offsets) | (np.diff(events.packed.times, prepend=np.nan) != 0)
    if events.source is not None:
        opens |= np.diff(events.source, prepend=-1) != 0
    return np.log1p(row - np.maximum.accumulate(row * opens))
