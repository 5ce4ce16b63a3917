"""The C++ core: stateless, checked functions on NumPy arrays."""

from typing import TYPE_CHECKING

from ._core import *  # noqa: F403
from ._simulate import MAX_EVENTS as MAX_EVENTS
from ._simulate import simulate as simulate
from ._vanilla import vanilla_factors as vanilla_factors
from ._vanilla import vanilla_gradient as vanilla_gradient

if not TYPE_CHECKING:
    __all__ = [name for name in dir() if name[0] != "_" and name != "TYPE_CHECKING"]
