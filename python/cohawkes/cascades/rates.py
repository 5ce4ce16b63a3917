"""Intensities and expected counts by source, which are linear in the recursion R."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from .._types import Bools, Floats, Labels
from ..data.events import Events
from .objective import CascadeParameters
from .packing import source_codes

_DENSE_STATES = 1500


class Rates:
    """Times are on the axis of `events.packed`; R has shape (sequences, time scales, sources)."""

    def __init__(
        self, events: Events, sources: Labels | None, at: CascadeParameters, gate: str
    ) -> None:
        self.at, self.gate, self.discrete = at, gate, events.step is not None
        self.end, self.n_sources = events.packed.end, len(at.own)
        self.born = events.packed.times + self.discrete
        self.sequence = np.repeat(np.arange(events.n_sequences), events.lengths)
        self.source = source_codes(events, sources)
        self.height = at.shares * (-np.expm1(-at.decay) if self.discrete else at.decay)
        self.exposure = None
        if events.exposure is not None and sources is not None:
            self.exposure = events.exposure.rows(events, sources)

    def on_grid(self, grid: Floats) -> Floats:
        rates = np.empty((len(self.end), len(grid), self.n_sources))
        first_seen = np.searchsorted(grid, self.born, "left" if self.discrete else "right")
        order = np.argsort(first_seen, kind="stable")
        bounds = np.searchsorted(first_seen[order], np.arange(len(grid) + 1))
        r = np.zeros((len(self.end), len(self.height), self.n_sources))
        for g, time in enumerate(grid):
            rows = order[bounds[g] : bounds[g + 1]]
            r *= np.exp(-self.at.decay * (time - grid[max(g - 1, 0)]))[:, None]
            r += self._recursion(rows, time - self.born[rows])
            baseline, active = self._gates(time)
            rates[:, g] = baseline + self._excited(r, active)
        return rates

    def expected_counts(self, horizon: float) -> Floats:
        r = self._recursion(slice(None), self.end[self.sequence] - self.born)
        counts = np.zeros((len(self.end), self.n_sources))
        knots = np.unique(self.exposure[1]) if self.exposure else np.empty(0)
        # Windows that end after the last change of exposure all face the same future.
        starts = np.minimum(self.end, knots.max(initial=-1e300))
        for start in np.unique(starts):
            chosen = starts == start
            state, changes = r[chosen], knots[(knots > start) & (knots < start + horizon)]
            for time, (opens, closes) in zip(
                [start, *changes], pairwise([0, *(changes - start), horizon]), strict=True
            ):
                with np.errstate(over="ignore", invalid="ignore"):
                    state, added = self._evolve(state, closes - opens, *self._gates(time))
                counts[chosen] += added
        return np.where(np.isnan(counts), np.inf, np.maximum(counts, 0))

    def _recursion(self, rows: slice | np.ndarray, age: Floats) -> Floats:
        cell, size = (
            self.sequence[rows] * self.n_sources + self.source[rows],
            len(self.end) * self.n_sources,
        )
        sums = [np.bincount(cell, np.exp(-decay * age), size) for decay in self.at.decay]
        return np.stack([x.reshape(-1, self.n_sources) for x in sums], axis=1, dtype=float)

    def _gates(self, time: float) -> tuple[Floats, Bools]:
        """The baseline of each source at this time, and whether it is active."""
        if self.exposure is None:
            return self.at.baseline, np.ones(self.n_sources, bool)
        offsets, row_time, size, active = self.exposure
        passed = np.add.reduceat(row_time <= time, offsets[:-1], dtype=int)
        row, begun = offsets[:-1] + passed - 1, passed > 0
        active = active[row] & begun
        return self.at.baseline * size[row] * (active if self.gate == "all" else begun), active

    def _excited(self, r: Floats, active: Bools) -> Floats:
        kernel = self.height @ r
        own = self.at.own * active if self.gate == "all" else self.at.own
        return self.at.spread(kernel) * active + own * kernel

    def _evolve(
        self, r: Floats, length: float, baseline: Floats, active: Bools
    ) -> tuple[Floats, Floats]:
        """The expected R after this length of time, and the expected counts on the way."""
        n, size = len(r), r[0].size
        decay = self.at.decay[:, None]

        def change(state: Floats) -> Floats:
            """Over one bin, or per unit of time; a state is (R, counts, 1)."""
            memory = state[:, :size].reshape(len(state), len(decay), -1)
            rate = state[:, -1:] * baseline + self._excited(memory, active)
            moved = rate[:, None] + (np.expm1(-decay) if self.discrete else -decay) * memory
            return np.hstack([moved.reshape(len(state), -1), rate, 0 * state[:, -1:]])

        state = np.hstack([r.reshape(n, -1), np.zeros((n, self.n_sources)), np.ones((n, 1))])
        identity = np.eye(state.shape[1]) if state.shape[1] <= _DENSE_STATES else None
        if identity is not None and self.discrete:
            state = state @ np.linalg.matrix_power(identity + change(identity), int(length))
        elif identity is not None:
            from scipy.linalg import expm

            state = state @ expm(change(identity) * length)
        elif self.discrete:
            for _ in range(int(length)):
                state += change(state)
        else:  # Taylor series over short steps, which never form the matrix
            offspring = self.at.by_source()
            speed = decay.max() * (
                1 + (offspring["influence"] + offspring["self_excitation"]).max()
            )
            n_steps = int(np.ceil(length * speed / 4))
            for _ in range(n_steps):
                term = state.copy()
                for order in range(1, 40):
                    state += (term := change(term) * (length / n_steps / order))
                    if np.abs(term).sum() <= 1e-15 * state[:, :-1].sum():
                        break
        return state[:, :size].reshape(r.shape), state[:, size:-1]
