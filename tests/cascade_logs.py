"""Cascades with known influence, drawn without any of the package's code. bench/ uses them too."""

import numpy as np

import cohawkes as ch

CONFOUNDERS = (None, "popularity", "daily", "rise_and_fall", "both")
SHARES = np.array([0.3, 0.2, 0.15, 0.12, 0.08, 0.07, 0.04, 0.04])
LEADER = 3


def descend(rng, roots, matrix, mean_delay, end):
    """Rows (time, cascade, source) of the roots and all their descendants before the end.

    `mean_delay(senders)` gives the mean of each child's exponential delay.
    """
    fertility = matrix.sum(axis=1)
    ladder = np.cumsum(matrix / np.maximum(fertility, 1e-300)[:, None], axis=1)
    generations = [roots[roots[:, 0] < end]]
    while len(parents := generations[-1]):
        children = parents.repeat(rng.poisson(fertility[parents[:, 2].astype(int)]), axis=0)
        senders = children[:, 2].astype(int)
        children[:, 0] += rng.standard_exponential(len(senders)) * mean_delay(senders)
        children[:, 2] = (rng.random((len(senders), 1)) > ladder[senders]).sum(axis=1)
        generations.append(children[children[:, 0] < end])
    return np.concatenate(generations)


def as_events(rows, grid=None, **options):
    time = rows[:, 0] if grid is None else rows[:, 0] // grid * grid
    return ch.Events(time, rows[:, 1].astype(int), rows[:, 2].astype(int), **options)


def steady_roots(rng, rate, n_sources, end, n_cascades=1):
    n = rng.poisson(rate * n_sources * end * n_cascades)
    return np.c_[
        end * rng.random(n), rng.integers(n_cascades, size=n), rng.integers(n_sources, size=n)
    ]


def true_matrix(strength):
    """The leader has 2.5 times the offspring of the others."""
    return np.outer(0.8 * strength * (1 + 1.5 * (np.arange(len(SHARES)) == LEADER)), SHARES)


def true_influence(strength):
    return true_matrix(strength).sum(axis=1) - true_matrix(strength).diagonal()


def confounded(rng, confounder, strength, end=20):
    """200 cascades of about 25 events over 20 days, with a mean delay of 0.3 days."""
    sizes = rng.exponential(size=200) if confounder in ("popularity", "both") else np.ones(200)
    cascade = np.arange(200).repeat(rng.poisson(25 * (1 - strength) * sizes))
    n, onset = len(cascade), 10 * rng.random(200)[cascade]
    if confounder == "daily":
        time = rng.integers(20, size=n) + rng.vonmises(np.pi, 2, n) / (2 * np.pi) % 1
    elif confounder == "rise_and_fall":
        time = onset + rng.standard_gamma(3, n) / 2
    elif confounder == "both":
        time = onset + 4 * rng.standard_exponential(n)
    else:
        time = 20 * rng.random(n)
    roots = np.c_[time, cascade, rng.choice(len(SHARES), n, p=SHARES)]
    return descend(rng, roots, true_matrix(strength), lambda _: 0.3, end)


def adoptions(rng, n_sources=50, n_things=700):
    """Yearly records of sources that each take up a thing once, heeding nobody."""
    speed = np.outer(rng.gamma(2, 0.02, n_things), rng.lognormal(0, 0.4, n_sources))
    years = rng.integers(1950, 2000, (n_things, 1)) + rng.standard_exponential(speed.shape) // speed
    rows = np.c_[years.ravel(), np.indices(years.shape).reshape(2, -1).T]
    return rows[rows[:, 0] < 2018]


def quick_and_slow(rng):
    """Source 0 has 0.3 offspring after 0.05, and source 1 has 0.6 after 3."""
    matrix = np.diag([0.3, 0.6], 2)
    return descend(rng, steady_roots(rng, 0.1, 4, 60, 200), matrix, lambda u: 0.05 + 2.95 * u, 60)


def two_audiences(rng, spread):
    """Source 0 leads 2 to 4, and 1 leads 5 to 7, with 1.5 offspring after a bell-shaped delay.

    The logs of the 300 cascades' popularities have this spread.
    """
    cascade = np.arange(300).repeat(rng.poisson(8 * rng.lognormal(0, spread, 300)))
    roots = np.c_[30 * rng.random(len(cascade)), cascade, rng.integers(8, size=len(cascade))]
    children = roots.repeat(rng.poisson(1.5 * (roots[:, 2] < 2)), axis=0)
    children[:, 0] += rng.gamma(9, 2 / 9, len(children))
    children[:, 2] = 2 + 3 * children[:, 2] + rng.integers(3, size=len(children))
    return np.r_[roots, children[children[:, 0] < 30]]


def far_apart(rng):
    """Two sources, with 0.2 offspring after 0.01 and 0.5 after 100; and the true model."""
    matrix = np.full((2, 2), 0.35)

    def mean_delay(senders):
        return rng.choice([0.01, 100], len(senders), p=[2 / 7, 5 / 7])

    rows = descend(rng, steady_roots(rng, 0.025, 2, 20_000), matrix, mean_delay, 20_000)
    return rows, ch.Hawkes.from_params([0.025] * 2, matrix, [100, 0.01], shares=[2 / 7, 5 / 7])


def circle(rng, n_sources=249):
    """Each source has 0.4 offspring, all at the next."""
    matrix = 0.4 * (np.eye(n_sources, k=1) + np.eye(n_sources, k=1 - n_sources))
    return descend(rng, steady_roots(rng, 0.01, n_sources, 10_000), matrix, lambda _: 1.0, 10_000)
