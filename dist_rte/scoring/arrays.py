"""Small jobs on arrays of ids and on rows, which NumPy and torch have no quick call for."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dist_rte.models import Rows


def distinct(values: np.ndarray) -> np.ndarray:
    """This sorts `values` in place. np.unique hashes, or makes copies, and takes many times as long."""
    values.sort()
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first]


def runs_of(values: np.ndarray) -> np.ndarray:
    """[run, its start and stop], for the runs of equal neighbours among one value or more."""
    borders = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]])
    return np.stack([borders[:-1], borders[1:]], 1)


def places_of(labels: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """Each distinct label in ascending order, with the places that have it."""
    order = np.argsort(labels, kind="stable")
    for start, stop in runs_of(labels[order]).tolist() if len(labels) else ():
        yield labels[order[start]].item(), order[start:stop]


def rows_in(table: Rows, start: int, stop: int) -> Rows:
    return {name: values[start:stop] for name, values in table.items()}
