"""The penalised log-likelihood of a model with parts, as a function of one vector with bounds."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from ... import backend
from ..._types import Floats, Labels
from ...intensity.scales import Scales
from ..axis import Axis
from ..settings import Settings
from .baseline import Beats, age_basis, cycle_basis
from .excitation import ByScale
from .parameters import PartsParameters

Blocks = dict[str, Floats]

# Nats for each expected offspring of one event. It keeps a source with a few lucky events from
# any influence whatever, and is as nothing beside a few dozen events.
_OFFSPRING_COST = 0.5
# The precision of the priors that keep a factor finite where it has no events, in logs.
_SMOOTHNESS, _RIDGE = 0.1, 0.01
_IN_LOGS = ("shape", "decay")
_FASTEST_IN_BINS = 30.0


class Data:
    """The events of one fit, packed once for all the models that are tried on them."""

    def __init__(
        self, settings: Settings, axis: Axis, sources: Labels | None, weights: Floats | None
    ) -> None:
        self.settings, self.axis = settings, axis
        self.cascades = axis.pack(sources, settings.gate, weights=weights)
        self.counts = self.cascades.counts
        self.scales = Scales.of(axis.windows, weights)
        self.kept = kept = slice(None) if weights is None else weights > 0
        self.ties = axis.ties_with_first()[kept]
        self.weights = np.ones(len(self.ties)) if weights is None else weights[kept]
        self.lengths = (axis.windows.end - axis.windows.start)[kept]
        # Not quite 0, so that no event, in these data or in later ones, is impossible.
        exposure = self.cascades.exposure
        self.least_rate = 1e-9 * self.scales.n_scored / max(exposure.sum(), 1e-300)
        self.mean_rates = self.counts / np.where(exposure > 0, exposure, np.inf) + self.least_rate

    @cached_property
    def decay_limits(self) -> tuple[float, float]:
        """A delay near the length of the windows cannot be told from a cascade's popularity."""
        typical = np.average(self.lengths, weights=self.weights * self.lengths)
        fast = _FASTEST_IN_BINS if self.axis.binned else self.scales.decay_limits[1]
        return min(4 / typical, fast / 10), fast

    @cached_property
    def decay_grid(self) -> Floats:
        """Decays to try, which cover the windows and the short gaps."""
        slow, fast = self.decay_limits
        fast = max(fast / 3 if self.axis.binned else 1 / self.scales.short_gap, 3 * slow)
        return np.geomspace(1.5 * slow, fast, min(2 + int(np.log(fast / slow) / np.log(5)), 12))


class Evaluation(NamedTuple):
    log_likelihood: float
    # Without the penalties; in the logs of the shape and of the decays.
    slopes: Blocks
    by_scale: ByScale
    by_age: Floats
    by_beat: Floats
    # By cascade: its mean popularity, and its baseline's events at popularity 1.
    popularity: Floats
    expected: Floats


class PartsObjective:
    """For the models that have the parts and the pairs of `like`."""

    def __init__(self, data: Data, like: PartsParameters) -> None:
        self.data, self.like = data, like
        self.beats = Beats.of(like.baseline, data.axis)
        self.core = backend.PartsLikelihood(
            data.cascades, **like.structure(self.beats, data.axis.binned)
        )

    @cached_property
    def bounds(self) -> dict[str, tuple[Any, Any]]:
        """The blocks of the vector, in order, with their limits."""
        data, baseline, excitation = self.data, self.like.baseline, self.like.excitation
        allowed, excited = data.settings.allowed, excitation.has_influence or excitation.own.any()
        bounds: dict[str, tuple[Any, Any]] = {
            # In bins under `once`, a source that always adopts at once has no finite best rate.
            "rates": (data.least_rate, 1e4 * data.mean_rates.max()),
            "shape": (np.log(0.15), np.log(1e4)),
            "head_start": (0, 2),
            **dict.fromkeys(("age", "covariates", "fertility"), (-30, 30)),
            "cycle": (-6, 6),  # its terms add up
            # The factors need ceilings, as the diagonal must cancel their product without losing digits.
            **dict.fromkeys(("sender", "receiver"), (0, 1e4)),
            "pair": (0, np.inf),
        }
        if excitation.own.any():
            bounds["own"] = (
                0,
                np.inf if allowed is None else np.where(allowed.diagonal(), np.inf, 0),
            )
        if excited and data.settings.decay is None:
            bounds["decay"] = tuple(np.log(data.decay_limits))
        if excited and len(excitation.decay) > 1:
            bounds["mix"] = 0, 1e4
        held = vars(baseline) | vars(excitation)
        return {name: limits for name, limits in bounds.items() if held[name].size}

    def flatten(self, at: PartsParameters) -> Floats:
        held = vars(at.baseline) | vars(at.excitation)
        return self._join(
            {name: np.log(held[name]) if name in _IN_LOGS else held[name] for name in self.bounds}
        )

    def unflatten(self, x: Floats) -> PartsParameters:
        fields: tuple[dict[str, Any], dict[str, Any]] = {}, {}
        owners, used = (self.like.baseline, self.like.excitation), 0
        for name in self.bounds:
            side = name in vars(owners[1])
            old = getattr(owners[side], name)
            block = x[used : (used := used + old.size)].reshape(old.shape)
            fields[side][name] = np.exp(block) if name in _IN_LOGS else block
        return PartsParameters(
            replace(owners[0], **fields[0]), replace(owners[1], **fields[1]), self.like.once
        )

    def limits(self) -> tuple[Floats, Floats]:
        held = vars(self.like.baseline) | vars(self.like.excitation)
        lower, upper = (
            self._join(
                {
                    name: np.broadcast_to(ends[side], held[name].shape)
                    for name, ends in self.bounds.items()
                }
            )
            for side in (0, 1)
        )
        return lower, upper

    def value_and_gradient(self, x: Floats) -> tuple[float, Floats]:
        at = self.unflatten(x)
        value, slopes, by_scale = self._evaluate(at)[:3]
        cost, by_scale = self._charge_offspring(at, by_scale)
        slopes |= at.excitation.pull_back(by_scale)
        for name, precision in self._precisions.items():
            logs = at.excitation.fertility if name == "fertility" else getattr(at.baseline, name)
            pull = precision @ logs
            cost += float(pull @ logs) / 2
            slopes[name] = slopes[name] - pull
        return value - cost, self._join(slopes)

    def evaluate(self, at: PartsParameters) -> Evaluation:
        found = self._evaluate(at)
        return found._replace(slopes=found.slopes | at.excitation.pull_back(found.by_scale))

    def curvature(self, x: Floats, gradient: Floats) -> Floats:
        """A positive stand-in for minus the Hessian's diagonal: the scale of each variable."""
        at, data = self.unflatten(x), self.data
        values = at.values(self.beats, data.ties)
        _, by_baseline, by_scale, (_, _, expected) = self.core.curvature(**values)
        blocks = self._pull_back_baseline(at, values, by_baseline, 2)
        blocks |= at.excitation.information(ByScale(*by_scale))
        if len(at.excitation.fertility):
            blocks["fertility"] = (
                self._events_by_knot * by_scale[0].sum() / self._events_by_knot.sum()
            )
        for name, precision in self._precisions.items():
            blocks[name] = blocks[name] + precision.diagonal()
        if len(shape := at.baseline.shape):
            known = data.weights * expected / (expected + shape)
            blocks["shape"] = np.array([known @ (expected / (expected + shape)) / 2 + 1])
            blocks["head_start"] = known @ (data.ties**2 / (shape + data.ties))[:, None] + 1
        found = self._join(blocks)
        # Where no event gives curvature, a unit step is one that changes the value by a nat.
        return np.where(
            found > 1e-6 * gradient**2, found, np.where(gradient != 0, gradient**2, 1.0)
        )

    def _join(self, blocks: Blocks) -> Floats:
        return np.concatenate([np.ravel(blocks[name]) for name in self.bounds])

    def _evaluate(self, at: PartsParameters) -> Evaluation:
        """The excitation's slopes stay by scale."""
        data, values = self.data, at.values(self.beats, self.data.ties)
        value, by_baseline, by_scale, (mean, mean_log, expected) = self.core.gradient(**values)
        slopes = self._pull_back_baseline(at, values, by_baseline, 1)
        if values["popularity"] is not None:
            from scipy.special import digamma, gammaln

            shapes, rate = values["popularity"]
            shapes = shapes if len(at.baseline.head_start) else shapes[:1]
            value += (data.weights * (shapes * np.log(rate) - gammaln(shapes))).sum()
            by_shape = data.weights * (np.log(rate) - digamma(shapes) + mean_log)
            by_rate = data.weights @ (shapes / rate - mean)
            slopes["shape"] = np.array([rate * (by_shape.sum() + by_rate)])
            slopes["head_start"] = np.array([by_shape @ data.ties])
        return Evaluation(
            value, slopes, ByScale(*by_scale), by_baseline[1], by_baseline[2], mean, expected
        )

    def _pull_back_baseline(
        self, at: PartsParameters, values: dict[str, Any], by: tuple[Floats, ...], power: int
    ) -> Blocks:
        """Slopes with `power` 1, and information with 2."""
        baseline, (_, by_age, by_beat) = at.baseline, values["baseline"]
        blocks, by_log = {"rates": by[0]}, by[2] * by_beat**power
        if len(baseline.age):
            blocks["age"] = (by[1] * by_age**power) @ age_basis(len(baseline.age)) ** power
        if baseline.n_phases:
            by_phase = np.bincount(self.beats.phase + 1, by_log, baseline.n_phases + 1)[1:]
            blocks["cycle"] = by_phase @ cycle_basis(baseline.n_phases) ** power
        if baseline.columns:
            blocks["covariates"] = by_log @ self.beats.calendar**power
        return blocks

    @cached_property
    def _precisions(self) -> Blocks:
        baseline = self.like.baseline
        names = [name for name in ("age", "cycle", "covariates") if name in self.bounds]
        found: Blocks = {
            name: _precision(len(getattr(baseline, name)), name == "age") for name in names
        }
        if size := len(self.like.excitation.fertility):
            # Held to a mean of 0, so that an influence is that of a typical event.
            mean = self._events_by_knot / self._events_by_knot.sum()
            found["fertility"] = 20 * _precision(
                size, True
            ) + self.data.scales.n_scored / 3 * np.outer(mean, mean)
        return found

    @cached_property
    def _events_by_knot(self) -> Floats:
        rows, basis = self.core.occurrences(), age_basis(len(self.like.baseline.age))
        seen = np.bincount(
            rows["age_step"], rows["count"] * self.data.weights[rows["cascade"]], len(basis)
        )
        seen[0] = max(seen[0], self.data.weights.sum())  # first events are mostly history
        return seen @ basis

    def _charge_offspring(self, at: PartsParameters, by: ByScale) -> tuple[float, ByScale]:
        """L1 and L2 on the entries of the excitation matrix, and the slopes less theirs."""
        excitation, settings = at.excitation, self.data.settings
        whole, l1, l2 = excitation.by_scale, settings.l1 + _OFFSPRING_COST, settings.l2
        sent, received = whole.sender.sum(axis=0), whole.receiver.sum(axis=0)
        cost = l1 * ((sent * received).sum() + whole.own.sum() + whole.pair.sum())
        sender, receiver = by.sender - l1 * received, by.receiver - l1 * sent
        own, pair = by.own - l1, by.pair - l1
        if l2:
            size = len(own)
            left, right = whole.sender.reshape(size, -1), whole.receiver.reshape(size, -1)
            rows, columns = (np.r_[:size, end] for end in (excitation.senders, excitation.targets))
            listed = np.r_[whole.own, whole.pair].sum(axis=1)
            entries = listed + (left[rows] * right[columns]).sum(axis=1)
            by_left, by_right = left @ (right.T @ right), right @ (left.T @ left)
            cost += l2 / 2 * ((by_left * left).sum() + listed @ (2 * entries - listed))
            np.add.at(by_left, rows, listed[:, None] * right[columns])
            np.add.at(by_right, columns, listed[:, None] * left[rows])
            sender -= l2 * by_left.reshape(sender.shape)
            receiver -= l2 * by_right.reshape(sender.shape)
            own, pair = own - l2 * entries[:size, None], pair - l2 * entries[size:, None]
        return float(cost), by._replace(sender=sender, receiver=receiver, own=own, pair=pair)


@cache
def _precision(size: int, smooth: bool) -> Floats:
    differences = np.diff(np.eye(size), axis=0)
    return (
        _RIDGE * np.eye(size)
        if not smooth
        else _SMOOTHNESS * differences.T @ differences + _RIDGE / size**2
    )
