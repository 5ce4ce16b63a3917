"""Hawkes processes for collections of sequences."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .cascades.coarse import CoarseHawkes as CoarseHawkes
    from .data.events import Events as Events
    from .data.exposure import Exposure as Exposure
    from .data.graph import Graph as Graph
    from .estimator.summary import FitWarning as FitWarning
    from .harmless.estimator import Harmless as Harmless
    from .hawkes import Hawkes as Hawkes
    from .io.reading import read_events as read_events
    from .io.reading import read_exposure as read_exposure
    from .io.reading import read_graph as read_graph
    from .loading import load as load
    from .reporting.page import write_report as write_report
    from .sharding.events import ShardedEvents as ShardedEvents

# Imported on first use, so that `import cohawkes.backend` does not load pandas or SciPy.
_HOMES = {
    "CoarseHawkes": "cascades.coarse",
    "Events": "data.events",
    "Exposure": "data.exposure",
    "FitWarning": "estimator.summary",
    "Graph": "data.graph",
    "Harmless": "harmless.estimator",
    "Hawkes": "hawkes",
    "load": "loading",
    "read_events": "io.reading",
    "read_exposure": "io.reading",
    "read_graph": "io.reading",
    "ShardedEvents": "sharding.events",
    "write_report": "reporting.page",
}
_SUBMODULES = ("backend", "baselines", "datasets", "evaluation", "plots")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, *_SUBMODULES, "__all__"]  # Sphinx looks for __all__ here
