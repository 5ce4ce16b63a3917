"""The life of a model: settings, fitted state, summary and saving."""

from __future__ import annotations

import dataclasses
import inspect
import os
import warnings
from abc import ABC, abstractmethod
from traceback import walk_stack
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd

from ..data.events import Events
from ..io import archive
from ..prediction.process import Process
from .matching import check_is_events
from .summary import FitReport, FitWarning, Summary, TrainingData
from .wording import describe_fit, describe_parts, describe_stop

P = TypeVar("P", bound=Process)


class NotFittedError(ValueError, AttributeError):
    """The model has no parameters yet."""


class Estimator(ABC, Generic[P]):
    """Follows scikit-learn's conventions, without needing it."""

    _takes_graph = True
    _quiet = False  # set by a caller that passes the fit's warnings on itself
    _process: P | None = None
    _report: FitReport | None = None
    _training: TrainingData | None = None

    @abstractmethod
    def _parameter_table(self) -> pd.DataFrame:
        """The body of `summary()`."""

    @abstractmethod
    def fit(self, events: Events, graph: Any = None) -> Self:
        """Fit to the events, and to a graph if the model takes one."""

    def fit_any(self, events: Events, graph: Any, **options: Any) -> Self:
        """`fit` for a loop over models: those that take no graph leave it aside.

        Parameters
        ----------
        events : Events
            The events, with their windows.
        graph : Graph or None
            For the models that take one.
        **options
            Passed on to `fit`.

        Returns
        -------
        Self
            This model.
        """
        return self.fit(events, graph if self._takes_graph else None, **options)

    def _summary_lines(self) -> list[str]:
        return []

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings.

        Parameters
        ----------
        deep : bool
            Unused; scikit-learn passes it.

        Returns
        -------
        dict
            The constructor's arguments by name.
        """
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Change settings for the next fit.

        Parameters
        ----------
        **params
            Arguments of the constructor.

        Returns
        -------
        Self
            This model.
        """
        known = self.get_params()
        for name in params.keys() - known.keys():
            raise ValueError(f"{type(self).__name__} has no setting {name!r}: {', '.join(known)}")
        vars(self).update(params)
        return self

    def clone(self) -> Self:
        """Copy the settings.

        Returns
        -------
        Self
            An unfitted model.
        """
        return type(self)(**self.get_params())

    @property
    def process_(self) -> P:
        """The parameters in their internal form, which may change between versions."""
        if self._process is None:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self._process

    @property
    def report_(self) -> FitReport:
        """How the fit went."""
        if self._report is None:
            raise NotFittedError(f"this {type(self).__name__} was not fitted to events; call fit")
        return self._report

    @property
    def unit_(self) -> str | None:
        """The unit of the rates, if the fitted events had one."""
        return self._training.unit if self._training else None

    @property
    def parts_(self) -> tuple[str, ...]:
        """The names of the parts that the fit kept; empty for a plain model."""
        return tuple(self.process_.part_tables())

    def part_table(self, name: str) -> pd.DataFrame:
        """What one part of the model found, such as the daily rhythm.

        Parameters
        ----------
        name : str
            One of `parts_`.

        Returns
        -------
        DataFrame
            The numbers that `plots.part` draws.
        """
        tables = self.process_.part_tables()
        if name not in tables:
            kept = f"it has {', '.join(tables)}" if tables else "it is a plain model"
            raise ValueError(f"the model has no part {name!r}; {kept}")
        return tables[name].copy()

    @property
    def converged_(self) -> bool:
        """Whether the fit reached its optimum."""
        return self.report_.converged

    @property
    def n_iter_(self) -> int:
        """The number of iterations that the fit took."""
        return self.report_.n_iter

    @property
    def at_boundary_(self) -> tuple[str, ...]:
        """The parameters that ended at a limit of their range."""
        return self.report_.at_boundary

    @property
    def branching_ratio_(self) -> float:
        """The spectral radius of the excitation; the largest one, if there are several."""
        return self.process_.branching_ratio()

    @property
    def explosive_(self) -> bool:
        """Whether events breed without limit: a branching ratio of 1 or more."""
        return self.branching_ratio_ >= 1

    @property
    def aic_(self) -> float:
        """Akaike's information criterion, for plain maximum-likelihood fits."""
        return self._information_criterion(bayesian=False)

    @property
    def bic_(self) -> float:
        """The Bayesian information criterion, for plain maximum-likelihood fits."""
        return self._information_criterion(bayesian=True)

    def summary(self) -> Summary:
        """What the fit found.

        Returns
        -------
        DataFrame
            The parameters. It prints with the data, the parts kept and any warnings above it.
        """
        table = Summary(self._parameter_table())
        lines = [repr(self)]
        if self._report is not None and self._training is not None:
            lines += describe_fit(self._report, self._training)
        lines += describe_parts(self.parts_, self._report, self._training)
        lines += self._summary_lines()
        if self.explosive_:
            lines.append(f"Explosive: the branching ratio is {self.branching_ratio_:.4g}.")
        table.lines = tuple(lines)
        return table

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model for `cohawkes.load`.

        Parameters
        ----------
        path : str or path
            An earlier file there survives any failure.
        """
        archive.write(path, {"holds": "model", **self._to_plain()})

    def _to_plain(self) -> archive.Plain:
        """The fitted model as plain data; `loading.model_from_plain` is the inverse."""
        settings = {
            name: None if isinstance(value, np.random.Generator | np.random.RandomState) else value
            for name, value in self.get_params().items()
        }
        return {
            "model": type(self).__name__,
            "settings": settings,
            "process": {"kind": self.process_.kind, **self.process_.to_plain()},
            "report": self._report and self._report.to_plain(),
            "training": self._training and self._training.to_plain(),
        }

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("_process", "_report"):
            _make_read_only(value)
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)

    def __repr__(self) -> str:
        changed = []
        for name, parameter in inspect.signature(type(self)).parameters.items():
            value = getattr(self, name)
            if type(value) is not type(parameter.default) or value != parameter.default:
                changed.append(f"{name}={'...' if np.ndim(value) > 1 else repr(value)}")
        return f"{type(self).__name__}({', '.join(changed)})"

    def _repr_html_(self) -> str | None:
        return None if self._process is None else self.summary()._repr_html_()

    def __sklearn_is_fitted__(self) -> bool:
        return self._process is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def _check_fit_events(
        self, events: Events, graph: Any = None, *, univariate: bool = False
    ) -> None:
        check_is_events(events)
        if graph is not None and not self._takes_graph:
            raise TypeError(
                f"{type(self).__name__} takes no graph; use Harmless, or pass weights by keyword"
            )
        if univariate and events.sources is not None:
            raise ValueError(
                f"{type(self).__name__} takes events without sources; "
                "drop source, or use Hawkes or CoarseHawkes"
            )
        if univariate and events.step is not None and "parts" not in self.get_params():
            raise ValueError(
                f"{type(self).__name__} takes events in continuous time; drop step, or use Harmless or Hawkes"
            )
        if not events.n_scored():
            raise ValueError(
                "events has no event to fit: by default each sequence's first event is history; "
                "pass a start to score those too"
            )
        if not (events.packed.end > events.packed.start).any():
            raise ValueError("every window of events has length 0; pass a later end")

    def _finish_fit(self, events: Events | TrainingData, process: P, report: FitReport) -> Self:
        """Keep a fit's result. Nothing is changed before this, so a failed fit loses nothing."""
        training = events if isinstance(events, TrainingData) else TrainingData.of(events)
        self._process, self._report, self._training = process, report, training
        if not self._quiet:
            for complaint in self._complaints():
                warnings.warn(complaint, FitWarning, stacklevel=_depth())
        return self

    def _complaints(self) -> list[str]:
        """Why the fit should not be trusted as it stands."""
        report = self.report_
        # A stall within a thousandth of a nat per event changes no answer; the summary names it.
        harmless = report.converged or (report.stalled and report.optimality < 1e-3)
        return [] if harmless else [describe_stop(report)]

    def _information_criterion(self, *, bayesian: bool) -> float:
        report = self.report_
        if report.n_parameters is None or self._training is None:
            raise AttributeError(
                "AIC and BIC hold only for plain maximum-likelihood fits, without mixtures, "
                "penalties or weights; compare this model on held-out events"
            )
        price = np.log(self._training.n_scored) if bayesian else 2
        return float(price * report.n_parameters - 2 * report.log_likelihood)


def _depth() -> int:
    """The stack level of the first caller outside this package."""
    names = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(inspect.currentframe()))
    return next((j for j, name in enumerate(names) if not name.startswith("cohawkes.")), 1)


def _make_read_only(value: Any) -> None:
    """Lock the arrays within, so that no change to a fitted attribute can reach the model."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _make_read_only(item)
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            _make_read_only(getattr(value, field.name))


def scale_columns(name: str, by_scale: Any) -> dict[str, Any]:
    """A table's column for each time scale, numbered only if there are several."""
    if len(by_scale) == 1:
        return {name: by_scale[0]}
    return {f"{name}_{scale}": values for scale, values in enumerate(by_scale)}
