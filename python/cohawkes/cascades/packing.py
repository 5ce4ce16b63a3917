"""Events with sources, as the cascade kernels take them."""

from __future__ import annotations

import numpy as np

from .. import backend
from .._types import Floats, Ints, Labels
from ..data.events import Events
from ..data.labels import locate, show


def source_codes(events: Events, sources: Labels | None) -> Ints:
    """Each event's position in `sources`, which may be a fitted model's."""
    if sources is None or events.sources is None or events.source is None:
        return np.zeros(events.n_events, np.int32)
    if sources is events.sources:
        return events.source
    codes = locate(sources, events.sources).astype(np.int32)[events.source]
    if (codes < 0).any():
        label = show(events.sources[events.source[np.argmin(codes)]])
        raise ValueError(
            f"events has source {label}, which the model does not know; drop its events, or refit "
            "(from_params takes the labels as sources)"
        )
    return codes


def pack_cascades(
    events: Events,
    sources: Labels | None,
    gate: str,
    windows: backend.Sequences | None = None,
    weights: Floats | None = None,
) -> backend.Cascades:
    """`windows` is a view of `events.packed`, by default the whole."""
    windows = events.packed if windows is None else windows
    if weights is not None:
        windows, weights = windows.take(np.flatnonzero(weights)), weights[weights > 0]
    exposure = None
    if events.exposure is not None and sources is not None:
        exposure = events.exposure.rows(events, sources)
    return backend.Cascades(
        windows,
        source_codes(events, sources),
        1 if sources is None else len(sources),
        exposure=exposure,
        gate=gate,
        discrete=events.step is not None,
        weights=weights,
    )
