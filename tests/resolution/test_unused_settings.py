import json

import pytest
import torch

from dist_rte.errors import InputError
from dist_rte.models import MODELS, build_model
from dist_rte.models.transe import TransE
from dist_rte.parameter_server.group import SoloGroup
from dist_rte.recipes import RECIPES, layered
from dist_rte.resolution import refuse_unused, resolve, resolve_for_data, unused_settings
from dist_rte.settings import FIXED_SECTIONS
from dist_rte.training.allocation import allocate, initialise
from dist_rte.training.loop.planner import Planner
from dist_rte.training.loop.progress import Progress
from dist_rte.training.loop.stepper import Stepper
from tests.checkpoint.runs import write_graph
from tests.data.graphs import prepared

SMALL = {"dim": 4, "epochs": 1, "threads": 1, "backend": "torch"}
# Unlike the first step of Adagrad or a clipped one, this step shows the size of the gradient.
PLAIN_SGD = {"optimizer": "sgd", "lr": 0.01, "clip": 1e6}
# For each setting, a value that is no model's default.
OF_MODELS = {
    **{"init_spread": 0.6, "init_distance": 0.7, "init_length": 0.05, "init_angle": 20.0},
    **{"relation_rate": 3.0, "angle_rate": 30.0, "bias_rate": 3.0, "regularisation": 0.7, "frozen_epochs": 1},
}
OF_TRAINING = {"margin": 0.0, "temperature": 3.0, "relation_share": 0.9, "clip": 1e-3, "torch_batch": 1}
OF_MARGINS = {"margin": 0.01, "margin_mix": 1.0, "margin_floor": 1.0, "angle_weight": 9.0}
CASES = [
    *((PLAIN_SGD | {"model": name}, OF_MODELS) for name in MODELS),
    *(
        (PLAIN_SGD | {"model": name, "manifold": "S2xS2"}, OF_MODELS)
        for name in ("rte", "rte-rot", "unstructured")
    ),
    ({"model": "unstructured", "manifold": "S2xE2"}, OF_MODELS),
    ({"manifold": "E1xE1xE1xE1"}, OF_MODELS),
    *(({"model": name}, {"regulariser": "n3"}) for name in ("transe", "rescal", "rte-rot")),
    *(
        ({"loss": loss, "sampler": sampler, "own_weight": 0, "margin": 0.1}, OF_TRAINING)
        for loss in ("margin", "softmax", "logistic")
        for sampler in ("uniform", "mixed")
    ),
    ({"loss": "margin", "sampler": "degree", "own_weight": 0.9, "margin": 0.1}, OF_TRAINING),
    *(({"model": "transe", "loss": "logistic", "negatives": count}, OF_TRAINING) for count in (1, 2, 3)),
    *(({"optimizer": name}, {"clip": 1e-3}) for name in ("adagrad", "adam")),
    ({"backend": "fused"}, OF_TRAINING),
    ({"model": "transe", "loss": "margin"}, OF_MARGINS),
    ({"model": "transa", "margin_floor": 0}, OF_MARGINS),
]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    data = write_graph(tmp_path_factory.mktemp("data"), entities=24, triples=120)
    return prepared(data, tmp_path_factory.mktemp("ready"))


def parameters_after_an_epoch(graph, given):
    settings, group, start = resolve_for_data(resolve(given), graph), SoloGroup(), Progress().position
    model = build_model(settings)
    shard = allocate(model, graph, settings, group)
    initialise(shard, model, graph, settings)
    step = Stepper(model, shard, graph, settings)
    step.get_ready(start)
    for planned in Planner(graph, settings, group).rounds(start):
        step(planned.plan, 0.5)
    # An angle that rotates nothing is stored, but no score depends on it.
    blocks = [block for block in shard.trained_blocks if block.name != "angles" or model.manifold.planes()]
    return torch.cat([shard.values(block).flatten() for block in blocks])


@pytest.mark.slow
@pytest.mark.parametrize(("run", "changes"), CASES, ids=[json.dumps(run) for run, _ in CASES])
def test_a_setting_counts_as_unused_exactly_when_changing_it_changes_no_parameter(graph, run, changes):
    before = parameters_after_an_epoch(graph, SMALL | run)
    without_effect = {
        name
        for name, value in changes.items()
        if torch.allclose(parameters_after_an_epoch(graph, SMALL | run | {name: value}), before, atol=1e-5)
    }
    assert changes.keys() & unused_settings(resolve(SMALL | run)).keys() == without_effect


def check(flags, recipe=None, config=None, before=None):
    """Return the settings, unless one is refused."""
    given, explicit = layered(recipe, config, flags)
    settings = resolve(given)
    refuse_unused(explicit, settings, before)
    return settings


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"model": "transe", "init_length": 1}, "init_length is for rte, rte-rot, and not for transe"),
        ({"model": "complex", "norm": "l2"}, "norm is for transe, "),
        ({"model": "rte", "clip": 2}, "clip is for the sgd optimizer, and not for adagrad"),
        ({"start": "structure", "init_from": "old"}, "start is for new runs"),
        ({"torch_compile": True}, "torch_compile is for the torch backend, and not for fused"),
        ({"max_radius": 16}, "max_radius is for hyperbolic factors, and not for rte-rot on"),
        ({"model": "murp", "max_radius": 16}, "is for rte, rte-rot, unstructured, and not for murp"),
        ({"model": "transa", "margin": 1}, "takes margin_floor"),
        ({"model": "transa", "angle_penalty": "log-cos"}, "is for the margin policy htransa"),
        ({"margin_refresh_epochs": 2, "margin_mix": 1}, "margin_mix is for .*; margin_refresh_epochs is for"),
    ],
)
def test_the_refusal_says_what_uses_the_setting(flags, cause):
    with pytest.raises(InputError, match=cause):
        check(flags)


def test_turning_off_what_is_off_is_accepted():
    flags = {"model": "unstructured", "regularisation": 0, "margin_policy": "fixed", "frozen_epochs": 0}
    assert check(flags).regularisation == 0


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_may_hold_unused_settings_but_a_flag_beside_it_may_not(recipe):
    flags = {"model": "distmult", "manifold": "euclidean", "optimizer": "adam"}
    assert "clip" in unused_settings(check(flags, recipe))
    with pytest.raises(InputError, match=r"^clip is for"):
        check(flags | {"clip": 1.0}, recipe)


def test_a_config_may_hold_unused_settings_only_if_it_lists_every_setting(tmp_path, graph):
    names = {name for section in FIXED_SECTIONS for name in section.model_fields}
    values = resolve_for_data(resolve({"model": "transe"}), graph).model_dump(include=names)
    config = tmp_path / "best.toml"
    config.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in values.items()))
    assert check({}, config=config).model_dump(include=names) == values
    config.write_text('model = "transe"\ninit-angle = 3')
    with pytest.raises(InputError, match="init_angle is for rte-rot"):
        check({}, config=config)


def test_a_value_of_the_run_before_may_be_repeated_but_not_changed():
    before = resolve({"model": "transe", "clip": 2})
    assert check({"model": "transe", "clip": 2}, before=before).clip == 2
    with pytest.raises(InputError, match="clip is for"):
        check({"model": "transe", "clip": 3}, before=before)


class Turning(TransE):
    options = frozenset({"init_angle"})


class Inheriting(MODELS["rte-rot"]):
    pass


def test_a_users_model_takes_the_options_that_it_names():
    model = f"{__name__}:Turning"
    assert check({"model": model, "init_angle": 3}).init_angle == 3
    with pytest.raises(InputError, match="`options` do not name it"):
        check({"model": model, "init_length": 3})


def test_a_users_subclass_inherits_the_options_and_defaults_of_a_built_in_model(graph):
    flags = {"init_angle": 3, "curvature": 0.5, "backend": "torch"}
    own, built_in = (
        resolve_for_data(check(flags | {"model": name}), graph).model_dump(exclude={"model"})
        for name in (f"{__name__}:Inheriting", "rte-rot")
    )
    assert own == built_in
