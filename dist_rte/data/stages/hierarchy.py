"""Prepare a hierarchy from a graph of its rows, which may be direct edges, a closure or anything between.

The rows are first prepared as any graph is, which gives them ids. They are then reduced to direct edges, and
those are prepared again by name. The result thus depends on the hierarchy alone, and not on how it was given.
"""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from dist_rte.data.attributes import ENTITY_LABEL
from dist_rte.data.edges import (
    EdgeReader,
    LeftOut,
    Outline,
    TooLargeError,
    are_implied,
    edge_array,
    reduced,
)
from dist_rte.data.forms.piece import SourceFile
from dist_rte.data.forms.relations import LABEL_RELATIONS
from dist_rte.data.forms.rows import ReadReport
from dist_rte.data.is_a import DOWN, IS_A, choose_relations, directions_of, listed_relations
from dist_rte.data.layout import MAX_DIRECT_EDGES, MAX_PAIRS
from dist_rte.data.manifest import GraphContents, HierarchySummary
from dist_rte.data.prepared import PreparedGraph, true_triples
from dist_rte.data.stages.build import build
from dist_rte.data.stages.entity_attributes import with_entity_attributes
from dist_rte.data.stages.holdout import SplitDraw, draw_held_out_edges
from dist_rte.data.stages.scan import write_copy
from dist_rte.data.stages.workspace import Workspace
from dist_rte.data.structure import train_pieces
from dist_rte.errors import InputError
from dist_rte.hierarchy import CycleError, Hierarchy
from dist_rte.settings.data import HierarchySettings, ReadingSettings
from dist_rte.storage.documents import digest_of
from dist_rte.triples import HEAD, RELATION_COLUMN, TAIL

logger = logging.getLogger(__name__)

_ROWS_AT_ONCE = 2**20
_SHOWN_OF_A_CYCLE = 12
_COUNTS_OF_READING = {"repeated_rows", "false_rows", "literals", "skipped_rows", "title_lines"}
_LITERAL = re.compile(r'(?P<quoted>".*")(@(?P<language>[\w-]+)|\^\^.*)?', re.DOTALL)  # as in N-Triples


def build_hierarchy(
    rows: PreparedGraph, report: ReadReport, choices: HierarchySettings, draw: SplitDraw, workspace: Workspace
) -> GraphContents:
    """Write the hierarchy that the graph `rows` holds to the workspace's folder, and return its contents.

    `report` is that of reading the rows. If they have valid and test splits of their own, those are kept.
    Otherwise `draw` says how many of the direct edges to hold out.
    """
    relations = choose_relations(rows, choices.is_a)
    if others := set(rows.relation_names).difference(relations, LABEL_RELATIONS):
        logger.info(
            'Taking %s for "is a". Left out, unless --is-a names them: %s',
            *(listed_relations(rows, sorted(names)) for names in (relations, others)),
        )
    parent_side = choices.parent_side or report.parent_side()
    reader, left_out = EdgeReader(rows, directions_of(rows.relation_names, relations, parent_side)), LeftOut()
    is_pooled = not rows.manifest.has_given_splits
    outline = Outline.of(rows.entities, reader.pieces(is_pooled, left_out))
    _check_outline(outline, reader, is_side_given=choices.parent_side is not None)
    whole = _reduced_or_refused(rows, reader.pieces(is_pooled))

    unfit_rows, share = 0, None
    if is_pooled:
        share = draw.share or 0.0
        train, held_out = draw_held_out_edges(whole, rows.entity_hashes, share, draw.seed)
    else:
        train, (held_out, unfit_rows) = whole, _given_held_out(whole, outline, reader)
    splits = {"train": edge_array(train), **held_out}
    copies = {split: list(_copies(rows, edges, split, workspace)) for split, edges in splits.items()}
    contents = build("the hierarchy", copies, ReadingSettings(), ReadReport(), workspace, draw)

    assert contents.summary is not None
    reading = rows.manifest.summary.model_dump(include=_COUNTS_OF_READING) if rows.manifest.summary else {}
    changes = {
        "fingerprint": digest_of([contents.fingerprint, "hierarchy"]),
        "summary": contents.summary.model_copy(update=reading | {"self_loops": left_out.self_pairs}),
        "split_seed": draw.seed if share else None,
        "holdout": share,
        "hierarchy": HierarchySummary(
            pairs=train.pairs,
            roots=outline.roots,
            depth=int(train.depths.max()),
            is_a=relations,
            parent_side=parent_side,
            implied_rows=outline.edges - len(whole.parents),
            blank_node_rows=left_out.blank_nodes,
            parentless_rows=report.parentless_rows,
            unfit_held_out_rows=unfit_rows,
        ),
    }
    return with_entity_attributes(contents.model_copy(update=changes), _labels(rows, outline), workspace)


def _check_outline(outline: Outline, reader: EdgeReader, is_side_given: bool) -> None:
    """Raise an InputError if there are no edges, or if they look reversed and the user has not said so."""
    if not outline.edges:
        raise InputError("the hierarchy is empty: no row of train links a named child to another entity")
    if outline.is_upside_down and not is_side_given:
        taken, other = ("head", "tail") if DOWN in reader.directions else ("tail", "head")
        root = reader.graph.entity_names(np.flatnonzero(outline.has_child & ~outline.has_parent)[:1])[0]
        raise InputError(
            f"the rows look reversed: with each row's {taken} as the parent, {outline.roots:,} entities such "
            f"as {root.as_py()!r:.80} are roots, and only {outline.leaves:,} of all have no child. "
            f"Give --parent-side {other}, or if the hierarchy is meant to be so, --parent-side {taken}"
        )


def _reduced_or_refused(rows: PreparedGraph, pieces: Iterable[np.ndarray]) -> Hierarchy:
    """Return the hierarchy of some edges of `rows`. Raise an InputError for a cycle, or past a limit."""
    try:
        return reduced(rows.entities, pieces, MAX_DIRECT_EDGES, MAX_PAIRS)
    except TooLargeError as limit:
        raise InputError(f"a hierarchy may have {limit}, and this graph has more: use --task links") from None
    except CycleError as cycle:
        length = len(cycle.entities)
        ids = np.array(cycle.entities[:_SHOWN_OF_A_CYCLE])
        names = [f"{name!r:.80}" for name in rows.entity_names(ids).to_pylist()]
        skipped = [f"({length - len(names):,} more)"] if length > len(names) else []
        raise InputError(
            f"a hierarchy can have no cycle, but each of these {length:,} entities lies under the next: "
            f"{' -> '.join([*names, *skipped, names[0]])}. Remove one of those rows"
        ) from None


def _given_held_out(
    train: Hierarchy, outline: Outline, reader: EdgeReader
) -> tuple[dict[str, np.ndarray], int]:
    """Return the edges of the data's own valid and test, and the number of those that are left out.

    An edge is left out if train implies it, or lacks one of its entities.
    """
    graph, held_out, unfit = reader.graph, {}, 0
    for split in ("valid", "test"):
        edges = reader.edges_of(true_triples(graph.held_out(split)))
        is_fit = outline.is_member[edges].all(axis=1) & ~are_implied(train, edges)
        held_out[split] = np.unique(edges[is_fit], axis=0)
        unfit += int(np.count_nonzero(~is_fit))
    _reduced_or_refused(graph, chain([edge_array(train)], held_out.values()))
    return held_out, unfit


def _copies(rows: PreparedGraph, edges: np.ndarray, split: str, workspace: Workspace) -> Iterator[SourceFile]:
    """Write edges between the entities of `rows` to scratch files of named triples, and yield those."""
    for first in range(0, len(edges), _ROWS_AT_ONCE):
        table = rows.by_name(np.insert(edges[first : first + _ROWS_AT_ONCE], RELATION_COLUMN, 0, axis=1))
        table = table.set_column(RELATION_COLUMN, "relation", pa.repeat(IS_A, len(table)))
        yield write_copy(table, workspace.spills / "edges" / f"{split}-{first}.parquet")


def _labels(rows: PreparedGraph, outline: Outline) -> Iterator[pa.Table]:
    """Yield tables of `name` and `label`, for the hierarchy's entities that the rows give a label."""
    is_label = np.array([name in LABEL_RELATIONS for name in rows.relation_names])
    if not is_label.any():
        return
    pieces = chain(train_pieces(rows), [rows.true_outside_train()])
    found = np.concatenate([triples[is_label[triples[:, RELATION_COLUMN]]] for triples in pieces])
    found = found[outline.is_member[found[:, HEAD.column]]]
    batches = found[:, HEAD.column] // _ROWS_AT_ONCE  # so that all labels of an entity are in one
    for batch in np.unique(batches):
        names, literals = (rows.entity_names(found[batches == batch, it.column]) for it in (HEAD, TAIL))
        best: dict[str, tuple[bool, str]] = {}
        for name, label in zip(names.to_pylist(), map(_parsed_label, literals.to_pylist()), strict=True):
            best[name] = min(label, best.get(name, label))
        yield pa.table({"name": list(best), ENTITY_LABEL: [text for _, text in best.values()]})


def _parsed_label(literal: str) -> tuple[bool, str]:
    """Return whether a literal is in another language than English, and its text."""
    try:
        if parts := _LITERAL.fullmatch(literal):
            return (parts["language"] or "en").partition("-")[0] != "en", json.loads(parts["quoted"])
    except ValueError:  # Only a table's own text can be in quotes and yet be no literal.
        pass
    return False, literal
