"""The readers of RDF. Oxigraph parses each syntax and writes it again as N-Triples, which Arrow splits."""

import io
import re
import sqlite3
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice
from types import ModuleType

import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms.lines import joined, read_blocks, read_lines
from dist_rte.data.forms.piece import Piece
from dist_rte.data.forms.relations import LABEL_RELATIONS
from dist_rte.data.forms.rows import MAX_NAME_BYTES, NAME_COLUMNS, ReadReport, RowFilter, checked_rows, row_at
from dist_rte.errors import InputError
from dist_rte.extras import import_extra

_BATCH_BYTES = 2**20
_TRIPLES_AT_ONCE = 256
# Relative IRIs are resolved against this, and then lose it, so that names do not depend on where a file is.
_BASE = "relative:/"
_RANDOM_LABEL = re.compile(rb"_:[0-9a-f]{20,32}\b")
_LABELS_IN_MEMORY = 2**12
_ENDING_BYTES = 2**12
_OTHER_SYNTAXES = "For Turtle give --form turtle, and save OWL's other syntaxes as RDF/XML"


def read_statements(piece: Piece, report: ReadReport) -> Iterator[pa.Table]:
    """Yield the triples of a piece of an N-Triples or N-Quads file. The graphs of N-Quads are merged."""
    oxigraph, has_graphs = _oxigraph(), piece.file.form == "nquads"
    form = oxigraph.RdfFormat.N_QUADS if has_graphs else oxigraph.RdfFormat.N_TRIPLES

    def respelt(lines: pa.StringArray) -> bytes:
        try:
            quads = oxigraph.parse(joined(lines).tobytes(), form)
            triples = (quad.triple for quad in quads) if has_graphs else quads
            return oxigraph.serialize(triples, format=oxigraph.RdfFormat.N_TRIPLES)
        except SyntaxError as error:
            raise ValueError(_cause(error)) from None

    for lines in read_lines(piece, report):
        row_filter = lines.row_filter(piece, report)
        row_filter.ignore(pc.match_substring_regex(lines.text, r"^[ \t]*#"))
        triples = _lines_of(b"".join(row_filter.parse_lines(lines.text, respelt)))
        if len(triples):
            yield checked_rows(_split(row_filter.spread(triples), row_filter, report), row_filter)


def read_document(piece: Piece, report: ReadReport) -> Iterator[pa.Table]:
    """Yield the triples of a Turtle or RDF/XML file. A syntax error always stops the reading."""
    oxigraph, labels, is_xml = _oxigraph(), _Labels(piece.file.number), piece.file.form == "rdfxml"
    stream = _Stream(_whole_xml(piece) if is_xml else _turtle_text(piece, labels))
    form = oxigraph.RdfFormat.RDF_XML if is_xml else oxigraph.RdfFormat.TURTLE
    parser = oxigraph.parse(stream, form, base_iri=_BASE)
    lasting, first = lru_cache(_LABELS_IN_MEMORY)(labels.lasting), 0

    def respelt() -> bytes:
        batch = bytearray()
        while len(batch) < _BATCH_BYTES and (
            more := oxigraph.serialize(islice(parser, _TRIPLES_AT_ONCE), format=oxigraph.RdfFormat.N_TRIPLES)
        ):
            batch += more
        return _RANDOM_LABEL.sub(lambda found: lasting(found[0]), bytes(batch))

    try:
        while batch := respelt():
            triples = _lines_of(batch)
            row_filter = RowFilter(
                len(triples), piece.location, partial(row_at, first), piece.reading, report
            )
            names = _split(triples, row_filter, report)
            if _BASE.encode() in batch:
                names = {
                    role: pc.replace_substring_regex(it, f"^{_BASE}(.)", r"\1") for role, it in names.items()
                }
            yield checked_rows(names, row_filter)
            first += len(triples)
    except SyntaxError as error:
        if is_xml:
            raise InputError(f"{piece.location} is not RDF/XML: {_cause(error)}. {_OTHER_SYNTAXES}") from None
        raise InputError(f"{piece.location}, line {error.lineno}: {_cause(error)}") from None
    except MemoryError as error:
        raise InputError(
            f"{piece.location}, after {first:,} triples: a literal is too long. {error}"
        ) from None
    finally:
        labels.close()


class _Labels:
    """Numbers the anonymous nodes that Oxigraph labels at random, so that a file always gives one graph.

    A node may come up again after any number of others, so the labels seen are kept in a temporary database.
    """

    def __init__(self, file_number: int) -> None:
        self._file_number, self._anonymous = file_number, 0
        self._seen = sqlite3.connect("", check_same_thread=False)
        self._seen.execute("CREATE TABLE seen (label BLOB PRIMARY KEY, number INTEGER) WITHOUT ROWID")
        self.close = self._seen.close

    def keep(self, labels: list[bytes]) -> None:
        """Record labels that are written in the file and only look random, so that they are kept."""
        self._seen.executemany("INSERT OR IGNORE INTO seen VALUES (?, 0)", zip(labels))

    def lasting(self, label: bytes) -> bytes:
        """The label to use for a node: a numbered one if Oxigraph made it up, and otherwise its own."""
        if row := self._seen.execute("SELECT number FROM seen WHERE label = ?", [label]).fetchone():
            (number,) = row
        else:
            number = self._anonymous = self._anonymous + 1
            self._seen.execute("INSERT INTO seen VALUES (?, ?)", [label, number])
        return b"_:anonymous-%d-%d" % (self._file_number, number) if number else label


class _Stream(io.RawIOBase):
    """Blocks of bytes as a file that Oxigraph can read."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._block = blocks, io.BytesIO()

    def read(self, size: int = -1) -> bytes:
        while not (content := self._block.read(size)) and (block := next(self._blocks, None)):
            self._block = io.BytesIO(block)
        return content


def _turtle_text(piece: Piece, labels: _Labels) -> Iterator[bytes]:
    """Yield a Turtle file's text in blocks, and tell `labels` which blank nodes it names itself."""
    strict = Piece.whole(piece.file, piece.reading.model_copy(update={"skip_bad_rows": False}))
    for lines in read_lines(strict, ReadReport()):
        text = joined(lines.text).tobytes()
        labels.keep(_RANDOM_LABEL.findall(text))
        yield text


def _whole_xml(piece: Piece) -> Iterator[bytes]:
    """Yield an RDF/XML file's bytes. Raise if it is cut short, which Oxigraph would not notice."""
    ending = b""
    for block in read_blocks(piece):
        ending = (ending + block).rstrip()[-_ENDING_BYTES:]
        yield block
    if not re.search(rb"RDF\s*>(\s*<!--((?!-->).)*-->)*$|<[\w:]*RDF\b[^<>]*/>$", ending, re.DOTALL):
        raise SyntaxError("it does not end in </rdf:RDF>")


def _split(triples: pa.StringArray, row_filter: RowFilter, report: ReadReport) -> dict[str, pa.StringArray]:
    """Split lines of N-Triples into head, relation and tail, and leave out literals unless they are wanted.

    An IRI is named without its brackets. A blank node and a literal are named as N-Triples spells them.
    """
    terms = pc.split_pattern(triples, " ", max_splits=2)
    columns = {role: pc.list_element(terms, at) for at, role in enumerate(NAME_COLUMNS)}
    if not row_filter.reading.keep_literals:
        is_unwanted = pc.starts_with(columns["tail"], '"')
        if row_filter.reading.is_for_hierarchy:
            is_label = pc.is_in(columns["relation"], pa.array(f"<{iri}>" for iri in LABEL_RELATIONS))
            is_short = pc.less_equal(pc.binary_length(columns["tail"]), MAX_NAME_BYTES)
            is_unwanted = pc.and_not(is_unwanted, pc.and_(is_label, is_short))
        report.literals += row_filter.ignore(is_unwanted)
    row_filter.refuse(pc.starts_with(columns["tail"], "<<"), "the tail is itself a triple")
    return {role: _without_brackets(names) for role, names in columns.items()}


def _without_brackets(terms: pa.StringArray) -> pa.StringArray:
    """The terms, with `<` and `>` removed from those that are IRIs."""
    is_iri, inner = pc.starts_with(terms, "<"), pc.ascii_trim(terms, "<>")
    return pc.if_else(is_iri, inner, terms) if is_iri.false_count else inner


def _lines_of(respelt: bytes) -> pa.StringArray:
    """The statements in N-Triples that Oxigraph wrote, each without its final dot."""
    return pa.array(respelt.split(b" .\n")[:-1], pa.binary()).view(pa.string())


def _cause(error: SyntaxError) -> str:
    """The message of one of Oxigraph's syntax errors, shortened and without its position."""
    return f"{re.sub(r'^Parser error [^:]*: ', '', error.msg):.200}"


def _oxigraph() -> ModuleType:
    return import_extra("pyoxigraph", "rdf", "reading RDF")
