"""Which column is the head, the relation, the tail and the label."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dist_rte.data.forms.rows import LABELS, NAME_COLUMNS, Sieve, checked_rows
from dist_rte.errors import InputError
from dist_rte.settings.data import NO_COLUMN, ReadingSettings

ONLY_RELATION = "related_to"

_USUAL_NAMES = {
    "head": "head subject subj source src from lhs headentity h s",
    "relation": "relation predicate pred rel property relationship relationtype edgetype r p",
    "tail": "tail object obj target dst destination to rhs tailentity t o",
    "label": "label",
}
_ROLES = {name: role for role, names in _USUAL_NAMES.items() for name in names.split()}
_LIKE_A_RELATION = re.compile("rel|pred|prop|type|kind|verb|edge|link|action|role|class|category")
_NAME_THEM = "name the columns with --columns HEAD,RELATION,TAIL"


@dataclass(frozen=True)
class Columns:
    positions: dict[str, int]
    constants: dict[str, str]  # for the roles that are the same in every row
    label_is_guess: bool = False

    def checked(self, values: dict[str, pa.StringArray], sieve: Sieve) -> pa.Table:
        """The rows, given the `values` at the positions."""
        constants = {role: pa.repeat(name, len(sieve.is_out)) for role, name in self.constants.items()}
        return checked_rows(values | constants, sieve, self.label_is_guess)


def role_of(column_name: str) -> str | None:
    """Head, relation, tail or label, if this is one of their usual names, such as `Subject` or `tail_id`."""
    return _ROLES.get(re.sub(r"[ _-](id|name)$|[ _\"-]", "", _plain(column_name)))


def roles_in(names: Iterable[str]) -> set[str]:
    return set(NAME_COLUMNS).intersection(filter(None, map(role_of, names)))


def asked_names(reading: ReadingSettings) -> list[str]:
    """The names, unlike the numbers, that the user gave for the parts of a triple."""
    asked = [entry for role, entry in reading.named_columns().items() if role != "label"]
    return [entry for entry in asked if entry != NO_COLUMN and not entry.isdecimal()]


def position_of(name: str, names: Sequence[str]) -> int | None:
    found = [at for at, each in enumerate(names) if each.strip() == name]
    return next(iter(found or (at for at, each in enumerate(names) if _plain(each) == _plain(name))), None)


def choose_columns(
    origin: object,
    names: Sequence[str] | int,
    sample: Callable[[int], Sequence[Any]],
    reading: ReadingSettings,
    partition: Mapping[str, str],
) -> Columns:
    """`names` is the number of columns if they have none, and `sample` gives a column's first values."""
    own = [""] * names if isinstance(names, int) else list(names)
    taken = {*own, *filter(None, map(role_of, own))}
    every = [*own, *(key for key in partition if key not in taken and role_of(key) not in taken)]
    try:
        if reading.columns:
            positions = _as_asked(every, reading.named_columns())
        elif isinstance(names, int):
            positions = _usual(every, ["relation"]) | _by_order(names)
        else:
            positions = _by_name(every)
        # Even where the user names only the triple, a false row must not pass for a true one.
        spare = 3 if names == 4 else _usual(every, ["label"]).get("label")
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    is_open = "label" not in positions and "label" not in reading.named_columns()
    is_guess = False
    if is_open and spare is not None and spare not in positions.values():
        values = sample(spare) if spare < len(own) else [partition[every[spare]]]
        if not reading.columns or 2 * sum(_plain(str(value)) in LABELS for value in values) > len(values):
            positions["label"], is_guess = spare, names == 4
    constants = {role: partition[every[at]] for role, at in positions.items() if at >= len(own)}
    return Columns(
        {role: at for role, at in positions.items() if at < len(own)},
        constants if "relation" in positions else constants | {"relation": ONLY_RELATION},
        is_guess,
    )


def _as_asked(names: list[str], asked: dict[str, str]) -> dict[str, int]:
    positions: dict[str, int] = {}
    for role, entry in asked.items():
        # Train often lacks the label that valid and test have.
        if entry == NO_COLUMN or (role == "label" and len(positions) == len(names)):
            continue
        at = int(entry) - 1 if entry.isdecimal() else position_of(entry, names)
        if at is None or not 0 <= at < len(names):
            found = _listed(names) if any(names) else f"{len(names)}, without names"
            raise InputError(f"--columns asks for column {entry}, but the columns are: {found}")
        if at in positions.values():
            raise InputError(f"--columns asks for column {entry} twice")
        positions[role] = at
    return positions


def _by_order(width: int) -> dict[str, int]:
    if not 2 <= width <= 4:
        raise InputError(f"there are {width} columns and no header: number them, as in --columns 1,2,3")
    return {role: at for at, role in enumerate(("head", "tail") if width == 2 else NAME_COLUMNS)}


def _by_name(names: list[str]) -> dict[str, int]:
    positions = _usual(names)
    if "head" not in positions or "tail" not in positions:
        raise InputError(
            f"expected columns named head, relation and tail, but found {_listed(names)}: {_NAME_THEM}"
        )
    first, last = sorted((positions["head"], positions["tail"]))
    others = [
        name
        for at, name in enumerate(names)
        if not role_of(name) and (first < at < last or _LIKE_A_RELATION.search(_plain(name)))
    ]
    if others and "relation" not in positions:
        head, tail = names[positions["head"]], names[positions["tail"]]
        raise InputError(
            f"the column {others[0]!r:.40} may be the relation: give --columns {head},{others[0]:.40},{tail} "
            f"if it is, and --columns {head},{tail} if not"
        )
    return positions


def _usual(names: list[str], roles: Iterable[str] = _USUAL_NAMES) -> dict[str, int]:
    positions = {}
    for role in roles:
        rivals = [name for name in names if role_of(name) == role]
        best = [name for name in rivals if _plain(name) == role] or rivals
        if len(best) > 1:
            raise InputError(f"the columns {' and '.join(rivals)} could each be the {role}: {_NAME_THEM}")
        if best:
            positions[role] = names.index(best[0])
    return positions


def _plain(name: str) -> str:
    return name.strip().lower()


def _listed(names: list[str]) -> str:
    return f"{', '.join(names):.300}"
