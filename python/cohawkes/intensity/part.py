"""What a part of the intensity must say about itself, and the intensity that parts make up."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd

from .. import backend
from .._types import Bools, Floats, Ints
from ..io.archive import Record
from .rhythm import Rhythm
from .stream import Stream

# The arguments of `backend.Intensity`, as the parts fill them in.
Arguments = dict[str, Any]
# The result of `SequencePredictor.gradient`, without the catch-all component.
Slopes = dict[str, Any]

# One more component catches the odd subject, such as a bot, so that no identity bends to it: a
# Poisson process that may stop at any event, with a rate of which next to nothing is known.
_ODD_SHARE, _ODD_RATE, _ODD_SPREAD, _ODD_HASTE = 1e-9, 1e7, 10.0, 100.0


@dataclass(frozen=True)
class Part(Record, ABC):
    """Parameters in logs, or another scale without bounds, under a Gaussian prior at `centre`."""

    logs: Floats
    centre: Floats

    # Its key in an intensity and in a saved file.
    key: ClassVar[str]
    # The name by which `parts` asks for it, if it is optional.
    name: ClassVar[str | None] = None
    # Along the last axis of `logs`: which are the logs of amounts, with 0 for no effect.
    amounts: ClassVar[Any] = False
    # Whether naming it in `parts` keeps it whatever it gains.
    required: ClassVar[bool] = True
    # Whether it can mimic other parts, so that it is tried only once they have had their turn.
    flexible: ClassVar[bool] = False
    # The axis of `logs` that runs over the identities, unless they all share the part.
    identity_axis: ClassVar[int | None] = 0

    @classmethod
    def obstacle(cls, stream: Stream) -> str | None:
        """Why such data cannot have this part, if they cannot."""
        return None

    @classmethod
    def additions(cls, model: Intensity, stream: Stream) -> list[Intensity]:
        """Ways to add it, or more of it, each of which changes the model little."""
        return []

    def removals(self, model: Intensity) -> list[Intensity]:
        """Ways to do with less of it."""
        return [model.without(self)] if self.name else []

    def counts_as_kept(self) -> bool:
        """Whether `parts_` lists it."""
        return self.name is not None

    @abstractmethod
    def precision(self) -> Floats:
        """Of the prior, over the flattened logs."""

    def free(self) -> Bools:
        """Which of the logs a fit may move."""
        return np.ones(self.logs.shape, bool)

    def newest_shape(self) -> Bools:
        """Which logs only shape its newest amount, where it has one for each of several terms."""
        shape = np.zeros(self.logs.shape, bool)
        if self.logs.ndim == 3:
            shape[:, -1] = np.logical_not(self.amounts)
        return shape

    @abstractmethod
    def supply(self, core: Arguments, stream: Stream) -> None:
        """Put its values among the core's arguments."""

    @abstractmethod
    def slopes(self, found: Slopes, stream: Stream) -> Floats:
        """(rows, *logs.shape): rows that sum to the gradient in the logs."""

    def information(self, found: Slopes, stream: Stream) -> Floats | float:
        """Fisher information that the scatter of the rows does not show."""
        return 0.0

    def table(self, model: Intensity, unit: str) -> pd.DataFrame | None:
        """What it found, in plain words, with a plot's x axis as the index."""
        return None

    def reordered(self, order: Ints) -> Self:
        """With these identities, in this order."""
        if (axis := self.identity_axis) is None:
            return self
        return replace(self, logs=self.logs.take(order, axis), centre=self.centre.take(order, axis))

    def pooled(self) -> Self:
        """With no differences among the subjects of an identity."""
        return self

    def moved(self, logs: Floats) -> Self:
        return replace(self, logs=logs)


P = TypeVar("P", bound=Part)


@dataclass(frozen=True)
class Intensity:
    """K identities' intensities. `odd_rate` is the log's mean rate, if odd subjects are caught."""

    parts: dict[str, Part]
    odd_rate: float | None = None

    def __getitem__(self, kind: type[P]) -> P:
        part = self.parts[kind.key]
        assert isinstance(part, kind)
        return part

    def get(self, kind: type[P]) -> P | None:
        part = self.parts.get(kind.key)
        return part if isinstance(part, kind) else None

    def __contains__(self, kind: type[Part]) -> bool:
        return kind.key in self.parts

    @property
    def n_identities(self) -> int:
        return len(self.parts["baseline"].logs)

    def names(self) -> set[str]:
        """Of the optional parts that it has."""
        return {str(part.name) for part in self.parts.values() if part.counts_as_kept()}

    def with_(self, *parts: Part) -> Intensity:
        return replace(self, parts=self.parts | {part.key: part for part in parts})

    def reordered(self, order: Ints) -> Intensity:
        """With these identities, in this order."""
        return self.with_(*(part.reordered(order) for part in self.parts.values()))

    def without(self, part: Part) -> Intensity:
        return replace(
            self, parts={key: other for key, other in self.parts.items() if key != part.key}
        )

    def predictor(
        self,
        stream: Stream,
        prior: Floats,
        memory: Floats | None = None,
        mail: backend.SequencePredictor | None = None,
        *,
        arguments: Arguments | None = None,
    ) -> backend.SequencePredictor:
        """`prior` is (N or 1, K): the identities' weights."""
        core = dict(arguments or self.arguments(stream))
        if self.odd_rate is not None:
            odd = _ODD_SHARE * (np.ones(len(prior)) if stream.suspects is None else stream.suspects)
            prior = np.c_[np.broadcast_to(prior, (len(odd), prior.shape[1])), odd]
        with np.errstate(divide="ignore"):
            log_prior = np.log(prior)
        log_scale = core.pop("log_scale", None)
        received = stream.received if core.get("n_received") else None
        return backend.SequencePredictor(
            backend.Intensity(**core),
            stream.own,
            log_prior,
            received=received,
            log_scale=log_scale,
            memory=memory,
            mail=mail,
        )

    def rhythm(self, stream: Stream) -> Rhythm | None:
        cycle, calendar = "cycle" in self.parts, "calendar" in self.parts
        return Rhythm.of(stream, cycle=cycle, calendar=calendar) if cycle or calendar else None

    def arguments(self, stream: Stream) -> Arguments:
        core: Arguments = {"rhythm": self.rhythm(stream), "log_pace": 0.0}
        for part in self.parts.values():
            part.supply(core, stream)
        rhythm, log_pace = core.pop("rhythm"), core.pop("log_pace")
        if rhythm is not None:
            core |= rhythm.curves(log_pace, own="own_weight" in core)
        if self.odd_rate is None:
            return core
        core["leaves"], core["catch_all"] = "leaving" in core, True
        core.setdefault("leaving", np.zeros((self.n_identities, 3)))
        odd = {
            "baseline": [_ODD_RATE * self.odd_rate, _ODD_SPREAD],
            "leaving": [1, 1, 0],
            "drift": 0,
            "ages": [0, 1],
            "columns": [0, 1, 0],
        }
        for name in odd.keys() & core.keys():
            core[name] = np.concatenate([core[name], core[name][:1]])
            core[name][-1] = odd[name]
        if stream.suspects is None:  # outside a fit it has the identities' kernel, speeded up
            own = core["columns"][:, : core["columns"].shape[1] - core.get("n_received", 0)]
            own[-1] = np.exp(np.log(own[:-1] + 1e-300).mean(axis=0))
            own[-1, :, 1:] = np.c_[_ODD_HASTE * own[-1, :, 1], np.ones(own.shape[1])]
        return core


def identity_precision(shape: tuple[int, ...], between: Any, together: Any) -> Floats:
    """For logs by identity on the first axis, with a standard deviation on the last.

    Identities differ from their mean by about `between`, and that from the centre by `together`.
    """
    count = shape[0]
    mean = np.full((count, count), 1 / count)
    between, together = (
        np.diag(np.broadcast_to(np.power(x, -2.0), shape[1:]).ravel()) for x in (between, together)
    )
    return np.kron(np.eye(count) - mean, between) + np.kron(mean, together) / count


def by_identity(name: str, values: Floats, index: pd.Index) -> pd.DataFrame:
    """(K, len(index)) values as a table with a column for each identity."""
    names = [name] if len(values) == 1 else [f"{name}, identity {k}" for k in range(len(values))]
    return pd.DataFrame(values.T, index, names)
