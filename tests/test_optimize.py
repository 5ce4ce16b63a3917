"""The optimisers, on problems whose answers are known in closed form."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.optimize import lsq_linear, rosen, rosen_der, rosen_hess
from threadpoolctl import threadpool_info, threadpool_limits

from cohawkes.intensity.layout import Coordinates, Parameters
from cohawkes.optimize.newton import maximise
from cohawkes.optimize.runtime import single_threaded_blas
from cohawkes.optimize.squarem import FIRST_REACH, extrapolate

WIDE = np.full(2, -10.0), np.full(2, 10.0)


def valley(x):
    return -rosen(x), -rosen_der(x), -rosen_hess(x)


def test_newton_follows_a_curved_ridge_and_never_falls():
    found = maximise(valley, np.array([-1.2, 1.0]), *WIDE, 1e-14, 100)
    assert found.x == pytest.approx([1, 1], abs=1e-6)
    assert found.optimality <= 1e-14 and (np.diff(found.history) > 0).all()


def test_newton_reports_what_is_left_when_it_runs_out_of_steps():
    found = maximise(valley, np.array([-1.2, 1.0]), *WIDE, 1e-14, 3)
    assert found.n_iter <= 3 and found.optimality > 1e-3


def test_newton_leaves_the_bottom_of_a_valley():
    def waves(x):
        return np.cos(x).sum(), -np.sin(x), np.diag(-np.cos(x))

    assert maximise(waves, np.array([3.0, -3.1]), *WIDE, 1e-12, 50).value == pytest.approx(2)


@pytest.mark.parametrize("seed", range(10))
def test_newton_in_a_box_is_bounded_least_squares(seed):
    rng = np.random.default_rng(seed)
    design, target, edge = rng.normal(size=(8, 5)), 3 * rng.normal(size=8), np.full(5, 0.7)

    def fit(x):
        gap = target - design @ x
        return -gap @ gap / 2, design.T @ gap, -design.T @ design

    expected = lsq_linear(design, target, (-edge, edge), method="bvls").x
    assert maximise(fit, np.zeros(5), -edge, edge, 1e-14, 100).x == pytest.approx(
        expected, abs=1e-6
    )


class Iterate(NamedTuple):
    state: np.ndarray
    updated: np.ndarray


def jump(evaluate, here, reach, is_better):
    return extrapolate(
        here,
        evaluate(here.updated),
        reach,
        evaluate=evaluate,
        flatten=np.asarray,
        unflatten=np.asarray,
        is_better=is_better,
    )


def test_squarem_lands_on_the_answer_of_a_contraction_with_one_rate():
    def evaluate(x):
        return Iterate(x, 1 + 0.999 * (x - 1))

    landed, _ = jump(evaluate, evaluate(np.zeros(2)), 1e4, lambda new, old: True)
    assert landed.state == pytest.approx([1, 1])


def test_squarem_outruns_the_plain_iteration_with_several_rates():
    rates, answer, calls = np.array([0.999, 0.9, 0.3]), np.array([4.0, -2.0, 1.0]), []

    def evaluate(x):
        calls.append(x)
        return Iterate(x, answer + rates * (x - answer))

    def misfit(it):
        return (1 - rates) @ np.square(it.state - answer)

    here, reach = evaluate(np.zeros(3)), FIRST_REACH
    while len(calls) < 300:
        before = here
        here, reach = jump(evaluate, here, reach, lambda new, old: misfit(new) <= misfit(old))
        assert misfit(here) < misfit(before)
    plain = np.abs(answer * rates ** len(calls)).max()
    assert np.abs(here.state - answer).max() < plain / 100


def test_squarem_keeps_the_plain_step_when_a_jump_is_worse():
    def evaluate(x):
        return Iterate(x, 0.99 * x)

    kept, reach = jump(evaluate, evaluate(np.ones(1)), 30.0, lambda new, old: False)
    assert kept.state == pytest.approx([0.99]) and reach < 30


@pytest.mark.parametrize("stable", [False, True])
@pytest.mark.parametrize("fixed", [False, True])
def test_coordinates_are_undone_by_their_inverse(stable, fixed):
    given = Parameters(0.3, np.array([0.2, 0.5]), np.array([1.0, 9.0]))
    coordinates = Coordinates(given.decay if fixed else None, stable)
    theta = coordinates.to_theta(given)
    assert len(theta) == (3 if fixed else 5)
    assert coordinates.to_parameters(theta) == pytest.approx([0.3, 0.2, 0.5, 1, 9])


def test_the_blas_limit_covers_scipy_when_a_fit_first_imports_it(python):
    code = """
import numpy as np
from threadpoolctl import threadpool_info
from cohawkes.optimize import quasi_newton, runtime
threads = lambda: {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}
before, seen, edge = threads(), set(), np.full(2, 9.0)
with runtime.single_threaded_blas():
    quasi_newton.climb(
        lambda x: (-x @ x, -2 * x), lambda x, _: np.ones(2), np.ones(2), (-edge, edge), 1e-9, 9,
        lambda *_: seen.update(threads()),
    )
print(seen, threads() == before)
"""
    assert python(code, OPENBLAS_NUM_THREADS="2") == "{1} True\n"


def test_overlapping_fits_keep_the_blas_limit_and_then_lift_it():
    def threads():
        return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first, second = single_threaded_blas(), single_threaded_blas()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)  # as on two threads: the first to start ends first
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}
