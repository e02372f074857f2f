"""The job that only prepares data. In a Ray job, its tasks run on the cluster."""

import posixpath
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from dist_rte.checkpoint.run import Run
from dist_rte.cluster.selection import open_cluster
from dist_rte.data.given import Data, Source, source_of
from dist_rte.data.prepare import check_choices, check_source, prepare, task_of
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import DamagedError, InputError
from dist_rte.jobs.locations import PathLike, output_location, require_shared_access
from dist_rte.settings import Settings
from dist_rte.storage import Location
from dist_rte.tuning.study import Study


def prepare_data(data: Data, out: PathLike, settings: Settings) -> PreparedGraph:
    """Prepare data in a folder that the user chose, as `prepare` and `inspect` do."""
    target = output_location(out)
    _refuse_owned(target)
    source = source_of(data)
    chosen = task_of(source) | settings.model_dump(exclude_unset=True)
    return prepare_on_cluster(source, target, Settings.parse(chosen))


def prepare_on_cluster(
    source: Source, out: Location, settings: Settings, expected_fingerprint: str | None = None
) -> PreparedGraph:
    """Prepare `source` in `out`, on whichever cluster the settings select, and return the graph.

    With `expected_fingerprint`, data that would give another graph is refused.
    """
    check_source(source, settings)
    check_choices(source, settings.task, settings)
    with open_cluster(settings) as cluster:
        require_shared_access(cluster, out, source, settings)
        return prepare(
            source,
            out,
            cluster.executor,
            reading=settings,
            hierarchy=settings if settings.task == "hierarchy" else None,
            split_seed=settings.split_seed,
            holdout=settings.holdout,
            memory_mb=settings.prepare_memory_mb,
            expected_fingerprint=expected_fingerprint,
        )


def _refuse_owned(out: Location) -> None:
    """Refuse to replace the graph inside a run or a study, which may be its only copy."""
    parent, name = posixpath.split(str(Path(out.path).resolve()) if out.is_local else out.url)
    folder = replace(out, url=parent)
    if name in ("data", "sample") and (
        _can_read(Run(folder).manifest) or _can_read(partial(Study.open, folder))
    ):
        raise InputError(f"--out {out} holds the graph that {folder} depends on: choose another folder")


def _can_read(read: Callable[[], object]) -> bool:
    """Return whether `read` returns something other than None, without finding bad or damaged files."""
    try:
        return read() is not None
    except (InputError, DamagedError):
        return False
