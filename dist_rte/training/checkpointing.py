"""What happens between rounds: validation, checkpoints, and stopping. Every worker decides alike."""

import time
from contextlib import closing
from typing import NamedTuple, NoReturn

import numpy as np
import torch

from dist_rte.checkpoint.manager import CheckpointManager
from dist_rte.checkpoint.manifest import Progress
from dist_rte.checkpoint.run import FencingToken
from dist_rte.errors import DivergedError, StoppedError
from dist_rte.evaluation.evaluator import Evaluator
from dist_rte.parameter_server.shard import Shard
from dist_rte.settings import Settings
from dist_rte.training.events import Advanced, DriverChannel, EpochEnded, Saved
from dist_rte.training.loop.planner import PlannedRound, Planner
from dist_rte.training.loop.progress import after_round, after_validation
from dist_rte.training.loop.rounds import PHASES, train_rounds
from dist_rte.training.loop.stepper import Stepper

CHECKPOINT_SECONDS = 300
CHECKPOINT_SHARE = 0.04
METRICS_INTERVAL_SECONDS = 2


class Trainer:
    def __init__(
        self,
        settings: Settings,
        shard: Shard,
        token: FencingToken,
        checkpoints: CheckpointManager,
        evaluator: Evaluator,
        channel: DriverChannel,
    ) -> None:
        self._settings, self._shard, self._token = settings, shard, token
        self._checkpoints, self._evaluator, self._channel = checkpoints, evaluator, channel
        self._checkpoint_due = time.monotonic() + (settings.checkpoint_every_seconds or CHECKPOINT_SECONDS)
        self._publish_due = 0.0

    def train(self, progress: Progress, planner: Planner, step: Stepper) -> Progress:
        last_good = LastGood(self._shard, progress)
        with closing(train_rounds(planner.rounds(progress.position), self._shard, step)) as rounds:
            started = time.perf_counter()
            step.get_ready(progress.position)
            for planned, sums in rounds:
                try:
                    progress = self._end_round(progress, planned, sums, started, last_good)
                except DivergedError:  # whether the loss, a validation or a checkpoint showed it
                    self._give_up(progress, last_good)
                if progress.finished:
                    break
                started = time.perf_counter()
                step.get_ready(progress.position)
        return progress

    def _end_round(
        self,
        progress: Progress,
        planned: PlannedRound,
        own_sums: dict[str, float],
        started: float,
        last_good: "LastGood",
    ) -> Progress:
        sums, save, stop = self._agree(own_sums)
        if has_diverged(sums["loss"], sums["triples"]):
            raise DivergedError
        sums["seconds"] = time.perf_counter() - started
        progress = after_round(progress, planned.position, sums, self._token.number)
        self._channel.emit(Advanced(planned.end))
        if planned.position.schedule is None:
            progress, save_epoch = self._end_epoch(progress)
            save |= save_epoch
        last_good.after_good_round(progress, sums["triples"])
        if save or stop:
            self._save(progress)
        elif time.monotonic() > self._publish_due:
            self._publish(progress)
        if stop:
            raise StoppedError(f"stopped at epoch {planned.end:.6g} and saved: the same command resumes")
        return progress

    def _agree(self, sums: dict[str, float]) -> tuple[dict[str, float], bool, bool]:
        """Return all workers' sums, whether a checkpoint is due, and whether any was asked to stop."""
        group = self._shard.group
        votes = time.monotonic() > self._checkpoint_due, self._channel.stop.is_set()
        *summed, save, stop = group.sum(np.array([*sums.values(), *votes], np.float64)).tolist()
        totals = {
            name: value / (group.size if name in PHASES else 1)
            for name, value in zip(sums, summed, strict=True)
        }
        return totals, save > 0, stop > 0

    def _end_epoch(self, progress: Progress) -> tuple[Progress, bool]:
        """Also say whether the epoch needs a checkpoint."""
        settings, epoch = self._settings, progress.position.epoch
        is_due = settings.validate_every and (epoch % settings.validate_every == 0 or progress.finished)
        if is_due and (figure := self._evaluator.validate()):
            progress = after_validation(progress, *figure, self._checkpoints.next_name, settings.patience)
        self._channel.emit(EpochEnded(progress.history[-1]))
        is_best = progress.best is not None and progress.best.epoch == epoch
        every = settings.checkpoint_every_epochs
        return progress, is_best or progress.finished or (every is not None and epoch % every == 0)

    def _save(self, progress: Progress) -> None:
        started, name = time.monotonic(), self._checkpoints.next_name
        self._checkpoints.save(progress)
        self._publish(progress)
        now = time.monotonic()
        self._channel.emit(Saved(name, now - started))
        affordable = max(CHECKPOINT_SECONDS, (now - started) / CHECKPOINT_SHARE)
        self._checkpoint_due = now + (self._settings.checkpoint_every_seconds or affordable)

    def _publish(self, progress: Progress) -> None:
        if self._shard.group.rank == 0:
            self._token.write_metrics(progress.history)
        self._publish_due = time.monotonic() + METRICS_INTERVAL_SECONDS

    def _give_up(self, progress: Progress, last_good: "LastGood") -> NoReturn:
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


# A mean loss above this counts as divergence: at such distances float32 cannot tell a good triple from a bad
# one.
_LARGEST_MEAN_LOSS = 1e6
_LARGEST_SNAPSHOT_BYTES = 64 << 20
# Snapshots copy at most so many bytes for each triple trained, which costs a few percent of the fastest step.
_BYTES_PER_TRIPLE = 16


class Snapshot(NamedTuple):
    """A copy of a shard's tables, and how far training had come when it was taken."""

    progress: Progress
    tables: list[torch.Tensor]


def has_diverged(loss: float, triples: float) -> bool:
    """Return whether the summed loss of so many triples is NaN, infinite or absurdly large."""
    return not abs(loss) <= _LARGEST_MEAN_LOSS * triples


class LastGood:
    """An in-memory snapshot of a shard from before any divergence.

    A small model may train for many epochs between checkpoints, and divergence would lose them all. A large
    one gets no snapshot, and relies on its checkpoints.
    """

    def __init__(self, shard: Shard, progress: Progress) -> None:
        self._shard = shard
        self._bytes = max(shard.group.all_gather(sum(rows.nbytes for rows in shard.current_rows())))
        self._good: Snapshot | None = None
        self._candidate: Snapshot | None = None
        # A discarded snapshot's tensors, reused because fresh pages cost more.
        self._spare: list[torch.Tensor] = []
        self._triples_since = 0.0
        if self._bytes <= _LARGEST_SNAPSHOT_BYTES:
            self._good = self._take(progress)

    def after_good_round(self, progress: Progress, triples: float) -> None:
        """Note that a round of so many triples did not diverge, and take a new snapshot if one is due.

        A snapshot counts as good only once a round that started from it has gone well.
        """
        if self._good and self._candidate:
            self._spare, self._good, self._candidate = self._good.tables, self._candidate, None
        self._triples_since += triples
        if self._good and self._triples_since * _BYTES_PER_TRIPLE >= self._bytes:
            self._triples_since = 0
            self._candidate = self._take(progress) if self._shard.is_finite() else None

    def restore(self) -> Progress | None:
        """Copy the last good snapshot back into the shard and return its progress,
        or return None if there is none.
        """
        if self._good is None:
            return None
        for rows, copy in zip(self._shard.current_rows(), self._good.tables, strict=True):
            rows.copy_(copy)
        return self._good.progress

    def _take(self, progress: Progress) -> Snapshot:
        """Return a copy of the shard's tables, on the devices where they are, together with `progress`."""
        tables, spare, self._spare = self._shard.current_rows(), self._spare, []
        if [rows.device for rows in spare] != [rows.device for rows in tables]:
            spare = [torch.empty_like(rows) for rows in tables]
        return Snapshot(progress, [copy.copy_(rows) for copy, rows in zip(spare, tables, strict=True)])
