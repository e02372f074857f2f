"""The paths that a GPU takes, on a CPU that stands in for one, and on torch's device without data."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dist_rte.errors import DivergedError
from dist_rte.kernels.sampling.sampler import HostSampler
from dist_rte.parameter_server.device import Device
from dist_rte.parameter_server.group import GlooGroup
from dist_rte.training.autograd import descent
from dist_rte.training.autograd.batches import DevicePlan
from dist_rte.training.autograd.sampler import DeviceSampler
from dist_rte.training.autograd.step import TorchStep
from harness.digest import parameters_digest
from tests.checkpoint.runs import run_at, stopped_after, trained, write_graph
from tests.fixtures.graphs import metrics_of
from tests.training.autograd.steps import RESIDENT, after_two_rounds, both_placements, every_variant, prepared


class RefusingHostTensors(TorchDispatchMode):
    """A tensor without axes is handed to a GPU's kernel as a plain number, and so needs no copy."""

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **(keywords or {}))
        on_host = [
            leaf for leaf in tree_leaves((arguments, keywords, result)) if getattr(leaf, "is_cpu", False)
        ]
        is_copy = "copy" in operation.__name__
        assert not any(is_copy or tensor.dim() for tensor in on_host), operation
        return result


def step_without_data(variant, device):
    """The meta device has no values, so it fails on `.item()` and on any shape that depends on them."""
    step, shard, plan, optimizer = prepared(variant, device)
    margins = np.ones((2, len(plan.triples)), np.float32)
    plan = DevicePlan(plan._replace(chunks=plan.chunks[:3]), margins, device)
    tables = {name: device.receive(table) for name, table in shard.tables.items()}
    with RefusingHostTensors():
        return step.train(plan, tables, optimizer, True)


@every_variant
def test_a_step_neither_waits_for_the_device_nor_copies_to_it(variant):
    assert step_without_data(variant, Device("meta", is_gpu=True)).is_meta


def test_that_check_catches_the_step_of_a_cpu_which_asks_how_many_rows_are_distinct():
    with pytest.raises(RuntimeError, match="meta"):
        step_without_data({"model": "transe"}, Device("meta"))


@pytest.mark.slow
@every_variant
@both_placements
def test_static_shapes_train_as_exact_ones_do(variant, device):
    found, expected = after_two_rounds(variant, device), after_two_rounds(variant, Device("cpu"))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
@every_variant
def test_a_batch_in_pieces_takes_the_step_of_the_whole(variant, monkeypatch):
    expected = after_two_rounds(variant, Device("cpu"))
    monkeypatch.setattr(descent, "numbers_at_once", lambda device: 1)
    torch.testing.assert_close(after_two_rounds(variant, Device("cpu")), expected, rtol=1e-4, atol=1e-5)


def test_a_resident_table_stays_away_until_the_host_asks_and_then_takes_its_changes():
    step, shard, plan, optimizer = prepared({"model": "transe"}, RESIDENT)
    at_home = shard.tables["embedding"]
    start = at_home.clone()
    losses = [step(plan, optimizer, False) for _ in range(2)]
    assert losses[1] < losses[0]
    assert torch.equal(at_home, start)
    assert not torch.equal(shard.tables["embedding"], start)
    shard.tables["embedding"].copy_(start)
    assert step(plan, optimizer, False) == losses[0]


def test_memory_that_torch_only_keeps_for_reuse_counts_as_free(monkeypatch):
    free = [100]
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: free.append(700))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (sum(free), 1000))
    assert Device.named("cuda").table_bytes == 400


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_graph(tmp_path_factory.mktemp("data"), entities=48, triples=400)


def stand_in(monkeypatch, device):
    monkeypatch.setattr(Device, "named", lambda name: device)
    monkeypatch.setattr(GlooGroup, "_device", device)


@pytest.mark.parametrize(
    "given",
    [{"model": "transh"}, {"model": "transa", "margin_refresh_epochs": 1}, {"model": "transh", "workers": 2}],
    ids=str,
)
def test_a_run_on_a_device_has_the_losses_and_validations_of_one_on_the_cpu(
    given, data, tmp_path, monkeypatch
):
    given = given | {"backend": "torch", "sampler": "degree", "epochs": 4, "validate_every": 2}
    trained(data, tmp_path / "cpu", **given)
    stand_in(monkeypatch, RESIDENT)
    monkeypatch.setattr(
        DeviceSampler, "plan", lambda self, *arguments: HostSampler(self.sampling).plan(*arguments)
    )
    trained(data, tmp_path / "gpu", **given)
    for found, expected in zip(metrics_of(tmp_path / "gpu"), metrics_of(tmp_path / "cpu"), strict=True):
        assert found["loss"] == pytest.approx(expected["loss"], rel=1e-4)
        assert found.get("valid_mrr", 0) == pytest.approx(expected.get("valid_mrr", 0), rel=1e-2)


@both_placements
def test_a_run_whose_device_draws_learns_and_resumes_in_the_same_bits(device, data, tmp_path, monkeypatch):
    stand_in(monkeypatch, device)
    draws, draw = [], DeviceSampler.plan
    monkeypatch.setattr(DeviceSampler, "plan", lambda *arguments: draws.append(1) or draw(*arguments))
    given = {"model": "rte-rot", "sampler": "mixed", "backend": "torch", "epochs": 4}
    trained(data, tmp_path / "whole", **given)
    first, *_, last = (epoch["loss"] for epoch in metrics_of(tmp_path / "whole"))
    assert draws
    assert last < first
    stopped_after(1.2, data, tmp_path / "resumed", **given)
    trained(data, tmp_path / "resumed", **given)
    assert parameters_digest(run_at(tmp_path / "resumed")) == parameters_digest(run_at(tmp_path / "whole"))


def test_a_run_that_diverges_on_a_device_saves_its_last_good_state(data, tmp_path, monkeypatch):
    stand_in(monkeypatch, RESIDENT)
    rounds, train = [], TorchStep.train

    def spoil_in_time(step, plan, tables, *rest):
        rounds.append(1)
        if len(rounds) > 12:
            tables["embedding"].fill_(torch.nan)
        return train(step, plan, tables, *rest)

    monkeypatch.setattr(TorchStep, "train", spoil_in_time)
    with pytest.raises(DivergedError, match="last good state"):
        trained(data, tmp_path, model="transh", epochs=30, validate_every=0)
