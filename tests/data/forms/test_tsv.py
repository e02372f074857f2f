import gzip
from itertools import pairwise

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dist_rte.data.forms import lines
from dist_rte.data.forms.rows import Piece
from dist_rte.data.reading import read_piece
from dist_rte.errors import InputError
from dist_rte.storage import Location
from tests.data.graphs import AWKWARD_NAMES, graphs, random_graph, read_rows, rows_of, tsv, write_tsv

ROWS = [(name, "is near", other) for name, other in pairwise(AWKWARD_NAMES)]
CLEAN = tsv(ROWS)
SAME_GRAPH = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n \n\t\t\n"),
    "trailing separators": CLEAN.replace("\n", "\t\n"),
    "one trailing separator": CLEAN.replace("\n", "\t\r\n", 1),
    "no final newline": CLEAN[:-1],
    "header": "\ufeffhead\trelation\ttail\r\n" + CLEAN,
    "title and header": "My graph\t\t\n\nSubject\tPREDICATE\tobject \n" + CLEAN,
    "header in another order": tsv([("tail_id", "rel", "source"), *(row[::-1] for row in ROWS)]),
    "extra columns": tsv([("", "head", "relation", "tail", "note"), *((7, *row, "") for row in ROWS)]),
    "labels": tsv((*row, [1, -1, 0][number % 3]) for number, row in enumerate(ROWS)),
}


@pytest.mark.parametrize("form", SAME_GRAPH)
def test_each_way_of_saving_a_file_gives_the_same_rows(tmp_path, form):
    (tmp_path / "graph.tsv").write_bytes(SAME_GRAPH[form].encode())
    assert read_rows(tmp_path / "graph.tsv") == ROWS


@pytest.mark.parametrize(
    ("ending", "codec"), [("gz", "gzip"), ("bz2", "bz2"), ("zst", "zstd"), ("lz4", "lz4")]
)
def test_compressed_text_is_read(tmp_path, ending, codec):
    with pa.output_stream(tmp_path / f"graph.txt.{ending}", compression=codec) as file:
        file.write(CLEAN.encode())
    assert read_rows(tmp_path / f"graph.txt.{ending}") == ROWS


def test_every_member_of_a_concatenated_gzip_file_is_read(tmp_path):
    (tmp_path / "graph.tsv.gz").write_bytes(gzip.compress(CLEAN.encode()) * 2)
    assert read_rows(tmp_path / "graph.tsv.gz") == ROWS * 2


@pytest.mark.parametrize("content", [gzip.compress(CLEAN.encode())[:-12], CLEAN.encode()])
def test_a_broken_gzip_file_is_refused(tmp_path, content):
    (tmp_path / "graph.tsv.gz").write_bytes(content)
    with pytest.raises(InputError, match=r"cannot read .*graph\.tsv\.gz"):
        read_rows(tmp_path / "graph.tsv.gz")


@given(graphs, st.booleans(), st.integers(1, 300), st.data())
def test_any_cut_into_pieces_and_blocks_reads_each_row_once(
    tmp_path_factory, rows, header, block_bytes, data
):
    path = write_tsv(tmp_path_factory.mktemp("cut") / "graph.tsv", [("head", "rel", "tail")] * header + rows)
    size = path.stat().st_size
    cuts = sorted({0, size, *data.draw(st.lists(st.integers(0, size), max_size=4))})
    pieces = [Piece(Location.of(path), size, start, stop, None) for start, stop in pairwise(cuts)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_BLOCK_BYTES", block_bytes + 20)
        assert rows_of(table for piece in pieces for table in read_piece(piece)) == rows


def test_a_cut_at_any_byte_loses_and_repeats_nothing(tmp_path):
    path = tmp_path / "graph.tsv"
    size = path.write_bytes(b"head\trel\ttail\r\na\tb\tc\n\nd\te\tf")
    for cut in range(1, size):
        pieces = [
            Piece(Location.of(path), size, start, stop, None) for start, stop in pairwise([0, cut, size])
        ]
        assert rows_of(table for piece in pieces for table in read_piece(piece)) == [(*"abc",), (*"def",)]


BAD_FILES = {
    "line 3: expected 3 fields .* found 2": b"a\tb\tc\n\nd\te\n",
    "line 1: expected 3 fields separated by tabs .* found 1": b"a,b,c\n",
    "line 2: expected 3 fields .* found 4": b"a\tb\tc\nd\te\tf\t1\n",
    "line 2: expected 4 fields .*label.* found 3": b"a\tb\tc\t1\nd\te\tf\n",
    "line 1: expected 3 fields .* found 1: '310116'": b"310116\n0\t1\t2\n",
    "line 3: the relation is empty": b"head\trelation\ttail\na\tb\tc\nd\t\tf\n",
    "line 1: the label is '0.5'": b"a\tb\tc\t0.5\n",
    "line 2: the text is not UTF-8": "a\tb\tc\ncafé\tb\tc\n".encode("latin-1"),
    "line 1: the text is not UTF-8": "a\tb\tc\n".encode("utf-16"),
    "line 1: this may be a header or a triple": b"head\tverb\ttail\na\tb\tc\n",
    "line 1: the columns source and subject could each be the head": b"source\tsubject\trel\ttail\n",
    "line 1: the header is quoted": b'"head"\t"relation"\t"tail"\n"a"\t"b"\t"c"\n',
    "line 1: lines must end in LF or CRLF": b"a\tb\tc\rd\te\tf\r",
    "line 2: the tail is over 65,536 bytes": b"a\tb\tc\na\tb\t" + b"c" * 65_537,
    "line 2: the row is over 1,048,576 bytes": b"a\tb\tc\n" + b"x" * 3_000_000,
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_row_is_refused_with_its_file_line_and_cause(tmp_path, message):
    (tmp_path / "graph.tsv").write_bytes(BAD_FILES[message])
    with pytest.raises(InputError, match=rf"graph\.tsv, {message}"):
        read_rows(tmp_path / "graph.tsv")


def test_a_late_piece_reports_the_line_in_the_whole_file(tmp_path):
    path = write_tsv(tmp_path / "graph.tsv", [*random_graph(150_000, 1000), ("a", "b")])
    size = path.stat().st_size
    with pytest.raises(InputError, match="line 150001: expected"):
        list(read_piece(Piece(Location.of(path), size, size // 7, size, None)))
