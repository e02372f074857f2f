"""Fit twice on a private cluster, and print what was seen. Run it in a new network namespace."""

import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import ray  # noqa: F401  A user's program may have imported it first.

import dist_rte
from dist_rte.cluster.selection import open_cluster
from dist_rte.jobs.training import train
from dist_rte.settings import Settings
from dist_rte.training.events import DriverChannel, TrainingBegan
from harness.processes import is_gone
from tests.checkpoint.runs import TINY, once, write_graph


def add_a_way_out():
    """Both ends of the cable are here. The gateway's address is fixed, so that only real packets count."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this must not touch a real network"
    for command in (
        "link set lo up",
        "link add outward type veth peer name nowhere",
        "link set outward addrgenmode none",
        "link set nowhere addrgenmode none",
        "address add 192.0.2.1/24 dev outward",
        "link set outward up",
        "link set nowhere up",
        "neighbour add 192.0.2.2 lladdr 02:00:00:00:00:02 dev outward",
        "route add default via 192.0.2.2",
    ):
        subprocess.run(["ip", *command.split()], check=True)


def packets_sent():
    return psutil.net_io_counters(pernic=True)["outward"].packets_sent


def listening_on():
    return sorted({each.laddr.ip for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN})


def main(home):
    add_a_way_out()
    data, settings, seen = write_graph(home), TINY | {"workers": 2}, {}
    with open_cluster(Settings(**settings)) as cluster:
        watch = once(TrainingBegan, lambda: seen.update(listening_on=listening_on()))
        train(data, home / "long", settings | {"epochs": 30}, watch, cluster)
        channel = DriverChannel(print, threading.Event())
        seen |= cluster.run(lambda *_: {"workers_home": str(Path.home())}, int, Settings(**settings), channel)
    before = dict(os.environ)
    for epochs in (2, 4):
        dist_rte.fit(data, home / "run", **settings | {"epochs": epochs})
    seen["changed_variables"] = sorted({name for name, _ in before.items() ^ os.environ.items()})
    seen["children"] = [
        each.name() for each in psutil.Process().children(recursive=True) if not is_gone(each)
    ]
    seen["packets_sent"] = packets_sent()
    with socket.socket(type=socket.SOCK_DGRAM) as control:
        control.sendto(b"control", ("192.0.2.2", 9))
    print(json.dumps(seen | {"packets_sent_by_a_control": packets_sent() - seen["packets_sent"]}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
