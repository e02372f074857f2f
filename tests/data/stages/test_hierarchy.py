import json
import logging
import re
from itertools import pairwise

import networkx as nx
import pandas as pd
import pytest

from dist_rte.data import edges as edges_module
from dist_rte.data import structure
from dist_rte.data.stages import hierarchy as hierarchy_stage
from dist_rte.errors import InputError
from dist_rte.settings.data import ReadingSettings
from tests.data.graphs import prepared, saved, tsv, write_tsv
from tests.data.hierarchies import (
    ANIMALS,
    edges_in,
    labels_in,
    prepared_hierarchy,
    random_dag,
    with_relation,
)
from tests.fixtures.graphs import write_splits

DAG = random_dag(120, most_parents=3, roots=3)
DIRECT, CLOSURE = set(nx.transitive_reduction(DAG).edges), sorted(nx.transitive_closure_dag(DAG).edges)
DOWNWARDS = [(parent, child) for child, parent in ANIMALS]


def test_a_closure_its_direct_edges_and_anything_between_give_one_graph(tmp_path):
    reflexive = [*CLOSURE, *((name, name) for name in [*DAG, "alone"])]
    inputs = [sorted(DIRECT), with_relation(DAG.edges, "hypernym"), CLOSURE, reflexive]
    graphs = [prepared_hierarchy(rows, tmp_path / str(at)) for at, rows in enumerate(inputs)]

    assert len({graph.fingerprint for graph in graphs}) == 1
    graph = graphs[-1]
    assert edges_in(graph) == DIRECT
    assert graph.counts == {"entities": len(DAG), "relations": 1, "triples": len(DIRECT)}
    assert (graph.relation_names, graph.manifest.rows("valid"), graph.manifest.rows("test")) == (
        ["is_a"],
        0,
        0,
    )
    figures = graph.manifest.hierarchy
    assert (figures.pairs, figures.depth) == (len(CLOSURE), nx.dag_longest_path_length(DAG))
    assert figures.roots == sum(not DAG.out_degree(name) for name in DAG)
    assert (figures.implied_rows, graph.manifest.summary.self_loops) == (
        len(CLOSURE) - len(DIRECT),
        len(DAG) + 1,
    )
    assert {path.name for path in (tmp_path / "3" / graph.manifest.folder).iterdir()} == {
        file.name for file in graph.manifest.files()
    }


def test_a_prepared_hierarchy_gives_its_structure_by_id(tmp_path):
    graph = prepared_hierarchy(CLOSURE, tmp_path)
    children, parents = (graph.entity_names(ids).to_pylist() for ids in graph.hierarchy().edges())
    assert set(zip(children, parents, strict=True)) == DIRECT
    assert graph.hierarchy() is graph.hierarchy()


def test_a_closure_that_is_reduced_in_many_batches_gives_the_same_edges(tmp_path, monkeypatch):
    monkeypatch.setattr(structure, "_TRIPLES_AT_ONCE", 50)
    monkeypatch.setattr(edges_module, "_EDGES_AT_ONCE", 50)
    monkeypatch.setattr(hierarchy_stage, "_ROWS_AT_ONCE", 50)
    assert edges_in(prepared_hierarchy(CLOSURE, tmp_path)) == DIRECT


def test_a_graph_of_links_has_another_fingerprint_and_none_of_the_new_keys(tmp_path):
    rows = {"train": with_relation(ANIMALS), "test": []}
    links = prepared(rows, tmp_path / "links")
    assert links.fingerprint != prepared_hierarchy(rows, tmp_path / "hierarchy").fingerprint
    assert not {"hierarchy", "holdout"} & json.loads((tmp_path / "links/manifest.json").read_text()).keys()
    with pytest.raises(InputError, match="not prepared with --task hierarchy"):
        links.hierarchy()


def test_the_same_file_is_prepared_again_only_if_a_choice_changes(tmp_path):
    file, out = write_tsv(tmp_path / "edges.tsv", CLOSURE), tmp_path / "out"
    first = prepared_hierarchy(file, out).manifest
    assert prepared_hierarchy(file, out, split_seed=3).manifest == first
    assert prepared_hierarchy(file, out, holdout=0.2).manifest.rows("test") > 0
    assert prepared(file, out).manifest.hierarchy is None


def _lines(header, rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in [header.split(), *rows])


TABLES = {
    "two columns.tsv": tsv(ANIMALS),
    "commas.txt": "".join(f"{child},{parent}\n" for child, parent in ANIMALS),
    "spaces.txt": _lines("parent child", DOWNWARDS, " "),
    "a header in a comment.tsv": "# " + _lines("parent child", DOWNWARDS, "\t"),
    "child first.csv": _lines("child parent", ANIMALS),
    "parent first.csv": _lines("Parent Child", DOWNWARDS),
    "parent first with is_a.csv": _lines("parent relation child", with_relation(DOWNWARDS)),
    "parent first with has_child.csv": _lines("parent relation child", with_relation(DOWNWARDS, "has_child")),
    "relation last.csv": _lines("parent_id child_id type", [(*row, "is_a") for row in DOWNWARDS]),
    "hypernyms.tsv": _lines("hypernym hyponym", DOWNWARDS, "\t"),
    "ancestors.csv": _lines(
        "ancestor_concept_id descendant_concept_id hops", [(*it, "1") for it in DOWNWARDS]
    ),
    "a row for the root.csv": _lines("id parent_id", [("animal", ""), *ANIMALS]),
    "a short row for the root.tsv": _lines("name parent", [("animal",), *ANIMALS], "\t"),
    "nodes.csv": _lines("tax_id label parent_tax_id", [(it, it.title(), up) for it, up in ANIMALS]),
    "nodes.jsonl": "".join(
        json.dumps({"id": child, "parent": parent}) + "\n" for child, parent in [("animal", None), *ANIMALS]
    ),
    "a root's row without a header.tsv": tsv([("animal", ""), *ANIMALS]),
    "from a database.csv": _lines("name parent", [("animal", "NULL"), *ANIMALS]),
    "from a dump.tsv": _lines("name parent", [("animal", r"\N"), *ANIMALS], "\t"),
    "categories.csv": _lines("Category Subcategory", DOWNWARDS),
    "staff.csv": _lines("employee_id manager_id", [("animal", ""), *ANIMALS]),
    "has_child.tsv": tsv(with_relation(DOWNWARDS, "has_child")),
    "both ways.tsv": tsv(with_relation(ANIMALS[:7], "_hypernym") + with_relation(DOWNWARDS[4:], "_hyponym")),
}


@pytest.mark.parametrize("name", TABLES)
def test_usual_tables_give_the_same_hierarchy(name, tmp_path):
    assert edges_in(prepared_hierarchy(saved(tmp_path / name, TABLES[name]), tmp_path / "out")) == {*ANIMALS}


def test_a_data_frame_may_have_the_parent_first_and_a_root_without_one(tmp_path):
    frame = pd.DataFrame([(None, "animal"), *DOWNWARDS], columns=["parent", "child"])
    graph = prepared_hierarchy(frame, tmp_path / "plain")
    assert (edges_in(graph), graph.manifest.hierarchy.parentless_rows) == ({*ANIMALS}, 1)
    reading = ReadingSettings(columns="parent,child")
    assert edges_in(prepared_hierarchy(frame, tmp_path / "flag", reading=reading)) == {*ANIMALS}


@pytest.mark.parametrize(
    "rows",
    [
        [(str(child), "1") for child in range(2, 40)],
        [
            (f"2{code}.{part}{more}", f"2{code}.{part}")
            for code in range(9)
            for part in (1, 2)
            for more in (0, 1)
        ],
        [(f"item {at}", str(at % 7)) for at in range(40)],
        [("father", "parent"), ("mother", "parent"), ("parent", "relative"), ("child", "relative")],
        [("child.n.01", "parent.n.01"), ("a", "b"), ("parent.n.02", "b")],
    ],
    ids=["a star", "decimal codes", "numbered classes", "words of a header", "senses of those words"],
)
def test_hierarchies_that_would_be_odd_as_triples_are_taken_as_they_are(rows, tmp_path):
    assert edges_in(prepared_hierarchy(write_tsv(tmp_path / "rows.tsv", rows), tmp_path / "out")) == {*rows}


def _numbered_nodes(first):
    """Return the edges of a binary tree, and its table, in which the root's NaN makes the parents floats."""
    ids, parents = range(first, first + 12), [None, *(first + at // 2 for at in range(11))]
    edges = {(str(child), str(parent)) for child, parent in zip(ids, parents, strict=True) if parent}
    return edges, pd.DataFrame({"id": ids, "parent_id": parents})


SAVED_BY_PANDAS = {
    "nodes.csv": lambda frame, path: frame.to_csv(path, index=False),
    "with NA.csv": lambda frame, path: frame.to_csv(path, index=False, na_rep="NA"),
    "no header.csv": lambda frame, path: frame.to_csv(path, index=False, header=False),
    "nodes.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "nodes.parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("first", [1, 123_456_789_012_345])
@pytest.mark.parametrize("name", [None, *SAVED_BY_PANDAS])
def test_integer_parents_that_pandas_made_floats_are_the_same_entities(name, first, tmp_path):
    edges, frame = _numbered_nodes(first)
    if name:
        SAVED_BY_PANDAS[name](frame, tmp_path / name)
    assert edges_in(prepared_hierarchy(tmp_path / name if name else frame, tmp_path / "out")) == edges


def test_parents_that_are_too_long_for_floats_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"row 2: .* may have lost digits"):
        prepared_hierarchy(_numbered_nodes(2**53 + 1)[1], tmp_path)


def test_names_that_only_look_missing_or_like_floats_are_kept(tmp_path):
    rows = [("Canada", "NA"), ("Mexico", "NA"), ("250.01", "250.0"), ("250", "250.0"), ("a|b", "c|d")]
    file = saved(tmp_path / "rows.csv", _lines("child parent", rows))
    assert edges_in(prepared_hierarchy(file, tmp_path / "out")) == {*rows}


def test_without_a_header_a_line_with_another_separator_is_no_root(tmp_path):
    with pytest.raises(InputError, match="line 11: expected 2 fields"):
        prepared_hierarchy(saved(tmp_path / "rows.tsv", tsv(ANIMALS) + "owl bird\n"), tmp_path / "out")


@pytest.mark.parametrize("name", ["classes.csv", "classes.jsonl"])
def test_a_column_of_parents_may_list_several(name, tmp_path):
    lists = {child: list(DAG.successors(child)) for child in DAG}
    rows = [(child, child.upper(), "|".join(above)) for child, above in lists.items()]
    texts = {
        "classes.csv": _lines("Class_ID Preferred_Label Parents", rows),
        "classes.jsonl": "".join(json.dumps({"id": it, "parents": lists[it]}) + "\n" for it in lists),
    }
    assert edges_in(prepared_hierarchy(saved(tmp_path / name, texts[name]), tmp_path / "out")) == DIRECT


@pytest.mark.parametrize("header", ["child parent", "id name parent_id", "term broader", "id parent rank"])
def test_a_table_of_parents_that_is_refused_for_links_suggests_the_task(header, tmp_path):
    cells = [{"name": it.title(), "rank": "taxon"} for it, _ in ANIMALS]
    rows = [
        [own.get(column, edge[column.startswith(("parent", "broader"))]) for column in header.split()]
        for own, edge in zip([cells[0], *cells], [("animal", ""), *ANIMALS], strict=True)
    ]
    file = saved(tmp_path / "rows.csv", _lines(header, rows))
    with pytest.raises(InputError, match="give --task hierarchy"):
        prepared(file, tmp_path / "links")
    assert edges_in(prepared_hierarchy(file, tmp_path / "hierarchy")) == {*ANIMALS}


def test_a_third_column_of_ranks_gets_the_advice_that_leaves_it_out(tmp_path):
    rows = [(*edge, ("genus", "species")[at % 2]) for at, edge in enumerate(sorted(DIRECT))]
    with pytest.raises(InputError, match="with no relation, give --columns 1,2\n"):
        prepared_hierarchy(rows, tmp_path)


def test_a_relation_in_the_last_column_is_still_noticed(tmp_path):
    with pytest.raises(InputError, match="--columns 1,3,2"):
        prepared_hierarchy([(*edge, "is_a") for edge in sorted(DIRECT)], tmp_path)


@pytest.mark.parametrize(
    ("rows", "side"), [(DOWNWARDS, "head"), (with_relation(ANIMALS, "hyponym"), "tail")], ids=["up", "down"]
)
def test_reversed_rows_are_refused_with_the_flag_that_mends_them(rows, side, tmp_path):
    with pytest.raises(
        InputError, match=f"look reversed.* 7 entities .* only 1 .*Give --parent-side {side},"
    ):
        prepared_hierarchy(rows, tmp_path)
    assert edges_in(prepared_hierarchy(rows, tmp_path, parent_side=side)) == {*ANIMALS}


def test_a_hierarchy_with_many_roots_is_kept_if_the_user_says_so(tmp_path):
    assert edges_in(prepared_hierarchy(DOWNWARDS, tmp_path, parent_side="tail")) == {*DOWNWARDS}


@pytest.mark.parametrize(("length", "shown"), [(2, 3), (5, 6), (40, 13)])
def test_a_cycle_is_named_in_order(length, shown, tmp_path):
    ring = [(f"ring {at}", f"ring {(at + 1) % length}") for at in range(length)]
    with pytest.raises(InputError, match=f"no cycle.* these {length} entities") as refusal:
        prepared_hierarchy([*ANIMALS, ("animal", "ring 0"), *ring], tmp_path / "out")
    names = re.findall("'(.*?)'", str(refusal.value))
    assert (len(names), names[0]) == (shown, names[-1])
    assert set(pairwise(names[:12])) <= set(ring)
    assert ("(28 more)" in str(refusal.value)) == (length == 40)
    assert not list((tmp_path / "out").glob("*"))


def test_rows_that_are_all_self_pairs_are_refused(tmp_path):
    with pytest.raises(InputError, match="the hierarchy is empty"):
        prepared_hierarchy([("a", "a"), ("b", "b")], tmp_path)


def test_the_limit_is_on_direct_edges_and_not_on_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(hierarchy_stage, "MAX_DIRECT_EDGES", len(DIRECT))
    assert prepared_hierarchy(CLOSURE, tmp_path).triples == len(DIRECT)
    with pytest.raises(InputError, match=f"may have {len(DIRECT)} direct edges"):
        prepared_hierarchy([*CLOSURE, ("one more", "n0")], tmp_path)


PARTS = [("paw", "dog"), ("claw", "paw")]
MIXED = [*with_relation(ANIMALS, "isa"), *with_relation(PARTS, "part_of"), ("cat", "eats", "mouse")]


def test_of_several_relations_the_usual_ones_are_taken_and_the_log_names_the_others(tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        graph = prepared_hierarchy(MIXED, tmp_path)
    assert (edges_in(graph), graph.entities) == ({*ANIMALS}, 11)
    assert re.search(r"Taking 'isa' \(10\) .* Left out.* 'part_of' \(2\), 'eats' \(1\)", caplog.text)


@pytest.mark.parametrize("asked", ["isa,part_of", "is_a, partOf", ["isa", "part_of"]])
def test_the_user_may_choose_the_relations(asked, tmp_path):
    assert edges_in(prepared_hierarchy(MIXED, tmp_path, is_a=asked)) == {*ANIMALS, *PARTS}


@pytest.mark.parametrize(
    ("rows", "asked", "cause"),
    [(MIXED[10:], None, "no relation has a usual name"), (MIXED, "isa,near", "no relation 'near'")],
)
def test_without_a_fitting_relation_the_message_lists_those_there_are(rows, asked, cause, tmp_path):
    with pytest.raises(InputError, match=rf"{cause}.*--is-a.*'part_of' \(2\), 'eats' \(1\)"):
        prepared_hierarchy(rows, tmp_path, is_a=asked)


OBO = r"""format-version: 1.2

[Term]
id: X:1
name: whole

[Term]
id: X:2
name: a \"quoted\" café
is_a: X:1

[Term]
id: X:3
is_a: X:2
is_a: X:1

[Term]
id: X:4
name: part
relationship: part_of X:2

[Term]
id: X:5
name: gone
is_a: X:1
is_obsolete: true
"""


@pytest.mark.parametrize("line_end", ["\n", "\r"])
def test_an_obo_file_gives_its_live_terms_with_their_names(line_end, tmp_path):
    file = saved(tmp_path / "terms.obo", OBO.replace("\n", line_end))
    graph = prepared_hierarchy(file, tmp_path / "out")
    assert edges_in(graph) == {("X:2", "X:1"), ("X:3", "X:2")}
    assert labels_in(graph) == {"X:1": "whole", "X:2": 'a "quoted" café', "X:3": None}
    assert labels_in(prepared_hierarchy(file, tmp_path / "out", is_a="is_a,part_of"))["X:4"] == "part"
    links = prepared(file, tmp_path / "links")
    assert (links.relation_names, links.manifest.entity_attributes) == (["is_a", "part_of"], {})


OWL = r"""@prefix : <http://x/> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:Animal a owl:Class ; rdfs:label "Tier"@de ; rdfs:comment "not a label" .
:Dog a owl:Class ; rdfs:label "chien"@fr, "the \"dog\"\n"@en-GB ; rdfs:subClassOf :Animal,
    [ a owl:Restriction ; owl:onProperty :has ; owl:someValuesFrom :Tail ] .
:Pug rdfs:label "pug"^^<http://x/text> ; rdfs:subClassOf :Dog .
[ owl:complementOf :Dog ] rdfs:subClassOf :Animal .
:Tail a owl:Class ; rdfs:label "tail" .
"""


@pytest.mark.parametrize("ending", ["ttl", "nt", "nq", "rdf"])
def test_owl_gives_its_named_subclasses_with_english_labels_first(ending, tmp_path):
    oxigraph = pytest.importorskip("pyoxigraph")
    statements = oxigraph.parse(OWL, oxigraph.RdfFormat.TURTLE)
    content = oxigraph.serialize(statements, format=oxigraph.RdfFormat.from_extension(ending))
    graph = prepared_hierarchy(saved(tmp_path / f"classes.{ending}", content), tmp_path / "out")
    assert edges_in(graph) == {("http://x/Dog", "http://x/Animal"), ("http://x/Pug", "http://x/Dog")}
    assert labels_in(graph) == {
        "http://x/Animal": "Tier",
        "http://x/Dog": 'the "dog"\n',
        "http://x/Pug": "pug",
    }
    assert (graph.manifest.hierarchy.blank_node_rows, graph.manifest.summary.literals) == (2, 1)


def test_given_splits_keep_the_true_edges_that_train_does_not_imply(tmp_path):
    test = [("fox", "feline", 1), ("dog", "animal", 1), ("yak", "mammal", 1), ("cat", "canine", -1)]
    splits = {
        "train": with_relation(ANIMALS),
        "valid": [("whale", "is_a", "canine"), ("cat", "eats", "dog")],
        "test": [(child, "is_a", parent, label) for child, parent, label in test],
    }
    graph = prepared_hierarchy(write_splits(tmp_path / "data", splits), tmp_path / "out")
    assert (edges_in(graph), graph.entities) == ({*ANIMALS}, 11)
    assert (edges_in(graph, "valid"), edges_in(graph, "test")) == ({("whale", "canine")}, {("fox", "feline")})
    assert (graph.manifest.hierarchy.unfit_held_out_rows, graph.manifest.has_given_splits) == (2, True)


def test_a_cycle_that_a_given_test_split_closes_is_refused(tmp_path):
    with pytest.raises(InputError, match="no cycle"):
        prepared_hierarchy({"train": ANIMALS, "test": [("mammal", "dog")]}, tmp_path)


def test_a_graph_prepared_for_links_gives_the_hierarchy_of_all_its_rows(tmp_path):
    assert prepared(sorted(DIRECT), tmp_path / "links").manifest.rows("test") > 0
    converted = prepared_hierarchy(tmp_path / "links", tmp_path / "converted")
    assert converted.fingerprint == prepared_hierarchy(CLOSURE, tmp_path / "direct").fingerprint


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("most_parents", "roots", "share"), [(1, 1, 0.1), (3, 1, 0.2), (2, 25, 0.45)])
def test_held_out_edges_do_not_leak_and_their_children_keep_a_place(
    most_parents, roots, share, seed, tmp_path
):
    whole = nx.transitive_reduction(random_dag(90, most_parents, roots, seed))
    graph = prepared_hierarchy(list(whole.edges), tmp_path, holdout=share, split_seed=seed)
    train, valid, test = nx.DiGraph(edges_in(graph)), edges_in(graph, "valid"), edges_in(graph, "test")
    held = valid | test

    assert 0 < len(valid) < len(held) == len(valid) + len(test)
    assert held <= set(whole.edges)
    assert not any(nx.has_path(train, *edge) for edge in held)
    bypasses = {(child, above) for child, parent in held for above in whole.successors(parent)}
    assert set(train.edges) == set(nx.transitive_reduction(nx.DiGraph((whole.edges - held) | bypasses)).edges)
    assert {it: train.out_degree(it) > 0 for it in train} == {it: whole.out_degree(it) > 0 for it in whole}
    assert graph.manifest.hierarchy.pairs == nx.transitive_closure_dag(train).size()


def test_the_held_out_edges_have_the_share_and_depend_on_the_seed_but_not_on_the_input_form(tmp_path):
    tree = random_dag(2000, most_parents=1)
    direct, closed, reseeded = (
        prepared_hierarchy(list(edges), tmp_path / str(at), holdout=0.1, split_seed=seed)
        for at, (edges, seed) in enumerate(
            [(tree.edges, 0), (nx.transitive_closure_dag(tree).edges, 0), (tree.edges, 1)]
        )
    )
    assert direct.fingerprint == closed.fingerprint != reseeded.fingerprint
    assert [direct.manifest.rows(split) for split in ("valid", "test")] == pytest.approx([200, 200], abs=45)


def test_a_closure_past_the_limit_is_refused_but_a_shallow_one_of_as_many_entities_is_not(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(hierarchy_stage, "MAX_PAIRS", 20_000)
    assert prepared_hierarchy(list(random_dag(500, most_parents=1).edges), tmp_path).entities == 500
    with pytest.raises(InputError, match="may have about 20,000 pairs"):
        prepared_hierarchy([(f"step {at}", f"step {at + 1}") for at in range(500)], tmp_path)
