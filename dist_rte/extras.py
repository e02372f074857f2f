"""Libraries that only some users install."""

import importlib
from types import ModuleType

from dist_rte.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"{purpose} needs {module}: run pip install '.[{extra}]' in the dist-rte folder"
        ) from None
