"""From options to events, a graph and a model."""

from __future__ import annotations

import sys
from argparse import Namespace
from typing import Any

import numpy as np

from ..baselines import GammaPoisson
from ..cascades.coarse import CoarseHawkes
from ..data.events import Events
from ..data.exposure import Exposure
from ..data.graph import Graph
from ..estimator.model import Model
from ..evaluation import Split
from ..harmless.estimator import Harmless
from ..hawkes import Hawkes
from ..io.reading import FileFormat, read_exposure, read_graph, read_log
from ..loading import load
from .arguments import MODELS, SETTINGS
from .data_flags import FORMAT_OPTIONS

_KINDS = dict(zip(MODELS, (Harmless, Hawkes, CoarseHawkes, GammaPoisson), strict=True))


class Inputs:
    def __init__(self, options: Namespace) -> None:
        self.options, self.saved = options, load(options.load) if options.load else None
        form = {name: getattr(options, name) for name in FORMAT_OPTIONS}
        keys = (options.time, options.sequence, options.source, options.target)
        log, n_dropped = read_log(
            options.data, *keys, snap_target=not (options.no_graph or options.edges), **form
        )
        self.notes = [f"Left out {n_dropped:,} rows with an empty cell."] if n_dropped else []
        for note in self.notes:
            print(f"cohawkes: {note}", file=sys.stderr)
        self.events = Events(
            log["time"],
            log.get("sequence"),
            log.get("source"),
            options.start,
            options.end,
            options.step,
            exposure_of(options, **form),
            unit=options.unit
            or (self.saved.unit_ if self.saved and log["time"].dtype.kind == "M" else None),
        )
        self._edges = None
        if options.edges:
            self._edges = read_graph(
                options.edges,
                directed=options.directed,
                encoding=options.encoding,
                drop_missing=options.drop_missing,
            )
        self._interactions = log if "target" in log and "sequence" in log else None

    def graph(self, split: Split | None = None) -> Graph | None:
        """A graph from the log itself holds only the interactions that the split trains on."""
        if self._edges or self._interactions is None:
            return self._edges
        ends = [np.asarray(self._interactions[role]) for role in ("sequence", "target")]
        if ends[0].dtype.kind != ends[1].dtype.kind:
            ends = [labels.astype(str) for labels in ends]
        if split is not None:
            known = split.train.covers(self._interactions["sequence"], self._interactions["time"])
            ends = [labels[known] for labels in ends]
        return Graph(ends[0], ends[1], self.options.directed)

    def new_model(self) -> Model[Any]:
        options, events = self.options, self.events
        usual = "harmless" if events.n_sequences > 1 and events.step is None else "hawkes"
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
        if (options.edges or options.target) and not isinstance(model, Harmless):
            raise ValueError(f"{type(model).__name__} takes no graph; use --model harmless")
        return model

    def fitted_model(self) -> Model[Any]:
        if self.saved is None:
            return self.new_model().fit_any(self.events, self.graph())
        if any(getattr(self.options, name) is not None for name in SETTINGS):
            raise ValueError("a loaded model is already fitted; leave out its settings")
        return self.saved


def exposure_of(options: Namespace, **form: Any) -> Exposure | None:
    if not options.exposure:
        return None
    if options.exposure_columns:
        return read_exposure(options.exposure, *options.exposure_columns.split(",")[:4], **form)
    # Its columns may be named as in the events, or by their roles.
    named = [getattr(options, role, None) or role for role in ("source", "time")]
    table = FileFormat(**form).open(options.exposure, *named)
    keys = [
        name if table.has(name) else role
        for name, role in zip(named, ("source", "time"), strict=True)
    ]
    if not all(map(table.has, keys)):
        raise ValueError(
            f"name the columns of {options.exposure} with --exposure-columns; {table.describe()}"
        )
    return read_exposure(options.exposure, *keys, **form)
