"""Which models have kernels, and their blocks in the form that kernels take."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dist_rte.geometry import Product
from dist_rte.kernels.jit import routine
from dist_rte.kernels.launches import Attraction, Isometry, Multiplication, Relation, Translation
from dist_rte.kernels.memory import address
from dist_rte.kernels.metrics import Dot, Geodesic, Manhattan
from dist_rte.kernels.penalties import Penalty
from dist_rte.kernels.tiles import Table, spread, tile_at
from dist_rte.models import Block, Model
from dist_rte.models.biases import WithBiases
from dist_rte.models.bilinear import Analogy, ComplEx, DistMult
from dist_rte.models.flat import InnerProductModel
from dist_rte.models.riemannian_transe import RiemannianTransE
from dist_rte.models.rotating import RotatingTransE
from dist_rte.models.transe import TransE

_LAUNCHERS: dict[type[Model], Callable[[Any], Any]] = {
    RiemannianTransE: lambda model: Attraction(),
    RotatingTransE: lambda model: Isometry(
        np.array(model.manifold.planes(), np.int64).reshape(-1, 2), model.stretches
    ),
    TransE: lambda model: Translation(),
    DistMult: lambda model: Multiplication(model.dim),
    ComplEx: lambda model: Multiplication(0),
    Analogy: lambda model: Multiplication(model.dim // 2),
}


class FusedModel(NamedTuple):
    launcher: Any
    metric: Any
    space: np.ndarray  # the factors in which points are launched and compared, whatever constrains the rows
    penalty: Penalty


def fused_form(model: Model) -> FusedModel | None:
    """By exact type: a subclass may compute something else."""
    model, settings = model.inner if isinstance(model, WithBiases) else model, model.settings
    if type(model) not in _LAUNCHERS:
        return None
    weight = settings.regularisation / model.directions
    penalty = Penalty(float(weight), settings.regulariser == "n3", isinstance(model, ComplEx))
    return FusedModel(_LAUNCHERS[type(model)](model), metric_of(model), _factors(model.manifold), penalty)


def metric_of(model: Model) -> Any:
    if isinstance(model, InnerProductModel):
        return Dot()
    if isinstance(model, RotatingTransE):
        return Geodesic(model.settings.squared, float(model.scale))
    return Manhattan() if model.settings.norm == "l1" else Geodesic()


def as_table(block: Block, rows: np.ndarray) -> Table:
    return Table(rows, _factors(block.manifold), float(block.rate), block.is_penalised)


def _factors(manifold: Product) -> np.ndarray:
    widths, curvatures = np.array([(factor.width, factor.curvature) for factor in manifold.factors]).T
    return np.stack([np.cumsum(widths) - widths, np.cumsum(widths), curvatures], 1)


@routine
def load_relation(model: FusedModel, tables: tuple[Table, ...], relation_id: int, relation: Relation) -> None:
    for block in range(len(tables)):
        rows = tables[block].rows
        spread(tile_at(relation.values, block), address(rows) + relation_id * rows.shape[1], rows.shape[1])
    model.launcher.prepare(relation)
