"""Opening a saved model."""

from __future__ import annotations

import os
from typing import Any

from . import baselines
from .cascades.coarse import CoarseHawkes
from .cascades.process import CascadeProcess
from .estimator.model import Model
from .estimator.state import State
from .estimator.summary import FitReport, TrainingData
from .harmless.estimator import Harmless
from .harmless.population import Population
from .harmless.with_parts import PopulationWithParts
from .hawkes import Hawkes
from .io import archive
from .pooled.gamma_poisson import GammaRates
from .pooled.process import PooledParts, Univariate
from .prediction.process import Process

_MODELS = {model.__name__: model for model in (Hawkes, CoarseHawkes, Harmless, *baselines.MODELS)}
_PROCESSES: tuple[type[Process], ...] = (
    Univariate,
    PooledParts,
    GammaRates,
    Population,
    PopulationWithParts,
    CascadeProcess,
)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file written by `save`, in this or any earlier version. It runs no code from the file.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    Model or State
        The model or the state, as it was saved.

    Examples
    --------
    >>> import cohawkes as ch
    >>> ch.Hawkes.from_params(0.5, 0.25, 2.0).save("model.cohawkes")
    >>> ch.load("model.cohawkes").excitation_
    0.25
    """
    content = archive.read(path)
    if content.get("holds") == "checkpoint":
        raise ValueError(f"{path} is a checkpoint and not a saved model; pass it to fit to resume")
    try:
        if content.get("holds") == "state":
            return State._from_plain(content, model_from_plain(content["model"]))
        return model_from_plain(content)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def model_from_plain(plain: archive.Plain) -> Model[Any]:
    """The inverse of `Estimator._to_plain`."""
    model: Model[Any] = _MODELS[plain["model"]](**plain["settings"])
    process = {each.kind: each for each in _PROCESSES}[plain["process"].pop("kind")]
    model._process = process.from_plain(plain["process"])
    model._report = plain["report"] and FitReport.from_plain(plain["report"])
    model._training = plain["training"] and TrainingData.from_plain(plain["training"])
    model.process_.check()
    return model
