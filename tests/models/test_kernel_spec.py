"""Which kernels a model's declaration gets it, and that it gets none that would compute something else."""

from dataclasses import replace

import pytest
import torch

from dist_rte.geometry import Ball, Product
from dist_rte.kernels.fused import factor_array
from dist_rte.models import MODELS, Block, build_model, fused_form, kernel_spec_of
from dist_rte.models.riemannian_transe import RiemannianTransE
from dist_rte.models.rotating import RotatingTransE
from dist_rte.models.transe import TransE
from dist_rte.resolution import resolve
from dist_rte.settings import ModelSettings
from tests.kernels.test_step import assert_backends_agree


def test_kernels_rank_every_built_in_model_and_train_those_that_the_docs_list():
    models = {name: build_model(resolve({"model": name})) for name in MODELS}
    assert all(map(kernel_spec_of, models.values()))
    fused = {"rte-rot", "rte", "transe", "transa", "htransa", "distmult", "complex", "analogy"}
    assert {name for name, model in models.items() if fused_form(model)} >= fused


def test_a_subclass_does_not_inherit_its_parents_kernels():
    class Reversed(TransE):
        def launch(self, side, entity, relation):
            return super().launch(1 - side, entity, relation)

    transe = build_model(resolve({"model": "transe"}))
    assert kernel_spec_of(Reversed(transe.manifold, transe.settings)) is None


@pytest.mark.parametrize(
    "change",
    [
        lambda blocks: [replace(block, manifold=Product(Ball(8))) for block in blocks],
        lambda blocks: [replace(block, dtype=torch.float64) for block in blocks],
        lambda blocks: [*blocks, Block("extra", "entity", blocks[0].manifold)],
        lambda blocks: [*blocks, Block("extra", "global", blocks[0].manifold)],
    ],
    ids=["constrained", "float64", "second entity block", "global block"],
)
def test_blocks_that_the_fused_step_would_mistreat_are_left_to_autograd(change, monkeypatch):
    model = build_model(resolve({"model": "transe", "dim": 8}))
    blocks = change(model.blocks())
    monkeypatch.setattr(TransE, "blocks", lambda self: blocks)
    assert fused_form(model) is None


def test_a_manifold_that_the_kernels_lack_gets_none_of_them():
    ball = Product(Ball(4))
    assert kernel_spec_of(RiemannianTransE(ball, ModelSettings())) is None
    with pytest.raises(NotImplementedError, match="Ball"):
        factor_array(ball)


def test_the_fused_step_finds_blocks_by_name_in_any_order(monkeypatch):
    blocks = RotatingTransE.blocks
    monkeypatch.setattr(RotatingTransE, "blocks", lambda self: blocks(self)[::-1])
    assert_backends_agree(model="rte-rot", dim=7, stretch_rate=2)
