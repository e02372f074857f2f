"""What an import found in the data, and what it left out."""

import logging

from pydantic import BaseModel

logger = logging.getLogger(__name__)


class ImportSummary(BaseModel, frozen=True):
    """A count is None if the release that prepared the graph did not take it."""

    repeated_rows: int  # of train, left out
    self_loops: int  # among the distinct train triples, kept
    held_out_in_train: int  # true valid and test rows that train has too, kept
    held_out_mirrored: int | None = None  # those whose entities train links in the other direction, kept
    entities_not_in_train: int  # kept, and evaluated
    relations_not_in_train: int | None = None
    false_rows: int  # of train, left out
    literals: int  # left out
    skipped_rows: int
    title_lines: int
    name_variants: int | None = None  # names that repeat another but for case, outer spaces or Unicode form
    name_variants_example: str | None = None

    def log(self) -> None:
        found = [
            f"{name.replace('_', ' ')} {count:,}" for name, count in self if count and isinstance(count, int)
        ]
        example = f" (such as {self.name_variants_example})" if self.name_variants_example else ""
        logger.info("Import: %s%s", ", ".join(found) or "no repeats, self-loops or rows left out", example)
