"""Find, run, watch and end programs."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import platformdirs
import psutil

CHECKOUT = Path(__file__).parents[1]

Outcome = TypeVar("Outcome")


def find_program(name: str) -> str | None:
    """Return a program's path. What `make setup` installed comes before PATH."""
    installed = os.pathsep.join(str(CHECKOUT / folder / "bin") for folder in (".tools", ".venv"))
    return shutil.which(name, path=installed) or shutil.which(name)


def free_port() -> int:
    """Return a loopback TCP port that was free a moment ago."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def user_environment(home: Path) -> dict[str, str]:
    """Return the environment of a new user, who has no Ray settings or credentials.

    It still has this Python on its PATH, and shares the cache of compiled kernels.
    """
    dropped = ("RAY_", "GLOO_", "AWS_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return inherited | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "HOME": str(home),
        "XDG_CACHE_HOME": str(platformdirs.user_cache_path()),
        "VIRTUAL_ENV": sys.prefix,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }


def run(
    *command: object, environment: Mapping[str, str] | None = None, cwd: Path = CHECKOUT, check: bool = True
) -> subprocess.CompletedProcess[str]:
    """Run a command and return it with its output. With `check`, fail and show the output if it fails."""
    finished = subprocess.run(
        [str(word) for word in command], env=environment, cwd=cwd, capture_output=True, text=True
    )
    assert not check or finished.returncode == 0, finished.stdout + finished.stderr
    return finished


@contextmanager
def background(
    *command: object, log: Path, environment: Mapping[str, str] | None = None
) -> Iterator[psutil.Popen]:
    """Run a command, and afterwards end it and whatever it started."""
    with log.open("w") as output:
        process = psutil.Popen(
            [str(word) for word in command], env=environment, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        yield process
    finally:
        kill_with_descendants(process)


def wait_until(condition: Callable[[], Outcome | None], what: str, seconds: float = 240) -> Outcome:
    """Poll `condition` and return its first true value. After `seconds`, fail with a message about `what`."""
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return outcome


def is_gone(process: psutil.Process) -> bool:
    """Return whether a process has ended, even if its parent has not collected it yet."""
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def kill_all(processes: Iterable[psutil.Process]) -> None:
    """Kill each process, skipping any that has already ended, perhaps because an earlier one was killed."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def kill_with_descendants(process: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        kill_all([process, *process.children(recursive=True)])
    process.wait()
