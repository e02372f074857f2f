"""Turn what the user chose into the settings of a run, and refuse those that conflict.

`settings.defaults` has the defaults and their order of precedence.
"""

from collections.abc import Mapping
from typing import Any

from dist_rte.checkpoint.manifest import RunManifest
from dist_rte.data.prepared import PreparedGraph, has_labels
from dist_rte.errors import InputError
from dist_rte.models import Model, build_model, declaration_of, fused_form
from dist_rte.settings import FIXED_SECTIONS, ResourceSettings, Settings, SplitSettings, StoppingSettings
from dist_rte.settings.defaults import can_be_reciprocal, model_name, with_graph_defaults, with_model_defaults
from dist_rte.settings.defaults import with_defaults as with_defaults

_FIXED = [name for section in (*FIXED_SECTIONS, SplitSettings) for name in section.model_fields]


def resolve(given: Mapping[str, Any], resumed: RunManifest | None = None) -> Settings:
    """Return a value for every setting, except those that depend on the data or the cluster.

    When a run is resumed, a setting that cannot change keeps the run's value unless this command gives one.
    So does a setting of when to stop that the last command did not give, even if its default has changed.
    """
    inherited = {}
    if resumed:
        before = resumed.parsed_settings()
        stopping = set(StoppingSettings.model_fields).difference(resumed.given)
        inherited = before.model_dump(include={*_FIXED, *stopping})
        # Check this first: the run's other settings may not suit another model, which would hide the cause.
        _refuse_changes_in(["model"], Settings.parse({**inherited, **given}), before)
    chosen = {**inherited, **given}
    settings = with_model_defaults(chosen, declaration_of(model_name(chosen)))
    model = build_model(settings)
    _refuse_conflicts(settings, model)
    backend = "fused" if settings.device == "cpu" and fused_form(model) else "torch"
    return with_defaults(settings, dim=model.manifold.dim, backend=backend)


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
    if declaration_of(settings.model).margin_policy not in (None, settings.margin_policy):
        raise InputError(f"model {settings.model} is a margin policy, and cannot have {policy}")
    if is_adaptive and settings.loss != "margin":
        raise InputError(f"{policy} needs the margin loss, not {settings.loss}")
    if settings.reciprocal and not can_be_reciprocal(settings):
        raise InputError(
            "reciprocal relations give each direction half of the negatives: "
            "use an even number of negatives and side_choice even, or --no-reciprocal"
        )


def resolve_for_evaluation(trained: Settings, resources: ResourceSettings) -> Settings:
    """Return a trained run's settings, with the resources that an evaluation asks for."""
    return resolve(trained.model_dump() | resources.model_dump(include=set(ResourceSettings.model_fields)))


def resolve_for_data(settings: Settings, graph: PreparedGraph) -> Settings:
    """Complete the result of `resolve` with the defaults that depend on the graph."""
    is_labelled = has_labels(graph.held_out("valid"))
    if settings.select_by == "accuracy" and not is_labelled:
        raise InputError("select_by is accuracy, but the validation split has no triples labelled false")
    return with_graph_defaults(
        settings, declaration_of(settings.model), graph.entities, graph.triples, is_labelled
    )


def refuse_changes(settings: Settings, resumed: RunManifest) -> None:
    """Raise an InputError if a setting that decides what is learned differs from the resumed run's."""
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
