"""The flags that say which data to read, and how."""

from __future__ import annotations

import argparse
from typing import Any

FORMAT_OPTIONS = (
    "sep",
    "decimal",
    "dayfirst",
    "time_format",
    "timezone",
    "encoding",
    "drop_missing",
    "header",
    "sheet",
)


def number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def add_exposure(group: Any) -> None:
    group.add_argument("--exposure", metavar="FILE", help="sizes of the sources over time")
    group.add_argument("--exposure-columns", metavar="SOURCE,TIME,SIZE[,ACTIVE]")


def add_data(command: argparse.ArgumentParser, *, required: bool = True) -> None:
    command.add_argument(
        "data",
        nargs=None if required else "?",
        help="a file of events (CSV, SNAP, Parquet, Excel or JSON lines), or - for standard input",
    )
    data = command.add_argument_group("data")
    for name, what in (
        ("time", "times; Date,Time joins two"),
        ("sequence", "subjects or cascades"),
        ("source", "sources"),
    ):
        data.add_argument(f"--{name}", metavar="COLUMN", help=f"the column of {what}")
    data.add_argument(
        "--target", metavar="COLUMN", help="whom each event was aimed at; gives the graph"
    )
    count = data.add_mutually_exclusive_group()
    count.add_argument("--count", metavar="COLUMN", help="how many events each row stands for")
    count.add_argument(
        "--no-count",
        dest="count",
        action="store_const",
        const=False,
        help="ignore a column called count",
    )
    data.add_argument("--covariates", metavar="FILE", help="a table with a row for each subject")
    data.add_argument("--calendar", metavar="FILE", help="numbers by date, such as holidays")
    data.add_argument("--edges", metavar="FILE", help="a graph, as two columns of labels")
    data.add_argument("--edge-columns", metavar="SOURCE,TARGET")
    data.add_argument("--directed", action="store_true", help="whether edges have a direction")
    data.add_argument("--no-graph", action="store_true", help="make no graph from the targets")
    add_exposure(data)
    data.add_argument(
        "--start",
        type=number_or_text,
        default="first",
        help="a time (earlier events are history), or first",
    )
    data.add_argument(
        "--end", type=number_or_text, help="a time (later events are left out), or last"
    )
    data.add_argument("--step", type=number_or_text, help="the width of a bin, for discrete time")
    data.add_argument(
        "--unit", help="what numeric times count, as seconds; or the unit for datetimes (days)"
    )

    form = command.add_argument_group("file format, needed only where a file is ambiguous")
    form.add_argument("--sep")
    form.add_argument("--decimal", choices=(".", ","), metavar="MARK")
    form.add_argument("--dayfirst", action=argparse.BooleanOptionalAction)
    form.add_argument("--time-format", help="such as %%d.%%m.%%y")
    form.add_argument("--timezone", help="of times written without one")
    for flag, what in (("--header", "data"), ("--edge-header", "edges")):
        form.add_argument(
            flag, action=argparse.BooleanOptionalAction, help=f"whether the {what} have one"
        )
    form.add_argument("--sheet", help="of a workbook")
    form.add_argument("--encoding", default="utf-8")
    form.add_argument(
        "--drop-missing", action="store_true", help="leave out rows with an empty cell"
    )
