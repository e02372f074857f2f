"""The compiled step, and its replay."""

import gc
import os
import subprocess
from contextlib import contextmanager
from functools import partial

import pytest
import torch
from torch._inductor.utils import run_and_get_code
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dist_rte.parameter_server.device import Device
from dist_rte.training.autograd import step as torch_step
from dist_rte.training.autograd.descent import Descent, DistinctRows
from dist_rte.training.autograd.step import CudaGraphStep
from harness import DIST_RTE
from harness.processes import CHECKOUT
from tests.checkpoint.runs import stopped_after, write_graph
from tests.training.autograd.steps import RESIDENT, after_two_rounds, both_placements, every_variant, prepared

assert_close = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-5)


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@pytest.mark.slow
@every_variant
def test_each_part_is_traced_whole_and_once_and_the_filled_last_batch_changes_nothing(variant, monkeypatch):
    graphs = []

    def counting(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=counting, fullgraph=True))
    found = after_two_rounds(variant | {"torch_compile": True}, RESIDENT)
    assert_close(found, after_two_rounds(variant, Device("cpu")))
    assert len(graphs) == 3


@pytest.mark.slow
def test_generated_code_trains_as_autograd_does():
    variant = {"model": "rte", "manifold": "hyperbolic"}
    found = after_two_rounds(variant | {"torch_compile": True}, Device("cpu"))
    assert_close(found, after_two_rounds(variant, Device("cpu")))


def test_generated_code_finds_the_distinct_rows_without_a_pass_over_the_table():
    ids, scratch = torch.tensor([7, 99_990, 7]), torch.empty(99_991, dtype=torch.int64)
    found, (code,) = run_and_get_code(torch.compile(DistinctRows.among), [ids], scratch, True)
    assert torch.equal(found.rows[found.places[0]], ids)
    loops = [line for line in code.splitlines() if "for(" in line]
    assert loops
    assert not [line for line in loops if "99991" in line]


@pytest.mark.slow
def test_without_a_compiler_a_run_is_refused_and_left_as_it_was(tmp_path):
    data, run = write_graph(tmp_path / "data"), tmp_path / "run"
    stopped_after(1, data, run, model="transh")
    before = {file: file.read_bytes() for file in run.rglob("*") if file.is_file()}
    done = subprocess.run(
        [*DIST_RTE, "train", "--data", data, "--out", run, "--model", "transh", "--torch-compile"],
        capture_output=True,
        text=True,
        cwd=CHECKOUT,
        env=os.environ | {"CXX": str(tmp_path / "missing")},
    )
    (message,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "No working C++ compiler" in message
    assert "leave out --torch-compile" in message
    assert {file: file.read_bytes() for file in run.rglob("*") if file.is_file()} == before


class Tape(TorchDispatchMode):
    """Acts as a CUDA graph does: it repeats the calls on the same memory, with no Python between them."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        if operation._schema.is_mutable:
            self.overwritten.append((arguments[0], arguments[0].clone()))
        call = partial(operation, *arguments, **(keywords or {}))
        result = call()
        if not operation.is_view:
            self.calls.append((call, tree_leaves(result)))
        return result

    @contextmanager
    def recording(self, capture_error_mode):
        assert not gc.isenabled(), "a graph that is freed meanwhile would spoil the recording"
        with self:
            yield
        for tensor, before in reversed(self.overwritten):  # recording must leave no trace
            tensor.detach().copy_(before)

    @torch.no_grad()
    def replay(self):
        Tape.replays += 1
        for call, results in self.calls:
            for recorded, fresh in zip(results, tree_leaves(call()), strict=True):
                recorded.copy_(fresh.clone())


@pytest.fixture
def replaying(monkeypatch):
    def begin():
        monkeypatch.setattr(Tape, "replays", 0)
        monkeypatch.setattr(torch.cuda, "CUDAGraph", Tape)
        monkeypatch.setattr(torch.cuda, "graph", Tape.recording)
        monkeypatch.setattr(torch_step, "Descent", lambda *arguments: CudaGraphStep(Descent(*arguments)))

    return begin


@pytest.mark.slow
@every_variant
@both_placements
def test_a_replay_follows_each_batch_and_rate(variant, device, replaying):
    expected = after_two_rounds(variant, device)
    replaying()
    assert_close(after_two_rounds(variant, device), expected)
    assert Tape.replays >= 2


def test_a_replay_sees_what_the_host_changed_between_rounds(replaying):
    replaying()
    step, shard, plan, optimizer = prepared({"model": "transe"}, RESIDENT)
    plan, start = (
        plan._replace(chunks=plan.chunks[:6]),
        {name: shard.tables[name].clone() for name in shard.tables},
    )
    loss = step(plan, optimizer, True)
    for name, table in start.items():
        shard.tables[name].copy_(table)
    assert step(plan, optimizer, True) == loss
    assert Tape.replays == 3
    assert gc.isenabled()
