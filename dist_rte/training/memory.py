"""Work out a training worker's memory before any of it is allocated."""

from itertools import islice
from typing import NamedTuple

from dist_rte.checkpoint.manifest import Position
from dist_rte.checkpoint.run import FILES_AT_ONCE
from dist_rte.checkpoint.shards import FILE_BYTES
from dist_rte.data.layout import RESIDENT_TRIPLES
from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.structure import grid_of
from dist_rte.formulas.optimizers import OPTIMIZERS, state_width
from dist_rte.kernels.sampling.id_set import IdSet
from dist_rte.models import Block, build_model
from dist_rte.parameter_server.group import WorkerGroup
from dist_rte.settings import Settings
from dist_rte.training.allocation import stored_blocks
from dist_rte.training.loop.planner import Planner
from dist_rte.triples import TRIPLE

# What a process has of its own once torch and numba are loaded, and what it usually grows to beside the
# arrays that are counted here. benchmarks/memory.py measures both.
_LEAST_LIBRARY_BYTES, _LIBRARY_BYTES = 150_000_000, 400_000_000
# The plans of this round and the next two, and the one that is being shuffled.
_PLANS_AT_ONCE = 4
# A round's remote rows, those of the next round, and the buffer through which they travel.
_COPIES_OF_REMOTE_ROWS = 3.25
# Merging holds about six float64 copies of a row that several workers wrote.
_COPIES_TO_MERGE = 12
# A file's rows are made contiguous, serialised, and returned as bytes.
_COPIES_OF_A_FILE = 3
# Ranking looks up so many queries at once, and holds each one's anchor, answer and transformed point.
_QUERIES_AT_ONCE, _ROWS_OF_A_QUERY = 1 << 15, 3
# Initial values are drawn for so many rows at once, through about three float64 temporaries.
_INITIAL_ROWS, _COPIES_TO_INITIALISE = 8192, 6


class Memory(NamedTuple):
    """A need for memory, in bytes: what is certainly held at once, and the likely peak."""

    least: int
    expected: int


class WorkerMemory:
    """The memory that each of so many workers needs to train a model on a graph.

    Only the libraries and a worker's own parameters are certain. The space for remote rows takes memory only
    as far as rounds use it, and buffers depend on timing.
    """

    def __init__(self, graph: PreparedGraph, settings: Settings, workers: int) -> None:
        self._graph, self._settings, self._workers = graph, settings, workers
        model = build_model(settings)
        blocks, self._directions = stored_blocks(model, settings), model.directions
        row_bytes = {
            scope: sum(self._row_bytes(block) for block in blocks if block.scope == scope)
            for scope in ("entity", "relation", "global")
        }
        self._entity_bytes = row_bytes["entity"]
        self._replica_bytes = graph.relations * model.directions * row_bytes["relation"] + row_bytes["global"]
        self._point_bytes = max(
            block.manifold.width * block.dtype.itemsize for block in blocks if block.scope == "entity"
        )
        self._owned_rows = grid_of(graph).owned_rows(workers).tolist()

    def of(self, rank: int) -> Memory:
        """Return the memory of the worker with this rank."""
        rows = self._owned_rows[rank + 1] - self._owned_rows[rank]
        tables = rows * self._entity_bytes + self._replica_bytes
        training = self._triples() + self._exchange(rank) + self._checkpoint(tables) + self._evaluation(rows)
        peak = max(training, self._initialisation(rows))
        return Memory(_LEAST_LIBRARY_BYTES + tables, round(_LIBRARY_BYTES + tables + peak))

    def first_remote_rows(self, group: WorkerGroup, position: Position) -> int:
        """Return the bytes of the remote rows of this worker's next two rounds, which it holds together.

        They are counted in the rounds' real plans, so they are certain too, but take time to find.
        """
        start, stop = self._owned_rows[group.rank : group.rank + 2]
        rounds = islice(Planner(self._graph, self._settings, group).rounds(position), 2)
        touched = (IdSet.of(planned.plan, self._graph.entities).members() for planned in rounds)
        return self._entity_bytes * sum(int(((ids < start) | (ids >= stop)).sum()) for ids in touched)

    def _row_bytes(self, block: Block) -> int:
        """Return the size of one of a block's rows, with its optimizer state."""
        width = block.manifold.width
        state = state_width(OPTIMIZERS[self._settings.optimizer], width) if block.is_trained else 0
        return (width + state) * block.dtype.itemsize

    @property
    def _negatives_per_triple(self) -> float:
        settings = self._settings
        return settings.negatives / (settings.chunk_size if settings.sharing == "chunk" else 1)

    @property
    def _reachable_rows(self) -> float:
        """The entities that one round of a worker may touch, if the round is long enough."""
        return self._graph.entities / (self._workers if self._settings.partitioning == "stratified" else 1)

    @property
    def _round_triples(self) -> float:
        """The triples in a typical round of one worker."""
        settings, workers = self._settings, self._workers
        triples = min(settings.round_triples, self._graph.triples / (workers * (2 * workers - 1)))
        if self._reachable_rows <= settings.round_rows:
            return triples
        return min(triples, settings.round_rows / (2 * self._directions + self._negatives_per_triple))

    def _triples(self) -> float:
        """Return the bytes of the rounds' plans, and of the train split if it stays in memory."""
        triples = self._graph.triples
        resident = triples if triples <= RESIDENT_TRIPLES * (4 if self._workers == 1 else 1) else 0
        # The mixed sampler keeps a float32 for each negative, and for both ends of each triple.
        is_mixed = self._settings.sampler == "mixed"
        planned: float = self._directions * (TRIPLE.itemsize + 8 * is_mixed)
        planned += self._negatives_per_triple * (4 + 4 * is_mixed)
        return resident * TRIPLE.itemsize + _PLANS_AT_ONCE * self._round_triples * planned

    def _exchange(self, rank: int) -> float:
        """Return the bytes of remote rows, and of the copies that merging needs."""
        if self._workers == 1:
            return 0
        touched = min(self._reachable_rows, self._round_triples * (2 + self._negatives_per_triple))
        if self._settings.task == "hierarchy":  # Ancestors and negatives lie in any partition.
            touched = min(self._graph.entities, self._settings.round_rows)
        remote = touched * (1 - 1 / self._workers) * self._entity_bytes
        # The first worker merges everyone's relations.
        replicas = self._replica_bytes * (self._workers * _COPIES_TO_MERGE if rank == 0 else 1)
        return _COPIES_OF_REMOTE_ROWS * remote + replicas

    def _checkpoint(self, tables: int) -> float:
        return _COPIES_OF_A_FILE * min(tables, FILES_AT_ONCE.slots * FILE_BYTES)

    def _evaluation(self, rows: int) -> float:
        """Return the bytes of a batch of queries, and of the ids of a worker's `rows` candidates."""
        held_out = max(self._graph.manifest.rows(split) for split in ("valid", "test"))
        return min(2 * held_out, _QUERIES_AT_ONCE) * _ROWS_OF_A_QUERY * self._point_bytes + 8 * rows

    def _initialisation(self, rows: int) -> float:
        at_once = min(rows, (self._settings.threads or 1) * _INITIAL_ROWS)
        return _COPIES_TO_INITIALISE * at_once * self._point_bytes
