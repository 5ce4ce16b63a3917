"""Standard errors of the identities."""

from __future__ import annotations

import numpy as np

from .. import backend
from .._types import Floats
from ..optimize.information import standard_errors
from .adaptation import Adaptation, Bayes, GradientSteps, Identities
from .em import Blocks


def identity_errors(
    adaptation: Adaptation, identities: Identities, sequences: backend.Sequences, log_prior: Floats
) -> Floats:
    """(K, 1 + 2 P), from the outer products of the subjects' scores.

    The scores in the identities' weights and spreads are included, so their uncertainty counts.
    """
    from scipy.special import softmax

    bayes = isinstance(adaptation, Bayes)
    if not bayes and not (
        isinstance(adaptation, GradientSteps) and adaptation.objective == "exact"
    ):
        raise ValueError(
            "standard errors need adaptation 'bayes', 'none' or 'maml', which have a likelihood"
        )
    count, size = identities.mean.shape
    blocks = Blocks(sequences, np.arange(len(sequences)), identities.factor.size)
    information = np.zeros(())
    for part, block in zip(blocks.parts, blocks.views, strict=True):
        adapted = adaptation.adapt(identities, block)
        responsibility = softmax(adapted.log_evidence + log_prior[part].T, axis=0)[..., None]
        scores = [
            responsibility * adapted.vector,
            responsibility[1:] - softmax(log_prior[part].T, axis=0)[1:, :, None],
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
        adaptation.coordinates.to_parameters(identities.mean[:, None] + step * moves)
        for step in (1e-6, -1e-6)
    )
    jacobian = np.zeros((count, high.shape[2], len(information)))
    for k in range(count):
        jacobian[k, :, k * size : (k + 1) * size] = (high[k] - low[k]).T / 2e-6
    return standard_errors(information, jacobian.reshape(-1, len(information))).reshape(count, -1)
