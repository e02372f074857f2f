"""What importing and calling the package does to the caller's process."""

import gc
import logging
import os
import random
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch

import dist_rte
from dist_rte.errors import DivergedError
from harness.processes import CHECKOUT
from tests.fixtures.graphs import QUICK


def test_a_bare_copy_has_its_version_and_errors_without_importing_libraries(tmp_path):
    shutil.copytree(CHECKOUT / "dist_rte", tmp_path / "dist_rte")
    code = "import dist_rte; print(dist_rte.__version__, dist_rte.errors.InputError.exit_status)"
    # With -S, nothing that is installed can be imported.
    shown = subprocess.check_output([sys.executable, "-S", "-E", "-c", code], cwd=tmp_path, text=True)
    assert shown.split() == [dist_rte.__version__, "2"]


def test_the_command_shows_the_version(command):
    assert command("--version").out.split() == [dist_rte.__version__]


def process_state():
    with ThreadPoolExecutor(1) as pool:
        in_a_new_thread = pool.submit(torch.get_num_threads).result()
    return {
        "torch threads": (torch.get_num_threads(), in_a_new_thread),
        "torch modes": (torch.is_grad_enabled(), torch.get_default_dtype()),
        "random": (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()),
        "numpy errors": np.geterr(),
        "arrow threads": (pa.cpu_count(), pa.io_thread_count()),
        "scheduling": (os.sched_getscheduler(0), os.sched_getaffinity(0)),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "environment": dict(os.environ),
        "paths": (Path.cwd(), list(sys.path)),
        "streams": (sys.stdout, sys.stderr),
        "collector": (gc.isenabled(), sys.getswitchinterval()),
        "logging": (logging.root.level, list(logging.root.handlers)),
    }


def diverge(data, run, out):
    with pytest.raises(DivergedError):
        dist_rte.fit(data, out, model="distmult", optimizer="sgd", lr=1e30, clip=1e30, **QUICK)


def query(data, run, out):
    model = dist_rte.load(run)
    model.predict(head="e20", relation="shift 0")
    model.neighbors("e20")
    model.score_file(data / "test.tsv", out / "scores.parquet")
    model.export(out)


CALLS = {
    "fit": lambda data, run, out: dist_rte.fit(data, out, **QUICK),
    "fit with auto": lambda data, run, out: dist_rte.fit(data, out, manifold="auto", **QUICK),
    "failing fit": diverge,
    "evaluate": lambda data, run, out: dist_rte.load(run).evaluate(),
    "queries": query,
    "tune": lambda data, run, out: dist_rte.tune(data, out, trials=2, **QUICK),
    "inspect": lambda data, run, out: dist_rte.inspect(data),
    "report": lambda data, run, out: dist_rte.write_report(run, out / "report.html"),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_call_leaves_the_process_as_it_found_it(data_folder, run_folder, tmp_path, request, call):
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(3)
    before = process_state()
    CALLS[call](data_folder, run_folder, tmp_path / "out")
    assert process_state() == before
