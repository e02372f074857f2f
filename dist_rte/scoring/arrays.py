"""Helpers for arrays of ids, for tables of parameter rows, and for roles.

A *role* is one side of one relation, such as "the tail of born_in", stored as one integer. A link-prediction
query asks for the entities that fill a role, given its *anchor*, the entity on the other side.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from dist_rte.models import Rows
from dist_rte.triples import Side


def role_of(relations: np.ndarray, sides: Side | np.ndarray) -> np.ndarray:
    """Return one int64 for each pair of a relation id and a side, which sorts by relation and then side."""
    return len(Side) * relations.astype(np.int64) + sides


def split_roles(roles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the relation ids and the sides that `role_of` packed into these integers."""
    return np.divmod(roles, len(Side))


def sorted_unique(values: np.ndarray) -> np.ndarray:
    """Return the distinct values in ascending order, and leave `values` itself sorted.

    `np.unique` hashes or copies its input, and takes many times as long.
    """
    values.sort()
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first]


def runs_of(values: np.ndarray) -> np.ndarray:
    """Return [runs, 2]: the start and the stop of each run of equal neighbours in a non-empty array."""
    borders = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]])
    return np.stack([borders[:-1], borders[1:]], 1)


def indices_by_label(labels: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield each distinct label, in ascending order, with the indices at which it occurs."""
    order = np.argsort(labels, kind="stable")
    for start, stop in runs_of(labels[order]).tolist() if len(labels) else ():
        yield labels[order[start]].item(), order[start:stop]


def rows_in(table: Rows, start: int, stop: int) -> Rows:
    """Return a view of the rows from `start` up to `stop` of each tensor in `table`."""
    return {name: values[start:stop] for name, values in table.items()}


def rows_at(table: Rows, indices: np.ndarray) -> Rows:
    """Return a copy of the rows at `indices`, which may have any shape, of each CPU tensor in `table`."""
    return {name: torch.from_numpy(values.numpy()[indices]) for name, values in table.items()}
