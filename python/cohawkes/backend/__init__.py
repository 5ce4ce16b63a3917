"""Stateless, checked functions on NumPy arrays. `_core.pyi` lists them; see docs/backend.md."""

from ._core import *  # noqa: F403
from ._simulate import MAX_EVENTS as MAX_EVENTS
from ._simulate import simulate as simulate
from ._vanilla import vanilla_factors as vanilla_factors
from ._vanilla import vanilla_gradient as vanilla_gradient
