"""From options to events, a graph and a model."""

from __future__ import annotations

import itertools
import re
import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any

import pandas as pd

from ..baselines import GammaPoisson
from ..cascades.coarse import CoarseHawkes
from ..data.exposure import Exposure
from ..data.graph import Graph
from ..estimator.model import Model
from ..evaluation import Split
from ..harmless.estimator import Harmless
from ..hawkes import Hawkes
from ..io.parsing import FileFormat
from ..io.reading import exposure_in, link, read_graph, read_log
from ..io.tables import open_table
from ..loading import load
from .arguments import MODELS, SETTINGS
from .data_flags import FORMAT_OPTIONS

_KINDS = dict(zip(MODELS, (Harmless, Hawkes, CoarseHawkes, GammaPoisson), strict=True))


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

    def graph(self, split: Split | None = None) -> Graph | None:
        """A graph from the log itself holds only the interactions that the fit may see."""
        if (log := self._interactions) is None:
            return self._edges
        known = pd.notna(log["target"]) & (log.get("count", 1) > 0)
        if split is not None or self.events.n_left_out:
            known &= (split.train if split else self.events).covers(log["sequence"], log["time"])
        ends = [log[role] if known.all() else log[role][known] for role in ("sequence", "target")]
        return link(ends[0], ends[1], self.options.directed)

    def new_model(self) -> Model[Any]:
        options, events = self.options, self.events
        usual = "harmless" if events.n_sequences > 1 else "hawkes"
        kind = options.model or ("coarse" if events.sources is not None else usual)
        model: Model[Any] = self.saved.clone() if self.saved else _KINDS[kind]()
        for name, (flag, _) in SETTINGS.items():
            if (value := getattr(options, name)) is None:
                continue
            if name not in model.get_params():
                raise ValueError(f"{flag} does not apply to {type(model).__name__}; see --model")
            model.set_params(**{name: value[0] if name == "decay" and len(value) == 1 else value})
        if "random_state" in model.get_params() and options.seed is not None:
            model.set_params(random_state=options.seed)
        if options.edges and not isinstance(model, Harmless):
            raise ValueError(f"{type(model).__name__} takes no graph; use --model harmless")
        return model

    def fitted_model(self) -> Model[Any]:
        if self.saved is None:
            return self.new_model().fit_any(self.events, self.graph())
        if any(getattr(self.options, name) is not None for name in SETTINGS):
            raise ValueError("a loaded model is already fitted; leave out its settings")
        return self.saved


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
