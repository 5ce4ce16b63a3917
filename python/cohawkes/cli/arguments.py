"""The command line's options."""

from __future__ import annotations

import argparse
from typing import Any, NoReturn

from .. import __version__
from .data_flags import add_data, add_exposure, number_or_text

MODELS = ("harmless", "hawkes", "coarse", "gamma-poisson")
# Options that become a model's settings, by the name of the setting.
SETTINGS: dict[str, tuple[str, dict[str, Any]]] = {
    "n_identities": ("--identities", {"type": int, "help": "harmless: kinds of subject (3)"}),
    "n_communities": ("--communities", {"type": int, "help": "harmless: communities in the graph"}),
    "adaptation": ("--adaptation", {"help": "harmless: bayes, none, maml, fomaml or reptile"}),
    "inference": ("--inference", {"help": "harmless: collapsed or mean-field"}),
    "coupling": ("--coupling", {"help": "harmless: learned or shared"}),
    "eta": ("--eta", {"type": float, "help": "harmless: the step of gradient adaptation"}),
    "parts": (
        "--parts",
        {
            "type": lambda text: {"auto": "auto", "none": ()}.get(
                text, tuple(name.strip() for name in text.split(","))
            ),
            "help": "auto (what the data support), none (the plain model), or a list: cycle,age",
        },
    ),
    "n_timescales": ("--timescales", {"type": int, "help": "a fixed number of decays"}),
    "decay": (
        "--decay",
        {
            "type": lambda text: [float(x) for x in text.split(",")],
            "help": "fixed decays, as 0.5 or 0.1,10",
        },
    ),
    "rank": ("--rank", {"type": int, "help": "coarse: the rank (1)"}),
    "gate": ("--gate", {"help": "hawkes, coarse: all or cross"}),
    "l1": ("--l1", {"type": float, "help": "hawkes, coarse: L1 penalty"}),
    "l2": ("--l2", {"type": float, "help": "hawkes, coarse: L2 penalty"}),
    "max_iter": ("--max-iter", {"type": int}),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"cohawkes: error: {message}; see '{self.prog} --help'\n")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="cohawkes", description="Hawkes processes for collections of sequences.")
    parser.add_argument("--version", action="version", version=f"cohawkes {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(
        name: str, about: str, output: str | None, *, data: bool = True
    ) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=about, description=about)
        if output:
            command.add_argument("-o", "--output", metavar="FILE", help=output)
        command.add_argument("--seed", type=int, help="for whatever is random")
        if data:
            add_data(command)
            _add_model(command)
        return command

    fit = add(
        "fit",
        "Fit a model, print its summary and save it.",
        "the model (a new file named after the data)",
    )
    fit.add_argument("--table", metavar="FILE", help="write the table of subjects or sources")
    fit.add_argument("--checkpoint", metavar="FILE", help="save progress here, and resume from it")

    evaluate = add(
        "evaluate",
        "Score the model and simpler ones on held-out events.",
        "the table (standard output)",
    )
    evaluate.add_argument("--split", choices=("time", "last", "sequences"), default="time")
    evaluate.add_argument(
        "--cut", type=number_or_text, help="the time of the cut (80%% of the way)"
    )

    forecast = add(
        "forecast", "Forecast the counts after the end of the data.", "the table (standard output)"
    )
    forecast.add_argument(
        "--horizon", type=number_or_text, required=True, help="a number, or '7 days'"
    )
    forecast.add_argument("--level", type=float, default=0.9, help="of the intervals (0.9)")

    report = add(
        "report", "Write one HTML page about a fit.", "the page (a new file named after the data)"
    )
    report.add_argument(
        "--horizon", type=number_or_text, help="of the forecast (a twentieth of the data)"
    )
    for command in (fit, report):
        command.add_argument(
            "--bootstrap", type=int, metavar="N", help="replicates for intervals of influence"
        )

    simulate = add(
        "simulate",
        "Draw new sequences from a saved model.",
        "the events (standard output)",
        data=False,
    )
    simulate.add_argument("load", metavar="MODEL", help="a file written by fit")
    simulate.add_argument("--start", type=number_or_text, default=0.0)
    simulate.add_argument("--end", type=number_or_text, required=True)
    simulate.add_argument("--sequences", type=int, default=1, help="how many (1)")
    simulate.add_argument("--max-events", type=int, default=50_000_000)
    add_exposure(simulate)

    add(
        "demo",
        "Simulate communities of short sequences, fit them, and print held-out scores.",
        None,
        data=False,
    )
    return parser


def _add_model(command: argparse.ArgumentParser) -> None:
    model = command.add_argument_group("model")
    which = model.add_mutually_exclusive_group()
    which.add_argument(
        "--model",
        choices=MODELS,
        help="by default coarse with sources, harmless with many sequences, else hawkes",
    )
    which.add_argument(
        "--load", metavar="FILE", help="a saved model; fit and evaluate take its settings"
    )
    for name, (flag, options) in SETTINGS.items():
        model.add_argument(flag, dest=name, metavar=flag[2:].upper(), **options)
    model.add_argument("--jobs", type=int, help="processes for independent fits")
