"""Connect to Ray without letting it take over this process."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import ray


@contextmanager
def connected(**options: Any) -> Iterator[None]:
    """Call `ray.init`, but keep our SIGTERM handler, and keep Ray's messages off stdout."""
    handler = signal.getsignal(signal.SIGTERM)
    with redirect_stdout(sys.stderr):
        try:
            ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, handler)
            yield
        finally:
            ray.shutdown(wait_for_processes=True)
