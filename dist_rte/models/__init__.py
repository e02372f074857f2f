"""Models in torch, one family a file."""

from dist_rte.errors import InputError
from dist_rte.geometry import parse_manifold
from dist_rte.models.model import HEAD, TAIL, Block, Model, Rows, Scope
from dist_rte.models.riemannian_transe import RiemannianTransE
from dist_rte.models.transe import TransE
from dist_rte.settings import ModelSettings

__all__ = ["HEAD", "MODELS", "TAIL", "Block", "Model", "Rows", "Scope", "build_model"]

MODELS: dict[str, type[Model]] = {"rte": RiemannianTransE, "transe": TransE}


def build_model(settings: ModelSettings) -> Model:
    if settings.model not in MODELS:
        raise InputError(f"unknown model {settings.model!r}: use one of {', '.join(MODELS)}")
    family = MODELS[settings.model]
    return family(parse_manifold(settings.manifold or family.default_manifold, settings.dim), settings)
