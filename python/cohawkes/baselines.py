"""The HARMLESS paper's baselines, and a model without contagion.

Each fits, scores, forecasts and saves like `Harmless`. All but `TwoStep` ignore the graph.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from ._options import MAX_GROUPS, check_count, check_number
from ._types import Floats, Labels
from .cascades.errors import error_table
from .cascades.fit import NO_EXCITATION, fit_without_excitation
from .cascades.process import CascadeProcess
from .data.events import Events
from .estimator.model import Model
from .estimator.summary import FitReport
from .harmless.adaptation import GradientSteps, Mode
from .harmless.estimator import Harmless
from .harmless.mixture_model import MixtureModel
from .harmless.recipe import Recipe
from .optimize.information import standard_errors
from .pooled.gamma_poisson import LARGEST_SHAPE, GammaRates, fit_gamma_rates

_UNADAPTED = partial(GradientSteps, rule="none", eta=1.0, steps=1, nu=0.0)


class MLECom(MixtureModel):
    """One Hawkes process for all sequences: `Hawkes()` with the interface of `Harmless`."""

    def __init__(self) -> None:
        pass

    def _recipe(self) -> Recipe:
        return Recipe(_UNADAPTED, None, 1, tol=1e-10)


class _Refitted(MixtureModel):
    """Each sequence has parameters of its own, which only its whole past determines."""

    def state(self, events: Events) -> NoReturn:
        raise ValueError(
            f"{type(self).__name__} refits each sequence to its whole past, so it cannot keep a "
            "state; forecast from the full log, or use Harmless"
        )


class MLESep(_Refitted):
    """A separate Hawkes process for each sequence.

    A few events often have no finite maximum, so the log-parameters are held near the pooled fit by
    a vague Gaussian with the standard deviation `spread`.

    Parameters
    ----------
    spread : float
        That standard deviation.
    """

    def __init__(self, spread: float = 10.0) -> None:
        self.spread = spread

    def _recipe(self) -> Recipe:
        spread = check_number("spread", self.spread, positive=True, below=100)
        return Recipe(partial(Mode, moves=False), None, 1, spread=spread)


class MTL(_Refitted):
    """Multi-task learning: each sequence's own process, held near a common one.

    Maximises the log-likelihoods minus `penalty / 2` times the squared distances between each
    sequence's log-parameters and the common ones.

    Parameters
    ----------
    penalty : float
        The larger it is, the more alike the sequences are held.
    """

    def __init__(self, penalty: float = 4.0) -> None:
        self.penalty = penalty

    def _recipe(self) -> Recipe:
        if not check_number("penalty", self.penalty) >= 1e-4:
            raise ValueError(f"penalty={self.penalty} must be at least 1e-4; for none use MLESep")
        return Recipe(partial(Mode, moves=True), None, 1, spread=self.penalty**-0.5)


class DMHP(MixtureModel):
    """A Dirichlet mixture of Hawkes processes, fitted by EM.

    Parameters
    ----------
    n_identities : int
        The number of processes in the mixture.
    concentration : float
        The prior's pseudo-count for each of them.
    """

    def __init__(self, n_identities: int = 3, concentration: float = 1.0) -> None:
        self.n_identities = n_identities
        self.concentration = concentration

    def _recipe(self) -> Recipe:
        return Recipe(
            _UNADAPTED,
            None,
            1,
            n_identities=check_count("n_identities", self.n_identities, high=MAX_GROUPS),
            concentration=check_number("concentration", self.concentration, positive=True),
        )


class TwoStep(Harmless):
    """`Harmless` with the blockmodel fitted first, from the graph alone, and then held fixed.

    It takes the parameters of `Harmless`.
    """

    def _recipe(self) -> Recipe:
        return replace(super()._recipe(), joint=False)


class GammaPoisson(Model[GammaRates | CascadeProcess]):
    """Each subject is a Poisson process, with a rate drawn from a gamma distribution.

    Pooled, such sequences look contagious though they are not: hold every claim of excitation
    against this model. With sources it is the cascade model without any excitation: each source
    has a rate, with whichever of popularity, age, the cycle, the calendar and `once` the data support.

    Examples
    --------
    >>> import cohawkes as ch
    >>> events = ch.Events([0, 1, 2, 3, 4, 5, 6, 7, 0, 9], ["ann"] * 8 + ["bob"] * 2)
    >>> model = ch.baselines.GammaPoisson().fit(events)
    >>> round(model.baseline_, 2)
    0.44
    """

    _TOLERANCE = 1e-10

    def __init__(self) -> None:
        pass

    def fit(self, events: Events, graph: Any = None, *, checkpoint: Any = None) -> Self:
        """Find the distribution of rates that makes the events likeliest.

        Parameters
        ----------
        events : Events
            Sequences in continuous time, or any cascades.
        graph, checkpoint : optional
            Ignored: this model takes no graph, and its fit takes a moment.

        Returns
        -------
        GammaPoisson
            This model, fitted.
        """
        self._check_fit_events(events, univariate=getattr(events, "sources", None) is None)
        if events.sources is not None:
            return self._finish_fit(events, *fit_without_excitation(events))
        process, optimum = fit_gamma_rates(events.packed, self._TOLERANCE, 200)
        flags = ("shape (the rates do not differ)",) if process.shape > 0.01 * LARGEST_SHAPE else ()
        report = FitReport.of(
            optimum, self._TOLERANCE, optimum.value, n_parameters=2, at_boundary=flags
        )
        return self._finish_fit(events, process, report)

    @property
    def sources_(self) -> Labels | None:
        """The order of the rates, if there are sources."""
        return self.process_.source_labels()

    @property
    def baseline_(self) -> Any:
        """The mean rate; with sources, that of each."""
        if isinstance(process := self.process_, CascadeProcess):
            return process.general.baseline.rates.copy()
        return process.shape / process.exposure

    @property
    def shape_(self) -> float:
        """The gamma distribution's shape: 1 over the squared coefficient of variation."""
        if isinstance(process := self.process_, CascadeProcess):
            return float(process.general.baseline.shape.min(initial=np.inf))
        return process.shape

    @property
    def excitation_(self) -> float:
        """Always 0."""
        return self.branching_ratio_

    @property
    def decay_(self) -> float:
        """NaN, as there is no excitation to fade."""
        return np.nan

    def standard_errors(self, events: Events) -> pd.DataFrame:
        """How well the events fix the mean rate and the shape, from the observed information.

        Parameters
        ----------
        events : Events
            The events that the model was fitted to.

        Returns
        -------
        DataFrame
            parameter, estimate, standard_error. At a boundary the shape's error is NaN.
        """
        process, own, _ = self._prepare(events)
        if isinstance(process, CascadeProcess):
            return error_table(NO_EXCITATION, process, own)
        at = np.array([self.baseline_, self.shape_])

        def value(change: Floats) -> float:
            rate, shape = at * np.exp(change)
            return GammaRates(shape, shape / rate).total_log_likelihood(own, None)

        free = np.eye(2)[:, : 1 if self.at_boundary_ else 2]
        steps = 0.01 * free.T
        curvature = [
            [value(a - b) + value(b - a) - value(a + b) - value(-a - b) for a in steps]
            for b in steps
        ]
        errors = at * standard_errors(np.array(curvature) / 0.02**2, free)
        return pd.DataFrame(
            {"parameter": ["baseline", "shape"], "estimate": at, "standard_error": errors}
        )

    def _parameter_table(self) -> pd.DataFrame:
        if self.sources_ is not None:
            index = pd.Index(self.sources_, name="source", tupleize_cols=False)
            return pd.DataFrame({"baseline": self.baseline_}, index)
        return pd.DataFrame(
            {"baseline": self.baseline_, "shape": self.shape_}, np.array(["estimate"])
        )


MODELS = (MLECom, MLESep, MTL, DMHP, TwoStep, GammaPoisson)
