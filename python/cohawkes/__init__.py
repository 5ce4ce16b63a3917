"""Hawkes processes for collections of sequences."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .data.events import Events as Events
    from .data.exposure import Exposure as Exposure
    from .data.graph import Graph as Graph
    from .data.reading import read_events as read_events
    from .data.reading import read_exposure as read_exposure
    from .data.reading import read_graph as read_graph
    from .models.coarse import CoarseHawkes as CoarseHawkes
    from .models.harmless import Harmless as Harmless
    from .models.hawkes import Hawkes as Hawkes
    from .models.loading import load as load
    from .models.report import FitWarning as FitWarning
    from .page import write_report as write_report

# Imported on first use, so that `import cohawkes.backend` does not load pandas or SciPy.
_HOMES = {
    "CoarseHawkes": "models.coarse",
    "Events": "data.events",
    "Exposure": "data.exposure",
    "FitWarning": "models.report",
    "Graph": "data.graph",
    "Harmless": "models.harmless",
    "Hawkes": "models.hawkes",
    "load": "models.loading",
    "read_events": "data.reading",
    "read_exposure": "data.reading",
    "read_graph": "data.reading",
    "write_report": "page",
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
    return [*_HOMES, *_SUBMODULES]
