"""Stage 5, for a source without splits: draw valid and test from the distinct triples.

The triples of least seeded hash are candidates. One is held out only if its entities and its relation
also occur in a triple that is no candidate, and so stay in train whatever becomes of the others.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.stages.deduplicate import BucketRange
from dist_rte.data.stages.workspace import Workspace
from dist_rte.kernels.hashing import scramble
from dist_rte.kernels.jit import kernel

_MOST_CANDIDATES = 40_000
_TRIPLES_PER_CANDIDATE = 10
_CANDIDATE = np.dtype([("hash", np.uint64), ("range", np.int32), ("row", np.int64), ("triple", np.int32, 3)])


@dataclass(frozen=True)
class Drawn:
    splits: dict[str, np.ndarray]  # int32 [n, 3]
    rows: list[np.ndarray]  # for each range, the rows that leave train


def draw_held_out(ranges: list[BucketRange], seed: int, workspace: Workspace) -> Drawn:
    candidates, triples = np.empty(0, _CANDIDATE), 0
    tasks = [(number, each, seed % 2**64) for number, each in enumerate(ranges)]
    for proposed, size in workspace.map(_propose, tasks):
        candidates = np.concatenate([candidates, proposed])
        candidates = candidates[np.argsort(candidates["hash"], kind="stable")[:_MOST_CANDIDATES]]
        triples += size
    candidates = candidates[: triples // _TRIPLES_PER_CANDIDATE]
    held = candidates[_can_spare(candidates["triple"], ranges, workspace)]
    return Drawn(
        {"valid": held["triple"][1::2], "test": held["triple"][::2]},
        [held["row"][held["range"] == number] for number in range(len(ranges))],
    )


def _propose(task: tuple[int, BucketRange, int]) -> tuple[np.ndarray, int]:
    number, bucket_range, seed = task
    columns = bucket_range.unpack(bucket_range.read_keys())
    hashes = np.empty(columns.shape[1], np.uint64)
    _hash_triples(columns, np.uint64(seed), hashes)
    last = min(_MOST_CANDIDATES, len(hashes)) - 1
    rows = np.flatnonzero(hashes <= np.partition(hashes, last)[last])
    proposed = np.empty(len(rows), _CANDIDATE)
    proposed["hash"], proposed["range"], proposed["row"] = hashes[rows], number, rows
    proposed["triple"] = columns[:, rows].T
    return proposed, len(hashes)


def _can_spare(candidates: np.ndarray, ranges: list[BucketRange], workspace: Workspace) -> np.ndarray:
    entities, ends = np.unique(candidates[:, ::2], return_inverse=True)
    relations = candidates[:, 1]
    other_entity_uses = -np.bincount(ends.ravel(), minlength=len(entities))
    other_relation_uses = -np.bincount(relations, minlength=ranges[0].layout.relations)
    for entity_uses, relation_uses in workspace.map(_count_uses, [(each, entities) for each in ranges]):
        other_entity_uses += entity_uses
        other_relation_uses += relation_uses
    return (other_entity_uses[ends] > 0).all(axis=1) & (other_relation_uses[relations] > 0)


def _count_uses(task: tuple[BucketRange, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    bucket_range, entities = task
    heads, relations, tails = bucket_range.unpack(bucket_range.read_keys())
    found = pc.index_in(pa.chunked_array([heads, tails]), pa.array(entities)).drop_null().to_numpy()
    return (
        np.bincount(found, minlength=len(entities)),
        np.bincount(relations, minlength=bucket_range.layout.relations),
    )


@kernel
def _hash_triples(columns: np.ndarray, seed: np.uint64, hashes: np.ndarray) -> None:
    for row in range(len(hashes)):
        state = scramble(seed)
        for column in range(3):
            state = scramble(state ^ np.uint64(columns[column, row]))
        hashes[row] = state
