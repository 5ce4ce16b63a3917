"""The part `age`: newcomers are eager, and fade."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..._types import Floats
from ..part import Arguments, Intensity, Part, Slopes, by_identity, identity_precision
from ..stream import Stream
from .baseline import Baseline

# A new term starts at this share of the baseline or of the whole rate, whichever is more: where
# excitation has taken the baseline's place, the first alone would not show in a score test.
_OF_BASELINE, _OF_RATE = 0.1, 0.02


@dataclass(frozen=True)
class Age(Part):
    """(K, J, 2): the baseline is multiplied by 1 plus terms `height * exp(-decay * age)`."""

    # The mean length of the training windows.
    window: float
    # No term fades faster than in this time, or events at the very start would gain without bound.
    briefest: float

    key = name = "age"
    amounts = (True, False)

    @classmethod
    def additions(cls, model: Intensity, stream: Stream) -> list[Intensity]:
        none = np.empty((model.n_identities, 0, 2))
        old = (
            model[cls]
            if cls in model
            else cls(
                none,
                none,
                stream.scales.duration / len(stream.own),
                float(np.quantile(stream.gaps, 0.25)),
            )
        )
        baseline = model[Baseline].values()[:, 0].mean()
        found, height = [], max(_OF_BASELINE, _OF_RATE * stream.scales.rate / baseline)
        for decay in np.array([3, 20, 200] if old.logs.shape[1] < 2 else []) / old.window:
            centre = np.broadcast_to(np.log([1, decay]), (len(none), 1, 2))
            logs = np.concatenate([old.logs, centre + np.log([height, 1])], axis=1)
            found.append(
                model.with_(
                    replace(old, logs=logs, centre=np.concatenate([old.centre, centre], axis=1))
                )
            )
        return found

    def removals(self, model: Intensity) -> list[Intensity]:
        found, baseline = [], model[Baseline]
        for j in range(self.logs.shape[1]):
            rest = replace(
                self, logs=np.delete(self.logs, j, 1), centre=np.delete(self.centre, j, 1)
            )
            level = model.with_(baseline.scaled(self.mean_factor() / rest.mean_factor()))
            found.append(level.with_(rest) if rest.logs.size else level.without(self))
        return found

    def values(self) -> Floats:
        values = np.exp(self.logs)
        values[..., 1] /= 1 + values[..., 1] * self.briefest
        return values

    def mean_factor(self) -> Floats:
        """(K,) over a window of the usual length."""
        height, decay = self.values().T
        return 1 + (height * -np.expm1(-decay * self.window) / (decay * self.window)).sum(axis=0)

    def precision(self) -> Floats:
        return identity_precision(self.logs.shape, [1.5, 1], [2.5, 2])

    def supply(self, core: Arguments, stream: Stream) -> None:
        core["ages"] = self.values()

    def slopes(self, found: Slopes, stream: Stream) -> Floats:
        found["ages"][..., 1] *= 1 - self.values()[..., 1] * self.briefest
        return found["ages"]

    def table(self, model: Intensity, unit: str) -> pd.DataFrame:
        age, values = np.linspace(0, 1.5 * self.window, 60), self.values()
        factor = 1 + (values[..., :1] * np.exp(-values[..., 1:] * age)).sum(axis=1)
        return by_identity(
            "baseline over its lasting level", factor, pd.Index(age, name=f"age ({unit})")
        )
