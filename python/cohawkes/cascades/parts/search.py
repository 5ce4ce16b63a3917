"""The choice of parts.

Every other explanation gets its turn before excitation does: the baseline's parts are fitted
first, which gives the rival without influence. Excitation then grows a time scale at a time, and
at the end whatever has lost its use is dropped.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...intensity.choice import price
from ..climber import Climber
from .baseline import Baseline
from .climbing import Fit, climb_from, slack
from .evidence import InfluenceTest, count_factors, weigh_influence
from .excitation import Excitation
from .objective import Data, PartsObjective
from .pairs import count_pairs, pair_price, select_pairs
from .parameters import PartsParameters
from .probes import Probe
from .starts import aged, even_excitation, offer, widened, with_leaders, without

_MOST_SCALES, _MOST_RANK = 6, 4
# Influence is kept if chance gives as much at most this often.
INFLUENCE_LEVEL = 0.01
# In nats per event: when a trial fit stops, and at the least when the last one does.
_TRIAL_TOLERANCE, LEAST_TOLERANCE = 3e-6, 1e-7


@dataclass
class Search:
    """`named` lists the parts that must be kept, and bars the others; None lets the data choose."""

    data: Data
    climber: Climber
    named: tuple[str, ...] | None
    once: bool

    def __post_init__(self) -> None:
        self.gains: dict[str, float] = {}
        self.test = InfluenceTest(0.0, 1.0)
        self._prices: dict[str, float] = {}
        self._n_events = self.data.scales.n_scored
        self._tolerance = max(_TRIAL_TOLERANCE * self._n_events, 0.01)
        settings = self.data.settings
        self._pruned = settings.rank is None and self._may("pruning")

    def without_excitation(self) -> Fit:
        return self._finish(self._fewer_baseline_parts(self._rival()))

    def _rival(self) -> Fit:
        data, settings = self.data, self.data.settings
        rates, grid = data.mean_rates, data.decay_grid
        decay = np.geomspace(grid[0], grid[-1], (settings.n_timescales or 1) + 2)[1:-1]
        decay = decay if settings.decay is None else settings.decay * data.axis.width
        fit = self._fit(PartsParameters(Baseline(rates), Excitation.none(len(rates), decay)))
        if self.once:
            self.gains["once"] = -fit.value + (fit := self._fit(replace(fit.at, once=True))).value
        for part in ("cycle", "covariates", "age", "popularity"):
            offered = (
                offer(part, fit.at.baseline, data.axis, data.ties) if self._may(part) else None
            )
            if offered is None:
                if self._must(part):
                    raise ValueError(f"parts names {part!r}, but {_LACKS[part]}")
                continue
            start = fit.at.with_baseline(offered[0])
            self._prices[part] = price(offered[1], self._n_events)
            fit = self._better(
                part, fit, aged(data, start) if part == "age" else start, self._prices[part]
            )
        return fit

    def run(self) -> Fit:
        """The chosen model; `gains` and `test` then hold the evidence."""
        rival = self._rival()
        gains_of_rival = dict(self.gains)
        fit = self._first_scale(rival)
        if fit is not None:
            fit = self._more_scales(self._choose_pairs(fit))
            # A second scale with its own receivers is a second rank and more, so the rank goes first.
            fit = self._delays(self._more_ranks(fit) if len(fit.excitation.decay) == 1 else fit)
            if len(fit.excitation.decay) > 1:
                fit = self._fewer_scales(self._choose_pairs(fit))
            fit = self._fewer_baseline_parts(self._fewer_excitations(fit))
            fit = self._against_no_influence(fit, rival)
            fit = fit and self._fertility(fit)
        if fit is None:
            self.gains = gains_of_rival
            fit = self._fewer_baseline_parts(rival)
        return self._finish(fit)

    def _finish(self, fit: Fit) -> Fit:
        tolerance = max(self.data.settings.tol, LEAST_TOLERANCE) * self._n_events
        return climb_from(self.data, self.climber, fit.at, tolerance)

    def _may(self, part: str) -> bool:
        return self.named is None or part in self.named

    def _must(self, part: str) -> bool:
        return self.named is not None and part in self.named

    def _fit(self, start: PartsParameters, tolerance: float = 0.0) -> Fit:
        return climb_from(self.data, self.climber, start, max(self._tolerance, tolerance))

    def _refit(self, fit: Fit, excitation: Excitation) -> Fit:
        return self._fit(fit.at.with_excitation(excitation))

    def _better(self, part: str, fit: Fit, start: PartsParameters, cost: float) -> Fit:
        """The fit from this start if it earns the part's cost, or else the old one."""
        tried = self._fit(start)
        if tried.value - fit.value < cost and not (self._must(part) and part not in self.gains):
            return fit
        self.gains[part] = self.gains.get(part, 0.0) + tried.value - fit.value
        return tried

    def _loss(self, fit: Fit, start: PartsParameters, cost: float) -> tuple[float, Fit]:
        """What a simpler model loses. It is fitted only as closely as the verdict needs."""
        simpler, each = self._fit(start, 100 * self._tolerance), slack(fit.optimum.x)
        for _ in range(3):
            needed = max(1e-3 * (fit.value - simpler.value - cost), each * self._tolerance)
            if simpler.optimum.optimality <= needed:
                break
            simpler = self._fit(simpler.at, needed / each / 2)
        return fit.value - simpler.value, simpler

    def _first_scale(self, rival: Fit) -> Fit | None:
        """Excitation in its simplest form, or None if there is no sign of any."""
        data, settings = self.data, self.data.settings
        pattern = even_excitation(data, rival.excitation, self.once, self._pruned)
        at = rival.at.with_baseline(replace(rival.at.baseline, rates=rival.at.baseline.rates * 0.8))
        fits = []
        for same_bin in (False, True) if data.axis.binned and self._may("rounding") else (False,):
            start = replace(pattern, same_bin=same_bin)
            if settings.decay is None:
                one = start.take_scales(np.zeros(1, int))
                blank = rival.at.with_excitation(replace(one, mix=np.zeros((1, 1))))
                start = Probe(PartsObjective(data, blank), blank).new_scale(one).start.normalised()
            fit = self._fit(at.with_excitation(start))
            while len(fit.excitation.decay) < (settings.n_timescales or 1):
                fit = self._refit(fit, Probe(fit.objective, fit.at).new_scale().start)
            fits.append(fit)
        fit = fits[0]
        # Declared bins may be truly discrete, but rounded times are not.
        gain = fits[-1].value - fit.value
        if data.axis.tick or self._must("rounding") or gain > price(1, self._n_events) / 2:
            fit, self.gains["rounding"] = fits[-1], max(gain, 0.0)
        for _ in range(1, settings.rank or 1):
            fit = self._refit(fit, widened(data, fit))
        return fit if self.named is not None else self._if_promising(fit, rival)

    def _if_promising(self, fit: Fit, rival: Fit) -> Fit | None:
        """Where sources alike gain nothing, a few leaders or pairs at another decay still may."""
        cost = price(count_factors(fit.excitation) + len(fit.excitation.pair) + 2, self._n_events)
        if fit.value - rival.value > cost:
            return fit
        starts: list[Excitation] = []
        fixed = self.data.settings.decay is not None or len(fit.excitation.decay) > 1
        blank = replace(rival.excitation, same_bin=fit.excitation.same_bin)
        blank = replace(blank, decay=fit.excitation.decay, own_adds=fit.excitation.own_adds)
        if fit.excitation.rank == 1 and not fixed:
            at = rival.at.with_excitation(blank)
            gain, decay, sender, receiver = Probe(rival.objective, at).new_leaders()
            if gain > cost / 2:
                starts.append(
                    replace(blank, decay=np.array([decay])).with_factors(sender, receiver)
                )
        if self._pruned:
            for decays in [blank.decay] if fixed else self.data.decay_grid[::2, None]:
                found = select_pairs(
                    rival.objective, rival.at.with_excitation(replace(blank, decay=decays))
                )
                starts += [found] * found.has_influence
        best = max([fit, *(self._refit(rival, start) for start in starts)], key=self._merit)
        self.test = self._weigh(best, rival.value)
        own_cost = price(len(blank.own), self._n_events)
        alive = self.test.pvalue < 0.2 or (
            best.excitation.own.any() and best.value - rival.value > own_cost
        )
        return best if alive else None

    def _merit(self, fit: Fit) -> float:
        """The value, less the price of the influence."""
        listed = len(fit.excitation.pair)
        factors = count_factors(fit.excitation)
        cost = price(factors, self._n_events) if factors else 0.0
        return fit.value - cost - listed * pair_price(self.data, listed)

    def _choose_pairs(self, fit: Fit) -> Fit:
        """Again while the list grows, as each pair then costs less."""
        for _ in range(3 if self._pruned else 0):
            old, new = fit.excitation, select_pairs(fit.objective, fit.at)
            if np.array_equal(old.senders, new.senders) and np.array_equal(
                old.targets, new.targets
            ):
                break
            fit = self._refit(fit, new)
            if len(new.pair) < 1.1 * len(old.pair) + 10:
                break
        return fit

    def _may_add_scale(self, fit: Fit) -> bool:
        settings, excitation = self.data.settings, fit.excitation
        excited = excitation.has_influence or excitation.own.any()
        return (
            settings.n_timescales is None and len(excitation.decay) < _MOST_SCALES and bool(excited)
        )

    def _more_scales(self, fit: Fit) -> Fit:
        cost = price(2, self._n_events)
        while self._may("timescales") and self._may_add_scale(fit):
            gain, start = Probe(fit.objective, fit.at).new_scale()
            if gain < cost / 2 and not (
                self._must("timescales") and "timescales" not in self.gains
            ):
                break
            before, fit = fit, self._better("timescales", fit, fit.at.with_excitation(start), cost)
            if fit is before:
                break
        return fit

    def _more_ranks(self, fit: Fit) -> Fit:
        """A column of the factors for each separate audience, unless the scales have their own."""
        may = self.data.settings.grows_rank and fit.excitation.receiver.shape[2] == 1
        while may and 0 < fit.excitation.rank < min(_MOST_RANK, len(self.data.counts) - 1):
            start = widened(self.data, fit)
            more = count_factors(start) - count_factors(fit.excitation)
            tried = self._refit(fit, start)
            if tried.value - fit.value < price(more, self._n_events) + more / 4:
                break
            fit = tried
        return fit

    def _delays(self, fit: Fit) -> Fit:
        """Each sender's own shares of the scales, and a scale that only a few leaders use."""
        size = len(self.data.counts)
        if not self._may("delays") or not fit.excitation.has_influence or size == 1:
            return fit
        # So many parameters must also make up for their noise on new events.
        if more := (size - 1) * (len(fit.excitation.decay) - 1):
            cost = price(more, self._n_events) + more / 4
            fit = self._better(
                "delays", fit, fit.at.with_excitation(fit.excitation.with_delays()), cost
            )
        # Once receivers differ by scale, each further scale would be a further rank.
        while self._may_add_scale(fit) and fit.excitation.receiver.shape[2] < 3:
            more = size * (1 + max(fit.excitation.rank, 1) * len(fit.excitation.decay))
            cost = price(more, self._n_events) + more / 4
            gain, decay, sender, receiver = Probe(fit.objective, fit.at).new_leaders()
            if gain < cost / 2 and not (self._must("delays") and "delays" not in self.gains):
                break
            start = with_leaders(fit.excitation, decay, sender, receiver)
            before, gains = fit, dict(self.gains)
            fit = self._better("delays", fit, fit.at.with_excitation(start), cost)
            # Two scales that are alike only stand in for a higher rank.
            if (
                self.named is None
                and np.diff(np.log(np.sort(fit.excitation.decay))).min(initial=9) < 0.7
            ):
                self.gains = gains
                return self._more_ranks(before)
            if fit is before:
                break
        return fit

    def _fewer_scales(self, fit: Fit) -> Fit:
        """A scale that was the best at first may have no use beside the later ones."""
        excitation, cost = fit.excitation, price(2, self._n_events)
        if self.data.settings.n_timescales is not None or self.named is not None:
            return fit
        offspring = self.data.counts @ excitation.offspring()
        spacing = np.abs(np.log(excitation.decay[:, None] / excitation.decay))
        nearest = np.sort(spacing, axis=1)[:, 1]
        weakest = int(np.argmin(offspring * np.minimum(nearest, 1) ** 4))
        start = excitation.take_scales(np.delete(np.arange(len(offspring)), weakest))
        if len(start.decay) == 1:
            start = start.normalised()
            start = replace(start, mix=np.ones((1, 1)))
        loss, simpler = self._loss(fit, fit.at.with_excitation(start), cost)
        if loss > cost:
            return fit
        return self._fewer_scales(simpler) if len(start.decay) > 1 else simpler

    def _fewer_excitations(self, fit: Fit) -> Fit:
        """Beside the listed pairs the background may be noise, and so may the diagonal."""
        listed = fit.excitation.without_factors().by_source()["influence"]
        total = fit.excitation.by_source()["influence"]
        if self._pruned and fit.excitation.rank and self.data.counts @ (listed - 0.1 * total) > 0:
            cost = price(count_factors(fit.excitation), self._n_events)
            bare = fit.at.with_excitation(fit.excitation.without_factors())
            if self._loss(fit, bare, cost)[0] < cost + 10 * pair_price(self.data, 1):
                simpler = self._choose_pairs(self._fit(bare))
                fit = max(fit, simpler, key=self._merit)
        excitation = fit.excitation
        # The factors' own diagonal is a better guess than 0.
        if self._may("pruning") and excitation.own.any() and not excitation.rank:
            cost = price(len(excitation.own), self._n_events)
            start = fit.at.with_excitation(replace(excitation, own=0 * excitation.own))
            loss, simpler = self._loss(fit, start, cost)
            fit = simpler if loss < cost else fit
        return fit

    def _fewer_baseline_parts(self, fit: Fit) -> Fit:
        """Without excitation, clusters looked like popularity and age. What do those gain now?"""
        for part in reversed(fit.at.baseline.parts):
            cost = self._prices[part]
            loss, simpler = self._loss(fit, fit.at.with_baseline(without(part, fit)), cost)
            if loss < 0:
                # A model is at least as good as one within it, so this fit was on a lower peak.
                again = self._refit(fit, simpler.excitation)
                fit = max(fit, again, key=lambda found: found.value)
                loss = fit.value - simpler.value
            self.gains[part] = loss
            if loss < cost and not self._must(part):
                fit = simpler
        return fit

    def _against_no_influence(self, fit: Fit, rival: Fit) -> Fit | None:
        """Without influence the sources may still excite themselves; None if they do not."""
        null = rival
        if fit.excitation.own.any():
            start = fit.at.with_excitation(fit.excitation.without_influence())
            if fit.excitation.own_adds:
                start = start.with_excitation(
                    replace(start.excitation, own=fit.at.by_source()["self_excitation"])
                )
            null = self._loss(fit, start, price(count_factors(fit.excitation) + 1, self._n_events))[
                1
            ]
        self.test = self._weigh(fit, max(null.value, rival.value))
        if self.test.pvalue < INFLUENCE_LEVEL or not self._may("pruning"):
            return fit
        if null.value - rival.value > price(len(self.data.counts) + 1, self._n_events):
            return null
        return None

    def _fertility(self, fit: Fit) -> Fit:
        """The age may also change how many offspring an event has: news goes stale."""
        size, excitation = len(fit.at.baseline.age), fit.excitation
        gated = self.data.axis.events.exposure is not None
        if not size or not excitation.has_influence or excitation.same_bin or gated:
            return fit
        start = fit.at.with_excitation(replace(excitation, fertility=np.zeros(size)))
        aged = self._better("age", fit, start, price(size, self._n_events))
        return fit if aged is fit else self._choose_pairs(aged)

    def _weigh(self, fit: Fit, null: float) -> InfluenceTest:
        return weigh_influence(
            fit.value - null, fit.excitation, count_pairs(self.data), self._pruned
        )


_LACKS = {
    "popularity": "there is only one cascade",
    "age": "the cascades have too few events after their first",
    "cycle": "the times have no unit and show no period, or they span too few days; declare unit",
    "covariates": "the events have no calendar that varies within their windows",
}
