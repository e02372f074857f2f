import json
import os
import platform
import sys
from types import SimpleNamespace

import psutil
import pytest

import dist_rte
from dist_rte import system
from dist_rte.errors import InputError
from harness.processes import run

QUOTAS_OF_ONE_CORE = {
    "cgroup-v1": "mkdir cpu && echo 50000 >cpu/cpu.cfs_quota_us && echo 100000 >cpu/cpu.cfs_period_us",
    "cgroup-v2": "echo 100000 100000 >cpu.max",
}
COUNT_THREADS = """
import pyarrow, torch
from dist_rte.executor import LocalExecutor
print([LocalExecutor().slots, pyarrow.cpu_count(), torch.get_num_threads()])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("quota", "start"),
    [
        ("cgroup-v1", "from dist_rte.cli import main; main(['--version'])"),
        ("cgroup-v2", "import pyarrow, torch; from dist_rte import inspect"),
    ],
)
def test_threads_keep_to_the_cpu_quota_of_a_container(quota, start):
    """In its own mount namespace, the process sees the cgroup files that a container would."""
    script = (
        f'mount -t tmpfs none /sys/fs/cgroup && (cd /sys/fs/cgroup && {QUOTAS_OF_ONE_CORE[quota]}) && "$@"'
    )
    in_container = "unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"
    if os.cpu_count() == 1 or sys.platform != "linux" or run(*in_container, "true", check=False).returncode:
        pytest.skip("needs several cores and a mount namespace")
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    finished = run(*in_container, sys.executable, "-c", start + COUNT_THREADS, environment=environment)
    assert json.loads(finished.stdout.splitlines()[-1]) == [1, 1, 1]


def test_windows_is_refused_with_advice(command, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    command("train").assert_refused("Windows is not supported")
    with pytest.raises(InputError, match="WSL 2"):
        dist_rte.load("run")


@pytest.mark.parametrize(
    ("own", "files", "allowed"),
    [
        ("0::/", {"memory.max": 700, "memory.swap.max": 0}, 700),
        ("0::/", {"memory.max": 700, "memory.swap.max": "max"}, 750),
        ("0::/pod/job", {"pod/memory.max": 600, "pod/job/memory.max": "max", "other/memory.max": 1}, 650),
        ("4:memory:/hidden/id\n1:cpu:/", {"memory/memory.limit_in_bytes": 500}, 550),
        (
            "4:memory:/job",
            {"memory/job/memory.limit_in_bytes": 500, "memory/job/memory.memsw.limit_in_bytes": 510},
            510,
        ),
        ("0::/", {"memory.max": "max"}, None),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 9223372036854771712}, None),
    ],
)
def test_the_memory_limit_is_the_lowest_of_the_machine_and_the_cgroups(
    tmp_path, monkeypatch, own, files, allowed
):
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(system, "_CGROUPS", tmp_path)
    monkeypatch.setattr(system, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(total=50))
    limit = system.memory_limit()
    assert limit.bytes == (allowed or psutil.virtual_memory().total + 50)
    assert limit.holder.startswith("the container" if allowed else "the machine")
