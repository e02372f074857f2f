"""The decorators that compile every numba function of the project, and the cache of compiled code."""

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

from dist_rte import plan, triples
from dist_rte.formulas import curvature, losses, optimizers

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record")

# fastmath is off because it would delete NaN checks. numba's runtime (NRT) is off so that arrays are not
# reference-counted; a kernel that tries to allocate memory then fails to compile.
OPTIONS = {"error_model": "numpy", "_nrt": False}
_METHOD_NAMES: set[str] = set()
# Every source file whose code or constants can end up in a kernel of another file.
_SHARED_SOURCES = (
    "kernels/**/*.py",
    "formulas/**/*.py",
    "hierarchy/cones.py",
    "hierarchy/structure.py",
    "plan.py",
    "triples.py",
)


def source_digest(package: Path) -> str:
    """Return a short hash of the source files under `package` that kernels share.

    It names the cache folder, because numba itself notices only a change to the file that defines a kernel.
    """
    digest = hashlib.sha256()
    for source in sorted(path for pattern in _SHARED_SOURCES for path in package.glob(pattern)):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


_CACHE_ROOT = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("dist-rte")
_CACHE_FOLDER = str(Path(_CACHE_ROOT, "kernels", source_digest(Path(__file__).parent.parent)))


class CacheLocator(UserProvidedCacheLocator):
    """Makes numba cache in one folder, wherever the package is installed.

    By default the folder depends on the source's path. Each Ray job unpacks the package somewhere new, and
    would compile it again.
    """

    def get_cache_path(self) -> str:
        return _CACHE_FOLDER

    @classmethod
    def from_function(cls, function: Any, file: str) -> Any:
        return super(UserProvidedCacheLocator, cls).from_function(function, file)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. The compiled code is cached on disk, and releases the GIL."""
    others = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.CacheLocator"
    try:
        return cast(Function, numba.njit(nogil=True, cache=True, **OPTIONS)(function))
    except RuntimeError:  # the cache folder cannot be written
        return cast(Function, numba.njit(nogil=True, **OPTIONS)(function))
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = others


def routine(function: Function) -> Function:
    """Make a function callable from kernels. Called from Python, it runs as plain Python."""
    return cast(Function, register_jitable(**OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Make a small function callable from kernels, and inline it at every call."""
    return cast(Function, register_jitable(forceinline=True, **OPTIONS)(function))


def share_formulas(*modules: ModuleType) -> None:
    """Make every function of these modules, which do not import numba, callable from kernels."""
    for module in modules:
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                inlined(function)


def with_methods(named_tuple: type[Record]) -> type[Record]:
    """Class decorator that lets kernels call the public methods of a NamedTuple.

    A kernel that takes such a tuple is compiled once for each class, with that class's methods. Passing
    functions would do the same, but numba cannot cache those kernels.

    The tuple needs at least one field, because numba takes an empty one for a call with no `self`. A method's
    name is registered for all NamedTuples, so it must not be the name of a field in any of them.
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
    """Register a method `name`, with the signature of `pattern`, on the numba type class `owner`.

    At compile time, `choose` is given the receiver's numba type, and returns the function to compile.
    """

    def implementation(kind: Any, *arguments: Any) -> Any:
        return choose(kind)

    implementation.__signature__ = inspect.signature(pattern)  # type: ignore[attr-defined]
    overload_method(owner, name, jit_options={**OPTIONS, "forceinline": inline}, strict=False)(implementation)


share_formulas(curvature, losses, optimizers, plan, triples)
