"""Separate hosts on this machine: Linux namespaces that a bridge joins to each other, and to nothing else."""

import secrets
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from harness.processes import CHECKOUT, background, run, user_environment

_NEW_SWITCH = "unshare", "--map-root-user", "--net"
_NEW_HOST = "unshare", "--net", "--uts", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"
# The first process of a namespace. It collects orphans, and ends with its input, even if we are killed.
_UNTIL_INPUT_CLOSES = "bash", "-c", "echo ready; cat; true"
_RAY_CALLS_NOWHERE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    # Otherwise Ray looks for its address by the route to a public server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def can_make_hosts() -> bool:
    """Return whether this system has the programs, and lets us make namespaces, bridges and links."""
    script = (
        "ip link add name switch type bridge && ip link add name one type veth peer name other && "
        f"tc qdisc add dev one root tbf rate 1mbit burst 9000 latency 1s && {' '.join(_NEW_HOST)} nsenter -V"
    )
    return run("sh", "-c", f'{" ".join(_NEW_SWITCH)} sh -c "$0"', script, check=False).returncode == 0


@dataclass(frozen=True)
class Host:
    """A host with its own name, address, processes, home and temporary folders.

    Its home has the same path as every other host's, but other content. It reads the installed programs and
    the checkout from this machine, and shares the cache of compiled kernels.
    """

    name: str
    address: str
    environment: dict[str, str]
    pid: int  # of its first process, as this machine sees it

    def command(self, *words: object) -> tuple[object, ...]:
        """Return the command that runs these words on the host, in the checkout."""
        return *_entering(self.pid, "--net", "--uts", "--mount", "--pid"), "env", "-C", CHECKOUT, *words

    def run(self, *words: object, **options: Any) -> subprocess.CompletedProcess[str]:
        """Run a command on the host, and return it when it has ended."""
        return run(*self.command(*words), environment=self.environment, **options)


class Network:
    """A switch, the hosts that are plugged into it, and the faults of their links."""

    def __init__(self, resources: ExitStack, environment: Mapping[str, str]) -> None:
        self._resources, self.hosts = resources, list[Host]()
        # Ray's sockets go in the home folder, and pytest's paths are too long for a socket.
        self.home, self.logs = (
            Path(resources.enter_context(tempfile.TemporaryDirectory())) for _ in range(2)
        )
        self._environment = {
            **user_environment(self.home),
            **_RAY_CALLS_NOWHERE,
            **{"TMPDIR": str(self.home), "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)},
            **environment,
        }
        self._switch = _entering(self._hold(*_NEW_SWITCH).pid, "--net")
        self._on_switch("ip link add name switch up type bridge")

    def add_host(self, name: str) -> Host:
        """Return a new host. The first has the address 10.0.0.1, the next 10.0.0.2, and so on."""
        (first,) = self._hold(*self._switch, *_NEW_HOST).children()
        host = Host(name, f"10.0.0.{len(self.hosts) + 1}", self._environment, first.pid)
        self.hosts.append(host)
        self._on_switch(
            f"ip link add name to-{name} up master switch type veth peer name eth0 netns {host.pid}"
        )
        steps = (
            f"hostname {name}",
            f"ip address add {host.address}/24 dev eth0",
            "ip link set eth0 up",
            "ip link set lo up",
            "mount -t tmpfs none ~",
            "mount -t tmpfs none /dev/shm",
            f"printf '127.0.0.1 localhost\\n{host.address} {name}\\n' >~/hosts",
            "mount --bind ~/hosts /etc/hosts",
            "echo nameserver 127.0.0.1 >~/resolv.conf",
            "mount --bind ~/resolv.conf /etc/resolv.conf",
            # This file stops Ray from probing cloud metadata services.
            "echo {} >~/ray_bootstrap_config.yaml",
        )
        host.run("sh", "-c", " && ".join(steps))
        return host

    def start(self, host: Host, *words: object) -> Path:
        """Start a command on a host, for as long as the network lasts, and return the file of its output."""
        log = self.logs / f"{host.name}-{secrets.token_hex(4)}.log"
        self._resources.enter_context(
            background(*host.command(*words), log=log, environment=host.environment)
        )
        return log

    def cut(self, host: Host) -> None:
        """Drop all packets to and from a host, without telling either side."""
        self._on_switch(f"ip link set to-{host.name} nomaster")

    def cut_between(self, *hosts: Host) -> None:
        """Drop the packets between these hosts. Each still reaches all the others."""
        for host in hosts:
            self._on_switch(f"bridge link set dev to-{host.name} isolated on")

    def limit(self, host: Host, bits_per_second: int) -> None:
        """Limit the rate at which a host sends."""
        bucket = "tbf", "rate", bits_per_second, "burst", "32kb", "latency", "100ms"
        host.run("tc", "qdisc", "replace", "dev", "eth0", "root", *bucket)

    def mend(self) -> None:
        """Undo all cuts and limits."""
        for host in self.hosts:
            self._on_switch(f"ip link set to-{host.name} master switch")
            self._on_switch(f"bridge link set dev to-{host.name} isolated off")
            host.run("tc", "qdisc", "replace", "dev", "eth0", "root", "pfifo")

    def _on_switch(self, command: str) -> None:
        run(*self._switch, *command.split())

    def _hold(self, *command: object) -> psutil.Popen:
        """Run a command that makes namespaces, and keep them for as long as the network lasts."""
        pipe, words = subprocess.PIPE, [*map(str, command), *_UNTIL_INPUT_CLOSES]
        process = self._resources.enter_context(psutil.Popen(words, stdin=pipe, stdout=pipe))
        assert process.stdout.readline() == b"ready\n", f"cannot run {words}"
        return process


@contextmanager
def network(environment: Mapping[str, str] | None = None) -> Iterator[Network]:
    """Yield a network without hosts, whose commands get these variables. Afterwards, all on it ends."""
    with ExitStack() as resources:
        yield Network(resources, environment or {})


def _entering(pid: int, *namespaces: str) -> tuple[object, ...]:
    return "nsenter", "--target", pid, "--user", "--preserve-credentials", *namespaces
