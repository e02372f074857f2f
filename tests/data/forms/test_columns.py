import json
import logging

import pandas as pd
import pytest

from dist_rte.errors import InputError
from tests.data.graphs import read_cut, read_rows, saved, tsv

EDGES = [
    ("wren", "eats", "moth"),
    ("lynx", "eats", "vole"),
    ("vole", "fears", "lynx"),
    ("moth", "fears", "wren"),
]
LINKS = [(head, "related_to", tail) for head, _, tail in EDGES]


def table_of(header, template):
    rows = [template.format(h=h, r=r, t=t, n=n).split(",") for n, (h, r, t) in enumerate(EDGES)]
    return pd.DataFrame(rows, columns=header.split(","))


def stored(table, form, folder):
    path = folder / f"graph.{form}"
    if form == "parquet":
        table.to_parquet(path)
    elif form == "jsonl":
        saved(path, "".join(json.dumps(row) + "\n" for row in table.to_dict("records")))
    elif form != "memory":
        table.to_csv(path, sep="," if form == "csv" else "\t", index=False)
    return table if form == "memory" else path


LAYOUTS = {
    "KGTK": ("id,node1,label,node2", "e{n},{h},{r},{t}", EDGES),
    "KGX": ("id,subject,predicate,object,relation,source", "e{n},{h},{r},{t},RO:{n},db", EDGES),
    "SSSOM": ("subject_id,subject_label,predicate_id,object_id", "{h},x,{r},{t}", EDGES),
    "Hetionet": ("source,metaedge,target", "{h},{r},{t}", EDGES),
    "PrimeKG": ("relation,display_relation,x_index,y_index", "{r},x,{h},{t}", EDGES),
    "Neo4j": (":START_ID(Animal),since:int,:END_ID(Animal),:TYPE", "{h},{n},{t},{r}", EDGES),
    "SPARQL": ("?s,?p,?o", "{h},{r},{t}", EDGES),
    "STRING": ("protein1,protein2,combined_score", "{h},{t},70{n}", LINKS),
    "MovieLens": ("userId,movieId,rating,timestamp", "{h},{t},4.5,96{n}", LINKS),
    "a closure": ("id1,id2,weight", "{h},{t},1", LINKS),
    "a family": ("parent,relation,child", "{h},{r},{t}", EDGES),
    "German": ("Subjekt,Prädikat,Objekt", "{h},{r},{t}", EDGES),
    "a hierarchy": ("parent,child", "{t},{h}", LINKS),
}


@pytest.mark.parametrize("form", ["tsv", "csv", "jsonl", "parquet", "memory"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_usual_layouts_need_no_flag_in_any_form(tmp_path, layout, form):
    header, template, expected = LAYOUTS[layout]
    assert read_rows(stored(table_of(header, template), form, tmp_path)) == expected


@pytest.mark.parametrize("separator", ["\t", " "])
def test_a_snap_edge_list_is_read(tmp_path, separator):
    text = "# Directed graph: from a to b\n# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n0\t1\n2\t0\n"
    rows = read_rows(saved(tmp_path / "graph.txt", text.replace("\t", separator)))
    assert rows == [("0", "related_to", "1"), ("2", "related_to", "0")]


@pytest.mark.parametrize("form", ["tsv", "csv", "jsonl", "parquet"])
@pytest.mark.parametrize("reading", [{}, {"columns": "subject,predicate,object"}, {"columns": "1,2,3,-"}])
@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("negated", [None, True, False, None]),
        ("qualifier", ["", "NOT|enables", "notable", "enables"]),
        ("is_false", [False, True, False, False]),
        ("negative", [0, 1, 0, 0]),
        ("assertion", ["affirmed", "negated", "affirmed", "affirmed"]),
        ("predicate_modifier", [None, "Not", None, None]),
    ],
)
def test_a_negated_row_is_false(tmp_path, form, reading, column, values):
    table = table_of("subject,predicate,object", "{h},{r},{t}").assign(
        **{column: pd.Series(values, dtype=object)}
    )
    rows = read_cut(stored(table, form, tmp_path), **reading)
    assert rows == [(*edge, number != 1) for number, edge in enumerate(EDGES)]


@pytest.mark.parametrize("reading", [{}, {"columns": "1,2,3"}])
def test_the_fifth_column_of_openbiolink_is_the_label(tmp_path, reading):
    rows = [("G:1", "GENE_GENE", "G:2", "", 1, "DB"), ("G:2", "GENE_GENE", "G:3", 700, 0, "DB")]
    assert read_cut(saved(tmp_path / "sample.csv", tsv(rows)), **reading) == [
        (*it[:3], it[4] == 1) for it in rows
    ]


def test_the_qualifier_of_gene_ontology_annotations_is_the_relation_and_may_negate_it(tmp_path):
    rows = [("DB", "P1", "A", qualifier, "GO:1", *"x" * 10) for qualifier in ("enables", "NOT|enables")]
    found = read_cut(saved(tmp_path / "goa.tsv", "!gaf-version: 2.2\n" + tsv(rows)))
    assert found == [("P1", "enables", "GO:1", True), ("P1", "NOT|enables", "GO:1", False)]


@pytest.mark.parametrize(
    "rows",
    [
        [("node1", "links", "node2"), ("node3", "links", "node4")],
        [("entity1", "relation1", "entity2"), ("entity3", "relation2", "entity4")],
        [("child", "is_a", "person"), ("parent", "is_a", "person")],
        [("h", "r", "t")],
    ],
)
def test_a_first_triple_of_common_words_is_no_header(rows):
    assert read_rows(rows) == rows


def test_the_role_of_each_column_is_logged(tmp_path, caplog):
    caplog.set_level(logging.INFO, "dist_rte")
    read_rows(stored(table_of("id1,id2,weight", "{h},{t},1"), "csv", tmp_path))
    assert "head = 1 (id1), tail = 2 (id2), every relation is related_to; ignored: 3 (weight)" in caplog.text


def test_qualifiers_that_negate_nothing_give_no_labels(tmp_path):
    table = table_of("subject,predicate,object,qualifier", "{h},{r},{t},often")
    assert read_cut(stored(table, "tsv", tmp_path)) == EDGES


@pytest.mark.parametrize("column", ["exists", "polarity", "target"])
@pytest.mark.parametrize(("true", "false"), [("yes", "no"), ("positive", "negative"), ("T", "F")])
def test_a_column_that_may_be_the_label_stops_the_reading_until_it_is_named(tmp_path, column, true, false):
    table = table_of("subject,predicate,object", "{h},{r},{t}").assign(**{column: [true, false, true, true]})
    path, columns = stored(table, "tsv", tmp_path), f"subject,predicate,object,{column}"
    with pytest.raises(InputError, match=f"give --columns {columns}"):
        read_rows(path)
    assert read_cut(path, columns=columns) == [(*edge, number != 1) for number, edge in enumerate(EDGES)]


def test_a_column_of_corrupted_tails_negates_nothing(tmp_path):
    table = table_of("head,relation,tail,negative", "{h},{r},{t},{h}")
    assert read_cut(stored(table, "tsv", tmp_path)) == EDGES


@pytest.mark.parametrize("form", ["tsv", "jsonl", "parquet", "memory"])
def test_false_rows_far_below_the_true_ones_are_noticed(tmp_path, form):
    table = pd.concat([table_of("head,relation,tail", "{h},{r},{t}")] * 100).assign(y=[1] * 399 + [0])
    assert read_rows(stored(table[:-4], form, tmp_path)) == EDGES * 99
    with pytest.raises(InputError, match="give --columns head,relation,tail,y"):
        read_rows(stored(table, form, tmp_path))


def test_the_types_of_the_ends_are_no_relation():
    assert read_rows(table_of("source,source_type,target,target_type,db", "{h},{r},{t},{r},{r}")) == LINKS
