"""The settings that say how triples are read and split."""

from typing import Literal

from pydantic import Field, field_validator

from dist_rte.settings.section import Section

NO_COLUMN = "-"


class SplitSettings(Section):
    split_seed: int = Field(default=0, ge=0, lt=2**63)
    """Seeds the valid and test triples that are drawn from data without splits."""


class ReadingSettings(Section):
    form: (
        Literal["tsv", "csv", "parquet", "jsonl", "ntriples", "nquads", "turtle", "rdfxml", "obo", "openke"]
        | None
    ) = None
    """The form of the files. By default their endings tell."""
    columns: str | None = None
    """The columns of head, relation, tail and perhaps label, by name or by number from 1: drug,effect,disease
    or 1,3,2. Two are head and tail, and - stands for no relation or no label. By default the usual names."""
    header: Literal["yes", "no"] | None = None
    """Whether text begins with a header. By default the first rows tell."""
    comments: Literal["yes", "no"] | None = None
    """Whether a line of text that begins with # is a comment even if it has the fields of a row."""
    separator: Literal["tab", "comma", "semicolon", "pipe", "space"] | None = None
    """What lies between the fields of text. By default the one that fits."""
    encoding: str | None = None
    """The encoding of text, such as cp1252 or utf-16. By default UTF-8."""
    trim_spaces: bool = False
    """Remove the spaces around each name."""
    keep_literals: bool = False
    """Make RDF literals entities, instead of leaving their triples out."""
    skip_bad_rows: bool = False
    """Leave out and count the rows that cannot be read, instead of stopping at the first."""

    @field_validator("columns", mode="before")
    @classmethod
    def _join_columns(cls, columns: object) -> object:
        return ",".join(map(str, columns)) if isinstance(columns, list | tuple) else columns

    @field_validator("columns")
    @classmethod
    def _check_columns(cls, columns: str | None) -> str | None:
        if columns is not None:
            named = _by_role(columns)
            used = [column for column in named.values() if column != NO_COLUMN]
            if NO_COLUMN in (named["head"], named["tail"]) or {"", "0"} & {*used} or len({*used}) < len(used):
                raise ValueError("head and tail each need a column of their own, by name or by number from 1")
        return columns

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError("there is no such encoding of text") from None
        return encoding

    def named_columns(self) -> dict[str, str]:
        """The entry of `columns` for head, relation, tail and any label, or nothing if it is not set."""
        return _by_role(self.columns) if self.columns else {}

    def reading_choices(self) -> dict[str, object]:
        """The settings of this section that differ from their defaults."""
        return self.model_dump(include=set(ReadingSettings.model_fields), exclude_defaults=True)


def _by_role(columns: str) -> dict[str, str]:
    """Map head, relation, tail and label to the entries of `--columns`. Of two entries, neither is a
    relation.
    """
    entries = [entry.strip() for entry in columns.split(",")]
    if not 2 <= len(entries) <= 4:
        raise ValueError("give two to four columns, with commas between them")
    if len(entries) == 2:
        entries.insert(1, NO_COLUMN)
    return dict(zip(("head", "relation", "tail", "label"), entries, strict=False))
