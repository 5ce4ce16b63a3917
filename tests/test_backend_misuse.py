"""Wrong shapes, types, offsets and extreme values give an exception, or an answer that depends on
the arguments alone. Any memory layout gives the right answer."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cohawkes import backend

TIMES, OFFSETS, SOURCE = (
    np.array([0.0, 1, 1, 3, 2, 4]),
    np.array([0, 4, 4, 6]),
    np.array([0, 1, 1, 0, 1, 0]),
)
CLOUD = [np.tile([0.5, 0.4, 2.0], (3, 2, 1)), np.zeros((3, 2))]
THETA, FACTOR, SHARES = np.zeros((2, 3)), np.tile(np.eye(3), (2, 1, 1)), np.full((3, 2), 0.5)
FACTORS = [np.ones(2), np.full((2, 1), 0.3), np.full((2, 1), 0.3), np.full(2, 0.1)]
ROWS = [np.array([0, 1, 3]), np.array([0.0, 0, 4.5]), np.ones(3), np.array([1.0, 1, 0])]


def on_sequences(function):
    return lambda times, offsets, start, end, *rest: function(
        backend.Sequences(times, offsets, start, end), *rest
    )


def on_cascades(use, discrete=False):
    def call(sequences, source, n_sources, weights, decay, *rest):
        cascades = backend.Cascades(
            sequences, source, n_sources, exposure=rest[:4], weights=weights, discrete=discrete
        )
        return use(cascades, decay, tuple(rest[4:8]), *rest[8:])

    return on_sequences(call), [*WINDOWS, SOURCE, 2, np.ones(3), 1.5, *ROWS, *FACTORS]


def predictor(method, *more):
    call, arguments = on_cascades(
        lambda c, decay, factors, *rest: getattr(
            backend.CascadePredictor(c, factors, decay), method
        )(*rest)
    )
    return call, [*arguments, *more]


def on_graph(function):
    return lambda n, tail, head, *rest: function(backend.Adjacency(n, tail, head, True), *rest)


WINDOWS, GRAPH, LEVELS = (
    [TIMES, OFFSETS, 0.0, 5.0],
    [3, np.array([0, 1]), np.array([1, 2])],
    np.array([0.1, 0.9]),
)
CALLS = {
    "gradient": (backend.gradient, [TIMES[:4], 0.5, 0.4, 2.0, None, 0.0, 5.0]),
    "hessian": (
        backend.hessian,
        [TIMES, 0.5, np.array([0.4]), np.array([2.0]), OFFSETS, np.zeros(3), 5.0, np.ones(3)],
    ),
    "recursion": (backend.recursion, [TIMES, 2.0, OFFSETS]),
    "sort": (backend.sort_events, [SOURCE, 2, TIMES, SOURCE]),
    "text": (lambda *x: backend.encode_text([x])[1], [np.frombuffer(b"abcabc", np.uint8), OFFSETS]),
    "views": (
        on_sequences(lambda s, index, at: s.take(index).split(at)[1].first),
        [*WINDOWS, np.array([2, 0]), 1.0],
    ),
    "values": (on_sequences(backend.log_likelihoods), [*WINDOWS, CLOUD[0]]),
    "adapt": (
        on_sequences(lambda s, x, eta, steps: backend.adapt(s, x, eta=eta, steps=steps)),
        [*WINDOWS, THETA, 0.1, 2],
    ),
    "posterior": (on_sequences(backend.posterior), [*WINDOWS, THETA, FACTOR, np.ones((4, 3)), 2]),
    "particles": (
        on_sequences(backend.posterior_particles),
        [*WINDOWS, THETA, FACTOR, np.ones((4, 3)), 2],
    ),
    "terms": (on_sequences(backend.event_terms), [*WINDOWS, *CLOUD]),
    "intensity": (on_sequences(backend.intensity), [*WINDOWS, *CLOUD, LEVELS]),
    "outlook": (on_sequences(backend.outlook), [*WINDOWS, *CLOUD, 1.0]),
    "waits": (on_sequences(backend.waiting_times), [*WINDOWS, *CLOUD, LEVELS]),
    "forecast": (
        on_sequences(lambda *x: backend.forecast(*x, 0, 100)),
        [*WINDOWS, *CLOUD, 1.0, LEVELS, 5],
    ),
    "future": (
        on_sequences(lambda *x: backend.simulate_future(*x, 0, 100)),
        [*WINDOWS, *CLOUD, 1.0, 2],
    ),
    "sweep": (
        on_graph(lambda g, *x: backend.collapsed_sweep(g, g, *x)),
        [*GRAPH, SHARES, SHARES, np.eye(2), np.ones((2, 2)), 0.1, True, SHARES],
    ),
    "edges": (backend.edge_pairs, [*GRAPH[1:], -SHARES, -np.ones((2, 2)), SHARES[:2]]),
    "non-edges": (
        on_graph(backend.non_edge_pairs),
        [*GRAPH, np.arange(3), np.arange(3), -SHARES, -np.ones((2, 2))],
    ),
    "coarse": on_cascades(
        lambda c, decay, f: backend.CascadeLikelihood(c, decay, kernel_gradient=True).gradient(f)
    ),
    "bins": on_cascades(
        lambda c, decay, f: backend.CascadeLikelihood(c, decay).curvature(f), discrete=True
    ),
    "vanilla": on_cascades(
        lambda c, decay, f: backend.CascadeLikelihood(c, decay).solve_vanilla(f[0], np.eye(2))
    ),
    "sources": on_cascades(lambda c, decay, _: c.recursion(decay)),
    "walk": predictor("event_terms"),
    "ahead": predictor("outlook", 6.0),
    "next": predictor("next_times", LEVELS),
}
CALLS |= {
    "counts": (
        lambda *x: predictor("count_quantiles")[0](*x, 0, 100),
        predictor("", 1.0, LEVELS, 5)[1],
    ),
    "paths": (lambda *x: predictor("simulate")[0](*x, 0, 100), predictor("", 1.0, 2)[1]),
}
EXTREMES = [
    np.nan,
    np.inf,
    -np.inf,
    -1,
    0,
    1,
    7,
    1e-320,
    1e-100,
    1e-9,
    1e15,
    1e49,
    1e100,
    1e308,
    2**40,
    -(2**62),
]


@st.composite
def spoiled(draw, value):
    array = np.array(value if value is not None else 0)
    extreme = draw(st.sampled_from(EXTREMES))
    changed = array.astype(np.result_type(array, np.array(extreme)))
    changed.flat[draw(st.integers(0, array.size - 1))] = extreme
    others = [
        None,
        "text",
        array[..., None],
        array.ravel()[:-1],
        array.ravel()[:0],
        array.ravel()[::-1],
        array + 0j,
        array.astype(object),
    ]
    return draw(st.just(changed if array.ndim else extreme) | st.sampled_from(others))


@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=250)
@given(data=st.data())
def test_spoiled_arguments_never_crash(name, data):
    function, arguments = CALLS[name]
    expected, changed = repr(function(*arguments)), list(arguments)
    for place in data.draw(st.sets(st.integers(0, len(arguments) - 1), min_size=1, max_size=2)):
        changed[place] = data.draw(spoiled(arguments[place]))
    try:
        found = repr(function(*changed))
    except (ValueError, TypeError) as error:
        assert str(error)
    else:  # a read out of bounds, or an entry never written, would differ in fresh memory
        assert repr(function(*pickle.loads(pickle.dumps(changed)))) == found
    assert repr(function(*arguments)) == expected


def misaligned(array):
    view = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    view[...] = array
    return view


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        misaligned,
        np.ndarray.tolist,
        lambda x: np.repeat(x, 2, -1)[..., ::2],
        lambda x: x.astype(x.dtype.newbyteorder()),
    ],
)
def test_any_layout_gives_the_same_answer(name, layout):
    function, arguments = CALLS[name]
    assert repr(
        function(*(layout(x) if isinstance(x, np.ndarray) else x for x in arguments))
    ) == repr(function(*arguments))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"times": [2.0, 1.0]}, r"times\[1\]=1 is before"),
        ({"end": 1.5}, "end=1.5 is before"),
        ({"decay": -1.0}, "decay=-1"),
        ({"offsets": [0, 5]}, "offsets must run from 0 to 2"),
        ({"offsets": [0, 3, 2]}, r"offsets\[2\]=2 is below"),
        ({"times": np.ones((2, 2))}, r"shape \(any,\), not \(2, 2\)"),
    ],
)
def test_errors_name_the_argument(changes, message):
    with pytest.raises(ValueError, match=message):
        backend.log_likelihood(
            **{"times": np.array([1.0, 2.0]), "baseline": 1, "excitation": 0.5, "decay": 1.0}
            | changes
        )


def test_a_view_of_sequences_survives_pickling():
    view = backend.Sequences(*WINDOWS).take([2, 0]).split(1.0)[1]
    copy = pickle.loads(pickle.dumps(view))
    for name in ("times", "begin", "first", "stop", "start", "end"):
        assert np.array_equal(getattr(copy, name), getattr(view, name))
    assert backend.log_likelihood(copy, 1, 0.5, 2) == backend.log_likelihood(view, 1, 0.5, 2)
