"""The lines of a piece of a text file, in blocks of bounded size."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dist_rte.data.forms.rows import Piece
from dist_rte.data.names import names_from
from dist_rte.data.ranged_file import RangedFile
from dist_rte.errors import InputError

MAX_LINE_BYTES = 2**20
_BLOCK_BYTES = 2**20


def read_lines(piece: Piece) -> Iterator[tuple[int, pa.BinaryArray]]:
    """Yield blocks of whole lines, endings included, each with its byte offset in the uncompressed file."""
    # The line that holds the byte before the piece belongs to an earlier piece.
    offset, skips_first = max(piece.start - 1, 0), piece.start > 0
    unfinished = b""
    for block in _read_blocks(piece, offset):
        text = np.frombuffer(unfinished + block, np.uint8)
        borders = np.concatenate([[0], np.flatnonzero(text == ord("\n")) + 1])
        lengths = np.diff(borders, append=len(text))
        if lengths.max() > MAX_LINE_BYTES:
            line = line_number(piece, offset + int(borders[lengths.argmax()]))
            raise InputError(f"{piece.location}, line {line}: the row is over {MAX_LINE_BYTES:,} bytes long")
        first, last = int(skips_first), len(borders) - 1
        if not piece.compression:
            last = min(last, int(np.searchsorted(borders, piece.stop - offset)))
        if first < last:
            lines = names_from(lengths[:last], text).view(pa.binary())
            yield offset + int(borders[first]), lines[first:]
        skips_first = skips_first and len(borders) == 1
        offset, unfinished = offset + int(borders[-1]), text[borders[-1] :].tobytes()
        if not piece.compression and offset >= piece.stop:
            return


def line_number(piece: Piece, offset: int) -> int:
    """Count the lines up to a byte offset. Only error messages need this, so pieces need not know it."""
    line = 1
    for block in _read_blocks(replace(piece, start=0), 0):
        line += block.count(b"\n", 0, offset)
        offset -= len(block)
        if offset <= 0:
            break
    return line


def _read_blocks(piece: Piece, offset: int) -> Iterator[bytes]:
    """The file from `offset` on, with a final newline."""
    file = RangedFile(piece.location, piece.size)
    file.seek(offset)
    stream = pa.input_stream(file, compression=piece.compression, buffer_size=_BLOCK_BYTES)
    try:
        while block := stream.read(_BLOCK_BYTES):
            yield block
    except OSError as error:
        raise InputError(f"cannot read {piece.location}: {error}") from None
    yield b"\n"
