"""Remote calls whose failures arrive as our own errors."""

from collections.abc import Callable
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from dist_rte.errors import DistRteError, PassingError


def reporting_errors(action: Callable[[], Any]) -> Any:
    """Run an action on a worker. An expected error is returned, as Ray would wrap it in a traceback."""
    try:
        return action()
    except (DistRteError, FileNotFoundError) as error:
        return error


def outcome(call: Any) -> Any:
    """Wait for a remote call, and return its result or raise the error that it returned."""
    try:
        result = ray.get(call)
    except RayTaskError:
        raise  # a bug, which needs its traceback
    except RayError as error:
        raise PassingError(f"lost a worker: {str(error).splitlines()[0]}") from None
    if isinstance(result, Exception):
        raise result
    return result
