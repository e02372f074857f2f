"""The stages in order, from users' files to the tables of a prepared graph."""

import hashlib

import numpy as np
import pyarrow as pa

from dist_rte.data.forms.piece import SourceFile
from dist_rte.data.forms.rows import ReadReport
from dist_rte.data.layout import BucketLayout
from dist_rte.data.manifest import GraphContents, ImportSummary
from dist_rte.data.prepared import as_table, as_triples
from dist_rte.data.stages.deduplicate import deduplicate
from dist_rte.data.stages.holdout import SplitDraw, draw_held_out
from dist_rte.data.stages.name_variants import count_name_variants
from dist_rte.data.stages.numbering import number_entities
from dist_rte.data.stages.relation_counts import count_ends
from dist_rte.data.stages.scan import Scanned, scan
from dist_rte.data.stages.store_train import store_train
from dist_rte.data.stages.translate import translate
from dist_rte.data.stages.workspace import Workspace
from dist_rte.data.tables import StoredFile, read_table
from dist_rte.errors import InputError
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location
from dist_rte.storage.documents import digest_of


def build(
    source: object,
    splits: dict[str, list[SourceFile]],
    reading: ReadingSettings,
    report: ReadReport,
    workspace: Workspace,
    draw: SplitDraw,
) -> GraphContents:
    """`report` has what was left out before, if the files are a copy of the `source`."""
    scanned = scan(splits, reading, workspace)
    report.add(scanned.report)
    report.warn()
    rows = sum(chunk.rows for chunk in scanned.chunks if chunk.split == "train")
    if not rows:
        raise InputError(f"{source} has no triples to train on: {_why_empty(scanned, report)}")
    relation_names = sorted(scanned.relations)
    numbered = number_entities(scanned, workspace)
    layout = BucketLayout.for_graph(sum(file.rows for file in numbered.files), len(relation_names), rows)
    translated = translate(scanned.chunks, numbered, relation_names, layout, workspace)
    ranges = deduplicate(translated, layout, workspace)
    held_out, drawn = translated.held_out, np.empty((0, 3), np.int32)
    if is_drawn := len(splits) == 1:
        by_split = draw_held_out(translated.train_chunks, ranges, draw, workspace)
        held_out = {split: workspace.store(split, as_table(by_split[split])) for split in held_out}
        drawn = np.concatenate(list(by_split.values()))
    train = store_train(
        ranges, drawn, [*translated.held_out["valid"], *translated.held_out["test"]], workspace
    )
    variants = count_name_variants(numbered.files, relation_names, workspace)
    (heads, tails), entities_in_train = count_ends(train.pair_spills, train.pair_sizes, layout, workspace)
    workspace.spills.remove()

    relations = {"name": relation_names, "triples": train.relation_sizes, "heads": heads, "tails": tails}
    tables = {
        "entities": numbered.files,
        "relations": workspace.store("relations", pa.table(relations)),
        "buckets": workspace.store("buckets", pa.table({"triples": train.bucket_sizes})),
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
    summary = ImportSummary(
        repeated_rows=rows - int(train.bucket_sizes.sum()) - len(drawn),
        self_loops=train.self_loops,
        held_out_in_train=train.leaks,
        held_out_mirrored=train.mirrors,
        entities_not_in_train=layout.entities - entities_in_train,
        relations_not_in_train=int(np.sum(train.relation_sizes == 0)),
        false_rows=scanned.false_rows,
        literals=report.literals,
        skipped_rows=report.bad_rows,
        title_lines=report.title_lines,
        name_variants=variants.names,
        name_variants_example=variants.example,
    )
    return GraphContents(
        fingerprint=digest_of(content),
        entities=layout.entities,
        relations=layout.relations,
        partition_size=layout.partition_size,
        tables=tables,
        triple_attributes={"label": "bool"},
        summary=summary,
        split_seed=draw.seed if is_drawn else None,
    )


def _why_empty(scanned: Scanned, report: ReadReport) -> str:
    causes = {
        "every row is labelled false": scanned.false_rows,
        "every tail is a literal, and --keep-literals makes entities of them": report.literals,
        f"every row is bad, as in {report.first_bad_row}": report.bad_rows,
    }
    return next((cause for cause, rows in causes.items() if rows), "the graph is empty")


def _held_out_digests(folder: Location, files: list[StoredFile]) -> list[str]:
    triples, labels = hashlib.sha256(), hashlib.sha256()
    for file in files:
        table = read_table(folder, file)
        triples.update(as_triples(table).data)
        if "label" in table.column_names:
            labels.update(table["label"].to_numpy())
    return [triples.hexdigest(), labels.hexdigest()]
