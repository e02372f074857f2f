"""Helpers for Ray: connecting, remote calls that raise our own errors, and reserving CPUs and GPUs."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from typing import Any

import ray
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.exceptions import RayError, RayTaskError
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group

from dist_rte.errors import DistRteError, InputError, TransientError
from dist_rte.settings import ResourceSettings
from dist_rte.training.events import DriverChannel

# A new process must first import torch, perhaps from a cold disk.
LEAST_SECONDS_TO_START = 60


@contextmanager
def connected(**options: Any) -> Iterator[None]:
    """Call `ray.init`, but keep our SIGTERM handler, and keep Ray's messages off stdout."""
    handler = signal.getsignal(signal.SIGTERM)
    with redirect_stdout(sys.stderr):
        try:
            ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, handler)
            yield
        finally:
            ray.shutdown(wait_for_processes=True)


def reporting_errors(action: Callable[[], Any]) -> Any:
    """Run an action in a Ray process, and return its result or the expected error that it raised.

    The error is returned because Ray would wrap a raised one in a traceback. The driver raises it again.
    """
    try:
        return action()
    except (DistRteError, FileNotFoundError) as error:
        return error


def outcome(call: Any) -> Any:
    """Wait for a remote call, and return its result or raise the error that it returned.

    If the process that ran it was lost, raise a TransientError, so that the job is retried.
    """
    try:
        result = ray.get(call)
    except RayTaskError:
        raise  # a bug, which needs its traceback
    except RayError as error:
        raise TransientError(f"lost a worker: {str(error).splitlines()[0]}") from None
    if isinstance(result, Exception):
        raise result
    return result


_SECONDS_FOR_A_FIT = 2
# A node that a cloud cannot provide may count as starting for ever.
_MOST_SECONDS_FOR_NODES_TO_START = 900


def needs_of(settings: ResourceSettings) -> dict[str, float]:
    """Return the Ray resources that one worker needs."""
    return {"CPU": settings.threads or 1} | ({"GPU": 1} if settings.device == "cuda" else {})


def in_words(needs: dict[str, float]) -> str:
    """Return Ray resources as text for a message, such as "2 CPU and 1 GPU"."""
    return " and ".join(f"{amount:g} {name}" for name, amount in needs.items())


def working_nodes() -> list[dict[str, Any]]:
    """Return Ray's descriptions of the live nodes that have CPUs, and so can be given work."""
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def capacity(settings: ResourceSettings) -> int:
    """Return how many workers with these settings' threads and device fit on the cluster's nodes."""
    return len(_places(settings))


def _places(settings: ResourceSettings) -> list[str]:
    """Return a node's id for each worker that fits on the cluster. Every node comes once before any twice."""
    needs = needs_of(settings)
    places = (
        (turn, node["NodeID"])
        for node in working_nodes()
        for turn in range(int(min(node["Resources"].get(name, 0) // needs[name] for name in needs)))
    )
    return [node for _, node in sorted(places)]


def ask_for_room(settings: ResourceSettings, wanted: int) -> bool:
    """Ask an autoscaler for nodes for all the workers, and return whether `wanted` of them now fit."""
    with _demanding(needs_of(settings), max(wanted, settings.workers or settings.min_workers or 1)):
        return _comes_true(lambda: capacity(settings) >= wanted, settings.stall_seconds)


def ask_for_a_cpu(seconds: float) -> bool:
    """Return whether a CPU is free or becomes so, perhaps on a node that an autoscaler adds for it."""
    if ray.available_resources().get("CPU"):
        return True
    with _demanding({"CPU": 1}, 1) as (demand,):
        return _comes_true(partial(demand.wait, 1), seconds)


@contextmanager
def _demanding(needs: dict[str, float], count: int) -> Iterator[list[PlacementGroup]]:
    """Yield `count` separate demands for resources, so that an autoscaler that cannot meet all meets some.

    Ray's `request_resources` would replace other jobs' requests, and outlive this job.
    """
    demands = [placement_group([needs]) for _ in range(count)]
    try:
        yield demands
    finally:
        for demand in demands:
            remove_placement_group(demand)


def _comes_true(condition: Callable[[], bool], seconds: float) -> bool:
    """Return whether a condition holds within `seconds`, not counting the time in which nodes are starting.

    The condition must wait a second at most, because signals are not handled during Ray's waits.
    """
    began = starting_at = time.monotonic()
    while not condition():
        now = time.monotonic()
        if now - began < _MOST_SECONDS_FOR_NODES_TO_START and _nodes_are_starting():
            starting_at = now
        elif now - starting_at > seconds:
            return False
        time.sleep(0.2)
    return True


def _nodes_are_starting() -> bool:
    """Return whether Ray's autoscaler has nodes on their way. Only its version 2, the default, tells."""
    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    return bool(status.pending_launches or status.pending_nodes)


@contextmanager
def reserved(settings: ResourceSettings, channel: DriverChannel, is_spread: bool) -> Iterator[PlacementGroup]:
    """Yield a Ray placement group with one bundle of CPUs and GPUs for each worker.

    It asks an autoscaler for any nodes that are missing, and waits `stall_seconds` for busy ones. It
    then accepts as few as `min_workers`, or raises an InputError that says what is missing.

    The bundles are packed on few nodes, which saves traffic, or else spread evenly over all of them.
    """
    wanted, needs = settings.workers or 1, needs_of(settings)
    if capacity(settings) < wanted:
        channel.log(f"Asking for more nodes: {_shortage(settings)}")
        ask_for_room(settings, wanted)
    for count in range(wanted, (settings.min_workers or wanted) - 1, -1):
        if count > capacity(settings):
            continue
        # Ray's own SPREAD would pass over a node that is still busy for a moment, so the nodes are named.
        nodes = [{"ray.io/node-id": node} for node in _places(settings)[:count]] if is_spread else []
        group = placement_group([needs] * count, bundle_label_selector=nodes if len(nodes) == count else None)
        try:
            seconds = settings.stall_seconds if count == wanted else _SECONDS_FOR_A_FIT
            if _comes_true(partial(group.wait, 1), seconds):
                if count < wanted:
                    channel.log(f"Going on with {count} of {wanted} workers")
                yield group
                return
        finally:
            remove_placement_group(group)
    raise InputError(
        f"the cluster is too small: {_shortage(settings)}. Add nodes, or lower --workers or --threads"
    )


def _shortage(settings: ResourceSettings) -> str:
    """Return a sentence that compares what the workers need with what the cluster has."""
    needs, total, free = needs_of(settings), ray.cluster_resources(), ray.available_resources()
    each = in_words(needs)
    has = " and ".join(f"{total.get(name, 0):g} {name} ({free.get(name, 0):g} free)" for name in needs)
    return (
        f"{settings.workers} workers need {each} each, and it has {has}, which can hold {capacity(settings)}"
    )
