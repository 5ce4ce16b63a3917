"""How a fit went, and the summary that shows it."""

from __future__ import annotations

import html
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from .._types import Floats
from ..data.clock import Clock
from ..data.events import Events
from ..io.archive import Record
from ..optimize.newton import Optimum
from ..prediction.periods import coarse_tick
from .tables import without_dust


class FitWarning(UserWarning):
    """A fit ended, but its result should not be trusted as it stands."""


@dataclass(frozen=True)
class FitReport(Record):
    """What a fit found out about itself.

    `optimality` is the measure that the fit stops on, in nats per event, and `history` the
    objective after each iteration. `n_parameters` is None where AIC and BIC are not valid.
    `gains` holds the nats that each part kept has gained, and `reason` says why the fit stopped,
    as a clause in lower case. A fit that `stalled` could not go on, though it had not converged.
    """

    converged: bool
    optimality: float
    tolerance: float
    n_iter: int
    history: Floats
    log_likelihood: float
    n_parameters: int | None = None
    at_boundary: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    gains: dict[str, float] = field(default_factory=dict)
    reason: str = ""
    stalled: bool = False

    @classmethod
    def of(
        cls, optimum: Optimum, tolerance: float, log_likelihood: float, **more: Any
    ) -> FitReport:
        """From an optimum whose optimality is per event.

        :meta private:
        """
        optimality, history = float(optimum.optimality), np.array(optimum.history)
        converged = optimality <= tolerance
        return cls(
            converged, optimality, tolerance, optimum.n_iter, history, float(log_likelihood), **more
        )


@dataclass(frozen=True)
class TrainingData(Record):
    """What a model remembers of the events it was fitted to."""

    n_sequences: int
    n_scored: int
    windows: str
    unit: str | None
    step: float | None
    has_exposure: bool
    # Files of format 1 lack the rest.
    zone: str | None = None
    # The windows' common end; where there is a unit, counted from 1970.
    end: float | None = None
    span: float = 0.0
    tick: float = 0.0

    @classmethod
    def of(cls, events: Events) -> TrainingData:
        end, clock = float(events.end.max()), events.clock
        return cls(
            events.n_sequences,
            events.n_scored(),
            events.describe_windows(),
            events.clock.unit,
            events.step,
            events.exposure is not None,
            cls.zone_of(clock),
            end + cls.epoch_of(clock) if events.end.min() == end else None,
            end - float(events.start.min()),
            coarse_tick(events),
        )

    @staticmethod
    def zone_of(clock: Clock) -> str | None:
        """The zone in which a clock tells the time of day; for numbers with a unit that is UTC."""
        return clock.zone or ("UTC" if clock.origin is None and clock.unit else None)

    @staticmethod
    def epoch_of(clock: Clock) -> float:
        """A clock's 0, counted from 1970 in its unit."""
        return 0.0 if clock.origin is None else clock.origin.timestamp() / 86400 * (clock.day or 0)


class Summary(pd.DataFrame):  # type: ignore[misc]
    """A table of parameters that prints with the facts of the fit, `lines`, above it."""

    _metadata: ClassVar[list[str]] = ["lines"]
    lines: tuple[str, ...] = ()

    def to_string(self, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs:
            return super().to_string(*args, **kwargs)
        return repr(self)

    def __repr__(self) -> str:
        table = without_dust(self).to_string(float_format="{:.4g}".format, max_rows=60)
        return "\n".join([*self.lines, "", table])

    def _repr_html_(self) -> str:
        table = without_dust(self).to_html(float_format="{:.4g}".format, max_rows=60, border=0)
        return "".join(f"<div>{html.escape(line)}</div>" for line in self.lines) + table
