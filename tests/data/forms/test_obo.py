import pytest

from dist_rte.errors import InputError
from tests.data.graphs import read_rows, saved

ONTOLOGY = """\ufeffformat-version: 1.2

[Term]
id: T:1
name: wing
is_a: T:2 ! limb
is_a: T:4
relationship: part_of T:3 {source="a book"}

[Term]
id: T:4
is_a: T:2
is_obsolete: true

[Typedef]
id: part_of
is_a: overlaps
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_edges_between_terms_that_are_not_obsolete_are_read(tmp_path, ending):
    path = saved(tmp_path / "parts.obo", ONTOLOGY.replace("\n", ending))
    assert read_rows(path, form="obo") == [("T:1", "is_a", "T:2"), ("T:1", "part_of", "T:3")]


def test_bad_syntax_is_refused_with_its_line(tmp_path):
    with pytest.raises(InputError, match=r"parts\.obo, line 5: this is not OBO"):
        read_rows(saved(tmp_path / "parts.obo", ONTOLOGY.replace("name: wing", "wing")), form="obo")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("a.obo.gz", ONTOLOGY, "cannot read"), ("a.obo", ONTOLOGY.encode() + b"name: \xff\n", "not UTF-8")],
)
def test_a_damaged_file_is_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_rows(saved(tmp_path / name, content), form="obo")
