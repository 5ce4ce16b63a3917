"""What `Hawkes` and `CoarseHawkes` share: fitting cascades, and the table of who leads whom."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from .._options import (
    check_count,
    check_memory,
    check_number,
    check_values,
)
from .._types import Column, Duration, Floats, Labels, Seed
from ..data.events import Events
from ..estimator.base import scale_columns
from ..estimator.model import Model
from ..estimator.summary import FitReport
from ..optimize.runtime import single_threaded_blas
from ..prediction.process import Process
from . import resampling
from .errors import cascade_errors
from .fit import Path, fit_cascades, make_objective
from .objective import CascadeParameters
from .process import Cascade
from .settings import Settings


class CascadeEstimator(Model[Process]):
    _takes_graph = False
    tol: float
    max_iter: int

    @abstractmethod
    def _settings(self, sources: Labels | None) -> Settings: ...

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
        return self._headline()[0]

    @property
    def excitation_(self) -> Any:
        """(sources, sources), from row to column; without sources, a number or one per time scale."""
        if self.sources_ is None:
            return _single(self._headline()[1])
        at = self._cascade().parameters
        check_memory(8 * len(at.own) ** 2, "the excitation matrix", "use influence_ and reception_")
        return at.matrix()

    @property
    def decay_(self) -> Any:
        """A number, or one for each time scale."""
        return _single(self._headline()[2])

    @property
    def shares_(self) -> Floats:
        """The share of the offspring on each time scale."""
        by_scale = self._headline()[1] + 1e-300
        return by_scale / by_scale.sum()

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
        refit = self._refit(events, weights)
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
        refit = self._refit(events, weights)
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

        at, objective = (
            process.parameters.per(step),
            make_objective(self._settings(process.sources), events, process.sources, None),
        )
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

    def _cascade(self) -> Cascade:
        process = self.process_
        if not isinstance(process, Cascade) or process.sources is None:
            raise AttributeError("this model has no sources; fit it to events with a source column")
        return process

    def _headline(self) -> tuple[Any, Floats, Floats]:
        """The baseline, and by time scale the offspring (in any unit, with sources) and the decay."""
        at = self._cascade().parameters
        return at.baseline, at.shares, at.decay

    def _refit(self, events: Events, weights: Column | None) -> resampling.Refit:
        self._process_for(events)
        process = self._cascade()
        return resampling.Refit(
            self._settings(process.sources), process, events, _check_weights(events, weights)
        )

    def _parameter_table(self) -> pd.DataFrame:
        return self.ranking()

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

    def _fit(
        self, events: Events, weights: Floats | None, checkpoint: Path | None
    ) -> tuple[Process, FitReport]:
        return fit_cascades(self._settings(events.sources), events, weights, checkpoint)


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
