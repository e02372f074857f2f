import pytest

import dist_rte
from dist_rte.resolution import resolve, resolve_for_data
from tests.checkpoint.runs import stopped_after, trained, write_graph
from tests.data.graphs import prepared


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    return prepared(
        write_graph(tmp_path_factory.mktemp("sparse"), triples=200), tmp_path_factory.mktemp("out")
    )


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    return prepared(
        write_graph(tmp_path_factory.mktemp("dense"), triples=3000), tmp_path_factory.mktemp("out")
    )


def test_a_denser_graph_gets_shorter_steps_and_more_regularisation(sparse, dense):
    few, many = (resolve_for_data(resolve({}), graph) for graph in (sparse, dense))
    assert few.model == many.model == "rte-rot"
    assert many.lr < few.lr
    assert many.regularisation > few.regularisation


def test_few_dimensions_limit_the_steps_in_a_sparse_graph_alone(sparse, dense):
    def rates(graph):
        return [resolve_for_data(resolve({"dim": dim}), graph).lr for dim in (4, 32, 128)]

    assert rates(sparse)[0] == 0.05 < rates(sparse)[1] == rates(sparse)[2]
    assert len(set(rates(dense))) == 1


def test_what_the_user_chose_is_not_scaled_even_if_it_is_a_settings_plain_default(dense):
    given = {"lr": 0.25, "epochs": 100, "regularisation": 0.0, "own_weight": 0.0, "temperature": 0.1}
    assert resolve_for_data(resolve(given), dense).model_dump(include=set(given)) == given


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"negatives": 1}, {"reciprocal": False, "own_weight": 0}),
        ({"side_choice": "bernoulli"}, {"reciprocal": False}),
        ({"margin_policy": "transa"}, {"model": "rte", "loss": "margin"}),
        ({"optimizer": "adam"}, {"lr": 0.02, "relation_rate": 1}),
        ({"model": "complex"}, {"lr": 3.0}),
        ({"model": "complex", "optimizer": "sgd"}, {"lr": 0.01}),
    ],
)
def test_a_models_defaults_give_way_to_choices_that_they_do_not_suit(dense, given, expected):
    assert resolve_for_data(resolve(given), dense).model_dump(include=set(expected)) == expected


def test_a_run_resumes_with_its_own_model_whatever_the_default(tmp_path):
    data = write_graph(tmp_path / "data")
    stopped_after(1, data, tmp_path / "run", model="rte")
    assert trained(data, tmp_path / "run")["resumed_from_epoch"] == 1
    assert dist_rte.load(tmp_path / "run").settings.model == "rte"


@pytest.mark.quality
@pytest.mark.parametrize(("graph", "least"), [("umls", 0.85), ("kinships", 0.75), ("wn18rr", 0.46)])
def test_the_defaults_are_strong(real_graphs, tmp_path, graph, least):
    assert dist_rte.fit(real_graphs / graph, tmp_path).evaluate(split="valid")["mrr"] >= least


@pytest.mark.parametrize(
    ("given", "radius"),
    [({}, 6), ({"temperature": 1}, 24), ({"loss": "margin"}, 24), ({"task": "hierarchy"}, 30)],
)
def test_unstructured_has_the_room_of_float64_only_if_its_points_may_spread(given, radius):
    assert resolve({"model": "unstructured"} | given).max_radius == radius
