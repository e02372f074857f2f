"""The entities and relations that a run has trained, which are the only ones that it answers about.

A graph also has ids for the names that only its valid and test splits hold. Evaluation ranks those, as
published figures do, but their values are random.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from dist_rte.checkpoint.manifest import RunDocument
from dist_rte.checkpoint.run import Run
from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.structure import train_pieces
from dist_rte.errors import InputError
from dist_rte.parameter_server.group import SoloGroup, WorkerGroup
from dist_rte.scoring import names as lookup
from dist_rte.triples import as_records

_RECORD_NAME = "untrained.json"


class UntrainedRecord(RunDocument):
    """A grown run's file of the ids that neither it nor any run that it started from has trained.

    Its own graph cannot show this, since an earlier run may have trained a name that its train split lacks.
    """

    data_fingerprint: str
    entities: list[int]
    relations: list[int]


class Vocabulary:
    """Looks up names for queries, and refuses those that the run has not trained.

    The workers of a `group` must make the same calls, since they share the pass over train that finds them.
    """

    def __init__(self, run: Run, graph: PreparedGraph, group: WorkerGroup | None = None) -> None:
        self._run, self._graph, self._group = run, graph, group or SoloGroup()
        # In Python 3.11 all instances share a cached_property's lock, on which workers would deadlock.
        self._untrained = cache(self._find_untrained)

    @property
    def untrained_entities(self) -> np.ndarray:
        """The ascending ids of the entities that were in no training triple."""
        return self._untrained()[0]

    @property
    def untrained_relations(self) -> np.ndarray:
        """The ascending ids of the relations that were in no training triple."""
        return self._untrained()[1]

    @property
    def trained_entities(self) -> np.ndarray:
        """The ascending ids of the entities that were in some training triple."""
        return np.delete(np.arange(self._graph.entities), self.untrained_entities)

    @property
    def trained_relations(self) -> np.ndarray:
        """The ascending ids of the relations that were in some training triple."""
        return np.delete(np.arange(self._graph.relations), self.untrained_relations)

    def entity_ids(self, names: pa.Array) -> np.ndarray:
        """Return the id of each entity name. Raise InputError if one is unknown or was never trained."""
        return _all_trained(lookup.entity_ids(self._graph, names), names, "entity", self.untrained_entities)

    def relation_ids(self, names: pa.Array) -> np.ndarray:
        """Return the id of each relation name. Raise InputError if one is unknown or was never trained."""
        ids = lookup.relation_ids(self._graph, names)
        return _all_trained(ids, names, "relation", self.untrained_relations)

    def triple_ids(self, triples: pa.Table) -> np.ndarray:
        """Return ids [n, 3] for the columns head, relation and tail, all of whose names must be trained."""
        ids = lookup.triple_ids(self._graph, triples)
        heads, relations, tails = ids.T
        _all_trained(heads, triples["head"], "entity", self.untrained_entities)
        _all_trained(relations, triples["relation"], "relation", self.untrained_relations)
        _all_trained(tails, triples["tail"], "entity", self.untrained_entities)
        return ids

    def are_trained(self, triples: np.ndarray) -> np.ndarray:
        """Return, for each triple of ids, whether its head, relation and tail were all trained."""
        heads, relations, tails = triples.T
        has_untrained_end = np.isin([heads, tails], self.untrained_entities).any(0)
        return ~(has_untrained_end | np.isin(relations, self.untrained_relations))

    def entities(self) -> "NameList":
        """Return the names of the trained entities, in order of id, as a list that is read on demand."""
        return NameList(
            lambda: self._graph.entity_names(self.trained_entities),
            lambda name: _is_trained(self._graph.entity_ids(name), self.untrained_entities)[0],
            self._graph.entities - len(self.untrained_entities),
        )

    def relations(self) -> "NameList":
        """Return the names of the trained relations, in order of id, as a list that is read on demand."""
        return NameList(
            lambda: pa.array(self._graph.relation_names, pa.string()).take(self.trained_relations),
            lambda name: _is_trained(lookup.find_relations(self._graph, name), self.untrained_relations)[0],
            self._graph.relations - len(self.untrained_relations),
        )

    def _find_untrained(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ascending ids of the untrained entities, and those of the untrained relations."""
        if self._run.settings().init_from is None:
            return _absent_from_train(self._graph, self._group)
        try:
            record = UntrainedRecord.read(self._run.location / _RECORD_NAME)
        except FileNotFoundError:
            record = None
        if record is None or record.data_fingerprint != self._graph.fingerprint:
            # Without a record, the old run may have trained any name.
            return np.empty(0, np.int64), np.empty(0, np.int64)
        return np.array(record.entities, np.int64), np.array(record.relations, np.int64)


class NameList(Sequence[str]):
    """A model's names, which are read only when they are needed. `name in names` reads very few of them.

    It converts to Arrow, NumPy and pandas, and has the methods of an Arrow array, such as `take`.
    """

    def __init__(self, read: Callable[[], pa.Array], holds: Callable[[pa.Array], bool], length: int) -> None:
        self._array, self._holds, self._length = cache(read), holds, length

    @classmethod
    def of(cls, names: pa.Array) -> "NameList":
        """Return a `NameList` of names that are already in memory."""
        return cls(lambda: names, lambda name: names.index(name[0]).as_py() >= 0, len(names))

    def __repr__(self) -> str:
        return f"<{self._length:,} names: {', '.join(map(repr, self[:5]))}{', ...' * (self._length > 5)}>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, NameList | list | pa.Array):
            return NotImplemented
        return list(self) == (other.to_pylist() if isinstance(other, pa.Array) else list(other))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the names themselves, since the functions that read them cannot be pickled."""
        return NameList.of, (self._array(),)

    def __len__(self) -> int:
        return self._length

    def __contains__(self, name: object) -> bool:
        text = name.as_py() if isinstance(name, pa.Scalar) else name
        return isinstance(text, str) and bool(self._holds(pa.array([text], pa.string())))

    def __iter__(self) -> Iterator[str]:
        return iter(self._array().to_pylist())

    def __getitem__(self, index: Any) -> Any:
        """Return the name at an index, or a `NameList` for a slice."""
        chosen = self._array()[index]
        return NameList.of(chosen) if isinstance(index, slice) else chosen.as_py()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(pa.StringArray, name):
            raise AttributeError(name)
        return getattr(self._array(), name)

    def __arrow_array__(self, type: pa.DataType | None = None) -> pa.Array:
        return self._array().cast(type or pa.string())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._array().to_numpy(zero_copy_only=False), dtype)


def record_untrained(run: Run, graph: PreparedGraph, old_run: Run) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Store which names a run that grows from `old_run` leaves untrained, while the old run still exists.

    Return the old run's ids of the entities, and of the relations, that the new run is the first to train.
    """
    old_graph, (entities, relations) = old_run.graph(), _absent_from_train(graph, SoloGroup())
    old = Vocabulary(old_run, old_graph)
    old_entities = old_graph.entity_ids(graph.entity_names(entities))
    old_relations = lookup.find_relations(old_graph, pa.array(graph.relation_names).take(relations))
    UntrainedRecord(
        data_fingerprint=graph.fingerprint,
        entities=entities[~_is_trained(old_entities, old.untrained_entities)].tolist(),
        relations=relations[~_is_trained(old_relations, old.untrained_relations)].tolist(),
    ).write(run.location / _RECORD_NAME)
    new_entities = graph.entity_ids(old_graph.entity_names(old.untrained_entities))
    new_relations = lookup.find_relations(
        graph, pa.array(old_graph.relation_names).take(old.untrained_relations)
    )
    return (
        tuple(old.untrained_entities[_is_trained(new_entities, entities)].tolist()),
        tuple(old.untrained_relations[_is_trained(new_relations, relations)].tolist()),
    )


def _absent_from_train(graph: PreparedGraph, group: WorkerGroup) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids of the entities, and those of the relations, that occur in no triple of train.

    Train is read only if the graph's summary does not rule such entities out. The workers share that pass.
    """
    relations, summary = np.flatnonzero(graph.relation_counts.triples == 0), graph.manifest.summary
    if summary and not summary.entities_not_in_train:
        return np.empty(0, np.int64), relations
    is_seen = np.zeros(graph.entities, bool)
    for triples in map(as_records, train_pieces(graph, group.rank, group.size)):
        is_seen[triples["head"]] = is_seen[triples["tail"]] = True
    if group.size > 1:
        is_seen = np.unpackbits(_union(np.packbits(is_seen), group), count=graph.entities).view(bool)
    return np.flatnonzero(~is_seen), relations


def _union(bits: np.ndarray, group: WorkerGroup) -> np.ndarray:
    """Return the bitwise or of all workers' arrays of bytes.

    Each worker combines one range of the arrays, so that none receives many whole copies.
    """
    counts = [len(part) for part in np.array_split(bits, group.size)]
    received = group.all_to_all(bits, counts)[0]
    own_range = np.bitwise_or.reduce(received.reshape(group.size, counts[group.rank]))
    return group.all_to_all(np.tile(own_range, group.size), [len(own_range)] * group.size)[0]


def _is_trained(ids: np.ndarray, untrained: np.ndarray) -> np.ndarray:
    """Return, for each id, whether it is neither -1, which means unknown, nor among `untrained`."""
    return (ids >= 0) & ~np.isin(ids, untrained)


def _all_trained(ids: np.ndarray, names: pa.Array, kind: str, untrained: np.ndarray) -> np.ndarray:
    """Return the `ids` of `names`, or raise InputError if any is among `untrained`.

    `kind` is "entity" or "relation", for the message.
    """
    if len(untrained) and len(indices := np.flatnonzero(np.isin(ids, untrained))):
        others = len(np.unique(ids[indices])) - 1
        raise InputError(
            f"the {kind} {names[int(indices[0])].as_py()!r} was never trained, since only the valid or test "
            "split has it"
            + (f". The same goes for at least {others:,} more of those given" if others else "")
        )
    return ids
