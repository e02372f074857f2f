"""The device's sampler against the host's. Their draws differ, but must follow the same laws."""

import numpy as np
import torch

from dist_rte.kernels.plan import Plan
from dist_rte.kernels.sampling import SAMPLERS, Pool, Sampler
from dist_rte.store.device import Device
from dist_rte.training.device_sampler import DeviceSampler

_ENTITIES, _RELATIONS, _TRIPLES = 40, 3, 50_000
_TOLERANCE = 0.02


def check_sampler(name: str, shared: bool, device: Device) -> list[str]:
    """The largest gap between their shares of any one negative, and a verdict."""
    random = np.random.default_rng(0)
    triples = (random.random((_TRIPLES, 3)) ** [2, 2, 4] * [_ENTITIES, _RELATIONS, _ENTITIES]).astype(
        np.int32
    )
    sampler = Sampler(SAMPLERS[name], 16, shared, 8, np.full(_RELATIONS, 0.25), 0.3)
    pool = Pool(np.arange(1), _ENTITIES, _ENTITIES)
    (triples, shares, boosts), (expected_triples, expected_shares, expected_boosts) = (
        _summary(drawer.plan(triples, pool, random)) for drawer in (DeviceSampler(sampler, device), sampler)
    )
    gap = np.abs(shares - expected_shares).max()
    agrees = triples == expected_triples and np.allclose(boosts, expected_boosts, atol=_TOLERANCE)
    return [f"{gap:.1e}", "ok" if agrees and gap <= _TOLERANCE else "FAILED"]


def _summary(plan: Plan) -> tuple[list[list[int]], np.ndarray, list[float]]:
    triples, negatives, *boosts = (
        torch.as_tensor(values).cpu().numpy()
        for values in (plan.triples, plan.negatives, plan.negative_boosts, plan.answer_boosts)
    )
    shares = np.bincount(negatives, minlength=_ENTITIES) / len(negatives)
    return sorted(triples.tolist()), shares, [values.mean() for values in boosts if values.size]
