"""Ways to hold events out of a fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._options import check_number
from .._types import Floats, Ints, Seed, Time
from ..data.events import Events
from ..estimator.model import Model
from ..prediction.periods import coarse_tick, is_month


@dataclass(frozen=True)
class Split:
    """Training events, and what to score afterwards: next events' times, or later events.

    Attributes
    ----------
    train : Events
    test : Events or Series
    since : time or None
        The cut, if the split is in time.
    """

    train: Events
    test: Events | pd.Series
    since: Time = None

    def scores(self, model: Model[Any]) -> Floats:
        """Each test sequence's held-out log-density.

        Parameters
        ----------
        model : Model
            Fitted to `train`.

        Returns
        -------
        array
            One total for each, in nats.
        """
        if isinstance(self.test, Events):
            return model.sequence_scores(self.test, self.since).to_numpy()
        return model.next_event_log_density(self.train, self.test)

    def counts(self) -> Ints:
        """How many events are held out.

        Returns
        -------
        array
            A count for each test sequence.
        """
        if not isinstance(self.test, Events):
            return np.ones(len(self.test), np.int64)
        since = None if self.since is None else self.test.clock.to_float("since", self.since)
        scored = self.test.split_packed(since)[1]
        return scored.stop - scored.first

    def score(self, model: Model[Any]) -> float:
        """The held-out log-density per event.

        Parameters
        ----------
        model : Model
            Fitted to `train`.

        Returns
        -------
        float
            In nats. Higher is better.
        """
        return float(self.scores(model).sum() / self.counts().sum())

    def __post_init__(self) -> None:
        if not self.counts().any():
            raise ValueError("the split holds out no event")


def split_last(events: Events) -> Split:
    """Hold out each sequence's last event, as the HARMLESS paper does.

    Parameters
    ----------
    events : Events
        The events, with their windows.

    Returns
    -------
    Split
        The training events and what follows them.
    """
    return Split(*events.hold_out_last())


def split_time(events: Events, at: Time = None, *, share: float = 0.8) -> Split:
    """Train before `at`, and score the later events of the sequences that had begun by then.

    A graph used with this split should hold only the edges known before the cut.

    Parameters
    ----------
    events : Events
        The events, with their windows.
    at : time, optional
        The time of the cut.
    share : float
        Without `at`, the share of the observed time that is left for training.

    Returns
    -------
    Split
        The training events and what follows them.
    """
    if at is None:
        share, first = check_number("share", share, positive=True, below=1), events.start.min()
        length, tick = share * (events.end.max() - first), coarse_tick(events)
        if tick and events.step is None:  # a date is on one side of the cut, whole
            whole = np.ceil([length / tick]).astype(int)
            each = "1 month" if is_month(events.clock, tick) else tick / events.clock.scale
            length = events.clock.shift("tick", first, each, whole)[0] - first
        at = events.clock.from_floats(np.array([first + length]))[0]
    train = events.until(at)
    return Split(train, events.select(train.sequences), at)


def split_sequences(events: Events, share: float = 0.8, *, random_state: Seed = 0) -> Split:
    """Train on a random share of the sequences, and score the others whole.

    Parameters
    ----------
    events : Events
        The events, with their windows.
    share : float
        The share of the sequences to train on.
    random_state : int, optional
        Seeds the random draws.

    Returns
    -------
    Split
        The training events and what follows them.
    """
    shuffled = np.random.default_rng(random_state).permutation(events.sequences)
    cut = round(check_number("share", share, positive=True, below=1) * len(shuffled))
    if not 0 < cut < len(shuffled):
        raise ValueError(f"share={share} of {len(shuffled)} sequences leaves one side empty")
    return Split(events.select(shuffled[:cut]), events.select(shuffled[cut:]))
