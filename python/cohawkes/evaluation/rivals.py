"""Naming and fitting the models of a comparison."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ..data.events import Events
from ..estimator.model import Model
from ..estimator.summary import FitWarning

Models: TypeAlias = Model[Any] | Sequence[Model[Any]] | Mapping[str, Model[Any]]


def name_models(models: Models) -> dict[str, Model[Any]]:
    """Each model under its given name or its repr; those that print alike are numbered."""
    if isinstance(models, Mapping):
        named = dict(models)
    else:
        named, seen = {}, Counter[str]()
        for model in [models] if isinstance(models, Model) else models:
            seen[name := repr(model)] += 1
            named[name if seen[name] == 1 else f"{name} #{seen[name]}"] = model
    if not named:
        raise ValueError("there is no model to evaluate")
    for name, model in named.items():
        if not isinstance(model, Model):
            raise TypeError(f"models must hold models, such as Hawkes(), but one is {name}")
    return named


def fit_copy(model: Model[Any], events: Events, graph: Any) -> Model[Any]:
    """A fit that keeps its warnings for `pass_on`, since a worker process cannot show them."""
    copy = model.clone()
    copy._quiet = True
    return copy.fit_any(events, graph)


def pass_on(complaints: Iterable[tuple[str, list[str]]]) -> None:
    """Warn once of each named model's complaints."""
    for text in dict.fromkeys(f"{name}: {one}" for name, many in complaints for one in many):
        warnings.warn(text, FitWarning, stacklevel=4)
