"""Turn what the user chose into the complete settings of a run.

Settings are refused if they conflict, if they would change a resumed run, or if the run would ignore them.
`settings.defaults` has the defaults and their order of precedence.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from dist_rte.checkpoint.manifest import RunManifest
from dist_rte.data.prepared import PreparedGraph, has_labels
from dist_rte.errors import InputError
from dist_rte.models import Model, build_model, declaration_of, family_of, fused_form
from dist_rte.settings import (
    FIXED_SECTIONS,
    SETTINGS_OF_LOSS,
    ResourceSettings,
    Settings,
    SplitSettings,
    StoppingSettings,
)
from dist_rte.settings.defaults import (
    HIERARCHY_MODEL,
    can_be_reciprocal,
    model_name,
    with_graph_defaults,
    with_model_defaults,
)
from dist_rte.settings.defaults import with_defaults as with_defaults
from dist_rte.settings.models import DECLARATIONS, OPTIONS, models_taking

_FIXED = [name for section in (*FIXED_SECTIONS, SplitSettings) for name in section.model_fields]
# A hierarchy has one model and one training step, which is a numba kernel.
_OF_EVERY_HIERARCHY = {
    **{"model": HIERARCHY_MODEL, "biases": False, "reciprocal": False, "regularisation": 0},
    **{"loss": "softmax", "optimizer": "adagrad", "device": "cpu", "backend": "fused"},
}


def resolve(given: Mapping[str, Any], resumed: RunManifest | None = None) -> Settings:
    """Return a value for every setting, except those that depend on the data or the cluster.

    A resumed run keeps its value of each setting that decides what is learned, unless `given` has one. It
    also keeps the stopping settings, such as `epochs`, that its last command left at their defaults, even if
    those defaults have changed since.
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
    model = _hierarchy_model(settings) if settings.task == "hierarchy" else build_model(settings)
    _refuse_conflicts(settings, model)
    backend = "fused" if _has_fused_step(settings, model) else "torch"
    return with_defaults(settings, dim=model.manifold.dim, backend=backend)


def _has_fused_step(settings: Settings, model: Model) -> bool:
    """Return whether numba kernels can train this run."""
    return settings.device == "cpu" and (settings.task == "hierarchy" or fused_form(model) is not None)


def _hierarchy_model(settings: Settings) -> Model:
    """Return the model of a hierarchy, or raise an InputError if the settings ask for one that it lacks."""
    for name, needed in _OF_EVERY_HIERARCHY.items():
        if getattr(settings, name) not in (needed, None):
            raise InputError(
                f"task hierarchy needs {name} {needed}, and not {getattr(settings, name)}: leave {name} out"
            )
    model = build_model(settings)
    first, *others = model.manifold.factors
    if others or first.curvature > 0:
        raise InputError(
            f"task hierarchy needs the manifold hyperbolic or euclidean, not {settings.manifold}"
        )
    if first.dim < 2:
        raise InputError("task hierarchy needs a dim of at least 2")
    return model


def _refuse_conflicts(settings: Settings, model: Model) -> None:
    """Raise an InputError if two settings, or a setting and the model, cannot be used together."""
    is_adaptive, policy = settings.margin_policy != "fixed", f"margin_policy {settings.margin_policy}"
    model.blocks()  # Building the blocks raises an InputError if the dimension does not suit the model.
    if settings.backend == "fused" and not _has_fused_step(settings, model):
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
    """Return the settings completed with the defaults that depend on the graph, such as `lr`."""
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
    """Raise an InputError that lists each of the named settings whose value differs from `before`."""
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


# These values ask for a feature to be off, which a run without the feature does as asked.
_OFF = {
    "margin_policy": "fixed",
    "stretch_rate": 0,
    "regularisation": 0,
    "frozen_epochs": 0,
    "torch_compile": False,
    "patience": 0,
    "start": "random",
    "hard_share": 0,
    "own_weight": 0,
}
# The entities and triples of a stand-in graph. Unused settings are found before the data is read, and that
# needs only to know which defaults are above zero.
_ANY_GRAPH = (1000, 10_000)


def refuse_unused(explicit: Collection[str], settings: Settings, before: Settings | None = None) -> None:
    """Raise an InputError if any of the `explicit` settings would have no effect on the run.

    `before` has the settings of the run that is resumed or grown from. Its values may always be repeated, so
    that the command which made a run works again.
    """
    problems = []
    for name, reason in unused_settings(settings).items():
        value = getattr(settings, name)
        is_off, is_repeated = value == _OFF.get(name), before is not None and value == getattr(before, name)
        if name in explicit and not is_off and not is_repeated:
            problems.append(f"{name} {reason}")
    if problems:
        pronoun = "it" if len(problems) == 1 else "them"
        raise InputError(f"{'; '.join(problems)}. This run would ignore {pronoun}, so leave {pronoun} out")


def unused_settings(settings: Settings) -> dict[str, str]:
    """Return the settings that would have no effect on a run, each with its reason.

    A reason reads on from the setting's name, as in "clip is for the sgd optimizer, and not for adam".
    """
    settings = with_graph_defaults(settings, declaration_of(settings.model), *_ANY_GRAPH)
    reasons: dict[str, str] = {}
    for names, reason in (
        *_unused_by_task(settings),
        *_unused_by_model(settings),
        *_unused_in_training(settings),
    ):
        for name in sorted(names):
            reasons.setdefault(name, reason)
    return reasons


def _unused_by_task(settings: Settings) -> Iterator[tuple[Collection[str], str]]:
    """Yield the names of settings that the run's task does not use, with the reason."""
    if settings.task == "hierarchy":
        drawing = ["sampler", "relation_share", "own_weight", "side_choice", "sharing", "chunk_size"]
        reason = "is for the task links: a hierarchy's structure decides it"
        yield [*drawing, "hard_share", "start", "init_spread"], reason
        yield ["valid_candidates"], "is for the task links: ancestors are ranked among all entities"


def _unused_by_model(settings: Settings) -> Iterator[tuple[Collection[str], str]]:
    """Yield the names of settings that the run's model or manifold does not use, with the reason."""
    name, declared, model = settings.model, declaration_of(settings.model), build_model(settings)
    place, blocks = f"{name} on the manifold {settings.manifold}", model.blocks()
    hint = "" if name in DECLARATIONS else ", whose `options` do not name it"
    for option in sorted(OPTIONS - declared.options):
        yield [option], f"is for {models_taking(option)}, and not for {name}{hint}"
    yield declared.ignores, f"is for other models, and not for {name}"
    if all(factor.curvature > 0 for factor in model.manifold.factors):
        reason = f"is for Euclidean and hyperbolic factors, and not for {place}, where points start anywhere"
        yield declared.ignores_on_spheres, reason
    if all(factor.curvature >= 0 for factor in model.manifold.factors):
        yield ["max_radius"], f"is for hyperbolic factors, and not for {place}"
    if not model.manifold.planes():
        yield ["init_angle", "angle_rate"], f"is for factors of dimension 2 or more, and not for {place}"
    if all(block.scope == "entity" for block in blocks):
        yield ["frozen_epochs"], f"is for models that learn relations, and not for {name}"
    if family_of(name).penalty is Model.penalty and not any(block.is_penalised for block in blocks):
        yield ["regularisation", "regulariser"], f"is for Euclidean parameters, and {place} has none"
    if not settings.regularisation:
        yield ["regulariser"], "is for runs with a regularisation above 0"
    if not settings.biases:
        yield ["bias_rate"], "is for runs with biases"


def _losses_reading(setting: str) -> str:
    """Return the names of the losses that use a setting, joined for a message."""
    return " and ".join(loss for loss, names in SETTINGS_OF_LOSS.items() if setting in names)


def _unused_in_training(settings: Settings) -> Iterator[tuple[Collection[str], str]]:
    """Yield the settings that the run's loss, sampler, optimizer or backend does not use, with the reason."""
    loss, policy = settings.loss, f"margin_policy {settings.margin_policy}"
    if "margin" not in SETTINGS_OF_LOSS[loss]:
        yield ["margin"], f"is for the {_losses_reading('margin')} losses, and not for {loss}"
    if settings.margin_policy == "fixed":
        names = ["margin_mix", "margin_floor", "margin_refresh_epochs"]
        yield names, f"is for the margin policies transa and htransa, and not for {policy}"
    else:
        yield ["margin"], f"is for a fixed margin, and not for {policy}, which takes margin_floor"
    if settings.margin_policy != "htransa":
        yield ["angle_penalty", "angle_weight"], f"is for the margin policy htransa, and not for {policy}"
    # Under any loss, the temperature scales the logQ correction of mixed negatives and of the self-negative.
    if settings.sampler != "mixed" and not settings.own_weight:
        if "temperature" not in SETTINGS_OF_LOSS[loss]:
            yield (
                ["temperature"],
                f"is for the {_losses_reading('temperature')} losses, and not for the {loss} loss",
            )
        if loss == "logistic" and settings.negatives <= (2 if settings.side_choice == "even" else 1):
            yield ["temperature"], "is for a logistic loss with more than one negative on a side"
    if settings.sampler != "mixed":
        yield ["relation_share"], f"is for the mixed sampler, and not for {settings.sampler}"
    if settings.optimizer != "sgd":
        yield ["clip"], f"is for the sgd optimizer, and not for {settings.optimizer}"
    if settings.backend != "torch":
        yield ["torch_batch", "torch_compile"], f"is for the torch backend, and not for {settings.backend}"
    if settings.init_from:
        yield ["start"], "is for new runs, and not for one that grows from init_from"
    if settings.validate_every == 0:
        yield ["patience"], "is for runs that validate, and not for validate_every 0"
