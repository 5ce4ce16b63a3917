"""Groups of subjects, described in plain columns."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .._types import Duration, Ints
from ..data.events import Events
from .model import Model


def describe_segments(
    model: Model[Any], events: Events, segment: Ints, horizon: Duration | None
) -> pd.DataFrame:
    """A row for each segment that has subjects; `segment` follows `events.sequences`."""
    day, scored = events.clock.day, events.packed.stop - events.packed.first
    subjects = pd.DataFrame(
        {
            "events": scored,
            "watched": (events.end - events.start) / (365.25 * day if day else 1),
            "quiet": np.where(events.lengths > 0, events.end - events.last_time, np.nan)
            / (day or 1),
            "alive": model.p_alive(events).to_numpy(),
        }
    )
    if horizon is not None:
        table = model.forecast(events, horizon, n_paths=1)
        subjects["expected"] = table["expected"].to_numpy()
    groups = subjects.groupby(pd.Index(segment, name="segment"))
    sums = groups.sum()
    columns = {
        "subjects": groups.size(),
        "share": groups.size() / len(subjects),
        "events_per_year" if day else "rate": sums["events"] / sums["watched"],
        "days_since_last" if day else "time_since_last": groups["quiet"].median(),
        "still_active": groups["alive"].mean(),
    }
    return pd.DataFrame(columns | ({} if horizon is None else {"expected": sums["expected"]}))
