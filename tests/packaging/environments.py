"""New environments outside the checkout, which hold the package and only what it declares."""

import os
import shutil
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from harness import processes
from harness.processes import CHECKOUT

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]

_MOUNTS_OF_ITS_OWN = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
_READ_ONLY = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && ! test -w "$0" && exec "$@"'


def run(*command, **how):
    """Without the variables by which Python or git could find the checkout."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))
    }
    return processes.run(*command, environment=environment, **how)


def pip(*arguments, python=sys.executable):
    return run(sys.executable, "-m", "pip", "--python", python, *arguments)


def commit_working_tree(folder):
    """A repository of what the next commit would hold. A build in the checkout would reuse stale files."""
    git = "git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"
    add = ["--work-tree", CHECKOUT, "add", "--all"]
    steps = ["init"], add, ["commit", "--message=test"], ["reset", "--hard"]
    for arguments in steps:
        run(*git, *arguments, cwd=folder)
    return folder


class Environment:
    """pip installs the dependencies from the folder DIST_RTE_WHEELS. Without it, they are links to ours."""

    def __init__(self, folder, package):
        self.folder, self.python = folder, folder / "bin" / "python"
        self.packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
        venv.create(folder, symlinks=True)
        if wheels := os.environ.get("DIST_RTE_WHEELS"):
            options = ["--find-links", wheels, "--no-compile"]
        else:
            options = ["--no-build-isolation"]
            for entry in {
                entry for name in _with_theirs(PROJECT["dependencies"]) for entry in _entries(name)
            }:
                (self.packages / entry.name).symlink_to(entry)
        pip("install", "--no-index", *options, package, python=self.python)
        # This also compiles the few modules that are used, which is far quicker than compiling all of torch.
        program = "import dist_rte.api.reporting, dist_rte.cluster.private; print(dist_rte.__file__)"
        assert run(self.python, "-c", program, cwd=folder).stdout.startswith(str(self.packages))

    def dist_rte(self, *arguments, cwd, check=True):
        """The installed command, in a mount namespace where not even root can write to the environment."""
        if not shutil.which("unshare") or run(*_MOUNTS_OF_ITS_OWN, "true", check=False).returncode:
            pytest.skip("needs `unshare --mount`, to make the environment read-only")
        read_only = *_MOUNTS_OF_ITS_OWN, "bash", "-c", _READ_ONLY, self.folder
        return run(*read_only, self.folder / "bin" / "dist-rte", *arguments, cwd=cwd, check=check)


def _with_theirs(requirements):
    """The names of these distributions, and of all that they require."""
    waiting, seen = [(Requirement(text), "") for text in requirements], set()
    while waiting:
        requirement, asked_by = waiting.pop()
        if requirement.marker is None or requirement.marker.evaluate({"extra": asked_by}):
            name = canonicalize_name(requirement.name)
            for extra in {"", *requirement.extras}:
                if (name, extra) not in seen:
                    seen.add((name, extra))
                    waiting += [(Requirement(text), extra) for text in metadata.requires(name) or []]
    return {name for name, _ in seen}


def _entries(name):
    """What a distribution has at the top of site-packages."""
    distribution = metadata.distribution(name)
    tops = {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}
    return [Path(distribution.locate_file(top)) for top in tops]
