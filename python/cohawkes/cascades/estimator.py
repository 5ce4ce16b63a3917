"""What `Hawkes` and `CoarseHawkes` share: fitting cascades, and the table of who leads whom."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .._options import (
    check_choice,
    check_count,
    check_memory,
    check_number,
    check_timescales,
    check_values,
)
from .._types import Column, Duration, Floats, Labels, Seed
from ..data.events import Events
from ..data.labels import show
from ..estimator.base import scale_columns
from ..estimator.model import Model
from ..estimator.summary import FitReport
from ..intensity.scales import Scales
from ..optimize.checkpoint import Checkpoint
from ..optimize.runtime import Progress, single_threaded_blas
from ..prediction.particles import Univariate
from . import resampling
from .errors import cascade_errors
from .fit import CascadeFit, CascadeFitter
from .objective import CascadeObjective, CascadeParameters
from .packing import pack_cascades
from .process import Cascade

Path = str | os.PathLike[str]


class CascadeModel(Model[Cascade | Univariate]):
    _takes_graph = False
    decay: float | Sequence[float] | None
    n_timescales: int
    gate: str
    l1: float
    l2: float
    tol: float
    max_iter: int
    progress: bool | None

    @abstractmethod
    def _run(
        self, fitter: CascadeFitter, events: Events, start: CascadeParameters | None
    ) -> CascadeFit: ...

    @abstractmethod
    def _n_excitation_parameters(self, events: Events) -> int: ...

    def fit(
        self,
        events: Events,
        graph: None = None,
        *,
        weights: Column | None = None,
        checkpoint: Path | None = None,
    ) -> Self:
        """Maximise the likelihood.

        `weights` has one entry for each of `events.sequences`, or is a mapping or Series by
        sequence. With `checkpoint`, the fit saves its progress to that file, and resumes from it
        if it exists.
        """
        self._check_fit_events(events, graph)
        check_number("tol", self.tol)
        check_count("max_iter", self.max_iter)
        with single_threaded_blas():
            return self._finish_fit(
                events, *self._fit(events, _check_weights(events, weights), checkpoint)
            )

    @property
    def sources_(self) -> Labels | None:
        """The order of the arrays by source."""
        return self.process_.source_labels()

    @property
    def baseline_(self) -> Any:
        """(sources,) rates, per unit of size where there is exposure; a number without sources."""
        process = self.process_
        if isinstance(process, Univariate):
            return process.baseline
        return (
            process.parameters.baseline
            if process.sources is not None
            else float(process.parameters.baseline[0])
        )

    @property
    def excitation_(self) -> Any:
        """(sources, sources), from row to column; without sources, a number or one per time scale."""
        process = self.process_
        if isinstance(process, Univariate):
            return _single(process.excitation)
        at = process.parameters
        check_memory(8 * len(at.own) ** 2, "the excitation matrix", "use influence_ and reception_")
        return (
            at.matrix() if process.sources is not None else _single(at.matrix()[0, 0] * at.shares)
        )

    @property
    def decay_(self) -> Any:
        """A number, or one for each time scale."""
        process = self.process_
        return _single(
            process.decay if isinstance(process, Univariate) else process.parameters.decay
        )

    @property
    def shares_(self) -> Floats:
        """The share of the offspring on each time scale."""
        process = self.process_
        if isinstance(process, Cascade):
            return process.parameters.shares
        return (process.excitation + 1e-300) / (process.excitation + 1e-300).sum()

    @property
    def influence_(self) -> Floats:
        """Direct offspring in other sources, per event, while they are all active."""
        return self._cascade().parameters.by_source()["influence"]

    @property
    def reception_(self) -> Floats:
        """Direct offspring in a source from one event in each of the others."""
        return self._cascade().parameters.by_source()["reception"]

    @property
    def self_excitation_(self) -> Floats:
        """Direct offspring in the same source, per event: the diagonal of `excitation_`."""
        return self._cascade().parameters.by_source()["self_excitation"]

    def ranking(self) -> pd.DataFrame:
        """By source, most influential first: influence, reception, self-excitation, baseline, rank."""
        process = self._cascade()
        index = pd.Index(process.sources, name="source", tupleize_cols=False)
        table = pd.DataFrame(process.parameters.by_source(), index)
        table["rank"] = table["influence"].rank(method="min", ascending=False).astype(int)
        return table.sort_values("rank", kind="stable")

    def bootstrap(
        self,
        events: Events,
        n_replicates: int = 200,
        *,
        level: float = 0.9,
        weights: Column | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> pd.DataFrame:
        """`ranking()` with `_lower` and `_upper` columns, from refits to resampled cascades.

        Pass the events and weights that the model was fitted to. `n_jobs` is joblib's.
        """
        level = check_number("level", level, positive=True, below=1)
        refit = resampling.Refit(self, events, _check_weights(events, weights))
        return self.ranking().join(refit.bootstrap(n_replicates, level, n_jobs, random_state))

    def permutation_test(
        self,
        events: Events,
        n_replicates: int = 199,
        *,
        within: Duration | None = None,
        weights: Column | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> pd.DataFrame:
        """Is a source more influential than its size explains? Adds `null_influence` and `p_value`.

        Refits after shuffling sources among all the events of each bin. Continuous time is cut into
        spans of length `within`, by default 50 of equal count.
        """
        refit = resampling.Refit(self, events, _check_weights(events, weights))
        return self.ranking().join(
            refit.permutation_test(n_replicates, within, n_jobs, random_state)
        )

    def standard_errors(self, events: Events) -> pd.DataFrame:
        """Each parameter's estimate and standard error, from the observed information.

        Valid for an unpenalised, unweighted fit to these events; NaN for a parameter at a bound.
        """
        process = self._process_for(events)
        assert isinstance(process, Cascade)
        step, sources = (
            events.step or 1,
            np.array([0]) if process.sources is None else process.sources,
        )

        def quantities(core: CascadeParameters) -> dict[str, Any]:
            at = core.per(1 / step)
            found = at.by_source() | ({"excitation": at.matrix()} if at.receiver is None else {})
            if process.sources is None:
                found = {"baseline": at.baseline, "excitation": at.own}
            return (
                found
                | scale_columns("decay", at.decay)
                | (scale_columns("share", at.shares) if len(at.shares) > 1 else {})
            )

        at, objective = process.parameters.per(step), self._objective(events, process.sources, None)
        with single_threaded_blas():
            errors = cascade_errors(
                objective,
                at,
                lambda x: np.concatenate([np.ravel(q) for q in quantities(x).values()]),
            )
        rows = [
            (name, *(*(sources[j] for j in place), None, None)[:2], value)
            for name, values in quantities(at).items()
            for place, value in np.ndenumerate(values)
        ]
        table = pd.DataFrame(
            rows, columns=["parameter", "source", "target", "estimate"], dtype=object
        )
        table = table.astype({"estimate": float}).assign(standard_error=errors)
        return table.drop(columns=["source", "target"]) if process.sources is None else table

    def _restart(self, found: CascadeFit, events: Events, weights: Floats | None) -> CascadeFit:
        return found

    def _cascade(self) -> Cascade:
        process = self.process_
        if not isinstance(process, Cascade) or process.sources is None:
            raise AttributeError("this model has no sources; fit it to events with a source column")
        return process

    def _parameter_table(self) -> pd.DataFrame:
        if self.sources_ is not None:
            return self.ranking()
        columns = scale_columns("excitation", np.atleast_1d(self.excitation_))
        columns |= scale_columns("decay", np.atleast_1d(self.decay_))
        return pd.DataFrame({"baseline": self.baseline_, **columns}, ["estimate"])

    def _summary_lines(self) -> list[str]:
        if self.sources_ is None:
            return []
        pairs = zip(np.atleast_1d(self.decay_), self.shares_, strict=True)
        several = len(self.shares_) > 1
        return [
            "Decay: "
            + ", ".join(f"{w:.4g}" + f" ({share:.0%})" * several for w, share in pairs)
            + "."
        ]

    def _objective(
        self, events: Events, sources: Labels | None, weights: Floats | None
    ) -> CascadeObjective:
        check_choice("gate", self.gate, ("all", "cross"))
        decay, count = check_timescales(self.decay, self.n_timescales)
        return CascadeObjective(
            pack_cascades(events, sources, self.gate, weights=weights),
            Scales.of(events.packed, weights),
            self.gate,
            events.step is not None,
            None if decay is None else decay * (events.step or 1),
            count,
            check_number("l1", self.l1),
            check_number("l2", self.l2),
        )

    def _fit(
        self, events: Events, weights: Floats | None, checkpoint: Path | None
    ) -> tuple[Cascade | Univariate, FitReport]:
        def identity() -> Iterator[Any]:
            yield from (
                value
                for name, value in self.get_params().items()
                if name not in ("max_iter", "progress")
            )
            yield from (
                events.time,
                events.source,
                events.packed.first,
                events.start,
                events.end,
                events.step,
                weights,
            )
            if events.exposure is not None and events.sources is not None:
                yield from events.exposure.rows(events, events.sources)

        objective = self._objective(events, events.sources, weights)
        with Progress("Fitting", self.progress) as progress:
            fitter = CascadeFitter(
                objective, self.tol, self.max_iter, progress, Checkpoint(checkpoint, identity)
            )
            found = self._run(fitter, events, None)
        at, optimum = self._restart(found, events, weights)
        if not np.isfinite(optimum.value) or not np.isfinite(optimum.optimality):
            raise ValueError(
                "an event is impossible under this model: its source has size 0 then, and no earlier "
                "event can excite it; correct the exposure, or drop the event"
            )
        plain = weights is None and not (self.l1 or self.l2)
        count = len(at.own) + self._n_excitation_parameters(events) + objective.n_kernel
        report = FitReport.of(
            optimum._replace(optimality=optimum.optimality / objective.scales.n_scored),
            self.tol,
            optimum.value + objective.penalty(at),
            n_parameters=count if plain else None,
            at_boundary=_boundaries(objective, at, optimum.x, events.sources),
        )
        at = at.per(1 / (events.step or 1))
        if objective.decay is None:
            order = np.argsort(at.decay)
            at = replace(at, decay=at.decay[order], shares=at.shares[order])
        return Cascade(events.sources, at, self.gate), report


def _single(values: Floats) -> Any:
    return float(values[0]) if len(values) == 1 else values


def _check_weights(events: Events, weights: Column | None) -> Floats | None:
    if weights is None:
        return None
    index, column = events.per_sequence(
        "weights", pd.Series(weights) if isinstance(weights, Mapping) else weights
    )
    if len(index) < events.n_sequences:
        raise ValueError(f"weights has {len(index)} values for {events.n_sequences} sequences")
    checked = check_values("weights", column)[np.argsort(index)]
    if not checked @ (events.packed.stop - events.packed.first) > 0:
        raise ValueError("weights is 0 for every sequence that has a scored event")
    return checked


def _boundaries(
    objective: CascadeObjective, at: CascadeParameters, x: Floats, sources: Labels | None
) -> tuple[str, ...]:
    """`x` is the optimiser's vector, whose factors are not yet normalised as those of `at` are."""
    flags = []
    slow, fast = objective.decay_limits
    if objective.decay is None and (at.decay.min() < 1.01 * slow or at.decay.max() > 0.99 * fast):
        flags.append("decay")
    if len(silent := np.flatnonzero(at.baseline < 10 * objective.least_baseline)):
        named = (
            ""
            if sources is None
            else " at " + ", ".join(show(label) for label in sources[silent[:5]])
        )
        flags.append(f"baseline (0{named}{f' and {len(silent) - 5:,} more' * (len(silent) > 5)})")
    if at.spread(np.ones(len(at.own))).sum() + at.own.sum() < 1e-7:
        flags.append("excitation (0)")
    if at.receiver is not None:
        factors = slice(len(at.own), len(at.own) + 2 * at.sender.size)
        ceiling = objective.limits(at)[1][factors]
        absurd = at.by_source()["influence"].max() > max(objective.scales.n_scored, 100)
        if absurd or ((x[factors] >= ceiling) & (ceiling > 0)).any():
            flags.append("sender or receiver (grows without limit; set l2)")
    return tuple(flags)
