"""What every fitted model says of events that have happened: scores and checks of fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._options import check_count, draw_seed
from .._types import Column, Floats, Seed, Time
from ..data.events import Events
from ..data.labels import show
from .base import Estimator, P
from .matching import also_remote, check_suits, on_model_clock
from .tables import check_rows, long_table, sequence_index


class KSTest(NamedTuple):
    """The result of `ks_test`: the distance, its p-value and the number of gaps tested."""

    statistic: float
    pvalue: float
    n_residuals: int


class Scorer(Estimator[P]):
    """Scores are log-densities in nats, in the events' time unit, and use only the past."""

    @also_remote
    def log_likelihood(self, events: Events, since: Time = None) -> float:
        """The total log-density of the events.

        Parameters
        ----------
        events : Events or ShardedEvents
            The events, with their windows.
        since : time, optional
            Score only the events from then on, given the earlier ones.

        Returns
        -------
        float
            In nats. Higher is better.

        Examples
        --------
        >>> import cohawkes as ch
        >>> model = ch.Hawkes.from_params(baseline=0.3, excitation=0.5, decay=1)
        >>> round(model.log_likelihood(ch.Events([1, 2, 3], start=0, end=5)), 4)
        -5.423
        """
        process, own, ratio = self._prepare(events)
        total = process.total_log_likelihood(own, _since(events, since, ratio))
        shift = _density_shift(events, ratio)
        return total + shift * events.n_scored(since) if shift else total

    @also_remote
    def sequence_scores(self, events: Events, since: Time = None) -> pd.Series:
        """Each sequence's own `log_likelihood`.

        Parameters
        ----------
        events : Events or ShardedEvents
            The events, with their windows.
        since : time, optional
            Score only the events from then on, given the earlier ones.

        Returns
        -------
        Series
            Totals in nats, by sequence.
        """
        process, own, ratio = self._prepare(events)
        scores = process.log_likelihood(own, _since(events, since, ratio))
        if shift := _density_shift(events, ratio):
            scored = events.split_packed(_since(events, since, 1))[1]
            scores = scores + shift * (scored.stop - scored.first)
        return pd.Series(scores, sequence_index(events.sequences), name="log_likelihood")

    def score(self, events: Events, since: Time = None) -> float:
        """The log-likelihood divided by the number of scored events.

        Parameters
        ----------
        events : Events or ShardedEvents
            The events, with their windows.
        since : time, optional
            Score only the events from then on, given the earlier ones.

        Returns
        -------
        float
            In nats per event. Higher is better.
        """
        total, count = self.log_likelihood(events, since), events.n_scored(since)
        if not count:
            raise ValueError("no event is scored here, so there is no mean; use log_likelihood")
        return total / count

    def next_event_log_density(self, events: Events, times: Column) -> Floats:
        """The log-density of each sequence's next event, counted from its last one.

        Parameters
        ----------
        events : Events
            The events, with their windows.
        times : column, or mapping or Series by sequence
            One time for each of `events.sequences`, or what `Events.hold_out_last` returns.

        Returns
        -------
        array
            In the order of `times`.
        """
        process, own, ratio = self._prepare(events)
        index, column = events.per_sequence(
            "times", pd.Series(times) if isinstance(times, Mapping) else times
        )
        given = events.clock.to_floats("times", column)
        last = events.last_time
        # Datetimes come back rounded to the microsecond, which must not break a tie.
        given = np.where(np.isclose(given, last[index], rtol=1e-15, atol=0), last[index], given)
        if (given < last[index]).any():
            row = np.argmax(given < last[index])
            raise ValueError(
                f"times is {events.clock.show(given[row])} in row {row}, before the last event of "
                f"sequence {show(events.sequences[index[row]])}"
            )
        last[index] = given
        densities = process.next_event_log_density(own, last * ratio)[index]
        return densities + _density_shift(events, ratio)

    def intensity(self, events: Events, times: Column | int = 200) -> pd.DataFrame:
        """The rate of events at each time, given the events before it.

        Parameters
        ----------
        events : Events
            The events, with their windows.
        times : column of times, or int
            A number spreads that many points over the windows.

        Returns
        -------
        DataFrame
            sequence, time, [source,] intensity. After a window's end the rate is that given no
            further event; before its start it is NaN.
        """
        process, own, ratio = self._prepare(events)
        sources, remedy = process.source_labels(), "pass fewer times, or events.select(...)"
        cells = (events.n_sequences, 1 if sources is None else len(sources))
        if isinstance(times, int | np.integer):
            first, last, count = events.start.min(), events.end.max(), check_count("times", times)
            if events.step is not None:
                count = min(count, round((last - first) / events.step) + 1)
            check_rows((*cells, count), remedy)
            grid = np.linspace(first, last, count)
            grid = np.unique(events.from_core(events.to_core("times", grid, round_up=True)))
        else:
            grid = np.sort(events.clock.to_floats("times", times))
            check_rows((*cells, len(grid)), remedy)
        rates = process.intensity(own, grid * ratio) * ratio
        rates[grid < events.start[:, None]] = np.nan
        keys = {"sequence": events.sequences, "time": events.clock.from_floats(grid)}
        return long_table({**keys, "source": sources}, {"intensity": rates})

    def event_scores(self, events: Events, since: Time = None) -> pd.DataFrame:
        """How expected each event was, and whether an earlier one set it off.

        Parameters
        ----------
        events : Events
            The events, with their windows.
        since : time, optional
            Score only the events from then on, given the earlier ones.

        Returns
        -------
        DataFrame
            One row for each scored event. `log_density` scores the event and the quiet before it;
            `background` and `triggered` are the chances that it came from the baseline or from an
            earlier event.
        """
        process, own, ratio = self._prepare(events)
        terms = process.event_terms(own, _since(events, since, ratio))
        if ratio != 1:
            density = terms.log_density + _density_shift(events, ratio)
            terms = terms._replace(intensity=terms.intensity * ratio, log_density=density)
        table = events.to_frame().assign(**terms._asdict(), triggered=1 - terms.background)
        return table[~np.isnan(terms.intensity)].reset_index(drop=True)

    def residuals(self, events: Events, since: Time = None, *, random_state: Seed = 0) -> Floats:
        """The gaps between events, each measured in the number of events that the model expected.

        The windows are joined end to end, so that a gap cut short by a window's end counts in full.

        Parameters
        ----------
        events : Events
            The events, with their windows.
        since : time, optional
            Use only the events from then on.
        random_state : int, optional
            Matters only where times are rounded, as events are then spread within their bins.

        Returns
        -------
        array
            Independent unit exponentials, if the model is true.
        """
        process, own, ratio = self._prepare(events)
        return process.residuals(own, _since(events, since, ratio), draw_seed(random_state))

    def ks_test(self, events: Events, since: Time = None, *, random_state: Seed = 0) -> KSTest:
        """A Kolmogorov-Smirnov test of the `residuals`; conservative on the training events.

        Parameters
        ----------
        events : Events
            The events, with their windows.
        since : time, optional
            Use only the events from then on.
        random_state : int, optional
            As for `residuals`.

        Returns
        -------
        KSTest
            `statistic`, `pvalue` and `n_residuals`. A small p-value means that the model misses
            something in the timing.
        """
        uniform = np.sort(-np.expm1(-self.residuals(events, since, random_state=random_state)))
        n = len(uniform)
        if not n:
            raise ValueError("no event is scored here, so there is nothing to test")
        distance = float(np.abs(uniform - (np.arange(n) + 0.5) / n).max() + 0.5 / n)
        return KSTest(distance, _ks_pvalue(distance, n), n)

    def _prepare(self, events: Events) -> tuple[P, Events, float]:
        """The process, the events on its clock, and the ratio of their floats to the caller's."""
        own = on_model_clock(events, self._training)
        return self._process_for(own), own, own.clock.scale / events.clock.scale

    def _process_for(self, events: Events) -> P:
        """The process, once it is known to suit these events as they stand."""
        check_suits(events, self.process_, self._training)
        return self.process_


def _ks_pvalue(distance: float, n: int) -> float:
    if n < 100:
        from scipy.stats import kstwo

        return float(kstwo.sf(distance, n))
    from scipy.special import kolmogorov

    # The exact distribution can take half a second; this corrected limit is within 0.001 of it.
    z = distance * n**0.5
    return float(kolmogorov(z + 1 / (6 * n**0.5) + (z - 1) / (4 * n)))


def _since(events: Events, since: Time, ratio: float) -> float | None:
    return None if since is None else events.clock.to_float("since", since) * ratio


def _density_shift(events: Events, ratio: float) -> float:
    """What an event's log-density gains in the caller's unit; counts in bins have no unit."""
    return 0.0 if ratio == 1 or events.step else float(np.log(ratio))
