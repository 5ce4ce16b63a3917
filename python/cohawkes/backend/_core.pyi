from typing import Any, Protocol, TypeAlias, TypeVar, overload

from numpy.typing import ArrayLike

from .._types import Floats, Ints

_Result = TypeVar("_Result", covariant=True)

instruction_set: str
instruction_sets: tuple[str, ...]

def get_num_threads() -> int: ...
def set_num_threads(n: int) -> None: ...

class Sequences:
    def __init__(
        self,
        times: ArrayLike,
        offsets: ArrayLike | None = None,
        start: ArrayLike | None = None,
        end: ArrayLike | None = None,
        after_start: ArrayLike | None = None,
    ) -> None: ...
    def __len__(self) -> int: ...
    @property
    def times(self) -> Floats: ...
    @property
    def begin(self) -> Ints: ...
    @property
    def first(self) -> Ints: ...
    @property
    def stop(self) -> Ints: ...
    @property
    def start(self) -> Floats: ...
    @property
    def end(self) -> Floats: ...
    def take(self, index: ArrayLike) -> Sequences: ...
    def split(self, at: ArrayLike, inclusive: bool = False) -> tuple[Sequences, Sequences]: ...

def sort_events(
    sequence: ArrayLike, n_sequences: int, time: ArrayLike, source: ArrayLike | None = None
) -> tuple[Floats, Ints, Ints | None]: ...
def encode_text(chunks: list[tuple[ArrayLike, ArrayLike]]) -> tuple[list[str], Ints]: ...
def recursion(times: ArrayLike, decay: float, offsets: ArrayLike | None = None) -> Floats: ...

class _Pooled(Protocol[_Result]):
    def __call__(
        self,
        times: ArrayLike | Sequences,
        baseline: ArrayLike,
        excitation: ArrayLike,
        decay: ArrayLike,
        offsets: ArrayLike | None = None,
        start: ArrayLike | None = None,
        end: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> _Result: ...

log_likelihood: _Pooled[float]
gradient: _Pooled[tuple[float, Floats]]
hessian: _Pooled[tuple[float, Floats, Floats]]

def log_likelihoods(sequences: Sequences, particles: ArrayLike) -> Floats: ...
def adapt(
    sequences: Sequences,
    identities: ArrayLike,
    rule: str = "maml",
    *,
    eta: float = 0.1,
    steps: int = 1,
    nu: float = 0.0,
    decay: ArrayLike | None = None,
) -> tuple[Floats, Floats, Floats, Floats]: ...

class _Posterior(Protocol[_Result]):
    def __call__(
        self,
        sequences: Sequences,
        identities: ArrayLike,
        factors: ArrayLike,
        points: ArrayLike,
        n_prior_points: int = 0,
        *,
        decay: ArrayLike | None = None,
        stable: bool = False,
    ) -> _Result: ...

posterior: _Posterior[tuple[Floats, Floats, Floats]]
posterior_particles: _Posterior[tuple[Floats, Floats]]

# (knots, values on the left of each piece, on its right, whether it repeats)
_Curve: TypeAlias = tuple[ArrayLike, ArrayLike, ArrayLike, bool]

class Intensity:
    def __init__(
        self,
        baseline: ArrayLike,
        columns: ArrayLike,
        *,
        n_received: int = 0,
        paced: ArrayLike | None = None,
        ages: ArrayLike | None = None,
        leaving: ArrayLike | None = None,
        leaves: bool = True,
        catch_all: bool = False,
        drift: ArrayLike | None = None,
        gap: _Curve | None = None,
        shared: _Curve | None = None,
        days: _Curve | None = None,
        own_weight: float = 0.0,
        day: float = 1.0,
        midnight: float = 0.0,
    ) -> None: ...
    @staticmethod
    def of_particles(particles: ArrayLike, n_sequences: int) -> Intensity: ...
    @property
    def memory_size(self) -> int: ...

class Drawing:
    def __init__(
        self,
        n_paths: int,
        seed: int,
        max_events: int,
        streams: ArrayLike | None = None,
        effort: float = ...,
        precision: float = 0.0,
    ) -> None: ...

class SequencePredictor:
    def __init__(
        self,
        intensity: Intensity,
        sequences: Sequences,
        log_weights: ArrayLike | None = None,
        *,
        received: Sequences | None = None,
        log_scale: ArrayLike | None = None,
        memory: ArrayLike | None = None,
        mail: SequencePredictor | None = None,
    ) -> None: ...
    def log_likelihoods(self, since: ArrayLike | None = None) -> Floats: ...
    def gradient(self, weights: ArrayLike | None = None) -> dict[str, Floats]: ...
    def event_terms(self, since: ArrayLike | None = None) -> tuple[Floats, Floats]: ...
    def intensity(self, grid: ArrayLike) -> Floats: ...
    def outlook(
        self, waits: ArrayLike, drawing: Drawing | None = None
    ) -> tuple[Floats, Floats]: ...
    def waiting_times(self, levels: ArrayLike) -> Floats: ...
    def remember(self) -> Floats: ...
    def describe(self) -> tuple[Floats, Floats, Floats]: ...
    def counts(
        self, edges: ArrayLike, levels: ArrayLike, drawing: Drawing
    ) -> tuple[Floats, Ints]: ...
    def totals(self, edges: ArrayLike, drawing: Drawing) -> Floats: ...
    def simulate(self, horizon: ArrayLike, drawing: Drawing) -> tuple[Floats, Ints]: ...

class Adjacency:
    def __init__(self, n_nodes: int, tail: ArrayLike, head: ArrayLike, both_ways: bool) -> None: ...
    @property
    def offsets(self) -> Ints: ...
    @property
    def neighbours(self) -> Ints: ...

def collapsed_sweep(
    outgoing: Adjacency,
    incoming: Adjacency | None,
    own: ArrayLike,
    membership: ArrayLike,
    block: ArrayLike,
    total: ArrayLike,
    alpha: float,
    degree_corrected: bool,
    affinity: ArrayLike | None = None,
) -> tuple[Floats, Floats, Floats, Floats, Floats, float]: ...
def edge_pairs(
    tail: ArrayLike,
    head: ArrayLike,
    expected_log: ArrayLike,
    log_block: ArrayLike,
    start: ArrayLike,
) -> tuple[Floats, Floats, Floats]: ...
def non_edge_pairs(
    graph: Adjacency,
    senders: ArrayLike,
    receivers: ArrayLike,
    expected_log: ArrayLike,
    log_block: ArrayLike,
) -> tuple[Floats, Floats, Floats, float]: ...

# (baseline, sender, receiver or None, own)
_Factors: TypeAlias = tuple[Floats, Floats, Floats | None, Floats]
_Arrays: TypeAlias = tuple[ArrayLike, ...]
_Prior: TypeAlias = tuple[ArrayLike, float] | None

class Cascades:
    def __init__(
        self,
        sequences: Sequences,
        source: ArrayLike,
        n_sources: int,
        *,
        exposure: tuple[ArrayLike, ArrayLike, ArrayLike, ArrayLike] | None = None,
        gate: str = "all",
        discrete: bool = False,
        weights: ArrayLike | None = None,
    ) -> None: ...
    @property
    def counts(self) -> Floats: ...
    @property
    def exposure(self) -> Floats: ...
    def recursion(self, decay: float) -> Floats: ...

class CascadeLikelihood:
    def __init__(
        self,
        cascades: Cascades,
        decay: ArrayLike,
        shares: ArrayLike | None = None,
        *,
        kernel_gradient: bool = False,
    ) -> None: ...
    def value(self, factors: _Factors) -> float: ...
    def gradient(
        self, factors: _Factors
    ) -> tuple[float, _Factors, Floats | None, Floats | None]: ...
    def compensator(self, factors: _Factors) -> tuple[float, _Factors, Floats, Floats]: ...
    def curvature(self, factors: _Factors) -> _Factors: ...
    def solve_vanilla(
        self,
        baseline: ArrayLike,
        excitation: ArrayLike,
        *,
        allowed: ArrayLike | None = None,
        l1: float = 0.0,
        l2: float = 0.0,
        tolerance: float = 1e-9,
        max_iter: int = 100,
        least_baseline: float = 0.0,
    ) -> tuple[Floats, Floats, float, Floats, int]: ...

class PartsLikelihood:
    def __init__(self, cascades: Cascades, pairs: _Arrays, steps: _Arrays, once: bool) -> None: ...
    def gradient(
        self, baseline: _Arrays, popularity: _Prior, excitation: _Arrays
    ) -> tuple[float, tuple[Floats, ...], tuple[Floats, ...], tuple[Floats, Floats, Floats]]: ...
    def curvature(
        self, baseline: _Arrays, popularity: _Prior, excitation: _Arrays
    ) -> tuple[float, tuple[Floats, ...], tuple[Floats, ...], tuple[Floats, Floats, Floats]]: ...
    def occurrences(self) -> dict[str, Any]: ...
    def rates_by_scale(self, excitation: _Arrays) -> Floats: ...
    def test_pairs(
        self,
        baseline: _Arrays,
        popularity: _Prior,
        excitation: _Arrays,
        *,
        kernels: _Arrays,
        slopes: ArrayLike,
        allowed: ArrayLike | None,
        price: float,
        least_gain: float,
    ) -> tuple[Ints, Ints, Floats, Floats, Floats]: ...

class CascadePredictor:
    @overload
    def __init__(
        self,
        cascades: Cascades,
        factors: _Factors,
        decay: ArrayLike,
        shares: ArrayLike | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self,
        cascades: Cascades,
        *,
        pairs: _Arrays,
        steps: _Arrays,
        baseline: _Arrays,
        popularity: _Prior,
        excitation: _Arrays,
        once: bool,
        binned_future: bool,
        memory: ArrayLike | None,
    ) -> None: ...
    def event_terms(self, since: float = ...) -> tuple[Floats, Floats]: ...
    def residuals(self, since: float, seed: int) -> tuple[Floats, Floats]: ...
    def intensity(self, times: ArrayLike) -> Floats: ...
    def summarise(self) -> Floats: ...
    def counts(
        self,
        edges: ArrayLike,
        levels: ArrayLike,
        by_source: bool,
        n_paths: int,
        seed: int,
        max_events: int,
    ) -> tuple[Floats, Ints]: ...
    def totals(
        self, edges: ArrayLike, by_source: bool, n_paths: int, seed: int, max_events: int
    ) -> Ints: ...
    def outlook(self, time: ArrayLike) -> tuple[Floats, Floats]: ...
    def next_times(self, levels: ArrayLike) -> Floats: ...
    def count_quantiles(
        self, horizon: ArrayLike, levels: ArrayLike, n_paths: int, seed: int, max_events: int
    ) -> Ints: ...
    def simulate(
        self, horizon: ArrayLike, n_paths: int, seed: int, max_events: int
    ) -> tuple[Floats, Ints, Ints]: ...
