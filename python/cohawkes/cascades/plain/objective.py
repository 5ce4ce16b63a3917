"""The penalised cascade log-likelihood, as a function of one vector with simple bounds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ... import backend
from ..._types import Bools, Floats, Ints
from ...intensity.scales import Scales
from ...io.archive import Record


@dataclass(frozen=True)
class PlainParameters(Record):
    """excitation[u, v] = sender[u] . receiver[v] + own[u] [u = v]; the kernel mixes the decays.

    Without a receiver, `sender` is the vanilla matrix with its diagonal moved to `own`.
    """

    baseline: Floats
    sender: Floats
    receiver: Floats | None
    own: Floats
    decay: Floats
    shares: Floats

    @property
    def factors(self) -> tuple[Floats, Floats, Floats | None, Floats]:
        return self.baseline, self.sender, self.receiver, self.own

    @property
    def overlap(self) -> Floats:
        """The part of the diagonal that comes from sender and receiver."""
        if self.receiver is None:
            return np.zeros(len(self.own))
        return np.einsum("vr,vr->v", self.sender, self.receiver)

    def spread(self, rows: Floats) -> Floats:
        """rows @ excitation without `own`, never forming the matrix."""
        return rows @ self.sender if self.receiver is None else rows @ self.sender @ self.receiver.T

    def matrix(self) -> Floats:
        matrix = self.sender.copy() if self.receiver is None else self.sender @ self.receiver.T
        np.fill_diagonal(matrix, np.maximum(self.overlap + self.own, 0))
        return matrix

    def by_source(self) -> dict[str, Floats]:
        overlap, ones = self.overlap, np.ones(len(self.own))
        sent = self.sender @ (ones if self.receiver is None else ones @ self.receiver)
        return {
            "influence": np.maximum(sent - overlap, 0),
            "reception": np.maximum(self.spread(ones) - overlap, 0),
            "self_excitation": np.maximum(overlap + self.own, 0),
            "baseline": self.baseline,
        }

    def take(self, index: Ints) -> PlainParameters:
        """These sources alone, in this order."""
        if self.receiver is None:
            sender, receiver = self.sender[np.ix_(index, index)], None
        else:
            sender, receiver = self.sender[index], self.receiver[index]
        return PlainParameters(
            self.baseline[index], sender, receiver, self.own[index], self.decay, self.shares
        )

    def per(self, step: float) -> PlainParameters:
        """The same model, with time counted in units `step` times as long."""
        return replace(self, baseline=self.baseline * step, decay=self.decay * step)


@dataclass
class PlainObjective:
    """The vector is (baseline, sender, receiver, diagonal, log decays, log shares).

    Under gate "all" the diagonal is the whole of it, so that `own` may be negative; under "cross"
    it is `own`. `decay` holds fixed decays, or is None.
    """

    cascades: backend.Cascades
    scales: Scales
    gate: str
    discrete: bool
    decay: Floats | None
    n_timescales: int
    l1: float
    l2: float
    _fixed_likelihood: backend.CascadeLikelihood | None = None
    _informed_sources: tuple[Bools, Bools, Bools] | None = None

    @property
    def n_kernel(self) -> int:
        """How many of the vector's last entries describe the kernel."""
        return self.n_timescales * (1 + (self.decay is None)) - 1

    @cached_property
    def least_baseline(self) -> float:
        """Not quite 0, so that no event, in these data or in later ones, is impossible."""
        return 1e-9 * self.scales.n_scored / max(float(self.cascades.exposure.sum()), 1e-300)

    @property
    def decay_limits(self) -> tuple[float, float]:
        slow, fast = self.scales.decay_limits
        return slow, 20.0 if self.discrete else fast

    def likelihood(self, at: PlainParameters, *, slopes: bool = False) -> backend.CascadeLikelihood:
        if self.n_kernel:
            return backend.CascadeLikelihood(
                self.cascades, at.decay, at.shares, kernel_gradient=slopes
            )
        if self._fixed_likelihood is None:
            self._fixed_likelihood = backend.CascadeLikelihood(self.cascades, at.decay)
        return self._fixed_likelihood

    def kernel_vector(self, at: PlainParameters) -> Floats:
        logits = np.log(at.shares[1:] / at.shares[0])
        return np.concatenate([np.log(at.decay), logits]) if self.decay is None else logits

    def with_kernel(self, at: PlainParameters, vector: Floats) -> PlainParameters:
        if not self.n_kernel:
            return at
        count = self.n_timescales if self.decay is None else 0
        shares = np.exp(np.concatenate([[0], vector[count:]]))
        return replace(
            at, decay=np.exp(vector[:count]) if count else at.decay, shares=shares / shares.sum()
        )

    def kernel_limits(self) -> tuple[Floats, Floats]:
        repeats = [self.n_timescales if self.decay is None else 0, self.n_timescales - 1]
        slow, fast = np.log(self.decay_limits)
        return np.repeat([slow, -25.0], repeats), np.repeat([fast, 25.0], repeats)

    def flatten(self, at: PlainParameters) -> Floats:
        diagonal = np.maximum(at.own + at.overlap, 0) if self.gate == "all" else at.own
        return _join(at.baseline, at.sender, at.receiver, diagonal, self.kernel_vector(at))

    def unflatten(self, x: Floats, like: PlainParameters) -> PlainParameters:
        m, size = len(like.own), like.sender.size
        sender, receiver = x[m : m + size].reshape(m, -1), None
        if like.receiver is not None:
            receiver = x[m + size : m + 2 * size].reshape(m, -1)
        end = len(x) - self.n_kernel
        at = PlainParameters(
            x[:m], sender, receiver, x[end - m : end].copy(), like.decay, like.shares
        )
        if self.gate == "all":
            at.own[:] -= at.overlap
        return self.with_kernel(at, x[end:])

    def limits(self, like: PlainParameters) -> tuple[Floats, Floats]:
        m, size = len(like.own), len(self.flatten(like))
        lower, upper = np.zeros(size), np.full(size, np.inf)
        lower[:m] = self.least_baseline
        lower[size - self.n_kernel :], upper[size - self.n_kernel :] = self.kernel_limits()
        if like.receiver is not None:
            # The factors need ceilings, as `own` must cancel their product without losing digits.
            sends, receives, own = self._informed(like)
            factors = np.r_[sends * max(1e4, self.scales.n_scored), receives * 1e3]
            upper[m : size - self.n_kernel] = _join(
                factors.repeat(like.sender.shape[1]), np.where(own, np.inf, 0)
            )
        return lower, upper

    def _informed(self, like: PlainParameters) -> tuple[Bools, Bools, Bools]:
        """By source: could its sender, its receiver and its diagonal have yielded any offspring?

        The others stay at 0, or rounding errors would pass for their slopes.
        """
        if self._informed_sources is None:
            counts = self.cascades.counts
            even = np.ones((len(counts), 1))
            probe = (even[:, 0], even, (counts > 0)[:, None] * even, even[:, 0])
            _, sent, received, own = self.likelihood(like).compensator(probe)[1]
            assert received is not None
            twice = own if self.gate == "all" else 0
            noise = 1e-12 * (1 + counts)
            self._informed_sources = (
                sent[:, 0] - twice * (counts > 0) > noise * len(counts),
                (received[:, 0] - twice > 1e-13 * counts.sum()) & (counts > 0),
                (own > noise) & (counts > 0),
            )
        return self._informed_sources

    def evaluate(
        self, at: PlainParameters, likelihood: backend.CascadeLikelihood | None = None
    ) -> tuple[float, Floats]:
        """The value, and the gradient in the flat vector."""
        likelihood = likelihood or self.likelihood(at, slopes=True)
        value, (baseline, sender, receiver, own), decay, shares = likelihood.gradient(at.factors)
        if self.l1 or self.l2:
            value -= self.penalty(at)
            own -= self.l1 + self.l2 * (at.overlap + at.own)
            if receiver is None or at.receiver is None:
                sender -= self.l1 + self.l2 * at.sender
            else:
                for slope, this, other in (
                    (sender, at.sender, at.receiver),
                    (receiver, at.receiver, at.sender),
                ):
                    slope -= self.l1 * other.sum(axis=0)
                    slope -= self.l2 * (this @ (other.T @ other) + at.own[:, None] * other)
        if self.gate == "all" and receiver is not None and at.receiver is not None:
            sender -= own[:, None] * at.receiver
            receiver -= own[:, None] * at.sender
        kernel: list[Any] = []
        if decay is not None and shares is not None:
            kernel = [at.decay * decay] if self.decay is None else []
            kernel.append((at.shares * (shares - at.shares @ shares))[1:])
        return value, _join(baseline, sender, receiver, own, *kernel)

    def penalty(self, at: PlainParameters) -> float:
        """L1 and L2 on the entries of the excitation matrix."""
        if not (self.l1 or self.l2):
            return 0.0
        total = at.spread(np.ones(len(at.own))).sum() + at.own.sum()
        squares = np.square(at.sender).sum()
        if at.receiver is not None:
            squares = ((at.sender.T @ at.sender) * (at.receiver.T @ at.receiver)).sum()
        return float(self.l1 * total + self.l2 / 2 * (squares + at.own @ (at.own + 2 * at.overlap)))

    def curvature(self, at: PlainParameters, gradient: Floats) -> Floats:
        """A positive stand-in for minus the Hessian's diagonal: the scale of each variable."""
        baseline, sender, receiver, own = self.likelihood(at).curvature(at.factors)
        if self.l2 and receiver is not None and at.receiver is not None:
            sender += self.l2 * np.square(at.receiver).sum(axis=0)
            receiver += self.l2 * np.square(at.sender).sum(axis=0)
        found = _join(baseline, sender, receiver, own + self.l2, self.kernel_curvature())
        # Where no event gives curvature, a unit step is one that changes the value by a nat.
        return np.where(
            found > 1e-6 * gradient**2, found, np.where(gradient != 0, gradient**2, 1.0)
        )

    def kernel_curvature(self) -> Floats:
        return np.full(self.n_kernel, 0.05 * self.scales.n_scored)


def _join(*parts: Floats | None) -> Floats:
    return np.concatenate([part.ravel() for part in parts if part is not None])
