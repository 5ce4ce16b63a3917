"""Exact expected counts, for a model whose mean follows a linear equation with steady terms."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from .._types import Bools, Floats, Ints
from .parts.parameters import PartsParameters

DENSE_STATES = 1500


def is_linear(at: PartsParameters, binned: bool) -> bool:
    steady = set(at.baseline.parts) <= {"popularity"}
    return steady and not at.once and not (binned and at.excitation.same_bin)


class Expectation:
    """On the kernels' axis. A state is (R by scale and source, counts by source, popularity)."""

    def __init__(
        self,
        at: PartsParameters,
        gate: str,
        binned: bool,
        exposure: tuple[Ints, Floats, Floats, Bools] | None,
    ) -> None:
        self.excitation, self.gate, self.binned, self.exposure = (
            at.excitation,
            gate,
            binned,
            exposure,
        )
        self.rates = at.baseline.rates * at.baseline.level
        self.n_sources, decay = len(self.rates), at.excitation.decay
        self.size = self.n_sources * len(decay)
        # The share of the pending offspring that is born in a bin, or per unit of time.
        self.release = (-np.expm1(-decay) if binned else decay)[:, None]
        self.knots = np.unique(exposure[1]) if exposure else np.empty(0)
        self._propagators: dict[tuple[float, int], Floats] = {}

    def counts(self, summaries: Floats, ends: Floats, edges: Floats, by_sequence: bool) -> Floats:
        """(N or 1, periods, sources), from the core's summaries at the windows' ends."""
        size, blank = self.size, np.zeros((len(ends), self.n_sources))
        states = np.hstack(
            [summaries[:, 3 : 3 + size], blank, summaries[:, 1:2] / summaries[:, 2:3]]
        )
        counts = np.zeros((len(ends) if by_sequence else 1, len(edges), self.n_sources))
        # Windows that end after the last change of exposure all face the same future.
        starts = np.minimum(ends, self.knots.max(initial=-1e300))
        for start in np.unique(starts):
            chosen = starts == start
            state = states[chosen] if by_sequence else states[chosen].sum(axis=0, keepdims=True)
            for period, (opens, closes) in enumerate(pairwise([0, *edges])):
                changes = self.knots[(self.knots > start + opens) & (self.knots < start + closes)]
                times, waits = [start + opens, *changes], [opens, *(changes - start), closes]
                for time, (begun, ended) in zip(times, pairwise(waits), strict=True):
                    with np.errstate(over="ignore", invalid="ignore"):
                        state = self._evolve(state, ended - begun, time)
                counts[chosen if by_sequence else slice(None), period] += state[:, size:-1]
                state[:, size:-1] = 0
        return np.where(np.isnan(counts), np.inf, np.maximum(counts, 0))

    def _gates(self, time: float) -> tuple[Floats, Bools]:
        """The baseline of each source at this time, and whether it is active."""
        if self.exposure is None:
            return self.rates, np.ones(self.n_sources, bool)
        offsets, row_time, size, active = self.exposure
        passed = np.add.reduceat(row_time <= time, offsets[:-1], dtype=int)
        row, begun = offsets[:-1] + passed - 1, passed > 0
        active = active[row] & begun
        return self.rates * size[row] * (active if self.gate == "all" else begun), active

    def _change(self, state: Floats, baseline: Floats, active: Bools) -> Floats:
        """Over one bin, or per unit of time."""
        born = self.release * state[:, : self.size].reshape(len(state), -1, self.n_sources)
        cross, own = self.excitation.spread(born)
        rate = state[:, -1:] * baseline + cross * active + own * (active | (self.gate == "cross"))
        return np.hstack([(rate[:, None] - born).reshape(len(state), -1), rate, 0 * state[:, -1:]])

    def _evolve(self, state: Floats, length: float, time: float) -> Floats:
        if state.shape[1] <= DENSE_STATES:
            return state @ self._propagator(length, time)
        gates = self._gates(time)
        if self.binned:
            for _ in range(int(length)):
                state = state + self._change(state, *gates)
            return state
        # Taylor series over short steps, which never form the matrix.
        speed = self.release.max() * (1 + self.excitation.offspring().sum(axis=1).max())
        n_steps = int(np.ceil(length * speed / 4))
        for _ in range(n_steps):
            term = state
            for order in range(1, 40):
                state = state + (term := self._change(term, *gates) * (length / n_steps / order))
                if np.abs(term).sum() <= 1e-15 * state[:, :-1].sum():
                    break
        return state

    def _propagator(self, length: float, time: float) -> Floats:
        """Periods are mostly of one length, so the last few matrices are kept."""
        from scipy.linalg import expm

        key = float(f"{length:.11g}"), int(np.searchsorted(self.knots, time, "right"))
        if (found := self._propagators.get(key)) is None:
            identity = np.eye(self.size + self.n_sources + 1)
            change = self._change(identity, *self._gates(time))
            found = (
                np.linalg.matrix_power(identity + change, int(length))
                if self.binned
                else expm(change * length)
            )
            self._propagators = dict([*self._propagators.items(), (key, found)][-4:])
        return found
