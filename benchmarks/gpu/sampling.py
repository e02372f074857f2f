"""Check that the device's sampler draws from the same distribution as the host's."""

import numpy as np
import torch

from dist_rte.kernels.sampling.sampler import HostSampler
from dist_rte.parameter_server.device import Device
from dist_rte.plan import SAMPLERS, NegativePool, Plan, Sampling
from dist_rte.training.autograd.sampler import DeviceSampler
from dist_rte.triples import TRIPLE, as_records

_ENTITIES, _RELATIONS, _TRIPLES = 40, 3, 50_000
_TOLERANCE = 0.02


def check_sampler(name: str, shared: bool, device: Device) -> list[str]:
    """Return the largest gap between the samplers' frequencies of any one negative, and a verdict."""
    random = np.random.default_rng(0)
    triples = (random.random((_TRIPLES, 3)) ** [2, 2, 4] * [_ENTITIES, _RELATIONS, _ENTITIES]).astype(
        np.int32
    )
    sampling = Sampling(SAMPLERS[name], 16, shared, 8, np.full(_RELATIONS, 0.25), 0.3)
    pool = NegativePool(np.arange(1), _ENTITIES, _ENTITIES)
    (triples, shares, log_q), (expected_triples, expected_shares, expected_log_q) = (
        _summary(sampler.plan(as_records(triples), pool, random))
        for sampler in (DeviceSampler(sampling, device), HostSampler(sampling))
    )
    gap = np.abs(shares - expected_shares).max()
    agrees = triples == expected_triples and np.allclose(log_q, expected_log_q, atol=_TOLERANCE)
    return [f"{gap:.1e}", "ok" if agrees and gap <= _TOLERANCE else "FAILED"]


def _summary(plan: Plan) -> tuple[list[list[int]], np.ndarray, list[float]]:
    """Return a plan's sorted triples, each entity's frequency as a negative, and its mean logQ values."""
    columns = (plan.triples[name] for name in TRIPLE.names or ())
    heads, relations, tails, negatives, *log_q = (
        torch.as_tensor(values).cpu().numpy()
        for values in (*columns, plan.negatives, plan.negative_log_q, plan.positive_log_q)
    )
    shares = np.bincount(negatives, minlength=_ENTITIES) / len(negatives)
    return (
        sorted(np.stack([heads, relations, tails], 1).tolist()),
        shares,
        [values.mean() for values in log_q if values.size],
    )
