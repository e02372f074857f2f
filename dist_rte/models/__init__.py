"""Models in torch, one family a file. `settings.models` lists them, with their settings and defaults."""

import pkgutil
import sys

from dist_rte.errors import InputError
from dist_rte.geometry import parse_manifold
from dist_rte.kernels.fused import FusedModel, Regulariser, factor_array, has_kernels
from dist_rte.models.biases import WithBiases, without_biases
from dist_rte.models.model import Block, KernelSpec, Model, Rows, Scope
from dist_rte.settings.models import (
    DECLARATIONS,
    STRUCTURAL_OPTIONS,
    Declaration,
    ModelSettings,
    models_taking,
)
from dist_rte.triples import HEAD, TAIL, Side

__all__ = [
    "HEAD",
    "MODELS",
    "TAIL",
    "Block",
    "Model",
    "Rows",
    "Scope",
    "Side",
    "build_model",
    "declaration_of",
    "family_of",
    "fused_form",
    "kernel_spec_of",
]


def _load(declared: Declaration) -> type[Model]:
    """Import a built-in model's class and give it its declared defaults, so that subclasses inherit them."""
    family: type[Model] = pkgutil.resolve_name(f"{__name__}.{declared.implementation}")
    family.default_manifold, family.options = declared.default_manifold, declared.options
    family.defaults = dict(declared.defaults)
    family.defaults_for = staticmethod(declared.defaults_for)  # type: ignore[method-assign,assignment]
    return family


MODELS: dict[str, type[Model]] = {name: _load(declared) for name, declared in DECLARATIONS.items()}


def family_of(name: str) -> type[Model]:
    """Return the class of a built-in model, or import a user's own, whose name is module:Class."""
    if name in MODELS:
        return MODELS[name]
    if ":" not in name:
        raise InputError(f"unknown model {name!r}: use one of {', '.join(MODELS)}, or module:Class")
    # `python -m` looks in the working directory, and the installed command should find the same.
    sys.path.append("")
    try:
        family = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the model {name}: {error}") from None
    finally:
        # Remove our own entry, which is the last of its kind: the caller may have one too.
        sys.path.pop(len(sys.path) - 1 - sys.path[::-1].index(""))
    if not (isinstance(family, type) and issubclass(family, Model)):
        raise InputError(f"{name} is not a subclass of dist_rte.models.Model")
    return family


def declaration_of(name: str) -> Declaration:
    """Return a model's options and defaults: from the table, or for a user's own model from its class."""
    if name in DECLARATIONS:
        return DECLARATIONS[name]
    family = family_of(name)
    return Declaration(
        name, family.default_manifold, frozenset(family.options), family.defaults, family.defaults_for
    )


def build_model(settings: ModelSettings) -> Model:
    """Return the model that the settings describe, or raise an InputError if they do not suit it."""
    family = family_of(settings.model)
    for option in STRUCTURAL_OPTIONS:
        value = getattr(settings, option)
        if option not in family.options and value != ModelSettings.model_fields[option].default:
            raise InputError(f"{option} {value} is for {models_taking(option)}, and not for {settings.model}")
    manifold = parse_manifold(settings.manifold or family.default_manifold, settings.dim, settings.max_radius)
    model = family(manifold, settings)
    return WithBiases(model) if settings.biases else model


def kernel_spec_of(model: Model) -> KernelSpec | None:
    """Return how the kernels compute a model, apart from its biases, or None if they cannot.

    They cannot if the model's own class does not define `kernel_spec`, or if they lack its manifold.
    """
    model = without_biases(model)
    return model.kernel_spec() if "kernel_spec" in vars(type(model)) and has_kernels(model.manifold) else None


def fused_form(model: Model) -> FusedModel | None:
    """Return a model in the form that the fused kernels train, or None if only autograd can train it."""
    spec, settings = kernel_spec_of(model), model.settings
    if spec is None or spec.transform is None:
        return None
    if not all(_is_fusable(block, model) for block in without_biases(model).blocks()):
        return None
    is_cubic = {"l2": False, "n3": True}[settings.regulariser]
    regulariser = Regulariser(float(settings.regularisation / model.directions), is_cubic, spec.is_complex)
    return FusedModel(spec.transform, spec.metric, factor_array(model.manifold), regulariser)


def _is_fusable(block: Block, model: Model) -> bool:
    """Return whether the fused step can train a block: the embeddings or a relation block,
    in the precision of the model's manifold, on a manifold that it has.
    """
    is_read = block.scope == "relation" or block.name == "embedding"
    return is_read and block.dtype == model.manifold.dtype and has_kernels(block.manifold)
