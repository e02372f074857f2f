"""The table of models: each one's class, the settings that it takes, and its defaults.

To add a model, write its class in `dist_rte/models/` and add it to `DECLARATIONS`. A setting of its own is a
field in this file, named in its `options`. The table is kept out of the classes because they import torch,
which `--help` must not wait for.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from dist_rte.settings.section import Section

if TYPE_CHECKING:
    from dist_rte.settings import Settings

DEFAULT_DIM = 32
MAX_DIM = 4096
# The greatest radius for hyperbolic points in float32, whose inner products err by about 1e-7 cosh²(radius).
FLOAT32_RADIUS = 6.0


@dataclass(frozen=True)
class Declaration:
    """A model's class name, settings and defaults, which can be read without importing torch."""

    implementation: str
    """Its class, as module:Class within `dist_rte.models`."""
    default_manifold: str = "euclidean"
    options: frozenset[str] = frozenset()
    """The settings that it takes, of those that only some models take."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Its defaults, where they differ from those of the fields. An `lr` here is for Adagrad."""
    defaults_for: Callable[["Settings", int, int], dict[str, Any]] = lambda settings, entities, triples: {}
    """Returns the defaults that depend on the graph's size. They must not change the parameters' shapes."""
    margin_policy: str | None = None
    """The margin policy that the model's name stands for, if any."""
    ignores: frozenset[str] = frozenset()
    """Settings that most models use and this one does not."""
    ignores_on_spheres: frozenset[str] = frozenset()
    """Settings that it does not use when every factor is a sphere, since points then start anywhere."""


class _CommonSettings(Section):
    task: Literal["links", "hierarchy"] = "links"
    """What to learn: to predict missing triples (links), or the shape of a taxonomy or ontology whose rows
    are child and parent (hierarchy)."""
    model: str = "rte-rot"
    """The scoring model. rte-rot is Riemannian TransE after a rotation. Give your own as module:Class."""
    manifold: str | None = None
    """The space of the embeddings: euclidean, spherical, hyperbolic, product-spherical, product-hyperbolic,
    a signature such as H8xS4xE4, or auto, which chooses by short trials."""
    dim: int | None = Field(default=None, ge=1, le=MAX_DIM)
    """The dimension of an entity's embedding. By default 32, or the sum of a signature's dimensions."""
    biases: bool = False
    """Learn a bias for each entity, which is added to the scores of its triples."""
    bias_rate: float = Field(default=1.0, ge=0)
    """Multiplies the learning rate of the biases."""
    reciprocal: bool = False
    """Learn an inverse of each relation, and use it to predict heads."""
    regulariser: Literal["l2", "n3"] = "l2"
    """Whether regularisation penalises the squares (l2) or the cubes (n3) of the parameters."""
    regularisation: float = Field(default=0.0, ge=0)
    """The weight of the penalty on the Euclidean parameters of each positive triple."""
    init_spread: float = Field(default=0.2, gt=0, le=100)
    """Roughly how far from the origin the embeddings start."""
    start: Literal["random", "structure"] = "random"
    """Start the entities at random points, or also smooth those over the graph, so that linked entities
    start near each other (structure)."""


class _TransESettings(Section):
    norm: Literal["l1", "l2"] = "l2"
    """The norm that measures distance."""
    unit_entities: bool = False
    """Keep the entities' embeddings at length 1."""
    margin_policy: Literal["fixed", "transa", "htransa"] = "fixed"
    """Use one margin in the margin loss (fixed), adapt it to each entity's neighbours (transa), or also to
    hierarchies (htransa)."""


class _HyperbolicSettings(Section):
    max_radius: float = Field(default=FLOAT32_RADIUS, ge=1, le=30)
    """How far from the origin a point may lie in each hyperbolic factor. Above 6, the parameters are float64,
    and take twice the memory."""


class _RteSettings(Section):
    init_distance: float = Field(default=3.0, gt=0, le=1000)
    """Roughly how far from the origin the relations' attraction points start."""
    init_length: float = Field(default=0.3, ge=0, le=100)
    """How far a relation moves entities at the start."""


class _RteRotSettings(Section):
    squared: bool = False
    """Score by the square of the distance."""
    curvature: float = Field(default=1.0, ge=1e-4, le=1e4)
    """The magnitude of the curvature. Distances are divided by its square root, in Euclidean space too."""
    init_angle: float = Field(default=180.0, ge=0, le=180)
    """The largest angle, in degrees, by which a relation rotates each plane at the start."""
    relation_rate: float = Field(default=1.0, ge=0)
    """Multiplies the learning rate of the relations' lengths, attraction points and shifts."""
    angle_rate: float = Field(default=1.0, ge=0)
    """Multiplies the learning rate of the relations' angles."""
    stretch_rate: float = Field(default=0.0, ge=0)
    """Above 0, each relation also scales the head along each axis, and this multiplies the learning rate of
    the scales. It needs the euclidean manifold."""


class ModelSettings(_RteRotSettings, _RteSettings, _HyperbolicSettings, _TransESettings, _CommonSettings):
    """The settings of every built-in model in one class, since flags and TOML keys share one namespace."""


def _rte_rot_defaults_for(settings: "Settings", entities: int, triples: int) -> dict[str, Any]:
    """Return rte-rot's defaults that depend on the graph's size and density, and on the dimension.

    In a dense graph each entity takes more optimizer steps, so they must be shorter, and it overfits more
    easily. With few dimensions they must be shorter too, or a relation's length can run away, and its move
    then gathers all entities in one point.
    """
    density = min(max(triples / entities, 2), 32)
    lr = 0.5 / density
    limit = (settings.dim or DEFAULT_DIM) / 80
    by_optimizer = (
        {"lr": min(lr, limit), "relation_rate": 0.005 / lr, "angle_rate": 0.2 / lr, "bias_rate": 0.09}
        if settings.optimizer == "sgd"
        else {"angle_rate": 5.0}
    )
    return by_optimizer | {
        "epochs": min(max(3_000_000 // triples, 40), 200),
        "clip": 2 * density**0.6,
        "regularisation": min(0.0004 * density**2, 0.1),
        "own_weight": min(0.0013 * density**2, 0.35) if settings.sharing == "chunk" else 0.0,
        "temperature": 0.47 if settings.loss == "logistic" else 1.0,
        "margin": 0.2 if settings.loss == "logistic" else 2.0,
    }


_NORM = frozenset({"norm"})
_TRANSE = Declaration("transe:TransE", options=frozenset(_TransESettings.model_fields))
_BILINEAR = {"temperature": 1.0, "lr": 3.0, "init_spread": 1.0, "regulariser": "n3", "regularisation": 0.05}
_SME = {"temperature": 0.2, "lr": 1.0}
_POINCARE = {"biases": True, "reciprocal": True, "temperature": 1.0, "init_spread": 0.01}

DECLARATIONS: dict[str, Declaration] = {
    "rte": Declaration(
        "riemannian_transe:RiemannianTransE",
        default_manifold="product-hyperbolic",
        options=frozenset({*_RteSettings.model_fields, "margin_policy", "max_radius"}),
        ignores_on_spheres=frozenset({"init_spread", "init_distance"}),
    ),
    "rte-rot": Declaration(
        "rotating:RotatingTransE",
        options=frozenset({*_RteSettings.model_fields, *_RteRotSettings.model_fields, "max_radius"}),
        defaults={
            **{"squared": True, "curvature": 0.25, "biases": True, "reciprocal": True},
            **{"init_spread": 0.03, "init_distance": 2.0, "init_length": 0.2, "init_angle": 135.0},
            **{"loss": "logistic", "sampler": "mixed", "negatives": 128, "chunk_size": 32},
            **{"optimizer": "sgd", "relation_share": 0.25},
        },
        defaults_for=_rte_rot_defaults_for,
        ignores_on_spheres=frozenset({"init_distance"}),
    ),
    "transe": _TRANSE,
    "transa": replace(_TRANSE, margin_policy="transa"),
    "htransa": replace(_TRANSE, margin_policy="htransa"),
    "transh": Declaration("translations:TransH", options=_NORM),
    "transr": Declaration("translations:TransR", options=_NORM),
    "transd": Declaration("translations:TransD", options=_NORM),
    "toruse": Declaration("translations:TorusE", options=_NORM),
    "rotate": Declaration("translations:RotatE"),
    "rescal": Declaration(
        "bilinear:Rescal", defaults={"temperature": 1.0, "lr": 1.0, "regularisation": 0.01}
    ),
    "distmult": Declaration("bilinear:DistMult", defaults=_BILINEAR),
    "complex": Declaration("bilinear:ComplEx", defaults=_BILINEAR),
    "hole": Declaration("bilinear:HolE", defaults={"temperature": 0.2}),
    "analogy": Declaration("bilinear:Analogy", defaults=_BILINEAR),
    "unstructured": Declaration(
        "energies:Unstructured",
        default_manifold="hyperbolic",
        options=frozenset({"max_radius"}),
        defaults={"max_radius": 24.0},
        ignores_on_spheres=frozenset({"init_spread"}),
    ),
    "se": Declaration(
        "energies:StructuredEmbedding",
        options=_NORM,
        defaults={"norm": "l1", "temperature": 0.5, "lr": 1.0},
        ignores=frozenset({"init_spread"}),  # entities start on the unit sphere, and matrices as identities
    ),
    "sme": Declaration("energies:LinearSme", defaults=_SME),
    "sme-bilinear": Declaration("energies:BilinearSme", defaults=_SME),
    "murp": Declaration("hyperbolic:MuRP", default_manifold="hyperbolic", defaults=_POINCARE),
    "roth": Declaration("hyperbolic:RotH", default_manifold="hyperbolic", defaults=_POINCARE),
}

# The settings that only some models take.
OPTIONS = frozenset(option for declared in DECLARATIONS.values() for option in declared.options)
# These change the scoring function or the stored parameters, so other models must have them at their default.
STRUCTURAL_OPTIONS = (
    "norm",
    "unit_entities",
    "margin_policy",
    "squared",
    "curvature",
    "stretch_rate",
    "max_radius",
)


def models_taking(option: str) -> str:
    """Return the names of the models that take an option, with commas between them."""
    return ", ".join(name for name, declared in DECLARATIONS.items() if option in declared.options)
