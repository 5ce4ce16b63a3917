"""What `Hawkes` and `CoarseHawkes` share: fitting cascades, and the tables of who leads whom."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from .._options import check_count, check_memory, check_number, check_values
from .._types import Column, Duration, Floats, Labels, Seed
from ..data.events import Events
from ..estimator.matching import also_remote
from ..estimator.model import Model
from ..estimator.summary import FitReport
from ..optimize.runtime import single_threaded_blas
from ..prediction.process import Process
from .edges import find_edges
from .errors import error_table
from .fit import Path, fit_cascades
from .parts.evidence import InfluenceTest
from .process import CascadeProcess
from .resampling import Resampler
from .settings import Settings


class CascadeEstimator(Model[Process]):
    _takes_graph = False
    l1: float
    l2: float
    tol: float
    max_iter: int

    @abstractmethod
    def _settings(self, sources: Labels | None) -> Settings: ...

    @also_remote
    def fit(
        self,
        events: Events,
        graph: None = None,
        *,
        weights: Column | None = None,
        checkpoint: Path | None = None,
    ) -> Self:
        """Choose the parts, and find the parameters that make the events likeliest.

        Parameters
        ----------
        events : Events or ShardedEvents
            The events to learn from.
        graph : None
            Unused; it stands where scikit-learn passes `y`.
        weights : column, mapping or Series, optional
            How many times each of `events.sequences` counts.
        checkpoint : str or path, optional
            The fit saves its progress to this file, and resumes from it if it exists.

        Returns
        -------
        self
            This model, fitted.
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
        """(sources,) mean rates, per unit of size where there is exposure; a number without sources."""
        baseline = self._headline()[0]
        return np.array(baseline) if np.ndim(baseline) else baseline

    @property
    def excitation_(self) -> Any:
        """(sources, sources), from row to column; without sources, a number or one per time scale."""
        if self.sources_ is None:
            return _single(self._headline()[1])
        size = len(self.sources_)
        check_memory(8 * size**2, "the excitation matrix", "use influence_ and reception_")
        return self._cascade().general.excitation.matrix()

    @property
    def decay_(self) -> Any:
        """One over the typical delay; one for each time scale if `decay` or `n_timescales` fixed several."""
        return _single(self._headline()[2])

    @property
    def shares_(self) -> Floats:
        """The share of the offspring at each of `decay_`."""
        by_scale = self._headline()[1] + 1e-300
        return by_scale / by_scale.sum()

    @property
    def influence_(self) -> Floats:
        """Direct offspring in other sources, per event, while they are all active and yet to adopt."""
        return self._cascade().general.by_source()["influence"]

    @property
    def reception_(self) -> Floats:
        """Direct offspring in a source from one event in each of the others."""
        return self._cascade().general.by_source()["reception"]

    @property
    def self_excitation_(self) -> Floats:
        """Direct offspring in the same source, per event: the diagonal of `excitation_`."""
        return self._cascade().general.by_source()["self_excitation"]

    @property
    def influence_test_(self) -> InfluenceTest:
        """The gain and p-value of influence against the same model without any."""
        test = self._cascade().influence_test
        if test is None:
            raise AttributeError("influence is tested only in a fit with parts; use parts='auto'")
        return test

    @property
    def explosive_(self) -> bool:
        """Whether events can multiply without limit."""
        return "once" not in self.parts_ and super().explosive_

    def ranking(self) -> pd.DataFrame:
        """Who leads and who follows.

        Returns
        -------
        DataFrame
            By source, most influential first: influence, reception, self_excitation, baseline, rank.
        """
        process = self._cascade()
        index = pd.Index(process.sources, name="source", tupleize_cols=False)
        table = pd.DataFrame(process.general.by_source(), index, copy=True)
        table["rank"] = table["influence"].rank(method="min", ascending=False).astype(int)
        return table.sort_values("rank", kind="stable")

    def edges(self, events: Events, fdr: float = 0.05, *, level: float = 0.9) -> pd.DataFrame:
        """The pairs of sources between which the events show influence.

        Each pair is tested against no excitation, with the model's parts and delays, and with the
        target's other rates refitted. So it serves the coarse model as well as the vanilla one.

        Parameters
        ----------
        events : Events
            The events that the model was fitted to.
        fdr : float
            The share of the pairs found that may be false, on average.
        level : float
            The coverage of each interval. It makes no allowance for the pair's having been chosen.

        Returns
        -------
        DataFrame
            source, target, excitation, lower, upper and p_value, the strongest pair first.

        Examples
        --------
        >>> import cohawkes as ch
        >>> matrix = [[0, 0.5, 0], [0, 0, 0], [0, 0, 0]]
        >>> truth = ch.Hawkes.from_params([0.1] * 3, matrix, 2.0, sources=["a", "b", "c"])
        >>> events = truth.simulate(3000, random_state=0)
        >>> ch.Hawkes().fit(events).edges(events, fdr=0.01)[["source", "target"]].values.tolist()
        [['a', 'b']]
        """
        fdr = check_number("fdr", fdr, positive=True, below=1)
        level = check_number("level", level, positive=True, below=1)
        with single_threaded_blas():
            return find_edges(*self._on(events), fdr, level)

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
        """Intervals for the ranking, from refits with the same parts to resampled cascades.

        Parameters
        ----------
        events : Events
            The events that the model was fitted to.
        n_replicates : int
            The number of refits.
        level : float
            The coverage of each interval.
        weights : column, mapping or Series, optional
            Those of the fit.
        n_jobs : int, optional
            joblib's number of workers.
        random_state : int, optional
            The seed of the resampling.

        Returns
        -------
        DataFrame
            `ranking()`, with a `_lower` and an `_upper` column for each of its own.
        """
        level = check_number("level", level, positive=True, below=1)
        resampler = self._resampler(events, weights)
        table = self.ranking().join(resampler.bootstrap(n_replicates, level, n_jobs, random_state))
        table.attrs["level"] = level
        return table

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
        """Is a source more influential than its size explains?

        It refits, with the same parts, after shuffling the sources among the events of each time.
        With the part `once`, it shuffles them within each cascade.

        Parameters
        ----------
        events : Events
            The events that the model was fitted to.
        n_replicates : int
            The number of shuffles.
        within : duration, optional
            The span within which sources are shuffled. By default it is a bin, or in continuous
            time each of 50 spans with equally many events.
        weights : column, mapping or Series, optional
            Those of the fit.
        n_jobs : int, optional
            joblib's number of workers.
        random_state : int, optional
            The seed of the shuffles.

        Returns
        -------
        DataFrame
            `ranking()`, with `null_influence` and `p_value`.
        """
        resampler = self._resampler(events, weights)
        return self.ranking().join(
            resampler.permutation_test(n_replicates, within, n_jobs, random_state)
        )

    def standard_errors(self, events: Events) -> pd.DataFrame:
        """Each parameter's standard error, from the observed information.

        They hold the parts and the pairs that were kept as given. A fit with `l1`, `l2` or weights
        has none: use `bootstrap`.

        Parameters
        ----------
        events : Events
            The events that the model was fitted to.

        Returns
        -------
        DataFrame
            parameter, [source, target,] estimate, standard_error. It is NaN for a parameter at a bound.
        """
        self._check_unpenalised(events)
        with single_threaded_blas():
            return error_table(*self._on(events, by_source=False))

    def _check_unpenalised(self, events: Events) -> None:
        report = self._report
        if self.l1 or self.l2:
            raise ValueError("standard errors are not valid for a fit with l1 or l2; use bootstrap")
        if report is None or report.n_parameters is not None:
            return
        if not np.isclose(self.log_likelihood(events), report.log_likelihood, rtol=1e-4):
            raise ValueError(
                "standard errors need the events that the model was fitted to, and a fit without "
                "weights; use bootstrap"
            )

    def _cascade(self) -> CascadeProcess:
        process = self.process_
        if not isinstance(process, CascadeProcess) or process.sources is None:
            raise AttributeError("this model has no sources; fit it to events with a source column")
        return process

    def _on(
        self, events: Events, *, by_source: bool = True
    ) -> tuple[Settings, CascadeProcess, Events]:
        """What it takes to work on the likelihood of these events, which come back in the model's unit."""
        if by_source:
            self._cascade()
        process, events, _ = self._prepare(events)
        assert isinstance(process, CascadeProcess)
        return self._settings(process.sources), process, events

    def _resampler(self, events: Events, weights: Column | None) -> Resampler:
        return Resampler(*self._on(events), _check_weights(events, weights))

    def _headline(self) -> tuple[Any, Floats, Floats]:
        """The baseline, and by time scale the offspring (as shares, with sources) and the decay."""
        process = self._cascade()
        rates, decay = process.general.baseline.rates, process.general.excitation.decay
        if process.chosen_scales:
            return rates, np.ones(1), np.exp(process.shares[None] @ np.log(decay))
        return rates, process.shares, decay

    def _parameter_table(self) -> pd.DataFrame:
        return self.ranking()

    def _summary_lines(self) -> list[str]:
        if self.sources_ is None:
            return []
        process = self._cascade()
        excitation, lines = process.general.excitation, []
        if excitation.has_influence or excitation.own.any():
            several = len(excitation.decay) > 1
            pairs = zip(excitation.decay, process.shares, strict=True)
            lines += [
                "Decay: "
                + ", ".join(f"{w:.4g}" + f" ({share:.0%})" * several for w, share in pairs)
                + "."
            ]
        if excitation.rank > 1:
            lines.append(f"Rank: {excitation.rank}, so leaders can have separate audiences.")
        if (test := process.influence_test) is not None and len(self.sources_) > 1:
            chance = "p < 0.001" if test.pvalue < 0.001 else f"p = {test.pvalue:.2g}"
            lines.append(
                f"Test against no influence: {chance} ({test.gain:,.0f} nats gained). "
                + (
                    "Timing alone cannot prove cause: sources that share a topic look influential too."
                    if excitation.has_influence
                    else "The events show too little influence to rank the sources, so it is set to 0."
                )
            )
        return lines

    def _fit(
        self, events: Events, weights: Floats | None, checkpoint: Path | None
    ) -> tuple[Process, FitReport]:
        return fit_cascades(self._settings(events.sources), events, weights, checkpoint)


def _single(values: Floats) -> Any:
    return float(values[0]) if len(values) == 1 else np.array(values)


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
