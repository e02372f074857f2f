"""How every numba function of the project is compiled and cached."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath, which would delete NaN checks. Without numba's runtime there is no reference counting,
# and a kernel that allocates does not compile.
OPTIONS = {"error_model": "numpy", "_nrt": False}


def _cache_folder() -> str:
    """numba notices a change to a kernel's own file only, so the folder is named for all that they share."""
    package = Path(__file__).parent.parent
    digest = hashlib.sha256()
    for source in sorted([*package.glob("kernels/*.py"), *package.glob("formulas/*.py")]):
        digest.update(source.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("dist-rte")
    return str(Path(root, "kernels", digest.hexdigest()[:16]))


_CACHE_FOLDER = _cache_folder()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    others = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _CACHE_FOLDER
    try:
        return cast(Function, numba.njit(nogil=True, cache=True, **OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = others


def routine(function: Function) -> Function:
    """Let kernels call a function."""
    return cast(Function, register_jitable(**OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Let kernels call a small function at no cost."""
    return cast(Function, register_jitable(forceinline=True, **OPTIONS)(function))
