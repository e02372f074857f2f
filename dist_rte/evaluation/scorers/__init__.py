"""Compare queries with candidates: by kernels, by torch, or with torch's launches and a kernel's metric."""

from dist_rte.evaluation.scorers.by_kernel import FusedScorer, HalfFusedScorer, has_kernel_metric
from dist_rte.evaluation.scorers.by_torch import TorchScorer
from dist_rte.evaluation.scorers.queries import Posed, Scorer, Targets
from dist_rte.kernels.fused import fused_form
from dist_rte.models import Model
from dist_rte.store.shard import Shard

__all__ = ["Posed", "Scorer", "Targets", "scorer_for"]


def scorer_for(model: Model, shard: Shard, backend: str | None = "fused", device: str = "cpu") -> Scorer:
    if backend == "fused" and (fused := fused_form(model)):
        return FusedScorer(model, fused, shard)
    if device == "cpu" and has_kernel_metric(model):
        return HalfFusedScorer(model, shard)
    return TorchScorer(model, shard, device)
