"""The HARMLESS paper's Table 1, Figure 3, Table 2 and Table 3, with rows for our own methods.

The two figures are written to docs/. StackOverflow is included if its file is in the data folder.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import cohawkes as ch
import common
from cohawkes import baselines, datasets, evaluation, plots
from cohawkes.evaluation import candidates
from cohawkes.harmless.alternation import Alternation
from common import ANSWERS, Row

DOCS = Path(__file__).parents[1] / "docs"
IDENTITIES, ETAS = (3, 6), (0.003, 0.02, 0.1)
RULES = {"MAML": "maml", "FOMAML": "fomaml", "Reptile": "reptile"}
AS_PUBLISHED: dict[str, Any] = {"inference": "mean-field", "coupling": "shared", "parts": ()}
Methods = dict[str, list[Any]]


def share_graph_fits() -> None:
    """Candidates would repeat the same sweeps over a graph alone, which take most of the time."""
    fit, settled = Alternation._fit_graph_alone, {}

    def fit_once(loop: Alternation) -> None:
        recipe, network = loop.recipe, loop.network
        if network.blockmodel is None or recipe.inference != "mean-field":
            return fit(loop)
        if (key := (network.graph, recipe.n_communities)) not in settled:
            fit(loop)
            settled[key] = deepcopy(network.blockmodel.state)
        network.blockmodel.state = deepcopy(settled[key])
        loop._at.graph_gain = np.inf if recipe.joint else 0.0

    Alternation._fit_graph_alone = fit_once


@cache  # so that the tables share each Graph
def load_all(data: Path) -> dict[str, Any]:
    found: dict[str, Any] = {
        "911": datasets.load_911(data / "911-calls.csv.gz"),
        "LinkedIn": datasets.load_linkedin(data / "linkedin.csv"),
        "MathOverflow": datasets.load_mathoverflow(data / ANSWERS),
        "synthetic": datasets.make_paper_synthetic(random_state=0),
    }
    if (path := data / "sx-stackoverflow-a2q.txt").exists():
        found["StackOverflow"] = datasets.load_stackoverflow(path)
    return found


def adapted(name: str, sizes: tuple[int, ...], **settings: Any) -> Methods:
    model = ch.Harmless(**{"parts": ()} | settings)
    return {
        name.format(label): candidates(model, adaptation=[rule], n_identities=sizes, eta=ETAS)
        for label, rule in RULES.items()
    }


def methods(sizes: tuple[int, ...] = IDENTITIES) -> Methods:
    two_step = baselines.TwoStep(adaptation="maml", **AS_PUBLISHED)
    return {
        "MLE-Com": [baselines.MLECom()],
        "MLE-Sep": [baselines.MLESep()],
        "DMHP": candidates(baselines.DMHP(), n_identities=sizes),
        "MTL": candidates(baselines.MTL(), penalty=[1, 4, 16, 64]),
        "Two-step": candidates(two_step, n_identities=sizes, eta=ETAS),
        **adapted("{}, as published", sizes, **AS_PUBLISHED),
        **adapted("{}, our inference", sizes),
        "Bayes, our inference": [ch.Harmless(parts=())],
        "Bayes, 4 time scales": [ch.Harmless(n_timescales=4, parts=())],
        "Gamma-mixed Poisson": [baselines.GammaPoisson()],
    }


def scored(chosen: Methods, split: evaluation.Split, graph: Any) -> dict[str, str]:
    """Mean and standard error; † differs from the first row, and ~ has an unconverged fit."""
    table = evaluation.multi_split(chosen, split, graph)
    return {
        name: f"{row.score:.3f} ± {row.standard_error:.3f}"
        + " †" * (row.p_value < 0.05 and abs(row.gain) >= 0.001)
        + " ~" * (not row.converged)
        for name, row in table.iterrows()
    }


def side_by_side(columns: dict[str, dict[str, str]]) -> Iterator[Row]:
    for method in next(iter(columns.values())):
        yield {"method": method, **{name: column[method] for name, column in columns.items()}}


def table_1(_: Path) -> Iterator[Row]:
    figure, axes = plt.subplots(3, 4, figsize=(10, 7.5), layout="constrained")
    for row, mixing in zip(axes, (0.5, 1.0, 2.0), strict=True):
        data = datasets.make_paper_synthetic(mixing=mixing, random_state=0)
        for ax, count in zip(row[1:], (3, 6, 10), strict=True):
            model = ch.Harmless(count, adaptation="maml", **AS_PUBLISHED)
            plots.graph(model.fit(data.events, data.graph), data.graph, ax=ax)
            ax.set_title(f"S = {mixing}, K0 = {count}")
        plots.graph(model, data.graph, membership=data.membership, ax=row[0])
        row[0].set_title(f"S = {mixing}, truth")
    figure.savefig(DOCS / "paper-table-1.png", dpi=80)
    yield {"written": "docs/paper-table-1.png"}


def figure_3(_: Path) -> Iterator[Row]:
    """The paper draws one data set; this is the mean gain over MLE-Com on ten."""
    sizes, gains = (1, 3, 6, 10), {}
    drawn = [datasets.make_paper_synthetic(random_state=seed) for seed in range(10)]
    for count in sizes:
        chosen = {name: group for name, group in methods((count,)).items() if "our inf" not in name}
        tables = [
            evaluation.multi_split(chosen, evaluation.split_last(data.events), data.graph)
            for data in drawn
        ]
        gains[count] = sum(table["gain"] for table in tables) / len(tables)
    figure, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
    for name in list(chosen)[:-2]:
        by_size = {f"K0 = {count}": gains[count][name] for count in sizes}
        ax.plot(
            sizes, by_size.values(), "o-" if np.ptp(list(by_size.values())) else "--", label=name
        )
        yield {"method": name, **by_size}
    ax.set(xlabel="identities K0", ylabel="nats per held-out event, over MLE-Com", xticks=sizes)
    figure.legend(loc="outside right center")
    figure.savefig(DOCS / "paper-figure-3.png", dpi=90)


def table_2(data: Path) -> Iterator[Row]:
    return side_by_side(
        {
            name: scored(methods(), evaluation.split_last(one.events), one.graph)
            for name, one in load_all(data).items()
        }
    )


def table_2_cut_in_time(data: Path) -> Iterator[Row]:
    """The same subjects and graphs. LinkedIn's records stop early, so they end at the last job."""
    columns = {}
    for name, one in load_all(data).items():
        split = evaluation.split_time(one.events, 0.8)
        if name == "LinkedIn":
            rows = one.events.to_frame()
            events = ch.Events(rows["time"], rows["sequence"], start=0, end="last")
            split = evaluation.split_time(events, rows["time"].quantile(0.8))
        columns[name] = scored(methods(), split, one.graph)
    return side_by_side(columns)


def table_3(data: Path) -> Iterator[Row]:
    unadapted = ch.Harmless(adaptation="none", **AS_PUBLISHED)
    with_graph = {
        **adapted("{}", IDENTITIES, **AS_PUBLISHED),
        **{f"No adaptation, K = {k}": candidates(unadapted, n_identities=[k]) for k in (3, 5)},
    }
    without = adapted("One identity, {}", (1,)) | adapted("No graph, {}", IDENTITIES)
    columns = {}
    for name, one in load_all(data).items():
        split, pooled = evaluation.split_last(one.events), {"MLE-Com": [baselines.MLECom()]}
        columns[name] = scored(pooled | with_graph, split, one.graph)
        columns[name] |= scored(pooled | without, split, None)
    return side_by_side(columns)


def seeds(data: Path) -> Iterator[Row]:
    """Six identities and otherwise the defaults: the range of the gain over pooled for 10 seeds."""
    for name, one in load_all(data).items():
        split, row = evaluation.split_last(one.events), {"data": name}
        for rule in (*RULES.values(), "bayes"):
            models = candidates(ch.Harmless(6, adaptation=rule, parts=()), random_state=range(10))
            table = evaluation.compare([ch.Hawkes(parts=()), *models], split, one.graph)
            gains = table["gain"].to_numpy()[1:]
            assert np.isfinite(gains).all()
            row[rule] = f"{gains.min():.3f} to {gains.max():.3f}"
        yield row


if __name__ == "__main__":
    share_graph_fits()
    warnings.simplefilter("ignore", ch.FitWarning)
    common.run_tables(
        __doc__, table_1, figure_3, table_2, table_2_cut_in_time, table_3, seeds, data=True
    )
