import random
import shlex

import networkx as nx
import pytest

import dist_rte
from dist_rte.tuning.auto import choose_manifold
from dist_rte.tuning.recognition import recognise_hierarchy
from tests.data.graphs import prepared, random_graph, write_tsv
from tests.data.hierarchies import prepared_hierarchy, random_dag, with_relation

DAG = nx.transitive_reduction(random_dag(300))
DIRECT, CLOSURE = sorted(DAG.edges), sorted(nx.transitive_closure_dag(DAG).edges)
OTHER_ROWS = [(f"n{head[1:]}", relation, f"n{tail[1:]}") for head, relation, tail in random_graph(200, 300)]
_pick = random.Random(0).randrange


@pytest.mark.parametrize(
    ("rows", "is_closed"),
    [(DIRECT, False), (CLOSURE, True), (with_relation(DIRECT, "isa") + OTHER_ROWS * 5, False)],
    ids=["direct", "closed", "among others"],
)
def test_inspect_gives_the_figures_of_a_hierarchy(rows, is_closed):
    found = dist_rte.inspect(rows)["hierarchy"]
    del found["is_a"]
    assert found == {
        "entities": len(DAG),
        "direct_edges": len(DIRECT),
        "pairs": len(CLOSURE),
        "roots": 1,
        "leaves": sum(not DAG.in_degree(it) for it in DAG),
        "depth": nx.dag_longest_path_length(DAG),
        "several_parents_share": sum(DAG.out_degree(it) > 1 for it in DAG) / len(DAG),
        "closed": is_closed,
        "settings": {"task": "hierarchy"},
    }


@pytest.mark.parametrize(
    "rows",
    [
        random_graph(900, 300),
        random_graph(400, 300, relations=1),
        [(f"user {_pick(300)}", f"film {_pick(20)}") for _ in range(600)],
        [(f"user {_pick(300)}", f"film {_pick(20)}") for _ in range(600)] + [("film 1", "film 2")],
        [(f"step {at}", f"step {at + 1}") for at in range(300)],
        [(f"paper {at}", f"paper {_pick(min(at, 400))}") for at in range(1, 600) for _ in range(10)],
        [*DIRECT, ("n0", "n299")],
    ],
    ids=["random", "one relation", "ratings", "ratings and a sequel", "a chain", "citations", "a cycle"],
)
def test_other_graphs_are_no_hierarchies(rows, tmp_path):
    assert recognise_hierarchy(prepared(rows, tmp_path), with_held_out=True) is None


def test_the_suggested_command_has_the_flags_that_the_data_needs(command, tmp_path):
    tree = random_dag(300, most_parents=1)
    rows = [(parent, "stands over", child) for child, parent in tree.edges] + OTHER_ROWS[:50]
    shown = command("inspect", "--data", write_tsv(tmp_path / "my rows.tsv", rows), "--trim-spaces")
    program, verb, *flags = shlex.split(shown.out.partition("to embed it")[2].splitlines()[0])
    assert (program, verb, flags[-1]) == ("dist-rte", "train", "--trim-spaces")
    summary = command("prepare", *flags, "--out", "prepared", "--json").json
    assert summary["hierarchy"]["pairs"] == nx.transitive_closure_dag(tree).size()
    assert command("inspect", "--data", "prepared", "--json").json["hierarchy"]["direct_edges"] == 299


def test_auto_takes_hyperbolic_space_for_a_hierarchy_with_or_without_the_task(tmp_path):
    # With nothing held out, trials could not have chosen.
    assert choose_manifold({}, prepared(CLOSURE, tmp_path / "links", holdout=0)) == "hyperbolic"
    assert choose_manifold({}, prepared(DIRECT, tmp_path / "drawn")) == "hyperbolic"
    assert (
        choose_manifold({"task": "hierarchy"}, prepared_hierarchy(DIRECT, tmp_path / "task")) == "hyperbolic"
    )
