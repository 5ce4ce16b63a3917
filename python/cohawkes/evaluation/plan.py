"""A horizon, a period and a number of cuts that suit a log, for when none is given."""

from __future__ import annotations

import numpy as np

from .._types import Duration
from ..data.events import Events
from ..prediction.periods import coarse_tick, is_month

_HORIZONS = (
    "10 minutes",
    "1 hour",
    "6 hours",
    "1 day",
    "7 days",
    "4 weeks",
    "13 weeks",
    "52 weeks",
)
_PERIODS = (
    "1 second",
    "1 minute",
    "10 minutes",
    "1 hour",
    "1 day",
    "1 week",
    "4 weeks",
    "52 weeks",
)
_LEAST_PER_PERIOD = 10


def usual_horizon(events: Events) -> Duration:
    """The longest round horizon that is at most a fifth of the log."""
    span, tick = _span(events), coarse_tick(events)
    named = [name for name, length in _named(events, _HORIZONS) if length <= span / 5]
    return named[-1] if named else _round(span / 5, tick)


def usual_period(events: Events, horizon: Duration) -> Duration:
    """The shortest round period that gives a readable curve, or the whole horizon."""
    whole, tick = events.clock.duration("horizon", horizon, events.end.max()), coarse_tick(events)
    rate = events.n_events / _span(events)
    fitting = [(name, length) for name, length in _named(events, _PERIODS) if length <= whole / 2]
    for name, length in fitting:
        if (
            whole / length <= (170 if name == "1 hour" else 60)
            and rate * length >= _LEAST_PER_PERIOD
        ):
            return name
    if fitting and whole / fitting[-1][1] <= 60:
        return fitting[-1][0]
    length = _round(
        max(whole / 8, min(_LEAST_PER_PERIOD / rate if rate else whole, whole / 2)), tick
    )
    return length if length < whole else horizon


def usual_cuts(events: Events, horizon: Duration) -> int:
    """Up to three horizons, within the later half of the log; or one, if it leaves a third."""
    share = events.clock.duration("horizon", horizon, events.end.max()) / _span(events)
    return int(np.clip(0.5 / share + 0.05, share < 2 / 3, 3))


def _span(events: Events) -> float:
    return float(events.end.max() - events.start.min()) + coarse_tick(events) or 1.0


def _named(events: Events, names: tuple[str, ...]) -> list[tuple[str, float]]:
    """Those of these lengths that are whole ticks of the clock."""
    if events.clock.unit is None:
        return []
    tick = coarse_tick(events)
    if is_month(events.clock, tick):
        return [(f"{count} month{'s' * (count > 1)}", count * tick) for count in (1, 3, 6, 12)]
    lengths = [events.clock.duration("", name) for name in names]
    pairs = zip(names, lengths, strict=True)
    return [
        (name, x) for name, x in pairs if not tick or (x >= tick and (x / tick + 1e-6) % 1 < 2e-6)
    ]


def _round(length: float, tick: float) -> float:
    """Down to 1, 2 or 5 times a power of ten, in ticks if there are any."""
    count = max(length / tick, 1) if tick else length
    power = 10.0 ** np.floor(np.log10(count))
    return float(max(k for k in (1, 2, 5) if k * power <= count * (1 + 1e-9)) * power * (tick or 1))
