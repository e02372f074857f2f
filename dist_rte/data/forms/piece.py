"""A file of input, and the byte range of it that one task reads."""

from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from dist_rte.settings.data import ReadingSettings
from dist_rte.storage import Location

# What the rows of a file are: whole triples, triples with a blank, or single names.
Content: TypeAlias = Literal["triples", "queries", "names"]


@dataclass(frozen=True)
class SourceFile:
    """A file of input, with what is needed to read it: its size, its format and its compression."""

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
    """The rows of a file that begin in the byte range from `start` to `stop`, and how to read them."""

    file: SourceFile
    start: int
    stop: int
    reading: ReadingSettings
    content: Content = "triples"

    @classmethod
    def whole(cls, file: SourceFile, reading: ReadingSettings, content: Content = "triples") -> "Piece":
        """The piece that covers all of the file."""
        return cls(file, 0, file.size, reading, content)

    @property
    def location(self) -> Location:
        return self.file.location

    def widened(self) -> "Piece":
        """A piece with the same settings that covers the whole file."""
        return replace(self, start=0, stop=self.file.size)
