"""Prediction under weighted sets of plain parameters; docs/backend.md has the shapes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ._core import Drawing, Intensity, SequencePredictor, Sequences

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .._types import Floats, Ints


def from_start(
    sequences: Sequences, particles: ArrayLike, log_weights: ArrayLike
) -> SequencePredictor:
    """The weights are those at each window's start, and its events change them."""
    return SequencePredictor(
        Intensity.of_particles(particles, Sequences.__len__(sequences)), sequences, log_weights
    )


def from_end(
    sequences: Sequences, particles: ArrayLike, log_weights: ArrayLike
) -> SequencePredictor:
    """The weights are those at each window's end."""
    return from_start(Sequences.split(sequences, np.inf)[1], particles, log_weights)


def event_terms(
    sequences: Sequences, particles: ArrayLike, log_weights: ArrayLike
) -> tuple[Floats, Floats, Floats, Floats]:
    """What the particles say of each scored event, given those before.

    Parameters
    ----------
    sequences : Sequences
        The events and their windows.
    particles : (N or 1, S, 1 + 2 P) array
        For each sequence, S sets of baseline, excitations and decays.
    log_weights : (N or 1, S) array
        The particles' weights at each window's start, in any scale.

    Returns
    -------
    rate, hazard, background : (scored events,) arrays
        The intensity, its integral since the event before, and the baseline's share of it.
    tail : (N,) array
        The hazard after each window's last event.
    """
    (rate, hazard, background), tail = from_start(sequences, particles, log_weights).event_terms()
    return rate, hazard, background, tail


def intensity(
    sequences: Sequences, particles: ArrayLike, log_weights: ArrayLike, grid: ArrayLike
) -> Floats:
    """The rate of events, given those before.

    Parameters
    ----------
    sequences : Sequences
        The events and their windows.
    particles : (N or 1, S, 1 + 2 P) array
        For each sequence, S sets of baseline, excitations and decays.
    log_weights : (N or 1, S) array
        The particles' weights at each window's start, in any scale.
    grid : (G,) array
        Sorted times.

    Returns
    -------
    (N, G) array
        NaN before a window's start.
    """
    return from_start(sequences, particles, log_weights).intensity(grid)


def outlook(
    sequences: Sequences, particles: ArrayLike, log_weights: ArrayLike, wait: ArrayLike
) -> tuple[Floats, Floats]:
    """What follows a quiet time after each window.

    Parameters
    ----------
    sequences : Sequences
        The events and their windows.
    particles : (N or 1, S, 1 + 2 P) array
        For each sequence, S sets of baseline, excitations and decays.
    log_weights : (N or 1, S) array
        The particles' weights at each window's end, in any scale.
    wait : float or (N,) array
        The length of that time.

    Returns
    -------
    hazard, rate : (N,) arrays
        Minus the log of the chance of that quiet, and the intensity at its end.
    """
    hazard, rate = from_end(sequences, particles, log_weights).outlook(np.atleast_1d(wait)[:, None])
    return hazard[:, 0], rate[:, 0]


def waiting_times(
    sequences: Sequences, particles: ArrayLike, log_weights: ArrayLike, levels: ArrayLike
) -> Floats:
    """Quantiles of the wait from each window's end to the next event.

    Parameters
    ----------
    sequences : Sequences
        The events and their windows.
    particles : (N or 1, S, 1 + 2 P) array
        For each sequence, S sets of baseline, excitations and decays.
    log_weights : (N or 1, S) array
        The particles' weights at each window's end, in any scale.
    levels : (L,) array
        Chances, from 0 up to 1.

    Returns
    -------
    (N, L) array
        Infinite where there may never be an event.
    """
    return from_end(sequences, particles, log_weights).waiting_times(levels)


def forecast(
    sequences: Sequences,
    particles: ArrayLike,
    log_weights: ArrayLike,
    horizon: float,
    levels: ArrayLike,
    n_paths: int,
    seed: int,
    max_events: int,
) -> tuple[Floats, Ints]:
    """The number of events after each window's end.

    Parameters
    ----------
    sequences : Sequences
        The events and their windows.
    particles : (N or 1, S, 1 + 2 P) array
        For each sequence, S sets of baseline, excitations and decays.
    log_weights : (N or 1, S) array
        The particles' weights at each window's end, in any scale.
    horizon : float
        How far to look.
    levels : (L,) array
        Of the quantiles.
    n_paths : int
        The number of paths to draw for each sequence.
    seed : int
        For the random numbers.
    max_events : int
        An error stops a simulation that grows past this.

    Returns
    -------
    expected : (N,) array
        The exact means.
    quantiles : (N, L) integers
        From the simulated paths.
    """
    drawing = Drawing(n_paths, seed, max_events)
    expected, quantiles = from_end(sequences, particles, log_weights).counts(
        [horizon], levels, drawing
    )
    return expected[:, 0], quantiles[:, 0]


def simulate_future(
    sequences: Sequences,
    particles: ArrayLike,
    log_weights: ArrayLike,
    horizon: ArrayLike,
    n_paths: int,
    seed: int,
    max_events: int,
) -> tuple[Floats, Ints]:
    """Continuations of each sequence after its window's end.

    Parameters
    ----------
    sequences : Sequences
        The events and their windows.
    particles : (N or 1, S, 1 + 2 P) array
        For each sequence, S sets of baseline, excitations and decays.
    log_weights : (N or 1, S) array
        The particles' weights at each window's end, in any scale.
    horizon : float or (N,) array
        How far to go.
    n_paths : int
        The number of paths to draw for each sequence.
    seed : int
        For the random numbers.
    max_events : int
        An error stops a simulation that grows past this.

    Returns
    -------
    times, offsets : arrays
        Path ``p`` of sequence ``i`` is group ``i * n_paths + p``.
    """
    return from_end(sequences, particles, log_weights).simulate(
        horizon, Drawing(n_paths, seed, max_events)
    )
