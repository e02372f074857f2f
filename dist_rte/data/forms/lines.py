"""The lines of a piece of a text file, in blocks of bounded size. A line ends in LF, CRLF or CR."""

import lzma
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms.piece import Piece
from dist_rte.data.forms.preview import PREVIEW_ROWS
from dist_rte.data.forms.rows import ReadReport, RowFilter, is_not_utf8
from dist_rte.data.names import names_from, offsets_and_text
from dist_rte.data.ranged_file import RangedFile
from dist_rte.errors import InputError

MAX_LINE_BYTES = 2**20
_BLOCK_BYTES = 2**20
_BYTE_ORDER_MARK = "\ufeff"
_NOT_UTF8 = "the text is not UTF-8: name its encoding, as in --encoding cp1252 or --encoding utf-16"


@dataclass(frozen=True)
class Lines:
    """A block of a text file's lines, each with the byte offset at which it begins."""

    text: pa.StringArray  # with their endings
    offsets: np.ndarray  # where each begins in the file, once that is decompressed and in UTF-8

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, part: slice) -> "Lines":
        return Lines(self.text[part], self.offsets[part])

    def __add__(self, other: "Lines") -> "Lines":
        return Lines(pa.concat_arrays([self.text, other.text]), np.append(self.offsets, other.offsets))

    def row_filter(self, piece: Piece, report: ReadReport) -> RowFilter:
        """A filter with one row for each line, in which the blank lines are already left out."""
        row_filter = row_filter_at(self.offsets, piece, report)
        row_filter.ignore(pc.ascii_is_space(self.text))
        return row_filter


NO_LINES = Lines(pa.array([], pa.string()), np.empty(0, np.int64))


def joined(lines: pa.Array) -> np.ndarray:
    """The bytes of the lines, one after another. Nothing is copied."""
    offsets, text = offsets_and_text(lines)
    return text[offsets[0] :]


def row_filter_at(offsets: np.ndarray, piece: Piece, report: ReadReport) -> RowFilter:
    """A filter for the rows that begin at these byte offsets, whose errors give line numbers."""
    return RowFilter(
        len(offsets), piece.location, lambda at: _line_at(piece, offsets[at]), piece.reading, report
    )


def read_lines(piece: Piece, report: ReadReport) -> Iterator[Lines]:
    """Yield the lines that begin in the piece. One that is not UTF-8 is a bad row, and is made blank."""
    for raw, offsets in _split_lines(piece):
        try:
            text = raw.cast(pa.string())
        except pa.ArrowInvalid:
            is_bad = is_not_utf8(raw)
            # If even the first line is bad, the whole file is in another encoding.
            row_filter_at(offsets, piece, report).refuse(is_bad, _NOT_UTF8, may_skip=offsets[is_bad][0] > 0)
            text = pc.if_else(is_bad, b"\n", raw).cast(pa.string())
        # Files that were joined together have byte-order marks further down too.
        if pc.starts_with(text, _BYTE_ORDER_MARK).true_count:
            text = pc.utf8_ltrim(text, _BYTE_ORDER_MARK)
        yield Lines(text, offsets)


def read_top(piece: Piece) -> Lines:
    """The first lines of the piece's file, up to about 200 that are neither blank nor comments.

    Every piece of a file reads these same lines, so all agree on the separator and the header.
    """
    top, counts = NO_LINES, np.zeros(1, int)
    for lines in read_lines(piece.widened(), ReadReport()):
        top += lines[: 50 * PREVIEW_ROWS - len(top)]
        counts = np.cumsum(np.asarray(pc.match_substring_regex(top.text, r"^\s*[^\s#%!]")))
        if counts[-1] >= PREVIEW_ROWS or len(top) == 50 * PREVIEW_ROWS or top.text.nbytes >= MAX_LINE_BYTES:
            break
    return top[: int(np.searchsorted(counts, PREVIEW_ROWS)) + 1]


def read_blocks(piece: Piece, offset: int = 0) -> Iterator[bytes]:
    """Yield the file's bytes from `offset` on, decompressed and in UTF-8, and then a final newline."""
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


def _split_lines(piece: Piece) -> Iterator[tuple[pa.BinaryArray, np.ndarray]]:
    """Yield blocks of the undecoded lines that begin in the piece, with the byte offset of each line."""
    # The line that holds the byte before the piece belongs to an earlier piece.
    offset, unfinished = max(piece.start - 1, 0), b""
    stop = piece.stop if piece.stop < piece.file.size else np.inf
    for block in read_blocks(piece, offset):
        content = unfinished + block
        text = np.frombuffer(content, np.uint8)
        is_end = text == ord("\n")
        if b"\r" in content:
            is_end[:-1] |= (text[:-1] == ord("\r")) & ~is_end[1:]
        borders = np.concatenate([[0], np.flatnonzero(is_end) + 1])
        lengths, offsets = np.diff(borders, append=len(text)), offset + borders
        first, last = np.searchsorted(offsets[:-1], [piece.start, stop]).tolist()
        if lengths.max() > MAX_LINE_BYTES:
            place = _line_at(piece, offsets[lengths.argmax()])
            raise InputError(f"{piece.location}, {place}: the row is over {MAX_LINE_BYTES:,} bytes long")
        if first < last:
            yield names_from(lengths[:last], text).view(pa.binary())[first:], offsets[first:last]
        offset, unfinished = int(offsets[-1]), content[borders[-1] :]
        if offset >= stop:
            return


def _line_at(piece: Piece, offset: int) -> str:
    """Return `line N` for a byte offset, by reading the file up to it. Only error messages need this."""
    line, last = 1, b""
    for block in read_blocks(piece):
        before = block[:offset]
        line += before.count(b"\n") + before.count(b"\r") - (last + before).count(b"\r\n")
        offset, last = offset - len(block), block[-1:]
        if offset <= 0:
            break
    return f"line {line}"
