"""Plain-Python graphs, which the tests write to files and compare with what comes back."""

import random
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import strategies as st

from dist_rte.data.forms.piece import Piece
from dist_rte.data.forms.rows import ReadReport
from dist_rte.data.given import source_of
from dist_rte.data.prepare import prepare
from dist_rte.data.reading import read_piece, read_triples
from dist_rte.data.sources import find_files
from dist_rte.executor import LocalExecutor
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location

COLUMNS = ("head", "relation", "tail")
AWKWARD_NAMES = ["nan", "NA", "null", "007", "7", "New York", '"quoted"', " padded ", "a\\tb", "#x", "東京"]

_characters = st.characters(codec="utf-8", exclude_characters="\t\r\n\ufeff")
names = st.sampled_from(AWKWARD_NAMES) | st.text(_characters, min_size=1, max_size=20)
# No such relation is a column's usual name, so no first row is a header.
# Nor is any row a comment.
_heads = names.filter(lambda name: not name.lstrip("#").startswith(" ") or name[0] != "#")
graphs = st.lists(st.tuples(_heads, names.map("r:{}".format), names), min_size=1, max_size=60)


def random_graph(triples, entities, relations=7, seed=0):
    pick = random.Random(seed).randrange
    return [(f"e{pick(entities)}", f"r{pick(relations)}", f"e{pick(entities)}") for _ in range(triples)]


def tsv(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def write_tsv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(tsv(rows).encode())
    return path


def write_parquet(path, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(list(zip(*rows, strict=True)), COLUMNS), path, **options)
    return path


def rows_of(tables):
    return [tuple(row.values()) for table in tables for row in table.to_pylist()]


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read_rows(data, **reading):
    return rows_of(read_triples(data, ReadingSettings.parse(reading)))


def read_cut(path, cuts=(), report=None, **reading):
    """The rows, with any labels, of the pieces between the bytes in `cuts`."""
    settings = ReadingSettings.parse(reading)
    (file,) = find_files(Location.of(path), settings)["train"]
    pieces = [Piece(file, *ends, settings) for ends in pairwise(sorted({0, *cuts, file.size}))]
    return rows_of(table for piece in pieces for table in read_piece(piece, report or ReadReport()))


def prepared(source, out, slots=2, **options):
    return prepare(source_of(source), Location.of(out), LocalExecutor(slots), **options)


def by_name(graph, triples):
    heads, tails = (graph.entity_names(triples[:, column]).to_pylist() for column in (0, 2))
    return list(zip(heads, [graph.relation_names[id] for id in triples[:, 1]], tails, strict=True))


def split_of(graph, split):
    triples = graph.read_train([[0, graph.triples]]) if split == "train" else graph.held_out(split).triples
    return by_name(graph, triples)


def all_rows(graph):
    return sorted(row for split in ("train", "valid", "test") for row in split_of(graph, split))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
