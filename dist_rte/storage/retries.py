"""Tell transient storage failures from final ones, and retry the transient ones until a deadline."""

import errno
import socket
import ssl
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import TypeVar

import tenacity

from dist_rte.errors import DistRteError, StorageError, TransientError
from dist_rte.storage.urls import without_secrets

Result = TypeVar("Result")

# These tell the caller what is or is not at a path, so they reach it unchanged.
PATH_ERRORS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError)
FINAL_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.ENAMETOOLONG, errno.ELOOP}

_CLIENT_LIBRARIES = {"s3fs", "gcsfs", "adlfs", "yarl"}
_NETWORK_LIBRARIES = {"botocore", "aiobotocore", "aiohttp", "gcsfs", "google", "azure", "fsspec"}
# A timeout, a conflict with a request in progress, and throttling.
_TRANSIENT_CLIENT_STATUSES = {408, 409, 429}
# Not implemented, and out of space.
_FINAL_SERVER_STATUSES = {501, 507}
# Classes are matched by the end of their names, since their libraries may not be installed.
_MISCONFIGURATIONS = (
    "CredentialsError",
    "AuthenticationError",
    "CredentialUnavailableError",
    "ValidationError",
    "InvalidURL",
    "InvalidUrlClientError",
    "TooManyRedirects",
)


class RefusedError(StorageError):
    """A remote store rejected the credentials or the request, so the same command would fail again."""

    exit_status = 2


def with_retries(action: Callable[[], Result], task: str, seconds: float) -> Result:
    """Return the action's result, retrying transient failures for `seconds`. Errors say "cannot `task`"."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_transient),
        wait=tenacity.wait_exponential(0.1, max=5),
        stop=tenacity.stop_before_delay(seconds),
        reraise=True,
    )
    outcome = in_background(lambda: retrying(action))
    if not wait([outcome], seconds).done:
        raise TransientError(f"cannot {task}: no answer for {seconds:g} seconds")
    error = outcome.exception()
    if error is None or isinstance(error, PATH_ERRORS) or not is_from_storage(error):
        return outcome.result()
    if is_transient(error):
        raise TransientError(_message(task, error)) from None
    raise failure(task, error) from None


def failure(task: str, error: BaseException) -> DistRteError:
    """Return the error to raise when we give up on a task, with no credentials in its message."""
    return (RefusedError if _is_refusal(error) else StorageError)(_message(task, error))


def in_background(action: Callable[[], Result]) -> "Future[Result]":
    """Start an action on a daemon thread, and return the future of its result.

    Unlike a pool's thread, it cannot keep the process from exiting if it hangs.
    """
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(action())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def is_from_storage(error: BaseException) -> bool:
    """Return whether an error comes from a disk, a network or a store's library, and not from our code."""
    if _is_io_error(error):
        return True
    # These libraries also report a store's answers as ValueError or RuntimeError.
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_from_client = bool(modules) and modules[-1].partition(".")[0] in _CLIENT_LIBRARIES
    return is_from_client and isinstance(error, ValueError | RuntimeError)


def _message(task: str, error: BaseException) -> str:
    cause = without_secrets(str(error)).partition("\nRequestId:")[0]  # Azure appends its whole response
    return f"cannot {task}: {' '.join(cause.split()) or type(error).__name__}"


def _is_io_error(error: BaseException) -> bool:
    return isinstance(error, OSError) or type(error).__module__.partition(".")[0] in _NETWORK_LIBRARIES


def is_transient(error: BaseException) -> bool:
    """Return whether the request that raised this error may succeed if it is repeated."""
    if isinstance(error, (*PATH_ERRORS, PermissionError)) or not _is_io_error(error) or _is_refusal(error):
        return False
    return not any(
        getattr(cause, "errno", None) in FINAL_ERRNOS
        or _http_status(cause) in _FINAL_SERVER_STATUSES
        or (isinstance(cause, socket.gaierror) and cause.errno == socket.EAI_NONAME)
        for cause in _causes(error)
    )


def _is_refusal(error: BaseException) -> bool:
    """Return whether the store rejected the request or its credentials, so that no retry can help."""
    for cause in _causes(error):
        if (status := _http_status(cause)) and status >= 300:
            # S3 gives a stalled upload the status 400.
            return (
                status < 500
                and status not in _TRANSIENT_CLIENT_STATUSES
                and "(RequestTimeout)" not in str(cause)
            )
        if isinstance(cause, ssl.SSLCertVerificationError) or type(cause).__name__.endswith(
            _MISCONFIGURATIONS
        ):
            return True
    return False


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error, and then each error that it was raised from."""
    while error is not None:
        yield error
        error = error.__cause__


def _http_status(error: BaseException) -> int | None:
    """Return the status of the response behind an error. Each library keeps it in another place."""
    if isinstance(response := getattr(error, "response", None), dict):  # botocore
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    if str(error).startswith("Forbidden: "):  # gcsfs
        return 403
    statuses = (getattr(error, name, None) for name in ("status", "status_code", "code"))
    return next((status for status in statuses if isinstance(status, int)), None)
