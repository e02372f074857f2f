"""Where the value of each setting comes from. The first of these that has one wins:

1. a flag, or a keyword of `fit`;
2. the config file or recipe (`recipes.layered`);
3. the run that is resumed (`resolution.resolve`) or grown from (`training.warm_start.origin`);
4. the model's `defaults` in `settings.models`, or for a hierarchy those in this module;
5. the model's `defaults_for` the size of the graph, or the same for a hierarchy;
6. the default of the field or, where that is None, a rule in this module.

The first three are what is "chosen", and this module adds the rest: `with_model_defaults` before the data is
read, and `with_graph_defaults` after. Only what needs the built model or the cluster is left to callers:
`dim`, `backend`, `workers` and `threads`.
"""

from collections.abc import Mapping
from typing import Any

from dist_rte.settings import Settings
from dist_rte.settings.models import Declaration

_RATES = {"sgd": 0.01, "adagrad": 0.25, "adam": 0.02}
_ANGLE_WEIGHTS = {"log-cos": 0.2, "one-minus-cos": 0.5}
_SHARE_FROM_NEGATIVES = 8
# So sharp a softmax keeps points near the origin, where float32 is exact enough, and faster.
_SHARP_TEMPERATURE = 0.1

HIERARCHY_MODEL = "unstructured"
_HIERARCHY = {"max_radius": 30.0, "negatives": 16, "temperature": 0.35}
_HIERARCHY_DIM = 10


def model_name(chosen: Mapping[str, Any]) -> str:
    """Return the chosen model, or else the default one for the task, which is rte if margins are adaptive."""
    asked = Settings.parse(chosen)
    if "model" in chosen:
        return asked.model
    if asked.task == "hierarchy":
        return HIERARCHY_MODEL
    return "rte" if asked.margin_policy != "fixed" else asked.model


def own_defaults(model: Declaration) -> dict[str, Any]:
    """Return the defaults of a model that do not depend on the graph."""
    policy = {"margin_policy": model.margin_policy} if model.margin_policy else {}
    return {"manifold": model.default_manifold, **model.defaults, **policy}


def with_model_defaults(chosen: Mapping[str, Any], model: Declaration) -> Settings:
    """Return the chosen settings with every default that does not depend on the graph."""
    asked, defaults = Settings.parse(chosen), own_defaults(model)
    if asked.loss == "softmax" and asked.temperature <= _SHARP_TEMPERATURE:
        defaults.pop("max_radius", None)
    if asked.task == "hierarchy":
        is_signature = (asked.manifold or "")[-1:].isdigit()
        defaults |= _HIERARCHY | ({} if is_signature else {"dim": _HIERARCHY_DIM})
    if asked.optimizer != "adagrad":
        defaults.pop("lr", None)
    if not can_be_reciprocal(asked):
        defaults.pop("reciprocal", None)
    values = {"model": model_name(chosen), **defaults, **chosen}
    if Settings.parse(values).margin_policy != "fixed":
        values.setdefault("loss", "margin")
    settings = Settings.parse(values)
    return with_defaults(
        settings,
        margin_refresh_epochs=min(10, max(1, settings.epochs // 5)),
        angle_weight=_ANGLE_WEIGHTS[settings.angle_penalty],
        sharing="chunk" if settings.negatives >= _SHARE_FROM_NEGATIVES else "none",
    )


def with_graph_defaults(
    settings: Settings, model: Declaration, entities: int, triples: int, has_labels: bool = False
) -> Settings:
    """Return the settings with the defaults that depend on the graph's size filled in.

    `has_labels` says whether the validation split has triples labelled false, which makes accuracy the metric
    that picks the best epoch.
    """
    already_set = settings.model_dump(exclude_unset=True, exclude_none=True)
    defaults_for = _hierarchy_defaults_for if settings.task == "hierarchy" else model.defaults_for
    scaled = defaults_for(settings, entities, triples)
    rounded = {name: type(value)(float(f"{value:.3g}")) for name, value in scaled.items()}
    settings = settings.model_copy(update=rounded | already_set)
    # A validation, and the checkpoint of a new best, take time in proportion to the entities.
    affordable_interval = -(-(1_000_000 + 100 * entities) // triples)
    return with_defaults(
        settings,
        lr=_RATES[settings.optimizer],
        select_by="accuracy" if has_labels else "mrr",
        # Patience must outlast the plateau that comes before the rate has decayed.
        validate_every=max(affordable_interval, settings.epochs // 10),
    )


def _hierarchy_defaults_for(settings: Settings, entities: int, edges: int) -> dict[str, Any]:
    """Return the defaults for a hierarchy that depend on its size and dimension."""
    # With few directions, one long step can throw an entity into another branch.
    directions = min((settings.dim or _HIERARCHY_DIM) - 1, 9)
    lr = 0.1 if is_flat_hierarchy(settings) else 0.4 * directions**0.5
    return {"epochs": min(max(3_000_000 // edges, 8), 200), "lr": lr}


def is_flat_hierarchy(settings: Settings) -> bool:
    """Return whether a hierarchy's one factor is Euclidean, by its name or its signature."""
    return (settings.manifold or "").lower().startswith("e")


def with_defaults(settings: Settings, **defaults: Any) -> Settings:
    """Return the settings with each of `defaults` applied, where that setting is still None."""
    return settings.model_copy(
        update={name: value for name, value in defaults.items() if getattr(settings, name) is None}
    )


def can_be_reciprocal(settings: Settings) -> bool:
    """Return whether the negatives divide evenly between a relation and its inverse."""
    return settings.negatives % 2 == 0 and settings.side_choice == "even"
