"""From what the user gave to a value for every setting, in agreement with the run being resumed."""

from collections.abc import Mapping
from typing import Any

from dist_rte.checkpoint.manifest import RunManifest
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import InputError
from dist_rte.evaluation.evaluator import has_labels
from dist_rte.kernels.fused import fused_form
from dist_rte.models import build_model
from dist_rte.settings import FIXED_SECTIONS, ResourceSettings, Settings, StoppingSettings
from dist_rte.training.optimizers import DEFAULT_RATES

SHARE_FROM_NEGATIVES = 8
_FIXED = [name for section in FIXED_SECTIONS for name in section.model_fields]


def resolve(given: Mapping[str, Any], resumed: RunManifest | None = None) -> Settings:
    """All but what depends on the data or the cluster.

    A setting that the user left out, both times, keeps the run's value even if its default has changed.
    """
    inherited = {}
    if resumed:
        kept = {*_FIXED, *StoppingSettings.model_fields}.difference(resumed.given)
        inherited = resumed.parsed_settings().model_dump(include=kept)
    settings = Settings.parse({**inherited, **given})
    model = build_model(settings)
    if settings.backend == "fused" and (settings.device != "cpu" or not fused_form(model)):
        raise InputError(
            f"there is no fused kernel for {settings.model} on {settings.device}: leave backend out"
        )
    if settings.workers and (settings.min_workers or 0) > settings.workers:
        raise InputError(
            f"min_workers is {settings.min_workers}, which is more than the {settings.workers} workers"
        )
    return with_defaults(
        settings,
        manifold=model.default_manifold,
        dim=model.manifold.dim,
        sharing="chunk" if settings.negatives >= SHARE_FROM_NEGATIVES else "none",
        lr=DEFAULT_RATES[settings.optimizer],
        backend="fused" if settings.device == "cpu" and fused_form(model) else "torch",
    )


def resolve_for_evaluation(trained: Settings, resources: ResourceSettings) -> Settings:
    return resolve(trained.model_dump() | resources.model_dump(include=set(ResourceSettings.model_fields)))


def resolve_for_data(settings: Settings, graph: PreparedGraph) -> Settings:
    is_labelled = has_labels(graph.held_out("valid"))
    if settings.select_by == "accuracy" and not is_labelled:
        raise InputError("select_by is accuracy, but the validation split has no triples labelled false")
    return with_defaults(settings, select_by="accuracy" if is_labelled else "mrr")


def with_defaults(settings: Settings, **defaults: Any) -> Settings:
    return settings.model_copy(
        update={name: value for name, value in defaults.items() if getattr(settings, name) is None}
    )


def refuse_changes(settings: Settings, resumed: RunManifest) -> None:
    before = resumed.parsed_settings()
    changes = [
        f"{name} is {getattr(settings, name)}, not {getattr(before, name)}"
        for name in _FIXED
        if getattr(settings, name) not in (None, getattr(before, name))
    ]
    if changes:
        raise InputError(f"cannot resume the run with other settings: {'; '.join(changes)}. Use a new --out")
