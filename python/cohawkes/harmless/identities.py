"""What every fitted mixture knows, however it was fitted: who is likely which identity."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Floats, Labels
from ..data.events import Events
from ..data.labels import locate
from ..estimator.base import scale_columns
from ..intensity.layout import Parameters
from ..io.archive import Plain, Record
from ..prediction.process import Process


@dataclass(frozen=True)
class Communities(Record):
    """The graph's side of a fit; arrays of nodes have a row for each of `nodes`."""

    nodes: Labels
    membership: Floats
    # Membership from the graph without the node's own events: the prior of its sequence.
    weights: Floats
    block: Floats
    table: Floats


@dataclass(frozen=True)
class Subjects(Record):
    """The results for each training sequence; `parameters` is packed as in `Parameters`."""

    labels: Labels
    membership: Floats
    responsibility: Floats
    parameters: Floats


@dataclass(frozen=True)
class MixtureProcess(Process):
    """`prior` holds the K identities' weights for a subject outside the graph."""

    prior: Floats
    communities: Communities | None
    subjects: Subjects

    @abstractmethod
    def parameters(self) -> Floats:
        """(K, packed): each identity's central baseline, excitations and decays."""

    @abstractmethod
    def standard_errors(self, events: Events) -> Floats:
        """Of `parameters()`, given the training events."""

    def identity_columns(self) -> dict[str, Floats]:
        """Further columns of the summary, with a row for each identity."""
        return {}

    def log_prior(self, events: Events) -> Floats:
        """(N, K) log weights of the identities, before any of a subject's events is seen."""
        prior = np.tile(self.prior, (events.n_sequences, 1))
        if (graph := self.communities) is not None:
            node = locate(graph.nodes, events.sequences)
            prior[node >= 0] = graph.weights[node[node >= 0]] @ graph.table
        return np.log(np.maximum(prior, 1e-300))

    def to_plain(self) -> Plain:
        return {
            "prior": self.prior,
            "communities": self.communities and self.communities.to_plain(),
            "subjects": self.subjects.to_plain(),
        }

    @staticmethod
    def fields_from_plain(plain: Plain) -> tuple[Floats, Communities | None, Subjects]:
        """The first three arguments of a subclass's constructor."""
        communities = plain["communities"] and Communities.from_plain(plain["communities"])
        return plain["prior"], communities, Subjects.from_plain(plain["subjects"])


def parameter_columns(parameters: Floats) -> dict[str, Any]:
    """Packed parameters, a row for each subject or identity, as a table's columns."""
    baseline, excitation, decay = Parameters.of(parameters)
    return {
        "baseline": baseline,
        **scale_columns("excitation", excitation.T),
        **scale_columns("decay", decay.T),
    }


def subject_columns(responsibility: Floats, parameters: Floats) -> dict[str, Any]:
    """A table's columns: the likeliest identity, own parameters, and each identity's chance."""
    chances = {f"responsibility_{k}": chance for k, chance in enumerate(responsibility.T)}
    return {"identity": responsibility.argmax(axis=1), **parameter_columns(parameters), **chances}
