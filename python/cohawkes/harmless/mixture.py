"""One EM step of the mixture: responsibilities, then identities and the coupling table.

C counts communities, K identities and N sequences. A subject's identity has the prior
`weights[:, i] @ table`, where the weights come from the graph.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import backend
from .._types import Floats, Ints
from .adaptation import Adaptation, Identities, bounded_factor

# Sequences adapted at once, times K D^2: bounds the memory of a step.
_BLOCK_VALUES = 2_000_000


@dataclass(frozen=True)
class Mixture:
    identities: Identities
    table: Floats

    def flatten(self) -> Floats:
        """The parameters as a vector in which any extrapolation is valid."""
        factor = self.identities.factor.copy()
        diagonal = np.einsum("kii->ki", factor)
        diagonal[:] = np.log(diagonal)
        log_table = np.log(np.maximum(self.table, 1e-300))
        return np.concatenate([self.identities.mean.ravel(), factor.ravel(), log_table.ravel()])

    def like(self, vector: Floats) -> Mixture:
        """The inverse of `flatten`, for a mixture of this shape."""
        old = self.identities
        mean, factor, table = np.split(
            vector.copy(), [old.mean.size, old.mean.size + old.factor.size]
        )
        factor = factor.reshape(old.factor.shape)
        diagonal = np.einsum("kii->ki", factor)
        diagonal[:] = np.exp(np.minimum(diagonal, 5))
        factor = old.factor if np.allclose(factor, old.factor, 1e-12, 0) else bounded_factor(factor)
        table = softmax(table.reshape(self.table.shape), axis=1)[0]
        return Mixture(Identities(mean.reshape(old.mean.shape), factor), table)


class Step(NamedTuple):
    """The E step at `mixture`, and where the M step leads."""

    mixture: Mixture
    log_likelihood: float
    objective: float
    updated: Mixture
    gain: float
    likelihood: Floats  # (K, N), relative to each sequence's best identity
    theta: Floats  # (N, D), each subject's adapted coordinates


class Batch:
    """Views of some sequences, in blocks."""

    def __init__(self, sequences: backend.Sequences, index: Ints, shape: tuple[int, ...]) -> None:
        self.index = index
        size = max(1024, _BLOCK_VALUES // int(np.prod(shape)))
        self.parts = [slice(at, at + size) for at in range(0, len(index), size)]
        self.blocks = [sequences.take(index[part]) for part in self.parts]
        self.n_scored = max(1, sum(int((block.stop - block.first).sum()) for block in self.blocks))


@dataclass(frozen=True)
class MixtureEM:
    """`concentration` is the Dirichlet pseudo-count on the table, or None if the table is fixed."""

    adaptation: Adaptation
    centre: Floats
    concentration: float | None

    def step(self, mixture: Mixture, batch: Batch, weights: Floats) -> Step:
        identities, table = mixture.identities, mixture.table
        n_identities, size = identities.mean.shape
        vector, matrix = np.zeros((n_identities, 1, size)), np.zeros((n_identities, 1, size * size))
        pairs, total = np.zeros(table.shape), 0.0
        likelihood = np.empty((n_identities, len(batch.index)))
        theta = np.empty((len(batch.index), size))
        for part, block in zip(batch.parts, batch.blocks, strict=True):
            adapted = self.adaptation.adapt(identities, block)
            best = adapted.log_evidence.max(axis=0)
            relative = likelihood[:, part] = np.exp(np.maximum(adapted.log_evidence - best, -600))
            joint = (table.T @ weights[:, part]) * relative
            evidence = joint.sum(axis=0)
            responsibility = (joint / evidence)[:, None]
            total += best.sum() + np.log(evidence).sum()
            pairs += table * (weights[:, part] @ (relative / evidence).T)
            vector += responsibility @ adapted.vector
            matrix += responsibility @ adapted.matrix.reshape(n_identities, len(block), -1)
            theta[part] = np.einsum("kn,knd->nd", responsibility[:, 0], adapted.theta)

        objective = total + self.adaptation.log_prior(identities, self.centre)
        new_identities, gain = self.adaptation.update(
            identities, self.centre, pairs.sum(axis=0), vector[:, 0], matrix.reshape(-1, size, size)
        )
        if self.concentration is not None:
            objective += self.concentration * np.log(table).sum()
            pairs += self.concentration
            new_table = pairs / pairs.sum(axis=1, keepdims=True)
            gain += float((pairs * np.log(new_table / table)).sum())
            table = new_table
        updated = Mixture(new_identities, table)
        return Step(mixture, float(total), float(objective), updated, gain, likelihood, theta)


def softmax(values: Floats, axis: int) -> tuple[Floats, Floats]:
    """Normalised exponentials, and the log of their normaliser."""
    top = np.maximum(values.max(axis=axis, keepdims=True), -1e300)
    weights = np.exp(values - top)
    total = weights.sum(axis=axis, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        return weights / total, (top + np.log(total)).squeeze(axis)
