import tomllib

import pytest

from dist_rte.jobs.training import train
from dist_rte.recipes import BASE, RECIPES, layered
from dist_rte.resolution import resolve, unused_settings
from dist_rte.settings import (
    LossSettings,
    MarginSettings,
    ModelSettings,
    OptimizerSettings,
    StoppingSettings,
    ValidationSettings,
)


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_pins_every_setting_that_decides_what_is_learned(name):
    pinned, sections = (
        layered(name, None, {}).settings,
        [ModelSettings, LossSettings, OptimizerSettings, StoppingSettings],
    )
    if pinned["margin_policy"] != "fixed":
        sections.append(MarginSettings)
    if pinned["validate_every"]:
        sections.append(ValidationSettings)
    names = {setting for section in sections for setting in section.model_fields}
    assert names - set(unused_settings(resolve(pinned))) <= set(pinned)
    assert resolve(pinned).model_dump(include=set(pinned)) == pinned


@pytest.mark.parametrize(
    ("flags", "dim"), [({"manifold": "hyperbolic"}, 8), ({"manifold": "H8xS4"}, 12), ({"dim": 16}, 16)]
)
def test_a_recipes_dimension_gives_way_to_a_flag_or_a_signature(flags, dim):
    assert resolve(layered("paper-wn11", None, flags).settings).dim == dim


@pytest.mark.parametrize(
    ("recipe", "model", "policy"),
    [
        ("paper-wn18", "htransa", "htransa"),
        ("htransa-wn18", "transa", "transa"),
        ("htransa-wn18", "transe", "fixed"),
    ],
)
def test_a_recipes_margin_policy_gives_way_to_a_model(recipe, model, policy):
    assert (
        resolve(layered(recipe, None, {"model": model, "manifold": "euclidean"}).settings).margin_policy
        == policy
    )


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_states_only_what_differs_from_the_base(name):
    base, own = (tomllib.loads(file.read_text()) for file in (BASE, RECIPES[name]))
    assert not base.items() & own.items()


def test_the_options_of_a_recipes_model_give_way_to_another_model():
    settings = resolve(layered("best-wn18rr", None, {"model": "transe"}).settings)
    assert (settings.model, settings.squared, settings.negatives) == ("transe", False, 256)


@pytest.mark.quality
def test_the_papers_training_reaches_its_accuracy_on_wn11(real_graphs, tmp_path):
    given = layered("paper-wn11", None, {"manifold": "spherical", "dim": 8, "test_triples": 100}).settings
    assert train(real_graphs / "wn11", tmp_path, given)[1]["test"]["accuracy"] >= 0.82
