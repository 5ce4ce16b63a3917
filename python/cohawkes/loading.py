"""Opening a saved model."""

from __future__ import annotations

import os
from typing import Any

from . import baselines
from .cascades.coarse import CoarseHawkes
from .data.events import Events
from .estimator.model import Model
from .harmless.estimator import Harmless
from .hawkes import Hawkes
from .io import archive
from .prediction.process import Process

_MODELS = {model.__name__: model for model in (Hawkes, CoarseHawkes, Harmless, *baselines.MODELS)}


def load(path: str | os.PathLike[str]) -> Model[Any]:
    """Open a file written by `save`. It runs no code from the file."""
    content = archive.read(path)
    try:
        model: Model[Any] = _MODELS[content["model"]](**content["settings"])
        if not isinstance(content["process"], Process):
            raise TypeError("it holds no parameters")
        model._process, model._report, model._training = (
            content[part] for part in ("process", "report", "training")
        )
        _try_out(model)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(
            f"{path} is damaged, or is a checkpoint and not a saved model: {error}"
        ) from error
    return model


def _try_out(model: Model[Any]) -> None:
    """Score an empty sequence, which makes the core check every parameter's shape and range."""
    process = model.process_
    process.total_log_likelihood(Events.blank(1, 0.0, 1.0, sources=process.source_labels()), None)
