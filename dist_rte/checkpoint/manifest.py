"""The JSON documents of a run."""

import hashlib
import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator

from dist_rte.errors import DamagedError, InputError
from dist_rte.settings import Settings
from dist_rte.storage import Location
from dist_rte.version import __version__

FORMAT = "dist-rte run"
VERSION = 1
# Raise this when the same inputs no longer give the schedule that they did.
SCHEDULE_VERSION = 1
_STORED_KEYS = {"run_id": "lineage", "schedule": "deal", "fallbacks": "earlier", "damaged": "spared"}
_FROM_STORAGE = "from storage"


class Record(BaseModel):
    """A later release may add keys that are safe to ignore. Any other change needs a new version."""

    model_config = ConfigDict(
        extra="ignore",
        frozen=True,
        populate_by_name=True,
        serialize_by_alias=True,
        alias_generator=lambda name: _STORED_KEYS.get(name, name),
    )


class RunDocument(Record):
    """A file of its own, with the format's version and a checksum of its content."""

    def write(self, location: Location) -> None:
        content = self.model_dump(mode="json")
        location.write_json({"format": FORMAT, "version": VERSION, "sha256": _digest(content), **content})

    @classmethod
    def read(cls, location: Location) -> Self:
        content = location.read_json()
        if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
            raise DamagedError(f"{location} is not a file of a dist-rte run")
        version = content.pop("version", None)
        if isinstance(version, int) and version > VERSION:
            raise InputError(
                f"{location} has format version {version}, and we know up to {VERSION}: upgrade dist-rte"
            )
        if content.pop("sha256", None) != _digest(content):
            raise DamagedError(f"{location} is damaged or was edited: its checksum does not match")
        try:
            return cls.model_validate(content, context=_FROM_STORAGE)
        except ValidationError as error:
            # Not damage, since the checksum holds. Falling back would throw good work away.
            raise InputError(f"cannot understand {location}, so upgrade dist-rte: {error}") from None


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


class RunManifest(RunDocument):
    """What a job was asked to do."""

    run_id: str  # drawn when training starts from nothing, and kept by every job that resumes it
    settings: dict[str, Any]  # as resolved
    given: list[str]  # the settings that the user chose
    data_fingerprint: str | None
    release: str | None = __version__  # of dist-rte; None if a stored run does not say

    @model_validator(mode="before")
    @classmethod
    def _without_assuming_a_release(cls, content: Any, info: ValidationInfo) -> Any:
        return {"release": None, **content} if info.context == _FROM_STORAGE else content

    def parsed_settings(self) -> Settings:
        try:
            # A run that stores no `split_seed` drew its split with `seed`.
            return Settings.parse({"split_seed": self.settings.get("seed", 0)} | self.settings)
        except InputError as error:
            raise InputError(f"the run has settings that need a newer dist-rte: {error}") from None


class ScheduleParameters(Record):
    """What an epoch's schedule depends on, besides the seed and the data."""

    workers: int
    partitioning: str
    round_rows: int
    round_triples: int
    schedule_version: int = SCHEDULE_VERSION


class Position(Record):
    """A place between two rounds. Random numbers are a function of it and the seed, so they have no state."""

    epoch: int = 0  # epochs done
    assignments: int = 0  # done in the next epoch
    schedule: ScheduleParameters | None = None  # of that epoch, if it has begun


class BestValidation(Record):
    checkpoint: str
    epoch: int
    value: float


class FinishedModel(Record):
    """The model that a run had finished with when it was last given more epochs."""

    checkpoint: str
    epoch: int
    replaced: bool = False  # whether the longer run has since finished or validated better


class Progress(Record):
    position: Position = Position()
    planned_epochs: int = 0
    epoch_totals: dict[str, float] = {}  # summed over the rounds of the unfinished epoch
    history: list[dict[str, Any]] = []  # the lines of metrics.jsonl
    best: BestValidation | None = None
    validations_since_best: int = 0
    stopped_early: bool = False
    finished_model: FinishedModel | None = None

    @property
    def finished(self) -> bool:
        return self.stopped_early or self.position.epoch >= self.planned_epochs

    @property
    def chosen_model(self) -> FinishedModel | BestValidation | None:
        """The checkpoint and epoch of the run's model, or None if the newest checkpoint is the model."""
        return self.finished_model if self.finished_model and not self.finished_model.replaced else self.best


class ShardFile(Record):
    """Rows `start` up to `stop` of one block."""

    name: str
    block: str
    start: int
    stop: int
    bytes: int
    sha256: str


class Checkpoint(RunDocument):
    name: str
    written_at: str
    job: RunManifest  # a copy, so that the run outlives damage to its own
    progress: Progress
    shards: list[ShardFile]
    # The checkpoints to fall back on, oldest first, each with its `model_checkpoint`.
    fallbacks: list[tuple[str, str]]
    damaged: list[str]  # found damaged, and left for the user to look at

    @property
    def model_checkpoint(self) -> str:
        """The name of the checkpoint that holds the run's model, as of this checkpoint."""
        chosen = self.progress.chosen_model
        return chosen.checkpoint if chosen else self.name

    @property
    def parameters_digest(self) -> str:
        """A SHA-256 of the shards' checksums and the data's fingerprint, which tells models apart."""
        return _digest({"data": self.job.data_fingerprint, "shards": [file.sha256 for file in self.shards]})

    def require_run_id(self, run_id: str) -> None:
        if self.job.run_id != run_id:
            raise DamagedError("this checkpoint belongs to a different run")


class FinalEvaluation(RunDocument):
    """The final evaluation."""

    checkpoint: str
    test_triples: int | None
    test: dict[str, Any] | None
    thresholds: list[float] | None  # by relation: a triple is true if its score is at least this
