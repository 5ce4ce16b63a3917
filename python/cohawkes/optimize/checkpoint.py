"""Saving a fit as it runs, so that it can resume."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ..io import archive


class Checkpoint:
    """A file that belongs to one fit: the same settings and the same data."""

    # Writing takes at most about a twentieth of a fit's time.
    _WAIT_PER_WRITE = 20

    def __init__(
        self, path: str | os.PathLike[str] | None, identity: Callable[[], Iterable[Any]]
    ) -> None:
        self._path = None if path is None else Path(path)
        self._due = 0.0
        digest = hashlib.sha256()
        for part in identity() if path is not None else ():
            is_array = isinstance(part, np.ndarray)
            digest.update(np.ascontiguousarray(part).data if is_array else repr(part).encode())
        self._fingerprint = digest.hexdigest()

    def load(self) -> Any:
        """The saved state, or None if there is none."""
        if self._path is None or not self._path.exists():
            return None
        content = archive.read(self._path)
        if content.get("fit") != self._fingerprint:
            raise ValueError(
                f"checkpoint={str(self._path)!r} was not written by a fit with these data and "
                "settings; name another file, or delete this one"
            )
        return content["state"]

    def offer(self, state: Callable[[], Any]) -> None:
        """Write `state()` if a write is due."""
        if self._path is not None and (began := time.monotonic()) >= self._due:
            content = {"holds": "checkpoint", "fit": self._fingerprint, "state": state()}
            archive.write(self._path, content)
            self._due = began + (time.monotonic() - began) * self._WAIT_PER_WRITE
