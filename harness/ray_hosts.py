"""A Ray cluster and a MinIO server on separate hosts, to which jobs are submitted as a user does."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.hosts import Host, Network, network
from harness.minio import BUCKET, client_variables, server_command
from harness.processes import wait_until

_STORE = "10.0.0.1:9000"
_OBJECT_STORE_BYTES = 80 << 20
_STORE_IS_READY = f"import urllib.request; urllib.request.urlopen('http://{_STORE}/minio/health/cluster')"


@dataclass(frozen=True)
class RayHosts:
    """A head without CPUs, workers with one each, and a store, on which the user also works."""

    network: Network
    store: Host
    head: Host
    workers: list[Host]

    def submission(self, *flags: object) -> tuple[object, ...]:
        """Return the command that submits the checkout as a training job with these flags, and follows it."""
        address = f"RAY_ADDRESS=http://{self.head.address}:8265"
        return "env", address, "PYTHONUNBUFFERED=1", "launch/submit.sh", *flags

    def submit(self, *flags: object) -> Path:
        """Submit a training job, and return the file that receives its log."""
        return self.network.start(self.store, *self.submission(*flags))


@contextmanager
def ray_hosts(workers: int) -> Iterator[RayHosts]:
    """Yield a running cluster. Its hosts reach the bucket `BUCKET` through the AWS variables."""
    with network(client_variables(_STORE)) as net:
        store, head = net.add_host("store"), net.add_host("head")
        store.run("mkdir", "-p", net.home / "objects" / BUCKET)
        net.start(store, *server_command(_STORE, net.home / "objects"))
        options = "--num-cpus=0", f"--object-store-memory={_OBJECT_STORE_BYTES}"
        addresses = f"--node-ip-address={head.address}", f"--dashboard-host={head.address}"
        head.run(
            "sh",
            "-c",
            '"$@" >~/ray.log 2>&1 || ! cat ~/ray.log',
            "sh",
            "ray",
            "start",
            "--head",
            *options,
            *addresses,
        )
        hosts = [net.add_host(f"worker-{number}") for number in range(workers)]
        join = sys.executable, "-m", "harness.join_ray", f"{head.address}:6379"
        logs = [net.start(host, *join, host.address, _OBJECT_STORE_BYTES) for host in hosts]
        wait_until(lambda: all("joined" in log.read_text() for log in logs), "the workers to join")
        wait_until(
            lambda: not store.run(sys.executable, "-c", _STORE_IS_READY, check=False).returncode, "MinIO"
        )
        yield RayHosts(net, store, head, hosts)
