"""A process without sources whose intensity has parts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .. import backend
from .._types import Floats
from ..data.events import Events
from ..data.log import Runs
from ..intensity.layout import Parameters
from ..intensity.objective import Layout, Objective
from ..intensity.part import Intensity
from ..intensity.parts import (
    NAMES,
    PARTS,
    Age,
    Baseline,
    Calendar,
    Covariates,
    Dropout,
    Gap,
    Kernel,
)
from ..intensity.rounding import Grid
from ..intensity.starts import fit_mail
from ..intensity.stream import Stream, received_events
from ..io.archive import Plain
from ..optimize.information import standard_errors
from .process import EventTerms, Paths
from .sequences import FilteredProcess, Predictor, scored_rows

_ALONE = np.ones((1, 1))


@dataclass(frozen=True)
class FittedParts:
    """`mail` is the intensity of the received events, which a forecast with `inbox` must draw."""

    own: Intensity
    mail: Intensity | None
    grid: Grid | None
    unit: str | None
    # The mean length of the training windows.
    window: float

    @classmethod
    def of(cls, own: Intensity, grid: Grid | None, stream: Stream) -> FittedParts:
        return cls(
            own,
            fit_mail(own, stream),
            grid,
            stream.clock.unit,
            stream.scales.duration / len(stream.own),
        )

    def cell_sums(self, events: Events, since: float | None) -> Floats:
        if self.grid is None:
            return np.zeros(events.n_sequences)
        rows = scored_rows(events.split_packed(since)[1])
        owner = np.searchsorted(events.offsets, rows, "right") - 1
        return np.bincount(owner, cell_terms(events)[rows], events.n_sequences).astype(float)

    def to_plain(self) -> Plain:
        return {
            "own": intensity_to_plain(self.own),
            "mail": self.mail and intensity_to_plain(self.mail),
            "grid": self.grid and self.grid._asdict(),
            "unit": self.unit,
            "window": self.window,
        }

    @classmethod
    def from_plain(cls, plain: Plain) -> FittedParts:
        mail, grid = (
            plain["mail"] and intensity_from_plain(plain["mail"]),
            plain["grid"] and Grid(**plain["grid"]),
        )
        return cls(intensity_from_plain(plain["own"]), mail, grid, plain["unit"], plain["window"])


class PartsProcess(FilteredProcess):
    """A sequence's memory is the core's, then the mail's, then the grid's for each of the two."""

    fitted: FittedParts

    def _prior(self, events: Events) -> Floats:
        """(N or 1, K): the identities' weights."""
        return _ALONE

    def parameters(self) -> Floats:
        """(K, packed): each identity's mean baseline, and its kernel as the attributes show it."""
        return self._headline(self.fitted.own)

    def check(self) -> None:
        # Some parts need a clock or tables that blank events lack; the core checks them when used.
        Layout(self.fitted.own)
        self.parameters()

    def branching_ratio(self) -> float:
        return float(self.fitted.own[Kernel].values()[..., 0].sum(axis=1).max())

    def kernels(self) -> tuple[Floats, Floats] | None:
        values = self.fitted.own[Kernel].values()
        return (values[..., 0], values[..., 1]) if values.size else None

    def tick(self) -> float:
        return self.fitted.grid.width if self.fitted.grid else 0.0

    def part_tables(self) -> dict[str, pd.DataFrame]:
        own, unit = self.fitted.own, self.fitted.unit or "units of time"
        found: dict[str | None, list[pd.DataFrame]] = {}
        for part in own.parts.values():
            if part.name in own.names() and (table := part.table(own, unit)) is not None:
                found.setdefault(part.name, []).append(table)
        if self.fitted.grid:
            found["rounding"] = [
                pd.DataFrame({f"width ({unit})": [self.tick()]}, pd.Index(["a tick"], name="clock"))
            ]
        return {name: pd.concat(found[name]) for name in NAMES if name in found}

    def standard_errors(self, events: Events) -> Floats:
        """Of `parameters()`, from differences of the exact gradient."""
        objective = Objective.of(self._stream(events)[0], self._communities(events))
        point = objective.start(self.fitted.own)
        steps = np.diag(1e-3 * point.curvature().diagonal() ** -0.5)
        moved = [objective.move(point, point.x + step) for step in steps]
        hessian = (
            np.array([each.gradient - point.gradient for each in moved]) / steps.diagonal()[:, None]
        )
        jacobian = np.array(
            [(self._headline(each.model) - self.parameters()).ravel() for each in moved]
        ).T
        errors = standard_errors(-(hessian + hessian.T) / 2, jacobian / steps.diagonal())
        return errors.reshape(self.parameters().shape)

    def log_likelihood(self, events: Events, since: float | None) -> Floats:
        values = self._predictor(events).log_likelihoods(self._opening(events, since))
        return values + self.fitted.cell_sums(events, since)

    def event_terms(self, events: Events, since: float | None) -> EventTerms:
        terms = super().event_terms(events, since)
        return (
            terms._replace(log_density=terms.log_density + cell_terms(events))
            if self.fitted.grid
            else terms
        )

    def next_event_log_density(self, events: Events, times: Floats) -> Floats:
        if (width := self.tick()) == 0:
            return super().next_event_log_density(events, times)
        # The chance that the next event falls in the cell of `times`.
        stream = self._stream(events, max((times - events.end).max(), 0))[0]
        own = stream.own
        last = np.where(own.stop > own.begin, own.times.take(own.stop - 1, mode="clip"), own.start)
        start = np.minimum(own.start, last)
        to_last = replace(
            stream, own=backend.Sequences(own.times, events.offsets, start, last, start < own.start)
        )
        waits = np.maximum(times[:, None] + [0, width] - last[:, None], 0)
        hazard = self.fitted.own.predictor(to_last, self._prior(events)).outlook(waits)[0]
        with np.errstate(divide="ignore"):
            chance = np.log(-np.expm1(hazard[:, 0] - hazard[:, 1])) - hazard[:, 0]
        return chance - (0 if events.step else np.log(width))

    def waiting_time(self, events: Events, levels: Floats) -> Floats:
        if self.fitted.mail is None:
            waits = super().waiting_time(events, levels)
        else:  # the hazard is a mean over drawn mail, so it is worked out on a grid
            edge = events.calendar_steps()[0][-1] if "calendar" in self.fitted.own.parts else np.inf
            grid = np.geomspace(1e-8, 1, 160) * min(
                5 * self.fitted.window, edge - events.end.max() - self.tick()
            )
            hazards, target = (
                np.c_[np.zeros(events.n_sequences), self._hazards(events, grid, n_paths=32)],
                -np.log1p(-levels),
            )
            waits = np.array(
                [np.interp(target, row, np.r_[0, grid], right=np.inf) for row in hazards]
            )
        return self._on_grid(waits) + self._lead(events)

    def simulate(
        self, events: Events, horizon: Floats, n_paths: int, seed: int, max_events: int
    ) -> Paths:
        if (
            not events.n_events
            and events.memory is None
            and (newcomers := self._for_newcomers(events))
        ):
            return newcomers[0].simulate(newcomers[1], horizon, n_paths, seed, max_events)
        paths = super().simulate(events, horizon, n_paths, seed, max_events)
        if self.fitted.grid is None:
            return paths
        opening = np.repeat(self.fitted.grid.windows(events)[1], np.diff(paths.offsets[::n_paths]))
        return paths._replace(time=opening + self._on_grid(paths.time - opening))

    def p_alive(self, events: Events) -> Floats:
        return (
            self._predictor(events).describe()[1]
            if Dropout in self.fitted.own
            else super().p_alive(events)
        )

    def describe(self, events: Events) -> tuple[Floats, Floats]:
        """At each window's end: the identities' chances (N, K), and the subject's packed parameters."""
        own = self.fitted.own
        chances, _, means = self._predictor(events).describe()
        chances = chances[:, : own.n_identities] + 1e-300
        chances /= chances.sum(axis=1, keepdims=True)
        baseline, excitation, decay = Parameters.of(means)
        return chances, self._packed(baseline * (chances @ _mean_factor(own)), excitation, decay)

    def summarise(self, events: Events) -> Floats:
        (_, spreading), grid = self._stream(events), self.fitted.grid
        own, mail = self._predictors(events, 0.0)
        columns = [own.remember(), *([mail.remember()] if mail else [])]
        streams = [events, *([received_events(events)] if mail else [])]
        return np.hstack(
            columns
            + [
                grid.offsets(one, memory)[1]
                for one, memory in zip(streams, spreading, strict=False)
                if grid and one is not None
            ]
        )

    def _for_newcomers(self, events: Events) -> tuple[PartsProcess, Events] | None:
        """New subjects that lack what a part needs are average ones, with an empty inbox."""
        own = self.fitted.own
        for part, given in (
            (own.get(Covariates), events.covariates),
            (own.get(Calendar), events.calendar),
        ):
            own = own.without(part) if part and given is None else own
        if self.fitted.mail and events.received is None:
            events = events.replace(received=Runs(events.time, events.offsets))
        elif own is self.fitted.own:
            return None
        return replace(self, fitted=replace(self.fitted, own=own)), events  # type: ignore[type-var]

    def _communities(self, events: Events) -> Floats | None:
        return None

    def _stream(self, events: Events, horizon: float = 0.0) -> tuple[Stream, tuple[Any, Any]]:
        spreading: tuple[Any, Any] = None, None
        if self.fitted.grid and (memory := events.memory) is not None:
            spreading = (
                (memory[:, -4:-2], memory[:, -2:]) if self.fitted.mail else (memory[:, -2:], None)
            )
        if self.fitted.mail is None and events.received is not None:
            events = events.replace(received=None)
        return Stream.of(events, self.fitted.grid, horizon=horizon, memories=spreading), spreading

    def _predictors(self, events: Events, horizon: float) -> tuple[Predictor, Predictor | None]:
        fitted, stream, memory, mail = (
            self.fitted,
            self._stream(events, horizon)[0],
            events.memory,
            None,
        )
        arguments, size = fitted.own.arguments(stream), 0
        if memory is not None:
            size = backend.Intensity(
                **{k: v for k, v in arguments.items() if k != "log_scale"}
            ).memory_size
        if fitted.mail is not None:
            stop = -4 if fitted.grid else None
            mail = fitted.mail.predictor(
                stream.as_mail(), _ALONE, None if memory is None else memory[:, size:stop]
            )
        own = fitted.own.predictor(
            stream,
            self._prior(events),
            None if memory is None else memory[:, :size],
            mail,
            arguments=arguments,
        )
        return own, mail

    def _predictor(self, events: Events, horizon: float = 0.0) -> Predictor:
        return self._predictors(events, horizon)[0]

    def _trace(self, events: Events, since: Any) -> tuple[Floats, Floats]:
        return super()._trace(events, self._opening(events, since))

    def _opening(self, events: Events, since: float | None) -> Any:
        """Where scoring begins: never inside a cell that has begun with an event."""
        if since is None or self.fitted.grid is None:
            return since
        since = float(
            events.from_core(events.to_core("since", np.array([since]), round_up=True))[0]
        )
        return np.maximum(since, self.fitted.grid.cells_before(events, since - 1e-6 * self.tick()))

    def _lead(self, events: Events) -> Any:
        """From each window's end to where its forecast opens."""
        return (
            (self.fitted.grid.windows(events)[1] - events.end)[:, None] if self.fitted.grid else 0.0
        )

    def _on_grid(self, waits: Floats) -> Floats:
        grid = self.fitted.grid
        return (
            np.floor(waits / grid.width * (1 - 1e-12)) * grid.width
            if grid and grid.regular
            else waits
        )

    def _headline(self, model: Intensity) -> Floats:
        values = model[Kernel].values()
        return self._packed(mean_baselines(model), values[..., 0], values[..., 1])

    def _packed(self, baseline: Floats, excitation: Floats, decay: Floats) -> Floats:
        """One time scale, with the total and the typical delay, unless a setting fixed their number."""
        kernel = self.fitted.own[Kernel]
        if kernel.learned and (gap := self.fitted.own.get(Gap)):
            decay = 1 / gap.real_time(1 / decay)
        if kernel.count:
            order = np.argsort(kernel.typical_decays()) if kernel.learned else slice(None)
            return Parameters(baseline, excitation[:, order], decay[:, order]).pack()
        # With no excitation there is no delay, and the mean window stands in for it.
        weight, logs = (
            np.c_[excitation, np.full(len(baseline), 1e-300)],
            np.log(np.c_[decay, np.full(len(baseline), 1 / self.fitted.window)]),
        )
        typical = np.exp((weight * logs).sum(axis=1) / weight.sum(axis=1))
        return np.c_[baseline, excitation.sum(axis=1), typical]


def cell_terms(events: Events) -> Floats:
    """By event, what turns a density of spread times into one of the rounded events.

    The j-th event of a cell takes log j of its log(count!). With `step`, scores are of counts.
    """
    row = np.arange(events.n_events)
    opens = np.diff(events.time, prepend=np.nan) != 0
    opens[events.offsets[:-1][events.lengths > 0]] = True
    return np.log(events.step or 1) - np.log1p(row - np.maximum.accumulate(row * opens))


def mean_baselines(model: Intensity) -> Floats:
    return model[Baseline].values()[:, 0] * _mean_factor(model)


def _mean_factor(model: Intensity) -> Floats:
    """(K,): the mean baseline over the one that the core holds."""
    aged = model[Age].mean_factor() if Age in model else np.ones(model.n_identities)
    return aged * (model[Gap].mean_pace() if Gap in model else 1)


def intensity_to_plain(model: Intensity) -> Plain:
    return {
        "parts": {key: part.to_plain() for key, part in model.parts.items()},
        "odd_rate": model.odd_rate,
    }


def intensity_from_plain(plain: Plain) -> Intensity:
    kinds = {kind.key: kind for kind in PARTS}
    return Intensity(
        {key: kinds[key].from_plain(part) for key, part in plain["parts"].items()},
        plain["odd_rate"],
    )
