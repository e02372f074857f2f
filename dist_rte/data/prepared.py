"""Reading a prepared graph."""

import threading
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.data.layout import RESIDENT_TRIPLES, BucketLayout
from dist_rte.data.manifest import GraphManifest, read_manifest
from dist_rte.data.names import hash_names
from dist_rte.data.ranged_file import fetch_each
from dist_rte.data.tables import StoredTable, read_table
from dist_rte.errors import InputError
from dist_rte.kernels.jit import kernel
from dist_rte.storage import Location

Value = TypeVar("Value")


class HeldOut(NamedTuple):
    triples: np.ndarray  # int32 [n, 3]
    labels: np.ndarray | None  # bool [n]

    @classmethod
    def of(cls, table: pa.Table) -> "HeldOut":
        return cls(as_triples(table), table["label"].to_numpy() if "label" in table.column_names else None)


def true_triples(split: HeldOut) -> np.ndarray:
    return split.triples if split.labels is None else split.triples[split.labels]


def has_labels(split: HeldOut) -> bool:
    """A column of ones says nothing that the split does not."""
    return split.labels is not None and not split.labels.all()


class RelationCounts(NamedTuple):
    """For each relation, its distinct triples, heads and tails in train."""

    triples: np.ndarray
    heads: np.ndarray
    tails: np.ndarray


class PreparedGraph:
    """A graph of ids, read as it is needed. Every method may be called from several threads."""

    def __init__(self, location: Location, manifest: GraphManifest) -> None:
        self.location = location
        self.manifest = manifest
        self.fingerprint = manifest.fingerprint
        self.entities = manifest.entities
        self.relations = manifest.relations
        self.triples = manifest.rows("train")
        self.partition_size = manifest.partition_size
        self.partitions = BucketLayout(self.entities, self.relations, self.partition_size).partitions
        self._folder = location / manifest.folder
        self._kept: dict[str, Any] = {}
        self._lock = threading.RLock()

    @classmethod
    def open(cls, location: Location) -> "PreparedGraph":
        manifest = read_manifest(location)
        if manifest is None:
            raise InputError(f"{location} holds no prepared graph")
        return cls(location, manifest)

    @staticmethod
    def exists_at(location: Location) -> bool:
        return read_manifest(location) is not None

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel to a worker without what has been read."""
        return PreparedGraph, (self.location, self.manifest)

    @property
    def counts(self) -> dict[str, int]:
        """As commands report them."""
        return {"entities": self.entities, "relations": self.relations, "triples": self.triples}

    @property
    def bucket_sizes(self) -> np.ndarray:
        """By head partition, then tail partition. Train rows are numbered bucket after bucket."""
        return self._small_table("buckets")["triples"].to_numpy().reshape(self.partitions, self.partitions)

    @property
    def relation_names(self) -> list[str]:
        return self._once("relation names", self._small_table("relations")["name"].to_pylist)

    @property
    def relation_counts(self) -> RelationCounts:
        table = self._small_table("relations")
        return RelationCounts(*(table[column].to_numpy() for column in RelationCounts._fields))

    def read_train(self, spans: np.ndarray, *, single_worker: bool = False) -> np.ndarray:
        """The train rows in each (start, stop) of `spans`, one span after another, as int32 [m, 3].

        A reader that is `alone` pays for every bucket in every epoch, so it keeps a larger split in memory.
        That copy then serves every read.
        """
        spans = np.asarray(spans, np.int64).reshape(-1, 2)
        if np.any((spans[:, 0] < 0) | (spans[:, 0] > spans[:, 1]) | (spans[:, 1] > self.triples)):
            raise IndexError(f"spans must lie within the {self.triples} train rows")
        if (
            self.triples > RESIDENT_TRIPLES * (4 if single_worker else 1)
            and "resident train" not in self._kept
        ):
            return self._fetch_train(spans)
        train = self._once("resident train", lambda: self._fetch_train(np.array([[0, self.triples]])))
        triples = np.empty((np.sum(spans[:, 1] - spans[:, 0]), 3), np.int32)
        _copy_spans(train.reshape(-1), 3 * np.ascontiguousarray(spans), triples.reshape(-1))
        return triples

    def held_out(self, split: Literal["valid", "test"]) -> HeldOut:
        return self._rows_of(split)

    def withheld(self) -> np.ndarray:
        """Return the true rows that left valid and test because an ancestor of the run trained on them."""
        return self._rows_of("withheld").triples

    def true_outside_train(self) -> np.ndarray:
        """Return the true triples of valid and test and the withheld ones, as int32 [n, 3]."""
        return np.concatenate([true_triples(self._rows_of(name)) for name in ("valid", "test", "withheld")])

    def inherited_keys(self) -> Iterator[np.ndarray]:
        """Yield the keys of the triples that an ancestor of the run trained on and that train lacks."""
        for file in self.manifest.tables.get("inherited", []):
            yield read_table(self._folder, file)["key"].to_numpy()

    @property
    def entity_hashes(self) -> np.ndarray:
        """The uint64 hash of each entity's name, by id."""

        def read() -> np.ndarray:
            table = self._stored_table("entities")
            groups = np.arange(len(table.borders) - 1)
            return np.concatenate(table.visit(groups, ["hash"], lambda _, stored: stored["hash"].to_numpy()))

        return self._once("entity hashes", read)

    def by_name(self, triples: np.ndarray) -> pa.Table:
        """Return the text columns head, relation and tail for triples of ids, [n, 3]."""
        ends = self.entity_names(triples[:, ::2].T.ravel())
        relations = pa.array(self.relation_names, pa.string()).take(triples[:, 1])
        return pa.table([ends[: len(triples)], relations, ends[len(triples) :]], NAME_COLUMNS)

    def entity_ids(self, names: pa.Array) -> np.ndarray:
        """The id of each name, or -1 where it is unknown."""
        table = self._stored_table("entities")
        lows, highs = self._once("hash ranges", lambda: table.value_ranges(column=0))
        names = names.combine_chunks() if isinstance(names, pa.ChunkedArray) else names
        names = names.cast(pa.string()).fill_null("")  # No entity has the empty name.
        hashes = hash_names(names)
        order = np.argsort(hashes)
        ordered = hashes[order]
        firsts, lasts = ordered.searchsorted(lows), ordered.searchsorted(highs, side="right")
        ids = np.full(len(names), -1, np.int64)

        def look_up(groups: range, stored: pa.Table) -> None:
            asked = order[firsts[groups[0]] : lasts[groups[-1]]]
            rows = pc.index_in(names.take(asked), stored["name"]).fill_null(-1).to_numpy()
            ids[asked[rows >= 0]] = table.borders[groups.start] + rows[rows >= 0]

        table.visit(np.flatnonzero(lasts > firsts), ["name"], look_up)
        return ids

    def entity_names(self, ids: np.ndarray) -> pa.Array:
        ids = np.asarray(ids, np.int64)
        if np.any((ids < 0) | (ids >= self.entities)):
            raise IndexError(f"ids must lie within the {self.entities} entities")
        table = self._stored_table("entities")
        distinct, positions = np.unique(ids, return_inverse=True)

        def pick(groups: range, stored: pa.Table) -> pa.Array:
            start, stop = table.borders[[groups.start, groups.stop]]
            rows = distinct[slice(*np.searchsorted(distinct, [start, stop]))] - start
            return stored["name"].take(rows).combine_chunks()

        picked = table.visit(np.unique(table.groups_of(distinct)), ["name"], pick)
        return pa.chunked_array(picked, pa.string()).combine_chunks().take(positions)

    def _fetch_train(self, spans: np.ndarray) -> np.ndarray:
        table = self._stored_table("train")
        starts, stops = spans[spans[:, 0] < spans[:, 1]].T
        shifts = np.cumsum(stops - starts) - stops  # from a span's rows to their places in the result
        triples = np.empty((np.sum(stops - starts), 3), np.int32)
        is_needed = np.zeros(len(table.borders) - 1, bool)
        for first, last in zip(table.groups_of(starts), table.groups_of(stops - 1), strict=True):
            is_needed[first : last + 1] = True

        def copy(groups: range, stored: pa.Table) -> None:
            low, high = table.borders[[groups.start, groups.stop]]
            rows = as_triples(stored)
            for span in np.flatnonzero((starts < high) & (stops > low)):
                start, stop = max(starts[span], low), min(stops[span], high)
                triples[start + shifts[span] : stop + shifts[span]] = rows[start - low : stop - low]

        table.visit(np.flatnonzero(is_needed), NAME_COLUMNS, copy)
        return triples

    def _rows_of(self, table: str) -> HeldOut:
        if not self.manifest.tables.get(table):
            return HeldOut(np.empty((0, 3), np.int32), None)
        return HeldOut.of(self._whole_table(table))

    def _stored_table(self, name: str) -> StoredTable:
        return self._once(name, lambda: StoredTable(self._folder, self.manifest.tables[name]))

    def _small_table(self, name: str) -> pa.Table:
        return self._once(name, lambda: self._whole_table(name))

    def _whole_table(self, name: str) -> pa.Table:
        files = self.manifest.tables[name]
        return pa.concat_tables(fetch_each(self._folder, lambda file: read_table(self._folder, file), files))

    def _once(self, key: str, load: Callable[[], Value]) -> Value:
        with self._lock:
            if key not in self._kept:
                self._kept[key] = load()
            return self._kept[key]


@kernel
def _copy_spans(source: np.ndarray, spans: np.ndarray, out: np.ndarray) -> None:
    free = 0
    for span in range(len(spans)):
        part, room = source[spans[span, 0] : spans[span, 1]], out[free:]
        for index in range(len(part)):
            room[index] = part[index]
        free += len(part)


def as_triples(table: pa.Table) -> np.ndarray:
    return np.stack([table[column].to_numpy() for column in NAME_COLUMNS], axis=1)


def as_table(triples: np.ndarray, labels: np.ndarray | None = None) -> pa.Table:
    table = pa.table(list(triples.T), NAME_COLUMNS)
    return table if labels is None else table.append_column("label", [labels])
