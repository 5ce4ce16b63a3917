"""Standard errors from the observed information."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .. import backend
from .._types import Floats
from .adaptation import Adaptation, Bayes, GradientSteps, Identities
from .cascade_objective import CascadeObjective, CascadeParameters
from .mixture import Batch, softmax

MAX_FREE_PARAMETERS = 3000


def standard_errors(information: Floats, jacobian: Floats) -> Floats:
    """Of quantities with this Jacobian, by the delta method.

    Directions that the data do not identify, such as the scale of sender against receiver, do no
    harm as long as the quantities do not move along them.
    """
    scale = np.sqrt(np.abs(information.diagonal())) + 1e-300
    values, vectors = np.linalg.eigh(information / scale / scale[:, None])
    variance = np.square(jacobian / scale @ vectors) @ (1 / np.maximum(np.abs(values), 1e-8))
    return np.where(variance > 0, np.sqrt(variance), np.nan)


def cascade_errors(
    objective: CascadeObjective,
    at: CascadeParameters,
    quantities: Callable[[CascadeParameters], Floats],
) -> Floats:
    """Differences the exact gradient. Parameters at a bound are held there."""
    x = objective.flatten(at)
    lower, upper = objective.limits(at)
    width = objective.curvature(at, objective.evaluate(at)[1]) ** -0.5
    free = np.flatnonzero((x - lower > 1e-3 * width) & (upper - x > 1e-3 * width))
    if len(free) > MAX_FREE_PARAMETERS:
        raise ValueError(
            f"the fit has {len(free):,} free parameters, and standard errors are limited to "
            f"{MAX_FREE_PARAMETERS:,}; use bootstrap"
        )
    hessian, jacobian = [], []
    for j in free:
        step = np.zeros(len(x))
        step[j] = 1e-4 * width[j]
        high, low = (objective.unflatten(moved, at) for moved in (x + step, x - step))
        hessian.append(
            (objective.evaluate(high)[1] - objective.evaluate(low)[1])[free] / (2 * step[j])
        )
        jacobian.append((quantities(high) - quantities(low)) / (2 * step[j]))
    information = -np.array(hessian)
    return standard_errors((information + information.T) / 2, np.array(jacobian).T)


def identity_errors(
    adaptation: Adaptation, identities: Identities, sequences: backend.Sequences, log_prior: Floats
) -> Floats:
    """(K, 1 + 2 P), from the outer products of the subjects' scores.

    The scores in the identities' weights and spreads are included, so their uncertainty counts.
    """
    bayes = isinstance(adaptation, Bayes)
    if not bayes and not (
        isinstance(adaptation, GradientSteps) and adaptation.objective == "exact"
    ):
        raise ValueError(
            "standard errors need adaptation 'bayes', 'none' or 'maml', which have a likelihood"
        )
    count, size = identities.mean.shape
    batch, information = (
        Batch(sequences, np.arange(len(sequences)), identities.factor.shape),
        np.zeros(()),
    )
    for part, block in zip(batch.parts, batch.blocks, strict=True):
        adapted = adaptation.adapt(identities, block)
        responsibility = softmax(adapted.log_evidence + log_prior[part].T, axis=0)[0][..., None]
        scores = [
            responsibility * adapted.vector,
            responsibility[1:] - softmax(log_prior[part].T, axis=0)[0][1:, :, None],
        ]
        if bayes:
            scores.append(
                responsibility * (adapted.matrix - np.eye(size))[..., *np.tril_indices(size)]
            )
        rows = np.hstack([score.swapaxes(0, 1).reshape(len(block), -1) for score in scores])
        information = information + rows.T @ rows
    # Bayesian scores are in the whitened coordinates z, where theta = mean + factor @ z.
    moves = identities.factor.swapaxes(1, 2) if bayes else np.eye(size)[None]
    high, low = (
        adaptation.natural(identities.mean[:, None] + step * moves) for step in (1e-6, -1e-6)
    )
    jacobian = np.zeros((count, high.shape[2], len(information)))
    for k in range(count):
        jacobian[k, :, k * size : (k + 1) * size] = (high[k] - low[k]).T / 2e-6
    return standard_errors(information, jacobian.reshape(-1, len(information))).reshape(count, -1)
