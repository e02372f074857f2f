import pickle

import numpy as np
import pyarrow as pa
import pytest

import dist_rte
from dist_rte.errors import InputError
from dist_rte.inference.trained import TrainedModel
from dist_rte.report.examples import example_predictions
from tests.fixtures.graphs import on_workers, train_quickly, write_splits

ANIMALS = ["moth", "newt", "vole", "wren"]
SPLITS = {
    "train": [
        *(("wren", "eats", "vole"), ("vole", "eats", "newt"), ("newt", "eats", "moth")),
        *(("moth", "grooms", "moth"), ("wren", "sees", "newt")),
    ],
    "test": [
        *(("carp", "eats", "vole"), ("wren", "fears", "moth")),
        *(("wren", "eats", "moth"), ("newt", "sees", "newt")),
    ],
}


@pytest.fixture(scope="module")
def pond(tmp_path_factory):
    """Only test has carp and fears."""
    folder = tmp_path_factory.mktemp("pond")
    run, _ = train_quickly(write_splits(folder / "data", SPLITS), folder / "run")
    return dist_rte.load(str(run.location))


@pytest.mark.parametrize(
    ("ask", "name"),
    [
        (lambda model: model.predict(head="carp", relation="eats"), "entity 'carp'"),
        (lambda model: model.predict(head="wren", relation="fears"), "relation 'fears'"),
        (lambda model: model.predict(head="wren", relation="eats", candidates=["carp"]), "entity 'carp'"),
        (lambda model: model.score("wren", "eats", ["vole", "carp"]), "entity 'carp'"),
        (lambda model: model.classify("wren", "fears", "vole"), "relation 'fears'"),
        (lambda model: model.neighbors("carp"), "entity 'carp'"),
        (lambda model: model.embeddings(["wren", "carp"]), "entity 'carp'"),
    ],
)
def test_a_name_that_was_never_trained_is_an_error(pond, ask, name):
    with pytest.raises(InputError, match=f"the {name} was never trained"):
        ask(pond)


def test_a_name_that_was_never_trained_is_no_answer(pond):
    heads = pond.predict(relation="eats", tail="vole", known=True, type_constrained=True)["head"]
    assert sorted(heads.to_pylist()) == ["newt", "wren"]
    assert sorted(pond.neighbors("wren")["name"].to_pylist()) == ["moth", "newt", "vole"]
    relations = pond.predict(head="wren", tail="moth", known=True)["relation"]
    assert sorted(relations.to_pylist()) == ["eats", "grooms", "sees"]


@pytest.mark.parametrize(("relation", "has_self_loops"), [("eats", False), ("grooms", True), ("sees", True)])
@pytest.mark.parametrize(("given", "blank"), [("head", "tail"), ("tail", "head")])
def test_an_entity_answers_itself_only_by_a_relation_with_self_loops(
    pond, relation, has_self_loops, given, blank
):
    answers = pond.predict(**{given: "wren"}, relation=relation, known=True)[blank].to_pylist()
    assert sorted(answers) == (ANIMALS if has_self_loops else ANIMALS[:-1])


def test_workers_leave_out_the_same_answers(pond):
    def predict(group):
        model = TrainedModel(pond.run, pond.checkpoint, group)
        return model.predict(head=["wren", "vole"], relation="eats", known=True)["tail"].to_pylist()

    first = on_workers(2, predict)[0]
    assert (sorted(first[:3]), sorted(first[3:])) == (["moth", "newt", "vole"], ["moth", "newt", "wren"])


def test_the_lists_of_names_hold_what_can_be_asked_about(pond):
    assert [name in pond.entities for name in ("wren", "carp", "lynx", 7)] == [True, False, False, False]
    assert [name in pond.relations for name in ("eats", "fears", "wren")] == [True, False, False]
    assert sorted(pond.entities) == ANIMALS
    assert pa.array(pond.entities).to_pylist() == np.array(pond.entities).tolist() == list(pond.entities)
    assert pond.embeddings().tolist() == pond.embeddings(pond.entities).tolist()


def test_evaluation_still_counts_every_row(pond):
    assert sorted(pond.evaluate(details=True)["by_relation"]) == ["eats", "fears", "sees"]


def test_the_examples_of_a_report_keep_to_trained_names(pond):
    examples = example_predictions(pond, pond.graph.held_out("test").triples, 5)
    assert sorted(example["head"] for example in examples) == ["newt", "wren"]


def test_a_grown_run_keeps_what_the_old_run_trained(pond, tmp_path):
    splits = {"train": SPLITS["train"][:2], "test": [("moth", "sees", "carp"), ("lynx", "fears", "wren")]}
    train_quickly(write_splits(tmp_path / "data", splits), tmp_path / "run", init_from=pond)
    grown = dist_rte.load(tmp_path / "run")
    assert (sorted(grown.entities), sorted(grown.relations)) == (ANIMALS, ["eats", "sees"])


def test_lists_of_names_compare_by_value_and_can_be_sent_to_another_process(run_folder):
    one, other = dist_rte.load(run_folder), dist_rte.load(run_folder)
    assert one.entities == other.entities == list(other.entities)
    assert one.entities != other.entities[1:]
    received = pickle.loads(pickle.dumps(one.entities))
    assert list(received) == list(one.entities)
    assert ("e20" in received, "nobody" in received) == (True, False)
