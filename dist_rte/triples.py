"""The two sides of a triple, and triples as NumPy records with named columns."""

from enum import IntEnum

import numpy as np


class Side(IntEnum):
    """The head or the tail of a triple. It can index anything that has one entry for each side.

    Kernels, NumPy arrays and `Model.launch` take a side as its plain integer. Code that numba or
    torch.compile compiles must index with `side.value`, because neither can index a tuple or a list with an
    enum.
    """

    HEAD = 0
    TAIL = 1

    @property
    def other(self) -> "Side":
        """The opposite side."""
        return TAIL if self == HEAD else HEAD

    @property
    def field(self) -> str:
        """The name of this side's column in `TRIPLE` records."""
        return "head" if self == HEAD else "tail"

    @property
    def column(self) -> int:
        """The index of this side's column in a plain array of (head, relation, tail) rows."""
        return 0 if self == HEAD else 2


HEAD, TAIL = Side.HEAD, Side.TAIL

# In a plain array of (head, relation, tail) rows: the relation's column, and those of the two entities.
RELATION_COLUMN = 1
ENTITY_COLUMNS = slice(HEAD.column, None, TAIL.column - HEAD.column)

# One training triple. A graph with attributes, such as a weight, has records with further columns after
# these. Every column takes four bytes, so that records can be viewed as rows of int32.
TRIPLE = np.dtype([("head", np.int32), ("relation", np.int32), ("tail", np.int32)], align=True)


def entity_on(triple: np.void, side: int) -> np.int32:
    """Return the head or the tail of one `TRIPLE` record. Kernels can call this."""
    return triple["head"] if side == HEAD else triple["tail"]


def as_records(rows: np.ndarray) -> np.ndarray:
    """Return [n, 3] rows of (head, relation, tail) ids as n `TRIPLE` records.

    Contiguous int32 rows are not copied.
    """
    return np.ascontiguousarray(rows, np.int32).reshape(-1).view(TRIPLE)


def as_rows(triples: np.ndarray) -> np.ndarray:
    """Return a view of contiguous `TRIPLE` records as an int32 array [triples, columns]."""
    return triples.view(np.int32).reshape(-1, triples.itemsize // 4)
