"""Stop a graph that cannot be what the user meant, because the wrong columns were taken for its triples."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.file_names import SPLITS
from dist_rte.data.forms.columns import ONLY_RELATION, ColumnRoles, header_advice
from dist_rte.data.forms.headers import stem_of, with_zeros
from dist_rte.data.forms.preview import FRACTION, NUMBER, VERB, are_ratings, overlap, share
from dist_rte.data.forms.relations import is_usual
from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.settings.data import ReadingSettings

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 20_000
_LONGEST_NAME = 200
# With fewer triples than these, a graph may look odd by chance.
_FEW, _SOME, _MANY = 3, 8, 50
_IDENTIFIER = re.compile(r"[A-Za-z][\w.]*::?[A-Z_]*\d+|[A-Z]+\d+|/m/\w+")  # GO:0005, Q42, /m/02mjmr
_NODE_TABLE = "If this is a table of nodes and their names, give the table of edges instead"


class GraphSample:
    """A uniform sample of the training triples, and the columns' roles, for checking plausibility."""

    def __init__(self, reading: ReadingSettings) -> None:
        self._reading = reading
        self._layouts: dict[str, dict[str, ColumnRoles]] = {}  # by split, and by description
        self._sample = pa.schema(
            {**dict.fromkeys(NAME_COLUMNS, pa.string()), "key": pa.float64()}
        ).empty_table()

    def add_table(self, split: str, table: pa.Table, layouts: dict[str, ColumnRoles]) -> None:
        """Sample the table's rows if they are train, and record the roles of the split's columns so far."""
        self._add_layouts(split, layouts)
        if split != "train" or not layouts:
            return
        # The sample is the rows with the smallest random keys, so that two samples can be merged.
        keys = np.random.default_rng([len(table), table.nbytes]).random(len(table))
        chosen = _smallest(keys)
        if len(self._sample) == _SAMPLE_ROWS:
            chosen = chosen[keys[chosen] < pc.max(self._sample["key"]).as_py()]
        columns = {
            role: pc.utf8_slice_codeunits(table[role].take(chosen), -_LONGEST_NAME) for role in NAME_COLUMNS
        }
        self._merge(pa.table(columns | {"key": keys[chosen]}))

    def add(self, other: "GraphSample") -> None:
        """Merge in the sample that another task has drawn."""
        for split, layouts in other._layouts.items():
            self._add_layouts(split, layouts)
        self._merge(other._sample)

    def check(self) -> None:
        """Raise an InputError if the graph is implausible, and otherwise log the role of each column."""
        if not self._reading.columns:
            for layouts in self._layouts.values():
                _check_parts_agree(list(layouts.values()))
        # Only tables have layouts. RDF, OBO and OpenKE say for themselves what is a head and a tail.
        train = [columns for columns in self._layouts.get("train", {}).values() if columns.preview.rows]
        if train and len(self._sample):
            self._check_triples(train[0])
        distinct: dict[str, ColumnRoles] = {}
        for layouts in self._layouts.values():
            distinct |= {
                description: it for description, it in layouts.items() if description not in distinct
            }
        log_layouts(distinct.values())

    def _check_triples(self, train: ColumnRoles) -> None:
        """Run the checks of the sampled triples that the user's flags have not settled."""
        rows = zip(*self._sample.select(NAME_COLUMNS).to_pydict().values(), strict=True)
        triples = list(dict.fromkeys(rows))
        tables = [(split, it) for split, layouts in self._layouts.items() for it in layouts.values()]
        if not self._reading.header:
            for _, columns in tables:
                _check_first_row(triples, columns, self._reading)
        if not self._reading.columns:
            if not (self._reading.is_for_hierarchy and _may_be_hierarchy(triples)):
                _check_roles(triples, train, self._reading.is_for_hierarchy)
            if len(self._layouts) == 1:
                _refuse_column_of_splits(train)
            for split, columns in tables:
                if split != "train":
                    _check_order_of_held_out(columns, {relation for _, relation, _ in triples})

    def _add_layouts(self, split: str, layouts: dict[str, ColumnRoles]) -> None:
        for description, columns in layouts.items():
            self._layouts.setdefault(split, {}).setdefault(description, columns)

    def _merge(self, rows: pa.Table) -> None:
        """Add rows to the sample, and keep those with the smallest random keys."""
        both = pa.concat_tables([self._sample, rows])
        self._sample = both.take(_smallest(both["key"].to_numpy()))


def log_layouts(layouts: Iterable[ColumnRoles]) -> None:
    """Log one line for each table that says which column took which role."""
    for columns in layouts:
        logger.info("Columns of %s: %s", columns.preview.origin, columns.describe())


def _smallest(keys: np.ndarray) -> np.ndarray:
    """The indexes of the smallest keys, as many as a sample holds, in no particular order."""
    return (
        np.argpartition(keys, _SAMPLE_ROWS)[:_SAMPLE_ROWS]
        if len(keys) > _SAMPLE_ROWS
        else np.arange(len(keys))
    )


def _check_parts_agree(layouts: list[ColumnRoles]) -> None:
    """Raise an InputError unless a split's files take their triples from the same columns.

    Columns are compared by name, or by position if one of the files has no header.
    """

    def used(columns: ColumnRoles, by_name: bool) -> dict[str, object]:
        names = columns.preview.names or []
        chosen = {role: at for role, at in columns.positions.items() if role in NAME_COLUMNS}
        return {role: names[at].strip().lower() if by_name else at for role, at in chosen.items()}

    for one, other in combinations(layouts, 2):
        by_name = bool(one.preview.names and other.preview.names)
        if used(one, by_name) != used(other, by_name):
            advice = [
                f"This part has {other.describe()}",
                f"The other has {one.describe()}",
                "Give only the files that are parts of one table, or save them with the same header",
            ]
            if used(one, False) == used(other, False):
                numbers = replace(other.preview, names=None, has_header_row=False)
                advice.append(
                    f"If both hold triples, give {numbers.flag(*map(other.positions.get, NAME_COLUMNS))}"
                )
            raise other.preview.error(f"its columns differ from those of {one.preview.origin}", advice)


def _check_order_of_held_out(columns: ColumnRoles, relations: set[str]) -> None:
    """Raise an InputError if a valid or test file has train's `relations` in another column than its own."""
    preview, positions = columns.preview, columns.positions
    if not positions.keys() >= {*NAME_COLUMNS} or preview.names is not None:
        return

    def known(role: str) -> float:
        values = preview.column(positions[role])
        return sum(value.strip() in relations for value in values) / max(1, len(values))

    # A few integer ids may be those of relations by chance.
    is_telling = len(preview.rows) >= _SOME or not share(NUMBER, list(relations))
    for role in ("head", "tail"):
        if is_telling and known("relation") < 0.5 and known(role) > 0.9:
            cause = (
                f"column {preview.title(positions[role])} is read as the {role}, but holds train's relations"
            )
            raise preview.error(cause, ["Add a header that names its columns head, relation and tail"])


def _refuse_column_of_splits(columns: ColumnRoles) -> None:
    """Raise an InputError if an ignored column assigns the rows to splits, which would be pooled."""
    preview = columns.preview
    for at, name in enumerate(preview.names or ()):
        splits = {SPLITS.get(value.lower()) for value in preview.column(at)}
        is_all_train = splits == {"train"} and "train" in preview.origin.rpartition("/")[2].lower()
        is_named_so = stem_of(name) in ("split", "set", "subset", "fold", "partition")
        if is_named_so and splits and None not in splits and not is_all_train:
            as_read = preview.flag(*map(columns.positions.get, NAME_COLUMNS))
            advice = [
                "To keep those splits, give a folder with a file for each, such as train.tsv and test.tsv",
                f"To pool the rows and draw new splits, give {as_read}",
            ]
            raise preview.error(f"column {preview.title(at)} divides the rows into splits", advice)


def _may_be_hierarchy(triples: list[tuple[str, ...]]) -> bool:
    """Whether triples have one relation, or one that means "is a", and are not a table of nodes' names.

    Their columns are then in the right places, even if all tails are the same or are codes such as `250.1`.
    """
    heads, relations, tails = zip(*triples, strict=True)
    is_one_kind = len(set(relations)) == 1 or sum(map(is_usual, relations)) > len(triples) / 10
    return is_one_kind and not _describes_identifiers(heads, tails)


def _check_roles(triples: list[tuple[str, ...]], columns: ColumnRoles, is_for_hierarchy: bool) -> None:
    """Raise an InputError, with the flags that fit, if the triples look as if their columns were mixed up."""
    heads, relations, tails = values = list(zip(*triples, strict=True))
    preview, positions = columns.preview, columns.positions
    if len(triples) < _FEW or not positions.keys() >= {"head", "tail"}:
        return
    is_guess = preview.names is None
    cause = _odd_values(heads, relations, tails, is_guess) or _odd_shape(heads, relations, tails, is_guess)
    if not cause:
        return
    as_read = preview.flag(*map(positions.get, NAME_COLUMNS))
    has_a_name_for_each_head = (
        len(triples) >= _SOME
        and len(set(heads)) == len(triples) <= len(set(relations)) / 0.9
        and not overlap(heads, relations)
        and max(share(VERB, tails), share(NUMBER, tails)) <= 0.5
    )
    if has_a_name_for_each_head or _describes_identifiers(heads, tails):
        advice = [_NODE_TABLE]
    else:
        sample = {
            positions[role]: it for role, it in zip(NAME_COLUMNS, values, strict=True) if role in positions
        }
        options = preview.advice(sample, may_be_pairs=is_for_hierarchy)
        advice = [option for option in options if not option.endswith(as_read)]
    raise preview.error(
        f"with {columns.describe().partition(';')[0]}, {cause}",
        [*advice, f"If the graph is meant to be so, give {as_read}"],
    )


def _odd_values(
    heads: Sequence[str], relations: Sequence[str], tails: Sequence[str], is_guess: bool
) -> str | None:
    """Say why a column's values do not suit its role, or return None. `is_guess` means it has no header."""
    count, has_one_relation = len(heads), len(set(relations)) == 1
    if share(FRACTION, tails) > 0.5 and not (share(FRACTION, heads) > 0.5 and overlap(heads, tails)):
        return "the tails are fractions, as weights are"
    if share(FRACTION, relations) > 0.5:
        return "the relations are fractions, as weights are"
    # One name throughout the middle column is a relation, as in `born`, and cannot be the tails.
    is_attribute = has_one_relation and relations[0] != ONLY_RELATION
    if is_guess and share(NUMBER, tails) > 0.9 and share(NUMBER, heads) < 0.5 and not is_attribute:
        return "the tails are numbers, but the heads are not"
    if len(set(tails)) == 1:
        is_number = bool(NUMBER.fullmatch(tails[0]))
        if (is_number or not has_one_relation) and count >= (_SOME if is_guess or is_number else _MANY):
            return f"every tail is {tails[0]!r:.40}"
    if not is_guess or count < _SOME:
        return None
    if all(
        head[0] + tail[-1] in ("()", "[]") and head[-1] != tail[-1]
        for head, tail in zip(heads, tails, strict=True)
    ):
        return "the brackets around each row have become part of the names. Save it without them"
    if _describes_identifiers(heads, tails):
        return "each head is an identifier with one row, and the tails are not identifiers"
    for role, names in (("heads", heads), ("tails", tails)):
        if share(VERB, names) > 0.6 and share(VERB, relations) < 0.2 and len({*names}) < len({*relations}):
            return f"the {role} read like relations, and the relations do not"
    return None


def _odd_shape(
    heads: Sequence[str], relations: Sequence[str], tails: Sequence[str], is_guess: bool
) -> str | None:
    """Say why the columns' sizes or shared names are unlike a graph's, or return None.

    The columns hold distinct triples. `is_guess` means that the table has no header.
    """
    count, linked = len(heads), overlap(heads, tails)
    head_count, relation_count, tail_count = (len(set(it)) for it in (heads, relations, tails))
    # Integer ids of relations and of entities coincide by chance, since both count from 0.
    are_ids = share(NUMBER, relations) > 0.9
    for role, names, distinct, others in (
        ("heads", heads, head_count, tail_count),
        ("tails", tails, tail_count, head_count),
    ):
        if names == relations or len(set(names) & set(relations)) < 2:
            continue
        shared = overlap(names, relations)
        is_telling = not are_ids or (count >= _SOME and relation_count >= max(4, distinct / 2))
        outnumbers = is_guess and count >= _SOME and relation_count > max(3, 1.5 * others - 2)
        if shared > 0.2 and ((is_telling and shared > 2 * linked) or (outnumbers and shared > linked)):
            return f"the relations are also {role}, as if they were entities"
    # A graph of ten entities or fewer has small integers as its tails too, but most often counts from 0.
    if is_guess and count >= _SOME and are_ratings(tails, relations) and not (linked > 0.5 and "0" in tails):
        return "the tails are small integers, as ratings are"
    if count >= _SOME and linked < (0.5 if are_ids else 0.25):
        if relation_count >= max(2 * tail_count, 4 if is_guess else _MANY):
            return f"{count:,} triples have {relation_count:,} relations, but only {tail_count:,} tails"
        if relation_count >= max(4 * head_count, _MANY):
            return f"{count:,} triples have {relation_count:,} relations, but only {head_count:,} heads"
    is_crowded = relation_count > (0.5 if are_ids or count > _SAMPLE_ROWS / 2 else 0.9) * count
    if count >= _MANY and is_crowded and linked < 0.1:
        return f"{count:,} triples have as many as {relation_count:,} relations"
    return None


def _describes_identifiers(heads: Sequence[str], tails: Sequence[str]) -> bool:
    """Whether each row pairs an identifier such as `GO:0005` with a text, and neither occurs again."""
    is_one_to_one = len({*heads, *tails}) == 2 * len(heads)
    are_texts = not any(
        ":" in tail or NUMBER.fullmatch(tail) or _IDENTIFIER.fullmatch(tail) for tail in tails[:_SOME]
    )
    return is_one_to_one and share(_IDENTIFIER, heads) > 0.9 and are_texts


def _check_first_row(triples: list[tuple[str, ...]], columns: ColumnRoles, reading: ReadingSettings) -> None:
    """Raise an InputError if the first row is the only triple that shares no name with any other.

    That is how a header of unknown names looks once it has been read as a triple.
    """
    preview = columns.preview
    places = {role: at for role, at in columns.positions.items() if role in NAME_COLUMNS}
    rows = [
        tuple(row[at].strip() for at in places.values())
        for row in preview.rows
        if len(row) > max(places.values())
    ]
    if preview.names is not None or len(set(rows)) < _SOME:
        return
    order = [NAME_COLUMNS.index(role) for role in places]
    first, distinct = set(map(with_zeros, rows[0])), {rows[0]}
    for row in chain(rows, (tuple(triple[at].strip() for at in order) for triple in triples)):
        if row not in distinct and first.intersection(map(with_zeros, row)):
            return  # as nearly every graph does within a few rows
        distinct.add(row)
    uses = Counter(name for row in distinct for name in set(map(with_zeros, row)))
    # It is no sign if other triples stand alone too, or in a small graph have a relation of their own.
    telling = [order.index(1)] if "relation" in places and len(distinct) < _MANY else range(len(order))
    if (
        sum(all(uses[with_zeros(row[at])] == 1 for at in telling) for row in distinct)
        <= 1 + len(distinct) // 1000
    ):
        raise preview.error(
            "no other triple has any name of the first row, which may be a header",
            header_advice(preview, reading),
        )
