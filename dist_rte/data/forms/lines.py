"""The lines of a piece of a text file, in blocks of bounded size."""

import lzma
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms.piece import Piece
from dist_rte.data.forms.rows import Sieve, Tally
from dist_rte.data.names import names_from, offsets_and_text
from dist_rte.data.ranged_file import RangedFile
from dist_rte.errors import InputError

MAX_LINE_BYTES = 2**20
BYTE_ORDER_MARK = "\ufeff"
CR_ALONE = "lines must end in LF or CRLF, but not in CR alone"
_BLOCK_BYTES = 2**20
_TOP_LINES = 200
_ENCODING_ADVICE = ": name its encoding, as in --encoding cp1252 or --encoding utf-16"


class Block(NamedTuple):
    offset: int  # in the file as it is once decompressed and in UTF-8
    lines: pa.BinaryArray  # with their endings

    @property
    def borders(self) -> np.ndarray:
        """Where in `content` each line begins, and the last one ends."""
        offsets, _ = offsets_and_text(self.lines)
        return np.subtract(offsets, offsets[0], dtype=np.int64)

    @property
    def content(self) -> np.ndarray:
        return joined(self.lines)

    def below(self, line: int) -> "Block":
        return Block(self.offset + int(self.borders[line]), self.lines[line:])

    def followed_by(self, other: "Block") -> "Block":
        return Block(self.offset, pa.concat_arrays([self.lines, other.lines]))


def joined(lines: pa.Array) -> np.ndarray:
    offsets, text = offsets_and_text(lines)
    return text[offsets[0] :]


def read_lines(piece: Piece) -> Iterator[Block]:
    # The line that holds the byte before the piece belongs to an earlier piece.
    offset, skips_first = max(piece.start - 1, 0), piece.start > 0
    stops_early, unfinished = piece.stop < piece.file.size, b""
    for block in _read_blocks(piece, offset):
        text = np.frombuffer(unfinished + block, np.uint8)
        borders = np.concatenate([[0], np.flatnonzero(text == ord("\n")) + 1])
        lengths = np.diff(borders, append=len(text))
        if lengths.max() > MAX_LINE_BYTES:
            start = int(borders[lengths.argmax()])
            cause = f"the row is over {MAX_LINE_BYTES:,} bytes long"
            if ord("\r") in text[start : start + MAX_LINE_BYTES - 1]:
                cause += f", and {CR_ALONE}"
            raise InputError(f"{piece.location}, {line_at(piece, offset + start)}: {cause}")
        first, last = int(skips_first), len(borders) - 1
        if stops_early:
            last = min(last, int(np.searchsorted(borders, piece.stop - offset)))
        if first < last:
            lines = names_from(lengths[:last], text).view(pa.binary())
            yield Block(offset + int(borders[first]), lines[first:])
        skips_first = skips_first and len(borders) == 1
        offset, unfinished = offset + int(borders[-1]), text[borders[-1] :].tobytes()
        if stops_early and offset >= piece.stop:
            return


def read_top(piece: Piece) -> Block:
    """The file's first lines, from the first that is not blank. Every piece learns their form from these."""
    top = Block(0, pa.array([], pa.binary()))
    for block in read_lines(piece.widened()):
        if len(top.lines):
            top = top.followed_by(block)
        elif filled := block.content.tobytes().lstrip():
            first = np.searchsorted(block.borders, len(block.content) - len(filled), side="right") - 1
            top = block.below(int(first))
        if len(top.lines) >= _TOP_LINES or top.lines.nbytes >= MAX_LINE_BYTES:
            break
    if top.content[:2].tobytes() in (b"\xff\xfe", b"\xfe\xff"):
        raise InputError(f"{piece.location}, line 1: the text is not UTF-8: give --encoding utf-16")
    return Block(top.offset, top.lines[:_TOP_LINES])


def decode(block: Block, piece: Piece, tally: Tally) -> tuple[pa.StringArray, Sieve]:
    """The lines as text, without the byte-order marks that `cat` leaves even in mid-file."""

    def place(index: int) -> str:
        return line_at(piece, block.offset + int(block.borders[index]))

    sieve = Sieve(len(block.lines), piece.location, place, piece.reading, tally)
    text = sieve.as_text(block.lines, _ENCODING_ADVICE)
    if pc.starts_with(text, BYTE_ORDER_MARK).true_count:
        text = pc.utf8_ltrim(text, BYTE_ORDER_MARK)
    return text, sieve


def is_blank(lines: pa.StringArray) -> pa.BooleanArray:
    return pc.or_(pc.equal(pc.binary_length(lines), 0), pc.ascii_is_space(lines))


def line_at(piece: Piece, offset: int) -> str:
    """Count the lines up to a byte offset. Only error messages need this, so pieces need not know it."""
    line = 1
    for block in _read_blocks(piece, 0):
        line += block.count(b"\n", 0, offset)
        offset -= len(block)
        if offset <= 0:
            break
    return f"line {line}"


def _read_blocks(piece: Piece, offset: int) -> Iterator[bytes]:
    """The file from `offset` on, with a final newline."""
    file, compression = RangedFile(piece.location, piece.file.size), piece.file.compression
    file.seek(offset)
    stream = pa.input_stream(file, None if compression == "xz" else compression, _BLOCK_BYTES)
    if compression == "xz":
        stream = pa.input_stream(lzma.LZMAFile(stream))  # noqa: SIM115 (it holds no file of the system's)
    stream = pa.transcoding_input_stream(stream, piece.reading.encoding or "utf-8", "utf-8")
    try:
        while block := stream.read(_BLOCK_BYTES):
            yield block
    except UnicodeError as error:
        raise InputError(f"{piece.location} is not in --encoding {piece.reading.encoding}: {error}") from None
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise InputError(f"cannot read {piece.location}: {error}") from None
    yield b"\n"
