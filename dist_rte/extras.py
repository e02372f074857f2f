"""Import the optional libraries, which only some commands need."""

import importlib
from types import ModuleType

from dist_rte.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or raise an InputError that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        library = module.partition(".")[0]
        raise InputError(
            f"{purpose} needs {library}: run pip install {library}, "
            f"or pip install '.[{extra}]' in the dist-rte folder"
        ) from None
