"""Keep the triples that a run's ancestors trained on out of its validation and test splits.

A run started with `--init-from` has seen whatever the old run trained on, and whatever that run's own
ancestors did. Those runs may be deleted, so each grown run's graph records them in two further tables:

- `inherited`: the keys (see `triple_keys`) of the triples that an ancestor trained on and train lacks.
- `withheld`: the true rows of valid and test that an ancestor trained on. They are no longer evaluated.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from dist_rte.data.attributes import LABEL, attributes_among, values_of
from dist_rte.data.manifest import GraphContents, StoredFile
from dist_rte.data.prepared import PreparedGraph, as_table, as_triples
from dist_rte.data.stages.workspace import (
    HASH_SLOTS,
    SpillColumn,
    Workspace,
    borders_of_hashes,
    read_spills,
    sorted_distinct,
    write_spill,
)
from dist_rte.data.tables import write_table
from dist_rte.data.triple_keys import are_among, digest_of_keys, keys_of, train_keys
from dist_rte.storage import Location
from dist_rte.storage.documents import digest_of

_BYTES_PER_KEY = 40


@dataclass(frozen=True)
class Ancestor:
    """The run that `--init-from` names: its graph, and whether it too started from an earlier run."""

    graph: PreparedGraph
    was_grown: bool

    def trained_on(self, keys: np.ndarray, *, is_drawn: bool) -> np.ndarray:
        """Return whether this run or an earlier one trained on each triple, given as a hash of its names.

        For a drawn split, any triple between the same two entities counts, as it does in the draw.
        """
        seen = chain(train_keys(self.graph), self.keys_outside_train(is_drawn))
        return are_among(keys, seen, by_pair=is_drawn)

    def keys_outside_train(self, is_drawn: bool) -> Iterator[np.ndarray]:
        """Yield the name hashes of the triples that earlier runs trained on and this run did not."""
        yield from self.graph.inherited_keys()
        if is_drawn and self.was_grown and self.graph.manifest.grown_from is None:
            # The run has no record of its ancestors, and they may have trained on all that it held out.
            yield keys_of(self.graph, self.graph.true_outside_train())


def with_lineage(graph: PreparedGraph, ancestor: Ancestor, workspace: Workspace) -> GraphContents:
    """Return the contents of `graph` without the held-out triples that `ancestor` has seen.

    `graph` is not committed yet. New files are written beside its own, in the workspace's folder.
    """
    contents, is_drawn = graph.manifest, graph.manifest.split_seed is not None
    tables, kept_rows = dict(contents.tables), {}
    splits = {"valid": graph.held_out_table("valid"), "test": graph.held_out_table("test")}
    held_out = np.concatenate([as_triples(table) for table in splits.values()])
    is_seen = ancestor.trained_on(keys_of(graph, held_out), is_drawn=is_drawn)
    withheld = [graph.held_out_table("withheld")]
    for (name, table), seen in zip(splits.items(), np.split(is_seen, [len(splits["valid"])]), strict=True):
        seen = seen & values_of(table, [LABEL])[LABEL]
        if seen.any():
            withheld.append(table.filter(seen))
            kept_rows[name] = np.flatnonzero(~seen).tolist()
            tables[name] = workspace.store(name, table.filter(~seen), replacing=tables[name])
    rows = pa.concat_tables(withheld, promote_options="default")
    # Withheld rows are all true, so they have the columns that train would keep.
    rows = as_table(as_triples(rows), values_of(rows, attributes_among(rows.column_names, "train")))
    tables["withheld"] = workspace.store("withheld", rows, replacing=tables.get("withheld", []))
    tables["inherited"], inherited_digest = _store_inherited(graph, ancestor, is_drawn, workspace)
    changes = {"tables": tables, "grown_from": ancestor.graph.fingerprint}
    if kept_rows or tables["inherited"]:
        changes |= {
            "fingerprint": digest_of([contents.fingerprint, kept_rows, inherited_digest]),
            "source_fingerprint": contents.source_fingerprint or contents.fingerprint,
        }
    return contents.model_copy(update=changes)


def _store_inherited(
    graph: PreparedGraph, ancestor: Ancestor, is_drawn: bool, workspace: Workspace
) -> tuple[list[StoredFile], int]:
    """Write the keys that were trained on before and that train lacks. Return the files and their digest.

    Neither set need fit in memory: both are spilled by the high bits of their keys, and then subtracted
    one range of those bits at a time.
    """
    seen = _spill_train(ancestor.graph, "seen", workspace)
    earlier = chain(ancestor.keys_outside_train(is_drawn), graph.inherited_keys())
    seen.add(_spill(earlier, workspace.spills / "earlier"))
    own = _spill_train(graph, "own", workspace)
    for file in graph.manifest.tables.get("inherited", []):
        (workspace.folder / file.name).remove()
    tasks = [
        (seen.files, own.files, slots, workspace.folder / f"inherited-{at:05}.parquet")
        for at, slots in enumerate(workspace.divide((seen.sizes + own.sizes) * _BYTES_PER_KEY))
    ]
    results = list(workspace.map(_subtract, tasks))
    workspace.spills.remove()
    return [file for file, _ in results if file], sum(digest for _, digest in results) % 2**64


@dataclass
class _SpilledKeys:
    """Scratch files of uint64 triple hashes, each sorted so that a range of hash slots can be read."""

    files: list[Location]
    sizes: np.ndarray  # the number of keys in each slot

    @classmethod
    def none(cls) -> "_SpilledKeys":
        return cls([], np.zeros(HASH_SLOTS, np.int64))

    def add(self, other: "_SpilledKeys") -> None:
        self.files += other.files
        self.sizes = self.sizes + other.sizes


def _spill_train(graph: PreparedGraph, name: str, workspace: Workspace) -> _SpilledKeys:
    shares, spilled = workspace.tasks_at_once, _SpilledKeys.none()
    tasks = [(graph, share, shares, workspace.spills / f"{name}-{share}") for share in range(shares)]
    for result in workspace.map(_spill_share, tasks):
        spilled.add(result)
    return spilled


def _spill_share(task: tuple[PreparedGraph, int, int, Location]) -> _SpilledKeys:
    graph, share, shares, folder = task
    return _spill(train_keys(graph, share, shares), folder)


def _spill(pieces: Iterable[np.ndarray], folder: Location) -> _SpilledKeys:
    spilled = _SpilledKeys.none()
    for number, piece in enumerate(pieces):
        keys, file = np.sort(piece), folder / str(number)
        borders = borders_of_hashes(keys)
        write_spill(file, SpillColumn(keys, borders))
        spilled.add(_SpilledKeys([file], np.diff(borders)))
    return spilled


def _subtract(task: tuple[list[Location], list[Location], range, Location]) -> tuple[StoredFile | None, int]:
    """Store the seen keys of one range of slots that train lacks. Return the file, if any, and a digest."""
    seen_files, own_files, slots, target = task
    seen, own = (
        sorted_distinct(np.concatenate([keys.values for (keys,) in read_spills(files, slots, np.uint64)]))
        for files in (seen_files, own_files)
    )
    keys = np.setdiff1d(seen, own, assume_unique=True)
    return write_table(target, pa.table({"key": keys})) if len(keys) else None, digest_of_keys([keys])
