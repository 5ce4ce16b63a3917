"""Plain processes whose parameters, for each subject, are a weighted set of particles."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from .. import backend
from .._types import Floats, Ints
from ..data.events import Events
from ..intensity.layout import Parameters
from .process import EventTerms, joined_gaps
from .sequences import Predictor, SequenceProcess, scored_rows

_BLOCK_VALUES = 4_000_000
# Particles and log weights, as the backend takes them.
Cloud = tuple[Floats, Floats]
# In the core's memory: the clock's values, then by component four values, and four by column.
_CLOCK_VALUES = 6
_BANDS = 4


class ParticleProcess(SequenceProcess):
    """A summary of a past keeps, for each identity, gamma beliefs with the particles' moments."""

    @abstractmethod
    def log_prior(self, events: Events) -> Floats:
        """(N, K) log weights of the identities before any event is seen."""

    @abstractmethod
    def parameters(self) -> Floats:
        """(K, packed): each identity's central parameters."""

    @abstractmethod
    def _cloud(self, past: backend.Sequences, log_prior: Floats) -> Cloud:
        """The particles of each identity in turn."""

    @abstractmethod
    def _narrows(self) -> bool:
        """Whether the posterior outgrows a set of particles as events come in."""

    def log_likelihood(self, events: Events, since: float | None) -> Floats:
        past, future = events.split_packed(since)
        scores, total = np.empty(events.n_sequences), np.logaddexp.reduce
        for rows, (particles, weights) in self._blocks(past, self.log_prior(events)):
            values = backend.log_likelihoods(_take(future, rows), particles)
            scores[rows] = total(values + weights, axis=1) - total(weights, axis=1)
        return scores

    def next_event_log_density(self, events: Events, times: Floats) -> Floats:
        last, scores = events.last_time, np.empty(events.n_sequences)
        to_last = events.packed.split(last, inclusive=True)[0]
        for rows, cloud in self._blocks(events.packed, self.log_prior(events)):
            hazard, rate = backend.outlook(_take(to_last, rows), *cloud, (times - last)[rows])
            with np.errstate(divide="ignore"):
                scores[rows] = np.log(rate) - hazard
        return scores

    def intensity(self, events: Events, grid: Floats) -> Floats:
        rates = np.full((events.n_sequences, len(grid)), np.nan)
        for stage, index, window, cloud in self._stages(events, None):
            found = backend.intensity(window, *cloud, grid)
            rates[index] = np.where(
                (grid > window.start[:, None]) | (stage == 0), found, rates[index]
            )
        return rates[..., None]

    def event_terms(self, events: Events, since: float | None) -> EventTerms:
        return EventTerms.of(*self._trace(events, since)[0])

    def residuals(self, events: Events, since: float | None, seed: int) -> Floats:
        terms, tail = self._trace(events, since)
        return joined_gaps(terms[1], tail, events.offsets)

    def summarise(self, events: Events) -> Floats:
        if events.memory is not None:
            return super().summarise(events)
        return self._map(events, 0.0, lambda _, one: (self._merged(one.remember()),))[0]

    def _at_ends(self, events: Events, horizon: float) -> Iterator[tuple[slice, Predictor]]:
        if events.memory is None:
            for rows, cloud in self._blocks(events.packed, self.log_prior(events)):
                yield rows, backend.from_end(_take(events.packed, rows), *cloud)
            return
        # The memory holds every subject's own values; these only give the shape.
        baseline, excitation, decay = Parameters.of(self.parameters().repeat(self._n_bands(), 0))
        spread = np.full_like(excitation, self._narrows())
        model = backend.Intensity(
            np.c_[baseline, spread[:, 0]], np.stack([excitation, decay, spread], axis=-1)
        )
        yield slice(None), Predictor(model, events.packed, memory=events.memory)

    def _n_bands(self) -> int:
        return _BANDS if self._narrows() else 1

    def _merged(self, memory: Floats) -> Floats:
        """A few components for each identity, in place of its particles.

        A belief cannot hold a spread of decays, so each takes the particles of one band of them.
        """
        count, size = self.parameters().shape
        n, width = len(memory), 4 + 4 * (size // 2)
        groups = memory[:, _CLOCK_VALUES:].reshape(n, count, -1, width // 4, 4)
        log_weight = np.maximum(groups[..., 0, 0] - groups[..., 0, 1], -1e100)
        if (bands := self._n_bands()) > 1:
            order = np.argsort(groups[..., 1, 3], axis=2, kind="stable")
            order = np.pad(order, [(0, 0), (0, 0), (0, spare := -order.shape[2] % bands)], "edge")
            log_weight = np.take_along_axis(log_weight, order, 2)
            log_weight[..., order.shape[2] - spare :] = -1e100
            groups = np.take_along_axis(groups, order[..., None, None], 2)
            groups = groups.reshape(n, count * bands, -1, width // 4, 4)
            log_weight = log_weight.reshape(groups.shape[:3])
        total = np.logaddexp.reduce(log_weight, axis=2)
        weight = np.exp(log_weight - total[..., None])

        def mean(values: Floats) -> Floats:
            return np.einsum("nks,nks...->nk...", weight, values)

        def belief(values: Floats) -> list[Floats]:
            centre = mean(values) + 1e-100
            return [centre, np.maximum(mean(values**2) / centre**2 - 1, 0)]

        excitation, _, level, decay = np.moveaxis(groups[..., 1:, :], -1, 0)
        columns = belief(excitation)
        columns += [
            mean(excitation * level) / columns[0],
            np.exp(mean(excitation * np.log(decay)) / columns[0]),
        ]
        head = np.stack([total, 0 * total, *belief(groups[..., 0, 2])], axis=-1)
        merged = np.concatenate([head[:, :, None], np.stack(columns, axis=-1)], axis=2)
        return np.hstack([memory[:, :_CLOCK_VALUES], merged.reshape(n, -1)])

    def _trace(self, events: Events, since: float | None) -> tuple[Floats, Floats]:
        terms, tail = np.full((3, events.n_events), np.nan), np.zeros(events.n_sequences)
        for _, index, window, cloud in self._stages(events, since):
            terms[:, scored_rows(window)], tail[index] = backend.from_start(
                window, *cloud
            ).event_terms()
        return terms, tail

    def _stages(
        self, events: Events, since: float | None
    ) -> Iterator[tuple[int, Ints, backend.Sequences, Cloud]]:
        """Consecutive parts of the windows, each with particles from the past before it.

        New particles are drawn whenever a sequence's past has grown fourfold.
        """
        past, future = events.split_packed(since)
        log_prior, active = self.log_prior(events), np.arange(events.n_sequences)
        for stage in range(64):
            seen = past.stop - past.first
            boundary = future.first + np.maximum(3 * seen, 3)
            more = (boundary < future.stop) & self._narrows()
            cut = np.full(len(active), np.inf)
            cut[more] = events.time[boundary[more] - 1]
            window = future.split(cut, inclusive=True)[0]
            for rows, cloud in self._blocks(past, log_prior[active]):
                yield stage, active[rows], _take(window, rows), cloud
            if not more.any():
                return
            active = active[more]
            past, future = events.packed.take(active).split(cut[more], inclusive=True)

    def _blocks(self, past: backend.Sequences, log_prior: Floats) -> Iterator[tuple[slice, Cloud]]:
        size = max(64, _BLOCK_VALUES // (self.parameters().size * (256 if self._narrows() else 8)))
        for at in range(0, len(past), size):
            rows = slice(at, min(at + size, len(past)))
            yield rows, self._cloud(_take(past, rows), log_prior[rows])


def _take(sequences: backend.Sequences, rows: slice) -> backend.Sequences:
    whole = rows.stop - rows.start == len(sequences)
    return sequences if whole else sequences.take(np.arange(rows.start, rows.stop))
