import logging
import random
import re
import shlex

import pandas as pd
import pytest

from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.data.prepare import prepare
from dist_rte.errors import InputError
from dist_rte.executor import LocalExecutor
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location
from tests.data.graphs import all_rows, prepared, random_graph, saved, tsv, write_parquet, write_tsv

ANIMALS = ["wren", "vole", "newt", "moth", "carp", "lynx"]
EDGES = [
    (head, ["eats", "fears"][step % 2], ANIMALS[(at + step) % 6])
    for at, head in enumerate(ANIMALS)
    for step in (1, 2)
]
LINKS = [(head, "related_to", tail) for head, _, tail in EDGES]
IDS = [tuple(name[1:] for name in row) for row in random_graph(300, 40, relations=4)]
RATINGS = [(str(n % 20), "related_to", str(100 + n % 31)) for n in range(200)]
ORDERS = [(f"buyer {n}", ["buys", "returns"][n % 2], f"good {n % 40}") for n in range(60)]
MENU = [(f"dish {n}", ["has", "lacks"][n % 2], f"spice {n % 5}") for n in range(20)]
FEW_RATINGS = [(str(1 + n % 4), "related_to", str(101 + n % 5)) for n in range(12)]
FEW_IDS = [(str(ANIMALS.index(h)), str(n % 3), str(ANIMALS.index(t))) for n, (h, _, t) in enumerate(EDGES)]
CAPITALS = [(f"{name} town", "capital_of", f"{name}land") for name in [*ANIMALS, "pike", "hare"]]
CURES = [(f"drug {n % 4}", ["treats", "causes"][n // 6], f"ailment {n % 5}") for n in range(12)]


def first_advice(error):
    """The settings in the first line of advice, as a shell would pass them."""
    words = shlex.split(re.search(r"give (--.*)", str(error), re.IGNORECASE)[1])
    return ReadingSettings.parse(
        {flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)}
    )


MISREAD = {
    "head, tail, relation": ([(h, t, r) for h, r, t in EDGES], EDGES),
    "relation, head, tail": ([(r, h, t) for h, r, t in EDGES], EDGES),
    "ids of head, tail, relation": ([(h, t, r) for h, r, t in IDS], IDS),
    "relation first, and no head a tail": ([(r, h, t) for h, r, t in ORDERS], ORDERS),
    "fractions": ([(h, t, f"0.{n}5") for n, (h, _, t) in enumerate(EDGES)], LINKS),
    "fractions in the middle": ([(h, f"0.{n}5", t) for n, (h, _, t) in enumerate(EDGES)], LINKS),
    "counts": ([(h, t, 150 + n) for n, (h, _, t) in enumerate(EDGES)], LINKS),
    "a constant weight": ([(h, t, 1) for h, _, t in EDGES], LINKS),
    "ratings": ([(h, t, 1 + n % 5) for n, (h, _, t) in enumerate(RATINGS)], RATINGS),
    "a few ratings": ([(h, t, 1 + n % 5) for n, (h, _, t) in enumerate(FEW_RATINGS)], FEW_RATINGS),
    "ratings and times": (
        [(h, t, 1 + n % 3, 9000 + n) for n, (h, _, t) in enumerate(FEW_RATINGS)],
        FEW_RATINGS,
    ),
    "a few ids of relation, head, tail": ([(r, h, t) for h, r, t in FEW_IDS], FEW_IDS),
    "a few ids of head, tail, relation": ([(h, t, r) for h, r, t in FEW_IDS], FEW_IDS),
    "dates": ([(h, t, f"2020-01-0{1 + n % 2}") for n, (h, _, t) in enumerate(EDGES)], LINKS),
    "one relation first": ([(r, h, t) for h, r, t in CAPITALS], CAPITALS),
    "one relation last": ([(h, t, r) for h, r, t in CAPITALS], CAPITALS),
    "a few rows with the relation first": ([(r, h, t) for h, r, t in CURES], CURES),
    "a relation of unknown name": ([("source", "target", "key"), *((h, t, r) for h, r, t in EDGES)], EDGES),
    "Gephi": ([("Source", "Target", "Type", "Label"), *((h, t, "Directed", r) for h, r, t in EDGES)], EDGES),
    "the numbers that pandas writes": ([("", 0, 1, 2), *((n, *row) for n, row in enumerate(EDGES))], EDGES),
    "a column of splits": ([(*NAME_COLUMNS, "split"), *((*row, "test") for row in EDGES)], EDGES),
    "ids of edges first": ([(f"e{n}", *row) for n, row in enumerate(EDGES)], EDGES),
    "years last": ([(*row, 1990 + n) for n, row in enumerate(EDGES)], EDGES),
    "a header of common words": ([("drug", "effect", "disease"), *EDGES[:5]], EDGES[:5]),
    "a header of any words": ([("Who's", "does what", "to whom"), *EDGES], EDGES),
    "a header in another order": ([("Hunter", "Prey", "How"), *((h, t, r) for h, r, t in EDGES)], EDGES),
    "a header over numbers": ([("left", "right", "strength"), *((h, t, 0.5) for h, _, t in EDGES)], LINKS),
    "a header with commas": ([("a, name", "its type", "b, name"), *MENU], MENU),
}


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize("kind", MISREAD)
def test_following_the_first_advice_gives_the_right_graph(tmp_path, kind, in_memory):
    rows, expected = MISREAD[kind]
    data = [tuple(map(str, row)) for row in rows] if in_memory else write_tsv(tmp_path / "graph.tsv", rows)
    with pytest.raises(InputError, match=r"It begins:\n +1 +2 +3") as refusal:
        prepared(data, tmp_path / "out")
    graph = prepared(data, tmp_path / "out", reading=first_advice(refusal.value))
    assert all_rows(graph) == sorted(set(expected))


def test_integers_that_may_be_weights_or_relations_get_both_flags(tmp_path):
    with pytest.raises(InputError, match=r"no relation, give --columns 1,2\n.*give --columns 1,3,2\n"):
        prepared(write_tsv(tmp_path / "graph.tsv", MISREAD["ratings"][0]), tmp_path / "out")


def test_named_columns_are_held_to_the_same_rules(tmp_path):
    path = write_parquet(tmp_path / "graph.parquet", MISREAD["head, tail, relation"][0])
    with pytest.raises(InputError, match="the relations are also heads") as refusal:
        prepared(path, tmp_path / "out")
    assert all_rows(prepared(path, tmp_path / "out", reading=first_advice(refusal.value))) == sorted(EDGES)


def test_explicit_columns_read_any_graph(tmp_path):
    rows = [(f"leaf {n}", "weighs", "0.5") for n in range(20)]
    with pytest.raises(InputError, match="meant to be so, give --columns 1,2,3"):
        prepared(rows, tmp_path)
    assert all_rows(prepared(rows, tmp_path, reading=ReadingSettings(columns="1,2,3"))) == sorted(rows)


@pytest.mark.parametrize("header", [[], [("id", "name", "category")]])
def test_a_table_of_nodes_is_not_facts(tmp_path, header):
    rows = [(f"N:{n}", f"thing {n}", ["gene", "drug"][n % 2]) for n in range(12)]
    with pytest.raises(InputError, match="table of nodes"):
        prepared(write_tsv(tmp_path / "graph.tsv", header + rows), tmp_path / "out")


@pytest.mark.parametrize("kind", [[], ["gene"]])
def test_identifiers_and_their_names_are_not_facts(tmp_path, kind):
    with pytest.raises(InputError, match="table of nodes"):
        prepared([(f"GO:{n}", *kind, f"thing {n}") for n in range(12)], tmp_path)


def test_brackets_around_the_rows_do_not_become_names(tmp_path):
    path = saved(tmp_path / "graph.csv", "".join(f"({', '.join(row)})\n" for row in EDGES))
    with pytest.raises(InputError, match="brackets"):
        prepared(path, tmp_path / "out")


def test_the_generated_graph_logs_none_of_its_temporary_files(tmp_path, caplog):
    caplog.set_level(logging.INFO, "dist_rte")
    assert prepare(None, Location.of(tmp_path), LocalExecutor(1)).triples > 0
    assert "spills" not in caplog.text


def test_parts_with_different_headers_are_refused(tmp_path):
    write_tsv(tmp_path / "parts" / "a.tsv", [NAME_COLUMNS, *EDGES])
    write_tsv(tmp_path / "parts" / "b.tsv", [("source", "target"), ("a", "b")])
    with pytest.raises(InputError, match=r"b\.tsv: its columns differ from those of .*a\.tsv"):
        prepared(tmp_path / "parts", tmp_path / "out")


def test_a_column_that_may_hold_labels_is_not_ignored(tmp_path):
    path = write_tsv(tmp_path / "graph.tsv", [(*row, "db", n % 2) for n, row in enumerate(EDGES)])
    with pytest.raises(InputError, match="column 5 may say whether a row is true") as refusal:
        prepared(path, tmp_path / "out", reading=ReadingSettings(columns="1,2,3"))
    assert all_rows(prepared(path, tmp_path / "out", reading=first_advice(refusal.value))) == sorted(
        EDGES[1::2]
    )


_pick = random.Random(0).randrange
PLAUSIBLE = {
    "ids": IDS,
    "few ids": IDS[:10],
    "a tree of ids": [(str(n), "0", str(n // 3)) for n in range(1, 60)],
    "sorted by tail": [(f"e{n}", "is_a", f"class {n // 400}") for n in range(1200)],
    "a schema": [
        *EDGES,
        ("eats", "implies", "meets"),
        ("fears", "implies", "meets"),
        ("wren", "meets", "lynx"),
    ],
    "more relations than entities": [
        (ANIMALS[_pick(6)], f"r{_pick(40)}", ANIMALS[_pick(6)]) for _ in range(200)
    ],
    "codes with a point": [(f"{n}.1", "cites", f"{n // 2}.1") for n in range(1, 40)],
    "some literals": [*EDGES, ("wren", "weighs", "0.01"), ("lynx", "born", "2019")],
    "a rare first relation": [("wren", "sings to", "carp"), *EDGES],
    "a small star": [(name, "is_a", "animal") for name in ANIMALS],
    "a large star": [(f"leaf {n}", "is_a", "animal") for n in range(60)],
    "only years": [(name, "born", str(1990 + n)) for n, name in enumerate(ANIMALS * 2)],
    "pairs": CAPITALS,
    "two kinds of entity": CURES,
    "six ids": FEW_IDS,
    "one triple": [("pi", "is", "3.14")],
}


@pytest.mark.parametrize("kind", PLAUSIBLE)
def test_an_unusual_but_plausible_graph_needs_no_flag(tmp_path, kind):
    path = write_tsv(tmp_path / "graph.tsv", PLAUSIBLE[kind])
    assert all_rows(prepared(path, tmp_path / "out")) == sorted(set(PLAUSIBLE[kind]))


def test_each_layout_is_logged_once_however_many_files_have_it(tmp_path, caplog):
    caplog.set_level(logging.INFO, "dist_rte")
    for name in ("train-0.tsv", "train-1.tsv", "valid.tsv"):
        write_tsv(tmp_path / "data" / name, EDGES)
    saved(tmp_path / "data" / "test.tsv", tsv((*row, 1) for row in EDGES))
    prepared(tmp_path / "data", tmp_path / "files")
    prepared(pd.DataFrame(EDGES, columns=[*"spo"]).assign(note=""), tmp_path / "memory")
    assert [line.rpartition("/")[2] for line in caplog.messages if line.startswith("Columns of")] == [
        "train-0.tsv: head = 1, relation = 2, tail = 3; ignored: none",
        "test.tsv: head = 1, relation = 2, tail = 3, label = 4; ignored: none",
        "Columns of the data: head = 1 (s), relation = 2 (p), tail = 3 (o); ignored: 4 (note)",
    ]


def test_an_unknown_header_of_a_held_out_split_is_refused_too(tmp_path):
    with pytest.raises(InputError, match="the test data: no other triple has any name of the first row"):
        prepared({"train": EDGES, "test": [("Hunter", "Does", "Prey"), *EDGES]}, tmp_path)


def test_a_test_file_in_another_order_than_train_is_refused_until_it_has_a_header(tmp_path):
    swapped = [(h, t, r) for h, r, t in [("head", "relation", "tail"), *EDGES]]
    write_tsv(tmp_path / "data" / "train.tsv", swapped[:10])
    write_tsv(tmp_path / "data" / "test.tsv", swapped[10:])
    with pytest.raises(InputError, match="column 3 is read as the tail, but holds train's relations"):
        prepared(tmp_path / "data", tmp_path / "out")
    write_tsv(tmp_path / "data" / "test.tsv", [swapped[0], *swapped[10:]])
    assert all_rows(prepared(tmp_path / "data", tmp_path / "out")) == sorted(EDGES)
