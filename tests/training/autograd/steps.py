"""A small plan for the torch step, in every variant that takes a path of its own."""

import numpy as np
import pytest

from dist_rte.formulas.optimizers import Optimizer
from dist_rte.kernels.sampling.sampler import HostSampler
from dist_rte.models import MODELS
from dist_rte.parameter_server.device import Device
from dist_rte.plan import SAMPLERS, NegativePool, Sampling
from dist_rte.resolution import resolve
from dist_rte.training.autograd.step import TorchStep
from dist_rte.triples import as_records
from tests.fixtures.graphs import random_shard

RESIDENT, STAGED = Device("cpu", True, 1 << 30), Device("cpu", True, 0)
SMALL = {"dim": 8, "negatives": 6, "chunk_size": 7, "torch_batch": 21, "sharing": "chunk", "backend": "torch"}
VARIANTS = {name: {"model": name} for name in MODELS} | {
    "unshared": {"model": "rte", "manifold": "H3xS3xE2", "sharing": "none", "optimizer": "adam"},
    "everything": {"model": "rte-rot", "manifold": "H8", "own_weight": 0.3, "regularisation": 0.1},
    "frozen": {"model": "sme", "freeze_old": True, "init_from": "old"},
}
every_variant = pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)
both_placements = pytest.mark.parametrize("device", [RESIDENT, STAGED], ids=["resident", "staged"])


def prepared(variant, device, entities=150):
    settings = resolve(SMALL | variant)
    model, shard = random_shard(settings, entities, 3)
    for block in shard.trained_blocks:  # fresh state would magnify the rounding of tiny gradients
        shard.rows(block)[:, block.manifold.width :][:, :1] = 1e-2
    random, relations = np.random.default_rng(0), shard.sizes.relations
    triples = random.integers([entities, relations, entities], size=(50, 3), dtype=np.int32)
    shape = settings.negatives, settings.sharing == "chunk", settings.chunk_size
    sampling = Sampling(SAMPLERS[settings.sampler], *shape, np.full(relations, 0.4), 0.3)
    plan = HostSampler(sampling).plan(
        as_records(triples), NegativePool(np.array([0]), entities, entities), random
    )
    return TorchStep(model, shard, settings, device), shard, plan, Optimizer(shard.optimizer, 0.05, 1.0)


def after_two_rounds(variant, device):
    step, shard, plan, optimizer = prepared(variant, device)
    return [step(plan, optimizer._replace(rate=rate), True) for rate in (0.05, 0.02)], dict(shard.tables)
