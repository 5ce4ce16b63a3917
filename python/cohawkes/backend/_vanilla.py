from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._options import check_values
from ._core import CascadeLikelihood

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .._types import Floats


def vanilla_factors(
    baseline: ArrayLike, excitation: ArrayLike
) -> tuple[Floats, Floats, None, Floats]:
    """A full matrix of M sources, as the factors that cascade kernels take.

    Parameters
    ----------
    baseline : (M,) array
        Each source's rate.
    excitation : (M, M) array
        ``excitation[u, v]`` is from `u` to `v`.

    Returns
    -------
    tuple
        The baseline, the matrix without its diagonal, None for the receiver, and the diagonal.
    """
    rates, cross = check_values("baseline", baseline), check_values("excitation", excitation)
    if rates.ndim != 1 or cross.shape != (len(rates), len(rates)):
        raise ValueError(
            f"baseline has shape {rates.shape} and excitation {cross.shape}; "
            "they must be (sources,) and (sources, sources)"
        )
    own = cross.diagonal().copy()
    np.fill_diagonal(cross, 0)
    return rates, cross, None, own


def vanilla_gradient(
    likelihood: CascadeLikelihood, baseline: ArrayLike, excitation: ArrayLike
) -> tuple[float, Floats, Floats, Floats | None, Floats | None]:
    """The log-likelihood of cascades under a full matrix, and its gradient.

    Parameters
    ----------
    likelihood : CascadeLikelihood
        The cascades, with a kernel.
    baseline : (M,) array
        Each source's rate.
    excitation : (M, M) array
        ``excitation[u, v]`` is from `u` to `v`.

    Returns
    -------
    value : float
        In nats.
    by_baseline, by_excitation : arrays
        Shaped like the parameters.
    by_decay, by_share : arrays or None
        If the likelihood was made with `kernel_gradient`.
    """
    value, (by_baseline, by_pair, _, by_own), *kernel = likelihood.gradient(
        vanilla_factors(baseline, excitation)
    )
    np.fill_diagonal(by_pair, by_own)
    return value, by_baseline, by_pair, kernel[0], kernel[1]
