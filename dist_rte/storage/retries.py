"""Which failures of storage may pass, and how long a request waits for them to."""

import errno
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

import tenacity

from dist_rte.errors import DistRteError, PassingError, StorageError
from dist_rte.storage.credentials import without_secrets

Result = TypeVar("Result")

# These tell the caller what is there, and are not failures.
ANSWERS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError)
REFUSALS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.ENAMETOOLONG, errno.ELOOP}
_NETWORK_LIBRARIES = {"botocore", "aiobotocore", "aiohttp", "gcsfs", "fsspec"}


def patiently(action: Callable[[], Result], task: str, seconds: float) -> Result:
    """Repeat the action while it fails in a way that may pass. `task` is what we then say we cannot do."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        wait=tenacity.wait_exponential(0.1, max=5),
        stop=tenacity.stop_before_delay(seconds),
        reraise=True,
    )
    outcome = in_background(lambda: retrying(action))
    if not wait([outcome], seconds).done:
        raise PassingError(f"cannot {task}: no answer for {seconds:g} seconds")
    error = outcome.exception()
    if error is None or isinstance(error, ANSWERS) or not is_from_storage(error):
        return outcome.result()
    raise failure(task, error, PassingError if _may_pass(error) else StorageError) from None


def failure(task: str, error: BaseException, kind: type[DistRteError] = StorageError) -> DistRteError:
    return kind(f"cannot {task}: {without_secrets(str(error))}")


def in_background(action: Callable[[], Result]) -> "Future[Result]":
    """Run on a daemon thread: unlike a pool's, it cannot keep the process alive if it hangs."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(action())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def is_from_storage(error: BaseException) -> bool:
    return isinstance(error, OSError) or type(error).__module__.partition(".")[0] in _NETWORK_LIBRARIES


def _may_pass(error: BaseException) -> bool:
    is_final = isinstance(error, (*ANSWERS, PermissionError)) or getattr(error, "errno", None) in REFUSALS
    is_misconfigured = type(error).__name__.endswith(("CredentialsError", "ValidationError"))
    return is_from_storage(error) and not is_final and not is_misconfigured
