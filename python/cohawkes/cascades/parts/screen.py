"""Is a plain fit all that the data ask for? Score tests say so at a fraction of a search's cost."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ... import backend
from ..._types import Floats
from ...data.events import Events
from ...intensity.choice import price
from ..axis import Axis
from ..plain.objective import PlainParameters
from ..settings import Settings
from .evidence import InfluenceTest, weigh_influence
from .objective import Data, PartsObjective
from .parameters import PartsParameters
from .probes import Probe
from .starts import offer

# Parts are screened on a sample of this many events, or of this share of them if that is more.
_SAMPLE, _SAMPLE_SHARE = 20_000, 0.03
# Of long cascades it takes this many stretches, each with this many events of history.
_STRETCHES, _HISTORY = 30, 150
# Pruning matters once noise in the pairs adds this many offspring to each event.
_NOISE = 0.02
# The share of the excitation's gain from which the baseline's parts get a full trial.
_RIVAL_SHARE = 0.85


def needs_parts(settings: Settings, events: Events, plain: PlainParameters) -> bool:
    """The plain parameters count time in the kernels' unit."""
    data = Data(settings, Axis(_sample(events)), events.sources, None)
    at = PartsParameters.of(plain, settings.gate)
    n_events, size, excitation = events.n_scored(), len(plain.own), at.excitation
    if not data.scales.n_scored:
        return True
    if settings.decay is None and excitation.decay.min() < 2 * data.decay_limits[0]:
        return True
    costs = {}
    for part in ("age", "cycle", "covariates"):
        if offered := offer(
            part, at.baseline, Axis(events) if part == "cycle" else data.axis, data.ties
        ):
            at, costs[part] = at.with_baseline(offered[0]), price(offered[1], n_events)
    probe = Probe(PartsObjective(data, at), at)
    if _has_rival(probe):
        return True
    if any(probe.baseline_part(part) > 0.8 * cost for part, cost in costs.items()):
        return True
    if len(data.ties) > 1 and probe.popularity() > price(1, n_events) / 2:
        return True
    if data.axis.binned and _same_bin_gain(probe) > price(1, n_events) / 4:
        return True
    if settings.n_timescales is not None and len(excitation.decay) == 1:
        return False
    if settings.n_timescales is None and probe.new_scale().gain > 0.6 * price(2, n_events):
        return True
    gain = probe.new_leaders(any_decay=settings.grows_rank)[0]
    return gain > 0.8 * price(2 * size + 1, n_events)


def has_noisy_pairs(settings: Settings, cascades: backend.Cascades, plain: PlainParameters) -> bool:
    """A pair that is truly 0 is estimated as 0 half the time, and else as 0.8 standard errors."""
    likelihood = backend.CascadeLikelihood(cascades, plain.decay, plain.shares)
    information = likelihood.curvature(plain.factors)[1]
    at_zero = (plain.sender == 0) & (information > 1) & ~np.eye(len(plain.own), dtype=bool)
    at_zero &= True if settings.allowed is None else settings.allowed
    noise = np.where(at_zero, 0.8 / np.sqrt(np.maximum(information, 1)), 0)
    return bool(cascades.counts @ noise.sum(axis=1) > _NOISE * cascades.counts.sum())


def weigh_plain_influence(
    settings: Settings, cascades: backend.Cascades, plain: PlainParameters, value: float
) -> InfluenceTest:
    """Against sources that excite only themselves, with the same kernel, fitted by EM."""
    likelihood = backend.CascadeLikelihood(cascades, plain.decay, plain.shares)
    counts, size = cascades.counts, len(plain.own)
    none = np.zeros((size, 1))
    costs = likelihood.compensator((plain.baseline, none, none, 0 * plain.baseline))[1]
    exposure, offspring = (np.where(cost > 1e-9, cost, np.inf) for cost in (costs[0], costs[3]))
    free = 1 if settings.allowed is None else settings.allowed.diagonal()
    own = free * np.minimum(plain.by_source()["self_excitation"] + 0.02, 0.9 * counts / offspring)
    baseline = np.maximum(counts - own * costs[3], 0.1 * counts) / exposure + 1e-300
    null = -np.inf
    for _ in range(100):
        before = null
        null, slopes, *_ = likelihood.gradient((baseline, none, none, own))
        if not null - before > max(0.01, 0.003 * (value - null)):
            break
        baseline, own = _em_step(baseline, slopes[0], exposure), _em_step(own, slopes[3], offspring)
    allowed = settings.allowed
    n_pairs = size * (size - 1) if allowed is None else int(allowed.sum() - allowed.trace())
    excitation = PartsParameters.of(plain, settings.gate).excitation
    return weigh_influence(value - null, excitation, n_pairs, selected=False)


def _has_rival(probe: Probe) -> bool:
    """Whether popularity, age and the clock alone gain much of what the excitation does.

    Then the plain fit may have mistaken them for excitation, which hides them from score tests.
    """
    from scipy.special import gammaln, xlogy

    data, at = probe.objective.data, probe.at
    silent = replace(at.excitation, mix=0 * at.excitation.mix)
    bare = PartsParameters(replace(at.baseline, rates=data.mean_rates), silent)
    poisson, gain = probe.objective.evaluate(bare), 0.0
    by_phase = probe.objective.beats.phase + 1
    for step, slopes in (
        (probe.rows["age_step"], poisson.by_age),
        (by_phase[probe.rows["beat"]], np.bincount(by_phase, poisson.by_beat)),
    ):
        seen = np.bincount(step, probe.weight, len(slopes))
        gain += xlogy(seen, seen / np.maximum(seen - slopes, 1e-300)).sum() - len(seen) / 2
    seen, mean = np.bincount(probe.rows["cascade"], probe.weight, len(data.ties)), poisson.expected
    shape = np.array([[0.3], [1], [3], [10], [30]])
    by_shape = gammaln(shape + seen) - gammaln(shape) - seen * np.log(shape + mean)
    gain += max((by_shape - shape * np.log1p(mean / shape) + mean).sum(axis=1).max(), 0)
    return bool(gain > _RIVAL_SHARE * (probe.found.log_likelihood - poisson.log_likelihood))


def _em_step(x: Floats, slope: Floats, cost: Floats) -> Floats:
    return x * np.maximum(1 + slope / cost, 0)


def _same_bin_gain(probe: Probe) -> float:
    """From a little of the offspring in the parent's own bin, with nothing refitted."""
    objective, at = probe.objective, probe.at
    values = at.values(objective.beats, objective.data.ties)
    shares = replace(at.excitation, same_bin=True).by_scale.same_bin
    values["excitation"] = at.excitation.by_scale._replace(same_bin=0.2 * shares)
    return float(objective.core.gradient(**values)[0] - probe.found.log_likelihood)


def _sample(events: Events) -> Events:
    """Cascades from all over the data, or stretches of them if they are few and long.

    A trend within a long cascade then shows as a difference in popularity between its stretches.
    """
    size = max(_SAMPLE, _SAMPLE_SHARE * events.n_events)
    stride = min(int(events.n_events // size), events.n_sequences // _STRETCHES)
    if stride > 1:
        events = events.take(np.arange(0, events.n_sequences, stride))
    if events.n_events < 2 * size or events.source is None:
        return events
    time, windows = events.time, events.packed
    rows = (np.arange(_STRETCHES) + 0.5) * events.n_events // _STRETCHES
    owner = np.searchsorted(events.offsets, rows, "right") - 1
    stretches = []
    for row, i in zip(rows.astype(int), owner, strict=True):
        begin, own = windows.begin[i], time[windows.begin[i] : windows.stop[i]]
        start, end = own.take([row - begin, row - begin + int(size) // _STRETCHES], mode="clip")
        first, stop = begin + np.searchsorted(own, [start, end])
        if windows.first[i] <= first < stop:
            stretches.append(
                (i, max(begin, first - _HISTORY), stop, start, end - (events.step or 0))
            )
    if not stretches:
        return events
    owner, begin, stop, start, end = map(np.array, zip(*stretches, strict=True))
    kept = np.concatenate([np.arange(*ends) for ends in zip(begin, stop, strict=True)])
    return events.take(owner, events.offsets[owner]).replace(
        time=time[kept],
        source=events.source[kept],
        offsets=np.r_[0, np.cumsum(stop - begin)],
        start=start,
        end=end,
        opens_at_first=np.zeros(len(owner), bool),
    )
