"""A fit to shards: the usual fit to a sample, and from there a climb of the likelihood of them all."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from ..cascades.coarse import CoarseHawkes
from ..estimator.summary import TrainingData
from ..harmless.estimator import Harmless
from ..hawkes import Hawkes
from ..optimize.runtime import Progress, single_threaded_blas
from .building import join
from .cascades import refine_cascades
from .events import ShardedEvents
from .sequences import refine_harmless, refine_pooled

_FITTED: Any = Harmless, Hawkes, CoarseHawkes
_REFINERS: dict[str, Any] = {
    "pooled": refine_pooled,
    "pooled with parts": refine_pooled,
    "population": refine_harmless,
    "population with parts": refine_harmless,
    "cascade": refine_cascades,
}


def fit(model: Any, events: ShardedEvents, graph: Any = None, **options: Any) -> Any:
    if not isinstance(model, _FITTED):
        raise TypeError(
            f"{type(model).__name__} cannot fit sharded events; use Harmless, Hawkes or "
            "CoarseHawkes, or fit it to events.sample()"
        )
    for name, value in {"graph": graph, **options}.items():
        if value is not None:
            raise TypeError(
                f"a fit to sharded events takes no {name}; drop it, or fit on one machine"
            )
    sample, pilot = events.sample(), copy.copy(model)
    pooled = not isinstance(model, Harmless) and sample.sources is None
    busiest = max((shard.longest for shard in events.census), key=lambda longest: longest[0])[1]
    if pooled and busiest not in sample.sequences:
        # If the log has a bot, the sample must show it, or the model would have no room for one.
        sample = join([sample, events.select([busiest])], None)
    pilot._quiet = True
    pilot.fit(sample)
    process, report = pilot.process_, pilot.report_
    if sample.n_sequences < events.n_sequences:
        with single_threaded_blas(), Progress("Fitting all shards", model.progress) as progress:
            refine = _REFINERS[process.kind]
            process, found = refine(pilot, sample, events, progress)
        pilot._process, scale = process, events.n_scored() / sample.n_scored()
        note = (
            f"Fitted to {events.n_shards:,} shards. The choice of parts, and any test or table of "
            f"subjects, rest on a sample of {sample.n_sequences:,} sequences."
        )
        report = replace(
            found,
            log_likelihood=pilot.log_likelihood(events),
            n_parameters=report.n_parameters,
            gains={
                name: gain * scale for name, gain in report.gains.items() if name in pilot.parts_
            },
            notes=(*report.notes, note),
        )
    return model._finish_fit(_training(events, pilot._training), process, report)


def _training(events: ShardedEvents, of_sample: Any) -> TrainingData:
    ends = np.ravel([shard.ends for shard in events.census])
    return replace(
        of_sample,
        n_sequences=events.n_sequences,
        n_scored=events.n_scored(),
        end=None if np.ptp(ends) else of_sample.end,
        span=float(ends.max() - min(shard.first_start for shard in events.census)),
    )
