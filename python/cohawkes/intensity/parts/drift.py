"""Under `timescales`, the slowest change of all: a subject's own parameters drift."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._types import Floats
from ..part import Arguments, Intensity, Part, Slopes, identity_precision
from ..stream import Stream
from .baseline import Baseline
from .kernel import Kernel


@dataclass(frozen=True)
class Drift(Part):
    """(K, 1): the odds with which, at each event, what is known of a subject gives way to the prior."""

    key, name = "drift", "timescales"
    amounts, flexible, required = True, True, False

    @classmethod
    def additions(cls, model: Intensity, stream: Stream) -> list[Intensity]:
        centre = np.full((model.n_identities, 1), np.log(0.02))
        possible = cls not in model and model[Baseline].spread is None and not model[Kernel].count
        return [model.with_(cls(centre - 1, centre))] if possible else []

    def events_remembered(self) -> Floats:
        """(K,): about how many of a subject's latest events tell of its parameters."""
        return 1 + np.exp(-self.logs[:, 0])

    def precision(self) -> Floats:
        return identity_precision(self.logs.shape, 1, 2)

    def supply(self, core: Arguments, stream: Stream) -> None:
        core["drift"] = np.exp(self.logs)

    def slopes(self, found: Slopes, stream: Stream) -> Floats:
        return found["drift"]
