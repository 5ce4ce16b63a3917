"""What every fitted model answers: scores, forecasts, simulations and checks of fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from .._options import TooLargeError, check_count, check_number, draw_seed
from .._types import Column, Duration, Floats, Labels, Seed, Time
from ..backend import MAX_EVENTS
from ..data.events import Events
from ..data.labels import show
from .base import Estimator, P, check_is_events

if TYPE_CHECKING:
    from ..data.exposure import Exposure


MAX_ROWS = 50_000_000


class KSTest(NamedTuple):
    statistic: float
    pvalue: float
    n_residuals: int


class Model(Estimator[P]):
    """Scores are log-densities in nats, in the events' time unit, and use only the past."""

    def log_likelihood(self, events: Events, since: Time = None) -> float:
        """The total log-density of the events; with `since`, of those from then on, given the past."""
        return self._process_for(events).total_log_likelihood(events, _since(events, since))

    def sequence_scores(self, events: Events, since: Time = None) -> pd.Series:
        """`log_likelihood`, sequence by sequence."""
        scores = self._process_for(events).log_likelihood(events, _since(events, since))
        return pd.Series(scores, _sequence_index(events), name="log_likelihood")

    def score(self, events: Events, since: Time = None) -> float:
        """`log_likelihood` for each scored event."""
        total, count = self.log_likelihood(events, since), events.n_scored(since)
        if not count:
            raise ValueError("no event is scored here, so there is no mean; use log_likelihood")
        return total / count

    def next_event_log_density(self, events: Events, times: Column) -> Floats:
        """The log-density of each sequence's next event, counted from its last one.

        `times` has one entry for each of `events.sequences`, or is a mapping or Series by
        sequence, as `Events.hold_out_last` returns. The result is in the order of `times`.
        """
        process = self._process_for(events)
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
        return process.next_event_log_density(events, last)[index]

    def forecast(
        self,
        events: Events,
        horizon: Duration,
        *,
        level: float = 0.9,
        exposure: Exposure | None = None,
        n_paths: int | None = None,
        random_state: Seed = 0,
    ) -> pd.DataFrame:
        """Counts within `horizon` of each window's end: sequence, [source,] expected, lower, upper.

        `lower` and `upper` are whole counts, from `n_paths` simulated paths, that hold at least
        the share `level`. `exposure` replaces the events' own for the future.
        """
        process = self._process_for(events)
        _check_rows(events, process.source_labels(), 1, "pass events.select(...)")
        tail = (1 - check_number("level", level, positive=True, below=1)) / 2
        expected, bounds, _ = process.counts(
            _with_exposure(events, exposure),
            np.array([events.clock.duration("horizon", horizon)]),
            np.array([tail, 1 - tail]),
            None if n_paths is None else check_count("n_paths", n_paths, high=10**7),
            draw_seed(random_state),
            by_sequence=True,
            by_source=True,
        )
        assert bounds is not None
        columns = {"expected": expected, "lower": bounds[..., 0], "upper": bounds[..., 1]}
        return _long_table(
            {"sequence": events.sequences, "source": process.source_labels()}, columns
        )

    def p_alive(self, events: Events) -> pd.Series:
        """Each subject's chance of not having left for good; 1 unless `dropout` is in `parts_`."""
        chance = self._process_for(events).p_alive(events)
        return pd.Series(chance, _sequence_index(events), name="p_alive")

    def event_probability(
        self, events: Events, horizon: Duration, *, exposure: Exposure | None = None
    ) -> pd.Series:
        """Each sequence's chance of any event within `horizon` of its window's end."""
        chance = self._process_for(events).event_probability(
            _with_exposure(events, exposure), events.clock.duration("horizon", horizon)
        )
        return pd.Series(chance, _sequence_index(events), name="probability")

    def next_event_quantiles(
        self,
        events: Events,
        levels: Sequence[float] = (0.05, 0.5, 0.95),
        *,
        exposure: Exposure | None = None,
    ) -> pd.DataFrame:
        """When each sequence's first event after its window falls; inf or NaT if it may never."""
        process = self._process_for(events)
        checked = [check_number("levels", q, positive=True, below=1) for q in np.atleast_1d(levels)]
        waits = process.waiting_time(_with_exposure(events, exposure), np.array(checked))
        times = {
            q: events.clock.from_floats(events.end + waits[:, j]) for j, q in enumerate(checked)
        }
        return pd.DataFrame(times).set_index(_sequence_index(events))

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
        """New sequences on [start, end] with no history, labelled from 0.

        `step` defaults to that of the fitted events. Stops with an error after `max_events` events in all.
        """
        fitted = self._training
        empty = Events.blank(
            check_count("n_sequences", n_sequences),
            start,
            end,
            step=fitted.step if fitted and step is None else step,
            unit=fitted.unit if fitted else None,
            sources=self.process_.source_labels(),
            exposure=exposure,
        )
        opening = empty.replace(end=empty.start - (empty.step or 0))
        paths = self._process_for(empty).simulate(
            opening,
            empty.end - opening.end,
            1,
            draw_seed(random_state),
            check_count("max_events", max_events),
        )
        np.minimum(paths.time, empty.end[0], out=paths.time)  # against rounding at the very end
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
        """Continuations after each window's end: sequence, path, [source,] time."""
        process = self._process_for(events)
        n_paths = check_count("n_paths", n_paths, high=(2**31 - 1) // events.n_sequences)
        paths = process.simulate(
            _with_exposure(events, exposure),
            np.full(events.n_sequences, events.clock.duration("horizon", horizon)),
            n_paths,
            draw_seed(random_state),
            check_count("max_events", max_events),
        )
        group = np.repeat(np.arange(len(paths.offsets) - 1), np.diff(paths.offsets))
        table = {"sequence": events.sequences[group // n_paths], "path": group % n_paths}
        if (sources := process.source_labels()) is not None:
            table["source"] = sources[paths.source]
        return pd.DataFrame({**table, "time": events.clock.from_floats(paths.time)})

    def intensity(self, events: Events, times: Column | int = 200) -> pd.DataFrame:
        """The rate of events given those before: sequence, time, [source,] intensity.

        `times` is a column, or a number of points to spread over the windows. After a window's
        end the rate is that given no further event; before its start it is NaN.
        """
        process = self._process_for(events)
        if isinstance(times, int | np.integer):
            grid = np.linspace(events.start.min(), events.end.max(), check_count("times", times))
            grid = np.unique(events.from_core(events.to_core("times", grid, round_up=True)))
        else:
            grid = np.sort(events.clock.to_floats("times", times))
        sources = process.source_labels()
        _check_rows(events, sources, len(grid), "pass fewer times, or events.select(...)")
        rates = process.intensity(events, grid)
        rates[grid < events.start[:, None]] = np.nan
        keys = {"sequence": events.sequences, "time": events.clock.from_floats(grid)}
        return _long_table({**keys, "source": sources}, {"intensity": rates})

    def event_scores(self, events: Events, since: Time = None) -> pd.DataFrame:
        """One row for each scored event.

        `log_density` scores the event and the quiet before it; `background` and `triggered` are
        the chances that it came from the baseline or from an earlier event.
        """
        terms = self._process_for(events).event_terms(events, _since(events, since))
        table = events.to_frame().assign(**terms._asdict(), triggered=1 - terms.background)
        return table[~np.isnan(terms.intensity)].reset_index(drop=True)

    def residuals(self, events: Events, since: Time = None, *, random_state: Seed = 0) -> Floats:
        """Time-rescaled gaps: independent unit exponentials if the model is true.

        The rescaled windows are joined end to end, so that censored gaps count in full.
        `random_state` matters only in discrete time, where counts are spread within their bins.
        """
        return self._process_for(events).residuals(
            events, _since(events, since), draw_seed(random_state)
        )

    def ks_test(self, events: Events, since: Time = None, *, random_state: Seed = 0) -> KSTest:
        """A Kolmogorov-Smirnov test of the residuals; conservative on the training events."""
        uniform = np.sort(-np.expm1(-self.residuals(events, since, random_state=random_state)))
        n = len(uniform)
        if not n:
            raise ValueError("no event is scored here, so there is nothing to test")
        distance = float(np.abs(uniform - (np.arange(n) + 0.5) / n).max() + 0.5 / n)
        return KSTest(distance, _ks_pvalue(distance, n), n)

    def _process_for(self, events: Events) -> P:
        """The process, once it is known to suit these events."""
        process = self.process_
        check_is_events(events)
        if events.sources is not None and process.source_labels() is None:
            raise ValueError("events has sources, but the model has none; drop the source column")
        if events.sources is None and process.source_labels() is not None:
            raise ValueError("the model has sources, so events needs a source column")
        if (fitted := self._training) is not None:
            if None not in (fitted.unit, events.clock.unit) and fitted.unit != events.clock.unit:
                raise ValueError(
                    f"the model counts time in {fitted.unit}; pass unit={fitted.unit!r}"
                )
            if fitted.step != events.step:
                raise ValueError(f"events has step={events.step}, but the model step={fitted.step}")
            if fitted.has_exposure != (events.exposure is not None):
                raise ValueError(
                    f"the model was fitted {'with' if fitted.has_exposure else 'without'} exposure, "
                    "which changes what its baseline means; pass the same here"
                )
        return process


def _ks_pvalue(distance: float, n: int) -> float:
    if n < 100:
        from scipy.stats import kstwo

        return float(kstwo.sf(distance, n))
    from scipy.special import kolmogorov

    # The exact distribution can take half a second; this corrected limit is within 0.001 of it.
    z = distance * n**0.5
    return float(kolmogorov(z + 1 / (6 * n**0.5) + (z - 1) / (4 * n)))


def _since(events: Events, since: Time) -> float | None:
    return None if since is None else events.clock.to_float("since", since)


def _check_rows(events: Events, sources: Labels | None, each: int, remedy: str) -> None:
    n_rows = events.n_sequences * each * (1 if sources is None else len(sources))
    if n_rows > MAX_ROWS:
        raise TooLargeError(
            f"the table would have {n_rows:,} rows, over the limit of {MAX_ROWS:,}; {remedy}"
        )


def _sequence_index(events: Events) -> pd.Index:
    return pd.Index(events.sequences, name="sequence", tupleize_cols=False)


def _with_exposure(events: Events, exposure: Exposure | None) -> Events:
    if exposure is None:
        return events
    if events.exposure is None:
        raise ValueError("exposure continues that of the events, but they have none")
    return events.replace(exposure=events.exposure.followed_by(exposure))


def _long_table(keys: dict[str, Labels | None], columns: dict[str, Any]) -> pd.DataFrame:
    """Arrays with one axis for each key, as one row for each combination."""
    axes = {name: labels for name, labels in keys.items() if labels is not None}
    index = np.indices([len(labels) for labels in axes.values()]).reshape(len(axes), -1)
    table = {name: labels[rows] for (name, labels), rows in zip(axes.items(), index, strict=True)}
    return pd.DataFrame(table | {name: values.ravel() for name, values in columns.items()})
