"""Emulators of Azure Blob Storage and Google Cloud Storage, which listen on loopback and call nowhere."""

import base64
import os
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import fsspec

from harness.minio import BUCKET
from harness.processes import background, find_program, free_port, wait_until

_AZURE_ACCOUNT, _AZURE_KEY = "testaccount", base64.b64encode(b"test-key").decode()


@contextmanager
def running_azurite(folder: Path) -> Iterator[None]:
    """Run Microsoft's Azurite, with the container `BUCKET`, for the az:// URLs of us and our children."""
    port = free_port()
    program = find_program("azurite-blob") or sys.exit("Azurite is not installed: run `make setup`")
    options = "--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"
    command = program, "--blobHost", "127.0.0.1", "--blobPort", port, *options
    connection = (
        f"AccountName={_AZURE_ACCOUNT};AccountKey={_AZURE_KEY};"
        f"BlobEndpoint=http://127.0.0.1:{port}/{_AZURE_ACCOUNT}"
    )
    with (
        _serving(command, port, folder, {"AZURITE_ACCOUNTS": f"{_AZURE_ACCOUNT}:{_AZURE_KEY}"}),
        _clients_set_up("az", AZURE_STORAGE_CONNECTION_STRING=connection),
    ):
        fsspec.filesystem("az").mkdir(BUCKET)
        yield


@contextmanager
def running_gcs_emulator(folder: Path) -> Iterator[None]:
    """Run gcp-storage-emulator, with the bucket `BUCKET`, for the gs:// URLs of us and our children."""
    port = free_port()
    options = "--default-bucket", BUCKET, "--no-store-on-disk", "--quiet"
    command = sys.executable, "-m", "gcp_storage_emulator", "start", "--host", "127.0.0.1", "--port", port
    with _serving((*command, *options), port, folder, {}), gcs_at(f"http://127.0.0.1:{port}"):
        yield


@contextmanager
def gcs_at(endpoint: str) -> Iterator[None]:
    """Send gs:// requests to a local server, anonymously, so that gcsfs asks no metadata service."""
    variables = {"STORAGE_EMULATOR_HOST": endpoint, "FSSPEC_GS_TOKEN": "anon", "NO_GCE_CHECK": "true"}
    # fsspec reads its own variables only when it is imported.
    with mock.patch.dict(fsspec.config.conf, gs={"token": "anon"}), _clients_set_up("gs", **variables):
        yield


@contextmanager
def _clients_set_up(protocol: str, **variables: str) -> Iterator[None]:
    """Set environment variables, and drop the cached clients that were made with other values."""
    forget_clients = fsspec.get_filesystem_class(protocol).clear_instance_cache
    with mock.patch.dict(os.environ, variables):
        forget_clients()
        try:
            yield
        finally:
            forget_clients()


@contextmanager
def _serving(
    command: tuple[object, ...], port: int, folder: Path, variables: Mapping[str, str]
) -> Iterator[None]:
    """Run a server within this context, which is entered once the server accepts connections on `port`."""
    log = folder / "server.log"
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), **variables}
    with background(*command, log=log, environment=environment) as process:

        def is_listening() -> bool:
            assert process.poll() is None, log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(is_listening, f"{command[0]} to start")
        yield
