import gzip
import lzma
from itertools import pairwise

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dist_rte.data.forms import lines
from dist_rte.data.forms.rows import ReadReport
from dist_rte.errors import InputError
from tests.data.graphs import AWKWARD_NAMES, graphs, random_graph, read_cut, read_rows, saved, tsv, write_tsv

ROWS = [(name, "is near", other) for name, other in pairwise(AWKWARD_NAMES)]
CLEAN = tsv(ROWS)
SAME_GRAPH = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n \n\t\t\n"),
    "trailing separators": CLEAN.replace("\n", "\t\n"),
    "one trailing separator": CLEAN.replace("\n", "\t\r\n", 1),
    "all quoted": tsv(['"{}"'.format(name.replace('"', '""')) for name in row] for row in ROWS),
    "CR": CLEAN.replace("\n", "\r"),
    "comments": "# My graph\n# made\tthis\tmorning\n#made today\n% by me\n"
    + CLEAN.replace("\n", "\n# not\tthis\n!\n"),
    "a header in a comment": "# Nodes: 11\n#object\tpredicate\tsubject\n" + tsv(row[::-1] for row in ROWS),
    "joined files": tsv([("head", "relation", "tail"), *ROWS[:4], ("head", "relation", "tail"), *ROWS[4:]]),
    "a dot at the end": CLEAN.replace("\n", "\t.\n"),
    "confidences": CLEAN.replace("\n", "\t0.25\n"),
    "no final newline": CLEAN[:-1],
    "header": "\ufeffhead\trelation\ttail\r\n" + CLEAN,
    "title and header": "My graph\t\t\n\nSubject\tPREDICATE\tobject \n" + CLEAN,
    "header in another order": tsv([("tail_id", "rel", "source"), *(row[::-1] for row in ROWS)]),
    "row numbers from R": tsv([("head", "relation", "tail"), *((n, *row) for n, row in enumerate(ROWS, 1))]),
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


def test_xz_is_read_and_refused_if_cut_short(tmp_path):
    content = lzma.compress(CLEAN.encode())
    assert read_rows(saved(tmp_path / "graph.tsv.xz", content)) == ROWS
    with pytest.raises(InputError, match="cannot read"):
        read_rows(saved(tmp_path / "graph.tsv.xz", content[:-20]))


def test_every_member_of_a_concatenated_gzip_file_is_read(tmp_path):
    (tmp_path / "graph.tsv.gz").write_bytes(gzip.compress(CLEAN.encode()) * 2)
    assert read_rows(tmp_path / "graph.tsv.gz") == ROWS * 2


@pytest.mark.parametrize("content", [gzip.compress(CLEAN.encode(), mtime=0)[:-12], CLEAN.encode()])
def test_a_broken_gzip_file_is_refused(tmp_path, content):
    (tmp_path / "graph.tsv.gz").write_bytes(content)
    with pytest.raises(InputError, match=r"cannot read .*graph\.tsv\.gz"):
        read_rows(tmp_path / "graph.tsv.gz")


@given(graphs, st.booleans(), st.integers(1, 300), st.data())
def test_any_cut_into_pieces_and_blocks_reads_each_row_once(
    tmp_path_factory, rows, header, block_bytes, data
):
    path = write_tsv(tmp_path_factory.mktemp("cut") / "graph.tsv", [("head", "rel", "tail")] * header + rows)
    cuts = data.draw(st.lists(st.integers(0, path.stat().st_size), max_size=4))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_BLOCK_BYTES", block_bytes + 20)
        assert read_cut(path, cuts) == rows


def test_a_cut_at_any_byte_loses_and_repeats_nothing(tmp_path):
    path = saved(tmp_path / "graph.tsv", "head\trel\ttail\r\na\tb\tc\r\r\nd\te\tf")
    for cut in range(1, path.stat().st_size):
        assert read_cut(path, [cut]) == [(*"abc",), (*"def",)]


BAD_FILES = {
    "line 3: expected 3 fields .* found 2": b"a\tb\tc\n\nd\te\n",
    "line 1: expected 3 fields separated by tabs .* found 1": b"abc\n",
    "line 2: expected 3 fields .* found 4": b"a\tb\tc\nd\te\tf\t1\n",
    "line 2: expected 4 fields .*label.* found 3": b"a\tb\tc\t1\nd\te\tf\n",
    "line 1: expected 3 fields .* found 1: '310116'": b"310116\n0\t1\t2\n",
    "line 3: the relation is empty": b"head\trelation\ttail\na\tb\tc\nd\t\tf\n",
    "line 3: the label is 'x'": b"a\tb\tc\t1\ra\tb\td\t1\r\na\tb\te\tx\r",
    "line 2: the text is not UTF-8": "a\tb\tc\ncafé\tb\tc\n".encode("latin-1"),
    "line 1: the text is not UTF-8": "a\tb\tc\n".encode("utf-16"),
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
    with pytest.raises(InputError, match="line 150001: expected"):
        read_cut(path, [path.stat().st_size // 7])


QUOTED_ROWS = [("Smith, J.", "says", 'a "b"'), ("x;y", "has", "two\nlines"), ("007", "is", "NA")]
QUOTED = '"Smith, J.",says,"a ""b"""\nx;y,has,"two\nlines"\n007,is,NA\n'
SAME_CSV = {
    "clean": QUOTED,
    "semicolons": 'Smith, J.;says;"a ""b"""\n"x;y";has;"two\nlines"\n007;is;NA',
    "mark and blank rows": "\ufeff" + QUOTED + ',,\r\n\n"","",""\n',
    "trailing separators": QUOTED.replace('"""\n', '""",\r\n').replace("NA", 'NA,""'),
    "title of three fields": 'Export, 2024, final\n"Its ""second"" line",,\n"Subject","Predicate","Object"\n'
    + QUOTED,
    "an extra column that is mostly empty": "head,relation,tail,note\n" + QUOTED.replace("NA", "NA,why"),
}


@pytest.mark.parametrize("form", SAME_CSV)
def test_each_way_of_saving_csv_gives_the_same_rows(tmp_path, form):
    assert read_rows(saved(tmp_path / "graph.csv", SAME_CSV[form])) == QUOTED_ROWS


@pytest.mark.parametrize(
    ("content", "reading", "rows"),
    [
        ("a,b\nc,d", {}, ["a related_to b", "c related_to d"]),
        ("Target,Source,Remarks\na,b,c", {}, ["b related_to a"]),
        ("source,target,kind\na,b,c", {"columns": "source,kind,target"}, ["a c b"]),
        ("source,target,label\na,b,c", {"columns": "source,label,target"}, ["a c b"]),
        ("source,target,label\na,b,c", {"columns": ["source", "target"]}, ["a related_to b"]),
        ("Title\nDrug,Use,Ill\na,b,c", {"columns": "ill,use,drug"}, ["c b a"]),
        ("head,relation,tail\na,b,c", {"columns": "3,2,1"}, ["c b a"]),
        ("head,relation,tail\na,b,c", {"header": "no"}, ["head relation tail", "a b c"]),
        ("drug,use,ill\na,b,c", {"header": "yes"}, ["a b c"]),
        ("a,b,c,0.5,x", {"columns": "1,3,2"}, ["a c b"]),
        ("a,b,c,0", {"columns": "1,3,2"}, ["a c b False"]),
        ("a,b,c,0", {"columns": "1,2,3,-"}, ["a b c"]),
        ("a,b,c", {"columns": "1,2,3,4"}, ["a b c"]),
        ("x,y,z,ok\na,b,c,-1", {"columns": "x,y,z,ok"}, ["a b c False"]),
        ("x,y,z,Label\na,b,c,-1", {"columns": "x,y,z"}, ["a b c False"]),
        ("a,b,c\ns,p,o\nfrom,is,to", {}, ["a b c", "s p o", "from is to"]),
        ("a , b,c ", {"trim_spaces": True}, ["a b c"]),
        ('a, b, c\n"d", "e", "f, g"', {}, ["a b c", "d e f, g"]),
        ("a, b, c", {"separator": "comma"}, ["a  b  c"]),
        ("a,b,c\rd,e,f\r", {}, ["a b c", "d e f"]),
        ("a\tb\tc,d\ne\tf\tg", {}, ["a b c,d", "e f g"]),
        ('# one, two, three\n#1,is,first\n"# 2",is,next', {}, ["#1 is first", "# 2 is next"]),
        ('5" disk,is,old\na,b,"c"', {}, ['5" disk is old', "a b c"]),
        ("a,b,c\nd,e,f,since,1990\ng,h,i", {"columns": "1,2,3"}, ["a b c", "d e f", "g h i"]),
        ("a|b,c|d", {"separator": "pipe"}, ["a b,c d"]),
        (" a  b\tc ", {"separator": "space"}, ["a b c"]),
        ("é,b,c".encode("cp1252"), {"encoding": "cp1252"}, ["é b c"]),
        ("é\tb\tc\r\n".encode("utf-16"), {"encoding": "utf-16"}, ["é b c"]),
    ],
)
def test_flags_win_and_else_the_header_or_the_order_decides(tmp_path, content, reading, rows):
    found = read_cut(saved(tmp_path / "graph.csv", content), **reading)
    assert [" ".join(map(str, row)) for row in found] == rows


@pytest.mark.parametrize(
    ("content", "reading", "message"),
    [
        ("a,1;b;c,2", {}, "--separator comma or --separator semicolon"),
        ("head,relation,thing\na,b,c", {}, "--columns head,relation,thing"),
        ("head,verb,tail\na,b,c", {}, "--columns head,verb,tail"),
        ("source,from,rel,tail\na,b,c,d", {}, r"1 \(source\) and 2 \(from\) fit the same role"),
        ('"head"\t"relation"\t"tail"\n"a"\t"b"\t"c"', {"form": "tsv"}, "Give --form csv"),
        ("a,b,c".encode("utf-16"), {"skip_bad_rows": True}, "line 1: the text is not UTF-8"),
        ('a,b,c\nd,e,"f\ng,h,"i\n', {}, "line 2: a quoted field must end"),
        ('a,b,c\nd,e,"f\n', {}, "line 2: a quoted field must end"),
        ("source,target,kind\na,b,c", {}, "--columns source,kind,target"),
        ("a,b,c,d,e", {}, "it has 5 columns, and no header"),
        ("a,b,c,1\na,b,e,1\na,b,d,7", {"skip_bad_rows": True}, "line 3: the label is '7'.*--columns 1,2,3,-"),
        ("a,b,c", {"columns": "x,y,z"}, "asks for column x, which is not there"),
        ("x,y,z,ok\na,b,c,0", {"columns": "x,y,z,okay"}, "asks for column okay"),
        ("a,b,c", {"columns": "1,2,4"}, "asks for column 4"),
        ("a,b,c", {"columns": "1,1,2"}, "bad value '1,1,2' for columns"),
        ("a,b,c", {"encoding": "rot13"}, "no such encoding"),
        ("é,b,c", {"encoding": "ascii"}, "is not in --encoding ascii"),
        ("é,b,c".encode("cp1252"), {}, "line 1: the text is not UTF-8.*--encoding"),
        ('a,b,"c\nd"\n"e,f,g\nh,i,j\n', {}, "line 3: a quoted field must end"),
        ('a,b,c\n"e"f,g,h\n', {}, "line 2: a quoted field must end"),
        ('a,b,"c\nd"\ne,f\n', {}, "line 3: expected 3 fields separated by commas"),
        pytest.param(
            'a,b,c\nd,e,"' + 'x","y\n' * 400_000, {}, "line 2: .* within 1,048,576 bytes", id="endless"
        ),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_cause_and_the_flag(tmp_path, content, reading, message):
    with pytest.raises(InputError, match=message):
        read_rows(saved(tmp_path / "graph.csv", content), **reading)


def test_hive_folders_supply_only_the_columns_that_text_lacks(tmp_path):
    saved(tmp_path / "source=en" / "target=de" / "relation=means" / "part.csv", "one,eins")
    assert read_rows(tmp_path) == [("one", "means", "eins")]


def test_bad_rows_are_skipped_and_counted_once_each_on_request(tmp_path):
    content = b'head,rel,tail,label\na,b,c,1\nshort\n,b,,7\n\xff,b,c,1\n"open,b,c,1\n\nd,e,"f",0\ng,h,i,1,1\n'
    report = ReadReport()
    rows = read_cut(saved(tmp_path / "graph.csv", content), report=report, skip_bad_rows=True)
    assert (rows, report.bad_rows) == ([(*"abc", True), (*"def", False)], 5)


MENU = [(f"dish {n}", ["has", "lacks"][n % 2], f"spice {n % 5}") for n in range(20)]


def test_a_header_that_is_wider_than_most_rows_costs_no_triple(tmp_path):
    text = "Dish,Link,Thing,Added,Note\n" + "".join(f"{','.join(row)},today,\n" for row in MENU)
    path = saved(tmp_path / "graph.csv", text)
    assert read_rows(path, header="yes", columns="1,2,3") == MENU
    with pytest.raises(InputError, match=r"Dish +Link +Thing"):
        read_rows(path)


def test_lines_that_end_in_cr_are_read_across_blocks(tmp_path):
    assert read_rows(saved(tmp_path / "graph.csv", "a,r,b\r" * 200_000)) == [(*"arb",)] * 200_000


@pytest.mark.parametrize("separator", [",", ", ", ";", "|", " "])
def test_text_without_tabs_is_split_at_the_separator_that_fits(tmp_path, separator):
    rows = random_graph(20, 9)
    assert read_rows(saved(tmp_path / "graph.txt", tsv(rows).replace("\t", separator))) == rows


def test_a_list_of_names_of_two_words_is_not_taken_for_edges(tmp_path):
    with pytest.raises(InputError, match="give --separator"):
        read_rows(saved(tmp_path / "graph.txt", "Ada Lovelace\nAlan Turing\n"))


@pytest.mark.parametrize("place", [0, 5])
@pytest.mark.parametrize(("name", "separator"), [("graph.tsv", "\t"), ("graph.csv", ",")])
def test_a_line_that_may_be_a_comment_or_a_row_is_never_dropped_unasked(tmp_path, place, name, separator):
    rows = [*MENU[:place], ("# of dishes", "has", "spice 1"), *MENU[place:]]
    path = saved(tmp_path / name, "# a comment\n" + tsv(rows).replace("\t", separator))
    with pytest.raises(InputError, match=f"line {place + 2}: it begins as a comment does"):
        read_rows(path, skip_bad_rows=True)
    assert read_rows(path, comments="no") == rows
    assert read_rows(path, comments="yes") == MENU


@pytest.mark.parametrize("template", ["{}\t {}\t {}\n", '"{}" "{}" "{}"\n'])
def test_padding_after_tabs_and_quotes_between_spaces_are_no_part_of_the_names(tmp_path, template):
    assert read_rows(saved(tmp_path / "graph.txt", "".join(template.format(*row) for row in MENU))) == MENU


def test_a_row_above_the_header_is_not_dropped_as_a_title(tmp_path):
    path = write_tsv(tmp_path / "graph.tsv", [MENU[0], ("head", "relation", "tail"), *MENU[1:]])
    with pytest.raises(InputError, match="lies above the header"):
        read_rows(path)
