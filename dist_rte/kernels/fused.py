"""Which models have kernels, and their blocks in the form that kernels take."""

from typing import Any, NamedTuple

import numpy as np

from dist_rte.geometry import Product
from dist_rte.kernels.launches import Attraction, Translation
from dist_rte.kernels.metrics import Geodesic, Manhattan
from dist_rte.kernels.tiles import Table
from dist_rte.models import Model
from dist_rte.models.riemannian_transe import RiemannianTransE
from dist_rte.models.transe import TransE

_LAUNCHERS: dict[type[Model], Any] = {RiemannianTransE: Attraction(), TransE: Translation()}


class FusedModel(NamedTuple):
    launcher: Any
    metric: Any
    space: np.ndarray  # the factors in which points are launched and compared, whatever constrains the rows


def fused_form(model: Model) -> FusedModel | None:
    """By exact type: a subclass may compute something else."""
    if type(model) not in _LAUNCHERS or model.settings.regularisation:
        return None
    return FusedModel(_LAUNCHERS[type(model)], metric_of(model), _factors(model.manifold))


def metric_of(model: Model) -> Any:
    return Manhattan() if model.settings.norm == "l1" else Geodesic()


def as_table(manifold: Product, rows: np.ndarray) -> Table:
    return Table(rows, _factors(manifold))


def _factors(manifold: Product) -> np.ndarray:
    widths, curvatures = np.array([(factor.width, factor.curvature) for factor in manifold.factors]).T
    return np.stack([np.cumsum(widths) - widths, np.cumsum(widths), curvatures], 1)
