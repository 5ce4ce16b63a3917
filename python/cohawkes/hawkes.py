"""One Hawkes process for all sequences: univariate, or the vanilla cascade model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from . import backend
from ._options import check_choice, check_memory, check_number, check_timescales, check_values
from ._types import Bools, Column, Floats
from .cascades.estimator import CascadeModel, Path
from .cascades.fit import CascadeFit, CascadeFitter
from .cascades.objective import CascadeParameters
from .cascades.process import Cascade
from .data.events import Events
from .data.labels import encode, locate, show
from .estimator.summary import FitReport
from .optimize.information import standard_errors
from .pooled.fit import fit_pooled
from .prediction.particles import Univariate


class Hawkes(CascadeModel):
    """A Hawkes process shared by all sequences. With sources, source `v` has the intensity

        baseline[v] + sum over earlier events at u of excitation[u, v] * decay * exp(-decay * age),

    so an excitation is an expected number of direct offspring. With exposure, the baseline is
    multiplied by the source's size, and an inactive source is gated.

    Parameters
    ----------
    decay : number or list, optional
        Fixed decays; None learns them.
    n_timescales : int
        The number of decays to learn. With sources, all pairs mix them in the same `shares_`.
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
    progress : bool, optional
        By default a long fit shows progress in a terminal or notebook.
    """

    def __init__(
        self,
        decay: float | Sequence[float] | None = None,
        n_timescales: int = 1,
        *,
        gate: str = "all",
        l1: float = 0.0,
        l2: float = 0.0,
        mask: Any = None,
        tol: float = 1e-10,
        max_iter: int = 500,
        progress: bool | None = None,
    ) -> None:
        self.decay = decay
        self.n_timescales = n_timescales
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

        Univariate if `baseline` is a number; `excitation` then has one entry for each decay.
        Otherwise it is a matrix, `sources` labels its rows (0, 1, ... by default), and `shares`
        splits the offspring among several decays (evenly by default).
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
        if not isinstance(process, Univariate):
            return super().standard_errors(events)
        table = self._parameter_table().T.rename_axis("parameter").reset_index()
        hessian = backend.hessian(
            events.packed, process.baseline, process.excitation, process.decay
        )[2]
        free = table["estimate"].to_numpy() * np.sqrt(np.abs(hessian.diagonal())) > 1e-3
        free[1 + len(process.decay) :] &= self.decay is None
        errors = standard_errors(-hessian[np.ix_(free, free)], np.eye(len(free))[:, free])
        return table.assign(standard_error=errors)

    def _process_for(self, events: Events) -> Cascade | Univariate:
        process = super()._process_for(events)
        return (
            self._in_bins(process) if isinstance(process, Univariate) and events.step else process
        )

    def _in_bins(self, process: Univariate) -> Cascade:
        factors = backend.vanilla_factors([process.baseline], [[process.excitation.sum()]])
        return Cascade(None, CascadeParameters(*factors, process.decay, self.shares_), "all")

    def _fit(
        self, events: Events, weights: Floats | None, checkpoint: Path | None
    ) -> tuple[Cascade | Univariate, FitReport]:
        if events.sources is not None or events.step is not None:
            _check_fits_in_memory(events)
            return super()._fit(events, weights, checkpoint)
        if self.mask is not None:
            raise ValueError("mask is for pairs of sources, but the events have no sources")
        decay, count = check_timescales(self.decay, self.n_timescales)
        l1, l2 = check_number("l1", self.l1), check_number("l2", self.l2)
        baseline, excitation, decays, optimum, at_boundary = fit_pooled(
            events.packed,
            decay,
            count,
            weights=weights,
            penalty=(l1, l2),
            tol=self.tol,
            max_iter=self.max_iter,
        )
        plain = weights is None and not (l1 or l2)
        return Univariate(baseline, excitation, decays), FitReport.of(
            optimum,
            self.tol,
            optimum.value + l1 * excitation.sum() + l2 / 2 * excitation @ excitation,
            n_parameters=1 + count * (1 + (decay is None)) if plain else None,
            at_boundary=at_boundary,
        )

    def _run(
        self, fitter: CascadeFitter, events: Events, start: CascadeParameters | None
    ) -> CascadeFit:
        return fitter.fit_vanilla(self._allowed(events if start is None else None), start)

    def _n_excitation_parameters(self, events: Events) -> int:
        allowed = self._allowed(events)
        return (
            (1 if events.sources is None else len(events.sources) ** 2)
            if allowed is None
            else int(allowed.sum())
        )

    def _allowed(self, events: Events | None) -> Bools | None:
        """The mask in the order of the events' sources, or of the fitted ones."""
        if self.mask is None:
            return None
        sources = self.sources_ if events is None else events.sources
        mask, size = np.asarray(self.mask), 1 if sources is None else len(sources)
        if isinstance(self.mask, pd.DataFrame) and sources is not None:
            places = [locate(np.asarray(axis), sources) for axis in self.mask.axes]
            if min(place.min() for place in places) < 0:
                raise ValueError(
                    f"mask lacks source {show(sources[np.argmin(np.minimum(*places))])}"
                )
            mask = mask[np.ix_(*places)]
        if mask.shape != (size, size) or not np.isin(mask, (0, 1)).all():
            raise ValueError(
                f"mask must hold booleans in the shape {(size, size)}; its shape is {mask.shape}"
            )
        return mask.astype(bool)


def known_decays(decay: Any) -> Floats:
    decays = check_timescales(decay, 1)[0]
    if decays is None:
        raise ValueError("decay must be a number or a list of numbers, not None")
    return decays


def known_cascade(
    factors: tuple[Floats, Floats, Floats | None, Floats],
    decays: Floats,
    shares: Any,
    sources: Column | None,
    gate: str,
) -> Cascade:
    """A cascade process from given parameters, put in the order of its sorted labels."""
    check_choice("gate", gate, ("all", "cross"))
    own = factors[3]
    weights = (
        np.full(len(decays), 1 / len(decays))
        if shares is None
        else check_values("shares", shares, positive=True)
    )
    if weights.shape != decays.shape or not np.isclose(weights.sum(), 1):
        raise ValueError("shares must have one value for each decay, and sum to 1")
    labels, codes = encode("sources", np.arange(len(own)) if sources is None else sources)
    if not len(labels) == len(codes) == len(own):
        raise ValueError(f"sources must hold {len(own)} different labels")
    return Cascade(
        labels, CascadeParameters(*factors, decays, weights).take(np.argsort(codes)), gate
    )


def _check_fits_in_memory(events: Events) -> None:
    """A dozen matrices, and for each thread one target's events by sources."""
    if events.sources is not None and events.source is not None:
        m = len(events.sources)
        busiest = events.n_events
        if m * busiest > 1e8:
            busiest = np.sort(np.bincount(events.source))[-backend.get_num_threads() :].sum()
        what = f"a vanilla fit of {m:,} sources"
        check_memory(
            8 * m * (12 * m + int(busiest)),
            what,
            "use CoarseHawkes, which grows with events plus sources",
        )
