"""Each epoch's figures as TensorBoard events, wherever the run lies."""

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
    return import_extra(module, "tensorboard", "logging for TensorBoard")


def with_tensorboard(channel: DriverChannel, job: TrainingJob) -> DriverChannel:
    """The same channel, which also logs what it hears if the job asks for that."""
    if not job.settings.tensorboard:
        return channel
    log = _Log(job.token)

    def emit(event: Event) -> None:
        log.hear(event)
        channel.emit(event)

    return channel._replace(emit=emit)


class _Log:
    """One attempt's file. TensorBoard's own writer would need a second set of storage libraries."""

    def __init__(self, token: FencingToken) -> None:
        self._file = token.run.location / "tensorboard" / f"events.out.tfevents.{token.number:06d}"
        self._event = require_tensorboard("tensorboard.compat.proto.event_pb2").Event
        self._content, self._stored_bytes, self._due = io.BytesIO(), 0, 0.0
        self._records = require_tensorboard("tensorboard.summary.writer.record_writer").RecordWriter(
            self._content
        )

    def hear(self, event: Event) -> None:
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
        self._records.write(self._event(wall_time=time.time(), **fields).SerializeToString())

    def _store(self) -> None:
        """Object storage cannot append, and on a disk TensorBoard would go on reading a replaced file."""
        content = self._content.getvalue()
        if len(content) == self._stored_bytes:
            return
        if self._stored_bytes and self._file.is_local:
            self._file.request("write", lambda: _continue_file(Path(self._file.path), content))
        else:
            self._file.write(content, durable=False)
        self._stored_bytes, self._due = len(content), time.monotonic() + METRICS_INTERVAL_SECONDS


def _continue_file(path: Path, content: bytes) -> None:
    """Add what the file lacks, so that a second try does no harm."""
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as file:
        file.write(content[file.tell() :])
