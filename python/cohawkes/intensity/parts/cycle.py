"""The part `cycle`: the time of day and the day of the week, shared and each subject's own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._types import Bools, Floats
from ..part import Arguments, Intensity, Part, Slopes
from ..rhythm import HOURS, WEEK
from ..stream import Stream
from .baseline import Baseline
from .kernel import Kernel, paced

_HOUR, _DAY = np.eye(HOURS)[np.arange(WEEK) % HOURS], np.eye(7)[np.arange(WEEK) // HOURS]
# By hour of the week: an effect of its hour, of its day, and of its hour at weekends.
_EFFECTS = np.c_[_HOUR, _DAY, _HOUR * _DAY[:, 5:].sum(axis=1, keepdims=True)]
_SIZES = [HOURS, 7, HOURS, 1]
# The weight of each of a subject's sessions against the shared rhythm, at first and as a prior.
_FIRST_OWN, _USUAL_OWN = 0.003, 0.03


@dataclass(frozen=True)
class Cycle(Part):
    """The effects, and last the weight of a subject's own sessions. The data show only some."""

    hourly: bool
    weekly: bool
    personal: bool

    key = name = "cycle"
    identity_axis, amounts = None, np.repeat([False, False, False, True], _SIZES)

    @classmethod
    def obstacle(cls, stream: Stream) -> str | None:
        if stream.clock.day is None:
            return "the times are plain numbers; pass datetimes, or declare their unit"
        return None if any(_visible(stream)) else "the times are too coarse, or cover too few days"

    @classmethod
    def additions(cls, model: Intensity, stream: Stream) -> list[Intensity]:
        if cls in model:
            return []
        hourly, weekly = _visible(stream)
        zeros, day = np.zeros(_EFFECTS.shape[1]), stream.clock.day or 1.0
        personal = hourly and model[Baseline].spread != 0 and len(stream.own) > 1
        cycle = cls(
            np.r_[zeros, np.log(_FIRST_OWN)],
            np.r_[zeros, np.log(_USUAL_OWN)],
            hourly,
            weekly,
            personal,
        )
        # Offspring within the hour come whatever the time; later that day they may or may not.
        options = [paced(model, above) for above in ([day / HOURS, day] if hourly else [day])]
        return [
            option.with_(cycle)
            for option in {x[Kernel].paced.tobytes(): x for x in options[::-1]}.values()
        ]

    def weekly_pace(self) -> Floats:
        """By hour of the week from Monday, with a mean of 1."""
        pace = np.exp(_EFFECTS @ self.logs[:-1])
        return pace / pace.mean()

    def precision(self) -> Floats:
        from scipy.linalg import block_diag

        steps = np.eye(HOURS) - np.roll(np.eye(HOURS), 1, axis=0)
        smooth = np.eye(HOURS) / 2**2 + steps.T @ steps / 0.4**2
        return block_diag(smooth, np.eye(7) / 0.5**2, 16 * smooth, 1 / 3**2)

    def free(self) -> Bools:
        return np.repeat(
            [self.hourly, self.weekly, self.hourly and self.weekly, self.personal], _SIZES
        )

    def supply(self, core: Arguments, stream: Stream) -> None:
        rhythm = core["rhythm"]
        core["log_pace"] = core["log_pace"] + np.log(self.weekly_pace())[rhythm.hour]
        if self.personal:
            core["own_weight"] = float(np.exp(self.logs[-1]))

    def slopes(self, found: Slopes, stream: Stream) -> Floats:
        by_hour = np.bincount(found["pieces"].hour, found["by_log_pace"], WEEK)
        shared = by_hour @ self._centred() / found["n_rows"]
        return np.c_[np.tile(shared, (found["n_rows"], 1)), found["own_weight"]]

    def information(self, found: Slopes, stream: Stream) -> Floats:
        counts = np.bincount(found["pieces"].hour, found["paced_counts"], WEEK)
        effects = np.c_[self._centred(), np.zeros(WEEK)]
        return effects.T * counts @ effects

    def table(self, model: Intensity, unit: str) -> pd.DataFrame:
        pace, name = self.weekly_pace(), "rate over the week's mean"
        if self.hourly:
            return pd.DataFrame({name: pace}, pd.RangeIndex(WEEK, name="hour of week"))
        return pd.DataFrame(
            {name: pace[::HOURS]}, pd.RangeIndex(7, name="day of week (0 is Monday)")
        )

    def _centred(self) -> Floats:
        """The slopes of the log of `weekly_pace` in the effects."""
        return _EFFECTS - self.weekly_pace() @ _EFFECTS / WEEK


def _visible(stream: Stream) -> tuple[bool, bool]:
    """Whether the data can show hours, and days: each needs a fine clock and two whole periods."""
    day, span = stream.clock.day or np.inf, stream.own.end.max() - stream.own.start.min()
    return bool(stream.tick < day / 3 and span >= 2 * day), bool(
        stream.tick < 1.5 * day and span >= 14 * day
    )
