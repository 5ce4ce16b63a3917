"""A fitted population: identities, how subjects depart from them, and who is likely which."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .. import backend
from .._types import Floats, Labels
from ..data.events import Events
from ..data.labels import locate
from ..io.archive import Plain, Record
from ..prediction.particles import Cloud, ParticleProcess
from ..prediction.process import Paths
from .adaptation import Adaptation, Bayes, Identities, adaptation_from_plain
from .mixture import Batch, softmax


@dataclass(frozen=True)
class Communities(Record):
    """The graph's side of a fit; arrays of nodes have a row for each of `nodes`."""

    nodes: Labels
    membership: Floats
    # Membership from the graph without the node's own events: the prior of its sequence.
    weights: Floats
    block: Floats
    table: Floats


@dataclass(frozen=True)
class Subjects(Record):
    """The results for each training sequence; `parameters` is (baseline, excitations, decays)."""

    labels: Labels
    membership: Floats
    responsibility: Floats
    parameters: Floats


@dataclass(frozen=True)
class Population(ParticleProcess):
    """`prior` holds the identities' weights for a subject outside the graph."""

    adaptation: Adaptation
    identities: Identities
    prior: Floats
    communities: Communities | None
    subjects: Subjects

    kind = "population"

    def to_plain(self) -> Plain:
        return {
            "adaptation": self.adaptation.to_plain(),
            "identities": self.identities.to_plain(),
            "prior": self.prior,
            "communities": self.communities and self.communities.to_plain(),
            "subjects": self.subjects.to_plain(),
        }

    @classmethod
    def from_plain(cls, plain: Plain) -> Population:
        return cls(
            adaptation_from_plain(plain["adaptation"]),
            Identities.from_plain(plain["identities"]),
            plain["prior"],
            plain["communities"] and Communities.from_plain(plain["communities"]),
            Subjects.from_plain(plain["subjects"]),
        )

    def parameters(self) -> Floats:
        """(K, 1 + 2 P): each identity's central baseline, excitations and decays."""
        return self.adaptation.natural(self.identities.mean)

    def branching_ratio(self) -> float:
        parameters = self.parameters()
        return float(parameters[:, 1 : 1 + parameters.shape[1] // 2].sum(axis=1).max())

    def log_likelihood(self, events: Events, since: float | None) -> Floats:
        if not isinstance(self.adaptation, Bayes):
            return super().log_likelihood(events, since)
        # p(future | past) = p(all) / p(past), and each side gets the points that suit it.
        log_prior = self._log_prior(events)
        whole = self._log_evidence(events.packed, log_prior)
        return (
            whole
            if since is None
            else whole - self._log_evidence(events.split_packed(since)[0], log_prior)
        )

    def simulate(
        self, events: Events, horizon: Floats, n_paths: int, seed: int, max_events: int
    ) -> Paths:
        if events.n_events or n_paths > 1 or (events.end > events.start).any():
            return super().simulate(events, horizon, n_paths, seed, max_events)
        # New subjects need no posterior: their parameters are drawn from the population.
        rng, count = np.random.default_rng(seed), events.n_sequences
        identity = rng.choice(len(self.prior), count, p=self.prior)
        theta = self.identities.mean[identity]
        for k, factor in enumerate(self.identities.factor if self.adaptation.learns_spread else ()):
            theta[identity == k] += (
                rng.standard_normal((np.sum(identity == k), len(factor))) @ factor.T
            )
        cloud = self.adaptation.natural(theta)[:, None], np.zeros((count, 1))
        return Paths(
            *backend.simulate_future(events.packed, *cloud, horizon, 1, seed, max_events), None
        )

    def _log_evidence(self, sequences: backend.Sequences, log_prior: Floats) -> Floats:
        batch = Batch(sequences, np.arange(len(sequences)), self.identities.factor.shape)
        found = [
            self.adaptation.adapt(self.identities, block).log_evidence for block in batch.blocks
        ]
        return softmax(np.hstack(found) + log_prior.T, axis=0)[1]

    def _log_prior(self, events: Events) -> Floats:
        prior = np.tile(self.prior, (events.n_sequences, 1))
        if (graph := self.communities) is not None:
            node = locate(graph.nodes, events.sequences)
            prior[node >= 0] = graph.weights[node[node >= 0]] @ graph.table
        return np.log(np.maximum(prior, 1e-300))

    def _cloud(self, past: backend.Sequences, log_prior: Floats) -> Cloud:
        log_weights, particles = self.adaptation.particles(self.identities, past)
        log_weights = (log_weights + log_prior[..., None]).reshape(len(past), -1)
        return particles.reshape(*log_weights.shape, -1), log_weights

    def _values_per_sequence(self) -> int:
        return self.parameters().size * (256 if self._narrows() else 8)

    def _narrows(self) -> bool:
        return isinstance(self.adaptation, Bayes)
