"""The C++ core: stateless, checked functions on NumPy arrays."""

from typing import TYPE_CHECKING

from ._core import *  # noqa: F403
from ._particles import event_terms as event_terms
from ._particles import forecast as forecast
from ._particles import from_end as from_end
from ._particles import from_start as from_start
from ._particles import intensity as intensity
from ._particles import outlook as outlook
from ._particles import simulate_future as simulate_future
from ._particles import waiting_times as waiting_times
from ._simulate import MAX_EVENTS as MAX_EVENTS
from ._simulate import simulate as simulate
from ._vanilla import vanilla_factors as vanilla_factors
from ._vanilla import vanilla_gradient as vanilla_gradient

if not TYPE_CHECKING:
    # These serve the models with parts, and may change with them.
    _INTERNAL = (
        "Drawing",
        "Intensity",
        "PartsLikelihood",
        "SequencePredictor",
        "encode_text",
        "from_end",
        "from_start",
        "TYPE_CHECKING",
    )
    __all__ = [name for name in dir() if name[0] != "_" and name not in _INTERNAL]
