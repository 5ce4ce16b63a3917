"""Logs with one part planted, from simulators that share nothing with the core.

Each returns events in days, whose sequences have the excitation 0.4 and the decay 50, or as stated.
"""

import numpy as np
import pandas as pd

import cohawkes as ch

EXCITATION, DECAY, END = 0.4, 50.0, 56.0
MONDAY = pd.Timestamp("2024-01-01")


def descendants(rng, time, who, delay=None, excitation=EXCITATION, end=END):
    """The given events and all their offspring, as a sorted table."""
    found = []
    while len(time):
        found.append(pd.DataFrame({"time": time, "sequence": who}))
        parent = np.repeat(np.arange(len(time)), rng.poisson(excitation, len(time)))
        time = time[parent] + (delay or (lambda n: rng.exponential(1 / DECAY, n)))(len(parent))
        time, who = time[time < end], who[parent][time < end]
    return pd.concat(found).sort_values(["sequence", "time"], ignore_index=True)


def immigrants(rng, n, rate=0.25, keep=lambda time, who: 1):
    who = np.repeat(np.arange(n), rng.poisson(rate * END, n))
    time = rng.uniform(0, END, len(who))
    kept = rng.random(len(who)) < keep(time, who)
    return time[kept], who[kept]


def dated(log, **options):
    time = MONDAY + pd.to_timedelta(log["time"], unit="D")
    return ch.Events(time, log["sequence"], end=MONDAY + pd.Timedelta(days=END), **options)


def plain(rng, n=300):
    return dated(descendants(rng, *immigrants(rng, n)))


def timescales(rng, n=300):
    """Half of the offspring come after minutes, and half after days."""
    delay = lambda size: rng.exponential(np.where(rng.random(size) < 0.5, 0.005, 1.0))
    return dated(descendants(rng, *immigrants(rng, n), delay))


def rounding(rng, n=300):
    """To whole hours."""
    log = descendants(rng, *immigrants(rng, n))
    return dated(log.assign(time=np.floor(log["time"] * 24) / 24))


def daily_pace(time):
    return 1 + 0.8 * np.cos(2 * np.pi * (time - 15 / 24))


def cycle(rng, n=300):
    """The baseline follows `daily_pace`."""
    return dated(descendants(rng, *immigrants(rng, n, 0.45, lambda t, _: daily_pace(t) / 1.8)))


def age(rng, n=500):
    """A newcomer's baseline is 6 times its lasting level, and fades with the decay 0.25."""
    joined = rng.uniform(0, END / 2, n)
    fading = lambda t, who: (
        (t > joined[who]) * (1 + 5 * np.exp(-0.25 * np.abs(t - joined[who]))) / 6
    )
    time, who = immigrants(rng, n, 0.75, fading)
    return dated(descendants(rng, np.r_[joined, time], np.r_[np.arange(n), who]))


def dropout(rng, n=800):
    """A subject leaves after each event with the chance 0.08."""
    log = descendants(rng, *immigrants(rng, n))
    return dated(log[log.groupby("sequence").cumcount() < rng.geometric(0.08, n)[log["sequence"]]])


def gap(rng, n=300):
    """No excitation. The rate is 0.1, but 0 for a day after an event, and 2 around the seventh."""
    edges, rates = np.array([0, 1, 6.5, 7.5, 1e3]), np.array([1e-9, 0.1, 2, 0.1])
    hazard = np.r_[0, np.cumsum(np.diff(edges) * rates)]
    time = np.interp(rng.exponential(size=(n, 40)), hazard, edges).cumsum(axis=1) - 1
    log = pd.DataFrame({"time": time.ravel(), "sequence": np.repeat(np.arange(n), 40)})
    return dated(log[log["time"] < END])


def inbox(rng, n=300):
    """Each message from outside gets 0.5 answers, after 0.1 days."""
    when, to = immigrants(rng, n)
    parent = np.repeat(np.arange(len(to)), rng.poisson(0.5, len(to)))
    answer = when[parent] + rng.exponential(0.1, len(parent))
    time, who = immigrants(rng, n, 0.15)
    log = descendants(rng, np.r_[time, answer[answer < END]], np.r_[who, to[parent][answer < END]])
    mail = pd.DataFrame({"time": when, "sequence": n, "target": to})
    both = pd.concat([log.assign(target=-1), mail], ignore_index=True)
    return dated(both, target=both["target"]).select(np.unique(log["sequence"]))


def covariates(rng, n=300):
    """The baseline is twice as high in the channel "web"."""
    table = pd.DataFrame({"channel": rng.choice(["shop", "web"], n)}).rename_axis("sequence")
    web = (table["channel"] == "web").to_numpy()
    return dated(
        descendants(rng, *immigrants(rng, n, 0.4, lambda _, who: (1 + web[who]) / 2)),
        covariates=table,
    )


def calendar(rng, n=300):
    """The baseline is twice as high on the days of a campaign."""
    on = rng.random(70) < 0.25
    table = pd.DataFrame({"campaign": on}, pd.date_range(MONDAY, periods=70))
    return dated(
        descendants(rng, *immigrants(rng, n, 0.4, lambda t, _: (1 + on[t.astype(int)]) / 2)),
        calendar=table,
    )
