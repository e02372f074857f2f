"""Turn users' files into a prepared graph, and commit it whole or not at all."""

import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pyarrow as pa

from dist_rte.data.forms.rows import ReadReport
from dist_rte.data.generate import write_family
from dist_rte.data.given import Gathered, Source
from dist_rte.data.is_a import named_relations
from dist_rte.data.lineage import Ancestor, with_lineage
from dist_rte.data.manifest import (
    GRAPH_FOLDER,
    MANIFEST_NAME,
    GraphContents,
    GraphManifest,
    StoredFile,
    read_manifest,
)
from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.reading import CHECKED_COPY
from dist_rte.data.sources import find_files
from dist_rte.data.stages.build import build
from dist_rte.data.stages.entity_attributes import with_entity_attributes
from dist_rte.data.stages.hierarchy import build_hierarchy
from dist_rte.data.stages.holdout import SplitDraw
from dist_rte.data.stages.scan import gather
from dist_rte.data.stages.workspace import Workspace
from dist_rte.data.tables import read_file
from dist_rte.data.triple_keys import digest_of_attributes, digest_of_triples
from dist_rte.errors import DamagedError, DistRteError, InputError, SupersededError
from dist_rte.executor import Executor
from dist_rte.settings import Settings
from dist_rte.settings.data import HierarchyReading, HierarchySettings, ReadingSettings
from dist_rte.storage import Location
from dist_rte.storage.documents import digest_of

DEFAULT_MEMORY_MB = Settings.model_fields["prepare_memory_mb"].default

# Writes a graph to a workspace, and adds what reading its input found to the report.
_Writer = Callable[[Workspace, ReadReport], GraphContents]


def check_source(source: Source, reading: ReadingSettings | None = None) -> None:
    """Raise an InputError unless `source` is data in memory, a prepared graph, or files that can be read."""
    if isinstance(source, Location) and not PreparedGraph.exists_at(source):
        find_files(source, reading, logs_choice=False)


def task_of(source: Source | None) -> dict[str, str]:
    """Return the setting `task` if `source` is a prepared hierarchy, which suits no other task."""
    prepared = read_manifest(source) if isinstance(source, Location) else None
    return {"task": "hierarchy"} if prepared and prepared.hierarchy else {}


def check_choices(source: Source | None, task: str, asked: Settings) -> None:
    """Raise an InputError if the task does not suit `source`, or if preparing it would ignore a choice."""
    if task != "hierarchy" and (choices := asked.hierarchy_choices()):
        raise InputError(f"{min(choices)} is for a hierarchy: give --task hierarchy, or leave it out")
    prepared = read_manifest(source) if isinstance(source, Location) else None
    if prepared and prepared.hierarchy and task != "hierarchy":
        raise InputError(
            f"{source} was prepared as a hierarchy, and has only its direct edges: "
            f"give --task hierarchy, or for the task {task} the data that it was made from"
        )
    if asked.holdout is not None and _has_given_splits(source, prepared, asked):
        raise InputError(
            f"holdout is for data without splits, and {source} has its own: leave holdout out, "
            "or give the rows as one file"
        )
    is_copied = prepared and (prepared.hierarchy or task != "hierarchy")
    if prepared and is_copied and (differing := _differing_choices(asked, prepared)):
        raise InputError(
            f"{source} was prepared with another {differing[0]}: leave that out, "
            "or give the data that it was made from, and a new --out"
        )


def _has_given_splits(
    source: Source | None, prepared: GraphManifest | None, reading: ReadingSettings
) -> bool:
    """Return whether the data has valid or test of its own. `prepared` is its manifest, if it has one."""
    if prepared or source is None:
        return prepared is not None and prepared.has_given_splits
    splits = source.splits if isinstance(source, Gathered) else find_files(source, reading, logs_choice=False)
    return len(splits) > 1


def _differing_choices(asked: Settings, prepared: GraphManifest) -> list[str]:
    """Return the names of the settings that were given, and that the graph was not prepared with."""
    agrees = {"holdout": asked.holdout in (None, prepared.holdout)}
    if hierarchy := prepared.hierarchy:
        found = list(named_relations(asked.is_a, hierarchy.is_a).values()) if asked.is_a else [hierarchy.is_a]
        agrees["is_a"] = all(found) and set().union(*found) == set(hierarchy.is_a)
        agrees["parent_side"] = asked.parent_side in (None, hierarchy.parent_side)
    return [name for name in agrees if not agrees[name]]


def prepare(
    source: Source | None,
    out: Location,
    executor: Executor,
    *,
    reading: ReadingSettings | None = None,
    hierarchy: HierarchySettings | None = None,
    split_seed: int = 0,
    holdout: float | None = None,
    memory_mb: int = DEFAULT_MEMORY_MB,
    entity_tables: Iterable[pa.Table] | None = None,
    ancestor: Ancestor | None = None,
    expected_fingerprint: str | None = None,
) -> PreparedGraph:
    """Prepare `source` in `out`, unless `out` already holds the result for this same input.

    Args:
        source: The data. None stands for the generated family graph.
        hierarchy: If given, the result is a hierarchy, which is taken from the rows as this says.
        split_seed: Seeds valid and test, if the data has neither.
        holdout: The share that is then drawn for each. By default, the task's own rule decides.
        memory_mb: Roughly how much memory each machine uses for the work.
        entity_tables: Batches of a table with the column `name` and attributes of those entities.
        ancestor: The run that training will start from. Nothing that it has seen is held out.
        expected_fingerprint: That of the graph which a run or a study already depends on. Other data is
            refused, and `out` is left as it was.
    """
    reading, draw = reading or ReadingSettings(), SplitDraw(split_seed, ancestor, holdout)
    signature, write = (
        _plan_hierarchy(source, reading, hierarchy, draw) if hierarchy else _plan(source, reading, draw)
    )
    if entity_tables is not None:
        signature = _unique_signature()
    old = _replaceable_graph(out)
    intact = PreparedGraph(out, old) if old and _is_complete(out, old) else None
    if intact and _is_up_to_date(intact.manifest, signature, ancestor, expected_fingerprint):
        return intact
    earlier = list(filter(GRAPH_FOLDER.fullmatch, out.children()))
    # The folder is this attempt's alone, and nobody reads it until the manifest points at it.
    workspace = Workspace(out / f"graph-{secrets.token_hex(8)}", executor, memory_mb)

    def described(contents: GraphContents) -> PreparedGraph:
        return _graph_in(out, workspace.folder.name, contents, signature)

    try:
        new = described(write(workspace, ReadReport()))
        if entity_tables is not None:
            new = described(with_entity_attributes(new.manifest, entity_tables, workspace))
        if ancestor:
            new = described(with_lineage(new, ancestor, workspace))
        manifest = _manifest_to_commit(new, intact, expected_fingerprint, old)
        if not _is_complete(out, manifest):
            raise FileNotFoundError
    except BaseException as error:
        with suppress(DistRteError):
            workspace.folder.remove()
        if isinstance(error, FileNotFoundError) or (
            isinstance(error, DamagedError) and _replaceable_graph(out) != old
        ):
            raise SupersededError(f"files vanished from {out}: another job may be preparing it") from None
        raise
    manifest.write(out / MANIFEST_NAME)
    # Another job may have committed since, and its files must stay too.
    in_use = {manifest.folder, PreparedGraph.open(out).manifest.folder}
    for name in {*earlier, workspace.folder.name} - in_use:
        (out / name).remove()
    return PreparedGraph(out, manifest)


def _graph_in(location: Location, folder: str, contents: GraphContents, signature: str) -> PreparedGraph:
    """Return a graph that is not committed, and whose files are in a subfolder of `location`."""
    fields = dict(contents) | {"folder": folder, "input_signature": signature}
    return PreparedGraph(location, GraphManifest.model_validate(fields))


def _plan(source: Source | None, reading: ReadingSettings, draw: SplitDraw) -> tuple[str, _Writer]:
    """Return a signature that changes whenever the input does, and a function that writes its graph."""
    share = {} if draw.share is None else {"holdout": draw.share}
    if source is None:
        signature = digest_of({"generated": "family", "split_seed": draw.seed, **share})
        return signature, partial(_build_family, draw)
    if isinstance(source, Gathered):
        return _unique_signature(), partial(_build_gathered, source, reading, draw)
    if prepared := read_manifest(source):
        return prepared.fingerprint, lambda workspace, _: _copy(source / prepared.folder, prepared, workspace)
    splits = find_files(source, reading)
    listing = {
        split: [
            (str(it.location), it.size, it.version)
            for file in files
            for it in (file, *file.name_lists.values())
        ]
        for split, files in splits.items()
    }
    split_seed = draw.seed if len(splits) == 1 else None
    signature = digest_of({"files": listing, "split_seed": split_seed, **share, **reading.reading_choices()})
    return signature, lambda workspace, report: build(source, splits, reading, report, workspace, draw)


def _plan_hierarchy(
    source: Source | None, reading: ReadingSettings, choices: HierarchySettings, draw: SplitDraw
) -> tuple[str, _Writer]:
    """Return a signature of the input and the choices, and a function that writes the input's hierarchy."""
    if source is None:
        raise InputError("the task hierarchy needs data: give --data, with rows of child and parent")
    reading = HierarchyReading.parse(reading.reading_choices())
    rows_signature, write_rows = _plan(source, reading, SplitDraw(share=0))
    if task_of(source):
        return rows_signature, write_rows

    def write(workspace: Workspace, report: ReadReport) -> GraphContents:
        name, scratch = workspace.folder.name, workspace.folder / "rows"
        if isinstance(source, Location) and PreparedGraph.exists_at(source):
            rows = PreparedGraph.open(source)
        else:
            contents = write_rows(replace(workspace, folder=scratch / name), report)
            rows = _graph_in(scratch, name, contents, rows_signature)
        contents = build_hierarchy(rows, report, choices, draw, workspace)
        scratch.remove()
        return contents

    drawn = [draw.share, draw.seed] if draw.share else None
    return digest_of({"rows": rows_signature, "drawn": drawn, **choices.hierarchy_choices()}), write


def _unique_signature() -> str:
    """Return an input signature that matches no other, for data in memory, which may always have changed."""
    return secrets.token_hex(32)


def _build_family(draw: SplitDraw, workspace: Workspace, report: ReadReport) -> GraphContents:
    source = workspace.spills / "family"
    write_family(source, seed=0)
    parts = [replace(file, form=CHECKED_COPY) for file in find_files(source, logs_choice=False)["train"]]
    return build(source, {"train": parts}, ReadingSettings(), report, workspace, draw)


def _build_gathered(
    source: Gathered, reading: ReadingSettings, draw: SplitDraw, workspace: Workspace, report: ReadReport
) -> GraphContents:
    return build(
        source, gather(source, reading, report, workspace), ReadingSettings(), report, workspace, draw
    )


def _copy(origin: Location, manifest: GraphManifest, workspace: Workspace) -> GraphContents:
    """Copy the files of a prepared graph from the folder `origin` to the workspace, verifying each."""
    list(workspace.map(partial(_copy_file, origin, workspace.folder), list(manifest.files())))
    return manifest


def _copy_file(origin: Location, target: Location, file: StoredFile) -> None:
    (target / file.name).write(read_file(origin, file))


def _is_up_to_date(
    old: GraphManifest, signature: str, ancestor: Ancestor | None, expected: str | None
) -> bool:
    """Return whether the stored graph `old` is what preparing the input with this signature would give.

    `expected` is the fingerprint that a run depends on, if any. The signature of an input that is itself a
    prepared graph is its fingerprint.
    """
    if expected:
        return old.fingerprint == expected and signature in (old.input_signature, old.fingerprint)
    if ancestor:
        return old.grown_from == ancestor.graph.fingerprint and signature == old.input_signature
    return signature == old.fingerprint or (signature == old.input_signature and not old.grown_from)


def _manifest_to_commit(
    new: PreparedGraph, intact: PreparedGraph | None, expected: str | None, old: GraphManifest | None
) -> GraphManifest:
    """Return the manifest of the `new` graph, or of the `intact` stored one if that holds the same data.

    Raise an InputError if a run depends on the fingerprint `expected`, and the new data is different.
    """
    is_expected = expected in (None, new.fingerprint)
    if intact and is_expected and intact.fingerprint == new.fingerprint:
        # Keep the files that a running job may be reading.
        grown_from = new.manifest.grown_from or (intact.manifest.grown_from if expected else None)
        files = {"folder": intact.manifest.folder, "tables": intact.manifest.tables, "grown_from": grown_from}
        return new.manifest.model_copy(update=files)
    if is_expected:
        return new.manifest
    if intact and intact.fingerprint == expected and _have_the_same_source(new, intact):
        return intact.manifest.model_copy(update={"input_signature": new.manifest.input_signature})
    raise InputError(_difference(new.manifest, old if old and old.fingerprint == expected else None))


def _have_the_same_source(new: PreparedGraph, stored: PreparedGraph) -> bool:
    """Return whether both graphs have the same triples and attributes, even if their splits differ.

    Splits may differ because of the runs that one started from, or the release that drew them.
    """
    one, other = (graph.manifest.source_fingerprint or graph.fingerprint for graph in (new, stored))
    if new.manifest.entity_attributes_digest != stored.manifest.entity_attributes_digest:
        return False
    is_drawn = new.manifest.split_seed is not None
    return one == other or (
        is_drawn
        and all(digest(new) == digest(stored) for digest in (digest_of_triples, digest_of_attributes))
    )


def _difference(new: GraphContents, old: GraphContents | None) -> str:
    """Return the message for data that differs from a run's own, with the counts that have changed."""
    counts = new.counts()
    if old:
        before = old.counts()
        changes = [
            f"{counts[it]:,} {it} instead of {before[it]:,}" for it in counts if counts[it] != before[it]
        ]
        difference = ", ".join(changes) or "the same counts, but other names, triples, splits or attributes"
    else:
        difference = ", ".join(f"{count:,} {what}" for what, count in counts.items())
    return f"the data differs from what was trained on: it has {difference}"


def _replaceable_graph(out: Location) -> GraphManifest | None:
    """Return the manifest of the prepared graph in `out`, or None if it has none yet.

    Raise an InputError if `out` holds anything but a prepared graph or the remains of an attempt at one.
    """
    manifest = read_manifest(out)
    if manifest is None and out.exists():
        others = [name for name in out.children() if not (GRAPH_FOLDER.fullmatch(name) or name[0] == ".")]
        if others or out.details()["type"] != "directory":
            raise InputError(f"{out} holds something other than a prepared graph: choose a new folder")
    return manifest


def _is_complete(out: Location, manifest: GraphManifest) -> bool:
    """Return whether every file that the manifest lists is in `out`, with the listed size."""
    sizes = {name: details["size"] for name, details in (out / manifest.folder).entries().items()}
    return all(sizes.get(file.name) == file.bytes for file in manifest.files())
