"""The test of a model's influence against the same model without any."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .excitation import Excitation


class InfluenceTest(NamedTuple):
    """A likelihood-ratio test against a model in which no source excites another.

    Attributes
    ----------
    gain : float
        The nats that influence adds to the log-likelihood.
    pvalue : float
        The chance of such a gain without influence. It is conservative.
    """

    gain: float
    pvalue: float


def weigh_influence(
    gain: float, excitation: Excitation, n_pairs: int, selected: bool
) -> InfluenceTest:
    """Every parameter counts in full, though half would sit at 0; that covers the search for decays.

    Of `n_pairs`, the listed ones may have been `selected`, which a union bound pays for.
    """
    from scipy.special import chdtrc, gammaln

    size, listed = len(excitation.own), len(excitation.pair)
    freedom = count_factors(excitation) + (listed if selected or excitation.rank else n_pairs)
    freedom += len(excitation.decay) + excitation.mix.size - len(excitation.mix)
    chance = float(chdtrc(max(freedom, 1), 2 * max(gain, 0))) if size > 1 else 1.0
    if selected and listed and chance > 0:
        choices = gammaln(n_pairs + 1) - gammaln(listed + 1) - gammaln(n_pairs - listed + 1)
        chance = float(np.exp(min(np.log(chance) + choices, 0)))
    return InfluenceTest(max(float(gain), 0.0), chance)


def count_factors(excitation: Excitation) -> int:
    """The parameters that the factors identify off the diagonal."""
    size, rank = len(excitation.own), min(excitation.rank, len(excitation.own))
    more_receivers = (excitation.receiver.shape[2] - 1) * rank * (size - 1)
    return min(rank * (2 * size - rank), size * (size - 1)) + more_receivers
