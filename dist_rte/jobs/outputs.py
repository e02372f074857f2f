"""Where output may go."""

import os
import secrets
from datetime import datetime
from pathlib import Path

from dist_rte.cluster.selection import in_ray_job
from dist_rte.errors import InputError
from dist_rte.storage import Location, with_home

PathLike = str | os.PathLike[str]


def output_location(out: PathLike, patience_seconds: float = 60) -> Location:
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
    runs = Path.home() / "dist-rte" / "runs" if in_ray_job() else Path("runs")
    return runs / f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
