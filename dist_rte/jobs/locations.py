"""Choose and check a job's output folder, and check that every machine sees the same files."""

import os
import secrets
import socket
import uuid
from datetime import datetime
from functools import partial
from pathlib import Path

from dist_rte.cluster.interface import Cluster
from dist_rte.cluster.selection import in_ray_job
from dist_rte.data.given import Source
from dist_rte.data.prepare import check_source
from dist_rte.errors import InputError
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location, with_home

PathLike = str | os.PathLike[str]


def output_location(out: PathLike, patience_seconds: float = 60) -> Location:
    """Return the location of an output folder, or raise an InputError if output could not be kept there."""
    location, text = Location.of(out, patience_seconds), os.fspath(out)
    if not text:
        raise InputError("--out is empty")
    if in_ray_job() and location.is_local and not with_home(text.removeprefix("file://")).is_absolute():
        raise InputError(
            f"--out {text} is relative, and a Ray job's working directory is temporary: "
            "give an absolute path or a URL"
        )
    if location.exists() and location.details()["type"] != "directory":
        raise InputError(f"--out {location} is a file, and must be a folder")
    if location.is_local and (file := next(filter(Path.is_file, Path(location.path).parents), None)):
        raise InputError(f"--out {location} cannot be made, because {file} is a file")
    return location


def new_run_path() -> Path:
    """Return a new folder name under runs/. A Ray job's own folder is temporary, so it uses ~/dist-rte."""
    runs = Path.home() / "dist-rte" / "runs" if in_ray_job() else Path("runs")
    return runs / f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


_ADVICE = "use storage that all machines share, such as an s3:// URL"


def require_shared_access(
    cluster: Cluster, out: Location, source: Source | None, reading: ReadingSettings
) -> None:
    """Raise an InputError unless every machine of the cluster sees the driver's output folder and data.

    The driver writes a small probe file into `out`, and each machine looks for it.
    """
    if not cluster.is_remote:
        return
    probe = out / f".probe-{uuid.uuid4().hex}"
    probe.write(b"probe", durable=False)
    try:
        files = source if isinstance(source, Location) else None  # Data in memory is copied to `out`.
        cluster.on_each_machine(partial(require_visible, probe, files, reading))
    finally:
        probe.remove()


def require_visible(
    probe: Location, source: Location | None = None, reading: ReadingSettings | None = None
) -> None:
    """Raise an InputError unless this machine sees `probe`, which the driver sees, and can read `source`."""
    if not probe.exists():
        raise InputError(
            f"machine {socket.gethostname()} does not see {probe}, which the driver sees: {_ADVICE}"
        )
    try:
        if source:
            check_source(source, reading)
    except InputError as error:
        raise InputError(f"on machine {socket.gethostname()}, {error}: {_ADVICE}") from None
