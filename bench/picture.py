"""Draws the README's picture, docs/forecast.png, from simulated calls."""

from pathlib import Path

import numpy as np
from matplotlib.dates import DateFormatter, DayLocator
from matplotlib.figure import Figure

import cohawkes as ch

if __name__ == "__main__":
    log = ch.datasets.make_calls(n_weeks=12, random_state=0)
    calls = ch.Events(log["received"], log["district"], end="2024-03-25")
    model = ch.Harmless().fit(calls)
    record = ch.evaluation.backtest(model, calls, cuts=1, horizon="7 days", every="1 hour")
    figure = Figure(figsize=(9, 2.9), layout="constrained")
    ax = ch.plots.totals(model, calls, "7 days", "1 hour", backtest=record, ax=figure.subplots())
    days = calls.clock.to_dates(calls.end[0] + np.array([-7, 7]))
    ax.set(xlim=days, ylabel="calls per hour")
    ax.xaxis.set_major_locator(DayLocator())
    ax.xaxis.set_major_formatter(DateFormatter("%a"))
    ax.set_title("Last week's forecast against what happened, and next week's (simulated calls)")
    path = Path(__file__).parents[1] / "docs" / "forecast.png"
    figure.savefig(path, dpi=150, metadata={"Software": None})
