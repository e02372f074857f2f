"""The JSON files of a run: run.json, each checkpoint's manifest.json, and result.json."""

from typing import Any

from pydantic import Field

from dist_rte.errors import DamagedError, InputError
from dist_rte.settings import Settings
from dist_rte.storage.documents import RUN_FORMAT, Document, Record, checksum
from dist_rte.version import __version__

# Raise this when the same seed, data and `ScheduleParameters` no longer give the schedule that they did.
SCHEDULE_VERSION = 2


class RunDocument(Document):
    """The base class of the checksummed JSON files in a run's folder."""

    FORMAT = RUN_FORMAT


class RunManifest(RunDocument):
    """The content of run.json: the settings and the data that the latest job was asked to train with."""

    run_id: str  # drawn when training starts from nothing, and kept by every job that resumes it
    settings: dict[str, Any]  # all of them, as resolved
    given: list[str]  # the names of the settings that the user chose
    data_fingerprint: str | None  # of the prepared graph; None until it is prepared
    release: str | None = __version__  # of dist-rte; None if a stored run does not say

    def parsed_settings(self) -> Settings:
        """Return the stored settings, or raise an InputError if this release does not know one of them."""
        try:
            return Settings.parse(self.settings)
        except InputError as error:
            raise InputError(f"the run has settings that need a newer dist-rte: {error}") from None


class ScheduleParameters(Record):
    """The values that, with the seed and the data, decide how an epoch is divided into rounds."""

    workers: int
    partitioning: str
    round_rows: int
    round_triples: int
    schedule_version: int = SCHEDULE_VERSION


class Position(Record):
    """How far training has come. A position is always between two rounds.

    Every random number follows from the seed and the position, so no generator's state has to be stored.
    """

    epoch: int = 0  # epochs done
    assignments: int = 0  # done in the next epoch; an assignment is one worker's share of one round
    schedule: ScheduleParameters | None = None  # of that epoch, if it has begun


class BestValidation(Record):
    """The best validation figure of a run so far, with the epoch and the checkpoint that gave it."""

    checkpoint: str
    epoch: int
    value: float


class FinishedModel(Record):
    """The model that a run had finished with when it was last given more epochs."""

    checkpoint: str
    epoch: int
    replaced: bool = False  # whether the longer run has since finished or validated better


class Progress(Record):
    """The state of the training loop that a checkpoint stores: position, metrics and early stopping."""

    position: Position = Position()
    planned_epochs: int = 0
    epoch_totals: dict[str, float] = Field(default_factory=dict)  # sums over the unfinished epoch
    history: list[dict[str, Any]] = Field(default_factory=list)  # the lines of metrics.jsonl
    best: BestValidation | None = None
    validations_since_best: int = 0
    stopped_early: bool = False
    finished_model: FinishedModel | None = None

    @property
    def finished(self) -> bool:
        """Whether training has done its planned epochs, or has stopped early."""
        return self.stopped_early or self.position.epoch >= self.planned_epochs

    @property
    def chosen_model(self) -> FinishedModel | BestValidation | None:
        """The checkpoint and epoch of the run's model, or None if the newest checkpoint is the model."""
        return self.finished_model if self.finished_model and not self.finished_model.replaced else self.best


class ShardFile(Record):
    """A safetensors file of a checkpoint, which holds rows `start` up to `stop` of one parameter block."""

    name: str
    block: str
    start: int
    stop: int
    bytes: int
    sha256: str


class Checkpoint(RunDocument):
    """The content of a checkpoint's manifest.json. Writing that file commits the checkpoint."""

    name: str
    written_at: str
    job: RunManifest  # a copy, so that the run outlives damage to its own
    progress: Progress
    shards: list[ShardFile]
    # The checkpoints to fall back on, oldest first, each with its `model_checkpoint`.
    fallbacks: list[tuple[str, str]]
    damaged: list[str]  # checkpoints that were found damaged, and are kept for the user to look at

    @property
    def model_checkpoint(self) -> str:
        """The name of the checkpoint that holds the run's model, as of this checkpoint."""
        chosen = self.progress.chosen_model
        return chosen.checkpoint if chosen else self.name

    @property
    def parameters_digest(self) -> str:
        """A SHA-256 of the shards' checksums and the data's fingerprint, which tells models apart."""
        return checksum({"data": self.job.data_fingerprint, "shards": [file.sha256 for file in self.shards]})

    def require_run_id(self, run_id: str) -> None:
        """Raise a DamagedError unless the run with this id wrote the checkpoint."""
        if self.job.run_id != run_id:
            raise DamagedError("this checkpoint belongs to a different run")


class FinalEvaluation(RunDocument):
    """The content of result.json: the trained model's test figures and classification thresholds."""

    checkpoint: str  # the one that was evaluated
    test_triples: int | None  # the size of the sample that was asked for; None for all
    test: dict[str, Any] | None
    thresholds: list[float] | None  # by relation: a triple is true if its score is at least this
