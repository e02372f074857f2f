import pytest

from dist_rte.errors import InputError
from tests.data.graphs import read_rows, saved
from tests.data.hierarchies import labels_in, prepared_hierarchy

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


def test_older_and_looser_lines_give_the_same_edges_and_labels(tmp_path):
    name = "N-{2-[(aminoethyl)]}glycine \\{escaped\\}"
    loose = [
        f"name: {name}",
        'xref: KEGG COMPOUND:C00001 "KEGG"',
        'exact_synonym: "pinion" []',
        'def: "It flaps." [Smith 1990, page 3]',
        "creation_date: 12/4/2009",
        "comment: half {or more}",
        "subset:",
        "own_tag: 3",
    ]
    text = ONTOLOGY.replace("name: wing", "\n".join(loose)).replace('source="a book"', "cardinality=2")
    path = saved(tmp_path / "parts.obo", text.replace("1.2", "1.0\ndate: 2024-01-02"))

    assert read_rows(path, form="obo") == [("T:1", "is_a", "T:2"), ("T:1", "part_of", "T:3")]
    assert labels_in(prepared_hierarchy(path, tmp_path / "out"))["T:1"] == name.replace("\\", "")


@pytest.mark.parametrize("line", ["wing", "is-a: T:9", "is_a:", "relationship: T:9"])
def test_bad_syntax_that_may_hide_an_edge_is_refused_with_its_line(tmp_path, line):
    with pytest.raises(InputError, match=r"parts\.obo, line 6: this is not OBO"):
        read_rows(saved(tmp_path / "parts.obo", ONTOLOGY.replace("wing", f"wing\n{line}")), form="obo")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("a.obo.gz", ONTOLOGY, "cannot read"), ("a.obo", ONTOLOGY.encode() + b"name: \xff\n", "not UTF-8")],
)
def test_a_damaged_file_is_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_rows(saved(tmp_path / name, content), form="obo")
