"""The kinds of fault. Each is injected into a running job, and returns the seconds until it saves again."""

import time
from collections.abc import Callable
from random import Random

from harness.faults.trial import FaultTrial
from harness.processes import is_gone, kill_all, wait_until

Fault = Callable[[FaultTrial, Random], float]


def kill_worker(trial: FaultTrial, random: Random) -> float:
    return _recovery(trial, random.choice(trial.workers).kill)


def freeze_worker(trial: FaultTrial, random: Random) -> float:
    victim = random.choice(trial.workers)
    seconds = _recovery(trial, victim.suspend)
    wait_until(lambda: is_gone(victim), "the frozen worker to be ended")
    return seconds


def kill_driver(trial: FaultTrial, random: Random) -> float:
    return _recovery(trial, trial.restart_driver)


def remove_node(trial: FaultTrial, random: Random) -> float:
    cluster = trial.stage.cluster
    victim, size = random.choice(trial.nodes), len(cluster.nodes)
    return _recovery(trial, lambda: cluster.remove(victim), repair=lambda: cluster.resize(size))


def damage_shard(trial: FaultTrial, random: Random) -> float:
    """Delete, corrupt or truncate a file of the newest checkpoint, and kill the workers to have it read."""
    for worker in trial.workers:
        worker.suspend()
    name = trial.newest_whole_checkpoint()
    file = trial.run.checkpoints / name / random.choice(trial.run.checkpoint(name).shards).name
    content = bytearray(file.read())
    content[random.randrange(len(content))] ^= 1
    random.choice([file.remove, lambda: file.write(content), lambda: file.write(content[:-1])])()
    trial.damaged.add(name)
    return _recovery(trial, lambda: kill_all(trial.workers))


def stop_store(trial: FaultTrial, random: Random) -> float:
    """Stop MinIO for a random time, which may exceed `stall_seconds`. Recovery is timed from its restart."""
    minio = trial.stage.minio
    minio.stop()
    time.sleep(random.uniform(0, 1.5 * trial.stage.settings["stall_seconds"]))
    trial.driver.skip_what_was_said()
    minio.start()
    started = time.monotonic()
    trial.wait_until_saved()
    return time.monotonic() - started


def _recovery(
    trial: FaultTrial, strike: Callable[[], object], repair: Callable[[], object] = lambda: None
) -> float:
    """Call `strike` and then `repair`, and return the seconds until the job has resumed and saved again."""
    started = time.monotonic()
    strike()
    committed = trial.newest_whole_checkpoint()
    repair()
    trial.wait_until_resumed(committed)
    return time.monotonic() - started


ON_DISK: dict[str, Fault] = {
    "worker killed": kill_worker,
    "driver killed": kill_driver,
    "node removed": remove_node,
    "worker frozen": freeze_worker,
    "shard damaged": damage_shard,
}
ON_MINIO = ON_DISK | {"store stopped": stop_store}
