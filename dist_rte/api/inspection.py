"""Look at data without training on it."""

import os
import tempfile
from typing import Any

from dist_rte.data.given import Data
from dist_rte.data.prepared import PreparedGraph
from dist_rte.jobs.locations import PathLike
from dist_rte.jobs.preparation import prepare_data
from dist_rte.settings import Settings
from dist_rte.settings.commands import InspectionSettings
from dist_rte.settings.data import HierarchySettings
from dist_rte.storage import Location
from dist_rte.tuning import inspection


def inspect(data: Data, out: PathLike | None = None, **options: Any) -> dict[str, Any]:
    """Return the statistics of a graph that `dist-rte inspect` prints. The `options` are its flags.

    The data is prepared in `out`, or without that in a temporary folder.
    """
    asked = InspectionSettings.parse(options)
    settings = Settings.parse(asked.model_dump(exclude_unset=True, exclude={"sample_triples"}))
    with tempfile.TemporaryDirectory(prefix="dist-rte-") as scratch:
        if out is None and (prepared := _as_it_is(data, settings)):
            graph = prepared
        else:
            graph = prepare_data(data, scratch if out is None else out, settings)
        graph.manifest.log_summary()
        report = inspection.inspect(graph, asked.sample_triples, asked.seed)
    if hierarchy := report["hierarchy"]:
        hierarchy["settings"] |= asked.hierarchy_choices() | asked.reading_choices()
    return report


def _as_it_is(data: Data, settings: Settings) -> PreparedGraph | None:
    """Return `data` if it is a prepared graph that preparing would only copy, and otherwise None."""
    if not (isinstance(data, str | os.PathLike) and PreparedGraph.exists_at(Location.of(data))):
        return None
    is_changed = settings.model_fields_set & {"task", "holdout", *HierarchySettings.model_fields}
    return None if is_changed else PreparedGraph.open(Location.of(data))
