"""How every numba function of the project is compiled and cached."""

import hashlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import UserProvidedCacheLocator
from numba.extending import overload_method, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record")

# No fastmath, which would delete NaN checks. Without numba's runtime there is no reference counting,
# and a kernel that allocates does not compile.
OPTIONS = {"error_model": "numpy", "_nrt": False}
_METHOD_NAMES: set[str] = set()


def _cache_folder() -> str:
    """numba notices a change to a kernel's own file only, so the folder is named for all that they share."""
    package = Path(__file__).parent.parent
    digest = hashlib.sha256()
    for source in sorted([*package.glob("kernels/*.py"), *package.glob("formulas/*.py")]):
        digest.update(source.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("dist-rte")
    return str(Path(root, "kernels", digest.hexdigest()[:16]))


_CACHE_FOLDER = _cache_folder()


class CacheLocator(UserProvidedCacheLocator):
    """Ignores where the package lies. Each Ray job unpacks it somewhere new, and would compile it again."""

    def get_cache_path(self) -> str:
        return _CACHE_FOLDER

    @classmethod
    def from_function(cls, function: Any, file: str) -> Any:
        return super(UserProvidedCacheLocator, cls).from_function(function, file)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    others = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.CacheLocator"
    try:
        return cast(Function, numba.njit(nogil=True, cache=True, **OPTIONS)(function))
    except RuntimeError:  # the cache folder cannot be written
        return cast(Function, numba.njit(nogil=True, **OPTIONS)(function))
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = others


def routine(function: Function) -> Function:
    """Let kernels call a function."""
    return cast(Function, register_jitable(**OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Let kernels call a small function at no cost."""
    return cast(Function, register_jitable(forceinline=True, **OPTIONS)(function))


def share_formulas(*modules: ModuleType) -> None:
    """Let kernels call the functions of modules that know nothing of numba."""
    for module in modules:
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                inlined(function)


def with_methods(named_tuple: type[Record]) -> type[Record]:
    """Let kernels call a NamedTuple's methods.

    This is how a kernel is specialised. One that took a function instead would never hit numba's cache.
    The tuple needs a field, if only a filler: numba takes an empty one for a call with no `self`.
    """
    for name, method in vars(named_tuple).items():
        if inspect.isfunction(method) and not name.startswith("_") and name not in _METHOD_NAMES:
            _METHOD_NAMES.add(name)
            add_method(
                numba.types.BaseNamedTuple,
                name,
                method,
                lambda kind, name=name: getattr(kind.instance_class, name),
            )
    return named_tuple


def add_method(
    owner: type, name: str, pattern: Callable[..., Any], choose: Callable[..., Any], *, inline: bool = False
) -> None:
    """Give a class of numba types a method like `pattern`. `choose` finds its code for each type."""

    def implementation(kind: Any, *arguments: Any) -> Any:
        return choose(kind)

    implementation.__signature__ = inspect.signature(pattern)  # type: ignore[attr-defined]
    overload_method(owner, name, jit_options={**OPTIONS, "forceinline": inline}, strict=False)(implementation)
