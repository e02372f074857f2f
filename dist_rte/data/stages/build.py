"""Run the stages of `prepare` in order, from the user's files to the tables of a prepared graph."""

import hashlib

import numpy as np
import pyarrow as pa

from dist_rte.data.attributes import LABEL, TRIPLE_ATTRIBUTES
from dist_rte.data.forms.piece import SourceFile
from dist_rte.data.forms.rows import ReadReport
from dist_rte.data.layout import BucketLayout
from dist_rte.data.manifest import GraphContents, ImportSummary, StoredFile
from dist_rte.data.prepared import as_triples, attributes_of
from dist_rte.data.stages.deduplicate import deduplicate
from dist_rte.data.stages.holdout import SplitDraw, draw_held_out
from dist_rte.data.stages.numbering import count_name_variants, number_entities
from dist_rte.data.stages.scan import ScannedInput, scan
from dist_rte.data.stages.store_train import count_heads_and_tails, store_train
from dist_rte.data.stages.translate import translate
from dist_rte.data.stages.workspace import Workspace
from dist_rte.data.tables import read_table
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
    """Write the graph in the files of `splits` to the workspace's folder, and return its contents.

    If there is only a train split, valid and test are drawn as `draw` says. `source` names the data in
    messages. If the files are a copy of it, `report` has the counts of what copying left out.
    """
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
    if is_drawn := len(splits) == 1 and draw.share != 0:
        by_split = draw_held_out(translated.train_chunks, ranges, draw, workspace)
        held_out = {split: workspace.store(split, by_split[split]) for split in held_out}
        drawn = np.concatenate([as_triples(table) for table in by_split.values()])
    train = store_train(
        ranges, drawn, [*translated.held_out["valid"], *translated.held_out["test"]], workspace
    )
    variants = count_name_variants(numbered.files, relation_names, workspace)
    (heads, tails), entities_in_train = count_heads_and_tails(
        train.pair_spills, train.pair_sizes, layout, workspace
    )
    workspace.spills.remove()

    relations = {"name": relation_names, "triples": train.relation_sizes, "heads": heads, "tails": tails}
    tables = {
        "entities": numbered.files,
        "relations": workspace.store("relations", pa.table(relations)),
        "buckets": workspace.store("buckets", pa.table({"triples": train.bucket_sizes})),
        "train": train.files,
        **held_out,
    }
    content: dict[str, object] = {
        "entities": numbered.digest,
        "relations": relation_names,
        "buckets": train.bucket_sizes.tolist(),
        "train": train.digest,
        **{split: _held_out_digests(workspace.folder, files) for split, files in held_out.items()},
    }
    names = {name for chunk in scanned.chunks for name in chunk.attributes}
    types = {name: str(TRIPLE_ATTRIBUTES[name].type) for name in sorted(names)}
    if translated.train_attributes:
        content["train_attributes"] = {name: types[name] for name in translated.train_attributes}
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
        triple_attributes=types,
        summary=summary,
        split_seed=draw.seed if is_drawn else None,
        holdout=draw.share if len(splits) == 1 else None,
    )


def _why_empty(scanned: ScannedInput, report: ReadReport) -> str:
    """Return the reason why the input has no train rows, for an error message."""
    causes = {
        "every row is labelled false": scanned.false_rows,
        "every tail is a literal, and --keep-literals makes entities of them": report.literals,
        f"every row is bad, as in {report.first_bad_row}": report.bad_rows,
    }
    return next((cause for cause, rows in causes.items() if rows), "the graph is empty")


def _held_out_digests(folder: Location, files: list[StoredFile]) -> list[str]:
    """Return the SHA-256 of a held-out split's triples, of its labels, and of each further attribute."""
    # Stored fingerprints have a digest of the labels even where there are none.
    triples, attributes = hashlib.sha256(), {LABEL: hashlib.sha256()}
    for file in files:
        table = read_table(folder, file)
        triples.update(as_triples(table).data)
        for name, values in attributes_of(table).items():
            attributes.setdefault(name, hashlib.sha256(name.encode())).update(values.data)
    return [digest.hexdigest() for digest in (triples, *attributes.values())]
