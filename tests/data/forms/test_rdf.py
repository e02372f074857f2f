import pytest

from dist_rte.data.forms import rdf
from dist_rte.data.forms.rows import ReadReport
from dist_rte.errors import InputError
from tests.data.graphs import read_cut, read_rows, saved

NTRIPLES = """\ufeff# people
<http://x.org/a.b#c> <http://x.org/p> _:someone . # a comment\r

_:someone <http://x.org/p> "7 . \\n"@en .
<http://x.org/\\u6771> <http://x.org/p> <urn:7>."""
ROWS = [("http://x.org/a.b#c", "http://x.org/p", "_:someone"), ("http://x.org/東", "http://x.org/p", "urn:7")]


@pytest.mark.parametrize("name", ["graph.nt", "graph.ttl"])
def test_literals_are_counted_and_left_out_unless_they_are_asked_for(tmp_path, name):
    path, report = saved(tmp_path / name, NTRIPLES), ReadReport()
    assert read_cut(path, report=report) == ROWS
    assert report.literals == 1
    assert read_rows(path, keep_literals=True)[1] == ("_:someone", "http://x.org/p", '"7 . \\n"@en')


def test_the_w3c_suite_is_accepted_and_rejected_as_its_manifest_says(real_graphs):
    folder = real_graphs / "w3c-ntriples"
    manifest = read_rows(folder / "manifest.ttl")
    kinds = {head: tail for head, relation, tail in manifest if relation.endswith("#type")}
    outcomes = []
    for test, relation, name in manifest:
        if relation.endswith("#action"):
            assert (folder / name).exists()
            try:
                accepted = read_rows(folder / name) is not None
            except InputError:
                accepted = False
            assert accepted == ("Positive" in kinds[test]), name
            outcomes.append(accepted)
    assert (outcomes.count(True), outcomes.count(False)) == (41, 29)


def test_anonymous_nodes_get_the_same_names_each_time_and_others_in_each_file(tmp_path):
    label = "_:" + "a1" * 16
    for name in ("one.ttl", "two.ttl"):
        saved(tmp_path / name, f"@prefix : <urn:> . <me> :knows [ :age 7; :likes {label} ] .")
    assert read_rows(tmp_path) == [
        row
        for node in ("_:anonymous-0-1", "_:anonymous-1-1")
        for row in [(node, "urn:likes", label), ("me", "urn:knows", node)]
    ]


@pytest.mark.parametrize("line", ["<urn:a> <urn:b> <urn:c d> .", b"<urn:a> <urn:b> <urn:\xff> ."])
def test_a_bad_line_is_refused_and_only_ntriples_can_skip_it(tmp_path, line):
    content = b"\n".join(it.encode() if isinstance(it, str) else it for it in (NTRIPLES, line, NTRIPLES))
    path, report = saved(tmp_path / "graph.nt", content), ReadReport()
    with pytest.raises(InputError, match=r"graph\.nt, line 6: "):
        read_rows(path)
    assert read_cut(path, [100], report, skip_bad_rows=True) == ROWS * 2
    assert (report.bad_rows, report.literals) == (1, 2)
    with pytest.raises(InputError, match=r"graph\.nt, line 6: "):
        read_rows(path, form="turtle", skip_bad_rows=True)


def test_an_endless_literal_is_refused(tmp_path):
    path = saved(tmp_path / "graph.ttl", '<urn:a> <urn:b> """' + ("x" * 999 + "\n") * 20_000)
    with pytest.raises(InputError, match="a literal is too long"):
        read_rows(path)


def test_an_anonymous_node_stays_one_however_many_are_nested_in_it(tmp_path):
    many = "[] " * (2 * rdf._LABELS_IN_MEMORY)
    path = saved(tmp_path / "graph.ttl", f"[ <a> <first>; <has> [ <list> ({many}) ]; <a> <last> ] .")
    first, last = (head for head, relation, _ in read_rows(path) if relation == "a")
    assert first == last


def test_the_graphs_of_nquads_are_merged(tmp_path):
    text = '<urn:a> <urn:p> <urn:b> <urn:g> .\r<urn:a> <urn:p> "x y" _:g .\r<urn:b> <urn:p> <urn:c> .\r'
    rows = read_rows(saved(tmp_path / "graph.txt", text), form="nquads", keep_literals=True)
    assert rows == [("urn:a", "urn:p", "urn:b"), ("urn:a", "urn:p", '"x y"'), ("urn:b", "urn:p", "urn:c")]


OWL = """<?xml version="1.0"?>
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:x="urn:">
  <rdf:Description rdf:about="#cat">
    <x:kind rdf:resource="urn:animal"/><x:name>cat</x:name><x:has><rdf:Description/></x:has>
  </rdf:Description>
</rdf:RDF>
<!-- Written by an editor -->
"""


def test_rdf_xml_is_read_unless_it_is_cut_short(tmp_path):
    rows = read_rows(saved(tmp_path / "graph.owl", OWL), form="rdfxml")
    assert rows == [("#cat", "urn:kind", "urn:animal"), ("#cat", "urn:has", "_:anonymous-0-1")]
    with pytest.raises(InputError, match="is not RDF/XML"):
        read_rows(saved(tmp_path / "graph.owl", OWL.partition("</rdf:RDF>")[0]), form="rdfxml")


@pytest.mark.parametrize("text", ['<a xmlns="urn:x"><b>c</b></a>', "<urn:a> <urn:b> <urn:c> ."])
def test_what_is_not_rdf_xml_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="is not RDF/XML"):
        read_rows(saved(tmp_path / "graph.owl", text), form="rdfxml")
