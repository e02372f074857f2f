"""What holds for every model."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import dist_rte
from dist_rte.errors import InputError
from dist_rte.inference.export import export
from dist_rte.models import HEAD, MODELS, TAIL
from dist_rte.resolution import resolve
from dist_rte.settings import SETTINGS_OF_LOSS
from dist_rte.storage import Location
from harness.digest import parameters_digest
from tests.checkpoint.runs import TINY, run_at, stopped_after, trained, write_graph
from tests.evaluation.oracle import figures
from tests.fixtures.graphs import METRICS, metrics_of, random_shard, seeded

VARIANTS = {name: {"model": name} for name in MODELS} | {
    "transe-unit": {"model": "transe", "unit_entities": True, "norm": "l1"},
    "rte-reciprocal": {"model": "rte", "reciprocal": True},
    "rte-biases": {"model": "rte", "biases": True, "manifold": "S4xH4"},
    "rte-rot-curved": {"model": "rte-rot", "manifold": "H3xS3xE2", "squared": False, "reciprocal": False},
    "rte-rot-stretched": {"model": "rte-rot", "stretch_rate": 1},
    "rte-htransa": {"model": "rte", "margin_policy": "htransa", "margin_refresh_epochs": 2},
    "htransa-reciprocal": {"model": "htransa", "reciprocal": True},
    "complex-n3": {"model": "complex", "regulariser": "n3", "reciprocal": True, "biases": True},
    "sme-reciprocal": {"model": "sme", "reciprocal": True},
}
every_variant = pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_graph(tmp_path_factory.mktemp("data"), entities=48, triples=400)


@pytest.fixture(scope="module", params=VARIANTS)
def sharded(request, data, tmp_path_factory):
    """The settings and the model of a run on two workers."""
    settings, out = VARIANTS[request.param] | {"workers": 2, "epochs": 3}, tmp_path_factory.mktemp("run")
    trained(data, out, **settings)
    return settings, dist_rte.load(out)


@every_variant
def test_all_pairs_at_once_are_the_pairs_one_by_one(variant):
    model, shard = random_shard(resolve(variant | {"dim": 8, "init_spread": 1}), 12, 2)
    relation = shard.relation_values(np.array([1]))
    heads = model.launch(HEAD, shard.look_up(np.arange(5)), relation)
    tails = model.launch(TAIL, shard.look_up(np.arange(5, 12)), relation)
    expected = torch.stack([model.dissimilarity(head, tails) for head in heads])
    torch.testing.assert_close(model.cross_dissimilarity(heads, tails), expected, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(model.cross_dissimilarity(tails, heads), expected.T, atol=1e-5, rtol=1e-4)


@pytest.mark.slow
@every_variant
@pytest.mark.parametrize(
    ("loss", "sharing"), [(loss, "none" if loss == "margin" else "chunk") for loss in SETTINGS_OF_LOSS]
)
def test_each_loss_falls(variant, loss, sharing, data, tmp_path):
    settings = variant | {
        "loss": loss,
        "sharing": sharing,
        "epochs": 20,
        "torch_batch": 64,
        "margin_floor": 1,
    }
    if resolve(variant).margin_policy != "fixed" and loss != "margin":
        with pytest.raises(InputError, match="needs the margin loss"):
            trained(data, tmp_path, **settings)
        return
    trained(data, tmp_path, **settings)
    first, *_, last = (epoch["loss"] for epoch in metrics_of(tmp_path))
    assert last < 0.97 * first


@pytest.mark.slow
def test_an_interrupted_run_ends_in_the_same_bits(sharded, data, tmp_path):
    settings, model = sharded
    assert stopped_after(1.2, data, tmp_path, **settings).assignments > 0
    trained(data, tmp_path, **settings)
    assert parameters_digest(run_at(tmp_path)) == parameters_digest(model.run)


@pytest.mark.slow
def test_ranks_are_those_of_the_predictions(sharded):
    _, model = sharded
    graph, ranks = model.graph, []
    names = graph.entity_names(np.arange(graph.entities)).to_pylist()
    for h, r, t in graph.held_out("test").triples:
        for given, asked, answer in (
            ({"head": names[h]}, "tail", names[t]),
            ({"tail": names[t]}, "head", names[h]),
        ):
            query = {"relation": graph.relation_names[r], "top": len(names), **given}
            everything = model.predict(**query, known=True)
            own = everything["score"][everything[asked].to_pylist().index(answer)].as_py()
            rivals = model.predict(**query)["score"].to_numpy()
            # Ranking counts the query's own entity, which `predict` leaves out unless the relation has loops.
            (anchor,) = given.values()
            if anchor not in everything[asked].to_pylist():
                rivals = np.append(rivals, model.score([(anchor, query["relation"], anchor)], side=asked))
            ranks.append(1 + np.sum(rivals > own + 1e-9) + np.sum(abs(rivals - own) <= 1e-9) / 2)
    report = model.evaluate()
    assert {name: report[name] for name in METRICS} == pytest.approx(figures(np.array(ranks)), rel=5e-3)


@pytest.mark.slow
def test_an_export_reproduces_the_scores(sharded, tmp_path):
    _, model = sharded
    entities, relations = (
        pq.read_table(str(file)).to_pylist() for file in export(model, Location.of(tmp_path))
    )
    head, relation, tail = entities[3], relations[1], entities[7]

    def rows(row):
        return {
            name: torch.tensor(row[name], dtype=torch.float64).reshape(1, -1)
            for name in row.keys() - {"name"}
        }

    scores = [model.model.score(rows(head), rows(relation), rows(tail))]
    if model.settings.reciprocal:
        inverse = {
            name.removeprefix("inverse_"): values
            for name, values in rows(relation).items()
            if "inverse_" in name
        }
        scores.append(model.model.score(rows(tail), rows(relation) | inverse, rows(head)))
    assert model.score(head["name"], relation["name"], tail["name"]) == pytest.approx(
        torch.cat(scores).mean().item()
    )


@pytest.mark.slow
def test_rows_keep_to_their_constraints(sharded):
    _, model = sharded
    rows = model.parameters.entities(np.arange(model.graph.entities)) | model.parameters.relations(
        np.arange(3)
    )
    for block in model.model.blocks():
        torch.testing.assert_close(block.manifold.projx(rows[block.name]), rows[block.name])


@pytest.mark.parametrize("name", MODELS)
def test_an_entity_has_as_many_numbers_as_dim_says(name):
    model, _ = random_shard(resolve({"model": name, "dim": 8, "biases": False}), 2, 1)
    blocks = [block for block in model.blocks() if block.scope == "entity"]
    assert 8 in (sum(block.manifold.dim for block in blocks), sum(block.manifold.width for block in blocks))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"model": "complex", "dim": 7}, "multiple of 2"),
        ({"model": "roth", "dim": 7}, "multiple of 2"),
        ({"model": "analogy", "dim": 6}, "multiple of 4"),
        ({"model": "se", "dim": 1}, "at least 2"),
        ({"model": "distmult", "manifold": "spherical"}, "needs the euclidean manifold"),
        ({"model": "murp", "manifold": "H4xH4"}, "needs the hyperbolic manifold"),
        ({"model": "rotate", "norm": "l1"}, "not for rotate"),
        ({"model": "complex", "margin_policy": "transa"}, "not for complex"),
        ({"model": "roth", "negatives": 1, "reciprocal": True}, "even number of negatives"),
        ({"model": "htransa", "margin_policy": "fixed"}, "is a margin policy"),
        ({"model": "transh", "backend": "fused"}, "no fused kernel"),
        ({"model": "rte", "squared": True}, "not for rte"),
        ({"manifold": "hyperbolic", "stretch_rate": 1}, "needs the euclidean manifold"),
        ({"model": "json:JSONDecoder"}, "not a subclass"),
        ({"model": "no_such_module:Model"}, "cannot import"),
    ],
)
def test_settings_that_a_model_cannot_take_are_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        resolve(TINY | given)


@pytest.mark.quality
@pytest.mark.parametrize("name", [name for name in MODELS if name != "unstructured"])
def test_the_defaults_learn_umls(name, real_graphs, tmp_path):
    assert dist_rte.fit(real_graphs / "umls", tmp_path, model=name).evaluate()["mrr"] >= 0.5


def test_a_subclass_with_its_own_dissimilarity_ranks_by_it():
    class Squared(MODELS["transe"]):
        def dissimilarity(self, x, y):
            return (x - y).square().sum(-1)

    model, _ = random_shard(resolve({"model": "transe"}), 2, 1)
    x, y = torch.randn(2, 300, 32, generator=seeded())
    torch.testing.assert_close(
        Squared(model.manifold, model.settings).cross_dissimilarity(x, y), torch.cdist(x, y) ** 2
    )


def test_flags_turn_a_models_own_defaults_off(command, data):
    options = "--model=roth", "--epochs=1", "--negatives=1", "--no-biases", "--no-reciprocal"
    assert command("train", "--data", data, "--out", "run", *options).status == 0
    settings = dist_rte.load("run").settings
    assert (settings.biases, settings.reciprocal) == (False, False)
    command("train", "--data", data, "--out", "run", "--model=se").assert_refused("model is se, not roth")
