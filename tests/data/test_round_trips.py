"""Any graph, written by another library in any form that can hold its names, reads back as the same graph."""

import csv
import gzip
import io
import json
import re
from urllib.parse import quote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyoxigraph
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dist_rte.data.forms import lines
from tests.data.graphs import AWKWARD_NAMES, COLUMNS, graphs, read_rows, saved, tsv, write_parquet

_pieces = st.sampled_from([*',;"\n\r\t \\', "a", *AWKWARD_NAMES]) | st.characters(codec="utf-8")
# At the start of a line, U+FEFF is a byte-order mark.
_names = st.lists(_pieces, min_size=1, max_size=4).map("".join).filter(lambda name: name[0] != "\ufeff")
_heads = _names.filter(lambda name: not re.match("#+ ", name))  # which would begin a comment
any_graphs = st.lists(st.tuples(_heads, _names.map("r:{}".format), _names), min_size=1, max_size=30)
block_sizes = st.integers(30, 400) | st.just(2**20)


def read_back(factory, name, content, block_bytes, **reading):
    content = gzip.compress(content.encode()) if name.endswith(".gz") else content
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_BLOCK_BYTES", block_bytes)
        return read_rows(saved(factory.mktemp("graph") / name, content), **reading)


@given(
    any_graphs,
    st.sampled_from(["comma", "semicolon"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.none() | st.permutations(range(3)),
    st.sampled_from(["", "\ufeff"]),
    st.booleans(),
    block_sizes,
)
def test_csv(tmp_path_factory, rows, separator, quoting, order, mark, is_untidy, block_bytes):
    text = io.StringIO()
    writer = csv.writer(text, delimiter="," if separator == "comma" else ";", quoting=quoting)
    table = [["A title"], *([row[at] for at in order] for row in [COLUMNS, *rows])] if order else rows
    for row in table:
        writer.writerows([[*row, ""], ["", ""]] if is_untidy else [row])
    is_plain = order and not any(name[0] == " " for row in rows for name in row)
    reading = {} if is_plain else {"separator": separator}
    assert read_back(tmp_path_factory, "graph.csv.gz", mark + text.getvalue(), block_bytes, **reading) == rows


@given(any_graphs, st.booleans(), st.booleans(), block_sizes)
def test_json_lines(tmp_path_factory, rows, as_objects, escaped, block_bytes):
    values = [dict(zip(COLUMNS, row, strict=True)) if as_objects else row for row in rows]
    text = "\n".join(json.dumps(value, ensure_ascii=escaped) for value in values)
    assert read_back(tmp_path_factory, "graph.jsonl", text, block_bytes) == rows


@given(any_graphs, st.sampled_from(["nt", "nq", "ttl"]), block_sizes)
def test_rdf(tmp_path_factory, rows, ending, block_bytes):
    rows = [tuple(f"http://x.org/東.b#{quote(name)}" for name in row) for row in rows]
    triples = (pyoxigraph.Triple(*map(pyoxigraph.NamedNode, row)) for row in rows)
    forms = {"nt": "ntriples", "nq": "nquads", "ttl": "turtle"}
    form = pyoxigraph.RdfFormat.from_extension(ending)
    text = pyoxigraph.serialize(triples, format=form, prefixes={"x": "http://x.org/東.b#"}).decode()
    assert read_back(tmp_path_factory, "graph.txt.gz", text, block_bytes, form=forms[ending]) == rows


@given(graphs)
def test_openke(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("graph")
    ids = {name: at for at, name in enumerate(dict.fromkeys(name for row in rows for name in row))}
    for kind in ("entity", "relation"):
        saved(folder / f"{kind}2id.txt", f"{len(ids)}\n" + tsv(ids.items()))
    text = "".join(f"{ids[head]} {ids[tail]} {ids[relation]}\n" for head, relation, tail in rows)
    saved(folder / "train2id.txt", f"{len(rows)}\n{text}")
    assert read_rows(folder) == rows


@given(any_graphs, st.booleans())
def test_parquet_and_tables_in_memory(tmp_path_factory, rows, use_dictionary):
    path = tmp_path_factory.mktemp("graph") / "graph.parquet"
    frame = pd.DataFrame(rows, columns=COLUMNS)
    write_parquet(path, rows, use_dictionary=use_dictionary, row_group_size=7)
    for data in (path, rows, frame, pa.table(frame), np.array(rows, object)):
        assert read_rows(data) == rows
