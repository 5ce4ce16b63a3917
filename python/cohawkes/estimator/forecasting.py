"""The table of a forecast: by period, and summed over sequences or sources."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._options import check_count, check_memory, check_number, draw_seed
from .._types import Floats, Ints, Seed
from ..data.clock import Clock
from ..data.events import Events
from ..prediction.arrivals import count_newcomers
from ..prediction.periods import Periods
from ..prediction.process import Process
from ..prediction.swings import Swings
from ..prediction.totals import bounds_of_sums, shared_variance
from .summary import TrainingData
from .tables import check_rows

_USUAL_PATHS = 1000
_USUAL_SEED = draw_seed(0)  # a new generator would be a good part of one subject's forecast


@dataclass(frozen=True)
class Question:
    """The checked options of a forecast."""

    by_sequence: bool
    by_source: bool
    level: float
    arrivals: bool
    n_paths: int | None
    seed: int

    @classmethod
    def of(
        cls,
        process: Process,
        by: str | Sequence[str] | None,
        level: float,
        arrivals: bool,
        n_paths: int | None,
        random_state: Seed,
    ) -> Question:
        kept = check_by(by, has_sources=process.source_labels() is not None)
        if arrivals and "sequence" in kept:
            raise ValueError(
                "subjects who have not arrived have no labels, so arrivals needs a sum over the "
                "sequences: by=() or --by none"
            )
        return cls(
            "sequence" in kept,
            "source" in kept,
            check_number("level", level, positive=True, below=1),
            bool(arrivals),
            None if n_paths is None else check_count("n_paths", n_paths, high=10**7),
            _USUAL_SEED if random_state == 0 else draw_seed(random_state),
        )

    @property
    def levels(self) -> Floats:
        return np.array([1 - self.level, 1 + self.level]) / 2


@dataclass(frozen=True)
class Past:
    """What only sums need of the past, so it is worked out on demand."""

    tick: float
    swings: Callable[[], Swings]
    arrived: Callable[[], Events]
    # Where the events are a sample: `count_sums` of the whole log, and how much larger that is.
    whole: Callable[[], tuple[Floats, Ints]] | None = None
    scale: float = 1.0


def check_by(by: str | Sequence[str] | None, *, has_sources: bool) -> tuple[str, ...]:
    """The label columns to keep, in the order of the table."""
    known = ("sequence", "source")[: 1 + has_sources]
    asked = known if by is None else tuple(by) if isinstance(by, list | tuple | set) else (by,)
    if any(name not in known for name in asked):
        raise ValueError(
            f"by={by!r} may name only {' and '.join(map(repr, known))}; by=() gives the grand total"
        )
    return tuple(name for name in known if name in asked)


def forecast_table(
    process: Process,
    events: Events,
    periods: Periods,
    question: Question,
    past: Past,
    fitted: TrainingData | None,
    times: Callable[[Floats], Any],
) -> pd.DataFrame:
    """`times` turns floats into the caller's times."""
    sources = process.source_labels() if question.by_source else None
    shape = (
        events.n_sequences if question.by_sequence else 1,
        len(periods.edges),
        1 if sources is None else len(sources),
    )
    check_rows(shape, "use longer periods, sum with by=, or pass events.select(...)")
    # A log of one sequence is its own total.
    alone = events.n_sequences == 1 and fitted is not None and fitted.n_sequences == 1
    if question.by_sequence and not alone:
        expected, bounds, _ = _counts(process, events, periods, question, by_sequence=True)
        assert bounds is not None
    else:
        n_paths = question.n_paths or _USUAL_PATHS
        check_memory(40 * n_paths * shape[1] * shape[2], "this sum", "use longer periods")
        expected, bounds = _sums(process, events, periods, question, past, fitted)

    sequence, source, period = np.indices((shape[0], shape[2], shape[1])).reshape(3, -1)
    table: dict[str, Any] = {}
    if question.by_sequence:
        table["sequence"] = events.sequences[sequence]
    if sources is not None:
        table["source"] = sources[source]
    first, last = periods.opening.min(), periods.opening.max()
    if question.by_sequence and first < last:
        table["start"] = times(periods.opening[sequence] + periods.leads[period])
        table["end"] = times(periods.opening[sequence] + periods.edges[period])
    else:
        both = times(np.concatenate([first + periods.leads, last + periods.edges]))
        table["start"], table["end"] = both.take(period), both.take(shape[1] + period)
    table["expected"] = expected[sequence, period, source]
    table["lower"], table["upper"] = (bounds[sequence, period, source, side] for side in (0, 1))
    result = pd.DataFrame(table, copy=False)
    result.attrs["level"] = question.level
    return result


def caller_times(clock: Clock, ratio: float) -> Callable[[Floats], Any]:
    """From floats that are `ratio` times this clock's to the caller's numbers or datetimes."""
    return lambda floats: getattr(found := clock.from_floats(floats / ratio), "array", found)


def _counts(
    process: Process, events: Events, periods: Periods, question: Question, *, by_sequence: bool
) -> tuple[Floats, Ints | None, Ints | None]:
    return process.counts(
        events,
        periods.edges,
        question.levels,
        question.n_paths,
        question.seed,
        by_sequence=by_sequence,
        by_source=question.by_source,
    )


def count_sums(
    process: Process, events: Events, periods: Periods, question: Question
) -> tuple[Floats, Ints]:
    """The expected counts and the simulated ones, summed over the sequences."""
    expected, _, totals = _counts(process, events, periods, question, by_sequence=False)
    assert totals is not None
    return expected, totals


def _sums(
    process: Process,
    events: Events,
    periods: Periods,
    question: Question,
    past: Past,
    fitted: TrainingData | None,
) -> tuple[Floats, Ints]:
    expected, totals = (
        past.whole() if past.whole else count_sums(process, events, periods, question)
    )
    rng, n_fitted = np.random.default_rng(question.seed), fitted.n_scored if fitted else None
    variance = shared_variance(expected[0], totals, periods, past.swings(), n_fitted)
    groups: list[tuple[Any, Floats]] = [(totals, variance)]
    if question.arrivals:
        if periods.opening.min() < periods.opening.max():
            raise ValueError("arrivals needs windows that all end at the same time")
        new = count_newcomers(
            process,
            past.arrived(),
            periods,
            past.tick,
            len(totals),
            rng,
            by_source=question.by_source,
        )
        # Old sequences may swing far more than the arrival of new ones does.
        groups.append((past.scale * new.totals, np.minimum(variance, new.unsteadiness)))
        expected = expected + past.scale * new.expected
    return expected, bounds_of_sums(groups, question.levels, rng)[None]
