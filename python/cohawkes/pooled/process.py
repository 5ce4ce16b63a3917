"""One process for all sequences without sources: plain, or with parts."""

from __future__ import annotations

from dataclasses import dataclass

from .. import backend
from .._types import Floats
from ..data.events import Events
from ..intensity.layout import Parameters
from ..io.archive import Plain
from ..prediction.sequences import FilteredProcess, Predictor
from ..prediction.with_parts import FittedParts, PartsProcess


@dataclass(frozen=True)
class Univariate(FilteredProcess):
    """The plain Hawkes process; `excitation` and `decay` have one entry for each time scale."""

    baseline: float
    excitation: Floats
    decay: Floats

    kind = "pooled"

    def to_plain(self) -> Plain:
        return {"baseline": self.baseline, "excitation": self.excitation, "decay": self.decay}

    def branching_ratio(self) -> float:
        return float(self.excitation.sum())

    def total_log_likelihood(self, events: Events, since: float | None) -> float:
        return backend.log_likelihood(
            _scored(events, since), self.baseline, self.excitation, self.decay
        )

    def log_likelihood(self, events: Events, since: float | None) -> Floats:
        return backend.log_likelihoods(_scored(events, since), self._particle())[:, 0]

    def _predictor(self, events: Events, horizon: float = 0.0) -> Predictor:
        model = backend.Intensity.of_particles(self._particle(), 1)
        return Predictor(model, events.packed, memory=events.memory)

    def _particle(self) -> Floats:
        return Parameters(self.baseline, self.excitation, self.decay).pack()[None, None]


@dataclass(frozen=True)
class PooledParts(PartsProcess):
    fitted: FittedParts

    kind = "pooled with parts"

    def to_plain(self) -> Plain:
        return self.fitted.to_plain()

    @classmethod
    def from_plain(cls, plain: Plain) -> PooledParts:
        return cls(FittedParts.from_plain(plain))


def _scored(events: Events, since: float | None) -> backend.Sequences:
    return events.packed if since is None else events.split_packed(since)[1]
