"""Prepare data by itself, on the cluster if this is a Ray job."""

from dist_rte.api.access import prove_access
from dist_rte.api.outputs import PathLike, output_location
from dist_rte.cluster.site import open_site
from dist_rte.data.given import Data, source_of
from dist_rte.data.prepare import check_source, prepare
from dist_rte.data.prepared import PreparedGraph
from dist_rte.settings import Settings


def prepare_data(data: Data, out: PathLike, settings: Settings) -> PreparedGraph:
    source, target = source_of(data), output_location(out)
    check_source(source, settings)
    with open_site(settings) as site:
        prove_access(site, target, source, settings)
        return prepare(
            source,
            target,
            site.executor,
            reading=settings,
            seed=settings.seed,
            memory_mb=settings.prepare_memory_mb,
        )
