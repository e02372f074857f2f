"""Saving and restoring checkpoints, which all workers do together."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from dist_rte.checkpoint.manifest import Checkpoint, Progress, RunManifest, ShardFile
from dist_rte.checkpoint.run import FencingToken, Run
from dist_rte.checkpoint.shards import read_shard, write_shard
from dist_rte.errors import DamagedError, DivergedError, StorageError
from dist_rte.parameter_server.shard import Shard

Figure = TypeVar("Figure")


def load(run: Run, name: str, shard: Shard, run_id: str | None = None) -> Checkpoint:
    """Load the named checkpoint into `shard`, and return its manifest. All workers must call this.

    If any worker finds damage, or the checkpoint is not of the run `run_id`, all raise the same DamagedError.
    """
    damage = None
    try:
        checkpoint = run.checkpoint(name)
        if run_id:
            checkpoint.require_run_id(run_id)
        read_shard(shard, run, name, checkpoint.shards)
    except DamagedError as error:
        damage = str(error)
    for found in filter(None, shard.group.all_gather(damage)):
        raise DamagedError(found)
    return checkpoint


class CheckpointManager:
    """Saves and restores the checkpoints of one attempt at training. All workers make the same calls.

    Saving writes the shards, then commits the manifest, and only then deletes all but the last `keep`
    checkpoints and their models.
    """

    def __init__(self, token: FencingToken, job: RunManifest, shard: Shard, keep: int) -> None:
        self._token, self._job, self._shard, self._keep = token, job, shard, keep
        self._saved = 0
        self._damaged: list[str] = []
        self.latest: Checkpoint | None = None

    @property
    def next_name(self) -> str:
        """The name that the next saved checkpoint will have."""
        return self._token.checkpoint_name(self._saved + 1)

    def restore(self, say: Callable[[str], None]) -> Progress | None:
        """Load the newest whole checkpoint and return its progress, or None if there is none.

        `say` is called with a warning for each checkpoint that is passed over.
        """
        run, group = self._token.run, self._shard.group
        # One listing for all, as a superseded job may still commit.
        listing = (self._token.older_checkpoints(), run.checkpoint_names()) if group.rank == 0 else None
        folders, committed = group.all_gather(listing)[0]
        for name in folders:
            if name not in committed:
                say(f"Checkpoint {name} has no manifest, so falling back to the one before, if any")
                continue
            try:
                self.latest = load(run, name, self._shard, self._job.run_id)
            except DamagedError as error:
                say(f"Cannot use checkpoint {name}, so falling back to the one before, if any: {error}")
                self._damaged.append(name)
            else:
                self._damaged += self.latest.damaged
                return self.latest.progress
        return None

    def holds(self, progress: Progress) -> bool:
        """Return whether the newest checkpoint has this progress and lists all damage found so far."""
        latest = self.latest
        return (
            latest is not None and latest.progress == progress and set(self._damaged) <= set(latest.damaged)
        )

    def save(self, progress: Progress) -> None:
        """Save the parameters and `progress` as a new checkpoint, and delete those no longer needed."""
        run, group, name = self._token.run, self._shard.group, self.next_name
        if not self._shard.is_finite():
            raise DivergedError("training diverged: a parameter is not a finite number. Try a lower lr")
        try:
            mine = [file.model_dump() for file in write_shard(self._shard, run.checkpoints / name)]
        except StorageError:
            with suppress(StorageError):  # a full disk needs the room
                (run.checkpoints / name).remove()
            raise
        checkpoint = Checkpoint(
            name=name,
            written_at=datetime.now(UTC).isoformat(timespec="seconds"),
            job=self._job,
            progress=progress,
            shards=[ShardFile(**file) for files in group.all_gather(mine) for file in files],
            fallbacks=self._fallbacks(),
            damaged=sorted(set(self._damaged)),
        )
        if group.rank == 0:
            self._token.check()
            run.commit(checkpoint)
            self._prune(checkpoint)
        # No worker may report that it has saved before the commit.
        group.all_gather(None)
        self.latest, self._saved = checkpoint, self._saved + 1

    def load_model(self, say: Callable[[str], None]) -> str:
        """Load the checkpoint that holds the run's model, usually the best, and return its name.

        If it is damaged, `say` is called with a warning, and the latest checkpoint becomes the model.
        """
        latest, run = self.latest, self._token.run
        assert latest is not None
        if latest.model_checkpoint == latest.name:
            return latest.name
        try:
            return load(run, latest.model_checkpoint, self._shard).name
        except DamagedError as error:
            say(f"Cannot use the best checkpoint, so the last epoch gives the model: {error}")
        self._damaged.append(latest.model_checkpoint)
        load(run, latest.name, self._shard)
        self.save(latest.progress.model_copy(update={"best": None, "finished_model": None}))
        return self.load_model(say)

    def measure(self, name: str, measure: Callable[[], Figure]) -> Figure | None:
        """Return `measure()`, called with the named checkpoint loaded, and then load the latest again.

        Return None if the named checkpoint is damaged.
        """
        assert self.latest is not None
        if name == self.latest.name:
            return measure()
        figure = None
        with suppress(DamagedError):
            load(self._token.run, name, self._shard)
            figure = measure()
        load(self._token.run, self.latest.name, self._shard)
        return figure

    def _fallbacks(self) -> list[tuple[str, str]]:
        """Return the older checkpoints that the next one keeps, each with that of its model."""
        if self.latest is None:
            return []
        return [*self.latest.fallbacks, (self.latest.name, self.latest.model_checkpoint)][1 - self._keep :]

    def _prune(self, latest: Checkpoint) -> None:
        """Delete every checkpoint of this and earlier attempts that `latest` does not refer to."""
        kept = {latest.name, latest.model_checkpoint, *latest.damaged}.union(*latest.fallbacks)
        if finished := latest.progress.finished_model:
            kept.add(finished.checkpoint)  # even once it is replaced, since a program may have loaded it
        for name in set(self._token.older_checkpoints()) - kept:
            folder = self._token.run.checkpoints / name
            # The manifest goes first, so that a half-deleted checkpoint is not taken for a damaged one.
            (folder / "manifest.json").remove()
            folder.remove()
