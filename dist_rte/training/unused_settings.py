"""Which settings have no effect on a run, so that one which the user gave is refused and not ignored."""

from collections.abc import Collection, Iterator

from dist_rte.errors import InputError
from dist_rte.models import Model, build_model, declaration_of, family_of
from dist_rte.settings import Settings
from dist_rte.settings.defaults import with_graph_defaults
from dist_rte.settings.models import DECLARATIONS, OPTIONS, models_taking

# These values ask for a feature to be off, which a run without the feature does as asked.
_OFF = {
    "margin_policy": "fixed",
    "stretch_rate": 0,
    "regularisation": 0,
    "frozen_epochs": 0,
    "torch_compile": False,
    "patience": 0,
}
# Entities and triples. The check comes before the data is read, and only asks which defaults are above zero.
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
    """Return the settings that a resolved run does not use, each with the words that say what does."""
    settings = with_graph_defaults(settings, declaration_of(settings.model), *_ANY_GRAPH)
    reasons: dict[str, str] = {}
    for names, reason in (*_unused_by_model(settings), *_unused_in_training(settings)):
        for name in sorted(names):
            reasons.setdefault(name, reason)
    return reasons


def _unused_by_model(settings: Settings) -> Iterator[tuple[Collection[str], str]]:
    name, declared, model = settings.model, declaration_of(settings.model), build_model(settings)
    place, blocks = f"{name} on the manifold {settings.manifold}", model.blocks()
    hint = "" if name in DECLARATIONS else ", whose `options` do not name it"
    for option in sorted(OPTIONS - declared.options):
        yield [option], f"is for {models_taking(option)}, and not for {name}{hint}"
    yield declared.ignores, f"is for other models, and not for {name}"
    if all(factor.curvature > 0 for factor in model.manifold.factors):
        reason = f"is for Euclidean and hyperbolic factors, and not for {place}, where points start anywhere"
        yield declared.ignores_on_spheres, reason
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


def _unused_in_training(settings: Settings) -> Iterator[tuple[Collection[str], str]]:
    loss, policy = settings.loss, f"margin_policy {settings.margin_policy}"
    if loss == "softmax":
        yield ["margin"], "is for the margin and logistic losses, and not for softmax"
    if settings.margin_policy == "fixed":
        names = ["margin_mix", "margin_floor", "margin_refresh_epochs"]
        yield names, f"is for the margin policies transa and htransa, and not for {policy}"
    else:
        yield ["margin"], f"is for a fixed margin, and not for {policy}, which takes margin_floor"
    if settings.margin_policy != "htransa":
        yield ["angle_penalty", "angle_weight"], f"is for the margin policy htransa, and not for {policy}"
    # Under any loss, the temperature scales the logQ correction of mixed negatives and of the own negative.
    if settings.sampler != "mixed" and not settings.own_weight:
        if loss == "margin":
            yield ["temperature"], "is for the softmax and logistic losses, and not for the margin loss"
        if loss == "logistic" and settings.negatives <= (2 if settings.side_choice == "even" else 1):
            yield ["temperature"], "is for a logistic loss with more than one negative on a side"
    if settings.sampler != "mixed":
        yield ["relation_share"], f"is for the mixed sampler, and not for {settings.sampler}"
    if settings.optimizer != "sgd":
        yield ["clip"], f"is for the sgd optimizer, and not for {settings.optimizer}"
    if settings.backend != "torch":
        yield ["torch_batch", "torch_compile"], f"is for the torch backend, and not for {settings.backend}"
    if settings.validate_every == 0:
        yield ["patience"], "is for runs that validate, and not for validate_every 0"
