"""Write each epoch's metrics as TensorBoard events into the run's folder, on disk or in object storage."""

import io
import time
from pathlib import Path
from types import ModuleType
from typing import Any

from dist_rte.checkpoint.run import FencingToken
from dist_rte.extras import import_extra
from dist_rte.report.history import curve_values
from dist_rte.training.checkpointing import METRICS_INTERVAL_SECONDS
from dist_rte.training.events import DriverChannel, EpochEnded, Event, Saved, TrainingBegan, TrainingEnded
from dist_rte.training.loop.rounds import PHASES
from dist_rte.training.worker import TrainingJob


def require_tensorboard(module: str = "tensorboard") -> ModuleType:
    """Import and return a module of TensorBoard, with advice on installing it if it is missing."""
    return import_extra(module, "tensorboard", "logging for TensorBoard")


def with_tensorboard(channel: DriverChannel, job: TrainingJob) -> DriverChannel:
    """Return the driver's channel, made to log training events too if the job's settings ask for it."""
    if not job.settings.tensorboard:
        return channel
    log = _EventFile(job.token)

    def emit(event: Event) -> None:
        log.record(event)
        channel.emit(event)

    return channel._replace(emit=emit)


class _EventFile:
    """The TensorBoard event file of one attempt at a job.

    TensorBoard's own writer is not used, since it would need a second set of libraries for object storage.
    """

    def __init__(self, token: FencingToken) -> None:
        self._file = token.run.location / "tensorboard" / f"events.out.tfevents.{token.number:06d}"
        self._event = require_tensorboard("tensorboard.compat.proto.event_pb2").Event
        self._content, self._stored_bytes, self._due = io.BytesIO(), 0, 0.0
        self._records = require_tensorboard("tensorboard.summary.writer.record_writer").RecordWriter(
            self._content
        )

    def record(self, event: Event) -> None:
        """Add what a training event says to the log, and store the log if that is due."""
        match event:
            case TrainingBegan(resumed_from_epoch, _):
                self._add(file_version="brain.Event:2")
                # This makes TensorBoard forget what earlier attempts logged for the epochs to come.
                self._add(step=(resumed_from_epoch or 0) + 1, session_log={"status": "START"})
            case EpochEnded(metrics):
                times = {f"seconds/{phase}": metrics[f"{phase}_seconds"] for phase in PHASES}
                figures = curve_values(metrics) | times
                values = [{"tag": tag, "simple_value": value} for tag, value in figures.items()]
                self._add(step=metrics["epoch"], summary={"value": values})
                if time.monotonic() > self._due:
                    self._store()
            case Saved() | TrainingEnded():
                self._store()

    def _add(self, **fields: Any) -> None:
        """Append one TensorBoard event with these fields to the log in memory."""
        self._records.write(self._event(wall_time=time.time(), **fields).SerializeToString())

    def _store(self) -> None:
        """Write out the log: appended to a local file, and otherwise as a whole new object.

        Object storage cannot append, while on a disk TensorBoard would go on reading a file that was
        replaced.
        """
        content = self._content.getvalue()
        if len(content) == self._stored_bytes:
            return
        if self._stored_bytes and self._file.is_local:
            self._file.request("write", lambda: _continue_file(Path(self._file.path), content))
        else:
            self._file.write(content, durable=False)
        self._stored_bytes, self._due = len(content), time.monotonic() + METRICS_INTERVAL_SECONDS


def _continue_file(path: Path, content: bytes) -> None:
    """Append the part of `content` that the file lacks, so that a retry does no harm."""
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as file:
        file.write(content[file.tell() :])
