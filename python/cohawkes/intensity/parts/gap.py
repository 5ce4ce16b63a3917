"""The part `gap`: pauses and habits, as the pace of time since a subject's last event."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._types import Floats
from ..part import Arguments, Intensity, Part, Slopes
from ..stream import Stream

_GAPS_PER_KNOT, _MOST_KNOTS = 80, 96


@dataclass(frozen=True)
class Gap(Part):
    """The pace at each knot. It is linear between them, and flat after the last."""

    knots: Floats

    key = name = "gap"
    identity_axis, flexible = None, True

    @classmethod
    def additions(cls, model: Intensity, stream: Stream) -> list[Intensity]:
        if cls in model:
            return []
        count = int(np.clip(len(stream.gaps) // _GAPS_PER_KNOT, 4, _MOST_KNOTS))
        knots = [0.0]
        for knot in np.quantile(stream.gaps, (np.arange(count) + 0.5) / count):
            # A narrow peak on repeated gaps would gain without bound.
            if knot > 1.02 * knots[-1] + stream.tick / 2:
                knots.append(knot)
        graded = _graded(np.array(knots), stream.tick)
        return [model.with_(cls(np.zeros(len(graded)), np.zeros(len(graded)), graded))]

    def mean_pace(self) -> float:
        """Over time, up to the last knot."""
        pace = np.exp(self.logs)
        return float(np.trapezoid(pace, self.knots) / self.knots[-1] if len(pace) > 1 else pace[0])

    def real_time(self, elapsed: Floats) -> Floats:
        """About how long after an event the clock has moved on by this much."""
        knots, pace = (
            np.append(self.knots, 1e6 * self.knots[-1] + 1),
            np.exp(np.append(self.logs, self.logs[-1])),
        )
        return np.interp(
            elapsed, np.r_[0, np.cumsum(np.diff(knots) * (pace[1:] + pace[:-1]) / 2)], knots
        )

    def precision(self) -> Floats:
        steps = np.diff(np.eye(len(self.knots)), axis=0)
        # A pause can be complete. Later on, a free trend would only stand in for the kernel.
        spread = 0.4 + 3 * np.exp(-40 * np.linspace(0, 1, len(self.knots)))
        return np.diag(spread**-2) + steps.T @ steps / 0.6**2

    def supply(self, core: Arguments, stream: Stream) -> None:
        pace = np.exp(self.logs)
        core["gap"] = (
            np.append(self.knots, 2 * self.knots[-1] or 1),
            pace,
            np.append(pace[1:], pace[-1]),
            False,
        )

    def slopes(self, found: Slopes, stream: Stream) -> Floats:
        rows, right = found["gap"][:, 0, :-1].copy(), found["gap"][:, 1, :-1]
        rows[:, 1:] += right[:, :-1]
        rows[:, -1] += right[:, -1]
        return rows * np.exp(self.logs)

    def table(self, model: Intensity, unit: str) -> pd.DataFrame:
        index = pd.Index(self.knots, name=f"time since the last event ({unit})")
        return pd.DataFrame({"rate over the usual": np.exp(self.logs) / self.mean_pace()}, index)


def _graded(knots: Floats, tick: float) -> Floats:
    """With a knot at each edge of a peak, where a long piece meets a much shorter one."""
    widths, inner = np.maximum(np.diff(knots), tick), knots[1:-1]
    before, after = widths[:-1], widths[1:]
    return np.union1d(
        knots, np.r_[(inner + before)[after > 4 * before], (inner - after)[before > 4 * after]]
    )
