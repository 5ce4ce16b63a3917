"""Standard errors from the observed information."""

from __future__ import annotations

import numpy as np

from .._types import Floats


def standard_errors(information: Floats, jacobian: Floats) -> Floats:
    """Of quantities with this Jacobian, by the delta method.

    Directions that the data do not identify, such as the scale of sender against receiver, do no
    harm as long as the quantities do not move along them.
    """
    scale = np.sqrt(np.abs(information.diagonal())) + 1e-300
    values, vectors = np.linalg.eigh(information / scale / scale[:, None])
    variance = np.square(jacobian / scale @ vectors) @ (1 / np.maximum(np.abs(values), 1e-8))
    return np.where(variance > 0, np.sqrt(variance), np.nan)
