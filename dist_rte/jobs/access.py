"""Make sure that all machines mean the same thing by a path."""

import socket
import uuid
from functools import partial

from dist_rte.cluster.interface import Cluster
from dist_rte.data.given import Source
from dist_rte.data.prepare import check_source
from dist_rte.errors import InputError
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location

_ADVICE = "use storage that all machines share, such as an s3:// URL"


def prove_access(cluster: Cluster, out: Location, source: Source | None, reading: ReadingSettings) -> None:
    if not cluster.is_remote:
        return
    token = out / f".probe-{uuid.uuid4().hex}"
    token.write(b"probe", durable=False)
    try:
        files = source if isinstance(source, Location) else None  # the driver copies other data to `out`
        cluster.on_each_machine(partial(require_visible, token, files, reading))
    finally:
        token.remove()


def require_visible(
    token: Location, source: Location | None = None, reading: ReadingSettings | None = None
) -> None:
    """`token` is a file or folder that the driver sees."""
    if not token.exists():
        raise InputError(
            f"machine {socket.gethostname()} does not see {token}, which the driver sees: {_ADVICE}"
        )
    try:
        if source:
            check_source(source, reading)
    except InputError as error:
        raise InputError(f"on machine {socket.gethostname()}, {error}: {_ADVICE}") from None
