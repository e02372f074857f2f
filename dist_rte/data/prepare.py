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
from dist_rte.data.lineage import Ancestor, with_lineage
from dist_rte.data.manifest import GRAPH_FOLDER, MANIFEST_NAME, GraphContents, GraphManifest, read_manifest
from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.reading import CHECKED_COPY
from dist_rte.data.sources import find_files
from dist_rte.data.stages.build import build
from dist_rte.data.stages.entity_attributes import with_entity_attributes
from dist_rte.data.stages.holdout import SplitDraw
from dist_rte.data.stages.scan import gather
from dist_rte.data.stages.workspace import Workspace
from dist_rte.data.tables import read_file
from dist_rte.data.triple_keys import digest_of_attributes, digest_of_triples
from dist_rte.errors import DamagedError, DistRteError, InputError, SupersededError
from dist_rte.executor import Executor
from dist_rte.settings import Settings
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location
from dist_rte.storage.documents import digest_of

DEFAULT_MEMORY_MB = Settings.model_fields["prepare_memory_mb"].default


def check_source(source: Source, reading: ReadingSettings | None = None) -> None:
    """Raise an InputError unless `source` is data in memory, a prepared graph, or files that can be read."""
    if isinstance(source, Location) and not PreparedGraph.exists_at(source):
        find_files(source, reading, logs_choice=False)


def prepare(
    source: Source | None,
    out: Location,
    executor: Executor,
    *,
    reading: ReadingSettings | None = None,
    split_seed: int = 0,
    memory_mb: int = DEFAULT_MEMORY_MB,
    entity_tables: Iterable[pa.Table] | None = None,
    ancestor: Ancestor | None = None,
    expected_fingerprint: str | None = None,
) -> PreparedGraph:
    """Prepare `source` in `out`, unless `out` already holds the result for this same input.

    Args:
        source: The data. None stands for the generated family graph.
        split_seed: Seeds valid and test, if the data has neither.
        memory_mb: Roughly how much memory each machine uses for the work.
        entity_tables: Batches of a table with the column `name` and attributes of those entities.
        ancestor: The run that training will start from. Nothing that it has seen is held out.
        expected_fingerprint: That of the graph which a run or a study already depends on. Other data is
            refused, and `out` is left as it was.
    """
    signature, write = _plan(source, reading or ReadingSettings(), SplitDraw(split_seed, ancestor))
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
        fields = dict(contents) | {"folder": workspace.folder.name, "input_signature": signature}
        return PreparedGraph(out, GraphManifest.model_validate(fields))

    try:
        new = described(write(workspace))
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


def _plan(
    source: Source | None, reading: ReadingSettings, draw: SplitDraw
) -> tuple[str, Callable[[Workspace], GraphContents]]:
    """Return a signature that changes whenever the input does, and a function that writes its graph."""
    if source is None:
        return digest_of({"generated": "family", "split_seed": draw.seed}), partial(_build_family, draw)
    if isinstance(source, Gathered):
        return _unique_signature(), partial(_build_gathered, source, reading, draw)
    if prepared := read_manifest(source):
        return prepared.fingerprint, partial(_copy, source / prepared.folder, prepared)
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
    signature = digest_of({"files": listing, "split_seed": split_seed, **reading.reading_choices()})
    return signature, lambda workspace: build(source, splits, reading, ReadReport(), workspace, draw)


def _unique_signature() -> str:
    """Return an input signature that matches no other, for data in memory, which may always have changed."""
    return secrets.token_hex(32)


def _build_family(draw: SplitDraw, workspace: Workspace) -> GraphContents:
    source = workspace.spills / "family"
    write_family(source, seed=0)
    parts = [replace(file, form=CHECKED_COPY) for file in find_files(source, logs_choice=False)["train"]]
    return build(source, {"train": parts}, ReadingSettings(), ReadReport(), workspace, draw)


def _build_gathered(
    source: Gathered, reading: ReadingSettings, draw: SplitDraw, workspace: Workspace
) -> GraphContents:
    report = ReadReport()
    return build(
        source, gather(source, reading, report, workspace), ReadingSettings(), report, workspace, draw
    )


def _copy(origin: Location, manifest: GraphManifest, workspace: Workspace) -> GraphContents:
    """Copy the files of a prepared graph from the folder `origin` to the workspace, verifying each."""
    for file in manifest.files():
        (workspace.folder / file.name).write(read_file(origin, file))
    return manifest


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
