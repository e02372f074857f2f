"""Toy attributes of triples and entities, from the reader to the training step, against dictionaries."""

import random
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dist_rte.checkpoint.manifest import Position
from dist_rte.data import prepared as prepared_module
from dist_rte.data.attributes import ENTITY_ATTRIBUTES, TRIPLE_ATTRIBUTES, TripleAttribute
from dist_rte.data.lineage import Ancestor
from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.stages import scan
from dist_rte.errors import InputError
from dist_rte.parameter_server.device import Device
from dist_rte.parameter_server.group import SoloGroup
from dist_rte.resolution import resolve
from dist_rte.training.loop.planner import Planner
from dist_rte.triples import TRIPLE, as_records
from harness.digest import parameters_digest
from tests.data.graphs import COLUMNS, by_name, prepared, random_graph, write_parquet
from tests.fixtures.graphs import train_quickly

SMALL_AND_LARGE = pytest.mark.parametrize("memory_mb", [1, 1024])
TRIPLES = random_graph(12_000, 4_000)
_random = random.Random(0)
# Sums of these weights are inexact in float32, so they would show any dependence on the order of the rows.
ROWS = [
    dict(zip(COLUMNS, triple, strict=True))
    | {"weight": _random.choice([None, 0.1, 0.7, 3.3]), "year": _random.randrange(1900, 2000)}
    for triple in _random.choices(TRIPLES, k=30_000) + TRIPLES[:1] * 15_000
]
NAMES = sorted({row[side] for row in ROWS for side in ("head", "tail")})
ENTITIES = [
    {
        "name": name,
        "type": _random.choice(["gene", "maladie é", "", None]),
        "vector": [float(at)] * (at % 90) or None,
    }
    for at, name in enumerate([*_random.sample(NAMES, 3_000), "in no triple"])
]


@pytest.fixture(autouse=True)
def toy_attributes(monkeypatch):
    """The declarations, and a reader that yields every column of a Parquet file."""
    monkeypatch.setitem(TRIPLE_ATTRIBUTES, "weight", TripleAttribute(pa.float32(), 1, np.add))
    monkeypatch.setitem(TRIPLE_ATTRIBUTES, "year", TripleAttribute(pa.int32(), 0, np.maximum))
    monkeypatch.setitem(ENTITY_ATTRIBUTES, "type", pa.string())
    monkeypatch.setitem(ENTITY_ATTRIBUTES, "vector", pa.list_(pa.float32()))

    def read_piece(piece, _):
        table = pq.read_table(piece.location.path)
        return [table[at : at + 2_000] for at in range(0, len(table), 2_000) if piece.start == 0]

    monkeypatch.setattr(scan, "read_piece", read_piece)


def written(folder, **files):
    folder.mkdir(parents=True)
    for name, rows in files.items():
        pq.write_table(pa.Table.from_pylist(rows), folder / f"{name}.parquet")
    return folder


def row(head, tail, **attributes):
    return {"head": head, "relation": "r", "tail": tail, **attributes}


def merged(rows):
    """Each distinct triple's sum of weights and latest year."""
    weights, years = defaultdict(float), defaultdict(int)
    for each in rows:
        triple = each["head"], each["relation"], each["tail"]
        weights[triple] += float(np.float32(each["weight"] or 1))
        years[triple] = max(years[triple], each["year"])
    return {triple: (float(np.float32(weights[triple])), years[triple]) for triple in weights}


def stored(graph, split, attributes=("weight", "year")):
    """A list of each stored triple by name, with its attributes."""
    records = (
        graph.read_train_records([[0, graph.triples]]) if split == "train" else graph.held_out_records(split)
    )
    triples = by_name(graph, np.stack([records[column] for column in COLUMNS], axis=1))
    return list(zip(triples, records[list(attributes)].tolist(), strict=True))


def batches(rows):
    return (pa.Table.from_pylist(rows[at : at + 700]) for at in range(0, len(rows), 700))


@SMALL_AND_LARGE
def test_repeats_are_merged_by_each_attributes_rule_whichever_split_is_drawn(tmp_path, memory_mb):
    graph = prepared(written(tmp_path / "in", graph=ROWS), tmp_path / "out", memory_mb=memory_mb)
    splits = [stored(PreparedGraph.open(graph.location), split) for split in ("train", "valid", "test")]
    assert min(map(len, splits)) > 300
    assert sorted(each for split in splits for each in split) == sorted(merged(ROWS).items())
    assert (len(graph.manifest.tables["train"]) > 2) == (memory_mb == 1)


@pytest.mark.parametrize("resident_triples", [0, 10**6])
def test_spans_of_records_agree_with_the_plain_rows(tmp_path, monkeypatch, resident_triples):
    monkeypatch.setattr(prepared_module, "RESIDENT_TRIPLES", resident_triples)
    graph = prepared(written(tmp_path / "in", graph=ROWS), tmp_path / "out", memory_mb=1)
    spans, oracle = [[7_000, 9_000], [5, 5], [3, 40]], merged(ROWS)
    records, rows = graph.read_train_records(spans), graph.read_train(spans)
    assert records.dtype == np.dtype([*TRIPLE.descr, ("weight", np.float32), ("year", np.int32)])
    assert records[list(COLUMNS)].tolist() == as_records(rows).tolist()
    assert records[["weight", "year"]].tolist() == [oracle[triple] for triple in by_name(graph, rows)]


def test_given_splits_keep_their_rows_and_a_file_without_the_column_gets_the_default(tmp_path):
    folder = written(
        tmp_path / "in",
        train=[row("a", "b", weight=2.0, label=True), row("a", "b", weight=9.0, label=False)],
        valid=[row("b", "a")],
        test=[row("a", "c", weight=0.5, label=False), row("a", "c", weight=None, label=None)],
    )
    (folder / "train").mkdir()
    (folder / "train.parquet").rename(folder / "train" / "part-0.parquet")
    write_parquet(folder / "train" / "part-1.parquet", [("a", "r", "b"), *random_graph(20_000, 9_000)])
    graph = prepared(folder, tmp_path / "out", memory_mb=1)
    weights = dict(stored(graph, "train", ["weight"]))
    assert (graph.train_attributes, weights["a", "r", "b"], weights[random_graph(20_000, 9_000)[-1]]) == (
        ("weight",),
        (3.0,),
        (1.0,),
    )
    assert graph.held_out_records("valid").dtype == TRIPLE
    assert stored(graph, "test", ["weight", "label"]) == [
        (("a", "r", "c"), (0.5, False)),
        (("a", "r", "c"), (1.0, True)),
    ]


def test_the_fingerprint_counts_values_but_not_the_order_of_rows_or_the_memory(tmp_path):
    def fingerprint(name, rows, entities, memory_mb=1024):
        folder = written(tmp_path / name, graph=rows)
        return prepared(
            folder, tmp_path / f"{name}-out", memory_mb=memory_mb, entity_tables=batches(entities)
        ).fingerprint

    first = fingerprint("first", ROWS, ENTITIES)
    assert fingerprint("reversed", ROWS[::-1], ENTITIES[::-1], memory_mb=1) == first
    others = [
        fingerprint("weight", [ROWS[0] | {"weight": 5.0}, *ROWS[1:]], ENTITIES),
        fingerprint("type", ROWS, [ENTITIES[0] | {"type": "drug"}, *ENTITIES[1:]]),
        fingerprint("vector", ROWS, [ENTITIES[0] | {"vector": [0.5]}, *ENTITIES[1:]]),
        fingerprint("none", ROWS, []),
    ]
    assert len({first, *others}) == 5


def test_the_fingerprint_counts_the_values_of_a_given_test_split(tmp_path):
    folders = [
        written(tmp_path / f"in-{at}", train=[row("a", "b")], test=[row("b", "a", **attributes)])
        for at, attributes in enumerate([{}, {"weight": 1.0}, {"weight": 2.0}])
    ]
    assert len({prepared(folder, tmp_path / "out").fingerprint for folder in folders}) == 3


def test_declaring_an_attribute_does_not_change_a_graph_that_lacks_it(tmp_path, monkeypatch):
    source = write_parquet(tmp_path / "graph.parquet", TRIPLES)
    graph = prepared(source, tmp_path / "declared")
    assert graph.read_train_records([[0, 9]]).dtype == TRIPLE
    assert (graph.manifest.triple_attributes, graph.manifest.entity_attributes) == ({}, {})
    monkeypatch.undo()
    assert prepared(source, tmp_path / "plain").fingerprint == graph.fingerprint


def test_rows_that_an_earlier_run_trained_on_are_withheld_with_their_attributes(tmp_path):
    old = prepared(
        written(tmp_path / "old", train=[row("a", "b")], test=[row("b", "c")]), tmp_path / "old-out"
    )
    test = [row("a", "c", weight=2.0, label=True), row("a", "b", weight=3.0, label=True)]
    source = written(tmp_path / "new", train=[row("b", "c")], test=test)
    new = prepared(source, tmp_path / "new-out", ancestor=Ancestor(old, was_grown=False))
    assert stored(new, "test", ["weight", "label"]) == [(("a", "r", "c"), (2.0, True))]
    assert stored(new, "withheld", ["weight"]) == [(("a", "r", "b"), (3.0,))]


def test_a_run_keeps_its_splits_for_the_same_attributes_and_refuses_others(tmp_path):
    def again(name, rows, entities):
        options = {
            "split_seed": 1,
            "expected_fingerprint": graph.fingerprint,
            "entity_tables": batches(entities),
        }
        return prepared(written(tmp_path / name, graph=rows), tmp_path / "out", **options)

    graph = prepared(written(tmp_path / "in", graph=ROWS), tmp_path / "out", entity_tables=batches(ENTITIES))
    assert again("same", ROWS, ENTITIES).fingerprint == graph.fingerprint
    with pytest.raises(InputError, match="differs from what was trained on"):
        again("weight", [ROWS[0] | {"weight": 5.0}, *ROWS[1:]], ENTITIES)
    with pytest.raises(InputError, match="differs from what was trained on"):
        again("type", ROWS, ENTITIES[1:])


@SMALL_AND_LARGE
def test_entity_attributes_are_read_by_id_range_also_from_a_copy(tmp_path, memory_mb, caplog):
    caplog.set_level("INFO", "dist_rte")
    source = written(tmp_path / "in", graph=ROWS)
    first = prepared(source, tmp_path / "out", memory_mb=memory_mb, entity_tables=batches(ENTITIES))
    assert "attributes of 1 names" in caplog.text
    assert (len(first.manifest.tables["entity_type"]) > 2) == (memory_mb == 1)
    graph, oracle = prepared(tmp_path / "out", tmp_path / "copy"), {each["name"]: each for each in ENTITIES}
    for ids in range(graph.entities), range(777, 2_345), range(5, 6), range(9, 9):
        names = graph.entity_names(np.array(ids)).to_pylist()
        for attribute in "type", "vector":
            expected = [oracle.get(name, {}).get(attribute) for name in names]
            assert graph.entity_attribute(attribute, ids).to_pylist() == expected
    with pytest.raises(IndexError):
        graph.entity_attribute("type", range(graph.entities + 1))


def test_new_entity_attributes_replace_those_of_a_prepared_source(tmp_path):
    source = written(tmp_path / "in", graph=[row("a", "b")])
    prepared(source, tmp_path / "old", entity_tables=batches([{"name": "a", "type": "x", "vector": [1.0]}]))
    graph = prepared(tmp_path / "old", tmp_path / "new", entity_tables=batches([{"name": "b", "type": "y"}]))
    types = graph.entity_attribute("type", range(2)).take(graph.entity_ids(pa.array(["a", "b"])))
    assert (types.to_pylist(), graph.manifest.entity_attributes) == ([None, "y"], {"type": "string"})


def test_two_rows_for_one_entity_are_refused(tmp_path):
    source = written(tmp_path / "in", graph=[row("a", "b")])
    with pytest.raises(InputError, match="more than one row for 'a'"):
        prepared(
            source, tmp_path / "out", entity_tables=[pa.table({"name": ["a"], "type": [it]}) for it in "xy"]
        )


@pytest.mark.parametrize(
    ("declarations", "name", "other"),
    [
        (TRIPLE_ATTRIBUTES, "weight", None),
        (TRIPLE_ATTRIBUTES, "weight", TripleAttribute(pa.int32(), 1, np.add)),
        (ENTITY_ATTRIBUTES, "type", None),
    ],
)
def test_a_release_without_the_same_declaration_refuses_the_graph(tmp_path, declarations, name, other):
    source = written(tmp_path / "in", graph=[row("a", "b", weight=2.0)])
    graph = prepared(source, tmp_path / "out", entity_tables=batches([{"name": "a", "type": "x"}]))
    del declarations[name]
    declarations.update({name: other} if other else {})
    with pytest.raises(InputError, match=f"upgrade dist-rte.*attribute {name}"):
        PreparedGraph.open(graph.location)


def test_an_unknown_table_is_refused(tmp_path):
    graph = prepared(written(tmp_path / "in", graph=[row("a", "b")]), tmp_path / "out")
    later = graph.manifest.model_copy(update={"tables": graph.manifest.tables | {"closure": []}})
    later.write(graph.location / "manifest.json")
    with pytest.raises(InputError, match=r"upgrade dist-rte.*table closure"):
        PreparedGraph.open(graph.location)


@pytest.mark.parametrize("is_gpu", [False, True])
def test_each_triple_of_a_plan_has_its_own_attributes(tmp_path, monkeypatch, is_gpu):
    monkeypatch.setattr(Device, "named", lambda name: Device(name, is_gpu))
    graph = prepared(written(tmp_path / "data", train=ROWS[:500], test=ROWS[500:510]), tmp_path / "out")
    (planned,) = Planner(graph, resolve({"epochs": 1}), SoloGroup()).rounds(Position())
    columns = ("head", "relation", "tail", "weight", "year")
    stored = [
        tuple(record[name] for name in columns) for record in graph.read_train_records([[0, graph.triples]])
    ]
    forwards = [(head, 2 * relation, tail, *rest) for head, relation, tail, *rest in stored]
    inverses = [(tail, 2 * relation + 1, head, *rest) for head, relation, tail, *rest in stored]
    in_plan = zip(*(planned.plan.triples[name].tolist() for name in columns), strict=True)
    assert sorted(in_plan) == sorted(forwards + inverses)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"backend": "torch"}, {"workers": 2}], ids=str)
def test_attributes_that_no_loss_reads_change_nothing_that_is_learned(tmp_path, settings):
    plain = [{name: each[name] for name in COLUMNS} for each in ROWS[:500]]
    digests = {
        parameters_digest(
            train_quickly(written(tmp_path / name, train=rows), tmp_path / f"{name}-run", **settings)[0]
        )
        for name, rows in {"plain": plain, "wide": ROWS[:500]}.items()
    }
    assert len(digests) == 1
