"""Checks of settings, with messages that name them."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from ._types import Floats, Seed

MAX_TIMESCALES = 16
MAX_GROUPS = 64  # identities, communities, and the rank of a coarse model


class TooLargeError(ValueError, MemoryError):
    """The input is past a size limit."""


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name}={value!r} must be one of {', '.join(map(repr, choices))}")


def check_count(name: str, value: Any, low: int = 1, high: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name}={value!r} must be a whole number from {low} to {high:,}")
    return int(value)


def check_number(name: str, value: Any, *, positive: bool = False, below: float = np.inf) -> float:
    """A finite number that is at least 0, or above 0 if `positive`."""
    if not isinstance(value, Real) or not 0 <= float(value) < below or (positive and value == 0):
        limit = "finite" if below == np.inf else f"below {below:g}"
        raise ValueError(
            f"{name}={value!r} must be {'above' if positive else 'at least'} 0, {limit}"
        )
    return float(value)


def check_values(name: str, values: Any, *, positive: bool = False) -> Floats:
    """A copy of an array whose entries are finite and at least 0, or above 0 if `positive`."""
    try:
        array = np.array(values, float)
    except (TypeError, ValueError):
        raise ValueError(f"{name}={values!r} must be a number or an array of numbers") from None
    valid = np.isfinite(array) & (array > 0 if positive else array >= 0)
    if not valid.all():
        place = np.unravel_index(np.argmin(valid), array.shape)
        index = f"[{', '.join(map(str, place))}]" if place else ""
        rule = "positive" if positive else "not negative"
        raise ValueError(f"{name}{index}={array[place]} must be finite and {rule}")
    return array


def check_timescales(decay: Any, n_timescales: Any) -> tuple[Floats | None, int]:
    """The fixed decays, None if they are to be learned, and their number."""
    count = check_count("n_timescales", n_timescales, high=MAX_TIMESCALES)
    if decay is None:
        return None, count
    fixed = np.atleast_1d(check_values("decay", decay, positive=True))
    if fixed.ndim != 1 or not 1 <= len(fixed) <= MAX_TIMESCALES:
        raise ValueError(f"decay must be a number or a list of 1 to {MAX_TIMESCALES} numbers")
    if count not in (1, len(fixed)):
        raise ValueError(f"n_timescales={count} disagrees with the {len(fixed)} values of decay")
    return fixed, len(fixed)


@cache
def memory_limit(root: Path = Path("/")) -> int:
    """The bytes of this machine's memory, or fewer if a container or a batch job has a limit."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        group = Path(line.split(":", 2)[-1].lstrip("/"))
        for folder in (group, *group.parents):
            for file in (f"{folder}/memory.max", f"memory/{folder}/memory.limit_in_bytes"):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    limits.append(int((root / "sys/fs/cgroup" / file).read_text()))
    return min(limits)


def check_memory(needed: int, what: str, remedy: str) -> None:
    """Refuse at once what would take more than half of the memory that this process may use."""
    allowed = memory_limit() // 2
    if needed > allowed:
        raise TooLargeError(
            f"{what} needs about {needed / 1e9:,.1f} GB, over the limit of {allowed / 1e9:,.1f} GB "
            f"(half of the memory available); {remedy}"
        )


def draw_seed(random_state: Seed) -> int:
    """A seed for the core; None gives a new one each time."""
    return int(np.random.default_rng(random_state).integers(2**63))
