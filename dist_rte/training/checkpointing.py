"""Run the training loop for a stored run: save checkpoints, write metrics, and report to the driver."""

import time
from contextlib import closing
from typing import NamedTuple, NoReturn

import torch

from dist_rte.checkpoint.manager import CheckpointManager
from dist_rte.checkpoint.manifest import Progress
from dist_rte.checkpoint.run import FencingToken
from dist_rte.errors import DivergedError, StoppedError
from dist_rte.parameter_server.shard import Shard
from dist_rte.settings import Settings
from dist_rte.training.events import Advanced, DriverChannel, EpochEnded, Saved
from dist_rte.training.loop.trainer import Requests, RoundResult, Trainer

# By default checkpoints come this often, or less often if they would take more than this share of the time.
CHECKPOINT_SECONDS = 300
CHECKPOINT_SHARE = 0.04
# Between checkpoints, the run's metrics are rewritten at most this often.
METRICS_INTERVAL_SECONDS = 2

_LARGEST_BACKUP_BYTES = 64 << 20
# Backups copy at most so many bytes for each triple trained, which costs a few percent of the fastest step.
_BACKUP_BYTES_PER_TRIPLE = 16


class Checkpointer:
    """Does what a stored run needs between rounds. Every worker has one, and all of them save together."""

    def __init__(
        self,
        settings: Settings,
        shard: Shard,
        token: FencingToken,
        checkpoints: CheckpointManager,
        channel: DriverChannel,
    ) -> None:
        self._settings, self._shard, self._token = settings, shard, token
        self._checkpoints, self._channel = checkpoints, channel
        self._checkpoint_due = time.monotonic() + (settings.checkpoint_every_seconds or CHECKPOINT_SECONDS)
        self._metrics_due = 0.0

    def run(self, trainer: Trainer, progress: Progress) -> Progress:
        """Train from `progress` to the end of the run, and return the final progress.

        A request to stop raises a StoppedError after a checkpoint. Divergence raises a DivergedError, after
        the last good parameters have been saved.
        """
        last_good = LastGood(self._shard, progress)
        rounds = trainer.train(
            progress, self._token.number, self._requests, lambda: self._checkpoints.next_name
        )
        try:
            with closing(rounds):
                for result in rounds:
                    last_good.after_good_round(result.progress, result.triples)
                    self._after_round(result)
                    progress = result.progress
        except DivergedError:  # whether the loss, a validation or a checkpoint showed it
            self._save_last_good_and_fail(progress, last_good)
        return progress

    def _requests(self) -> Requests:
        """Return whether a checkpoint is due by this worker's clock, and whether it was asked to stop."""
        return Requests(save=time.monotonic() > self._checkpoint_due, stop=self._channel.stop.is_set())

    def _after_round(self, result: RoundResult) -> None:
        """Report a round to the driver, and save or stop if that is due."""
        progress, (save, stop) = result.progress, result.requests
        self._channel.emit(Advanced(result.epochs_done))
        if result.ends_epoch:
            self._channel.emit(EpochEnded(progress.history[-1]))
        if save or stop or (result.ends_epoch and self._epoch_needs_checkpoint(progress)):
            self._save(progress)
        elif time.monotonic() > self._metrics_due:
            self._write_metrics(progress)
        if stop:
            raise StoppedError(
                f"stopped at epoch {result.epochs_done:.6g} and saved: the same command resumes"
            )

    def _epoch_needs_checkpoint(self, progress: Progress) -> bool:
        """Return whether the epoch just ended is the best, the last, or due by `checkpoint_every_epochs`."""
        epoch, every = progress.position.epoch, self._settings.checkpoint_every_epochs
        is_best = progress.best is not None and progress.best.epoch == epoch
        return is_best or progress.finished or (every is not None and epoch % every == 0)

    def _save(self, progress: Progress) -> None:
        """Save a checkpoint and the metrics, and set the time of the next checkpoint."""
        started, name = time.monotonic(), self._checkpoints.next_name
        self._checkpoints.save(progress)
        self._write_metrics(progress)
        now = time.monotonic()
        self._channel.emit(Saved(name, now - started))
        default_interval = max(CHECKPOINT_SECONDS, (now - started) / CHECKPOINT_SHARE)
        self._checkpoint_due = now + (self._settings.checkpoint_every_seconds or default_interval)

    def _write_metrics(self, progress: Progress) -> None:
        if self._shard.group.rank == 0:
            self._token.write_metrics(progress.history)
        self._metrics_due = time.monotonic() + METRICS_INTERVAL_SECONDS

    def _save_last_good_and_fail(self, progress: Progress, last_good: "LastGood") -> NoReturn:
        """Save the in-memory backup if its epoch is later than the last checkpoint's, and raise."""
        good, saved = last_good.restore(), self._checkpoints.latest
        if good and (saved is None or good.position.epoch > saved.progress.position.epoch):
            self._save(good)
        kept = self._checkpoints.latest
        state = (
            f"Its last good state, after {kept.progress.position.epoch} epochs, is saved. " if kept else ""
        )
        raise DivergedError(
            f"training diverged in epoch {progress.position.epoch + 1}. {state}Try a lower lr in a new run"
        )


class _Backup(NamedTuple):
    """An in-memory copy of a worker's parameter tables, and how far training had come when it was taken."""

    progress: Progress
    tables: list[torch.Tensor]


class LastGood:
    """An in-memory backup of a worker's parameters from before any divergence.

    A small model may train for many epochs between checkpoints, and divergence would lose them all. A large
    one gets no backup, and relies on its checkpoints.
    """

    def __init__(self, shard: Shard, progress: Progress) -> None:
        self._shard = shard
        self._bytes = max(shard.group.all_gather(sum(rows.nbytes for rows in shard.current_rows())))
        self._good: _Backup | None = None
        self._candidate: _Backup | None = None
        # A discarded backup's tensors, reused because fresh pages cost more.
        self._spare: list[torch.Tensor] = []
        self._triples_since = 0.0
        if self._bytes <= _LARGEST_BACKUP_BYTES:
            self._good = self._take(progress)

    def after_good_round(self, progress: Progress, triples: float) -> None:
        """Note that a round of so many triples did not diverge, and take a new backup if one is due.

        A backup counts as good only once a round that started from it has gone well.
        """
        if self._good and self._candidate:
            self._spare, self._good, self._candidate = self._good.tables, self._candidate, None
        self._triples_since += triples
        if self._good and self._triples_since * _BACKUP_BYTES_PER_TRIPLE >= self._bytes:
            self._triples_since = 0
            self._candidate = self._take(progress) if self._shard.is_finite() else None

    def restore(self) -> Progress | None:
        """Copy the last good backup, if there is one, into the worker's tables, and return its progress."""
        if self._good is None:
            return None
        for rows, copy in zip(self._shard.current_rows(), self._good.tables, strict=True):
            rows.copy_(copy)
        return self._good.progress

    def _take(self, progress: Progress) -> _Backup:
        """Return a copy of the shard's tables, on the devices where they are, together with `progress`."""
        tables, spare, self._spare = self._shard.current_rows(), self._spare, []
        if [rows.device for rows in spare] != [rows.device for rows in tables]:
            spare = [torch.empty_like(rows) for rows in tables]
        return _Backup(progress, [copy.copy_(rows) for copy, rows in zip(spare, tables, strict=True)])
