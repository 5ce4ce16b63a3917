"""Whether events suit a fitted model, and the same events on that model's clock."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from ..data.events import Events
from ..data.exposure import Exposure
from ..prediction.process import Process
from .summary import TrainingData

M = TypeVar("M", bound=Callable[..., Any])
_NOT_HERE = (
    "needs events on one machine, but these are sharded; use events.sample() or "
    "events.select(labels), or work on every shard with events.map_shards"
)


class RemoteEvents(ABC):
    """Events that are not on this machine. They run a model's methods themselves."""

    @abstractmethod
    def run(self, model: Any, method: str, *args: Any, **options: Any) -> Any: ...

    def __getattr__(self, name: str) -> NoReturn:
        if name in dir(Events) or name in Events.__annotations__:
            raise AttributeError(f"events.{name} {_NOT_HERE}")
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")


def also_remote(method: M) -> M:
    """Let a model's method take `RemoteEvents` too."""

    @wraps(method)
    def either(self: Any, events: Any, *args: Any, **options: Any) -> Any:
        if isinstance(events, RemoteEvents):
            return events.run(self, method.__name__, *args, **options)
        return method(self, events, *args, **options)

    return cast(M, either)


def check_is_events(events: object) -> None:
    """Refuse anything but `Events`."""
    if isinstance(events, RemoteEvents):
        raise TypeError(f"this {_NOT_HERE}")
    if not isinstance(events, Events):
        raise TypeError(
            f"events must be a cohawkes.Events, not {type(events).__name__}; "
            "build one with Events(time, sequence)"
        )


def check_suits(events: Events, process: Process, fitted: TrainingData | None) -> None:
    """Refuse events that the process would misread as they stand."""
    check_is_events(events)
    if events.sources is not None and process.source_labels() is None:
        raise ValueError("events has sources, but the model has none; drop the source column")
    if events.sources is None and process.source_labels() is not None:
        raise ValueError("the model has sources, so events needs a source column")
    if fitted is None:
        return
    _check_clock(events, fitted)
    if fitted.unit not in (None, events.clock.unit):
        raise ValueError(f"the model counts time in {fitted.unit}; pass unit={fitted.unit!r}")
    if fitted.step != events.step and not (
        fitted.step and events.step and abs(events.step / fitted.step - 1) < 1e-9
    ):
        raise ValueError(f"events has step={events.step}, but the model step={fitted.step}")
    if fitted.has_exposure != (events.exposure is not None):
        raise ValueError(
            f"the model was fitted {'with' if fitted.has_exposure else 'without'} exposure, "
            "which changes what its baseline means; pass the same here"
        )


def on_model_clock(events: Events, fitted: TrainingData | None) -> Events:
    """The events in the model's unit and time zone, so that rates and rhythms keep their meaning."""
    check_is_events(events)
    if fitted is None or fitted.unit is None or events.clock.unit is None:
        return events
    own_zone = TrainingData.zone_of(events.clock)
    return events.in_unit(fitted.unit, None if own_zone in (None, fitted.zone) else fitted.zone)


def check_up_to_date(events: Events, fitted: TrainingData | None) -> None:
    """Refuse to look ahead from a window that closes early only because its rows do."""
    if not events.end_is_default or fitted is None or fitted.end is None:
        return
    known = fitted.end - (TrainingData.epoch_of(events.clock) if fitted.unit else 0)
    # A fair share of the log has an event among the last few hundred of the whole.
    if known - events.end.max() > fitted.span * min(0.01, 200 / fitted.n_scored):
        own, fitted_end = (events.clock.show(t) for t in np.array([events.end.max(), known]))
        raise ValueError(
            f"these events stop at {own}, well before the end of the fitted data ({fitted_end}), "
            "so the quiet since then would be ignored; say until when they were observed, with "
            "end= in Events or --end"
        )


def with_exposure(events: Events, exposure: Exposure | None) -> Events:
    """The events with their exposure continued by this one."""
    if exposure is None:
        return events
    if events.exposure is None:
        raise ValueError("exposure continues that of the events, but they have none")
    return events.replace(exposure=events.exposure.followed_by(exposure))


def _check_clock(events: Events, fitted: TrainingData) -> None:
    if fitted.unit is None and events.clock.origin is not None:
        raise ValueError(
            "the model was fitted to numbers of no declared unit, but these events hold datetimes; "
            "give them as the same kind of number, or refit with the unit declared (unit= or --unit)"
        )
    if fitted.unit is not None and events.clock.unit is None:
        raise ValueError(
            f"the model counts time in {fitted.unit}, but these events hold plain numbers; declare "
            "what they count (unit= or --unit), such as seconds for Unix times"
        )
