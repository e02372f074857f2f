"""Turn users' files into a prepared graph, and commit it whole or not at all."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from dist_rte.data.forms.rows import Tally
from dist_rte.data.generate import write_family
from dist_rte.data.given import Gathered, Source
from dist_rte.data.manifest import GRAPH_FOLDER, Contents, Manifest, digest_of, read_manifest
from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.sources import find_files
from dist_rte.data.stages.build import build
from dist_rte.data.stages.gather import gather
from dist_rte.data.stages.workspace import Workspace
from dist_rte.data.tables import read_file
from dist_rte.errors import DistRteError, InputError, SupersededError
from dist_rte.executor import Executor
from dist_rte.settings import Settings
from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location

DEFAULT_MEMORY_MB = Settings.model_fields["prepare_memory_mb"].default


def check_source(source: Source, reading: ReadingSettings | None = None) -> None:
    """Raise an InputError unless `source` is a prepared graph or stands for files that we can read."""
    if isinstance(source, Location) and not PreparedGraph.exists_at(source):
        find_files(source, reading, warns=False)


def prepare(
    source: Source,
    out: Location,
    executor: Executor,
    *,
    reading: ReadingSettings | None = None,
    seed: int = 0,
    memory_mb: int = DEFAULT_MEMORY_MB,
    expected_fingerprint: str | None = None,
) -> PreparedGraph:
    """Prepare `source` in `out`, unless `out` already holds the result for this same input.

    A source without a valid or test split is split by `seed`. Each machine uses about `memory_mb` for
    the work. If the content does not have `expected_fingerprint`, `out` is left as it was.
    """
    reading = reading or ReadingSettings()
    if isinstance(source, Gathered):

        def fill_gathered(folder: Location) -> Contents:
            workspace, tally = Workspace(folder, executor, memory_mb), Tally()
            copies = gather(source, reading, tally, workspace)
            return build(source, copies, ReadingSettings(), tally, workspace, seed)

        # Nothing tells whether data in memory has changed, short of preparing it.
        return _commit(out, secrets.token_hex(32), fill_gathered, expected_fingerprint)
    if prepared := read_manifest(source):
        old = _claim(out)
        _check_fingerprint(prepared, expected_fingerprint, old)
        if old and old.fingerprint == prepared.fingerprint and _is_complete(out, old):
            return PreparedGraph(out, old)
        copy = partial(_copy, source / prepared.folder, prepared)
        return _commit(out, prepared.fingerprint, copy, expected_fingerprint)
    splits = find_files(source, reading)
    listing = {
        split: [
            (str(it.location), it.size, it.version)
            for file in files
            for it in (file, *file.name_lists.values())
        ]
        for split, files in splits.items()
    }

    def fill(folder: Location) -> Contents:
        return build(source, splits, reading, Tally(), Workspace(folder, executor, memory_mb), seed)

    signature = digest_of(
        {"files": listing, "seed": seed if len(splits) == 1 else None, **reading.reading_choices()}
    )
    return _commit(out, signature, fill, expected_fingerprint)


def prepare_family(
    out: Location, executor: Executor, *, seed: int = 0, expected_fingerprint: str | None = None
) -> PreparedGraph:
    """Prepare the default graph: generated family trees, drawn and split by `seed`."""

    def fill(folder: Location) -> Contents:
        workspace = Workspace(folder, executor, DEFAULT_MEMORY_MB)
        source = workspace.spills / "family"
        write_family(source, seed=seed)
        return build(source, find_files(source), ReadingSettings(), Tally(), workspace, seed)

    return _commit(out, digest_of({"generated": "family", "seed": seed}), fill, expected_fingerprint)


def _commit(
    out: Location, signature: str, fill: Callable[[Location], Contents], expected_fingerprint: str | None
) -> PreparedGraph:
    """Fill a folder that is this attempt's alone, and then point the manifest at it."""
    old = _claim(out)
    intact = old if old and _is_complete(out, old) else None
    if intact and intact.input_signature == signature and expected_fingerprint in (None, intact.fingerprint):
        return PreparedGraph(out, intact)
    earlier = list(filter(GRAPH_FOLDER.fullmatch, out.children()))
    folder = out / f"graph-{secrets.token_hex(8)}"
    try:
        contents = fill(folder)
        _check_fingerprint(contents, expected_fingerprint, old)
        manifest = Manifest(**dict(contents), folder=folder.name, input_signature=signature)
        if intact and intact.fingerprint == contents.fingerprint:
            # The same graph again: keep the files that a running job may be reading.
            manifest = intact.model_copy(update={"input_signature": signature, "summary": contents.summary})
        if not _is_complete(out, manifest):
            raise FileNotFoundError
    except BaseException as error:
        with suppress(DistRteError):
            folder.remove()
        if isinstance(error, FileNotFoundError):
            raise SupersededError(f"files vanished from {out}: another job may be preparing it") from None
        raise
    manifest.write(out)
    # Another job may have committed since, and its files must stay too.
    in_use = {manifest.folder, PreparedGraph.open(out).manifest.folder}
    for name in {*earlier, folder.name} - in_use:
        (out / name).remove()
    return PreparedGraph(out, manifest)


def _claim(out: Location) -> Manifest | None:
    """What `out` holds now. It must be a prepared graph, the remains of an attempt at one, or nothing."""
    manifest = read_manifest(out)
    if manifest is None and out.exists():
        others = [name for name in out.children() if not (GRAPH_FOLDER.fullmatch(name) or name[0] == ".")]
        if others or out.details()["type"] != "directory":
            raise InputError(f"{out} holds something other than a prepared graph: choose a new folder")
    return manifest


def _is_complete(out: Location, manifest: Manifest) -> bool:
    sizes = {name: details["size"] for name, details in (out / manifest.folder).entries().items()}
    return all(sizes.get(file.name) == file.bytes for file in manifest.files())


def _check_fingerprint(new: Contents, expected: str | None, old: Contents | None) -> None:
    if expected in (None, new.fingerprint):
        return
    counts = new.counts()
    if old and old.fingerprint == expected:
        before = old.counts()
        changes = [
            f"{counts[it]:,} {it} instead of {before[it]:,}" for it in counts if counts[it] != before[it]
        ]
        difference = ", ".join(changes) or "the same counts, but other names, triples or splits"
    else:
        difference = ", ".join(f"{count:,} {what}" for what, count in counts.items())
    raise InputError(f"the data differs from what the run was trained on: it has {difference}")


def _copy(origin: Location, manifest: Manifest, folder: Location) -> Contents:
    for file in manifest.files():
        (folder / file.name).write(read_file(origin, file))
    return Contents(**dict(manifest))
