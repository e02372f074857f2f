"""Knowledge-graph embeddings in curved space."""

import importlib
from typing import TYPE_CHECKING, Any

from dist_rte import errors
from dist_rte.version import __version__

if TYPE_CHECKING:
    from dist_rte.api.inspection import inspect
    from dist_rte.api.model import Embedding, fit, load
    from dist_rte.api.reporting import write_report
    from dist_rte.jobs.tuning import tune

__all__ = ["Embedding", "__version__", "errors", "fit", "inspect", "load", "tune", "write_report"]
_MODULES = {"inspect": "api.inspection", "tune": "jobs.tuning", "write_report": "api.reporting"}


def __dir__() -> list[str]:
    """So that a notebook completes the names before they are imported."""
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `dist-rte --help` does not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module 'dist_rte' has no attribute {name!r}")
    importlib.import_module("dist_rte.system").set_up_process()
    return getattr(importlib.import_module(f"dist_rte.{_MODULES.get(name, 'api.model')}"), name)
