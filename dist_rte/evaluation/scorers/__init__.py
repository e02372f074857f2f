"""Compare queries with candidates: by kernels, by torch, or by both."""

from dist_rte.evaluation.scorers.by_kernel import FusedScorer
from dist_rte.evaluation.scorers.by_torch import TorchScorer
from dist_rte.evaluation.scorers.half_fused import HalfFusedScorer, is_half_fused
from dist_rte.evaluation.scorers.queries import Scorer, Targets
from dist_rte.kernels.fused import fused_form
from dist_rte.models import Model
from dist_rte.store.shard import Shard

__all__ = ["Scorer", "Targets", "scorer_for"]


def scorer_for(model: Model, shard: Shard, backend: str | None = "fused", device: str = "cpu") -> Scorer:
    if backend == "fused" and (fused := fused_form(model)):
        return FusedScorer(model, fused, shard)
    if device == "cpu" and is_half_fused(model):
        return HalfFusedScorer(model, shard)
    return TorchScorer(model, shard, device)
