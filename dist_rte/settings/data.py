"""The settings that say how triples are read and split."""

from typing import ClassVar, Literal

from pydantic import Field, field_validator

from dist_rte.settings.section import Section

NO_COLUMN = "-"


class SplitSettings(Section):
    split_seed: int = Field(default=0, ge=0, lt=2**63)
    """Seeds the valid and test triples that are drawn from data without splits."""
    holdout: float | None = Field(default=None, ge=0, lt=0.5)
    """The share of data without splits that is drawn for each of valid and test, or 0 for none. By default
    0.05 but at most 20,000 triples, and of a hierarchy none."""


class HierarchySettings(Section):
    is_a: str | None = Field(default=None, min_length=1)
    """The relations that make up a hierarchy, with commas between them: is_a,part_of. By default the only
    one, or those with usual names such as is_a, subClassOf, hypernym and broader."""
    parent_side: Literal["head", "tail"] | None = None
    """Which end of a hierarchy's rows is the parent. By default the tail, unless a header or a relation such
    as has_child says otherwise."""

    @field_validator("is_a", mode="before")
    @classmethod
    def _join_relations(cls, relations: object) -> object:
        return _joined(relations)

    def hierarchy_choices(self) -> dict[str, object]:
        """The settings of this section that are set."""
        return self.model_dump(include=set(HierarchySettings.model_fields), exclude_none=True)


class ReadingSettings(Section):
    is_for_hierarchy: ClassVar[bool] = False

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
        return _joined(columns)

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


class HierarchyReading(ReadingSettings):
    """The settings for reading the rows of a hierarchy.

    Tables may then name a child and a parent column, and OBO and RDF also give their terms' labels.
    """

    is_for_hierarchy: ClassVar[bool] = True


def _joined(entries: object) -> object:
    """Return a list, as Python and TOML may give one, as the text that a flag would hold."""
    return ",".join(map(str, entries)) if isinstance(entries, list | tuple) else entries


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
