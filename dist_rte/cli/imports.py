"""Speed up importing torch and numba, which takes most of a small command's time."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dist_rte.api.model import Embedding


@contextmanager
def importing() -> Iterator[None]:
    """Pause the garbage collector during large imports, and exempt their objects from later collections.

    It would otherwise walk those objects several times during the imports, and again at exit.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)  # numba loads more at the first call of a kernel


def load_model(run: str) -> "Embedding":
    """Import the model API with the garbage collector paused, and return the trained model of a run.

    A command should call this before its other imports, so that torch and numba are loaded here.
    """
    with importing():
        from dist_rte.api.model import load

    return load(run)
