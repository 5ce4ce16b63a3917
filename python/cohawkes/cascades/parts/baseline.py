"""The baseline's parts: popularity, age, the cycle and the calendar.

The last three multiply the baseline by step functions whose logs are linear in a few coefficients.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._types import Floats, Ints
from ...data.events import Events
from ...io.archive import Record
from ..axis import Axis

# The log of the age's factor is linear between knots, and taken in this many steps from one to the next.
_STEPS_PER_KNOT = 3
_HARMONICS = 4
# The cycle is laid out over at most this many steps (57 years of hours); beyond, it is flat.
MAX_BEATS = 500_000
WEEK_HOURS, WEEK_DAYS, PHASES = 168, 7, 24


def _nothing() -> Floats:
    return np.zeros(0)


@dataclass(frozen=True)
class Baseline(Record):
    """Source v's baseline is rates[v] * size * popularity * level * age * cycle * calendar."""

    rates: Floats
    # Makes the product of the other factors 1 on average over the fitted windows.
    level: float = 1.0
    # Popularity is Gamma(shape + head_start * ties with the first event, shape); empty without it.
    shape: Floats = field(default_factory=_nothing)
    head_start: Floats = field(default_factory=_nothing)
    # The ages at which the factor steps, and its log before the first event and at each knot.
    ages: Floats = field(default_factory=_nothing)
    age: Floats = field(default_factory=_nothing)
    # A period that opens at `anchor` and has `n_phases` steps. A week follows the local clock.
    period: float = 0.0
    anchor: float = 0.0
    n_phases: int = 0
    cycle: Floats = field(default_factory=_nothing)
    # The calendar's columns, with their (means, deviations), and the effect of a deviation.
    columns: tuple[str, ...] = ()
    moments: Floats = field(default_factory=_nothing)
    covariates: Floats = field(default_factory=_nothing)

    @property
    def parts(self) -> tuple[str, ...]:
        held = {"popularity": self.shape, "age": self.age, "cycle": self.cycle}
        held["covariates"] = self.covariates
        return tuple(name for name, values in held.items() if len(values))

    def without(self, part: str) -> Baseline:
        if part == "popularity":
            return replace(self, shape=_nothing(), head_start=_nothing())
        if part == "age":
            return replace(self, ages=_nothing(), age=_nothing())
        if part == "cycle":
            return replace(self, cycle=_nothing(), n_phases=0)
        return replace(self, covariates=_nothing(), columns=(), moments=_nothing())

    def per(self, step: float) -> Baseline:
        """The same, with rates and ages in units `step` times as long. The cycle keeps the clock's."""
        return replace(self, rates=self.rates * step, ages=self.ages / step)

    def prior(self, ties: Floats) -> tuple[Floats, float] | None:
        if not len(self.shape):
            return None
        return self.shape[0] + self.head_start.sum() * ties, float(self.shape[0])

    def by_age(self) -> Floats:
        logs = age_basis(len(self.age)) @ self.age if len(self.age) else np.zeros(2)
        return self.level * np.exp(logs)

    def by_phase(self) -> Floats:
        return np.exp(cycle_basis(self.n_phases) @ self.cycle)


@cache
def age_basis(n_coefficients: int) -> Floats:
    """(steps, coefficients). The first of each is the wait for the first event."""
    knots = np.arange(n_coefficients - 1)
    middles = np.minimum(
        (np.arange(knots[-1] * _STEPS_PER_KNOT + 1) + 0.5) / _STEPS_PER_KNOT, knots[-1]
    )
    basis = np.zeros((len(middles) + 1, n_coefficients))
    basis[0, 0], basis[1:, 1:] = 1, np.maximum(1 - np.abs(middles[:, None] - knots), 0)
    return basis


def with_age(baseline: Baseline, axis: Axis) -> Baseline | None:
    """A flat profile, with knots where the events' ages lie, and none too far from the last."""
    windows = axis.windows
    seen = windows.stop > windows.begin
    origin = windows.times[windows.begin[seen]] + axis.binned
    ages = windows.times - np.repeat(origin, axis.events.lengths[seen]) + axis.binned / 2
    ages, oldest = ages[ages > 0], (windows.end[seen] - origin).max()
    if len(ages) < 20 or oldest <= axis.binned:
        return None
    count = int(np.clip(np.sqrt(len(ages)) / 8, 3, 9))
    levels = np.r_[0.25, 1:count, count - 0.25] / count
    marks = np.log(np.r_[np.quantile(ages[:: 1 + len(ages) // 100_000], levels), oldest])
    logs = [marks[0]]
    for mark in marks[1:]:
        if (gap := mark - logs[-1]) > 0.1:
            logs += list(np.linspace(logs[-1], mark, 2 + int(gap / 1.2))[1:])
    knots = np.r_[0, np.exp(logs[:24])]
    places = np.arange(1, (len(knots) - 1) * _STEPS_PER_KNOT + 1) / _STEPS_PER_KNOT
    steps = np.interp(places, np.arange(len(knots)), knots)
    return replace(
        baseline, ages=np.round(steps) if axis.binned else steps, age=np.zeros(len(knots) + 1)
    )


@cache
def cycle_basis(n_phases: int) -> Floats:
    """(phases, coefficients): harmonics of the day or the period, and days of the week."""
    columns = []
    if n_phases != WEEK_DAYS:
        angles = (
            np.outer(np.arange(n_phases) + 0.5, np.arange(1, _HARMONICS + 1)) * 2 * np.pi / PHASES
        )
        columns += [np.cos(angles), np.sin(angles)]
    if n_phases != PHASES:
        days = np.eye(WEEK_DAYS)[:, 1:] - 1 / WEEK_DAYS
        columns.append(days.repeat(n_phases // WEEK_DAYS, axis=0))
    return np.hstack(columns)


def with_cycle(baseline: Baseline, axis: Axis) -> Baseline | None:
    """A flat week; on a clock without a unit, the period of the events' sharpest rhythm, if any."""
    events, day = axis.events, axis.events.clock.day
    span, width = events.end.max() - events.start.min(), axis.width * axis.binned
    if day is None:
        period = _find_period(events.time, width)
        found = {"period": period, "anchor": float(events.time.min()), "n_phases": PHASES}
    else:
        period = WEEK_DAYS * day * (width < 3 * day and span > 2 * day)
        n_phases = WEEK_DAYS if width > 0.9 * day else WEEK_HOURS
        found = {
            "period": period,
            "anchor": 4 * day,
            "n_phases": n_phases,
        }  # 1970 began on a Thursday
    if not period or span / period * found["n_phases"] > MAX_BEATS:
        return None
    flat = np.zeros(cycle_basis(int(found["n_phases"])).shape[1])
    return replace(baseline, cycle=flat, **found)  # type: ignore[arg-type]


def _find_period(times: Floats, width: float) -> float:
    """The peak of the periodogram that stands out from its neighbours, or 0."""
    elapsed = times - times.min()
    span, n_cells, padding, block = elapsed.max() + width, 8192, 4, 256
    if len(times) < 200 or not span > 0:
        return 0.0
    counts = np.bincount((elapsed * ((n_cells - 1) / span)).astype(np.intp), minlength=n_cells)
    power = np.abs(np.fft.rfft(counts - counts.mean(), padding * n_cells)[:-1]) ** 2
    # Trends and clusters raise whole bands, so each frequency is judged within its own.
    edges = np.r_[4 * padding, 16 * padding, 32 * padding, block : len(power) + 1 : block]
    floor = np.r_[
        [np.median(power[low:high]) for low, high in pairwise(edges[:4])],
        np.median(power[block:].reshape(-1, block), axis=1),
    ]
    height = power[edges[0] :] / np.repeat(floor + 1e-300, np.diff(edges))
    cycles = np.arange(edges[0], len(power)) / padding
    height[(cycles < 6) | (cycles * 3 * width > span)] = 0
    if not (sharp := height > 40).any():
        return 0.0
    peak = edges[0] + int(np.argmax(np.where(sharp, power[edges[0] :], 0)))
    before, top, after = np.log(power.take([peak - 1, peak, peak + 1], mode="clip") + 1e-300)
    shift = np.clip((after - before) / (2 * (2 * top - before - after) + 1e-300), -0.5, 0.5)
    return float(span * n_cells / (n_cells - 1) * padding / (peak + shift))


def with_calendar(baseline: Baseline, axis: Axis) -> Baseline | None:
    """No effect yet, of the columns that vary within the windows."""
    events = axis.events
    if (calendar := events.calendar) is None:
        return None
    edges, values = events.calendar_steps()
    inside = values[(edges[1:] > events.start.min()) & (edges[:-1] <= events.end.max())]
    if not len(inside) or not (varies := np.ptp(inside, axis=0) > 0).any():
        return None
    return replace(
        baseline,
        columns=tuple(map(str, calendar.columns[varies])),
        moments=np.array([inside.mean(axis=0), inside.std(axis=0)])[:, varies],
        covariates=np.zeros(varies.sum()),
    )


class Beats(NamedTuple):
    """The steps of the cycle and the calendar together, on the kernels' axis.

    There is one more step than knots. Its phase is -1 where the cycle is not laid out.
    """

    knots: Floats
    phase: Ints
    calendar: Floats

    @classmethod
    def of(cls, baseline: Baseline, axis: Axis, ahead: float = 0.0) -> Beats:
        """Over the windows, and this much time after them."""
        cycle_knots, phases = _lay_out_cycle(baseline, axis, ahead)
        calendar_knots, rows = _lay_out_calendar(baseline, axis)
        if not len(calendar_knots):
            return cls(cycle_knots, phases, np.zeros((len(phases), rows.shape[1])))
        knots = np.union1d(cycle_knots, calendar_knots)
        starts = np.r_[-np.inf, knots]
        return cls(
            knots,
            phases[np.searchsorted(cycle_knots, starts, "right")],
            rows[np.searchsorted(calendar_knots, starts, "right")],
        )

    def levels(self, baseline: Baseline) -> Floats:
        levels: Floats = np.exp(np.clip(self.calendar @ baseline.covariates, -50, 50))
        if baseline.n_phases:
            by_phase = baseline.by_phase()
            levels *= np.append(by_phase, by_phase.mean())[self.phase]
        return levels


def _lay_out_cycle(baseline: Baseline, axis: Axis, ahead: float) -> tuple[Floats, Ints]:
    if not baseline.n_phases:
        return np.zeros(0), np.full(1, -1)
    events, length = axis.events, baseline.period / baseline.n_phases
    first, last = events.start.min(), axis.opening().max() + ahead
    by_clock = baseline.n_phases != PHASES and events.clock.unit is not None
    anchor = baseline.anchor
    if by_clock:
        anchor = first - _week_share(events, np.array([first]))[0] * baseline.period
    if axis.binned and axis.width > 0.9 * length:
        knots = axis.edge(np.array([first]))[0] + np.arange(
            -1, min((last - first) / axis.width + 2, MAX_BEATS)
        )
        inside = axis.to_time(knots[:-1]) + 0.1 * length
    else:
        count = min((last - first) / length + 2, MAX_BEATS)
        times = anchor + length * (np.floor((first - anchor) / length) + np.arange(count))
        knots, inside = axis.edge(times), times[:-1] + length / 2
    share: Floats = (inside - anchor) / baseline.period % 1
    if by_clock and events.clock.zone:
        share = _week_share(events, inside)
    phase = np.minimum((share * baseline.n_phases).astype(np.int64), baseline.n_phases - 1)
    return knots, np.concatenate([[-1], phase, [-1]])


def _week_share(events: Events, times: Floats) -> Floats:
    """How much of the local week, from Monday, has passed."""
    local = events.clock.to_dates(times).tz_localize(None).to_numpy()
    return np.nan_to_num((local - np.datetime64("1970-01-05")) / np.timedelta64(7, "D") % 1)


def _lay_out_calendar(baseline: Baseline, axis: Axis) -> tuple[Floats, Floats]:
    """Outside its rows, and for sequences that are yet to be drawn, a calendar has its means."""
    events, width = axis.events, len(baseline.columns)
    if not width or (events.calendar is None and not events.n_events):
        return np.zeros(0), np.zeros((1, width))
    calendar = events.calendar
    places = pd.Index([] if calendar is None else calendar.columns.map(str)).get_indexer(
        baseline.columns
    )
    if (places < 0).any():
        raise ValueError(
            f"the model was fitted with the calendar column {baseline.columns[np.argmin(places)]!r}; "
            "pass a calendar that has it"
        )
    edges, values = events.calendar_steps()
    rows = (values[:, places] - baseline.moments[0]) / baseline.moments[1]
    return axis.edge(edges), np.pad(rows, ((1, 1), (0, 0)))
