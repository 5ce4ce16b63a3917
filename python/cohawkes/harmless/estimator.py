"""HARMLESS: many short sequences and a graph."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from .._options import MAX_GROUPS, check_choice, check_count, check_number, check_timescales
from .._types import Seed
from ..intensity.choice import check_parts
from ..intensity.parts import NAMES
from .adaptation import Bayes, GradientSteps
from .mixture_model import MixtureModel
from .recipe import Recipe

ADAPTATIONS = ("bayes", "none", "maml", "fomaml", "reptile")


class Harmless(MixtureModel):
    """Kinds of behaviour among many short sequences, adapted to each subject and informed by a graph.

    HARMLESS stands for HAwkes Relational Meta LEarning for Short Sequences. Each subject follows
    one of a few *identities*, and then has the rate of events

        baseline + sum over its earlier events of excitation * decay * exp(-decay * age),

    with the identity's parameters, adapted to the subject. A graph sorts subjects into
    *communities* (`membership_`, `block_`), each with its own mix of identities (`coupling_`).

    Parameters
    ----------
    n_identities : int
        How many kinds of behaviour to look for.
    n_communities : int, optional
        How many communities to look for in the graph. Defaults to `n_identities`.
    adaptation : {"bayes", "none", "maml", "fomaml", "reptile"}
        How an identity is adjusted to a subject. "bayes" gives each subject a posterior; the last
        three take gradient steps.
    inference : {"collapsed", "mean-field"}
        How communities are found. "mean-field" is the paper's, and costs time for every pair of
        nodes.
    coupling : {"learned", "shared"}
        How communities bear on identities. "shared" is the paper's: community k is identity k.
    n_timescales : int, optional
        Fixes the number of time scales. By default the data choose it, or with ``parts=()`` it is 1.
    batch_size : int, "auto" or None
        The first mini-batch of subjects; None uses all of them throughout.
    random_state : int, optional
        Picks the batches and the start of the communities. The default is a fixed seed.
    parts : "auto" or list of str
        What may explain events beside excitation: "timescales", "rounding", "cycle", "age",
        "dropout", "gap", "inbox" and "covariates". "auto" keeps those that the data support, a list
        keeps just those named, and ``()`` is the plain model.
    decay : number or list, optional
        Fixed decays. By default they are learned.
    eta : float
        The size of a gradient step. Choose it on held-out events, with `cohawkes.evaluation`.
    steps : int, optional
        The number of gradient steps: by default 1, and 3 for Reptile.
    nu : float
        The weight of the paper's log-barrier in gradient steps.
    alpha : float
        The Dirichlet prior on memberships; mean-field inference learns it from this start.
    degree_corrected : bool
        Under collapsed inference, scales the chance of an edge by both degrees, so that
        communities tell who is linked to whom, and not how much.
    n_points : int
        Under "bayes", the points that stand for each subject's posterior. More are slower and
        more accurate.
    tol : float, optional
        The fit stops once a further step would gain less than this, in nats per event: by default
        1e-5, and 1e-6 with ``parts=()``.
    max_iter : int
        It also stops after this many steps, with a warning.
    progress : bool, optional
        By default a long fit shows progress in a terminal or notebook.

    Examples
    --------
    >>> import cohawkes as ch
    >>> data = ch.datasets.make_communities(300, random_state=0)
    >>> model = ch.Harmless(n_identities=4).fit(data.events, data.graph)
    >>> model.responsibility_.shape
    (300, 4)
    >>> len(model.forecast(data.events, horizon=2))
    300
    """

    def __init__(
        self,
        n_identities: int = 3,
        n_communities: int | None = None,
        adaptation: str = "bayes",
        inference: str = "collapsed",
        coupling: str = "learned",
        n_timescales: int | None = None,
        batch_size: int | str | None = "auto",
        random_state: Seed = None,
        *,
        parts: str | Sequence[str] = "auto",
        decay: float | Sequence[float] | None = None,
        eta: float = 0.02,
        steps: int | None = None,
        nu: float = 0.0,
        alpha: float = 0.1,
        degree_corrected: bool = True,
        n_points: int = 64,
        tol: float | None = None,
        max_iter: int = 1000,
        progress: bool | None = None,
    ) -> None:
        self.n_identities = n_identities
        self.n_communities = n_communities
        self.adaptation = adaptation
        self.inference = inference
        self.coupling = coupling
        self.n_timescales = n_timescales
        self.batch_size = batch_size
        self.random_state = random_state
        self.parts = parts
        self.decay = decay
        self.eta = eta
        self.steps = steps
        self.nu = nu
        self.alpha = alpha
        self.degree_corrected = degree_corrected
        self.n_points = n_points
        self.tol = tol
        self.max_iter = max_iter
        self.progress = progress

    def _recipe(self) -> Recipe:
        check_choice("adaptation", self.adaptation, ADAPTATIONS)
        check_choice("inference", self.inference, ("collapsed", "mean-field"))
        check_choice("coupling", self.coupling, ("learned", "shared"))
        n_identities = check_count("n_identities", self.n_identities, high=MAX_GROUPS)
        n_communities = n_identities
        if self.n_communities is not None:
            n_communities = check_count("n_communities", self.n_communities, high=MAX_GROUPS)
        if self.coupling == "shared" and n_communities != n_identities:
            raise ValueError("coupling='shared' needs n_communities to equal n_identities")
        if self.batch_size not in (None, "auto"):
            check_count("batch_size", self.batch_size)
        steps = (3 if self.adaptation == "reptile" else 1) if self.steps is None else self.steps
        gradient_steps = partial(
            GradientSteps,
            rule=self.adaptation,
            eta=check_number("eta", self.eta, positive=True, below=1e6),
            steps=check_count("steps", steps, high=32),
            nu=check_number("nu", self.nu, below=1e6),
        )
        bayes = partial(Bayes.of, n_points=check_count("n_points", self.n_points, 16, 2048))
        fixed, count = check_timescales(
            self.decay, 1 if self.n_timescales is None else self.n_timescales
        )
        parts = check_parts(self.parts, NAMES)
        # With parts a gradient step is taken at every event, which is a gamma belief's update.
        spreads = {"bayes": None, "none": 0.0}
        return Recipe(
            bayes if self.adaptation == "bayes" else gradient_steps,
            fixed,
            count,
            n_identities=n_identities,
            parts=parts,
            parts_spread=spreads.get(self.adaptation, self.eta * steps),
            fixed_timescales=None if self.decay is None and self.n_timescales is None else count,
            n_communities=n_communities,
            inference=self.inference,
            coupling=self.coupling,
            alpha=check_number("alpha", self.alpha, positive=True),
            degree_corrected=bool(self.degree_corrected),
            batch_size=self.batch_size,
            tol=(1e-6 if parts == () else 1e-5)
            if self.tol is None
            else check_number("tol", self.tol),
            max_iter=check_count("max_iter", self.max_iter),
            random_state=self.random_state,
            progress=self.progress,
        )
