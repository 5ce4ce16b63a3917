"""One Hawkes process for all sequences: univariate, or the vanilla cascade model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from . import backend
from ._options import check_number, check_values
from ._types import Column, Floats, Labels
from .cascades.estimator import CascadeEstimator
from .cascades.fit import Path
from .cascades.known import known_cascade, known_decays
from .cascades.plain.objective import PlainParameters
from .cascades.process import CascadeProcess
from .cascades.settings import Settings, allowed_pairs
from .data.events import Events
from .estimator.base import scale_columns
from .estimator.summary import FitReport
from .intensity.choice import check_parts, price
from .intensity.layout import Parameters
from .intensity.parts import NAMES
from .optimize.information import standard_errors
from .pooled.process import PooledParts, Univariate
from .pooled.sequences import fit_sequences
from .prediction.process import Process


class Hawkes(CascadeEstimator):
    """A Hawkes process shared by all sequences. With sources, source `v` has the intensity

        baseline[v] + sum over earlier events at u of excitation[u, v] * decay * exp(-decay * age),

    so an excitation is an expected number of direct offspring. With exposure, the baseline is
    multiplied by the source's size, and an inactive source is gated. Parts add other explanations
    of the events, such as a cascade's popularity or the time of day.

    Parameters
    ----------
    decay : number or list, optional
        Fixed decays; None learns them.
    n_timescales : int, optional
        The number of decays to learn. By default the part `timescales` chooses it.
    parts : "auto" or list of names
        "auto" keeps the parts that the data support, a list names them, and () is the plain model.
    gate : {"all", "cross"}
        Whether an inactive source is silent, or only deaf to other sources.
    l1, l2 : float
        Subtracts `l1 * sum(excitation) + l2 / 2 * sum(excitation ** 2)` from the log-likelihood.
    mask : (sources, sources) booleans, optional
        True where an excitation is free, False where it is known to be 0. An array follows
        `events.sources`; a DataFrame is matched by label.
    tol : float
        The fit stops once less than this is left to gain, in nats per event.
    max_iter : int
        The most iterations of each stage of the fit.
    progress : bool, optional
        By default a long fit shows progress in a terminal or notebook.

    Examples
    --------
    >>> import cohawkes as ch
    >>> events = ch.Hawkes.from_params(0.5, 0.6, 2.0).simulate(5000, random_state=0)
    >>> round(ch.Hawkes().fit(events).excitation_, 1)
    0.6
    """

    def __init__(
        self,
        decay: float | Sequence[float] | None = None,
        n_timescales: int | None = None,
        *,
        parts: str | Sequence[str] = "auto",
        gate: str = "all",
        l1: float = 0.0,
        l2: float = 0.0,
        mask: Any = None,
        tol: float = 1e-10,
        max_iter: int = 2000,
        progress: bool | None = None,
    ) -> None:
        self.decay = decay
        self.n_timescales = n_timescales
        self.parts = parts
        self.gate = gate
        self.l1 = l1
        self.l2 = l2
        self.mask = mask
        self.tol = tol
        self.max_iter = max_iter
        self.progress = progress

    @classmethod
    def from_params(
        cls,
        baseline: Any,
        excitation: Any,
        decay: float | Sequence[float],
        *,
        sources: Column | None = None,
        shares: Sequence[float] | None = None,
        gate: str = "all",
    ) -> Self:
        """A model with known parameters.

        Parameters
        ----------
        baseline : number or (sources,) array
            A number gives a model without sources.
        excitation : number, list or (sources, sources) array
            Without sources, one for each decay; with them, from row to column.
        decay : number or list
            One for each time scale.
        sources : column, optional
            The labels of the rows; 0, 1, ... by default.
        shares : list, optional
            With sources, how the offspring split among the decays; evenly by default.
        gate : {"all", "cross"}
            Whether an inactive source is silent, or only deaf to other sources.

        Returns
        -------
        Hawkes
            A plain model that scores, forecasts and simulates without a fit.
        """
        model = cls(decay, gate=gate)
        decays = known_decays(decay)
        if np.ndim(baseline) == 0:
            excitations = check_values("excitation", excitation).ravel()
            if len(excitations) != len(decays):
                raise ValueError(
                    f"excitation has {len(excitations)} values, but decay has {len(decays)}"
                )
            model._process = Univariate(
                float(check_values("baseline", baseline)), excitations, decays
            )
        else:
            factors = backend.vanilla_factors(baseline, excitation)
            model._process = known_cascade(factors, decays, shares, sources, gate)
        return model

    def standard_errors(self, events: Events) -> pd.DataFrame:
        process = self._process_for(events)
        if not isinstance(process, Univariate | PooledParts):
            return super().standard_errors(events)
        self._check_unpenalised(events)
        table = self._parameter_table().T.rename_axis("parameter").reset_index()
        if isinstance(process, PooledParts):
            return table.assign(standard_error=process.standard_errors(events)[0])
        hessian = backend.hessian(
            events.packed, process.baseline, process.excitation, process.decay
        )[2]
        free = table["estimate"].to_numpy() * np.sqrt(np.abs(hessian.diagonal())) > 1e-3
        Parameters.of(free).decay[:] &= self.decay is None
        errors = standard_errors(-hessian[np.ix_(free, free)], np.eye(len(free))[:, free])
        return table.assign(standard_error=errors)

    def _process_for(self, events: Events) -> Process:
        process = super()._process_for(events)
        return (
            self._in_bins(process) if isinstance(process, Univariate) and events.step else process
        )

    def _in_bins(self, process: Univariate) -> CascadeProcess:
        factors = backend.vanilla_factors([process.baseline], [[process.excitation.sum()]])
        return CascadeProcess(None, PlainParameters(*factors, process.decay, self.shares_), "all")

    def _settings(self, sources: Labels | None) -> Settings:
        return Settings.of(self, None, allowed=allowed_pairs(self.mask, sources))

    def _fit(
        self, events: Events, weights: Floats | None, checkpoint: Path | None
    ) -> tuple[Process, FitReport]:
        if events.sources is not None:
            return super()._fit(events, weights, checkpoint)
        if self.mask is not None:
            raise ValueError("mask is for pairs of sources, but the events have no sources")
        named = check_parts(self.parts, NAMES)
        if events.step is None or named:
            return self._fit_sequences(events, weights)
        # In bins, the plain model is exactly a cascade model with one source.
        plain = CascadeEstimator._fit(
            self.clone().set_params(parts=()), events, weights, checkpoint
        )
        if named == ():
            return plain
        rival = self._fit_sequences(events, weights)
        gain = rival[1].log_likelihood - plain[1].log_likelihood
        return rival if gain > price(2, events.n_scored()) else plain

    def _fit_sequences(self, events: Events, weights: Floats | None) -> tuple[Process, FitReport]:
        return fit_sequences(
            events,
            weights,
            parts=self.parts,
            decay=self.decay,
            n_timescales=self.n_timescales,
            penalty=(check_number("l1", self.l1), check_number("l2", self.l2)),
            tol=self.tol,
            max_iter=self.max_iter,
        )

    def _headline(self) -> tuple[Any, Floats, Floats]:
        """Without sources: the baseline, and by time scale the excitation and the decay."""
        process = self.process_
        if isinstance(process, PooledParts):
            baseline, excitation, decay = Parameters.of(process.parameters()[0])
            return float(baseline), excitation, decay
        if isinstance(process, Univariate):
            return process.baseline, process.excitation, process.decay
        if isinstance(process, CascadeProcess) and process.sources is None:
            baseline, excitation = process.general.baseline, process.general.excitation
            return float(baseline.rates[0]), excitation.own[0] * process.shares, excitation.decay
        return super()._headline()

    def _parameter_table(self) -> pd.DataFrame:
        if self.sources_ is not None:
            return super()._parameter_table()
        baseline, excitation, decay = self._headline()
        columns = scale_columns("excitation", excitation) | scale_columns("decay", decay)
        return pd.DataFrame({"baseline": baseline, **columns}, ["estimate"])
