"""New events on a state's clock, split into those of known subjects and of newcomers."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import backend
from .._types import Floats, Ints
from ..data.clock import Clock
from ..data.events import Events
from ..data.exposure import Exposure
from ..data.log import Runs
from ..io.archive import Plain
from .subjects import SubjectRows


def move_to(batch: Events, frame: Events) -> Events:
    """The batch with floats that count from the same origin, and on the same grid, as the frame's."""

    def moved(name: str, floats: Floats) -> Floats:
        floats = convert(floats, batch.clock, frame.clock)
        return frame.from_core(frame.to_core(name, floats))

    received = batch.received and (moved("time", batch.received.times), batch.received.offsets)
    return batch.replace(
        **{name: moved(name, getattr(batch, name)) for name in ("time", "start", "end")},
        clock=frame.clock,
        step=frame.step,
        grid_origin=frame.grid_origin,
        received=received,
    )


def convert(floats: Floats, old: Clock, new: Clock) -> Floats:
    """The same instants on another clock."""
    if (
        old.origin is None
        and new.origin is None
        and (old.unit == new.unit or not old.unit or not new.unit)
    ):
        return floats
    if old.unit is None or new.unit is None:
        raise ValueError("the state and the new events must both hold datetimes, or both numbers")
    return floats if old == new else new.from_dates(old.to_dates(floats))


def gather(rows: Ints, owner: Ints, times: Floats, source: Ints | None = None) -> Any:
    """Times, offsets and sources, for the subjects in these sorted rows; `owner` is each time's row."""
    return backend.sort_events(
        np.searchsorted(rows, owner).astype(np.int32), len(rows), times, source
    )


def received_by_known(
    batch: Events, given: Events, rows: Ints, subjects: SubjectRows
) -> tuple[Ints, Floats]:
    """The state's row and the time for each event aimed at a known subject, with or without rows."""
    if batch.received is None:
        return np.empty(0, np.int64), np.empty(0)
    owner, times = np.repeat(rows, np.diff(batch.received.offsets)), batch.received.times
    if (outside := given.received_outside) is not None:
        owner = np.r_[owner, subjects.find(np.asarray(outside[0]))]
        times = np.r_[times, convert(outside[1], given.clock, batch.clock)]
    return owner[owner >= 0], times[owner >= 0]


def continued(frame: Events, batch: Events) -> Events:
    """The frame with the batch's exposure and calendar taking over from its own."""
    exposure, calendar = frame.exposure, frame.calendar
    if batch.exposure is not None:
        exposure = exposure.followed_by(batch.exposure) if exposure else batch.exposure
    if calendar is not None and (later := batch.calendar) is not None:
        if set(later) != set(calendar):
            raise ValueError(f"the new calendar must have the state's columns: {list(calendar)}")
        old = frame.calendar_steps()[0][:-1]
        new = convert(batch.calendar_steps()[0][:-1], batch.clock, frame.clock)
        calendar = pd.concat([calendar[old < new[0]], later], ignore_index=True)
        calendar.index = pd.Index(frame.clock.from_floats(np.r_[old[old < new[0]], new]))
    return frame.replace(exposure=exposure, calendar=calendar)


def frame_of(events: Events) -> Events:
    """What all sequences share, with no sequence left: the clock, the grid, exposure and calendar."""
    return events.take(np.empty(0, np.int64)).replace(
        covariates=None, memory=None, end_is_default=False, received_outside=None
    )


def frame_to_plain(frame: Events) -> Plain:
    """A frame as plain data, with its times as floats."""
    clock, exposure, calendar = frame.clock, None, None
    if frame.exposure is not None:
        table = frame.exposure.to_frame()
        table["time"] = clock.to_floats("exposure time", table["time"])
        exposure = {name: table[name].to_numpy() for name in table}
    if (table := frame.calendar) is not None:
        calendar = table.set_axis(frame.calendar_steps()[0][:-1])
    return {
        "origin": None if clock.origin is None else clock.origin.isoformat(),
        "zone": clock.zone,
        "unit": clock.unit,
        "by_calendar": clock.by_calendar,
        "step": frame.step,
        "grid_origin": frame.grid_origin,
        "sources": frame.sources,
        "has_targets": frame.received is not None,
        "exposure": exposure,
        "calendar": calendar,
    }


def frame_from_plain(plain: Plain) -> Events:
    """The inverse of `frame_to_plain`."""
    origin = plain["origin"] and pd.Timestamp(plain["origin"]).as_unit("us")
    if origin is not None and plain["zone"]:
        origin = origin.tz_convert(plain["zone"])
    clock = Clock(origin, plain["unit"], plain["by_calendar"])
    exposure, calendar = plain["exposure"], plain["calendar"]
    if exposure is not None:
        exposure = Exposure(**exposure | {"time": clock.from_floats(exposure["time"])})
    if calendar is not None:
        calendar = calendar.set_axis(clock.from_floats(calendar.index.to_numpy(float)))
    return frame_of(Events.blank(1, 0.0, 1.0, sources=plain["sources"])).replace(
        clock=clock,
        step=plain["step"],
        grid_origin=plain["grid_origin"],
        received=Runs(np.empty(0), np.zeros(1, np.int64)) if plain["has_targets"] else None,
        exposure=exposure,
        calendar=calendar,
    )
