"""From options to events and a graph."""

from __future__ import annotations

import itertools
import re
import sys
from argparse import Namespace
from dataclasses import replace

import pandas as pd

from ..data.events import Events
from ..data.exposure import Exposure
from ..data.graph import Graph
from ..io.parsing import FileFormat
from ..io.reading import exposure_in, link, read_graph, read_log
from ..io.tables import open_table
from ..loading import load
from .data_flags import FORMAT_OPTIONS


class Inputs:
    def __init__(self, options: Namespace) -> None:
        self.options, self.saved = options, load(options.load) if options.load else None
        form = FileFormat(**{name: getattr(options, name) for name in FORMAT_OPTIONS})
        keys = {role: getattr(options, role) for role in ("sequence", "source", "target", "count")}
        names = ("start", "end", "step", "unit", "covariates", "calendar")
        self.events, log, n_dropped = read_log(
            options.data,
            {"time": options.time and re.split(r",(?! )", options.time), **keys},
            form,
            exposure=exposure_of(options, replace(form, header=None, sheet=None)),
            **{name: getattr(options, name) for name in names},
        )
        left_out = {
            "rows with an empty cell": n_dropped,
            "events after the end": self.events.n_left_out,
        }
        self.notes = [f"Left out {count:,} {what}." for what, count in left_out.items() if count]
        for note in self.notes:
            print(f"cohawkes: {note}", file=sys.stderr)
        self._edges = None
        if options.edges:
            self._edges = read_graph(
                options.edges,
                *(options.edge_columns.split(",", 1) if options.edge_columns else ()),
                directed=options.directed,
                header=options.edge_header,
                encoding=options.encoding,
                drop_missing=options.drop_missing,
            )
        self._interactions = (
            log if "target" in log and not (options.no_graph or options.edges) else None
        )

    def graph(self, train: Events | None = None) -> Graph | None:
        """A graph from the log itself holds only the interactions that the fit may see."""
        if (log := self._interactions) is None:
            return self._edges
        known = pd.notna(log["target"]) & (log.get("count", 1) > 0)
        if train is not None or self.events.n_left_out:
            known &= (self.events if train is None else train).covers(log["sequence"], log["time"])
        ends = [log[role] if known.all() else log[role][known] for role in ("sequence", "target")]
        return link(ends[0], ends[1], self.options.directed)


def exposure_of(options: Namespace, form: FileFormat | None = None) -> Exposure | None:
    """The table of --exposure, whose columns may be named as in the events, or by their roles."""
    if not options.exposure:
        return None
    given = options.exposure_columns.split(",")[:4] if options.exposure_columns else None
    choices = [(getattr(options, role, None) or role, role) for role in ("source", "time")]
    headers = [given] if given else list(itertools.product(*choices))
    with open_table(options.exposure, form or FileFormat(), *headers) as table:
        keys = given or next((names for names in headers if all(map(table.has, names))), ())
        if len(keys) < 2:
            raise ValueError(
                f"name the columns of {options.exposure} with --exposure-columns; {table.describe()}"
            )
        return exposure_in(table, *keys)
