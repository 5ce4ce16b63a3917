"""What every long fit needs around it: quiet BLAS threads and a progress bar."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController
from tqdm import tqdm


@lru_cache(maxsize=1)
def _controller(scipy_loaded: bool) -> ThreadpoolController:
    """Cached, as finding the libraries takes milliseconds; SciPy brings a BLAS of its own."""
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """The limit is the whole process's, so it is lifted by whichever thread leaves last."""

    def __init__(self) -> None:
        self._lock, self._n_inside = threading.Lock(), 0
        self._undo = ExitStack()
        self._limited: ThreadpoolController | None = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if (libraries := _controller("scipy.linalg" in sys.modules)) is not self._limited:
                self._undo.enter_context(libraries.limit(limits=1))
            self._n_inside, self._limited = self._n_inside + 1, libraries
        try:
            yield
        finally:
            with self._lock:
                self._n_inside -= 1
                if not self._n_inside:
                    self._limited = None
                    self._undo.close()


# BLAS threads fight OpenMP's, and would make results depend on the thread count. The limit covers
# the libraries loaded so far: enter it again after importing SciPy inside a fit.
single_threaded_blas = _BlasLimit()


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
