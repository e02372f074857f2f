"""The first rows of a table, and the error that shows them with the flags that would read them."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from dist_rte.data.forms.rows import LABELS
from dist_rte.errors import InputError

PREVIEW_ROWS = 200
NUMBER = re.compile(r"\s*[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?\s*")
FRACTION = re.compile(r"\s*[-+]?(\d*[.,]\d+([eE][-+]?\d+)?|\d[eE]-\d+)\s*")
# Names such as `treats`, `born in`, `has_part` and `capitalOf`.
VERB = re.compile(
    r"(.*[:/#])?_?([a-z]{2,}(s|ed)|(is|has|was)[_ A-Z].*|[a-z].*([_ ](of|in|by|to|at|with)|Of|In|By|To|At))"
)
# A fraction, a date or a JSON object says something about a triple, and is hardly ever a part of one.
ATTRIBUTE = re.compile(rf"{FRACTION.pattern}|\d{{4}}-\d\d-\d\d.*|\{{.*\}}")
_HIGHEST_RATING = 10
_SHOWN_ROWS = 3
_SHOWN_COLUMNS = 20


@dataclass(frozen=True)
class Preview:
    """The first rows of a table as text, from which its columns' roles are chosen and errors are worded."""

    origin: str
    names: list[str] | None  # of the columns
    rows: list[list[str]]  # below any header
    width: int
    has_header_row: bool = False  # the names come from a row, and not from a schema or from keys

    def column(self, at: int) -> list[str]:
        """The values of column `at` in these first rows, without the empty ones."""
        return [row[at] for row in self.rows if at < len(row) and row[at]]

    def title(self, at: int) -> str:
        """A column as messages call it: its number, and its name if it has one."""
        name = self.names[at].strip() if self.names and at < len(self.names) else ""
        return f"{at + 1} ({name:.40})" if name else str(at + 1)

    def flag(self, *positions: int | None) -> str:
        """The `--columns` flag for these columns, quoted for a shell. None stands for no column."""
        names = [name.strip() for name in self.names or ()]
        by_name = all(
            at < len(names) and re.fullmatch(r"(?!\d+$)[^-,][^,]*", names[at]) and names.count(names[at]) == 1
            for at in positions
            if at is not None
        )
        entries = ["-" if at is None else names[at] if by_name else str(at + 1) for at in positions]
        if len(entries) == 3 and positions[1] is None:
            del entries[1]
        header = " --header yes" if self.has_header_row and not by_name else ""
        return f"--columns {shlex.quote(','.join(entries))}{header}"

    def option(self, head: int, relation: int | None, tail: int, *label: int | None) -> str:
        """A line of advice: `If column 1 is the head ..., give --columns ...`, for these positions."""
        middle = "" if relation is None else f", {self.title(relation)} the relation"
        claim = f"column {self.title(head)} is the head{middle} and {self.title(tail)} the tail"
        if relation is None:
            claim += ", with no relation"
        if label and label[0] is not None:
            claim += f", and {self.title(label[0])} says whether the row is true"
        return f"If {claim}, give {self.flag(head, relation, tail, *label)}"

    def error(self, cause: str, advice: Sequence[str]) -> InputError:
        """An error that shows the first rows under the columns' numbers, and then the advice."""
        width = min(self.width, _SHOWN_COLUMNS)
        rows = [list(map(str, range(1, width + 1))), *filter(None, [self.names]), *self.rows[:_SHOWN_ROWS]]
        cells = [[f"{repr(cell)[1:-1]:.40}" for cell in [*row, *[""] * width][:width]] for row in rows]
        sizes = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = [("    " + "  ".join(map(str.ljust, row, sizes))).rstrip() for row in cells]
        return InputError("\n".join([f"{self.origin}: {cause}. It begins:", *table, *advice]))

    def advice(
        self, sample: Mapping[int, Sequence[str]] | None = None, may_be_pairs: bool = False
    ) -> list[str]:
        """Lines of advice, likeliest first, each with a `--columns` flag that the table's values support.

        The values are those of the first rows, or else of `sample`, which maps a column's position to its
        values. With `may_be_pairs`, as in a hierarchy, a third column of words need not be the relation.
        """
        columns = sample or {at: self.column(at) for at in range(min(self.width, _SHOWN_COLUMNS))}
        usable = {at: values for at, values in columns.items() if values and share(ATTRIBUTE, values) <= 0.5}
        ends = _likely_ends(usable, is_sample=sample is not None)
        if ends is None:
            return ["Say which columns to read, by name or by number: --columns HEAD,RELATION,TAIL"]
        head, tail = ends
        others = {at: values for at, values in usable.items() if at not in ends}
        repeating = [
            at
            for at, values in others.items()
            if len(set(values)) < max(len(values), 4) or share(VERB, values) > 0.5
        ]
        numbers = [at for at in repeating if share(NUMBER, others[at]) > 0.5]
        labels = [at for at in others if holds_both_labels(others[at])]
        words = [at for at in repeating if at not in numbers and at not in labels]
        # Numbers are most often weights, unless they stand beside ids and count from 0 as those do.
        are_ids = share(NUMBER, usable[head]) > 0.5 and any("0" in others[at] for at in numbers)
        relations: list[int | None] = [*words, *numbers]
        if len(columns) > 3 or not words or may_be_pairs:
            relations.insert(len(relations) if are_ids else len(words), None)
        labelled = [
            self.option(head, next((it for it in relations if it != at), None), tail, at) for at in labels[:1]
        ]
        return labelled + [
            self.option(head, at, tail, *([None] if set(labels) - {at} else [])) for at in relations[:3]
        ]


def share(pattern: re.Pattern[str], values: Sequence[str]) -> float:
    """The fraction of the values that match the pattern in full."""
    return sum(map(bool, map(pattern.fullmatch, values))) / max(1, len(values))


def overlap(one: Sequence[str], other: Sequence[str]) -> float:
    """The Jaccard index of two columns: the fraction of all their distinct values that both have."""
    return len(set(one) & set(other)) / max(1, len({*one, *other}))


def holds_both_labels(values: Sequence[str]) -> bool:
    """Whether every value is a label, such as 1 or -1, and both true and false occur."""
    return {LABELS.get(value.strip().lower()) for value in values} == {True, False}


def are_ratings(values: Sequence[str], items: Sequence[str]) -> bool:
    """Whether `values` are integers of at most 10, beside a column of varied and larger integer `items`."""
    if not (values and items and all(value.isdecimal() and len(value) < 19 for value in [*values, *items])):
        return False
    highest = max(map(int, values))
    # Three items are enough beside the usual five stars. A longer scale needs as many items as it has values.
    is_varied = len(set(items)) >= (3 if highest <= 5 else max(3, len(set(values))))
    return highest <= _HIGHEST_RATING and 1.5 * highest < max(map(int, items)) and is_varied


def _likely_ends(columns: Mapping[int, Sequence[str]], is_sample: bool) -> tuple[int, int] | None:
    """Guess the positions of head and tail from the columns' values, or return None.

    They are the two columns that share the most names, or else the two beside the likeliest relation.
    `is_sample` says that the values were drawn from the whole table, and are not just its first rows.
    """
    # Ratings share values with the users' ids only by chance.
    if 0 in columns and are_ratings(columns.get(2, ()), columns.get(1, ())):
        return 0, 1
    # Small numbers are shared by chance more often than names are.
    shared = {
        (one, other): len(set(columns[one]) & set(columns[other]))
        for one, other in combinations(sorted(columns), 2)
        if overlap(columns[one], columns[other]) >= (0.3 if share(NUMBER, columns[one]) == 1 else 0.15)
    }
    if shared and max(shared.values()) > 1:
        return max(shared, key=shared.__getitem__)
    distinct = {at: len(set(columns[at])) for at in sorted(columns)[:3]}
    if len(distinct) < 2:
        return None
    first, second, *third = distinct
    if third:
        (last,) = third
        verbs = [at for at in distinct if share(VERB, columns[at]) > 0.5]
        has_numbers = any(share(NUMBER, columns[at]) > 0.5 for at in distinct)
        if len(verbs) == 1 and distinct[verbs[0]] == min(distinct.values()) and not has_numbers:
            head, tail = sorted(distinct.keys() - verbs)
            return head, tail
        if distinct[second] <= min(distinct[first], distinct[last]):
            return first, last
        # The first rows of a sorted file have few heads too, so only a sample can tell.
        if 10 * distinct[first] <= min(distinct[second], distinct[last]):
            return (second, last) if is_sample else None
        if distinct[last] > distinct[second] and share(NUMBER, columns[last]) <= 0.5:
            return None
    # A second column with few values is more likely a relation whose tails are numbers.
    return (first, second) if len(columns) < 5 and 4 * distinct[second] > distinct[first] else None
