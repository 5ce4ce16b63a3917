"""What the outer loop of a fit asks of any way to learn identities.

C counts communities, K identities, and n the subjects of a batch. A subject's identity has the
prior `weights[:, i] @ table`, where the weights (C, n) come from the graph.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from .._types import Floats, Ints
from ..io.archive import Plain


class State(Protocol):
    """The parameters of the identities."""

    @property
    def table(self) -> Floats:
        """(C, K): each community's mix of identities."""

    def to_plain(self) -> Plain:
        """For a checkpoint."""


class Batch(Protocol):
    """Some subjects, made ready for many passes."""

    index: Ints
    n_scored: int


S = TypeVar("S", bound=State)


@dataclass(frozen=True)
class Step(Generic[S]):
    """What one pass over a batch finds at `state`. Totals are in nats."""

    state: S
    log_likelihood: float
    # With the priors.
    objective: float
    # What a further step is expected to bring.
    gain: float
    # (K, n), up to a factor for each subject.
    likelihood: Floats
    # Why no further step can be made, whatever `gain` promises; empty while one can.
    stall: str = field(default="", kw_only=True)

    def is_final(self, tolerance: float) -> bool:
        return self.gain <= tolerance or bool(self.stall)


class Learner(Protocol[S]):
    """It gets back only its own batches and steps, so these may carry more than is listed here."""

    def batch(self, index: Ints) -> Batch: ...

    def evaluate(self, state: S, batch: Any, weights: Floats) -> Step[S]: ...

    def improve(self, step: Any, batch: Any, weights: Floats, tolerance: float) -> Step[S]:
        """A better step, or a stalled one. It need not go all the way to `tolerance`, in nats."""

    def restore(self, plain: Plain) -> S:
        """The inverse of `State.to_plain`."""
