"""Models in torch, one family a file."""

import pkgutil
import sys
from typing import Any

from dist_rte.errors import InputError
from dist_rte.geometry import parse_manifold
from dist_rte.models.biases import WithBiases
from dist_rte.models.bilinear import Analogy, ComplEx, DistMult, HolE, Rescal
from dist_rte.models.energies import BilinearSme, LinearSme, StructuredEmbedding, Unstructured
from dist_rte.models.hyperbolic import MuRP, RotH
from dist_rte.models.model import HEAD, TAIL, Block, Model, Rows, Scope
from dist_rte.models.riemannian_transe import RiemannianTransE
from dist_rte.models.rotating import RotatingTransE
from dist_rte.models.transe import TransE
from dist_rte.models.translations import RotatE, TorusE, TransD, TransH, TransR
from dist_rte.settings import ModelSettings

__all__ = [
    "HEAD",
    "MODELS",
    "TAIL",
    "Block",
    "Model",
    "Rows",
    "Scope",
    "build_model",
    "defaults_of",
    "family_of",
]

MODELS: dict[str, type[Model]] = {
    "rte": RiemannianTransE,
    "rte-rot": RotatingTransE,
    "transe": TransE,
    "transa": TransE,
    "htransa": TransE,
    "transh": TransH,
    "transr": TransR,
    "transd": TransD,
    "toruse": TorusE,
    "rotate": RotatE,
    "rescal": Rescal,
    "distmult": DistMult,
    "complex": ComplEx,
    "hole": HolE,
    "analogy": Analogy,
    "unstructured": Unstructured,
    "se": StructuredEmbedding,
    "sme": LinearSme,
    "sme-bilinear": BilinearSme,
    "murp": MuRP,
    "roth": RotH,
}
# Settings that only some models take, each in its `options`.
_OPTIONS = ("norm", "unit_entities", "margin_policy", "squared", "curvature", "stretch_rate")


def family_of(name: str) -> type[Model]:
    """A name of ours, or module:Class for a user's own model."""
    if name in MODELS:
        return MODELS[name]
    if ":" not in name:
        raise InputError(f"unknown model {name!r}: use one of {', '.join(MODELS)}, or module:Class")
    # `python -m` looks in the working directory, and the installed command should find the same.
    if "" not in sys.path:
        sys.path.append("")
    try:
        family = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the model {name}: {error}") from None
    if not (isinstance(family, type) and issubclass(family, Model)):
        raise InputError(f"{name} is not a subclass of dist_rte.models.Model")
    return family


def defaults_of(name: str) -> dict[str, Any]:
    """The settings whose defaults differ for this model."""
    family = family_of(name)
    policy = {"margin_policy": name} if name in ("transa", "htransa") else {}
    return {"manifold": family.default_manifold, **family.defaults, **policy}


def build_model(settings: ModelSettings) -> Model:
    family = family_of(settings.model)
    for option in _OPTIONS:
        if (
            option not in family.options
            and getattr(settings, option) != ModelSettings.model_fields[option].default
        ):
            takers = ", ".join(name for name, other in MODELS.items() if option in other.options)
            raise InputError(
                f"{option} {getattr(settings, option)} is for {takers}, and not for {settings.model}"
            )
    model = family(parse_manifold(settings.manifold or family.default_manifold, settings.dim), settings)
    return WithBiases(model) if settings.biases else model
