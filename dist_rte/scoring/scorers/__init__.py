"""Scorers compare link-prediction queries with candidate entities: in the kernels, in torch, or in both."""

from dist_rte.models import Model, fused_form, kernel_spec_of
from dist_rte.parameter_server.shard import Shard
from dist_rte.scoring.scorers.by_kernel import FusedScorer, HybridScorer
from dist_rte.scoring.scorers.by_torch import TorchScorer
from dist_rte.scoring.scorers.queries import Scorer, Targets

__all__ = ["Scorer", "Targets", "scorer_for"]


def scorer_for(model: Model, shard: Shard, backend: str | None = "fused", device: str = "cpu") -> Scorer:
    """Return the fastest scorer that the model's declaration, the backend and the device allow.

    A model that the kernels could train is ranked without them if its backend is not the fused one.
    """
    if fused := fused_form(model):
        return FusedScorer(model, fused, shard) if backend == "fused" else TorchScorer(model, shard, device)
    if device == "cpu" and (spec := kernel_spec_of(model)):
        return HybridScorer(model, spec, shard)
    return TorchScorer(model, shard, device)
