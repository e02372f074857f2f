"""Which models have kernels, and their blocks in the form that kernels take."""

from typing import Any, NamedTuple

import numpy as np

from dist_rte.kernels.launches import Attraction, Translation
from dist_rte.kernels.metrics import Geodesic, Manhattan
from dist_rte.kernels.tiles import Table
from dist_rte.models import Block, Model
from dist_rte.models.riemannian_transe import RiemannianTransE
from dist_rte.models.transe import TransE

_LAUNCHERS: dict[type[Model], Any] = {RiemannianTransE: Attraction(), TransE: Translation()}


class FusedModel(NamedTuple):
    launcher: Any
    metric: Any


def fused_form(model: Model) -> FusedModel | None:
    """By exact type: a subclass may compute something else."""
    if type(model) not in _LAUNCHERS:
        return None
    return FusedModel(_LAUNCHERS[type(model)], Manhattan() if model.settings.norm == "l1" else Geodesic())


def as_table(block: Block, rows: np.ndarray) -> Table:
    factors = block.manifold.factors
    stops = np.cumsum([factor.width for factor in factors])
    fields = [
        (stop - factor.width, stop, factor.curvature) for stop, factor in zip(stops, factors, strict=True)
    ]
    return Table(rows, np.array(fields, np.int64))
