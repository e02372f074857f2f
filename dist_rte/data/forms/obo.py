"""OBO ontologies, which fastobo parses: the `is_a` and `relationship` lines of the terms."""

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from tempfile import NamedTemporaryFile

import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms.lines import joined, read_lines
from dist_rte.data.forms.piece import Piece
from dist_rte.data.forms.relations import RDFS_LABEL
from dist_rte.data.forms.rows import NAME_COLUMNS, ReadReport, RowFilter, checked_rows, row_at
from dist_rte.errors import InputError
from dist_rte.extras import import_extra

_BATCH_ROWS = 2**15
# fastobo holds every line to OBO 1.4. Many published files are older or looser in parts that give no triple,
# such as their xrefs and dates, so those parts are taken out first. Every line keeps its number.
_REPAIRS = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (rb"\r\n?", rb"\n"),  # fastobo misses a lone CR
        (rb"^(?!(?:id|name|is.?a|relationships?|is.?obsolete):)[a-z][\w-]*:(?:[ \t].*)?$", b""),
        (rb"^((?:is_a|relationship):[^!{\n]*[ \t])\{.*", rb"\1"),  # qualifiers, which may lack their quotes
        # A brace in a chemical's name opens no qualifier.
        (rb"^name:.*\{.*", lambda line: re.sub(rb'(?<!\\)\{(?![\w:]+=")', rb"\\{", line[0])),
    )
]


def read(piece: Piece, report: ReadReport) -> Iterator[pa.Table]:
    """Yield the triples of an OBO file, without those from or to an obsolete term.

    They are held in memory until the file ends, because any later term may turn out to be obsolete.
    """
    obsolete: list[str] = []
    triples, batches, first = _triples(piece, report, obsolete), [], 0
    while batch := list(islice(triples, _BATCH_ROWS)):
        batches.append(dict(zip(NAME_COLUMNS, map(pa.array, zip(*batch, strict=True)), strict=True)))
    gone = pa.array(obsolete, pa.string())
    for columns in batches:
        row_filter = RowFilter(
            len(columns["head"]), piece.location, partial(row_at, first), piece.reading, report
        )
        row_filter.ignore(pc.or_(pc.is_in(columns["head"], gone), pc.is_in(columns["tail"], gone)))
        yield checked_rows(columns, row_filter)
        first += len(row_filter.is_out)


def _triples(piece: Piece, report: ReadReport, obsolete: list[str]) -> Iterator[tuple[str, str, str]]:
    """Yield the triples of all terms, and add the ids of the obsolete ones to `obsolete`.

    For a hierarchy, a term's name is a triple too, with the relation and the literal that RDF would give it.
    """
    fastobo = import_extra("fastobo", "obo", "reading OBO")
    # fastobo hides the errors of a stream that it reads, so the decoded text goes to a plain file first.
    with NamedTemporaryFile() as text:
        for lines in read_lines(piece, report):
            block = joined(lines.text).tobytes()
            for pattern, replacement in _REPAIRS:
                block = pattern.sub(replacement, block)
            text.write(block)
        text.flush()
        try:
            for frame in fastobo.iter(text.name, threads=1):
                for clause in frame if isinstance(frame, fastobo.term.TermFrame) else ():
                    if isinstance(clause, fastobo.term.IsAClause):
                        yield str(frame.id), "is_a", str(clause.term)
                    elif isinstance(clause, fastobo.term.RelationshipClause):
                        yield str(frame.id), str(clause.typedef), str(clause.term)
                    elif piece.reading.is_for_hierarchy and isinstance(clause, fastobo.term.NameClause):
                        yield str(frame.id), RDFS_LABEL, json.dumps(clause.name.strip(), ensure_ascii=False)
                    elif isinstance(clause, fastobo.term.IsObsoleteClause) and clause.obsolete:
                        obsolete.append(str(frame.id))
        except SyntaxError as error:
            cause = f"this is not OBO: {error.msg:.200}"
            raise InputError(f"{piece.location}, line {error.lineno}: {cause}") from None
