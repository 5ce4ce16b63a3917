"""HARMLESS with parts: the fitted mixture."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Floats
from ..data.events import Events
from ..data.labels import locate
from ..intensity.parts import Baseline, Drift
from ..io.archive import Plain
from ..prediction.with_parts import FittedParts, PartsProcess
from .identities import MixtureProcess, subject_columns


@dataclass(frozen=True)
class PopulationWithParts(PartsProcess, MixtureProcess):
    fitted: FittedParts

    kind = "population with parts"

    def to_plain(self) -> Plain:
        return super().to_plain() | self.fitted.to_plain()

    @classmethod
    def from_plain(cls, plain: Plain) -> PopulationWithParts:
        return cls(*cls.fields_from_plain(plain), FittedParts.from_plain(plain))

    def identity_columns(self) -> dict[str, Floats]:
        own, columns = self.fitted.own, {}
        if own[Baseline].spread is None:  # in logs, as for the plain model
            columns["baseline_spread"] = np.sqrt(np.log1p(own[Baseline].values()[:, 1]))
        if drift := own.get(Drift):
            columns["events_remembered"] = drift.events_remembered()
        return columns

    def describe_subjects(self, events: Events) -> dict[str, Any]:
        return subject_columns(*self.describe(events))

    def _prior(self, events: Events) -> Floats:
        return self.prior[None] if self.communities is None else np.exp(self.log_prior(events))

    def _communities(self, events: Events) -> Floats | None:
        if (graph := self.communities) is None:
            return None
        node = locate(graph.nodes, events.sequences)
        return np.where(node >= 0, graph.weights[node].T, graph.weights.mean(axis=0)[:, None])
