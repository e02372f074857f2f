"""Virtual environments for the peers, which do not all run on our versions of their dependencies."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import platformdirs


@dataclass(frozen=True, kw_only=True)
class Peer:
    """A system that we compare with, and how to install it in a virtual environment."""

    name: str
    folder_name: str
    find_interpreter: Callable[[], str]
    dependencies: tuple[str, ...]
    packages: tuple[str, ...]
    """Installed without the dependencies that they declare, which are unbounded or unused."""

    @property
    def folder(self) -> Path:
        root = os.environ.get("PEERS") or platformdirs.user_cache_path("dist-rte") / "peers"
        return Path(root).absolute() / self.folder_name

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    def install(self) -> None:
        if not self.python.exists():
            subprocess.run([self.find_interpreter(), "-m", "venv", self.folder], check=True)
        pip_install = [self.python, "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip_install, *self.dependencies], check=True)
        if self.packages:
            subprocess.run([*pip_install, "--no-deps", *self.packages], check=True)


def _find_python37() -> str:
    pyenv_root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    # pyenv's own copy comes before PATH, where its shim fails unless 3.7 is the selected version.
    from_pyenv = max(pyenv_root.glob("versions/3.7*/bin/python"), default=None)
    found = os.environ.get("PYTHON37") or from_pyenv or shutil.which("python3.7")
    if found is None:
        sys.exit("DGL-KE needs Python 3.7: install it, and set PYTHON37 to its path")
    return str(found)


DGLKE = Peer(
    name="DGL-KE",
    folder_name="vdgl",
    find_interpreter=_find_python37,
    dependencies=("numpy==1.21.6", "scipy==1.7.3", "networkx==2.6.3", "requests", "typing_extensions"),
    packages=("dglke==0.1.2", "dgl==0.4.3", "torch==1.12.1"),
)

PBG = Peer(
    name="PyTorch-BigGraph",
    folder_name="v",
    find_interpreter=lambda: sys.executable,
    # It imports pkg_resources, which later releases of setuptools have dropped.
    dependencies=("torch==2.13.0", "numpy", "h5py", "attrs", "tqdm", "setuptools==80.9.0"),
    packages=("torchbiggraph==1.0.0",),
)

PYKEEN = Peer(
    name="PyKEEN",
    folder_name=PBG.folder_name,
    find_interpreter=PBG.find_interpreter,
    dependencies=(*PBG.dependencies, "pykeen==1.11.1"),
    packages=(),
)

GENSIM = Peer(
    name="gensim",
    folder_name="vgensim",
    find_interpreter=lambda: sys.executable,
    dependencies=("gensim==4.4.0",),
    packages=(),
)
