"""From what the user gave to a value for every setting, in agreement with the run being resumed."""

from collections.abc import Mapping
from typing import Any

from dist_rte.checkpoint.manifest import RunManifest
from dist_rte.data.prepared import PreparedGraph, has_labels
from dist_rte.errors import InputError
from dist_rte.kernels.fused import fused_form
from dist_rte.models import Model, build_model, defaults_of, family_of
from dist_rte.settings import FIXED_SECTIONS, ResourceSettings, Settings, SplitSettings, StoppingSettings
from dist_rte.training.margins import ANGLE_WEIGHTS
from dist_rte.training.optimizers import DEFAULT_RATES

SHARE_FROM_NEGATIVES = 8
_FIXED = [name for section in (*FIXED_SECTIONS, SplitSettings) for name in section.model_fields]


def resolve(given: Mapping[str, Any], resumed: RunManifest | None = None) -> Settings:
    """All but what depends on the data or the cluster.

    A setting that the user left out, both times, keeps the run's value even if its default has changed.
    """
    inherited = {}
    if resumed:
        before = resumed.parsed_settings()
        inherited = before.model_dump(
            include={*_FIXED, *StoppingSettings.model_fields}.difference(resumed.given) | {"model"}
        )
        # Before anything is built from the two, since what suits one model may not suit another.
        _refuse_changes_in(["model"], Settings.parse({**inherited, **given}), before)
    chosen = {**inherited, **given}
    settings = Settings.parse(_defaults_beside(chosen) | chosen)
    if settings.margin_policy != "fixed":
        settings = Settings.parse({"loss": "margin"} | settings.model_dump(exclude_unset=True))
    model = build_model(settings)
    _refuse_conflicts(settings, model)
    return with_defaults(
        settings,
        margin_refresh_epochs=min(10, max(1, settings.epochs // 5)),
        angle_weight=ANGLE_WEIGHTS[settings.angle_penalty],
        dim=model.manifold.dim,
        sharing="chunk" if settings.negatives >= SHARE_FROM_NEGATIVES else "none",
        backend="fused" if settings.device == "cpu" and fused_form(model) else "torch",
    )


def _defaults_beside(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The model's own, without those that the user's choices rule out."""
    asked = Settings.parse(chosen)
    name = "rte" if asked.margin_policy != "fixed" and "model" not in chosen else asked.model
    defaults = {"model": name} | defaults_of(name)
    if asked.optimizer != "adagrad":
        defaults.pop("lr", None)  # a model's own rate is for adagrad
    if not _can_be_reciprocal(asked):
        defaults.pop("reciprocal", None)
    return defaults


def _can_be_reciprocal(settings: Settings) -> bool:
    return settings.negatives % 2 == 0 and settings.side_choice == "even"


def _refuse_conflicts(settings: Settings, model: Model) -> None:
    is_adaptive, policy = settings.margin_policy != "fixed", f"margin_policy {settings.margin_policy}"
    model.blocks()  # they check the dimension
    if settings.backend == "fused" and (settings.device != "cpu" or not fused_form(model)):
        raise InputError(
            f"there is no fused kernel for this {settings.model} on {settings.device}: leave backend out"
        )
    if settings.workers and (settings.min_workers or 0) > settings.workers:
        raise InputError(
            f"min_workers is {settings.min_workers}, which is more than the {settings.workers} workers"
        )
    if defaults_of(settings.model).get("margin_policy") not in (None, settings.margin_policy):
        raise InputError(f"model {settings.model} is a margin policy, and cannot have {policy}")
    if is_adaptive and settings.loss != "margin":
        raise InputError(f"{policy} needs the margin loss, not {settings.loss}")
    if settings.reciprocal and not _can_be_reciprocal(settings):
        raise InputError(
            "reciprocal relations give each direction half of the negatives: "
            "use an even number of negatives and side_choice even, or --no-reciprocal"
        )


def resolve_for_evaluation(trained: Settings, resources: ResourceSettings) -> Settings:
    return resolve(trained.model_dump() | resources.model_dump(include=set(ResourceSettings.model_fields)))


def resolve_for_data(settings: Settings, graph: PreparedGraph) -> Settings:
    is_labelled = has_labels(graph.held_out("valid"))
    if settings.select_by == "accuracy" and not is_labelled:
        raise InputError("select_by is accuracy, but the validation split has no triples labelled false")
    # A validation, and the checkpoint of a new best, take time in proportion to the entities.
    every = -(-(1_000_000 + 100 * graph.entities) // graph.triples)
    scaled = family_of(settings.model).defaults_for(settings, graph.entities, graph.triples)
    chosen = settings.model_dump(exclude_unset=True, exclude_none=True)
    rounded = {name: type(value)(float(f"{value:.3g}")) for name, value in scaled.items()}
    settings = settings.model_copy(update=rounded | chosen)
    return with_defaults(
        settings,
        lr=DEFAULT_RATES[settings.optimizer],
        select_by="accuracy" if is_labelled else "mrr",
        # Patience must outlast the plateau that comes before the rate has decayed.
        validate_every=max(every, settings.epochs // 10),
    )


def with_defaults(settings: Settings, **defaults: Any) -> Settings:
    return settings.model_copy(
        update={name: value for name, value in defaults.items() if getattr(settings, name) is None}
    )


def refuse_changes(settings: Settings, resumed: RunManifest) -> None:
    _refuse_changes_in(_FIXED, settings, resumed.parsed_settings())


def _refuse_changes_in(names: list[str], settings: Settings, before: Settings) -> None:
    changes = [
        f"{name} is {getattr(settings, name)}, not {getattr(before, name)}"
        for name in names
        if getattr(settings, name) not in (None, getattr(before, name))
    ]
    if changes:
        raise InputError(
            f"cannot resume the run with other settings: {'; '.join(changes)}. "
            "Give the flags that it began with, or use a new --out"
        )
