"""The fused step against autograd, on the same plan. With one chunk to a batch they train alike."""

import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import torch

from dist_rte.formulas.optimizers import OPTIMIZERS, Optimizer
from dist_rte.kernels.sampling.sampler import HostSampler
from dist_rte.kernels.training.losses import LOSSES, Loss
from dist_rte.models import MODELS as FAMILIES
from dist_rte.models import build_model, fused_form
from dist_rte.plan import SAMPLERS, NegativePool, Sampling
from dist_rte.resolution import resolve
from dist_rte.settings import Settings
from dist_rte.training.autograd import losses
from dist_rte.training.autograd.step import TorchStep
from dist_rte.training.loop.stepper import FusedStep
from dist_rte.triples import as_records
from tests.fixtures.graphs import MANIFOLDS, plan_by_hand, random_shard

RELATIONS = 2
MODELS = {name: {"model": "rte", "manifold": name} for name in [*MANIFOLDS, "H17", "S33", "E16"]} | {
    f"transe-{norm}": {"model": "transe", "norm": norm, "dim": 19} for norm in ("l1", "l2")
}
MODELS |= {name: {"model": name, "dim": 20} for name in ("distmult", "complex", "analogy")} | {
    f"rte-rot-{name}": {"model": "rte-rot", "manifold": name, "curvature": 2, "squared": name != "S5"}
    for name in ("E18", "S5", "H17", "H3xS2xE1", "H1xE1")
}
MODELS["stretched"] = {"model": "rte-rot", "dim": 7, "stretch_rate": 2}
MODELS |= {
    f"{name}-float64": {"model": name, "manifold": "H3xS2xE1xH9", "max_radius": 16}
    for name in ("rte", "rte-rot", "unstructured")
}
# A model that declares a fused transform is held to autograd without being listed here.
_LISTED = {type(build_model(resolve(given | {"biases": False}))) for given in MODELS.values()}
MODELS |= {
    name: {"model": name, "dim": 20}
    for name, family in FAMILIES.items()
    if family not in _LISTED and fused_form(build_model(resolve({"model": name})))
}
BASE = {
    **{"init_spread": 1, "init_length": 0.8, "margin": 1, "temperature": 0.5, "loss": "softmax"},
    **{"optimizer": "sgd", "clip": 1e6, "lr": 0.01, "negatives": 5, "sharing": "chunk", "threads": 1},
    **{"chunk_size": 20, "seed": 0, "model": "rte", "reciprocal": False, "regularisation": 0},
}

every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
every_sharing = pytest.mark.parametrize("sharing", ["chunk", "none"])
every_backend = pytest.mark.parametrize("backend", ["fused", "torch"])


class Trial:
    """So few entities that chunks repeat them, hold self-loops and draw their own answers as negatives."""

    def __init__(self, backend, entities=30, **given):
        given = BASE | given
        self.settings = settings = resolve(given | {"torch_batch": given["chunk_size"]})
        model, self.shard = random_shard(settings, entities, RELATIONS)
        self.tables = self.shard.tables
        self._step = (
            FusedStep(fused_form(model), self.shard, settings)
            if backend == "fused"
            else TorchStep(model, self.shard, settings)
        )

    def random_plan(self, triples=50, head_chance=0.5):
        settings, entities, random = self.settings, len(self.shard.owned), np.random.default_rng(0)
        rows = random.integers([entities, RELATIONS, entities], size=(triples, 3), dtype=np.int32)
        rows[:2, 2] = rows[:2, 0]
        shape = settings.negatives, settings.sharing == "chunk", settings.chunk_size
        sampling = Sampling(SAMPLERS[settings.sampler], *shape, np.full(RELATIONS, head_chance), 0.4)
        return HostSampler(sampling).plan(
            as_records(rows), NegativePool(np.array([0]), entities, entities), random
        )

    def train(self, plan, relations_learn=True):
        """The loss, and the change in each table."""
        before = {name: table.clone() for name, table in self.tables.items()}
        optimizer = Optimizer(self.shard.optimizer, float(self.settings.lr), float(self.settings.clip))
        loss = self._step(plan, optimizer, relations_learn)
        return loss, {name: table - before[name] for name, table in self.tables.items()}


def assert_backends_agree(triples=50, head_chance=0.5, relations_learn=True, **given):
    fused, autograd = Trial("fused", **given), Trial("torch", **given)
    plan = fused.random_plan(triples, head_chance)
    # Without a history, Adagrad and Adam would magnify the rounding of gradients that are nearly zero.
    for shard in (fused.shard, autograd.shard):
        for block in shard.blocks:
            shard.rows(block)[:, block.manifold.width :][:, :1] = 1e-3
    (loss, changes), (expected_loss, expected) = (t.train(plan, relations_learn) for t in (fused, autograd))
    assert loss == pytest.approx(expected_loss, rel=1e-4)
    assert expected["embedding"].abs().max() > 1e-3
    torch.testing.assert_close(changes, expected, rtol=2e-3, atol=2e-5)
    return changes


@every_model
@every_sharing
@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_are_those_of_autograd(model, sharing, loss):
    """Unclipped SGD moves each row by its gradient."""
    assert_backends_agree(**model, sharing=sharing, loss=loss)


@pytest.mark.slow
@every_model
@every_sharing
@pytest.mark.parametrize("regulariser", ["l2", "n3"])
def test_biases_penalties_and_hard_negatives_agree(model, sharing, regulariser):
    extras = {"biases": True, "bias_rate": 3, "own_weight": 0.3, "sampler": "mixed", "loss": "logistic"}
    rates = {"relation_rate": 0.5, "angle_rate": 2, "regulariser": regulariser, "regularisation": 0.1}
    changes = assert_backends_agree(**model, **extras, **rates, sharing=sharing)
    assert changes["bias"].abs().max() > 1e-3


@every_model
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_steps_and_optimizer_state_are_those_of_torch(model, optimizer):
    assert_backends_agree(**model, optimizer=optimizer, clip=0.5, lr=0.05, triples=90)


@every_sharing
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("triples", "chunk_size", "negatives", "head_chance"),
    [(3, 64, 2, 0.5), (9, 1, 1, 0.5), (70, 16, 32, 0.5), (90, 33, 37, 0.2), (30, 17, 17, 0), (30, 8, 9, 1)],
)
def test_chunks_of_any_shape_agree(sharing, loss, triples, chunk_size, negatives, head_chance):
    given = {"sharing": sharing, "loss": loss, "chunk_size": chunk_size, "negatives": negatives}
    assert_backends_agree(triples, head_chance, manifold="H3xS2xE1", **given)


@every_sharing
@pytest.mark.parametrize("manifold", MANIFOLDS)
def test_moves_that_arrive_at_the_point_agree(sharing, manifold):
    assert_backends_agree(manifold=manifold, sharing=sharing, init_length=1.7)


@every_model
def test_frozen_relations_keep_their_values_and_state(model):
    changes = assert_backends_agree(**model, optimizer="adam", relations_learn=False)
    assert [name for name, change in changes.items() if change.any() and name != "bias"] == ["embedding"]


@every_backend
@every_sharing
@pytest.mark.parametrize("manifold", MANIFOLDS)
@pytest.mark.parametrize("length", [0, 0.8])
def test_coincident_points_antipodes_and_entities_on_the_point_stay_finite(
    backend, sharing, manifold, length
):
    trial = Trial(backend, 6, manifold=manifold, sharing=sharing, init_length=length, clip=1)
    entities, points = trial.tables["embedding"], trial.tables["point"]
    entities[:2], entities[2] = points, entities[3]
    if "H" not in manifold:
        entities[4], entities[5] = -entities[3], -points[0]
    loss, changes = trial.train(trial.random_plan())
    assert np.isfinite(loss)
    assert all(change.isfinite().all() for change in changes.values())


@every_backend
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("manifold", ["E8", "S4xS4", "H4xH4"])
def test_rounding_does_not_move_an_entity_that_has_no_gradient(backend, optimizer, manifold):
    """Every head arrives at the point, so where it started makes no difference."""
    trial = Trial(backend, 45, manifold=manifold, optimizer=optimizer, init_length=20, lr=0.1)
    heads, tails, negatives = np.split(np.arange(45, dtype=np.int32), [20, 40])
    _, changes = trial.train(
        plan_by_hand(np.stack([heads, 0 * heads, tails], 1), np.array([[0, 20, 0]]), negatives, 5, True)
    )
    assert changes["embedding"][heads, : trial.shard.blocks[0].manifold.width].abs().max() < 0.005


@every_backend
@pytest.mark.parametrize("bound", [3, 6, 16])
def test_long_steps_stay_on_the_hyperboloid_within_its_bound(backend, bound):
    trial = Trial(backend, manifold="H5", max_radius=bound, lr=bound - 2, clip=1)
    trial.train(trial.random_plan(200))
    rows = trial.tables["embedding"].double()
    assert rows[:, 0].acosh().max().item() == pytest.approx(bound, abs=1e-4)
    torch.testing.assert_close(rows[:, 0], (1 + rows[:, 1:].square().sum(1)).sqrt(), rtol=1e-6, atol=0)


@every_backend
@every_sharing
@pytest.mark.parametrize("side", [0, 1], ids=["head", "tail"])
def test_a_chunks_true_answers_are_not_its_negatives(backend, sharing, side):
    """Entity 0 has the answers 1 and 2. Entity 3 has only 4, so 1 and 2 count against it."""
    trial = Trial(backend, model="transe", dim=3, loss="margin", margin=50, negatives=2, sharing=sharing)
    triples = np.array([[0, 0, 1], [0, 0, 2], [3, 0, 4]], np.int32)[:, :: 1 if side else -1].copy()
    negatives = np.repeat([1, 2], 1 if sharing == "chunk" else 3).astype(np.int32)
    entities = trial.tables["embedding"].clone()
    wanted = entities[3] + (1 if side else -1) * trial.tables["translation"][0]
    distances = (entities - wanted).norm(dim=1)
    plan = plan_by_hand(triples, np.array([[0, 3, 0 if side else 2]]), negatives, 2, sharing == "chunk")
    loss, changes = trial.train(plan)
    assert loss == pytest.approx((50 + distances[4] - distances[1:3].mean()).item(), rel=1e-5)
    assert changes["embedding"].any(1).nonzero().flatten().tolist() == [1, 2, 3, 4]


@every_backend
@pytest.mark.parametrize("loss", LOSSES)
def test_a_nan_row_makes_the_loss_nan(backend, loss):
    trial = Trial(backend, manifold="H3xS2xE1", loss=loss)
    plan = trial.random_plan()
    trial.tables["embedding"][plan.triples["head"][0]] = torch.nan
    assert np.isnan(trial.train(plan)[0])


@every_backend
def test_an_unknown_optimizer_is_refused(backend):
    trial = Trial(backend, model="transe", dim=3)
    with pytest.raises(NotImplementedError, match="no optimizer"):
        trial._step(trial.random_plan(), Optimizer(len(OPTIMIZERS), 0.01, 1.0), True)


def test_an_unknown_loss_is_refused_by_both_backends():
    trial = Trial("fused", model="transe", dim=3)
    unknown = trial.settings.model_copy(update={"loss": "quartic"})
    with pytest.raises(NotImplementedError, match="no quartic loss"):
        Loss.of(unknown)
    with pytest.raises(NotImplementedError, match="no quartic loss"):
        losses.side_loss(unknown, torch.ones(1), torch.ones(3))
    trial._step._loss = trial._step._loss._replace(kind=len(LOSSES))
    with pytest.raises(NotImplementedError, match="no loss"):
        trial.train(trial.random_plan())


def test_the_kernels_have_every_loss_sampler_and_optimizer_of_the_settings():
    for name, kinds in {"loss": LOSSES, "sampler": SAMPLERS, "optimizer": OPTIMIZERS}.items():
        assert set(get_args(Settings.model_fields[name].annotation)) == set(kinds)


def test_several_threads_train_each_chunk_once():
    """With relations frozen and no entity in two chunks, order cannot matter."""
    ids = np.arange(60_000, dtype=np.int32).reshape(3, -1)
    starts = np.arange(0, ids.shape[1], 20)
    chunks = np.stack([starts, starts + 20, starts // 20 % 2], 1)
    plan = plan_by_hand(np.stack([ids[0], 0 * ids[0], ids[1]], 1), chunks, ids[2], 1, False)
    given = {"manifold": "H8", "negatives": 1, "sharing": "none", "optimizer": "adam"}
    alone, together = (Trial("fused", ids.size, **given, threads=n).train(plan, False) for n in (1, 4))
    assert together[0] == pytest.approx(alone[0])
    assert torch.equal(together[1]["embedding"], alone[1]["embedding"])


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors have eight lanes already")
def test_eight_lanes_agree_with_autograd_too():
    script = (
        "from tests.kernels.test_step import assert_backends_agree as agree\n"
        "from dist_rte.kernels.simd.lanes import WIDTH\n"
        "assert WIDTH == 8\n"
        "for sharing in ('chunk', 'none'):\n"
        "    for optimizer in ('sgd', 'adagrad', 'adam'):\n"
        "        agree(manifold='H9xS2xE1', sharing=sharing, optimizer=optimizer, negatives=19)\n"
        "agree(manifold='H9xS2xE1', max_radius=16)\n"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "+sse2"}
    subprocess.run([sys.executable, "-c", script], env=environment, cwd=Path(__file__).parents[2], check=True)
