"""The plain model's learner: EM over identities that are adapted to each subject.

C counts communities, K identities, n the subjects of a batch, and D the coordinates of theta.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import backend
from .._types import Floats, Ints
from ..io.archive import Plain
from ..optimize.squarem import FIRST_REACH, extrapolate
from .adaptation import Adaptation, Identities, bounded_factor
from .learner import Step

# Sequences adapted at once, times K D^2: bounds the memory of a step.
_BLOCK_VALUES = 2_000_000
# Cycles without progress before an approximate objective counts as stalled.
_PATIENCE = 3
_STALLS = {
    "exact": "it stalled, as a step gained far less than it promised",
    "approximate": "it stalled at the accuracy of its integrals; raise n_points to go further",
}


@dataclass(frozen=True)
class Mixture:
    """The state of EM. `reach` is how far SQUAREM may jump from it."""

    identities: Identities
    table: Floats
    reach: float = FIRST_REACH

    def to_plain(self) -> Plain:
        return {**self.identities.to_plain(), "table": self.table, "reach": self.reach}

    def flatten(self) -> Floats:
        """The parameters as a vector in which any extrapolation is valid."""
        factor = self.identities.factor.copy()
        diagonal = np.einsum("kii->ki", factor)
        diagonal[:] = np.log(diagonal)
        log_table = np.log(np.maximum(self.table, 1e-300))
        return np.concatenate([self.identities.mean.ravel(), factor.ravel(), log_table.ravel()])

    def unflatten(self, vector: Floats) -> Mixture:
        """The inverse of `flatten`, for a mixture of this shape."""
        old = self.identities
        mean, factor, table = np.split(vector.copy(), np.cumsum([old.mean.size, old.factor.size]))
        factor, table = factor.reshape(old.factor.shape), table.reshape(self.table.shape)
        diagonal = np.einsum("kii->ki", factor)
        diagonal[:] = np.exp(np.minimum(diagonal, 5))
        factor = old.factor if np.allclose(factor, old.factor, 1e-12, 0) else bounded_factor(factor)
        table = np.exp(table - np.logaddexp.reduce(table, axis=1, keepdims=True))
        return Mixture(Identities(mean.reshape(old.mean.shape), factor), table)


@dataclass(frozen=True)
class EMStep(Step[Mixture]):
    """The E step at `state`, and where the M step leads."""

    updated: Mixture
    # (n, D): each subject's adapted coordinates.
    theta: Floats


class Blocks:
    """Views of some sequences, in blocks that each bring `n_values` numbers for a sequence."""

    def __init__(self, sequences: backend.Sequences, index: Ints, n_values: int) -> None:
        size = max(1024, _BLOCK_VALUES // n_values)
        self.index = index
        self.parts = [slice(at, at + size) for at in range(0, len(index), size)]
        self.views = [sequences.take(index[part]) for part in self.parts]
        self.n_scored = max(1, sum(int((view.stop - view.first).sum()) for view in self.views))


class EStepSums(NamedTuple):
    """The E step: what subjects add up to, each weighted by its chance of each identity."""

    log_likelihood: float
    pairs: Floats  # (C, K): subjects by community and identity
    vector: Floats  # (K, D) and
    matrix: Floats  # (K, D, D): the adaptation's statistics


@dataclass(frozen=True)
class EM:
    """`concentration` is the Dirichlet pseudo-count on the table, or None if the table is fixed.

    `centre` is the theta that identities are drawn towards. A batch above `polish_above` subjects
    only polishes the fit to a smaller one, so there a step that fails is not tried again.
    """

    sequences: backend.Sequences
    adaptation: Adaptation
    centre: Floats
    n_identities: int
    concentration: float | None
    polish_above: float = np.inf

    def batch(self, index: Ints) -> Blocks:
        return Blocks(self.sequences, index, self.n_identities * len(self.centre) ** 2)

    def restore(self, plain: Plain) -> Mixture:
        return Mixture(Identities(plain["mean"], plain["factor"]), plain["table"], plain["reach"])

    def evaluate(self, state: Mixture, batch: Blocks, weights: Floats) -> EMStep:
        """One E step and one M step."""
        sums, likelihood, theta = self.expect(state, batch, weights)
        updated, gain = self._maximise(state, sums)
        objective = sums.log_likelihood + self.adaptation.log_prior(state.identities, self.centre)
        if self.concentration is not None:
            objective += self.concentration * float(np.log(state.table).sum())
        return EMStep(state, sums.log_likelihood, objective, gain, likelihood, updated, theta)

    def expect(
        self, at: Mixture, batch: Blocks, weights: Floats
    ) -> tuple[EStepSums, Floats, Floats]:
        """The sums, and by subject its relative likelihoods and its adapted theta."""
        count, size = at.identities.mean.shape
        total, pairs = 0.0, np.zeros(at.table.shape)
        vector, matrix = np.zeros((count, 1, size)), np.zeros((count, 1, size * size))
        likelihood, theta = np.empty((count, len(batch.index))), np.empty((len(batch.index), size))
        for part, view in zip(batch.parts, batch.views, strict=True):
            adapted = self.adaptation.adapt(at.identities, view)
            best = adapted.log_evidence.max(axis=0)
            relative = likelihood[:, part] = np.exp(np.maximum(adapted.log_evidence - best, -600))
            joint = (at.table.T @ weights[:, part]) * relative
            evidence = joint.sum(axis=0)
            responsibility = (joint / evidence)[:, None]
            total += best.sum() + np.log(evidence).sum()
            pairs += at.table * (weights[:, part] @ (relative / evidence).T)
            vector += responsibility @ adapted.vector
            matrix += responsibility @ adapted.matrix.reshape(count, len(view), -1)
            theta[part] = np.einsum("kn,knd->nd", responsibility[:, 0], adapted.theta)
        sums = EStepSums(float(total), pairs, vector[:, 0], matrix.reshape(count, size, size))
        return sums, likelihood, theta

    def _maximise(self, at: Mixture, sums: EStepSums) -> tuple[Mixture, float]:
        """The new parameters, and the nats that they gain in the expected objective."""
        identities, gain = self.adaptation.update(
            at.identities, self.centre, sums.pairs.sum(axis=0), sums.vector, sums.matrix
        )
        if self.concentration is None:
            return Mixture(identities, at.table), gain
        pairs = sums.pairs + self.concentration
        table = pairs / pairs.sum(axis=1, keepdims=True)
        return Mixture(identities, table), gain + float((pairs * np.log(table / at.table)).sum())

    def improve(self, step: EMStep, batch: Blocks, weights: Floats, tolerance: float) -> EMStep:
        """Accelerated EM steps. Where the adaptation has an objective, that never falls."""
        kind, polishing = self.adaptation.objective, len(batch.index) > self.polish_above
        patient = kind == "approximate" and step.gain > 10 * tolerance and not polishing
        trial, reach = step, step.state.reach
        for _ in range(_PATIENCE if patient else 1):
            trial, reach = self._cycle(trial, reach, batch, weights, tolerance)
            if kind == "none" or trial.objective > step.objective:
                break
        else:
            trial = step
        stalled = kind != "none" and trial.objective - step.objective <= tolerance
        state = replace(trial.state, reach=reach)
        return replace(trial, state=state, stall=_STALLS[kind] if stalled else "")

    def _cycle(
        self, here: EMStep, reach: float, batch: Blocks, weights: Floats, tolerance: float
    ) -> tuple[EMStep, float]:
        """One EM step, and unless that is enough, a jump along it."""
        kind = self.adaptation.objective
        evaluate = partial(self.evaluate, batch=batch, weights=weights)
        step = evaluate(here.updated)
        for _ in range(8 if kind == "exact" else 0):
            if step.objective < here.objective:  # a Newton M step can overshoot
                origin = here.state.flatten()
                step = evaluate(here.state.unflatten(origin + (step.state.flatten() - origin) / 3))
        failed = kind != "none" and step.objective - here.objective <= tolerance
        if step.gain <= tolerance or (failed and len(batch.index) > self.polish_above):
            return step, reach
        return extrapolate(
            here,
            step,
            reach,
            evaluate=evaluate,
            flatten=Mixture.flatten,
            unflatten=here.state.unflatten,
            is_better=lambda new, old: (
                new.objective >= old.objective or (kind == "none" and new.gain < old.gain)
            ),
        )
