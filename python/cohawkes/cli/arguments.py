"""The command line's options."""

from __future__ import annotations

import argparse
from collections.abc import Callable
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
            "type": lambda text: text if text == "auto" else _names(text),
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
    "rank": ("--rank", {"type": int, "help": "coarse: the rank (chosen from the data)"}),
    "gate": ("--gate", {"help": "hawkes, coarse: all or cross"}),
    "l1": ("--l1", {"type": float, "help": "hawkes, coarse: L1 penalty"}),
    "l2": ("--l2", {"type": float, "help": "hawkes, coarse: L2 penalty"}),
    "max_iter": ("--max-iter", {"type": int}),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"cohawkes: error: {message}; see '{self.prog} --help'\n")


def _names(text: str) -> tuple[str, ...]:
    return () if text in ("none", "") else tuple(name.strip() for name in text.split(","))


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="cohawkes", description="Hawkes processes for collections of sequences.")
    parser.add_argument("--version", action="version", version=f"cohawkes {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (about, add_options) in _COMMANDS.items():
        command = commands.add_parser(name, help=about, description=about)
        add_options(command)
        command.add_argument("--seed", type=int, help="for whatever is random")
        if name not in ("simulate", "demo"):
            add_data(command, required=name not in ("forecast", "update"))
            _add_model(command)
    return parser


def _fit(command: argparse.ArgumentParser) -> None:
    _add_output(command, "the model (a new file named after the data)")
    command.add_argument("--table", metavar="FILE", help="write the table of subjects or sources")
    command.add_argument("--state", metavar="FILE", help="write a state, for update and forecast")
    command.add_argument(
        "--checkpoint", metavar="FILE", help="save progress here, and resume from it"
    )
    _add_influence(command)
    command.add_argument(
        "--links", metavar="FILE", help="write the pairs of sources that the data support"
    )
    command.add_argument(
        "--fdr", type=float, default=0.05, help="the share of links that may be false (0.05)"
    )


def _forecast(command: argparse.ArgumentParser) -> None:
    _add_output(command, "the table (standard output)")
    _add_periods(command, None, "none")
    command.add_argument(
        "--by",
        type=_names,
        metavar="LABELS",
        help="the labels to keep: sequence, source, both with a comma (all), or none for the total",
    )
    _add_arrivals(command)
    command.add_argument("--state", metavar="FILE", help="forecast from this state, without data")
    command.add_argument(
        "--only", action="append", metavar="LABEL", help="only this subject; may be repeated"
    )


def _evaluate(command: argparse.ArgumentParser) -> None:
    _add_output(command, "the table (standard output)")
    command.add_argument(
        "--split",
        choices=("time", "last", "sequences"),
        default="time",
        help="what the scores hold out (time)",
    )
    command.add_argument("--cut", type=number_or_text, help="the time of the cut (80%% of the way)")
    _add_periods(command, "all the time after the cut", "a round period")
    command.add_argument("--cuts", type=int, metavar="N", help="back-test the last N horizons")
    _add_arrivals(command)
    command.add_argument("--periods", metavar="FILE", help="write every forecast of the back-test")
    _add_no_backtest(command)


def _update(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--state", metavar="FILE", required=True, help="the state to change; with --load, a new one"
    )
    command.add_argument("--table", metavar="FILE", help="write the table of subjects")


def _report(command: argparse.ArgumentParser) -> None:
    _add_output(command, "the page (a new file named after the data)")
    _add_periods(command, "a round one, up to a fifth of the data", "a round period")
    command.add_argument("--title", help="of the page (the data's name)")
    _add_no_backtest(command)
    _add_influence(command)


def _simulate(command: argparse.ArgumentParser) -> None:
    _add_output(command, "the events (standard output)")
    command.add_argument("load", metavar="MODEL", help="a file written by fit")
    command.add_argument("--start", type=number_or_text, default=0.0)
    command.add_argument("--end", type=number_or_text, required=True)
    command.add_argument("--sequences", type=int, default=1, help="how many (1)")
    command.add_argument("--max-events", type=int, default=50_000_000)
    add_exposure(command)


_COMMANDS: dict[str, tuple[str, Callable[[argparse.ArgumentParser], None]]] = {
    "fit": ("Fit a model, print its summary and save it.", _fit),
    "forecast": ("Forecast the counts after the end of the data.", _forecast),
    "evaluate": (
        "Try the model and simpler ones on held-out events: scores and a back-test.",
        _evaluate,
    ),
    "update": ("Add new events to a state, without fitting again.", _update),
    "report": ("Write one HTML page: the forecast, its record and what the model found.", _report),
    "simulate": ("Draw new sequences from a saved model.", _simulate),
    "demo": (
        "Simulate communities of short sequences, fit them, and print held-out scores.",
        lambda command: None,
    ),
}


def _add_output(command: argparse.ArgumentParser, what: str) -> None:
    command.add_argument("-o", "--output", metavar="FILE", help=what)


def _add_periods(command: argparse.ArgumentParser, horizon: str | None, every: str) -> None:
    command.add_argument(
        "--horizon",
        type=number_or_text,
        required=horizon is None,
        help="how far to look: a number, '7 days' or '3 months'" + f" ({horizon})" * bool(horizon),
    )
    command.add_argument("--every", type=number_or_text, help=f"the length of a period ({every})")
    command.add_argument("--level", type=float, default=0.9, help="of the intervals (0.9)")


def _add_arrivals(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--arrivals", action="store_true", help="add to totals the subjects yet to arrive"
    )


def _add_no_backtest(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--no-backtest", dest="backtest", action="store_false", help="save the time of its fits"
    )


def _add_influence(command: argparse.ArgumentParser) -> None:
    for flag, what in (("--bootstrap", "intervals"), ("--permutations", "p-values")):
        command.add_argument(flag, type=int, metavar="N", help=f"refits for {what} of influence")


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
