"""Who excites whom, and how soon, in the form that covers every cascade model."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._types import Floats, Ints
from ...io.archive import Record
from .baseline import age_basis


class ByScale(NamedTuple):
    """As the core takes an excitation and returns its slopes: the time scales are the last axis."""

    decay: Floats
    same_bin: Floats
    sender: Floats
    receiver: Floats
    own: Floats
    pair: Floats
    # By age step alone; empty without it.
    fertility: Floats


def _no_pairs() -> Ints:
    return np.zeros(0, np.int32)


@dataclass(frozen=True)
class Excitation(Record):
    """On time scale p, an event at u has this many offspring at another source v:

        mix[u, p] * (sender[u] . receiver[v, :, p] + pair[(u, v)])

    The factors are the coarse model, and in a pruned vanilla model the background of the listed
    pairs. Without the part `delays`, `mix` has one row and `receiver` one scale.
    """

    decay: Floats
    mix: Floats
    sender: Floats
    receiver: Floats
    # The diagonal; if `own_adds`, what it has beyond the factors' product.
    own: Floats
    own_adds: bool = False
    senders: Ints = field(default_factory=_no_pairs)
    targets: Ints = field(default_factory=_no_pairs)
    pair: Floats = field(default_factory=lambda: np.zeros(0))
    # Whether, in bins, offspring may fall in their parent's own.
    same_bin: bool = False
    # The log of a factor of an event's offspring, at the knots of the baseline's age; 0 on average.
    fertility: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def none(cls, n_sources: int, decay: Floats) -> Excitation:
        mix = np.full((1, len(decay)), 1 / len(decay))
        factors = np.zeros((n_sources, 0)), np.zeros((n_sources, 0, 1))
        return cls(decay, mix, *factors, np.zeros(n_sources))

    @property
    def rank(self) -> int:
        return int(self.sender.shape[1])

    @property
    def has_delays(self) -> bool:
        return len(self.mix) > 1

    @property
    def has_influence(self) -> bool:
        return bool(self.rank or len(self.pair))

    def per(self, step: float) -> Excitation:
        """The same, with time counted in units `step` times as long."""
        return replace(self, decay=self.decay * step)

    @cached_property
    def by_scale(self) -> ByScale:
        """The time must be in the kernels' unit."""
        mix = np.broadcast_to(self.mix, (len(self.own), len(self.decay)))
        sender = self.sender[:, :, None] * mix[:, None]
        receiver = np.broadcast_to(self.receiver, sender.shape)
        own = self.own[:, None] * mix
        if not self.own_adds:
            own = own - np.einsum("vrp,vrp->vp", sender, receiver)
        pair = self.pair[:, None] * mix[self.senders]
        return ByScale(self.decay, self._same_bin()[0], sender, receiver, own, pair, self.by_age())

    def by_age(self) -> Floats:
        size = len(self.fertility)
        return np.exp(age_basis(size) @ self.fertility) if size else self.fertility

    def pull_back(self, by: ByScale) -> dict[str, Floats]:
        """Slopes in `by_scale`, as slopes in the fields; that in the decay is in its log."""
        whole, sender, receiver = self.by_scale, by.sender, by.receiver
        if not self.own_adds:
            sender = sender - by.own[:, None] * whole.receiver
            receiver = receiver - by.own[:, None] * whole.sender
        mix = np.broadcast_to(self.mix, by.own.shape)
        by_mix = np.einsum("urp,ur->up", sender, self.sender) + by.own * self.own[:, None]
        by_mix += self._by_sender(by.pair * self.pair[:, None])
        size = len(self.fertility)
        return {
            "fertility": (by.fertility * whole.fertility) @ age_basis(size)
            if size
            else self.fertility,
            "decay": self.decay * (by.decay + by.same_bin * self._same_bin()[1]),
            "mix": by_mix if self.has_delays else by_mix.sum(axis=0, keepdims=True),
            "sender": np.einsum("urp,up->ur", sender, mix),
            "receiver": receiver if self.receiver.shape[2] > 1 else receiver.sum(2, keepdims=True),
            "own": np.einsum("vp,vp->v", by.own, mix),
            "pair": np.einsum("jp,jp->j", by.pair, mix[self.senders]),
        }

    def information(self, by: ByScale) -> dict[str, Floats]:
        """The same for the diagonal of the information, roughly."""
        roots = ByScale(*map(np.sqrt, by))
        found = {
            name: root**2 for name, root in replace(self, own_adds=True).pull_back(roots).items()
        }
        by_mix = (
            np.einsum("urp,ur->up", by.sender, self.sender**2) + by.own * self.own[:, None] ** 2
        )
        by_mix += self._by_sender(by.pair * self.pair[:, None] ** 2)
        if not self.has_delays:
            by_mix = np.maximum(by_mix.sum(axis=0), by.decay / np.maximum(self.mix, 1e-9) ** 2)
        return found | {"decay": 0.3 * by.decay + 1, "mix": by_mix}

    def offspring(self) -> Floats:
        """(sources, scales): an event's offspring in all sources."""
        whole = self.by_scale
        sent = np.einsum("urp,rp->up", whole.sender, whole.receiver.sum(axis=0))
        return np.maximum(sent + whole.own + self._by_sender(whole.pair), 0)

    def shares(self, counts: Floats) -> Floats:
        """The share of the offspring on each time scale, if the sources have these counts."""
        total = counts @ self.offspring() + 1e-200 * self.mix.mean(axis=0)
        return np.asarray(total / total.sum())

    def spread(self, rows: Floats) -> tuple[Floats, Floats]:
        """(n, scales, sources) events' offspring by target: those gated as cross, and as own."""
        whole = self.by_scale
        sent = np.einsum("npu,urp->nrp", rows, whole.sender)
        cross = np.einsum("nrp,vrp->nv", sent, whole.receiver)
        if len(self.pair):
            cross += (rows * self.mix.T).sum(axis=1) @ self._pair_matrix
        return cross, np.einsum("npv,vp->nv", rows, whole.own)

    def by_source(self) -> dict[str, Floats]:
        whole, size = self.by_scale, len(self.own)
        diagonal = np.einsum("vrp,vrp->v", whole.sender, whole.receiver)
        pairs = whole.pair.sum(axis=1)
        sent = np.einsum("urp,rp->u", whole.sender, whole.receiver.sum(axis=0))
        received = np.einsum("rp,vrp->v", whole.sender.sum(axis=0), whole.receiver)
        return {
            "influence": np.maximum(sent - diagonal, 0) + np.bincount(self.senders, pairs, size),
            "reception": np.maximum(received - diagonal, 0)
            + np.bincount(self.targets, pairs, size),
            "self_excitation": self.own * self.mix.sum(axis=1) + self.own_adds * diagonal,
        }

    def matrix(self, index: Ints | None = None) -> Floats:
        """The total over the time scales; with `index`, among those sources alone."""
        whole, size = self.by_scale, len(self.own)
        index = np.arange(size) if index is None else index
        sender, receiver = (
            x[index].reshape(len(index), -1) for x in (whole.sender, whole.receiver)
        )
        matrix, place = sender @ receiver.T, np.full(size, -1)
        place[index] = np.arange(len(index))
        rows, columns = place[self.senders], place[self.targets]
        inside = (rows >= 0) & (columns >= 0)
        matrix[rows[inside], columns[inside]] += whole.pair[inside].sum(axis=1)
        np.fill_diagonal(matrix, self.by_source()["self_excitation"][index])
        return matrix

    def spectral_radius(self) -> float:
        size = len(self.own)
        if size <= (1000 if len(self.pair) else 200):
            return float(np.abs(np.linalg.eigvals(self.matrix())).max())
        # Power iteration; adding the identity keeps it from cycling.
        vector, radius = np.full(size, 1 / size), -1.0
        for _ in range(2000):
            vector += sum(self.spread(np.tile(vector, (1, len(self.decay), 1))))[0]  # type: ignore[index]
            previous, radius = radius, float(vector.sum() - 1)
            vector /= 1 + radius
            if abs(radius - previous) < 1e-10 * (1 + radius):
                break
        return radius

    def normalised(self) -> Excitation:
        """Only products are identified: rows of `mix` sum to 1, and so do the receivers."""
        size = self.mix.sum(axis=1)
        mix = np.where(size[:, None] > 0, self.mix, self.mix.mean(axis=0) + 1e-9)
        size, totals = np.broadcast_to(size, self.own.shape), self.receiver.sum(axis=0).mean(axis=1)
        sender = self.sender * size[:, None] * totals
        order = np.argsort(-sender.sum(axis=0), kind="stable")
        return replace(
            self,
            mix=mix / mix.sum(axis=1, keepdims=True),
            sender=sender[:, order],
            receiver=(self.receiver / np.where(totals > 0, totals, 1)[:, None])[:, order],
            own=self.own * size,
            pair=self.pair * size[self.senders],
        )

    def take_scales(self, index: Ints) -> Excitation:
        receiver = self.receiver[:, :, index] if self.receiver.shape[2] > 1 else self.receiver
        return replace(self, decay=self.decay[index], mix=self.mix[:, index], receiver=receiver)

    def with_scales(self, decays: Floats, share: float) -> Excitation:
        """With more time scales, on each of which every pair has this share of its offspring."""
        mix = np.c_[self.mix, np.full((len(self.mix), len(decays)), share)]
        receiver = self.receiver
        if receiver.shape[2] > 1:
            pooled = receiver.mean(axis=2, keepdims=True)
            receiver = np.concatenate([receiver, pooled.repeat(len(decays), axis=2)], axis=2)
        return replace(self, decay=np.r_[self.decay, decays], mix=mix, receiver=receiver)

    def with_delays(self) -> Excitation:
        """The same, with each sender's shares of the scales set free."""
        return replace(self, mix=np.broadcast_to(self.mix, (len(self.own), len(self.decay))).copy())

    def with_factors(self, sender: Floats, receiver: Floats) -> Excitation:
        """With one more column of the factors; `receiver` is the same on every scale."""
        column = np.broadcast_to(
            receiver[:, None, None], (len(receiver), 1, self.receiver.shape[2])
        )
        wider = np.concatenate([self.receiver, column], axis=1)
        return replace(self, sender=np.c_[self.sender, sender], receiver=wider)

    def without_factors(self) -> Excitation:
        return replace(self, sender=self.sender[:, :0], receiver=self.receiver[:, :0])

    def with_pairs(self, senders: Ints, targets: Ints, pair: Floats) -> Excitation:
        order = np.lexsort((targets, senders))
        ends = (end[order].astype(np.int32) for end in (senders, targets))
        return replace(self, senders=next(ends), targets=next(ends), pair=pair[order])

    def without_influence(self) -> Excitation:
        return self.without_factors().with_pairs(_no_pairs(), _no_pairs(), np.zeros(0))

    def _same_bin(self) -> tuple[Floats, Floats]:
        """The share in the bin of a parent that is anywhere in it, and its slope in the decay."""
        decay = self.decay
        if not self.same_bin:
            return 0 * decay, 0 * decay
        later = -np.expm1(-decay) / decay
        return np.maximum(1 - later, 0), (later - np.exp(-decay)) / decay

    def _by_sender(self, by_pair: Floats) -> Floats:
        return np.stack([np.bincount(self.senders, x, len(self.own)) for x in by_pair.T], axis=1)

    @cached_property
    def _pair_matrix(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.pair, (self.senders, self.targets)), (len(self.own),) * 2)
