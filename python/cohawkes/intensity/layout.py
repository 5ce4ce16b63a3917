"""The one layout of a plain Hawkes process's parameters, with their transform and limits.

The core takes them along an array's last axis: the baseline, an excitation for each time scale,
and then the decays. Gradients and Hessians follow the same order.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._types import Floats
from .scales import Scales


class Parameters(NamedTuple):
    """`baseline` has the shape (...), and `excitation` and `decay` (..., time scales)."""

    baseline: Any
    excitation: Any
    decay: Any

    @classmethod
    def of(cls, packed: Any) -> Parameters:
        """Views of the parts of a packed array, which write through to it."""
        count = packed.shape[-1] // 2
        return cls(packed[..., 0], packed[..., 1 : 1 + count], packed[..., 1 + count :])

    def pack(self) -> Floats:
        """The inverse of `of`."""
        baseline = np.asarray(self.baseline)[..., None]
        return np.concatenate([baseline, self.excitation, self.decay], axis=-1)


def limits(scales: Scales, count: int) -> Floats:
    """Two rows of packed parameters: the least and the largest that a pooled fit may try."""
    rate, (slow, fast) = scales.rate, scales.decay_limits
    return np.array([[1e-13 * rate, 1e-13, slow], [2 * rate, 1e6, fast]]).repeat(
        [1, count, count], 1
    )


class Coordinates(NamedTuple):
    """The unit-free vector theta in which identities live, as in cpp/univariate/coordinates.hpp.

    It holds the logs of the parameters, without the decays if `fixed_decay` gives them. If
    `stable`, excitations are odds against no offspring, so that their total stays below 1.
    """

    fixed_decay: Floats | None
    stable: bool

    def to_parameters(self, theta: Floats) -> Floats:
        """Packed parameters, from theta along the last axis."""
        packed = np.exp(theta)
        if self.fixed_decay is not None:
            decay = np.broadcast_to(self.fixed_decay, (*theta.shape[:-1], len(self.fixed_decay)))
            packed = np.concatenate([packed, decay], axis=-1)
        if self.stable:
            excitation = Parameters.of(packed).excitation
            excitation /= 1 + excitation.sum(axis=-1, keepdims=True)
        return packed

    def to_theta(self, parameters: Parameters) -> Floats:
        """Of one process. If `stable`, a total excitation above 0.95 is brought down to that."""
        baseline, excitation, decay = parameters
        if self.stable:
            excitation = excitation * min(1, 0.95 / excitation.sum())
            excitation = excitation / (1 - excitation.sum())
        free_decay = decay if self.fixed_decay is None else []
        return np.log(Parameters(baseline, excitation, free_decay).pack())
