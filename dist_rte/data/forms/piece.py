"""A file of triples, and the part of one that a task reads."""

from dataclasses import dataclass, field, replace

from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location


@dataclass(frozen=True)
class SourceFile:
    location: Location
    size: int
    version: str  # changes when the content does
    form: str
    compression: str | None = None
    number: int = 0  # among the files of its source
    partition: dict[str, str] = field(default_factory=dict)  # columns that Hive keeps in the folders' names
    name_lists: dict[str, "SourceFile"] = field(default_factory=dict)  # OpenKE's, of entity and relation


@dataclass(frozen=True)
class Piece:
    """The rows of a file that begin in the byte range from `start` to `stop`."""

    file: SourceFile
    start: int
    stop: int
    reading: ReadingSettings

    @classmethod
    def whole(cls, file: SourceFile, reading: ReadingSettings) -> "Piece":
        return cls(file, 0, file.size, reading)

    @property
    def location(self) -> Location:
        return self.file.location

    def widened(self) -> "Piece":
        return replace(self, start=0, stop=self.file.size)
