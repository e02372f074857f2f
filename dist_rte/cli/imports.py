"""Most of a small command's time goes into importing torch and numba."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dist_rte.api.model import Embedding


@contextmanager
def importing() -> Iterator[None]:
    """Import without the collector, which would walk their objects several times, and again at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)  # numba loads more at the first call of a kernel


def load_model(run: str) -> "Embedding":
    """Commands call this before their other imports, which then cost nothing."""
    with importing():
        from dist_rte.api.model import load

    return load(run)
