"""The choice of parts: each is screened by a score test, fitted, and kept if it earns its price."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np

from ..data.events import Events
from ..optimize.scoring import Ascent
from .choice import price
from .objective import Objective, Point
from .part import Intensity, Part
from .parts import PARTS, Kernel
from .rounding import Grid, find_grid
from .stream import Stream

# Parts are chosen on about this many events.
SAMPLE = 60_000
# In nats per event: a part that gains less is not worth its time or its explanation.
_NEGLIGIBLE = 2e-4
# In nats: no fit with parts needs to come closer than this to its optimum.
LEAST_GAIN = 0.01
_MOST_STEPS = 150


def choose_grid(events: Events, named: Collection[str] | None) -> Grid | None:
    """The grid of the part `rounding`, which `step` always has. `named` is None for "auto"."""
    if named is None or events.step is not None:
        return find_grid(events)
    if "rounding" not in named:
        return None
    if (grid := find_grid(events, always=True)) is None:
        raise ValueError("parts names 'rounding', but all events are at one time")
    return grid


@dataclass
class Selection:
    """`named` parts are all kept, and no others; None lets the data choose."""

    objective: Objective
    stream: Stream
    named: Collection[str] | None
    on_step: Callable[[str], None] = lambda _: None
    among: tuple[type[Part], ...] = PARTS
    # By name, the nats that each part gained when it was added.
    gains: dict[str, float] = field(default_factory=dict)

    def better(self, simple: Ascent[Point], rich: Ascent[Point]) -> Ascent[Point]:
        """The richer of two fits, if it earns its price."""
        return rich if self._surplus(rich.point, simple.point) > 0 else simple

    def run(self, best: Ascent[Point]) -> Ascent[Point]:
        """From a fitted start: add what gains most while anything does, then drop what is spare."""
        kinds = self.kinds()
        best = self.add_required(best)
        best = self.add(best, [kind for kind in kinds if not kind.flexible])
        wider = self.add(best, [kind for kind in kinds if kind.flexible])
        return self.drop_spare(best if wider is best else self.add(wider, kinds))

    def add(self, best: Ascent[Point], kinds: list[type[Part]]) -> Ascent[Point]:
        """Those of these kinds that earn their price, the most promising first."""
        while len(kinds):
            offers = {kind: self._best_offer(kind, best.point) for kind in kinds}
            kinds = sorted(
                (kind for kind in kinds if offers[kind][0] > 0), key=lambda kind: -offers[kind][0]
            )
            screened = best
            for kind in kinds.copy():
                surplus, offer = (
                    offers[kind] if best is screened else self._best_offer(kind, best.point)
                )
                if offer is None or surplus <= 0:
                    continue
                target = best.point.value + self._price(offer.point, best.point)
                trial = self.climb(offer, target)
                if self._surplus(trial.point, best.point) > 0:
                    best = self._accept(kind, trial, best)
                else:
                    kinds.remove(kind)
            if best is screened:
                break
        return best

    def climb(self, ascent: Ascent[Point], target: float = -np.inf) -> Ascent[Point]:
        """Far enough to compare models; it gives up once the value `target` is out of reach."""
        tolerance, quiet = 0.05 + _NEGLIGIBLE / 20 * self.stream.n_scored, 0
        for step in range(_MOST_STEPS):
            # The first estimates of what is left to gain are the roughest.
            hopeless = ascent.point.value + (10 if step > 2 else 100) * ascent.gain < target
            quiet = quiet + 1 if hopeless or ascent.gain < tolerance else 0
            if quiet > (step > 0) or ascent.stalled:
                break
            ascent = ascent.step(self.objective.move)
            self.on_step(f"choosing parts: {', '.join(sorted(ascent.point.model.names()))}")
        return ascent

    def simplify(self, best: Ascent[Point], simpler: list[Intensity]) -> Ascent[Point]:
        """The most promising of the simpler models, fitted, unless `best` earns its price over it."""
        start = max(map(self.objective.start, simpler), key=lambda point: point.value)
        trial = self.climb(Ascent.at(start), best.point.value - self._price(best.point, start))
        return self.better(trial, best)

    def fit(self, model: Intensity) -> Ascent[Point]:
        return self.climb(Ascent.at(self.objective.start(model)))

    def kinds(self) -> list[type[Part]]:
        """Those that may be added."""
        obstacles = {kind: kind.obstacle(self.stream) for kind in self.among if kind.name}
        possible = [kind for kind, obstacle in obstacles.items() if obstacle is None]
        if self.named is None:
            return possible
        offered = {kind.name for kind in PARTS if kind.obstacle(self.stream) is None}
        for kind, obstacle in obstacles.items():
            if kind.name in self.named and kind.name not in offered:
                raise ValueError(f"parts names {kind.name!r}, but {obstacle}")
        return [kind for kind in possible if kind.name in self.named]

    def add_required(self, best: Ascent[Point]) -> Ascent[Point]:
        """The named parts, and the time scales that a setting asks for."""
        kinds = self.kinds()

        def missing(kind: type[Part]) -> bool:
            model = best.point.model
            if kind is Kernel:
                return len(model[Kernel].floor) < (
                    model[Kernel].count or 1 + ("timescales" in (self.named or ()))
                )
            return self.named is not None and kind.required and kind not in model

        if Kernel not in kinds:
            kinds.insert(0, Kernel)
        for kind in sorted(kinds, key=lambda kind: kind.flexible):
            while missing(kind) and (offer := self._best_offer(kind, best.point)[1]) is not None:
                best = self._accept(kind, self.climb(offer), best)
        return best

    def drop_spare(self, best: Ascent[Point]) -> Ascent[Point]:
        """A part that came early may only have stood in for a later one."""
        for key in list(best.point.model.parts):
            while key in (model := best.point.model).parts:
                simpler = [each for each in model.parts[key].removals(model) if self._allows(each)]
                if not simpler or (reduced := self.simplify(best, simpler)) is best:
                    break
                best = reduced
        self.gains = {name: self.gains.get(name, 0.0) for name in best.point.model.names()}
        return best

    def _allows(self, model: Intensity) -> bool:
        """Named parts stay, and so does the excitation beside them."""
        if self.named is None:
            return True
        wanted = set(self.named) - {"rounding"} - ({"timescales"} if model[Kernel].count else set())
        return wanted <= model.names() and len(model[Kernel].floor) > ("timescales" in wanted)

    def _best_offer(self, kind: type[Part], base: Point) -> tuple[float, Ascent[Point] | None]:
        """The addition with the best score test, and by how much that passes the bar for a trial.

        The bar is halfway from what chance gives to the price, since a test at a small value of
        the part sees only some of what a fit would gain.
        """
        best: tuple[float, Ascent[Point] | None] = -np.inf, None
        for model in kind.additions(base.model, self.stream):
            offer = Ascent.at(self.objective.start(model))
            promise = (
                offer.point.sums.log_likelihood
                + _promise(offer.point, kind)
                - base.sums.log_likelihood
            )
            chance = (offer.point.n_parameters - base.n_parameters) / 2
            if (margin := promise - (chance + self._price(offer.point, base)) / 2) > best[0]:
                best = margin, offer
        return best

    def _accept(self, kind: type[Part], trial: Ascent[Point], best: Ascent[Point]) -> Ascent[Point]:
        gain = trial.point.sums.log_likelihood - best.point.sums.log_likelihood
        self.gains[str(kind.name)] = self.gains.get(str(kind.name), 0.0) + gain
        return trial

    def _price(self, larger: Point, smaller: Point) -> float:
        count, size = (
            max(round(larger.n_parameters - smaller.n_parameters), 2),
            self.stream.n_scored,
        )
        return price(count, size**0.5) + _NEGLIGIBLE * size

    def _surplus(self, larger: Point, smaller: Point) -> float:
        return larger.value - smaller.value - self._price(larger, smaller)


def _promise(offer: Point, kind: type[Part]) -> float:
    """The gain of a scoring step, in which no amount falls below 0: a one-sided score test.

    To first order, a step of -1 in its log takes an amount to 0. What only shapes the new amount
    means nothing while that is near 0, and is held still.
    """
    layout, curvature = offer.layout, offer.curvature()
    amounts = layout.flatten(lambda part: part.amounts)
    held = layout.flatten(lambda part: isinstance(part, kind) and part.newest_shape())
    step = np.zeros(len(held))
    while True:
        slope = offer.gradient - curvature @ (step * held)
        step[~held] = np.linalg.solve(curvature[~held][:, ~held], slope[~held])
        if not (below := amounts & ~held & (step < -1)).any():
            return float(step @ (offer.gradient - curvature @ step / 2))
        held, step[below] = held | below, -1
