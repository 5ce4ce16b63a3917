"""The penalised log-likelihood of an intensity, as a function of one vector."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Floats
from .part import Intensity, Part, Slopes
from .parts import Kernel, Mix
from .stream import Stream

_BY_COMPONENT = ("baseline", "columns", "ages", "leaving", "drift")
# How far a log may go from its prior's centre: beyond anything real, and short of overflow.
_REACH = 40.0


@dataclass(frozen=True)
class Sums:
    """What one pass over some sequences finds. Those of several shards add up."""

    log_likelihood: float
    gradient: Floats
    # Works out the Fisher information, which few passes need.
    information: Callable[[], Floats]
    # (n, K): each sequence's likelihood under each identity, over its whole likelihood.
    likelihood: Floats


class Layout:
    """The one vector of an intensity's free parameters, and their Gaussian prior."""

    def __init__(self, model: Intensity) -> None:
        self.model, parts = model, list(model.parts.values())
        self._logs = np.concatenate([part.logs.ravel() for part in parts])
        self.free = np.concatenate([part.free().ravel() for part in parts])
        self._ends = np.cumsum([part.logs.size for part in parts])
        self.centre = np.concatenate([part.centre.ravel() for part in parts])[self.free]
        self.precision = self.assemble([part.precision() for part in parts])

    @property
    def start(self) -> Floats:
        return self._logs[self.free]

    def at(self, x: Floats) -> Intensity:
        logs = self._logs.copy()
        logs[self.free] = np.clip(x, self.centre - _REACH, self.centre + _REACH)
        parts = {
            key: part.moved(logs[end - part.logs.size : end].reshape(part.logs.shape))
            for (key, part), end in zip(self.model.parts.items(), self._ends, strict=True)
        }
        return replace(self.model, parts=parts)

    def flatten(self, values: Callable[[Part], Any]) -> Any:
        """A vector over the free parameters, from values that broadcast to each part's logs."""
        parts = self.model.parts.values()
        return np.concatenate(
            [np.broadcast_to(values(part), part.logs.shape).ravel() for part in parts]
        )[self.free]

    def assemble(self, blocks: list[Floats | float]) -> Floats:
        """A matrix over the free parameters, from a diagonal block for each part."""
        matrix = np.zeros((len(self.free),) * 2)
        for block, begin, end in zip(blocks, [0, *self._ends], self._ends, strict=False):
            matrix[begin:end, begin:end] = block
        return matrix[np.ix_(self.free, self.free)]


def sum_over(stream: Stream, communities: Floats | None, layout: Layout, model: Intensity) -> Sums:
    """`communities` is (C, n): what the graph says of each sequence, if there is one."""
    communities = np.ones((1, 1)) if communities is None or len(communities) == 1 else communities
    count, prior = model.n_identities, communities.T @ model[Mix].values()
    core = model.arguments(stream)
    found: Slopes = model.predictor(stream, prior, arguments=core).gradient(stream.weights)
    first_row, n_rows = found["first_row"], len(found["own_weight"])
    likelihood = found["responsibility"][:, :count] / np.maximum(prior, 1e-300)

    def by_row(values: Floats) -> Floats:
        return np.array(
            [np.bincount(first_row, column, n_rows) for column in values.T], float
        ).T.reshape(n_rows, -1)

    found |= {name: found[name][:, :count] for name in _BY_COMPONENT}
    found |= {
        "n_rows": n_rows,
        "by_row": by_row,
        "communities": communities,
        "likelihood": likelihood,
    }
    if (rhythm := model.rhythm(stream)) is not None:
        kernel, pace = model[Kernel], core["shared"][1]
        unpaced = min(kernel.values()[:, ~kernel.paced, 0].sum(axis=1).mean(), 0.9)
        time = rhythm.time_spent(stream)
        counts = stream.n_scored * (1 - unpaced) * time * pace / (time @ pace)
        found |= {
            "pieces": rhythm,
            "by_log_pace": rhythm.slopes(found["rhythm"]) * pace,
            "paced_counts": counts,
        }
    parts = model.parts.values()
    rows = np.hstack([part.slopes(found, stream).reshape(n_rows, -1) for part in parts])

    def information() -> Floats:
        centred = (rows - rows.mean(axis=0))[:, layout.free]
        scatter = centred.T @ centred
        # Few rows leave some directions unseen, and those would look free of cost.
        scatter += np.diag(scatter.diagonal()) * (0.001 + 0.05 * len(scatter) / n_rows)
        return scatter + layout.assemble([part.information(found, stream) for part in parts])

    value = found["value"].sum() if stream.weights is None else found["value"] @ stream.weights
    return Sums(float(value), rows.sum(axis=0)[layout.free], information, likelihood)


@dataclass(frozen=True)
class Point:
    """The objective at the vector `x`: a point for `optimize.scoring`."""

    x: Floats
    model: Intensity
    layout: Layout
    sums: Sums
    value: float
    gradient: Floats

    @cached_property
    def information(self) -> Floats:
        return self.sums.information()

    def curvature(self) -> Floats:
        return self.information + self.layout.precision

    @cached_property
    def n_parameters(self) -> float:
        """Their effective number: one that the prior holds counts for less than 1."""
        return float(np.trace(np.linalg.solve(self.curvature(), self.information)))


@dataclass(frozen=True)
class Objective:
    """`sum_over(layout, model)` passes over the data; `penalty` is (l1, l2) on the excitation."""

    sum_over: Callable[[Layout, Intensity], Sums]
    penalty: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def of(
        cls,
        stream: Stream,
        communities: Floats | None = None,
        penalty: tuple[float, float] = (0.0, 0.0),
    ) -> Objective:
        return cls(lambda layout, model: sum_over(stream, communities, layout, model), penalty)

    def start(self, model: Intensity) -> Point:
        layout = Layout(model)
        return self.at(layout, layout.start)

    def move(self, point: Point, x: Floats) -> Point:
        return self.at(point.layout, x)

    def at(self, layout: Layout, x: Floats) -> Point:
        model = layout.at(x)
        sums, pull = self.sum_over(layout, model), layout.precision @ (x - layout.centre)
        value, gradient = sums.log_likelihood - pull @ (x - layout.centre) / 2, sums.gradient - pull
        if any(self.penalty):
            (l1, l2), kernel = self.penalty, model[Kernel]
            excitation, slope = kernel.values()[..., 0], np.zeros(kernel.logs.shape)
            slope[..., 0] = excitation * (l1 + l2 * excitation)
            value -= (excitation * (l1 + l2 / 2 * excitation)).sum()
            gradient -= layout.flatten(lambda part: slope if part.key == Kernel.key else 0.0)
        return Point(x, model, layout, sums, float(value), gradient)
