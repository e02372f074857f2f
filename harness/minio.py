"""A real MinIO server, which listens on loopback and calls nowhere."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock

from harness.processes import find_program, free_port

BUCKET = "dist-rte"

_USER, _PASSWORD = "test-user", "test-password"
_STARTUP_SECONDS = 60


def client_variables(address: str) -> dict[str, str]:
    """Return the environment variables that send s3:// requests to our MinIO at a host and port."""
    return {
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_ENDPOINT_URL_S3": f"http://{address}",
        "AWS_ACCESS_KEY_ID": _USER,
        "AWS_SECRET_ACCESS_KEY": _PASSWORD,
        "AWS_SESSION_TOKEN": "",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def server_command(address: str, objects: Path) -> list[str]:
    """Return the command that serves the buckets in the folder `objects` at a host and port."""
    program = find_program("minio") or sys.exit("MinIO is not installed: run `make setup`")
    settings = {
        "HOME": objects.parent,
        "MINIO_ROOT_USER": _USER,
        "MINIO_ROOT_PASSWORD": _PASSWORD,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    variables = (f"{name}={value}" for name, value in settings.items())
    return ["env", "-i", *variables, program, "server", "--quiet", "--address", address, str(objects)]


class MinioServer:
    """Serves `folder`, which holds `BUCKET`. After a stop it starts again with the same port and objects."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.address = folder, f"127.0.0.1:{free_port()}"
        self.environment = client_variables(self.address)

    def start(self) -> None:
        """Start the server, and wait until it reports that it is healthy."""
        (self.folder / "objects" / BUCKET).mkdir(parents=True, exist_ok=True)
        command = server_command(self.address, self.folder / "objects")
        log = self.folder / "minio.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + _STARTUP_SECONDS
        while not self._is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"MinIO did not start:\n{log.read_text()}")
            time.sleep(0.05)

    def stop(self) -> None:
        """Kill the server, as a crash would. That works even if it is frozen."""
        self.process.kill()
        self.process.wait()

    def _is_ready(self) -> bool:
        with suppress(OSError), closing(HTTPConnection(self.address, timeout=5)) as connection:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        return False


@contextmanager
def running_minio(folder: Path) -> Iterator[MinioServer]:
    """Yield a running MinIO server, which this process and its children reach through the AWS variables."""
    server = MinioServer(folder)
    server.start()
    try:
        with mock.patch.dict(os.environ, server.environment):
            yield server
    finally:
        server.stop()
