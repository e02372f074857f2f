from functools import partial

import pytest

from dist_rte.models import MODELS
from dist_rte.resolution import resolve, resolve_for_data
from dist_rte.tuning.space import Range, carried_over, space_around
from tests.data.graphs import prepared


@pytest.fixture(scope="module")
def graph(data_folder, tmp_path_factory):
    return prepared(data_folder, tmp_path_factory.mktemp("ready"))


def resolved(graph, given, drawn):
    return resolve_for_data(resolve(given | drawn), graph)


@pytest.mark.parametrize("model", MODELS)
def test_each_models_space_is_centred_on_its_own_defaults(graph, model):
    settings_of = partial(resolved, graph, {"model": model})
    defaults, space = settings_of({}), space_around(settings_of, {"model": model})
    assert {"lr", "negatives"} <= set(space)
    for name, axis in space.items():
        if isinstance(axis, Range):
            assert axis.low * axis.high == pytest.approx(getattr(defaults, name) ** 2)
        else:
            assert axis[0] == getattr(defaults, name)
        assert all(settings_of({name: value}).backend == defaults.backend for value in axis)


def test_what_is_given_or_has_no_effect_is_not_searched(graph):
    given = {"model": "transe", "loss": "margin", "lr": 0.1}
    space = space_around(partial(resolved, graph, given), given)
    assert "margin" in space
    assert not {"lr", "temperature", "manifold", "margin_floor"} & set(space)


def test_a_value_from_a_sample_keeps_its_ratio_to_a_default_that_follows_the_graph():
    on_sample, on_whole = (resolve({"lr": lr}) for lr in (0.5, 0.125))
    others = {"init_spread": 0.1, "negatives": 32, "biases": False}
    assert carried_over({"lr": 1.0} | others, on_sample, on_whole) == {"lr": 0.25} | others
