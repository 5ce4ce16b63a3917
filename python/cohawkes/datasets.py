"""Synthetic data, and the HARMLESS paper's subsets of public files. See docs/paper.md."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from . import backend
from ._options import check_count, check_number, check_values, draw_seed
from ._types import Column, Floats, Ints, Seed
from .data.events import Events
from .data.graph import Graph
from .io.files import FilePath
from .io.reading import read_columns

# Baseline, excitation and decay: quiet, bursty, steady, and busy with a long memory.
BEHAVIOURS = ((0.05, 0.2, 1.0), (0.2, 0.7, 8.0), (0.7, 0.05, 1.0), (0.8, 0.6, 0.5))


class Dataset(NamedTuple):
    """A log and its graph, as `events` and `graph`."""

    events: Events
    graph: Graph


class Synthetic(NamedTuple):
    """With the truth for each sequence: its identity, and its (baseline, excitation, decay)."""

    events: Events
    graph: Graph
    identity: Ints
    parameters: Floats
    membership: Floats


def make_communities(
    n_subjects: int = 4000,
    behaviours: Column = BEHAVIOURS,
    *,
    end: float = 10.0,
    mean_degree: float = 12.0,
    random_edges: float = 0.2,
    random_state: Seed = None,
) -> Synthetic:
    """Simulate linked subjects in communities, each with its own behaviour.

    Parameters
    ----------
    n_subjects : int
        How many sequences to draw.
    behaviours : array of shape (n_communities, 3)
        Each community's baseline, excitation and decay.
    end : float
        The end of the window, which opens at 0.
    mean_degree : float
        The mean number of neighbours.
    random_edges : float
        The share of the edges that ignores the communities.
    random_state : int or Generator, optional
        The seed.

    Returns
    -------
    Synthetic
        The events, the graph and the truth behind them.

    Examples
    --------
    >>> from cohawkes.datasets import make_communities
    >>> make_communities(100, random_state=0).events.n_sequences
    100
    """
    rng, table = np.random.default_rng(random_state), check_values("behaviours", behaviours)
    identity = rng.integers(len(table), size=check_count("n_subjects", n_subjects, 2))
    tail, head = rng.integers(
        n_subjects, size=(2, int(n_subjects * check_number("mean_degree", mean_degree) / 2))
    )
    members, sizes = np.argsort(identity, kind="stable"), np.bincount(identity)
    fellow = members[
        (np.cumsum(sizes) - sizes)[identity[tail]] + rng.integers(sizes[identity[tail]])
    ]
    head = np.where(rng.random(len(tail)) < random_edges, head, fellow)
    events = _simulate(table[identity], end, rng)[0]
    return Synthetic(
        events, Graph(tail, head), identity, table[identity], np.eye(len(table))[identity]
    )


def make_orders(n_customers: int = 3000, *, random_state: Seed = None) -> pd.DataFrame:
    """Simulate a shop's orders in 2023 and 2024.

    Customers keep arriving, order at very different rates, and in the end leave. All of them order
    more in some weeks than in others.

    Parameters
    ----------
    n_customers : int
        How many arrive over the two years.
    random_state : int or Generator, optional
        The seed.

    Returns
    -------
    DataFrame
        customer and date, in order of date.

    Examples
    --------
    >>> from cohawkes.datasets import make_orders
    >>> make_orders(100, random_state=0)["customer"].nunique()
    100
    """
    rng, count, days = (
        np.random.default_rng(random_state),
        check_count("n_customers", n_customers),
        731,
    )
    joined = rng.uniform(0, days, count)
    stay = np.minimum(rng.exponential(300, count), days - joined)
    weeks = np.exp(0.08 * rng.standard_normal(days // 7 + 1))
    busiest = np.repeat(
        np.arange(count), rng.poisson(rng.gamma(0.8, 0.04, count) * stay * weeks.max())
    )
    later = joined[busiest] + stay[busiest] * rng.random(len(busiest))
    kept = rng.random(len(later)) * weeks.max() < weeks[(later // 7).astype(int)]
    customer, day = np.r_[np.arange(count), busiest[kept]], np.r_[joined, later[kept]].astype(int)
    table = {
        "customer": [f"C{number:05}" for number in customer],
        "date": pd.Timestamp("2023-01-01") + pd.to_timedelta(day, "D"),
    }
    return pd.DataFrame(table).sort_values("date", kind="stable", ignore_index=True)


def make_calls(n_weeks: int = 12, *, random_state: Seed = None) -> pd.DataFrame:
    """Simulate calls to a help line from 12 districts, from Monday 1 January 2024 on.

    Calls follow the time of day, weekends are quieter, some days are busy everywhere, and a call is
    often followed by another from the same district.

    Parameters
    ----------
    n_weeks : int
        The length of the log.
    random_state : int or Generator, optional
        The seed.

    Returns
    -------
    DataFrame
        district and received, to the second and in order of time.

    Examples
    --------
    >>> from cohawkes.datasets import make_calls
    >>> list(make_calls(1, random_state=0))
    ['district', 'received']
    """
    rng, hour = (
        np.random.default_rng(random_state),
        np.arange(168 * check_count("n_weeks", n_weeks)),
    )
    peaks = np.exp(-(((hour[:, None] % 24 - [10, 16.5]) / [2.5, 3]) ** 2)) @ [16, 13]
    busy = np.exp(0.1 * rng.standard_normal(len(hour) // 24))[hour // 24]
    counts = rng.poisson((1.5 + peaks * np.where(hour % 168 < 120, 1, 0.5)) * busy)
    time = np.repeat(hour, counts) + rng.random(counts.sum())
    district, found = rng.choice(12, len(time), p=rng.dirichlet(np.full(12, 3))), []
    while len(time):
        seconds = pd.to_timedelta(np.floor(3600 * time), "s")
        names = [f"D{number + 1:02}" for number in district]
        found.append(
            pd.DataFrame({"district": names, "received": pd.Timestamp("2024-01-01") + seconds})
        )
        time = time + rng.exponential(0.2, len(time))
        again = (rng.random(len(time)) < 0.2) & (time < len(hour))
        time, district = time[again], district[again]
    return pd.concat(found).sort_values("received", kind="stable", ignore_index=True)


def make_paper_synthetic(
    n_subjects: int = 50, n_communities: int = 6, *, mixing: float = 1.0, random_state: Seed = None
) -> Synthetic:
    """Simulate as in section 5.1 of the paper, with times divided by the latest.

    Parameters
    ----------
    n_subjects : int
        How many sequences to draw, up to 5,000.
    n_communities : int
        How many communities, each with its own identity.
    mixing : float
        The paper's S, which sets how often edges join different communities.
    random_state : int or Generator, optional
        The seed.

    Returns
    -------
    Synthetic
        The events, the graph and the truth behind them.
    """
    rng = np.random.default_rng(random_state)
    check_count("n_subjects", n_subjects, 2, 5000)
    check_count("n_communities", n_communities)
    centres = rng.uniform([0.15, 0.15, 1], [10, 0.85, 10], (n_communities, 3))
    membership = rng.dirichlet(np.ones(n_communities), n_subjects)
    identity = (rng.random(n_subjects)[:, None] > membership.cumsum(axis=1)[:, :-1]).sum(axis=1)
    parameters = np.abs(rng.normal(centres[identity], [0.01, 0.01, 0.05]))
    block = np.full((n_communities, n_communities), check_number("mixing", mixing) / n_subjects)
    np.fill_diagonal(block, 5 / np.maximum(np.bincount(identity, minlength=n_communities), 1))
    # Summing out a pair's two indicators leaves this chance of an edge.
    chance = membership @ np.minimum(block, 1) @ membership.T
    tail, head = np.nonzero(np.triu(rng.random(chance.shape) < chance, 1))
    graph = Graph(tail, head, nodes=np.arange(n_subjects))
    events, latest = _simulate(parameters, 20.0, rng, rescale=True)
    return Synthetic(events, graph, identity, parameters * [latest, 1, latest], membership)


def load_mathoverflow(path: FilePath) -> Dataset:
    """From SNAP's sx-mathoverflow-a2q.txt: answers from May 2014 on.

    Parameters
    ----------
    path : str or path
        That file, which may be compressed.

    Returns
    -------
    Dataset
        The events, on times from 0 to 1, and the graph.
    """
    return _load_answers(path, 1.399e9, np.inf)


def load_stackoverflow(path: FilePath) -> Dataset:
    """From SNAP's sx-stackoverflow-a2q.txt: answers from 8 November to 1 December 2015.

    Parameters
    ----------
    path : str or path
        That file, which may be compressed.

    Returns
    -------
    Dataset
        The events, on times from 0 to 1, and the graph.
    """
    return _load_answers(path, 1.447e9, 1.449e9)


def load_linkedin(path: FilePath) -> Dataset:
    """People with 3 or more jobs, linked if they joined one company less than 0.05 years apart.

    Parameters
    ----------
    path : str or path
        A table with the columns id, time and event (the company).

    Returns
    -------
    Dataset
        The events, on times from 0 to 1, and the graph.
    """
    jobs = pd.DataFrame(read_columns(path, sequence="id", time="time", company="event"))
    jobs["scaled"] = _unit_interval(jobs["time"].to_numpy())
    jobs = jobs[jobs.groupby("sequence")["time"].transform("size") >= 3]
    pairs = jobs.merge(jobs, on="company")
    pairs = pairs[(pairs["time_x"] - pairs["time_y"]).abs() < 0.05]
    events = Events(jobs["scaled"], jobs["sequence"], start=0, end=1)
    return Dataset(events, Graph(pairs["sequence_x"], pairs["sequence_y"]))


def load_911(path: FilePath) -> Dataset:
    """Fire calls in zips with 2 to 800 of them, linked if they share their first three digits.

    Parameters
    ----------
    path : str or path
        A table with the columns zip, title and timeStamp.

    Returns
    -------
    Dataset
        The events, on times from 0 to 1, and the graph.
    """
    keys = {"sequence": "zip", "title": "title", "time": "timeStamp"}
    calls = pd.DataFrame(read_columns(path, drop_missing=True, **keys))
    calls = calls[calls["title"].astype(str).str.startswith("Fire")]
    calls = calls[
        calls.groupby("sequence", observed=True)["time"].transform("size").between(2, 800)
    ]
    seconds = (calls["time"] - calls["time"].min()).dt.total_seconds().to_numpy()
    events = Events(_unit_interval(seconds), calls["sequence"], start=0, end=1)
    prefix = np.array([str(label)[:3] for label in events.sequences])
    tail, head = events.sequences[np.array(np.nonzero(np.triu(prefix[:, None] == prefix, 1)))]
    return Dataset(events, Graph(tail, head, nodes=events.sequences))


def _load_answers(path: FilePath, earliest: float, latest: float) -> Dataset:
    """Subjects answered twice or more, and have an edge, if only to themselves, to a subject."""
    log = read_columns(path, sequence=0, target=1, time=2)
    kept = (log["time"] >= earliest) & (log["time"] <= latest)
    if not kept.any():
        raise ValueError(f"{path} has no row with a time from {earliest:g} to {latest:g}")
    answerer, asker, time = (
        log["sequence"][kept],
        log["target"][kept],
        _unit_interval(log["time"][kept]),
    )
    people, counts = np.unique(answerer, return_counts=True)
    linked = np.isin(answerer, people[counts >= 2]) & np.isin(asker, people[counts >= 2])
    graph = Graph(answerer[linked], asker[linked])
    rows = np.isin(answerer, graph.nodes)
    return Dataset(Events(time[rows], answerer[rows], start=0, end=1), graph)


def _unit_interval(times: Floats) -> Floats:
    return (times - times.min()) / np.ptp(times)


def _simulate(
    parameters: Floats, end: float, rng: np.random.Generator, *, rescale: bool = False
) -> tuple[Events, float]:
    """A sequence for each row of parameters, and what its times were divided by."""
    count = len(parameters)
    nothing = backend.Sequences(np.empty(0), np.zeros(count + 1, np.int64), 0.0, 0.0)
    cloud = parameters[:, None], np.zeros((count, 1))
    times, offsets = backend.simulate_future(
        nothing, *cloud, end, 1, draw_seed(rng), backend.MAX_EVENTS
    )
    unit = float(times.max()) if rescale else 1.0
    blank = Events.blank(count, 0.0, 1.0 if rescale else end)
    return blank.filled(times / unit, offsets, None), unit
