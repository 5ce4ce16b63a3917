"""What every long fit needs around it: quiet BLAS threads and a progress bar."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController
from tqdm import tqdm


@lru_cache(maxsize=1)
def _controller(scipy_loaded: bool) -> ThreadpoolController:
    """Cached, as finding the libraries takes milliseconds; SciPy brings a BLAS of its own."""
    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS threads fight OpenMP's, and would make results depend on the thread count."""
    with _controller("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"):
        yield


class Progress:
    """A counter on standard error. By default it appears once a fit has run for two seconds."""

    def __init__(self, label: str, shown: bool | None, total: int | None = None) -> None:
        interactive = (sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules
        self._bar = None
        if shown or (shown is None and interactive):
            self._bar = tqdm(desc=label, total=total, delay=0 if shown else 2, leave=False)

    def step(self, status: str = "") -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
