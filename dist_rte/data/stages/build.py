"""The stages in order, from users' files to the tables of a prepared graph."""

import hashlib
import logging

import numpy as np
import pyarrow as pa

from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.data.layout import Layout
from dist_rte.data.manifest import Contents, digest_of
from dist_rte.data.prepared import as_triples
from dist_rte.data.sources import SourceFile
from dist_rte.data.stages.deduplicate import deduplicate
from dist_rte.data.stages.holdout import draw_held_out
from dist_rte.data.stages.numbering import number_entities
from dist_rte.data.stages.relation_counts import count_ends
from dist_rte.data.stages.scan import scan
from dist_rte.data.stages.store_train import store_train
from dist_rte.data.stages.translate import translate
from dist_rte.data.stages.workspace import Workspace
from dist_rte.data.tables import StoredFile, read_table, write_table
from dist_rte.errors import InputError
from dist_rte.storage import Location

logger = logging.getLogger(__name__)


def build(source: Location, splits: dict[str, list[SourceFile]], workspace: Workspace, seed: int) -> Contents:
    scanned = scan(splits, workspace)
    rows = sum(chunk.rows for chunk in scanned.chunks if chunk.split == "train")
    if not rows:
        cause = "every row is labelled false" if scanned.false_rows else "the graph is empty"
        raise InputError(f"{source} has no triples to train on: {cause}")
    relation_names = sorted(scanned.relations)
    numbered = number_entities(scanned, workspace)
    layout = Layout.for_graph(sum(file.rows for file in numbered.files), len(relation_names), rows)
    translated = translate(scanned.chunks, numbered, relation_names, layout, workspace)
    ranges = deduplicate(translated, layout, workspace)
    held_out, held_out_rows = translated.held_out, [np.empty(0, np.int64)] * len(ranges)
    if len(splits) == 1:
        drawn = draw_held_out(ranges, seed, workspace)
        held_out_rows = drawn.rows
        held_out = {
            split: _store(workspace, split, dict(zip(NAME_COLUMNS, triples.T, strict=True)))
            for split, triples in drawn.splits.items()
        }
    train = store_train(ranges, held_out_rows, workspace)
    heads, tails = count_ends(train.pair_spills, train.pair_sizes, layout, workspace)
    workspace.spills.remove()

    relations = {"name": relation_names, "triples": train.relation_sizes, "heads": heads, "tails": tails}
    tables = {
        "entities": numbered.files,
        "relations": _store(workspace, "relations", relations),
        "buckets": _store(workspace, "buckets", {"triples": train.bucket_sizes}),
        "train": train.files,
        **held_out,
    }
    content = {
        "entities": numbered.digest,
        "relations": relation_names,
        "buckets": train.bucket_sizes.tolist(),
        "train": train.digest,
        **{split: _held_out_digests(workspace.folder, files) for split, files in held_out.items()},
    }
    _log_dropped(rows - int(train.bucket_sizes.sum()) - sum(map(len, held_out_rows)), scanned.false_rows)
    return Contents(
        fingerprint=digest_of(content),
        entities=layout.entities,
        relations=layout.relations,
        partition_size=layout.partition_size,
        tables=tables,
    )


def _store(workspace: Workspace, name: str, columns: dict[str, object]) -> list[StoredFile]:
    table = pa.table(columns)
    return [write_table(workspace.folder / f"{name}-00000.parquet", table)] if len(table) else []


def _held_out_digests(folder: Location, files: list[StoredFile]) -> list[str]:
    triples, labels = hashlib.sha256(), hashlib.sha256()
    for file in files:
        table = read_table(folder, file)
        triples.update(as_triples(table).data)
        if "label" in table.column_names:
            labels.update(table["label"].to_numpy())
    return [triples.hexdigest(), labels.hexdigest()]


def _log_dropped(repeats: int, false_rows: int) -> None:
    if repeats:
        logger.info("Left out %s repeated train rows", f"{repeats:,}")
    if false_rows:
        logger.info("Left out %s train rows that are labelled false", f"{false_rows:,}")
