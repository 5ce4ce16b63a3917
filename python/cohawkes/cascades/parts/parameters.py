"""All the parameters of a cascade model with parts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._types import Floats
from ...io.archive import Plain
from ..plain.objective import PlainParameters
from .baseline import Baseline, Beats
from .excitation import Excitation


@dataclass(frozen=True)
class PartsParameters:
    """With `once`, a source that has had an event in a cascade has no more."""

    baseline: Baseline
    excitation: Excitation
    once: bool = False

    @classmethod
    def of(cls, plain: PlainParameters, gate: str) -> PartsParameters:
        """The same model as a plain one."""
        excitation = replace(
            Excitation.none(len(plain.own), plain.decay), mix=plain.shares[None], own=plain.own
        )
        if plain.receiver is None:
            senders, targets = np.nonzero(plain.sender)
            excitation = excitation.with_pairs(senders, targets, plain.sender[senders, targets])
        else:
            own = plain.own if gate == "cross" else np.maximum(plain.own + plain.overlap, 0)
            excitation = replace(
                excitation,
                sender=plain.sender,
                receiver=plain.receiver[:, :, None],
                own=own,
                own_adds=gate == "cross",
            )
        return cls(Baseline(plain.baseline), excitation)

    def to_plain(self) -> Plain:
        parts = {"baseline": self.baseline.to_plain(), "excitation": self.excitation.to_plain()}
        return {**parts, "once": self.once}

    @classmethod
    def from_plain(cls, plain: Plain) -> PartsParameters:
        baseline = Baseline.from_plain(plain["baseline"])
        return cls(baseline, Excitation.from_plain(plain["excitation"]), plain["once"])

    def per(self, step: float) -> PartsParameters:
        """The same model, with time counted in units `step` times as long."""
        if step == 1:
            return self
        return PartsParameters(self.baseline.per(step), self.excitation.per(step), self.once)

    def with_baseline(self, baseline: Baseline) -> PartsParameters:
        return replace(self, baseline=baseline)

    def with_excitation(self, excitation: Excitation) -> PartsParameters:
        return replace(self, excitation=excitation)

    def by_source(self) -> dict[str, Floats]:
        return self.excitation.by_source() | {"baseline": self.baseline.rates}

    def structure(self, beats: Beats, binned: bool) -> dict[str, Any]:
        """The core's arguments that stay the same throughout a fit."""
        ages = np.round(self.baseline.ages) if binned else self.baseline.ages
        pairs = self.excitation.senders, self.excitation.targets
        return {"pairs": pairs, "steps": (ages, beats.knots), "once": self.once}

    def values(self, beats: Beats, ties: Floats) -> dict[str, Any]:
        """The core's other arguments."""
        baseline = self.baseline
        return {
            "baseline": (baseline.rates, baseline.by_age(), beats.levels(baseline)),
            "popularity": baseline.prior(ties),
            "excitation": self.excitation.by_scale,
        }
