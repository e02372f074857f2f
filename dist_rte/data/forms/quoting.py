"""Quoted fields. Arrow splits them, but takes any quote on trust, so rows are first held to the grammar."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from dist_rte.data.forms.lines import BYTE_ORDER_MARK, MAX_LINE_BYTES, Block, joined
from dist_rte.data.names import names_from

MISQUOTED = (
    f"a quoted field must end at a separator, within {MAX_LINE_BYTES:,} bytes. "
    "Double each quote in it, or give --form tsv if quotes are part of the names"
)

_OPENED = r'"[^"]*(?:""[^"]*)*'


def has_quotes(lines: pa.Array) -> bool:
    return bool((joined(lines) == ord('"')).any())


def join_rows(blocks: Iterable[Block], separator: str) -> Iterator[tuple[Block, np.ndarray]]:
    """Join the lines that a quoted field runs over. Yield the rows, and which of them are misquoted."""
    unfinished = None
    for following in chain(blocks, [None]):
        block = unfinished.followed_by(following) if unfinished and following else unfinished or following
        if block is None:
            return
        if not has_quotes(block.lines):
            yield block, np.zeros(len(block.lines), bool)
            continue
        firsts, is_misquoted, end = _find_rows(block, separator, is_last=following is None)
        unfinished = block.below(end) if end < len(block.lines) else None
        if end:
            rows = names_from(np.diff(block.borders[[*firsts, end]]), block.content).view(pa.binary())
            yield Block(block.offset, rows), is_misquoted[firsts]


def _find_rows(block: Block, separator: str, is_last: bool) -> tuple[np.ndarray, np.ndarray, int]:
    """The lines that begin a row, a mark on each misquoted line, and the line before which whole rows end."""
    bare = rf'(?:[^"{separator}\r\n][^{separator}\r\n]*)?'
    earlier_fields = rf'(?:(?:{_OPENED}"|{bare})[{separator}])*'
    is_whole = pc.and_not(
        pc.match_substring_regex(block.lines, rf'^{earlier_fields}(?:{_OPENED}"|{bare})\r*\n$'),
        pc.starts_with(block.lines, BYTE_ORDER_MARK),
    )
    # This matches as much of a row as is well formed.
    row = re.compile(rf'(?:{BYTE_ORDER_MARK})*{earlier_fields}(?:{_OPENED}"?|{bare})(\r*\n)?'.encode())
    text, borders, end = block.content.tobytes(), block.borders, len(block.lines)
    is_first, is_misquoted, searched = np.ones(end, bool), np.zeros(end, bool), 0
    for line in np.flatnonzero(~np.asarray(is_whole)).tolist():
        if not is_first[line]:
            continue
        # Text in which one quote found no end is not searched again, which would take quadratic time.
        found = row.match(text, borders[line]) if borders[line + 1] > searched else None
        fits = found is not None and found.end() - found.start() <= MAX_LINE_BYTES
        if found and fits and found[1]:
            is_first[line + 1 : np.searchsorted(borders, found.end())] = False
        elif found and fits and found.end() == len(text) and not is_last:
            end = line
            break
        else:
            is_misquoted[line], searched = True, found.end() if found else searched
    return np.flatnonzero(is_first[:end]), is_misquoted, end


def without_empty_ends(rows: pa.StringArray, separator: str) -> pa.StringArray:
    """Some writers quote even the empty fields of a trailing separator or a blank row."""
    if not pc.ends_with(rows, '""').true_count:
        return rows
    return pc.replace_substring_regex(rows, rf'(^""|[{separator}]"")([{separator}]("")?)*$', "")


def split_quoted(
    rows: pa.StringArray, separator: str, width: int, positions: dict[str, int]
) -> tuple[np.ndarray, dict[str, pa.StringArray]]:
    """The number of fields in each row, and the fields at `positions`: null where a row does not fit."""
    widths = np.full(len(rows), width)

    def note_width(row: csv.InvalidRow) -> str:
        widths[row.number - 1] = row.actual_columns
        return "skip"

    def parse(chosen: pa.StringArray, fields: int) -> pa.Table:
        content = joined(pc.binary_join_element_wise(chosen, "", "\n"))
        wanted = list(map(str, positions.values()))
        return csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(
                use_threads=False, block_size=len(content) + 1, column_names=list(map(str, range(fields)))
            ),
            csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=note_width,
            ),
            csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted
            ),
        )

    table = parse(rows, width)
    if len(table) < len(rows):
        # Arrow reads rows of one width only, and those whose last fields were empty have become shorter.
        shorter = [each for each in np.unique(widths).tolist() if max(positions.values()) < each < width]
        table = pa.concat_tables([table, *(parse(rows.filter(widths == each), each) for each in shorter)])
        places = np.full(len(rows), -1)
        places[np.concatenate([np.flatnonzero(widths == each) for each in (width, *shorter)])] = range(
            len(table)
        )
        table = table.take(pa.array(places, mask=places < 0))
    return widths, {role: table[str(at)].combine_chunks() for role, at in positions.items()}
