"""The scorer, on a CPU, of our models that torch trains. torch launches the queries, and kernels compare."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dist_rte.evaluation.arrays import rows_in
from dist_rte.evaluation.scorers.by_kernel import KernelPosed, Meeting, as_stored, cheapest, select
from dist_rte.evaluation.scorers.launching import TorchLaunches
from dist_rte.evaluation.scorers.queries import without_biases
from dist_rte.geometry.poincare import conformal_factor
from dist_rte.kernels.fused import FusedModel, as_table, metric_of
from dist_rte.kernels.lanes import WIDTH
from dist_rte.kernels.launches import Translation
from dist_rte.kernels.penalties import Penalty
from dist_rte.kernels.ranking import STILL, Comparison
from dist_rte.kernels.ranking_only import Hyperplane, Matrix, Poincare, Torus, split_in_two
from dist_rte.models import HEAD, Model, Rows
from dist_rte.models.bilinear import HolE, Rescal
from dist_rte.models.energies import BilinearSme, LinearSme, StructuredEmbedding, Unstructured
from dist_rte.models.flat import flat
from dist_rte.models.hyperbolic import MuRP, PoincareModel, RotH
from dist_rte.models.translations import RotatE, TorusE, TransD, TransH, TransR
from dist_rte.store.shard import Shard

_SERVED = {
    *(TransH, TransR, TransD, TorusE, RotatE, Rescal, HolE, MuRP, RotH),
    *(Unstructured, StructuredEmbedding, LinearSme, BilinearSme),
}
# Kernels launch these models' candidates. torch is many times as slow at it, in float64.
_LAUNCHED_BY_KERNEL = {TransH, TransR, StructuredEmbedding}
_NUMBERS_TO_LAUNCH = 1 << 18


def is_half_fused(model: Model) -> bool:
    """By exact type: a subclass may compute something else."""
    return type(without_biases(model)) in _SERVED


@dataclass
class HalfFusedScorer:
    model: Model
    shard: Shard
    device = "cpu"

    def pose(self, roles: np.ndarray, anchors: Rows) -> KernelPosed:
        launches = TorchLaunches(self.model, self.shard, self.device, roles)
        model, order = launches.model, launches.arrangement.order
        points = _for_kernels(model, launches.queries(anchors))[order.argsort()]
        has_launcher = type(model) in _LAUNCHED_BY_KERNEL
        # Kernels want a launcher even if all groups are STILL. With this one they are TransE's.
        launcher, relations = _launcher(launches) if has_launcher else (Translation(), points[:1])
        space = model.manifold if isinstance(model, Unstructured) else flat(points.shape[1])
        table = as_table(replace(model.blocks()[0], manifold=space), relations.float().numpy())
        fused = FusedModel(launcher, _metric(model), table.factors, Penalty(0.0, False, False))
        comparison, weights = cheapest(Comparison(fused, (table,)), launches.has_biases)
        posed = partial(KernelPosed, comparison, select(points * torch.from_numpy(weights), {}, order))
        groups = launches.groups.copy()
        groups[:, 2] = np.arange(len(groups)) if has_launcher else STILL
        if has_launcher or launches.arrangement.rigid == len(roles):
            return posed(groups, partial(as_stored, groups))
        return posed(groups, partial(_as_launched, launches, groups), partial(_launched_answers, launches))


def _metric(model: Model) -> Any:
    if isinstance(model, PoincareModel):
        return Poincare(model.manifold.dim)
    return Torus(model.settings.norm == "l1") if isinstance(model, TorusE) else metric_of(model)


def _for_kernels(model: Model, points: Tensor) -> Tensor:
    """Launched points in float32, in the form that the model's metric takes."""
    if not isinstance(model, PoincareModel):
        return points.float()
    dim = model.manifold.dim
    rows = torch.empty(len(points), 2 * dim + 2)
    split_in_two(points.contiguous().numpy(), dim, rows.numpy())
    rows[:, -2:-1] = conformal_factor(points[:, :dim])
    rows[:, -1] = points[:, dim].reciprocal() if isinstance(model, RotH) else 1
    return rows


def _launcher(launches: TorchLaunches) -> tuple[Hyperplane | Matrix, Tensor]:
    """A launcher, and a relation of its kind for each group."""
    model, (_, _, rows, sides) = launches.model, launches.groups.T
    relations, dim = launches.shard.relation_values(rows), model.manifold.dim
    is_head = torch.tensor(sides == HEAD)[:, None]
    offsets = relations.get("translation", torch.zeros(dim)) * is_head
    if isinstance(model, TransH):
        return Hyperplane(), torch.column_stack([relations["normal"], offsets])
    if isinstance(model, TransR):
        matrices = relations["matrix"]
    else:
        matrices = torch.where(is_head, relations["head_matrix"], relations["tail_matrix"])
    padded = torch.nn.functional.pad(matrices.unflatten(1, (dim, dim)), (0, -dim % WIDTH))
    numbered = torch.column_stack([torch.arange(len(rows)), offsets])
    return Matrix(padded.numpy(), isinstance(model, TransR)), numbered


def _as_launched(
    launches: TorchLaunches, groups: np.ndarray, table: Rows, ids: np.ndarray
) -> Iterator[Meeting]:
    """`groups` are the same queries as those of `launches`, but STILL."""
    step = max(1, _NUMBERS_TO_LAUNCH // launches.entity_width)
    for columns in (slice(start, start + step) for start in range(0, len(ids), step)):
        entities = launches.entities(table, ids[columns])
        for group, (_, _, row, side) in zip(groups, launches.groups.tolist(), strict=True):
            points = _for_kernels(launches.model, launches.candidates(entities, row, side))
            yield Meeting(group[None], select(points, entities, np.arange(len(points))), columns)


def _launched_answers(launches: TorchLaunches, answers: Rows) -> Tensor:
    order = launches.arrangement.order
    entities = launches.entities(answers, order)
    points = [
        launches.candidates(rows_in(entities, start, stop), row, side)
        for start, stop, row, side in launches.groups.tolist()
    ]
    return _for_kernels(launches.model, torch.cat(points))[order.argsort()]
