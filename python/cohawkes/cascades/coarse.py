"""The coarse cascade model: who leads and who follows, without a parameter for every pair."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._options import MAX_GROUPS, check_count, check_values, draw_seed
from .._types import Column, Floats, Labels, Seed
from .estimator import CascadeEstimator
from .known import known_cascade, known_decays
from .settings import Settings


class CoarseHawkes(CascadeEstimator):
    """The cascade model of `Hawkes`, with a low-rank excitation between sources:

        excitation[u, v] = sender[u] . receiver[v], plus a free diagonal.

    Time and memory grow with events plus sources. Only the product is identified, so read
    `influence_`, `reception_` and `self_excitation_`, or `ranking()`.

    Parameters
    ----------
    rank : int, optional
        The number of columns of `sender_` and `receiver_`. By default it is 1, and rises to at most
        4 where leaders have separate audiences. With `parts=()` it stays 1.
    decay : number or list, optional
        Fixed decays; None learns them.
    gate : {"all", "cross"}
        Whether an inactive source is silent, or only loses the sender-receiver term.
    n_timescales : int, optional
        The number of decays to learn. By default the part `timescales` chooses it.
    parts : "auto" or list of names
        "auto" keeps the parts that the data support, a list names them, and () is the plain model.
    l1, l2 : float
        Subtracts `l1 * sum(excitation) + l2 / 2 * sum(excitation ** 2)` from the log-likelihood.
    n_restarts : int
        Random starts of the plain model to try besides the one built from the data.
    n_jobs : int, optional
        joblib's, for those restarts.
    random_state : int, optional
        For those restarts. The default is a fixed seed.
    tol : float
        The fit stops once less than this is left to gain, in nats per event.
    max_iter : int
        The most iterations of each stage of the fit.
    progress : bool, optional
        By default a long fit shows progress in a terminal or notebook.

    Examples
    --------
    >>> import cohawkes as ch
    >>> truth = ch.CoarseHawkes.from_params(
    ...     [0.2] * 3, [0.8, 0.2, 0.2], [0.3] * 3, [0.1] * 3, 2.0, sources=["wire", "daily", "blog"]
    ... )
    >>> events = truth.simulate(20, 200, random_state=0)
    >>> ch.CoarseHawkes().fit(events).ranking().index[0]
    'wire'
    """

    def __init__(
        self,
        rank: int | None = None,
        decay: float | Sequence[float] | None = None,
        gate: str = "all",
        *,
        n_timescales: int | None = None,
        parts: str | Sequence[str] = "auto",
        l1: float = 0.0,
        l2: float = 0.0,
        n_restarts: int = 0,
        n_jobs: int | None = None,
        random_state: Seed = None,
        tol: float = 1e-8,
        max_iter: int = 5000,
        progress: bool | None = None,
    ) -> None:
        self.rank = rank
        self.decay = decay
        self.gate = gate
        self.n_timescales = n_timescales
        self.parts = parts
        self.l1 = l1
        self.l2 = l2
        self.n_restarts = n_restarts
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.tol = tol
        self.max_iter = max_iter
        self.progress = progress

    @classmethod
    def from_params(
        cls,
        baseline: Any,
        sender: Any,
        receiver: Any,
        self_excitation: Any,
        decay: float | Sequence[float],
        *,
        sources: Column | None = None,
        shares: Sequence[float] | None = None,
        gate: str = "all",
    ) -> Self:
        """A model with known parameters.

        Parameters
        ----------
        baseline : (sources,) array
            The rates of spontaneous events.
        sender, receiver : (sources,) or (sources, rank) arrays
            The factors of the excitation between sources.
        self_excitation : (sources,) array
            The whole diagonal of the excitation.
        decay : number or list
            One for each time scale.
        sources : column, optional
            The labels of the rows; 0, 1, ... by default.
        shares : list, optional
            How the offspring split among the decays; evenly by default.
        gate : {"all", "cross"}
            Whether an inactive source is silent, or only loses the sender-receiver term.

        Returns
        -------
        CoarseHawkes
            A plain model that scores, forecasts and simulates without a fit.
        """
        rates, diagonal = (
            check_values("baseline", baseline),
            check_values("self_excitation", self_excitation),
        )
        sent, received = (
            np.c_[check_values(*named)] for named in (("sender", sender), ("receiver", receiver))
        )
        if not (rates.shape == diagonal.shape == sent.shape[:-1] and sent.shape == received.shape):
            shapes = ", ".join(
                str(np.shape(x)) for x in (baseline, sender, receiver, self_excitation)
            )
            raise ValueError(
                f"the parameters need one row for each source, but have shapes {shapes}"
            )
        own = diagonal - (sent * received).sum(axis=1)
        if gate == "cross" and (own < -1e-12).any():
            raise ValueError(
                f"with gate='cross', self_excitation[{np.argmin(own)}] must be at least sender . receiver"
            )
        model = cls(sent.shape[1], decay, gate)
        factors = (rates, sent, received, np.maximum(own, 0) if gate == "cross" else own)
        model._process = known_cascade(factors, known_decays(decay), shares, sources, gate)
        return model

    @property
    def sender_(self) -> Floats:
        """(sources, rank)."""
        return self._factors()[0]

    @property
    def receiver_(self) -> Floats:
        """(sources, rank); after a fit, each column sums to 1."""
        return self._factors()[1]

    def _factors(self) -> tuple[Floats, Floats]:
        """With `delays` the receivers differ by time scale, and these are their means."""
        excitation = self._cascade().general.excitation
        if not excitation.rank:
            shape = len(excitation.own), self.rank or 1
            return np.zeros(shape), np.full(shape, 1 / shape[0])
        if excitation.receiver.shape[2] == 1:
            return excitation.sender.copy(), excitation.receiver[:, :, 0].copy()
        whole = excitation.by_scale
        received = np.einsum("rp,vrp->vr", whole.sender.sum(axis=0), whole.receiver)
        sent = np.einsum("urp,rp->ur", whole.sender, whole.receiver.sum(axis=0))
        return sent, received / (received.sum(axis=0) + 1e-300)

    def _settings(self, sources: Labels | None) -> Settings:
        if sources is None:
            raise ValueError(
                "CoarseHawkes needs events with a source column; without one use Hawkes"
            )
        return Settings.of(
            self,
            check_count("rank", 1 if self.rank is None else self.rank, high=MAX_GROUPS),
            grows_rank=self.rank is None,
            n_restarts=check_count("n_restarts", self.n_restarts, 0),
            n_jobs=self.n_jobs,
            seed=draw_seed(self.random_state or 0),
        )
