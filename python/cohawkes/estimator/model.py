"""What every fitted model says of the future: forecasts, simulations, and a state to update."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._options import TooLargeError, check_count, check_memory, check_number, draw_seed
from .._types import Duration, Seed, Time
from ..backend import MAX_EVENTS
from ..data.events import Events
from ..prediction.arrivals import first_events
from ..prediction.periods import Periods, coarse_tick
from ..prediction.swings import measure_swings
from .base import P
from .forecasting import Past, Question, caller_times, forecast_table
from .matching import also_remote, check_up_to_date, with_exposure
from .scoring import Scorer
from .state import State
from .tables import sequence_index

if TYPE_CHECKING:
    from ..data.exposure import Exposure

_BYTES_PER_SEQUENCE = 200  # of a simulation, before it holds any event


class Model(Scorer[P]):
    """A model that scores the past and forecasts from each window's end."""

    @also_remote
    def forecast(
        self,
        events: Events,
        horizon: Duration,
        every: Duration | None = None,
        by: str | Sequence[str] | None = None,
        *,
        level: float = 0.9,
        arrivals: bool = False,
        exposure: Exposure | None = None,
        n_paths: int | None = None,
        random_state: Seed = 0,
    ) -> pd.DataFrame:
        """How many events will follow each window's end.

        Parameters
        ----------
        events : Events or ShardedEvents
            The past.
        horizon : duration
            How far to look: a number in the events' unit, or text such as "7 days" or "3 months".
        every : duration, optional
            Cuts the horizon into periods.
        by : str or list of str, optional
            The label columns to keep, of "sequence" and "source"; the others are summed over. By
            default all are kept, and `()` gives the grand total. The interval of a sum over
            sequences includes the ups and downs that they shared in the past.
        level : float
            The share of outcomes that an interval should hold.
        arrivals : bool
            Adds to a sum the subjects who have not arrived yet, at the recent rate of arrivals,
            each with its first event.
        exposure : Exposure, optional
            Takes over from the events' own, for the future.
        n_paths : int, optional
            The number of simulated paths behind the intervals. By default it follows the need.
        random_state : int, optional
            The default is a fixed seed.

        Returns
        -------
        DataFrame
            [sequence,] [source,] start, end, expected, lower, upper. A period includes its start
            but not its end. `lower` and `upper` are whole counts.

        Examples
        --------
        >>> import cohawkes as ch
        >>> model = ch.Hawkes.from_params(baseline=2, excitation=0, decay=1)
        >>> events = ch.Events([1, 4, 6], ["ann", "bob", "ann"], end=10)
        >>> model.forecast(events, 14, every=7, by=())[["start", "end", "expected"]].round()
           start   end  expected
        0   10.0  17.0      28.0
        1   17.0  24.0      28.0
        """
        process, own, ratio = self._prepare_ahead(events, exposure)
        question = Question.of(process, by, level, arrivals, n_paths, random_state)
        tick = self._tick(own)
        periods = Periods.after(events, tick / ratio, horizon, every).times(ratio)
        past = Past(tick, lambda: measure_swings(process, own, tick), lambda: first_events(own))
        times = caller_times(events.clock, ratio)
        with self._naming_explosions():
            return forecast_table(process, own, periods, question, past, self._training, times)

    def state(self, events: Events) -> State:
        """A summary of each subject's past that takes new events, and forecasts without the log.

        Parameters
        ----------
        events : Events
            The past so far. All windows must end at the same time.

        Returns
        -------
        State
            It stands at the end of the windows.

        Examples
        --------
        >>> import cohawkes as ch
        >>> model = ch.Hawkes.from_params(baseline=0.1, excitation=0.5, decay=1)
        >>> state = model.state(ch.Events([1, 4], ["ann", "bob"]))
        >>> state.update(ch.Events([5, 6], ["ann", "cat"]))
        <State: 4 events in 3 sequences, up to 6.0>
        >>> state.forecast(2, sequences=["cat"])["expected"].round(2).tolist()
        [0.91]
        """
        return State.of(self, events)

    @also_remote
    def p_alive(self, events: Events) -> pd.Series:
        """Each subject's chance of not having left for good by its window's end.

        Parameters
        ----------
        events : Events or ShardedEvents
            The past.

        Returns
        -------
        Series
            By sequence. It is 1 throughout unless "dropout" is among `parts_`.
        """
        process, own, _ = self._prepare_ahead(events, None)
        return pd.Series(process.p_alive(own), sequence_index(events.sequences), name="p_alive")

    @also_remote
    def event_probability(
        self, events: Events, horizon: Duration, *, exposure: Exposure | None = None
    ) -> pd.Series:
        """Each sequence's chance of any event soon after its window's end.

        Parameters
        ----------
        events : Events or ShardedEvents
            The past.
        horizon : duration
            How far to look: a number in the events' unit, or text such as "7 days".
        exposure : Exposure, optional
            Takes over from the events' own, for the future.

        Returns
        -------
        Series
            By sequence. With the part `inbox` it is a mean over simulated messages, with a
            standard error of up to about 0.015.
        """
        process, own, ratio = self._prepare_ahead(events, exposure)
        chance = process.event_probability(own, self._horizon(events, own, horizon, ratio))
        return pd.Series(chance, sequence_index(events.sequences), name="probability")

    @also_remote
    def next_event_quantiles(
        self,
        events: Events,
        levels: Sequence[float] = (0.05, 0.5, 0.95),
        *,
        exposure: Exposure | None = None,
    ) -> pd.DataFrame:
        """When each sequence's first event after its window will fall.

        Parameters
        ----------
        events : Events or ShardedEvents
            The past.
        levels : list of float
            The chances that it has come by then.
        exposure : Exposure, optional
            Takes over from the events' own, for the future.

        Returns
        -------
        DataFrame
            A row for each sequence and a column for each level; inf or NaT if it may never come.
        """
        process, own, ratio = self._prepare_ahead(events, exposure)
        checked = [check_number("levels", q, positive=True, below=1) for q in np.atleast_1d(levels)]
        waits = process.waiting_time(own, np.array(checked)) / ratio
        times = {
            q: events.clock.from_floats(events.end + waits[:, j]) for j, q in enumerate(checked)
        }
        return pd.DataFrame(times).set_index(sequence_index(events.sequences))

    def simulate(
        self,
        end: Time,
        n_sequences: int = 1,
        *,
        start: Time = 0.0,
        step: Duration | None = None,
        exposure: Exposure | None = None,
        random_state: Seed = None,
        max_events: int = MAX_EVENTS,
    ) -> Events:
        """Draw new sequences that have no history.

        Parameters
        ----------
        end : time
            The end of every window.
        n_sequences : int
            How many to draw.
        start : time
            The start of every window.
        step : duration, optional
            By default that of the fitted events.
        exposure : Exposure, optional
            The sizes of the sources, if the model was fitted with them.
        random_state : int, optional
            By default each call differs.
        max_events : int
            Stops with an error after this many events in all.

        Returns
        -------
        Events
            Sequences on [start, end], labelled from 0.

        Examples
        --------
        >>> import cohawkes as ch
        >>> ch.Hawkes.from_params(1, 0.5, 2).simulate(10, n_sequences=3, random_state=0).sequences
        array([0, 1, 2])
        """
        fitted, limit = self._training, check_count("max_events", max_events)
        count = check_count("n_sequences", n_sequences)
        check_memory(
            count * _BYTES_PER_SEQUENCE, f"a simulation of {count:,} sequences", "ask for fewer"
        )
        empty = Events.blank(
            count,
            start,
            end,
            step=fitted.step if fitted and step is None else step,
            unit=fitted.unit if fitted else None,
            sources=self.process_.source_labels(),
            exposure=exposure,
        )
        process, own, _ = self._prepare(empty)
        opening = own.replace(end=own.start - (own.step or 0), includes_end=bool(own.step))
        with self._naming_explosions():
            paths = process.simulate(
                opening, own.end - opening.end, 1, draw_seed(random_state), limit
            )
        if len(paths.time) and paths.time[paths.offsets[1:] - 1].max() > empty.end[0]:
            np.minimum(paths.time, empty.end[0], out=paths.time)  # rounding passed the very end
        return empty.filled(*paths)

    def simulate_future(
        self,
        events: Events,
        horizon: Duration,
        *,
        n_paths: int = 1,
        exposure: Exposure | None = None,
        random_state: Seed = None,
        max_events: int = MAX_EVENTS,
    ) -> pd.DataFrame:
        """Draw continuations after each window's end.

        Subjects are drawn independently, so sums of these paths are steadier than real totals;
        `forecast` with `by=()` gives intervals for those.

        Parameters
        ----------
        events : Events
            The past.
        horizon : duration
            How far to look: a number in the events' unit, or text such as "7 days".
        n_paths : int
            For each sequence.
        exposure : Exposure, optional
            Takes over from the events' own, for the future.
        random_state : int, optional
            By default each call differs.
        max_events : int
            Stops with an error after this many events in all.

        Returns
        -------
        DataFrame
            sequence, path, [source,] time.
        """
        process, own, ratio = self._prepare_ahead(events, exposure)
        n_paths = check_count("n_paths", n_paths, high=(2**31 - 1) // events.n_sequences)
        check_memory(32 * n_paths * events.n_sequences, f"{n_paths:,} paths each", "ask for fewer")
        lengths = np.full(events.n_sequences, self._horizon(events, own, horizon, ratio))
        seed, limit = draw_seed(random_state), check_count("max_events", max_events)
        with self._naming_explosions():
            paths = process.simulate(own, lengths, n_paths, seed, limit)
        group = np.repeat(np.arange(len(paths.offsets) - 1), np.diff(paths.offsets))
        table = {"sequence": events.sequences[group // n_paths], "path": group % n_paths}
        if (sources := process.source_labels()) is not None:
            table["source"] = sources[paths.source]
        return pd.DataFrame({**table, "time": events.clock.from_floats(paths.time / ratio)})

    def _prepare_ahead(self, events: Events, exposure: Exposure | None) -> tuple[P, Events, float]:
        """`_prepare`, for a question about what follows the windows."""
        process, own, ratio = self._prepare(events)
        check_up_to_date(own, self._training)
        return process, with_exposure(own, exposure), ratio

    def _tick(self, own: Events) -> float:
        """The cell that a time stands for, where that is coarse enough to show in a table."""
        if own.step or self._training is None or not self._training.span:
            return coarse_tick(own)
        return self._training.tick

    def _horizon(self, events: Events, own: Events, horizon: Duration, ratio: float) -> float:
        return float(Periods.after(events, self._tick(own) / ratio, horizon).edges[0] * ratio)

    @contextmanager
    def _naming_explosions(self) -> Iterator[None]:
        """The core knows that a simulation grew too large, but not why."""
        try:
            yield
        except ValueError as error:
            if "max_events" not in str(error) or not self.explosive_:
                raise
            cause = f"the model is explosive, with a branching ratio of {self.branching_ratio_:.4g}"
            raise TooLargeError(f"{cause}: {error}") from None
