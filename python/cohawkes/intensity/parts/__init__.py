"""The parts of an intensity for sequences without sources, one to a file."""

from ..part import Part
from .age import Age
from .baseline import Baseline, Mix
from .covariates import Calendar, Covariates
from .cycle import Cycle
from .drift import Drift
from .dropout import Dropout
from .gap import Gap
from .kernel import Inbox, Kernel

__all__ = [
    "NAMES",
    "PARTS",
    "Age",
    "Baseline",
    "Calendar",
    "Covariates",
    "Cycle",
    "Drift",
    "Dropout",
    "Gap",
    "Inbox",
    "Kernel",
    "Mix",
]

PARTS: tuple[type[Part], ...] = (
    Mix,
    Baseline,
    Kernel,
    Cycle,
    Age,
    Dropout,
    Gap,
    Drift,
    Inbox,
    Covariates,
    Calendar,
)
# `rounding` changes the times and not the intensity: see rounding.py.
NAMES = tuple(
    dict.fromkeys(["timescales", "rounding", *(kind.name for kind in PARTS if kind.name)])
)
