import networkx as nx
import numpy as np
import pyarrow.parquet as pq
import pytest

import dist_rte
from dist_rte.errors import InputError
from dist_rte.inference.trained import TrainedModel
from tests.data.graphs import write_tsv
from tests.fixtures.graphs import on_workers
from tests.fixtures.hierarchies import depths_of, distances, numbered_dag, radii, write_edges

ENTITIES = 150
DAG = numbered_dag(ENTITIES)
NAMES = [f"term {node}" for node in range(ENTITIES)]
CHILD, PARENT = 40, min(DAG[40])


def fitted(folder, data=None, **settings):
    data = data or write_edges(folder / "edges.tsv", DAG.edges)
    return dist_rte.fit(data, folder / "run", task="hierarchy", threads=1, **settings)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("hierarchy")


@pytest.fixture(scope="module")
def model(folder):
    return fitted(folder)


@pytest.fixture(scope="module")
def held_out_model(tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("held-out"), holdout=0.1)


def scores_of(model, is_hyperbolic=True):
    """[child, parent], by the documented formula."""
    points = model.embeddings(NAMES).numpy()
    radius = radii(points, is_hyperbolic)
    return radius[:, None] - distances(points, is_hyperbolic) - 2 * np.maximum(radius - radius[:, None], 0)


def parent_scores_of(model):
    margins = scores_of(model) - model.hierarchy_answers("parents").calibration().sure
    return np.minimum(margins, margins / 4) + radii(model.embeddings(NAMES).numpy()) / 3


def kinship(child, other):
    if other in nx.descendants(DAG, child):
        return "parent" if other in DAG[child] else "ancestor"
    return "descendant" if other in nx.ancestors(DAG, child) else "no"


def best(scores, allowed, top):
    return sorted(allowed, key=lambda node: -scores[node])[:top]


def test_depth_gives_the_radius_and_the_depth_in_all_splits(held_out_model):
    table, depths = held_out_model.depth(NAMES).to_pydict(), depths_of(DAG)
    assert table["name"] == NAMES
    assert table["radius"] == pytest.approx(radii(held_out_model.embeddings(NAMES).numpy()), abs=1e-3)
    assert table["depth"] == [depths[node] for node in range(ENTITIES)]
    assert held_out_model.depth()["name"].to_pylist() == list(held_out_model.entities)


def test_a_pair_has_its_documented_score_with_or_without_a_relation(model):
    expected = pytest.approx(scores_of(model)[CHILD], abs=1e-3)
    assert model.score(NAMES[CHILD], NAMES) == expected
    assert model.score(NAMES[CHILD], tail=NAMES) == expected
    assert model.score(NAMES[CHILD], "is_a", NAMES) == expected
    assert model.score(NAMES, "hyponym", NAMES[CHILD]) == expected
    assert model.score([(NAMES[CHILD], name) for name in NAMES]) == expected


@pytest.mark.parametrize("known", [True, False])
def test_parents_are_the_best_scores_and_say_what_the_data_has(held_out_model, known):
    scores, rows = parent_scores_of(held_out_model), held_out_model.parents(NAMES, 4, known=known).to_pylist()
    expected = [
        (
            NAMES[child],
            rank,
            NAMES[parent],
            kinship(child, parent),
            pytest.approx(scores[child, parent], abs=1e-3),
        )
        for child, kin in (
            (node, nx.ancestors(DAG, node) | nx.descendants(DAG, node)) for node in range(ENTITIES)
        )
        for rank, parent in enumerate(
            best(scores[child], set(DAG) - {child} - (set() if known else kin), 4), 1
        )
    ]
    assert [(it["parent_of"], it["rank"], it["name"], it["known"], it["score"]) for it in rows] == expected


def test_predict_finds_descendants_for_a_tail_and_leaves_out_the_known_closure(model):
    unrelated = [node for node in DAG if node != PARENT and kinship(node, PARENT) == "no"]
    expected = [NAMES[node] for node in best(scores_of(model)[:, PARENT], unrelated, 5)]
    found = model.predict(tail=NAMES[PARENT], top=5)
    assert found.column_names == ["head", "relation", "tail", "score", "known"]
    assert found["head"].to_pylist() == expected
    assert model.predict(head=NAMES[PARENT], relation="narrower", top=5) == found


def test_classify_accepts_ancestors_and_rejects_reversed_and_unrelated_pairs(model):
    pairs = [(child, other) for child in DAG for other in DAG if child != other]
    labels = np.array(model.classify([(NAMES[child], NAMES[other]) for child, other in pairs])["label"])
    closure = nx.transitive_closure_dag(DAG)
    is_true = np.array([closure.has_edge(*pair) for pair in pairs])
    is_reversed = np.array([closure.has_edge(*pair[::-1]) for pair in pairs])
    assert labels[is_true].mean() > 0.9
    assert labels[is_reversed].mean() < 0.1
    assert labels[~is_true & ~is_reversed].mean() < 0.1


def test_the_first_of_parents_is_mostly_a_direct_parent(model):
    assert model.parents(NAMES[1:], top=1)["known"].to_pylist().count("parent") > ENTITIES / 2


def test_a_flat_hierarchy_answers_by_the_same_formula(tmp_path):
    flat = fitted(tmp_path, manifold="euclidean")
    expected = best(scores_of(flat, is_hyperbolic=False)[CHILD], set(DAG) - {CHILD}, 3)
    assert flat.predict(head=NAMES[CHILD], top=3, known=True)["tail"].to_pylist() == [
        NAMES[node] for node in expected
    ]


def test_workers_give_the_same_answers(model):
    def job(group):
        shared = TrainedModel(model.run, group=group)
        return shared.parents(NAMES, known=False), shared.classify(NAMES, NAMES[PARENT])

    assert on_workers(3, job)[0] == (model.parents(NAMES, known=False), model.classify(NAMES, NAMES[PARENT]))


@pytest.mark.parametrize(
    "rows",
    [
        [(NAMES[CHILD], NAMES[PARENT])],
        [("child", "parent"), (NAMES[CHILD], NAMES[PARENT])],
        [("parent", "child"), (NAMES[PARENT], NAMES[CHILD])],
        [(NAMES[CHILD], "rdfs:subClassOf", NAMES[PARENT])],
    ],
    ids=["bare", "child first", "parent first", "usual relation"],
)
def test_files_of_pairs_are_printed_as_child_and_parent(command, model, folder, tmp_path, rows):
    write_tsv(tmp_path / "pairs.tsv", rows)
    _, (*triple, score) = command("score", folder / "run", "pairs.tsv").rows
    assert triple == [NAMES[CHILD], "is_a", NAMES[PARENT]]
    assert float(score) == pytest.approx(scores_of(model)[CHILD, PARENT], abs=1e-3)


def test_a_run_whose_rows_began_with_the_parent_reads_queries_so_too(command, tmp_path):
    data = write_edges(tmp_path / "edges.tsv", DAG.reverse().edges)
    fitted(tmp_path, data, parent_side="head", epochs=1)
    printed = command("score", "run", data)
    assert {row[:3] for row in printed.rows[1:]} == {(NAMES[a], "is_a", NAMES[b]) for a, b in DAG.edges}
    (tmp_path / "printed.tsv").write_text(printed.out)
    assert command("score", "run", "printed.tsv").out == printed.out


@pytest.mark.parametrize(
    "rows",
    [
        [("parent", "child"), ("", NAMES[CHILD]), (NAMES[PARENT], "")],
        [("head", "tail"), (NAMES[CHILD], ""), ("", NAMES[PARENT])],
        [(NAMES[CHILD], "is_a", ""), ("", "", NAMES[PARENT])],
    ],
    ids=["child and parent", "head and tail", "triples"],
)
def test_a_file_of_queries_needs_no_relation(command, model, folder, tmp_path, rows):
    write_tsv(tmp_path / "queries.tsv", rows)
    found = command("predict", folder / "run", "--queries=queries.tsv", "--json").json["rows"]
    assert found == model.predict(head=[NAMES[CHILD], None], tail=[None, NAMES[PARENT]]).to_pylist()


def test_the_commands_print_what_python_returns(command, model, folder, tmp_path):
    run, names = folder / "run", NAMES[5:8]
    (tmp_path / "names.txt").write_text("\n".join(names))
    for asked in (names, ["--queries=names.txt"]):
        assert command("depth", run, *asked, "--json").json["rows"] == model.depth(names).to_pylist()
        found = command("parents", run, *asked, "--no-known", "--top=2", "--json").json["rows"]
        assert found == model.parents(names, 2, known=False).to_pylist()
    assert command("parents", run, names[0]).rows[0] == ("name", "score", "known")
    assert model.parents_file("names.txt", "parents.parquet") == 30
    assert pq.read_table("parents.parquet").to_pylist() == model.parents(names).to_pylist()


def test_evaluate_gives_the_figures_that_training_stored(command, held_out_model):
    run = held_out_model.run.location.path
    stored, again = command("status", run, "--json").json["test"], command("evaluate", run, "--json").json
    assert (again["map"], again["reconstruction"]["map"]) == (stored["map"], stored["reconstruction"]["map"])


def test_other_data_is_evaluated_without_the_pairs_that_the_closure_implies(model, folder):
    other = next(node for node in DAG if node != CHILD and kinship(CHILD, node) == "no")
    distance = distances(model.embeddings(NAMES).numpy())[CHILD]
    missing = {other} | nx.descendants(DAG, other) - nx.descendants(DAG, CHILD)
    rivals = np.delete(distance, [CHILD, *missing, *nx.descendants(DAG, CHILD)])
    report = model.evaluate([(NAMES[CHILD], NAMES[0]), (NAMES[CHILD], NAMES[other])])
    assert report["left_out_trained_on"] == 1
    assert report["mean_rank"] == np.mean([1 + np.sum(rivals < distance[node]) for node in missing])
    assert model.evaluate(folder / "edges.tsv")["map"] == model.evaluate()["map"]
    with pytest.raises(InputError, match="its own ancestor"):
        model.evaluate([(NAMES[PARENT], NAMES[CHILD])])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["evaluate", "--details"], "details cannot apply to a hierarchy"),
        (["evaluate", "--split=valid"], "no valid"),
        (["predict", "--head=term 1", "--type-constrained"], "type_constrained cannot apply"),
        (["predict", "--head=term 1", "--tail=term 2"], "score rates a pair"),
        (["predict"], "give a head to find its ancestors"),
        (["predict", "--head=term 1", "--relation=part_of"], "no relation 'part_of'"),
        (["parents", "trem 1"], "did you mean 'term 1'"),
    ],
)
def test_a_question_that_a_hierarchy_cannot_answer_is_refused(command, model, folder, arguments, cause):
    command(arguments[0], folder / "run", *arguments[1:]).assert_refused(cause)


@pytest.mark.parametrize("name", ["depth", "parents"])
def test_a_run_that_is_no_hierarchy_refuses_its_queries(command, run_folder, name):
    command(name, run_folder, "e50").assert_refused("--task hierarchy")


def test_an_ontology_answers_with_its_labels_beside_its_ids(command, tmp_path):
    terms = ["id: X:1\nname: animal\nis_a: OUTSIDE:1", "id: X:2\nname: small\\tdog\nis_a: X:1"]
    (tmp_path / "terms.obo").write_text("".join(f"[Term]\n{term}\n\n" for term in terms))
    model = fitted(tmp_path, tmp_path / "terms.obo", epochs=1)

    assert model.depth(["X:2", "OUTSIDE:1", "X:1"])["label"].to_pylist() == ["small dog", "", "animal"]
    found = model.parents("X:2")
    assert found.column_names == ["name", "score", "known", "label"]
    assert {row["name"]: row["label"] for row in found.to_pylist()} == {"X:1": "animal", "OUTSIDE:1": ""}
    printed = command("depth", tmp_path / "run", "X:1", "OUTSIDE:1", "X:2").rows
    assert [row[3] for row in printed] == ["label", "animal", "", "small dog"]
    assert model.parents("X:2", known=False).num_rows == 0
