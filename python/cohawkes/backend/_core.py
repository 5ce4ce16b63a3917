"""Stands in for the extension module built for the best instruction set this processor has."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

from ._cpu import instruction_sets

_usable = [name for name in instruction_sets if find_spec(f"{__name__}_{name}")]
_chosen = os.environ.get("COHAWKES_INSTRUCTION_SET") or _usable[0]
if _chosen not in _usable:
    raise ImportError(
        f"COHAWKES_INSTRUCTION_SET={_chosen!r} cannot run here; choose from {', '.join(_usable)}"
    )
_module = import_module(f"{__name__}_{_chosen}")
_module.instruction_set = _chosen
_module.instruction_sets = tuple(_usable)
sys.modules[__name__] = _module
