import pyarrow as pa
import pytest

from dist_rte.data.generate.parts import write_parts
from dist_rte.errors import InputError
from dist_rte.storage import Location
from tests.data.graphs import read_rows, write_tsv

TABLE = pa.table({"head": ["a"], "relation": ["r"], "tail": ["b"]})


def test_an_interrupted_graph_is_not_taken_for_a_whole_one(tmp_path):
    def interrupted():
        yield TABLE
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_parts(Location.of(tmp_path), interrupted())
    with pytest.raises(InputError, match="not written to the end"):
        read_rows(tmp_path)


@pytest.mark.parametrize("name", ["out", "out/mine.tsv"])
def test_nothing_is_written_over_or_beside_other_files(tmp_path, name):
    write_tsv(tmp_path / name, ["abc"])
    with pytest.raises(InputError, match="not empty"):
        write_parts(Location.of(tmp_path / "out"), [TABLE])


def test_parts_stream_to_object_storage(s3_url):
    assert write_parts(Location.of(s3_url), [TABLE, TABLE]) == 2
    assert read_rows(s3_url) == [("a", "r", "b")] * 2
