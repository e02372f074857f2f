"""Reading a prepared graph: its triples as ids, its names, and their attributes."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.attributes import ENTITY_LABEL, LABEL, TRIPLE_ATTRIBUTES, entity_table_name
from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.data.layout import RESIDENT_TRIPLES, BucketLayout
from dist_rte.data.manifest import GraphManifest, read_manifest
from dist_rte.data.names import hash_names
from dist_rte.data.ranged_file import fetch_each
from dist_rte.data.tables import StoredTable, read_table
from dist_rte.errors import InputError
from dist_rte.hierarchy import Hierarchy
from dist_rte.kernels.jit import kernel
from dist_rte.storage import Location
from dist_rte.triples import HEAD, TAIL, TRIPLE

Value = TypeVar("Value")
HeldOutTable = Literal["valid", "test", "withheld"]


class HeldOut(NamedTuple):
    """Triples to evaluate on, as ids, with the labels that say which are true."""

    triples: np.ndarray  # int32 [n, 3]
    labels: np.ndarray | None  # bool [n]: whether each is true; None if the split has no labels

    @classmethod
    def of(cls, table: pa.Table) -> "HeldOut":
        """Return the triples and any labels of a stored valid or test table."""
        return cls(as_triples(table), attributes_of(table).get(LABEL))


def true_triples(split: HeldOut) -> np.ndarray:
    """Return a split's triples, [n, 3], without those that are labelled false."""
    return split.triples if split.labels is None else split.triples[split.labels]


def has_labels(split: HeldOut) -> bool:
    """Return whether a split has a triple that is labelled false. Labels that are all true do not count."""
    return split.labels is not None and not split.labels.all()


class RelationCounts(NamedTuple):
    """The numbers of distinct triples, heads and tails that each relation has in train, by relation id."""

    triples: np.ndarray
    heads: np.ndarray
    tails: np.ndarray


class PreparedGraph:
    """A graph that `prepare` has stored, with ids in place of names. Its files are read as they are needed.

    Every method may be called from several threads.
    """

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
        """Return the prepared graph in a folder, or raise an InputError if it has none."""
        manifest = read_manifest(location)
        if manifest is None:
            raise InputError(f"{location} holds no prepared graph")
        return cls(location, manifest)

    @staticmethod
    def exists_at(location: Location) -> bool:
        """Return whether a folder holds a committed prepared graph."""
        return read_manifest(location) is not None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the location and the manifest, so that the graph is cheap to send to a worker."""
        return PreparedGraph, (self.location, self.manifest)

    @property
    def counts(self) -> dict[str, int]:
        """The numbers of entities, relations and train triples, by the keys that commands report."""
        return {"entities": self.entities, "relations": self.relations, "triples": self.triples}

    @property
    def bucket_sizes(self) -> np.ndarray:
        """The train triples in each bucket, [head partition, tail partition]. Train is in this order."""
        return self._small_table("buckets")["triples"].to_numpy().reshape(self.partitions, self.partitions)

    @property
    def relation_names(self) -> list[str]:
        return self._once("relation names", self._small_table("relations")["name"].to_pylist)

    @property
    def relation_counts(self) -> RelationCounts:
        table = self._small_table("relations")
        return RelationCounts(*(table[column].to_numpy() for column in RelationCounts._fields))

    @property
    def train_attributes(self) -> tuple[str, ...]:
        """The names of the optional columns that the train triples have, such as a weight."""
        return self._once("train attributes", lambda: _attribute_names(self._stored_table("train").schema))

    def read_train(self, spans: np.ndarray, *, single_worker: bool = False) -> np.ndarray:
        """Return the train triples in each (start, stop) of `spans`, one span after another, as int32 [m, 3].

        A small train split is read once and then served from memory. A `single_worker` reads all of train
        in every epoch, so it keeps a split of up to four times that size.
        """
        return np.ascontiguousarray(self._read_train_rows(spans, single_worker)[:, : len(NAME_COLUMNS)])

    def read_train_records(self, spans: np.ndarray, *, single_worker: bool = False) -> np.ndarray:
        """Return the train triples in each (start, stop) of `spans` as a NumPy array of records.

        Its fields are head, relation and tail, and then the `train_attributes`. Without any, its type is
        `TRIPLE`. A `single_worker` keeps a larger split in memory.
        """
        return (
            self._read_train_rows(spans, single_worker).reshape(-1).view(_record_type(self.train_attributes))
        )

    def hierarchy(self) -> Hierarchy:
        """Return the hierarchy whose direct edges are train. The graph must have been prepared as one."""
        if self.manifest.hierarchy is None:
            raise InputError(f"{self.location} was not prepared with --task hierarchy")

        def read() -> Hierarchy:
            edges = self._fetch_train(np.array([[0, self.triples]]))
            return Hierarchy.from_edges(self.entities, edges[:, HEAD.column], edges[:, TAIL.column])

        return self._once("hierarchy", read)

    def held_out(self, split: Literal["valid", "test"]) -> HeldOut:
        """Return the triples of valid or test in their stored order, with any labels."""
        return HeldOut.of(self.held_out_table(split))

    def held_out_records(self, split: HeldOutTable) -> np.ndarray:
        """Return valid, test or the withheld rows as records of head, relation, tail and any attributes."""
        return _as_records(self.held_out_table(split))

    def held_out_table(self, split: HeldOutTable) -> pa.Table:
        """Return valid, test or the withheld rows as an Arrow table of ids and the split's attributes."""
        if not self.manifest.tables.get(split):
            return as_table(np.empty((0, 3), np.int32), {})
        return self._whole_table(split)

    def withheld(self) -> np.ndarray:
        """Return the true triples that left valid and test because an earlier run trained on them, [n, 3]."""
        return as_triples(self.held_out_table("withheld"))

    def true_outside_train(self) -> np.ndarray:
        """Return the true triples of valid and test and the withheld ones, as int32 [n, 3]."""
        held_out = (true_triples(self.held_out("valid")), true_triples(self.held_out("test")))
        return np.concatenate([*held_out, self.withheld()])

    def inherited_keys(self) -> Iterator[np.ndarray]:
        """Yield uint64 hashes of the triples that an earlier run trained on and that train lacks.

        Only the graph of a run that began with `--init-from` has any. The hashes are those of `keys_of`.
        """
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
        names = self.entity_names(np.concatenate([triples[:, side.column] for side in (HEAD, TAIL)]))
        relations = pa.array(self.relation_names, pa.string()).take(triples[:, 1])
        return pa.table([names[: len(triples)], relations, names[len(triples) :]], NAME_COLUMNS)

    def entity_ids(self, names: pa.Array) -> np.ndarray:
        """Return the id of each entity name, or -1 where the graph has no such entity."""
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
        """Return the name of each entity id, reading only the row groups that have them."""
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

    def entity_attribute(self, name: str, ids: range) -> pa.ChunkedArray:
        """Return an attribute, such as a type, of the entities with consecutive `ids`.

        A missing value is null. Only the row groups that hold these ids are read.
        `manifest.entity_attributes` lists the attributes that the graph has.
        """
        if ids.step != 1 or not 0 <= ids.start <= ids.stop <= self.entities:
            raise IndexError(f"ids must be consecutive, and lie within the {self.entities} entities")
        return self._stored_table(entity_table_name(name)).read_rows(ids, [name])[name]

    def entity_labels(self, ids: np.ndarray) -> pa.ChunkedArray | None:
        """Return each entity's label, which may be null, or None if the graph has no labels."""
        if ENTITY_LABEL not in self.manifest.entity_attributes:
            return None
        return self.entity_attribute(ENTITY_LABEL, range(self.entities)).take(ids)

    def _read_train_rows(self, spans: np.ndarray, single_worker: bool) -> np.ndarray:
        """Return spans of train as int32 [m, columns]: the three ids, and then the bits of each attribute."""
        spans = np.asarray(spans, np.int64).reshape(-1, 2)
        starts, stops = spans.T
        if np.any((starts < 0) | (starts > stops) | (stops > self.triples)):
            raise IndexError(f"spans must lie within the {self.triples} train rows")
        most_resident = RESIDENT_TRIPLES * (4 if single_worker else 1)
        if self.triples > most_resident and "resident train" not in self._kept:
            return self._fetch_train(spans)
        train = self._once("resident train", lambda: self._fetch_train(np.array([[0, self.triples]])))
        width = train.shape[1]
        rows = np.empty((np.sum(stops - starts), width), np.int32)
        _copy_spans(train.reshape(-1), width * np.ascontiguousarray(spans), rows.reshape(-1))
        return rows

    def _fetch_train(self, spans: np.ndarray) -> np.ndarray:
        """Read spans of train from its files, as int32 [m, columns]: the ids, and the attributes' bits."""
        table = self._stored_table("train")
        starts, stops = spans[spans[:, 0] < spans[:, 1]].T
        shifts = np.cumsum(stops - starts) - stops  # from a span's rows to their places in the result
        columns = (*NAME_COLUMNS, *self.train_attributes)
        triples = np.empty((np.sum(stops - starts), len(columns)), np.int32)
        is_needed = np.zeros(len(table.borders) - 1, bool)
        for first, last in zip(table.groups_of(starts), table.groups_of(stops - 1), strict=True):
            is_needed[first : last + 1] = True

        def copy(groups: range, stored: pa.Table) -> None:
            low, high = table.borders[[groups.start, groups.stop]]
            rows = np.stack([stored[name].to_numpy().view(np.int32) for name in columns], axis=1)
            for span in np.flatnonzero((starts < high) & (stops > low)):
                start, stop = max(starts[span], low), min(stops[span], high)
                triples[start + shifts[span] : stop + shifts[span]] = rows[start - low : stop - low]

        table.visit(np.flatnonzero(is_needed), columns, copy)
        return triples

    def _stored_table(self, name: str) -> StoredTable:
        return self._once(name, lambda: StoredTable(self._folder, self.manifest.tables[name]))

    def _small_table(self, name: str) -> pa.Table:
        return self._once(name, lambda: self._whole_table(name))

    def _whole_table(self, name: str) -> pa.Table:
        files = self.manifest.tables[name]
        return pa.concat_tables(fetch_each(self._folder, lambda file: read_table(self._folder, file), files))

    def _once(self, key: str, load: Callable[[], Value]) -> Value:
        """Return `load()`, which is called only the first time that `key` is asked for."""
        with self._lock:
            if key not in self._kept:
                self._kept[key] = load()
            return self._kept[key]


@kernel
def _copy_spans(source: np.ndarray, spans: np.ndarray, out: np.ndarray) -> None:
    """Copy `source[start:stop]` for each (start, stop) of `spans` into `out`, one after another."""
    free = 0
    for span in range(len(spans)):
        part, room = source[spans[span, 0] : spans[span, 1]], out[free:]
        for index in range(len(part)):
            room[index] = part[index]
        free += len(part)


def as_triples(table: pa.Table) -> np.ndarray:
    """Return the head, relation and tail columns of a table of ids as int32 [n, 3]."""
    return np.stack([table[column].to_numpy() for column in NAME_COLUMNS], axis=1)


def attributes_of(table: pa.Table) -> dict[str, np.ndarray]:
    """Return a stored split's columns other than head, relation and tail, by name."""
    return {name: table[name].to_numpy() for name in _attribute_names(table.schema)}


def as_table(triples: np.ndarray, attributes: Mapping[str, np.ndarray]) -> pa.Table:
    """Return triples of ids, [n, 3], and their attributes as one table, as splits are stored."""
    return pa.table({**dict(zip(NAME_COLUMNS, triples.T, strict=True)), **attributes})


def _attribute_names(schema: pa.Schema) -> tuple[str, ...]:
    return tuple(name for name in schema.names if name not in NAME_COLUMNS)


def _record_type(attributes: Iterable[str]) -> np.dtype:
    return np.dtype(
        [*TRIPLE.descr, *((name, TRIPLE_ATTRIBUTES[name].dtype) for name in attributes)], align=True
    )


def _as_records(table: pa.Table) -> np.ndarray:
    records = np.zeros(len(table), _record_type(_attribute_names(table.schema)))
    for name in table.column_names:
        records[name] = table[name].to_numpy()
    return records
