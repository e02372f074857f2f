"""What an import found in the data, and what it left out."""

import logging

from pydantic import BaseModel

logger = logging.getLogger(__name__)


class Summary(BaseModel, frozen=True):
    repeated_rows: int  # of train, left out
    self_loops: int  # among the distinct train triples, kept
    held_out_in_train: int  # true valid and test rows that train has too, kept
    entities_not_in_train: int  # kept, and evaluated
    false_rows: int  # of train, left out
    literals: int  # left out
    skipped_rows: int
    title_lines: int

    def log(self) -> None:
        found = [f"{name.replace('_', ' ')} {count:,}" for name, count in self if count]
        logger.info("Import: %s", ", ".join(found) or "no repeats, self-loops, leaks or rows left out")
