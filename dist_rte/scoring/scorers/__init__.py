"""Scorers compare link-prediction queries with candidate entities: in the kernels, in torch, or in both."""

import torch

from dist_rte.models import Model, Rows, fused_form, kernel_spec_of
from dist_rte.scoring.scorers.by_kernel import FusedScorer, HybridScorer
from dist_rte.scoring.scorers.by_torch import TorchScorer
from dist_rte.scoring.scorers.queries import Scorer, Targets

__all__ = ["Scorer", "Targets", "scorer_for"]


def scorer_for(model: Model, tables: Rows, backend: str | None = "fused", device: str = "cpu") -> Scorer:
    """Return the fastest scorer that the model's declaration, the backend and the device allow.

    `tables` has the model's relation and global blocks by name, whose rows may end in optimizer state.
    Entities are given with each call, so their tables are not needed. A model that the kernels could train is
    ranked without them if its backend is not the fused one.
    """
    if fused := fused_form(model):
        return FusedScorer(model, fused, tables) if backend == "fused" else TorchScorer(model, tables, device)
    if device == "cpu" and model.manifold.dtype == torch.float32 and (spec := kernel_spec_of(model)):
        return HybridScorer(model, spec, tables)
    return TorchScorer(model, tables, device)
