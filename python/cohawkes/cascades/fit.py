"""From events and settings to a cascade process and the report of its fit."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .. import backend
from .._options import check_memory
from .._types import Floats
from ..data.events import Events
from ..estimator.summary import FitReport
from ..intensity.choice import price
from ..intensity.rounding import find_grid
from ..optimize.checkpoint import Checkpoint
from ..optimize.runtime import Progress
from .axis import Axis, first_repeat
from .climber import Climber, stop_reason
from .parts.baseline import Baseline
from .parts.climbing import Fit, slack
from .parts.excitation import Excitation
from .parts.objective import Data, PartsObjective
from .parts.pairs import count_pairs
from .parts.parameters import PartsParameters
from .parts.screen import has_noisy_pairs, needs_parts, weigh_plain_influence
from .parts.search import INFLUENCE_LEVEL, LEAST_TOLERANCE, Search
from .plain.fit import IMPOSSIBLE, fit_plain
from .process import CascadeProcess
from .settings import PARTS, Settings

Path = str | os.PathLike[str]
Result = tuple[CascadeProcess, FitReport]

# Rounding changes who seems to follow whom once this share of the events tie with another.
_LEAST_TIES = 0.02
# A vanilla fit with fewer events than this for each pair is pruned without being tried in full.
_EVENTS_PER_PAIR, _FEW_SOURCES = 50, 16
NO_EXCITATION = Settings(1, None, None, None, "all", 0.0, 0.0, LEAST_TOLERANCE, 5000, False)


def fit_cascades(
    settings: Settings, events: Events, weights: Floats | None, checkpoint: Path | None
) -> Result:
    """The plain model if that is asked for or is all that the data need; else one with parts."""
    if settings.rank is None:
        _check_fits_in_memory(events)
    with Progress("Fitting", settings.progress) as progress:
        saved = Checkpoint(checkpoint, lambda: _identity(settings, events, weights))
        climber = Climber(settings.max_iter, progress, saved)
        if settings.parts == () or events.sources is None:
            at, report, _ = fit_plain(settings, events, weights, climber)
            return CascadeProcess(
                events.sources, at.per(1 / (events.step or 1)), settings.gate
            ), report
        axis, once = Axis(events, _find_tick(settings, events)), _adopts_once(settings, events)
        plain, prune = None, _has_many_pairs(settings, events)
        if settings.parts is None and not (axis.tick or once or prune):
            plain, prune, suffices = _try_plain(settings, events, weights, climber)
            if suffices:
                return plain
        search = Search(
            Data(settings, axis, events.sources, weights), climber, settings.parts, once
        )
        process, report = _result(search, search.run())
    excitation = process.general.excitation
    only_pruned = process.parts in ((), ("pruning",)) and excitation.has_influence
    only_pruned = only_pruned and excitation.rank <= (settings.rank or 1)
    return plain if plain and only_pruned and not prune else (process, report)


def fit_without_excitation(events: Events) -> Result:
    """The baseline's parts alone: the rival to every claim of influence."""
    settings = NO_EXCITATION
    data = Data(settings, Axis(events, _find_tick(settings, events)), events.sources, None)
    search = Search(data, Climber(settings.max_iter), None, _adopts_once(settings, events))
    process, report = _result(search, search.without_excitation())
    return replace(process, influence_test=None), report


def _try_plain(
    settings: Settings, events: Events, weights: Floats | None, climber: Climber
) -> tuple[Result, bool, bool]:
    """The plain fit, whether it calls for pruning, and whether it will do as it is."""
    at, report, cascades = fit_plain(settings, events, weights, climber)
    test = weigh_plain_influence(settings, cascades, at, report.log_likelihood)
    process = CascadeProcess(
        events.sources, at.per(1 / (events.step or 1)), settings.gate, influence_test=test
    )
    penalised = settings.l1 or settings.l2
    prune = test.pvalue >= INFLUENCE_LEVEL and len(at.own) > 1
    prune = prune or (
        settings.rank is None and not penalised and has_noisy_pairs(settings, cascades, at)
    )
    return (process, report), prune, not prune and not needs_parts(settings, events, at)


def _result(search: Search, fit: Fit) -> Result:
    data, settings, at = search.data, search.data.settings, fit.at
    if not np.isfinite(fit.value):
        raise ValueError(IMPOSSIBLE)
    excitation, n_events = at.excitation, data.scales.n_scored
    excited = excitation.has_influence or excitation.own.any()
    if settings.decay is None:
        excitation = excitation.take_scales(np.argsort(excitation.decay))
    kept = {
        "timescales": excited and settings.n_timescales is None and len(excitation.decay) > 1,
        "rounding": data.axis.tick or (excited and excitation.same_bin),
        "once": at.once,
        "delays": excitation.has_delays,
        "pruning": excited
        and (settings.rank is None or not excitation.rank)
        and len(excitation.pair) < count_pairs(data),
    } | dict.fromkeys(at.baseline.parts, True)
    parts = tuple(name for name in PARTS if kept.get(name) or name in (settings.parts or ()))
    process = CascadeProcess(
        data.axis.events.sources,
        at_mean_rates(fit).with_excitation(excitation).per(1 / data.axis.width),
        settings.gate,
        parts,
        data.axis.tick,
        excitation.shares(data.counts),
        settings.n_timescales is None,
        search.test,
    )
    scores = process.log_likelihood(data.axis.events, None)
    # A free pair that is noise costs a quarter of a nat on new events, as half of them sit at 0.
    gains = {"pruning": (count_pairs(data) - len(excitation.pair)) / 4} | search.gains
    tolerance = max(settings.tol, LEAST_TOLERANCE) * slack(fit.optimum.x)
    slow, fast = data.decay_limits
    at_limit = excitation.decay.min() < 1.01 * slow or excitation.decay.max() > 0.99 * fast
    return process, FitReport.of(
        fit.optimum._replace(optimality=fit.optimum.optimality / n_events),
        tolerance,
        float(scores[data.kept] @ data.weights),
        at_boundary=("decay",) if excited and settings.decay is None and at_limit else (),
        gains={name: float(gains[name]) for name in parts if name in gains},
        reason=stop_reason(fit.optimum, tolerance * n_events, settings.max_iter),
        stalled=fit.optimum.optimality > tolerance * n_events
        and fit.optimum.n_iter < settings.max_iter,
    )


def at_mean_rates(fit: Fit) -> PartsParameters:
    """The same model, with rates that are means over the windows and the cascades."""
    at, data = fit.at, fit.objective.data
    silent = Excitation.none(len(data.counts), at.excitation.decay)
    flat = PartsParameters(Baseline(at.baseline.rates), silent, at.once)
    prior = at.baseline.prior(data.ties)
    popularity = data.weights * (1 if prior is None else prior[0] / prior[1])
    mean = popularity @ fit.objective.evaluate(at).expected
    mean /= data.weights @ PartsObjective(data, flat).evaluate(flat).expected
    baseline = replace(
        at.baseline, rates=at.baseline.rates * mean, level=float(at.baseline.level / mean)
    )
    return at.with_baseline(baseline)


def _find_tick(settings: Settings, events: Events) -> float:
    """The grid that the times were rounded to, if they have no step and it matters; else 0."""
    named = settings.parts is not None and "rounding" in settings.parts
    if events.step is not None or not (named or settings.parts is None):
        return 0.0
    grid = find_grid(events, always=named)
    if (
        grid is None
        and not named
        and np.count_nonzero(np.diff(events.time) == 0) < _LEAST_TIES * events.n_events
    ):
        return 0.0
    gaps = np.diff(np.unique(events.time))
    guess = grid.width if grid is not None and grid.regular else gaps.min(initial=np.inf)
    cells = gaps / guess
    # A panel of a few waves has too few gaps for find_grid to rule out chance; its ties do.
    if not len(gaps) or not (
        (grid and grid.regular) or np.abs(cells - np.round(cells)).max() < 1e-6
    ):
        if named:
            raise ValueError("parts names 'rounding', but the times lie on no grid")
        return 0.0
    # The width is taken over the whole span, so that uneven cells do not add up.
    width = gaps.sum() / max(np.round(cells).sum(), 1)
    tied = np.abs(np.diff(events.time)) < width / 2
    tied[events.offsets[(events.offsets > 0) & (events.offsets < events.n_events)] - 1] = False
    return float(width) if named or tied.mean() >= _LEAST_TIES else 0.0


def _adopts_once(settings: Settings, events: Events) -> bool:
    """Whether no source appears twice in a cascade, where chance would have had many do so."""
    assert events.sources is not None and events.source is not None
    named, lengths = settings.parts is not None, events.lengths
    if (named and "once" not in (settings.parts or ())) or (
        not named and lengths.max() > len(events.sources)
    ):
        return False
    repeat = first_repeat(events)
    if named and repeat is not None:
        raise ValueError(f"parts names 'once', but {repeat}")
    match = np.square(np.bincount(events.source) / events.n_events).sum()
    return named or (
        repeat is None and match * (lengths @ (lengths - 1)) / 2 > price(1, events.n_events)
    )


def _has_many_pairs(settings: Settings, events: Events) -> bool:
    size = 1 if events.sources is None else len(events.sources)
    if settings.rank is not None or settings.l1 or settings.l2 or size <= _FEW_SOURCES:
        return False
    return events.n_events < _EVENTS_PER_PAIR * settings.n_excitation_parameters(size)


def _identity(settings: Settings, events: Events, weights: Floats | None) -> Iterator[Any]:
    """What a checkpoint must have in common with the fit that resumes from it."""
    yield from vars(replace(settings, max_iter=0, progress=None)).values()
    yield from (events.time, events.source, events.packed.first, events.start, events.end)
    yield from (events.step, weights, events.clock.unit)
    yield from Axis(events).exposure(events.sources) or ()
    if events.calendar is not None:
        yield from events.calendar_steps()


def _check_fits_in_memory(events: Events) -> None:
    """A dozen matrices, and for each thread one target's events by sources."""
    if events.sources is not None and events.source is not None:
        m = len(events.sources)
        busiest = events.n_events
        if m * busiest > 1e8:
            busiest = np.sort(np.bincount(events.source))[-backend.get_num_threads() :].sum()
        what = f"a vanilla fit of {m:,} sources"
        check_memory(
            8 * m * (12 * m + int(busiest)),
            what,
            "use CoarseHawkes, which grows with events plus sources",
        )
