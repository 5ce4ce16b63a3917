"""The part `dropout`: after each event a subject may leave for good."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._types import Floats
from ..part import Arguments, Intensity, Part, Slopes, by_identity, identity_precision
from ..stream import Stream


@dataclass(frozen=True)
class Dropout(Part):
    """(K, 3): after the n-th event the odds of leaving are

        odds / (1 + loyalty * (n - 1)) + attrition * (the gap before that event).

    The first term is a chance at each event that differs among subjects, and the second a lifetime.
    """

    # The mean gap in training, for its table.
    gap: float

    key = name = "dropout"
    amounts = (True, False, True)

    @classmethod
    def obstacle(cls, stream: Stream) -> str | None:
        own = stream.own
        quiet = own.end - own.times.take(own.stop - 1, mode="clip") > stream.tick
        if np.count_nonzero(quiet & (own.stop > own.begin)) < 2:
            return "fewer than two sequences are observed after their last event"
        return None

    @classmethod
    def additions(cls, model: Intensity, stream: Stream) -> list[Intensity]:
        window = stream.scales.duration / len(stream.own)
        centre = np.tile(np.log([0.05, 0.2, 0.2 / window]), (model.n_identities, 1))
        return (
            []
            if cls in model
            else [
                model.with_(cls(centre + np.log([0.3, 1, 0.3]), centre, float(stream.gaps.mean())))
            ]
        )

    def precision(self) -> Floats:
        return identity_precision(self.logs.shape, [1.5, 1, 1], [3, 2, 3])

    def supply(self, core: Arguments, stream: Stream) -> None:
        core["leaving"] = np.exp(self.logs)

    def slopes(self, found: Slopes, stream: Stream) -> Floats:
        return found["leaving"]

    def table(self, model: Intensity, unit: str) -> pd.DataFrame:
        values, count = np.exp(self.logs), np.arange(1, 21)
        odds = values[:, :1] / (1 + values[:, 1:2] * (count - 1)) + values[:, 2:] * self.gap * (
            count > 1
        )
        return by_identity(
            "chance of leaving", odds / (1 + odds), pd.Index(count, name="events so far")
        )
