"""What HARMLESS and its baselines share: one way to fit, and the fitted attributes."""

from __future__ import annotations

import os
from abc import abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd

from .._types import Duration, Floats
from ..data.events import Events
from ..data.labels import locate
from ..estimator.matching import also_remote
from ..estimator.model import Model
from ..estimator.segments import describe_segments
from ..intensity.layout import Parameters
from ..optimize.runtime import single_threaded_blas
from .fit import fit_population
from .fit_parts import fit_with_parts
from .identities import MixtureProcess, parameter_columns
from .recipe import Recipe


class MixtureModel(Model[MixtureProcess]):
    @abstractmethod
    def _recipe(self) -> Recipe:
        """The checked settings."""

    @also_remote
    def fit(
        self, events: Events, graph: Any = None, *, checkpoint: str | os.PathLike[str] | None = None
    ) -> Self:
        """Fit to the events, and to a graph over their sequences if the model uses one.

        Parameters
        ----------
        events : Events or ShardedEvents
            Sequences without sources.
        graph : optional
            A pair of label columns (undirected), a `Graph`, a NetworkX graph, or a SciPy sparse
            matrix in the order of `events.sequences`.
        checkpoint : str or path, optional
            The fit saves its progress to this file, and resumes from it if it exists.

        Returns
        -------
        Model
            This model, fitted.
        """
        recipe = self._recipe()
        self._check_fit_events(events, univariate=True)
        fit = fit_population if recipe.parts == () and events.step is None else fit_with_parts
        with single_threaded_blas():
            return self._finish_fit(events, *fit(recipe, events, graph, checkpoint))

    @property
    def baseline_(self) -> Floats:
        """(identities,). With Bayesian adaptation these are the centres of each identity."""
        return Parameters.of(self.process_.parameters()).baseline

    @property
    def excitation_(self) -> Floats:
        """(identities,), or (identities, time scales)."""
        return _by_scale(Parameters.of(self.process_.parameters()).excitation)

    @property
    def decay_(self) -> Floats:
        """(identities,), or (identities, time scales)."""
        return _by_scale(Parameters.of(self.process_.parameters()).decay)

    @property
    def membership_(self) -> Floats:
        """(sequences, communities): pi. Without a graph, the identities stand for communities."""
        return self.process_.subjects.membership

    @property
    def responsibility_(self) -> Floats:
        """(sequences, identities): gamma, the chance that a sequence follows each identity."""
        return self.process_.subjects.responsibility

    @property
    def block_(self) -> Floats | None:
        """(communities, communities): B, the chance of an edge. None without a graph."""
        return None if (graph := self.process_.communities) is None else graph.block

    @property
    def coupling_(self) -> Floats | None:
        """(communities, identities): C, each community's mix. None without a graph."""
        return None if (graph := self.process_.communities) is None else graph.table

    def subjects(self) -> pd.DataFrame:
        """Each training sequence's likeliest identity and community, own parameters and shares.

        After a fit to `ShardedEvents`, these are the sequences of their sample.

        Returns
        -------
        DataFrame
            Indexed by sequence: identity, [community,] baseline, excitation, decay, and the
            chance of each identity [and the share in each community].
        """
        found = self.process_.subjects
        table = {"identity": found.responsibility.argmax(axis=1)}
        shares = {"responsibility": found.responsibility}
        if self.process_.communities is not None:
            table["community"], shares["membership"] = (
                found.membership.argmax(axis=1),
                found.membership,
            )
        table |= parameter_columns(found.parameters)
        table |= {
            f"{name}_{k}": x for name, values in shares.items() for k, x in enumerate(values.T)
        }
        return pd.DataFrame(table, pd.Index(found.labels, name="sequence", tupleize_cols=False))

    def segments(self, events: Events, horizon: Duration | None = None) -> pd.DataFrame:
        """The kinds of subject in plain columns: how many, how busy, and how many are still active.

        A segment holds the subjects whose likeliest identity is the same, as in `subjects()`.

        Parameters
        ----------
        events : Events
            The subjects' past.
        horizon : duration, optional
            Adds `expected`, each segment's forecast total.

        Returns
        -------
        DataFrame
            By segment: subjects, share, events_per_year (for each subject, after its first),
            days_since_last (the median) and still_active (the mean of `p_alive`). Where time has no
            unit, the third and fourth are `rate` and `time_since_last`.
        """
        process, own, _ = self._prepare(events)
        known = locate(process.subjects.labels, events.sequences)
        segment = self.responsibility_.argmax(axis=1)[known]
        if (known < 0).any():
            segment[known < 0] = process.describe_subjects(own[known < 0])["identity"]
        return describe_segments(self, events, segment, horizon)

    def standard_errors(self, events: Events) -> pd.DataFrame:
        """Of each identity's parameters, from the subjects' scores on the training events.

        Valid with adaptation "bayes", "none" or "maml", given the memberships, and only while the
        identities are well apart.

        Parameters
        ----------
        events : Events
            The events that the model was fitted to.

        Returns
        -------
        DataFrame
            Columns identity, parameter, estimate and standard_error.
        """
        process = self._process_for(events)
        with single_threaded_blas():
            errors = process.standard_errors(events)
        estimates, spreads = (
            pd.DataFrame(parameter_columns(x)).stack() for x in (process.parameters(), errors)
        )
        table = pd.DataFrame({"estimate": estimates, "standard_error": spreads})
        return table.rename_axis(["identity", "parameter"]).reset_index()

    def _parameter_table(self) -> pd.DataFrame:
        process = self.process_
        likeliest = self.responsibility_.argmax(axis=1)
        table = {
            "share": np.bincount(likeliest, minlength=len(self.baseline_)) / len(likeliest),
            **parameter_columns(process.parameters()),
        }
        table |= process.identity_columns()
        return pd.DataFrame(table).rename_axis("identity")


def _by_scale(values: Floats) -> Floats:
    return values[:, 0] if values.shape[1] == 1 else values
