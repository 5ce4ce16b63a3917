from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._options import check_count, check_number, check_values, draw_seed
from ._core import Sequences
from ._particles import simulate_future

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .._types import Floats, Ints, Seed

MAX_EVENTS = 50_000_000


def simulate(
    baseline: float,
    excitation: ArrayLike,
    decay: ArrayLike,
    end: float,
    n_sequences: int = 1,
    *,
    seed: Seed = None,
    max_events: int = MAX_EVENTS,
) -> tuple[Floats, Ints]:
    """Draw sequences without sources on [0, end], each starting with no history.

    Parameters
    ----------
    baseline : float
        The rate of events that no other sets off.
    excitation, decay : float or array
        For each time scale, the offspring of an event and one over their mean delay.
    end : float
        When the windows close.
    n_sequences : int
        How many to draw.
    seed : int or Generator, optional
        By default each call differs.
    max_events : int
        More events than this, in all, raise an error.

    Returns
    -------
    times, offsets : arrays
        As `Sequences` takes them.

    Examples
    --------
    >>> from cohawkes import backend
    >>> times, offsets = backend.simulate(0.4, 0.6, 1.5, end=10, n_sequences=3, seed=0)
    >>> len(offsets), bool(offsets[-1] == len(times))
    (4, True)
    """
    excitations = check_values("excitation", excitation).ravel()
    decays = check_values("decay", decay, positive=True).ravel()
    if len(excitations) != len(decays):
        raise ValueError(f"excitation has {len(excitations)} values, but decay has {len(decays)}")
    particle = np.concatenate([[check_number("baseline", baseline)], excitations, decays])
    return simulate_future(
        Sequences(np.empty(0), start=0.0, end=0.0),
        particle[None, None],
        np.zeros((1, 1)),
        check_number("end", end),
        check_count("n_sequences", n_sequences),
        draw_seed(seed),
        max_events,
    )
