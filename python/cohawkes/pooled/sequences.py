"""`Hawkes` on events without sources."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._options import check_timescales
from .._types import Floats
from ..data.events import Events
from ..estimator.summary import FitReport
from ..intensity.choice import check_parts
from ..intensity.layout import Parameters
from ..intensity.objective import Objective
from ..intensity.part import Intensity
from ..intensity.parts import NAMES, Kernel, Mix
from ..intensity.selection import LEAST_GAIN, SAMPLE, Selection, choose_grid
from ..intensity.starts import plain_start
from ..intensity.stream import Stream
from ..optimize.newton import Optimum
from ..optimize.scoring import Ascent
from ..prediction.process import Process
from ..prediction.with_parts import FittedParts
from .fit import PooledFit, fit_pooled
from .process import PooledParts, Univariate

_ALONE = np.ones((1, 1))
_GROWTH = 5


def fit_sequences(
    events: Events,
    weights: Floats | None,
    *,
    parts: Any,
    decay: float | Sequence[float] | None,
    n_timescales: int | None,
    penalty: tuple[float, float],
    tol: float,
    max_iter: int,
) -> tuple[Process, FitReport]:
    """The plain fit, unless a part is named or earns its place, or excitation does not."""
    named, (fixed, count) = (
        check_parts(parts, NAMES),
        check_timescales(decay, 1 if n_timescales is None else n_timescales),
    )
    unpenalised = weights is None and not any(penalty)
    n_plain = 1 + count * (1 + (fixed is None)) if unpenalised else None
    fit_plain = partial(
        fit_pooled, decay=fixed, n_timescales=count, penalty=penalty, tol=tol, max_iter=max_iter
    )
    if named == ():
        return _as_plain(fit_plain(events.packed, weights=weights), penalty, tol, n_plain)

    grid = choose_grid(events, named)
    stream = Stream.of(events, grid, weights=weights)
    stream = (stream if weights is None else stream.take(np.flatnonzero(weights))).with_suspects()
    usual = stream if stream.suspects is None else stream.take(np.flatnonzero(~stream.suspects))
    plain = fit_plain(usual.own, weights=usual.weights)
    sample = stream.sample(SAMPLE / 2)[1]
    # Parts are chosen by the number of events, whatever the weights' scale.
    if sample.weights is not None:
        sample = replace(sample, weights=sample.weights / sample.typical_weight())
    share, unit = sample.scales.n_scored / stream.scales.n_scored, stream.typical_weight()
    selection = Selection(
        Objective.of(sample, None, (penalty[0] * share, penalty[1] * share)), sample, named
    )
    explicit = None if decay is None and n_timescales is None else count
    chosen = selection.run(selection.fit(_start(plain, sample, fixed, explicit)))
    model = chosen.point.model
    if not _has_odd_subjects(model, stream):
        model = replace(model, odd_rate=None)
        bare = grid is None and not model.names()
        if bare and not len(model[Kernel].floor):
            return _as_poisson(stream, tol, 1 if weights is None else None)
        # A plain fit may find a kernel far slower than the windows, with any excitation.
        if bare and (fixed is not None or plain.decay.min() * stream.scales.longest_window > 0.5):
            return _as_plain(
                plain if usual is stream else fit_plain(stream.own, weights=stream.weights),
                penalty,
                tol,
                n_plain,
            )

    inverse, tolerance = chosen.inverse * share, max(tol * stream.n_scored, LEAST_GAIN) * unit
    # Most steps are taken on ever larger samples, where they are cheap.
    n_stages = max(int(np.log(stream.n_scored / SAMPLE) / np.log(_GROWTH)), 0)
    for stage in range(n_stages, -1, -1):
        batch = stream.sample(stream.n_scored / _GROWTH**stage)[1] if stage else stream
        part = batch.scales.n_scored / stream.scales.n_scored
        objective = Objective.of(batch, None, (penalty[0] * part, penalty[1] * part))
        ascent = Ascent(objective.start(model), inverse / part)
        history = [ascent.point.value]
        least = tolerance * batch.typical_weight() / unit
        while ascent.gain > least and not ascent.stalled and len(history) <= max_iter:
            ascent = ascent.step(objective.move)
            history.append(ascent.point.value)
        model, inverse = ascent.point.model, ascent.inverse * part
    point = ascent.point
    process = PooledParts(
        FittedParts.of(replace(point.model, odd_rate=stream.scales.rate), grid, stream)
    )
    report = FitReport.of(
        Optimum(point.x, point.value, ascent.gain / stream.n_scored / unit, history),
        tolerance / stream.n_scored / unit,
        float(
            process.log_likelihood(events, None)
            @ (np.ones(events.n_sequences) if weights is None else weights)
        ),
        n_parameters=round(point.n_parameters) if unpenalised else None,
        gains={name: gain / share for name, gain in selection.gains.items()},
    )
    return process, report


def _start(plain: PooledFit, sample: Stream, fixed: Floats | None, count: int | None) -> Intensity:
    """In logs, what starts near 0 or at a limit could never leave it."""
    slow, *_, fast = sample.scales.decay_grid()
    first = Parameters(
        np.array([max(plain.baseline, 0.01 * sample.scales.rate)]),
        np.clip(plain.excitation, 0.01, 2)[None],
        (np.clip(plain.decay, slow, fast) if fixed is None else fixed)[None],
    )
    return plain_start(
        sample, first, Mix.at(_ALONE), spread=0.0, count=count, learned=fixed is None
    )


def _has_odd_subjects(model: Intensity, stream: Stream) -> bool:
    if stream.suspects is None:
        return False
    chances = model.predictor(stream.take(np.flatnonzero(stream.suspects)), _ALONE).describe()[0]
    return bool((chances[:, -1] > 0.5).any())


def _as_plain(
    plain: PooledFit, penalty: tuple[float, float], tol: float, n_parameters: int | None
) -> tuple[Process, FitReport]:
    baseline, excitation, decay, optimum, at_boundary = plain
    value = optimum.value + penalty[0] * excitation.sum() + penalty[1] / 2 * excitation @ excitation
    return Univariate(baseline, excitation, decay), FitReport.of(
        optimum, tol, value, n_parameters=n_parameters, at_boundary=at_boundary
    )


def _as_poisson(stream: Stream, tol: float, n_parameters: int | None) -> tuple[Process, FitReport]:
    rate, count = stream.scales.rate, stream.scales.n_scored
    value, note = count * (np.log(rate) - 1), "The events show no excitation, so it is 0."
    optimum = Optimum(np.log([rate]), value, 0.0, [value])
    report = FitReport.of(optimum, tol, value, n_parameters=n_parameters, notes=(note,))
    return Univariate(rate, np.zeros(1), np.array([rate])), report
