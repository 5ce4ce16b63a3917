"""How a subject's parameters depart from its identity's, and the matching M step.

Identities live in the core's log coordinates theta, of D dimensions. K counts identities and N
sequences. A weak Gaussian prior around the pooled fit keeps an identity with few subjects finite.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from .. import backend
from .._types import Floats
from ..intensity.layout import Coordinates
from ..io.archive import Plain, Record
from ..optimize.newton import ascent_step
from .points import standard_points

MEAN_PRECISION = 1 / 4**2
# The prior on a covariance is worth one subject with this standard deviation.
PRIOR_SPREAD = 0.3
# Under a wider prior a posterior is too far from Gaussian for a few points to cover.
MAX_SPREAD = 2.0


@dataclass(frozen=True)
class Identities(Record):
    """`mean` is (K, D); `factor` (K, D, D) holds Cholesky factors of the spread around it."""

    mean: Floats
    factor: Floats


class Adapted(NamedTuple):
    """By identity and sequence: (K, N), (K, N, D), and what the M step sums over sequences."""

    log_evidence: Floats
    theta: Floats
    vector: Floats
    matrix: Floats


@dataclass(frozen=True)
class Adaptation(Record, ABC):
    """`decay` holds fixed decays, or is None where theta includes them."""

    decay: Floats | None

    # Whether the total excitation is kept below 1.
    stable: ClassVar[bool] = False
    learns_spread: ClassVar[bool] = False

    @property
    def objective(self) -> str:
        """How well the M step follows the objective uphill: "exact", "approximate" or "none"."""
        return "exact"

    @abstractmethod
    def adapt(self, identities: Identities, sequences: backend.Sequences) -> Adapted: ...

    @abstractmethod
    def update(
        self, old: Identities, centre: Floats, count: Floats, vector: Floats, matrix: Floats
    ) -> tuple[Identities, float]:
        """The M step from responsibility-weighted sums, and its gain in nats."""

    def particles(self, identities: Identities, past: backend.Sequences) -> tuple[Floats, Floats]:
        """Log weights (N, K, S) and natural parameters (N, K, S, 1 + 2 P), given the past."""
        adapted = self.adapt(identities, past)
        parameters = self.coordinates.to_parameters(adapted.theta)
        return adapted.log_evidence.T[..., None], parameters.swapaxes(0, 1)[:, :, None]

    def log_prior(self, identities: Identities, centre: Floats) -> float:
        return float(-MEAN_PRECISION / 2 * np.square(identities.mean - centre).sum())

    @property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.decay, self.stable)


@dataclass(frozen=True)
class GradientSteps(Adaptation):
    """MAML, FOMAML, Reptile, or no adaptation."""

    rule: str
    eta: float
    steps: int
    nu: float

    @property
    def objective(self) -> str:
        # FOMAML and Reptile follow directions that are no objective's gradient.
        return "exact" if self.rule in ("none", "maml") else "none"

    def adapt(self, identities: Identities, sequences: backend.Sequences) -> Adapted:
        options = {"eta": self.eta, "steps": self.steps, "nu": self.nu, "decay": self.decay}
        found = Adapted(*backend.adapt(sequences, identities.mean, self.rule, **options))  # type: ignore[arg-type]
        if self.rule == "reptile":
            # Dividing a move by the subject's own step gives a mean gradient. Otherwise long
            # sequences, whose steps are shorter, would lose their weight and the fit would drift.
            length = self.steps * self.eta / (1 + self.eta * (sequences.stop - sequences.first))
            found.vector[:] /= length[:, None]
            found.matrix[:] /= length[:, None, None]
        return found

    def update(
        self, old: Identities, centre: Floats, count: Floats, vector: Floats, matrix: Floats
    ) -> tuple[Identities, float]:
        slope = vector - MEAN_PRECISION * (old.mean - centre)
        curvature = matrix + MEAN_PRECISION * np.eye(len(centre))
        steps, gains = zip(*map(ascent_step, slope, curvature, np.ones(len(slope))), strict=True)
        return Identities(old.mean + np.array(steps), old.factor), sum(gains)


@dataclass(frozen=True)
class _GaussianPrior(Adaptation):
    """Subjects are drawn from a Gaussian around their identity."""

    def importance_points(self, size: int) -> Floats:
        return np.empty((0, size))

    def _n_wide(self, points: Floats) -> int:
        return len(points) // 2 if self.decay is None else 0

    def adapt(self, identities: Identities, sequences: backend.Sequences) -> Adapted:
        mean, factor = identities.mean, identities.factor
        points = self.importance_points(mean.shape[1])
        evidence, first, second = backend.posterior(
            sequences,
            mean,
            factor,
            points,
            self._n_wide(points),
            decay=self.decay,
            stable=self.stable,
        )
        return Adapted(evidence, mean[:, None] + first @ factor.swapaxes(1, 2), first, second)


@dataclass(frozen=True)
class Mode(_GaussianPrior):
    """Each subject takes its posterior mode under a fixed spread: a penalty on its distance.

    Unless it `moves`, the identity stays at the pooled fit.
    """

    moves: bool
    rule: str = "mode"

    def update(
        self, old: Identities, centre: Floats, count: Floats, vector: Floats, matrix: Floats
    ) -> tuple[Identities, float]:
        if not self.moves:
            return old, 0.0
        shift, gain = _whitened_shift(old, centre, count, vector)
        return Identities(old.mean + _times(old.factor, shift), old.factor), gain


@dataclass(frozen=True)
class Bayes(_GaussianPrior):
    """Each subject has a posterior, under a Gaussian that is learned for each identity.

    Points are placed around the subject's mode. A learned decay can give it further modes, so then
    the second half is placed by the prior. Prediction uses `fine_points`, as it must also cover
    what the future will show.
    """

    points: Floats
    fine_points: Floats
    rule: str = "bayes"

    stable: ClassVar[bool] = True
    learns_spread: ClassVar[bool] = True

    @property
    def objective(self) -> str:
        # The evidence is a quadrature, whose points move with the parameters.
        return "approximate"

    @classmethod
    def of(cls, decay: Floats | None, n_points: int) -> Bayes:
        def make(count: int) -> Floats:
            if decay is not None:
                return standard_points(max(count, 8 * len(decay) + 8), 1 + len(decay))
            return np.vstack([half := standard_points(count // 2, 3), half[:, ::-1]])

        return cls(decay, make(n_points), make(max(n_points, min(4 * n_points, 1024))))

    def importance_points(self, size: int) -> Floats:
        return self.points

    def particles(self, identities: Identities, past: backend.Sequences) -> tuple[Floats, Floats]:
        prior, points = (identities.mean, identities.factor), self.fine_points
        return backend.posterior_particles(
            past, *prior, points, self._n_wide(points), decay=self.decay, stable=self.stable
        )

    def update(
        self, old: Identities, centre: Floats, count: Floats, vector: Floats, matrix: Floats
    ) -> tuple[Identities, float]:
        """The weighted posterior mean and covariance, worked out where the old prior is N(0, I)."""
        shift, gain = _whitened_shift(old, centre, count, vector)
        cross = vector[:, :, None] * shift[:, None]
        scatter = matrix - cross - cross.swapaxes(1, 2)
        scatter += count[:, None, None] * shift[:, :, None] * shift[:, None]
        inverse = np.linalg.inv(old.factor)
        scatter += PRIOR_SPREAD**2 * inverse @ inverse.swapaxes(1, 2)
        factor = bounded_factor(
            old.factor @ np.linalg.cholesky(scatter / (count + 1)[:, None, None])
        )
        root = inverse @ factor
        diagonal = np.diagonal(root, axis1=1, axis2=2)
        divergence = np.square(root).sum(axis=(1, 2)) - (1 + 2 * np.log(diagonal)).sum(axis=1)
        new = Identities(old.mean + _times(old.factor, shift), factor)
        return new, gain + float((count + 1) @ divergence) / 2

    def log_prior(self, identities: Identities, centre: Floats) -> float:
        volume = np.log(np.diagonal(identities.factor, axis1=1, axis2=2)).sum()
        misfit = PRIOR_SPREAD**2 / 2 * np.square(np.linalg.inv(identities.factor)).sum()
        return super().log_prior(identities, centre) - float(volume + misfit)


def adaptation_from_plain(plain: Plain) -> Adaptation:
    kinds: dict[str, type[Adaptation]] = {"bayes": Bayes, "mode": Mode}
    return kinds.get(plain["rule"], GradientSteps).from_plain(plain)


def bounded_factor(factor: Floats) -> Floats:
    """The nearest Cholesky factors with no standard deviation, in any direction, out of range."""
    axes, spreads, _ = np.linalg.svd(factor)
    scaled = axes * np.clip(spreads, 1e-3, MAX_SPREAD)[:, None]
    return np.linalg.cholesky(scaled @ scaled.swapaxes(1, 2))


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def _whitened_shift(
    old: Identities, centre: Floats, count: Floats, first: Floats
) -> tuple[Floats, float]:
    transposed = old.factor.swapaxes(1, 2)
    slope = first - MEAN_PRECISION * _times(transposed, old.mean - centre)
    curvature = (
        count[:, None, None] * np.eye(len(centre)) + MEAN_PRECISION * transposed @ old.factor
    )
    shift = np.linalg.solve(curvature, slope[..., None])[..., 0]
    return shift, float((slope * shift).sum()) / 2
