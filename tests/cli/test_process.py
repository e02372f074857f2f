"""What only a process of its own can show."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest
from rich.console import Console

from dist_rte import cli
from dist_rte.settings import Settings
from harness import DIST_RTE
from harness.processes import CHECKOUT
from tests.fixtures.graphs import train_quickly

MAIN = DIST_RTE[-1]


def run_python(*arguments, **environment):
    """The finished process, and the packages that it imported."""
    command = [sys.executable, "-X", "importtime", *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=CHECKOUT, env=os.environ | environment, check=True
    )
    return done, set(re.findall(r"^import time:.*\| +(\w+)", done.stderr, re.MULTILINE))


@pytest.mark.parametrize("arguments", [("-c", MAIN), ("-m", "dist_rte.train")], ids=["dist-rte", "train"])
def test_help_imports_nothing_heavy(arguments):
    done, imported = run_python(*arguments, "--help")
    assert "Usage: dist-rte" in done.stdout
    assert "cyclopts" in imported
    assert not imported & {"torch", "numba", "ray", "pyarrow", "numpy"}


def test_status_imports_nothing_heavy():
    done, imported = run_python("-c", MAIN, "status", CHECKOUT / "tests/checkpoint/version-1/run")
    assert "verified" in done.stdout
    assert not imported & {"torch", "numba", "ray", "pyarrow", "numpy"}


def test_inspect_needs_no_torch(data_folder):
    done, imported = run_python("-c", MAIN, "inspect", "--data", data_folder)
    assert "curvature" in done.stdout
    assert "torch" not in imported


@pytest.mark.slow
def test_the_check_of_a_gpu_needs_neither_ray_nor_the_tools_of_development():
    hide = "import runpy, sys; sys.modules.update(ray=None, pytest=None)"
    done, _ = run_python("-c", f"{hide}; runpy.run_module('benchmarks.gpu', run_name='__main__')", "--help")
    assert "--compiled-models" in done.stdout


def test_help_lists_a_flag_for_every_setting(command, monkeypatch):
    monkeypatch.setattr(cli.app, "console", Console(width=200))
    flags = set(re.findall(r"--([a-z-]+)", command("train", "--help").out))
    assert {name.replace("_", "-") for name in Settings.model_fields} <= flags


@pytest.mark.slow
def test_a_second_run_on_one_worker_compiles_nothing_and_never_imports_ray(data_folder, tmp_path):
    train_quickly(data_folder, tmp_path / "first", manifold="hyperbolic")
    flags = "--data", data_folder, "--out", tmp_path / "second", "--epochs", 1, "--manifold", "S3xH2"
    done, imported = run_python("-m", "dist_rte.train", *flags, NUMBA_DEBUG_CACHE="1")
    assert re.search(r"data loaded from .*train_chunks", done.stdout)
    assert "data saved" not in done.stdout
    assert "torch" in imported
    assert "ray" not in imported


@pytest.mark.slow
def test_a_copy_of_the_package_elsewhere_compiles_nothing(data_folder, tmp_path):
    train_quickly(data_folder, tmp_path / "first")
    shutil.copytree(CHECKOUT / "dist_rte", tmp_path / "dist_rte", copy_function=shutil.copyfile)
    command = [sys.executable, "-m", "dist_rte.train", "--data", data_folder, "--epochs", "1"]
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert "data loaded" in done.stdout
    assert "data saved" not in done.stdout


def test_the_log_of_a_short_run_gets_a_plain_line_for_each_epoch(command, data_folder):
    log = command("train", "--data", data_folder, "--epochs", 3, "--dim", 4).err
    assert re.findall(r"^epoch (\d) of 3  \d+ s left  loss \d.*triples/s", log, re.MULTILINE) == [
        "1",
        "2",
        "3",
    ]
    assert not {"\x1b", "\r"} & set(log)


@pytest.mark.slow
def test_a_terminal_gets_a_bar_and_standard_output_stays_json(data_folder, tmp_path):
    screen, terminal = pty.openpty()
    flags = "--data", data_folder, "--out", tmp_path, "--epochs", "3", "--dim", "4", "--json"
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "PYTHONUTF8": "1"}
    command, shown = [sys.executable, "-m", "dist_rte.train", *flags], b""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, cwd=CHECKOUT, env=environment
    ) as process:
        os.close(terminal)
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):  # noqa: PTH123
            while more := reader.read(4096):
                shown += more
        assert json.load(process.stdout)["epochs"] == 3
    assert re.search(r"epoch 3/3 .*━", shown.decode())
    assert b"\x1b[?25h" in shown, "the cursor is shown again"
    assert b"MB moved" not in shown
