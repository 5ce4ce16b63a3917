"""Excitation by own events, on several scales under `timescales`, and by received ones: `inbox`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ..._types import Bools, Floats, Ints
from ..part import Arguments, Intensity, Part, Slopes, by_identity, identity_precision
from ..stream import Stream
from .baseline import USUAL_SPREAD, Baseline
from .gap import Gap

# A new column starts with about this share of the excitation, which it takes from the others.
_FIRST_SHARE = 0.02


@dataclass(frozen=True)
class _Columns(Part):
    """(K, P, 3): by identity and time scale the excitation, the decay and the spread."""

    spread: float | None
    # (P,) added to each decay, as nothing slower than the windows can be seen.
    floor: Floats
    # (P,) whether a column follows the cycle and the calendar: those with longer delays do.
    paced: Bools
    paced_above: float

    amounts = (True, False, False)

    def values(self) -> Floats:
        values = np.exp(self.logs)
        values[..., 1] += self.floor
        if self.spread is not None:
            values[..., 2] = self.spread
        return values

    def typical_decays(self) -> Floats:
        return np.exp(np.log(self.values()[..., 1]).mean(axis=0))

    def pacing(self, above: float) -> Self:
        return replace(self, paced=self.typical_decays() * above < 1, paced_above=above)

    def widened(self, decay: float, slowest: float) -> Self:
        """With one more time scale."""
        floor = min(slowest, decay / 2)
        centre = np.broadcast_to(np.log([0.1, decay - floor, USUAL_SPREAD]), (len(self.logs), 1, 3))
        logs = np.concatenate([self.logs, centre], axis=1)
        logs[:, -1, 0] = np.log(_FIRST_SHARE * (0.5 + np.exp(self.logs[..., 0]).sum(axis=1)))
        logs[:, :-1, 0] -= _FIRST_SHARE
        return replace(
            self,
            logs=logs,
            centre=np.concatenate([self.centre, centre], axis=1),
            floor=np.r_[self.floor, floor],
            paced=np.r_[self.paced, decay * self.paced_above < 1],
        )

    def take(self, index: Ints) -> Self:
        """Only these time scales."""
        logs, centre = self.logs[:, index], self.centre[:, index]
        return replace(
            self, logs=logs, centre=centre, floor=self.floor[index], paced=self.paced[index]
        )

    def wider(self, stream: Stream) -> list[Self]:
        """With each decay that the data can show, and that is not near one of its own."""
        slowest = 1 / stream.scales.longest_window
        fastest = max(
            min(1 / float(np.quantile(stream.gaps, 0.01)), 4 / (stream.tick or 1e-300)), 8 * slowest
        )
        grid = np.geomspace(3 * slowest, fastest, min(2 + int(np.log10(fastest / slowest)), 8))
        nearest = np.abs(np.log(grid[:, None] / self.typical_decays())).min(axis=1, initial=9)
        return [self.widened(decay, slowest) for decay in grid[nearest >= min(0.7, nearest.max())]]

    def narrower(self) -> list[Self]:
        """Without each time scale, whose offspring go to its nearest neighbour."""
        decays, found = np.log(self.typical_decays()), []
        for p in range(len(decays)):
            rest = self.take(np.delete(np.arange(len(decays)), p))
            if len(decays) > 1:
                heir = np.abs(np.delete(decays, p) - decays[p]).argmin()
                rest.logs[:, heir, 0] = np.logaddexp(rest.logs[:, heir, 0], self.logs[:, p, 0])
            found.append(rest)
        return found

    def pooled(self) -> Self:
        return replace(self, spread=0.0)

    def precision(self) -> Floats:
        return identity_precision(self.logs.shape, [1.5, 1.5, 1], [3, 3, 1.5])

    def free(self) -> Bools:
        return np.broadcast_to([True, True, self.spread is None], self.logs.shape)

    def _chained(self, rows: Floats) -> Floats:
        rows[..., 1] *= 1 - self.floor / self.values()[..., 1]
        return rows

    def table(self, model: Intensity, unit: str) -> pd.DataFrame:
        values = self.values()
        delay = np.geomspace(0.05 / values[..., 1].max(), 5 / values[..., 1].min(), 60)
        born = (values[..., :1] * -np.expm1(-values[..., 1:2] * delay)).sum(axis=1)
        delay = model[Gap].real_time(delay) if Gap in model else delay
        return by_identity("offspring so far", born, pd.Index(delay, name=f"delay ({unit})"))


@dataclass(frozen=True)
class Kernel(_Columns):
    """`count` is the number of time scales if a setting fixes it, and `learned` whether decays are."""

    count: int | None = None
    learned: bool = True

    key, name = "kernel", "timescales"

    @classmethod
    def empty(cls, n_identities: int, spread: float | None) -> Kernel:
        none = np.empty((n_identities, 0, 3))
        return cls(none, none, spread, np.empty(0), np.empty(0, bool), np.inf)

    @classmethod
    def additions(cls, model: Intensity, stream: Stream) -> list[Intensity]:
        kernel = model[cls]
        room = len(kernel.floor) < (kernel.count or 8)
        return [model.with_(wider) for wider in (kernel.wider(stream) if room else ())]

    def removals(self, model: Intensity) -> list[Intensity]:
        simpler = [] if self.count else [model.with_(narrower) for narrower in self.narrower()]
        if len(simpler) == 1:  # the baseline takes over the last time scale's events
            simpler[0] = simpler[0].with_(
                model[Baseline].scaled(1 / np.maximum(1 - self.values()[:, 0, 0], 0.1))
            )
        return simpler

    def values(self) -> Floats:
        """Where subjects differ, excitations are odds against no offspring, and total less than 1."""
        values = super().values()
        if self.spread != 0:
            values[..., 0] /= 1 + values[..., 0].sum(axis=1, keepdims=True)
        return values

    def with_excitation(self, excitation: Floats) -> Kernel:
        """The inverse of `values`; a total that must stay below 1 is first brought down to 0.9."""
        logs, total = self.logs.copy(), excitation.sum(axis=1, keepdims=True)
        if self.spread != 0:
            excitation = excitation / np.maximum(1 - total, total / 9)
        logs[..., 0] = np.log(excitation)
        return self.moved(logs)

    def pooled(self) -> Kernel:
        return super().pooled().with_excitation(self.values()[..., 0])

    def counts_as_kept(self) -> bool:
        return self.count is None and len(self.floor) > 1

    def free(self) -> Bools:
        return super().free() & [True, self.learned, True]

    def supply(self, core: Arguments, stream: Stream) -> None:
        core["columns"], core["paced"] = self.values(), self.paced

    def slopes(self, found: Slopes, stream: Stream) -> Floats:
        rows = self._chained(found["columns"][:, :, : len(self.floor)])
        if self.spread != 0:
            rows[..., 0] -= self.values()[..., 0] * rows[..., 0].sum(axis=2, keepdims=True)
        return rows


@dataclass(frozen=True)
class Inbox(_Columns):
    key = name = "inbox"

    @classmethod
    def obstacle(cls, stream: Stream) -> str | None:
        return None if stream.received else "the events have no target column"

    @classmethod
    def additions(cls, model: Intensity, stream: Stream) -> list[Intensity]:
        none = Kernel.empty(model.n_identities, model[Baseline].spread)
        first = cls(
            none.logs, none.centre, none.spread, none.floor, none.paced, model[Kernel].paced_above
        )
        inbox = model.get(cls) or first
        return [
            model.with_(wider) for wider in (inbox.wider(stream) if len(inbox.floor) < 4 else ())
        ]

    def removals(self, model: Intensity) -> list[Intensity]:
        return [
            model.with_(rest) if len(rest.floor) else model.without(self)
            for rest in self.narrower()
        ]

    def supply(self, core: Arguments, stream: Stream) -> None:
        if stream.received is None:
            raise ValueError("the model has the part 'inbox', so the events need a target column")
        core["columns"] = np.concatenate([core["columns"], self.values()], axis=1)
        core["paced"], core["n_received"] = np.r_[core["paced"], self.paced], len(self.floor)

    def slopes(self, found: Slopes, stream: Stream) -> Floats:
        return self._chained(found["columns"][:, :, -len(self.floor) :])


def paced(model: Intensity, above: float) -> Intensity:
    """The model whose columns follow the rhythm if their delays are longer than `above`."""
    return model.with_(
        *(part.pacing(above) for part in model.parts.values() if isinstance(part, _Columns))
    )
