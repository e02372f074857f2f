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
from dist_rte.storage import Location
from dist_rte.tuning import inspection


def inspect(data: Data, out: PathLike | None = None, **options: Any) -> dict[str, Any]:
    """Return the statistics of a graph that `dist-rte inspect` prints. The `options` are its flags.

    The data is prepared in `out`, or without that in a temporary folder.
    """
    asked = InspectionSettings.parse(options)
    settings = Settings.parse(asked.model_dump(exclude_unset=True, exclude={"sample_triples"}))
    with tempfile.TemporaryDirectory(prefix="dist-rte-") as scratch:
        if out is None and isinstance(data, str | os.PathLike) and PreparedGraph.exists_at(Location.of(data)):
            graph = PreparedGraph.open(Location.of(data))  # preparing would copy it
        else:
            graph = prepare_data(data, scratch if out is None else out, settings)
        graph.manifest.log_summary()
        return inspection.inspect(graph, asked.sample_triples, asked.seed)
