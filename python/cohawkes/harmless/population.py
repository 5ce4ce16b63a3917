"""The plain model, fitted: identities, and how each subject departs from them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import backend
from .._types import Floats
from ..data.events import Events
from ..intensity.layout import Parameters
from ..io.archive import Plain
from ..prediction.particles import Cloud, ParticleProcess
from ..prediction.process import Paths
from .adaptation import Adaptation, Bayes, Identities, adaptation_from_plain
from .em import Blocks
from .errors import identity_errors
from .identities import MixtureProcess, subject_columns


@dataclass(frozen=True)
class Population(MixtureProcess, ParticleProcess):
    adaptation: Adaptation
    identities: Identities

    kind = "population"

    def to_plain(self) -> Plain:
        return super().to_plain() | {
            "adaptation": self.adaptation.to_plain(),
            "identities": self.identities.to_plain(),
        }

    @classmethod
    def from_plain(cls, plain: Plain) -> Population:
        return cls(
            *cls.fields_from_plain(plain),
            adaptation_from_plain(plain["adaptation"]),
            Identities.from_plain(plain["identities"]),
        )

    def parameters(self) -> Floats:
        return self.adaptation.coordinates.to_parameters(self.identities.mean)

    def standard_errors(self, events: Events) -> Floats:
        prior = self.log_prior(events)
        return identity_errors(self.adaptation, self.identities, events.packed, prior)

    def identity_columns(self) -> dict[str, Floats]:
        spread = self.identities.factor[:, 0, 0]
        return {"baseline_spread": spread} if self.adaptation.learns_spread else {}

    def describe_subjects(self, events: Events) -> dict[str, Any]:
        chances, _, means = self._map(events, 0.0, lambda _, one: one.describe())
        return subject_columns(chances.reshape(len(means), len(self.prior), -1).sum(axis=2), means)

    def branching_ratio(self) -> float:
        return float(Parameters.of(self.parameters()).excitation.sum(axis=1).max())

    def log_likelihood(self, events: Events, since: float | None) -> Floats:
        if not isinstance(self.adaptation, Bayes):
            return super().log_likelihood(events, since)
        # p(future | past) = p(all) / p(past), and each side gets the points that suit it.
        log_prior = self.log_prior(events)
        whole = self._log_evidence(events.packed, log_prior)
        return (
            whole
            if since is None
            else whole - self._log_evidence(events.split_packed(since)[0], log_prior)
        )

    def simulate(
        self, events: Events, horizon: Floats, n_paths: int, seed: int, max_events: int
    ) -> Paths:
        if (
            events.n_events
            or events.memory is not None
            or n_paths > 1
            or (events.end > events.start).any()
        ):
            return super().simulate(events, horizon, n_paths, seed, max_events)
        # New subjects need no posterior: their parameters are drawn from the population.
        rng, count = np.random.default_rng(seed), events.n_sequences
        identity = rng.choice(len(self.prior), count, p=self.prior)
        theta = self.identities.mean[identity]
        for k, factor in enumerate(self.identities.factor if self.adaptation.learns_spread else ()):
            theta[identity == k] += (
                rng.standard_normal((np.sum(identity == k), len(factor))) @ factor.T
            )
        cloud = self.adaptation.coordinates.to_parameters(theta)[:, None], np.zeros((count, 1))
        return Paths(
            *backend.simulate_future(events.packed, *cloud, horizon, 1, seed, max_events), None
        )

    def _log_evidence(self, sequences: backend.Sequences, log_prior: Floats) -> Floats:
        blocks = Blocks(sequences, np.arange(len(sequences)), self.identities.factor.size)
        found = [self.adaptation.adapt(self.identities, view).log_evidence for view in blocks.views]
        return np.logaddexp.reduce(np.hstack(found) + log_prior.T, axis=0)

    def _cloud(self, past: backend.Sequences, log_prior: Floats) -> Cloud:
        log_weights, particles = self.adaptation.particles(self.identities, past)
        log_weights = (log_weights + log_prior[..., None]).reshape(len(past), -1)
        return particles.reshape(*log_weights.shape, -1), log_weights

    def _narrows(self) -> bool:
        return isinstance(self.adaptation, Bayes)
