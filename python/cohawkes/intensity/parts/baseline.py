"""What every intensity has: a baseline for each identity, and the mix of the identities."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..._types import Bools, Floats
from ..part import Arguments, Part, Slopes, identity_precision
from ..stream import Stream

# The variance of a subject's multiplier, before the data speak.
USUAL_SPREAD = 0.3


@dataclass(frozen=True)
class Baseline(Part):
    """(K, 2): the rate, and its spread among subjects unless `spread` fixes that for all terms."""

    spread: float | None

    key = "baseline"

    @classmethod
    def at(cls, rates: Floats, spread: float | None) -> Baseline:
        logs = np.log(np.c_[rates, np.full(len(rates), USUAL_SPREAD)])
        return cls(logs, np.broadcast_to(logs.mean(axis=0), logs.shape).copy(), spread)

    def values(self) -> Floats:
        values = np.exp(self.logs)
        return values if self.spread is None else np.where(self.free(), values, self.spread)

    def scaled(self, factor: Floats) -> Baseline:
        return self.moved(self.logs + np.log(np.c_[factor, np.ones(len(factor))]))

    def pooled(self) -> Baseline:
        return replace(self, spread=0.0)

    def precision(self) -> Floats:
        return identity_precision(self.logs.shape, [3, 1.5], [10, 2])

    def free(self) -> Bools:
        return np.broadcast_to([True, self.spread is None], self.logs.shape)

    def supply(self, core: Arguments, stream: Stream) -> None:
        core["baseline"] = self.values()

    def slopes(self, found: Slopes, stream: Stream) -> Floats:
        return found["baseline"]


@dataclass(frozen=True)
class Mix(Part):
    """(communities, K): the log odds of the identities in each community of the graph."""

    learned: bool

    key, identity_axis = "mix", 1

    @classmethod
    def at(cls, table: Floats, *, learned: bool = True) -> Mix:
        return cls(np.log(table + 1e-300), np.zeros(table.shape), learned and table.shape[1] > 1)

    def values(self) -> Floats:
        odds = np.exp(self.logs - self.logs.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def pooled(self) -> Mix:
        return Mix.at(np.ones(self.logs.shape))

    def precision(self) -> Floats:
        return np.eye(self.logs.size) / 2.5**2

    def free(self) -> Bools:
        return np.full(self.logs.shape, self.learned)

    def supply(self, core: Arguments, stream: Stream) -> None:
        """The core gets it subject by subject, as prior weights."""

    def slopes(self, found: Slopes, stream: Stream) -> Floats:
        rows, table = np.zeros((found["n_rows"], *self.logs.shape)), self.values()
        for c, weight in enumerate(found["communities"] if self.learned else ()):
            rows[:, c] = table[c] * found["by_row"](weight[:, None] * found["likelihood"])
        return rows - table * rows.sum(axis=2, keepdims=True)
