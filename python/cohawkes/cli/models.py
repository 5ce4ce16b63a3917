"""From options to a model, its rivals, or a state."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import numpy as np

from ..baselines import GammaPoisson
from ..cascades.coarse import CoarseHawkes
from ..estimator.model import Model
from ..estimator.state import State
from ..harmless.estimator import Harmless
from ..hawkes import Hawkes
from ..loading import load
from .arguments import MODELS, SETTINGS
from .inputs import Inputs

_KINDS = dict(zip(MODELS, (Harmless, Hawkes, CoarseHawkes, GammaPoisson), strict=True))


def new_model(inputs: Inputs) -> Model[Any]:
    """An unfitted model with the settings of the flags."""
    options, events = inputs.options, inputs.events
    usual = "harmless" if events.n_sequences > 1 else "hawkes"
    kind = options.model or ("coarse" if events.sources is not None else usual)
    model: Model[Any] = model_in(inputs.saved).clone() if inputs.saved else _KINDS[kind]()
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


def fitted_model(inputs: Inputs) -> Model[Any]:
    """The model of --load, or else a new fit."""
    if inputs.saved is None:
        return new_model(inputs).fit_any(inputs.events, inputs.graph())
    refuse_settings(inputs.options)
    return model_in(inputs.saved)


def with_rivals(inputs: Inputs) -> dict[str, Model[Any]]:
    """The chosen model, after the simpler ones that it should beat."""
    model, events = new_model(inputs), inputs.events
    named: dict[str, Model[Any]] = {}
    if isinstance(model, Hawkes | CoarseHawkes) and events.sources is not None:
        named["no excitation"] = GammaPoisson()
        if len(events.sources) <= 1000:  # the vanilla solver grows with their square
            mask = np.eye(len(events.sources), dtype=bool)
            named["self-excitation only"] = Hawkes(
                model.decay, model.n_timescales, parts=model.parts, gate=model.gate, mask=mask
            )
    elif events.sources is None:
        pooled = Hawkes(parts=model.get_params().get("parts", "auto"))
        named = {repr(one): one for one in (pooled, GammaPoisson())[: 2 - bool(events.step)]}
    named.pop(repr(model), None)
    return named | {repr(model): model}


def model_in(saved: Model[Any] | State) -> Model[Any]:
    """A state holds its model, so it serves wherever one is asked for."""
    return saved.model if isinstance(saved, State) else saved


def load_state(options: Namespace) -> State:
    """The state of --state."""
    refuse_settings(options)
    if not isinstance(state := load(options.state), State):
        raise ValueError(
            f"{options.state} is a model and not a state; start one from it with "
            f"'cohawkes update DATA --load {options.state} --state NEW_FILE'"
        )
    return state


def refuse_settings(options: Namespace) -> None:
    """Settings would have no effect on what is already fitted."""
    if options.model or any(getattr(options, name) is not None for name in SETTINGS):
        raise ValueError("a loaded model is already fitted; leave out its settings")
