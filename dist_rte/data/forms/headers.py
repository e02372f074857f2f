"""The names that the field gives to columns, and how to tell a header from a row of data."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from dist_rte.data.forms.preview import NUMBER

_USUAL_NAMES = {
    "head": "head subject subj sub source src from lhs h s subjekt sujet sujeto",
    "relation": "relation predicate pred rel property relationship metaedge interaction relationtype "
    "relationshiptype reltype edgetype r p prädikat prédicat predicado",
    "tail": "tail object obj target tgt dst dest destination to rhs t o objekt objet objeto",
    "label": "label truth istrue ispositive",
    "negated": "negated negation isnegated isnegative",
    "qualifier": "qualifier qualifiers",
    "modifier": "predicatemodifier",
}
_ROLES = {name: role for role, names in _USUAL_NAMES.items() for name in names.split()}
# These are a head and a tail only together. Entities have such names too, so they do not prove a header.
_NUMBERED = "id node entity ent e vertex protein gene drug item word concept term name"
_PAIRS = [
    *((f"{stem}1", f"{stem}2") for stem in _NUMBERED.split()),
    *((f"{stem}a", f"{stem}b") for stem in ("node", "entity", "protein", "gene", "itemid")),
    *((f"x{end}", f"y{end}") for end in ("index", "id", "name")),
    *(("user", thing) for thing in ("item", "movie", "product", "book")),
    ("startid", "endid"),
    ("startnode", "endnode"),
    ("child", "parent"),
    ("u", "v"),
]
# In a table of a hierarchy, a column is the parent or the child if its name has one of these words.
_PARENT_WORDS = {"parent", "ancestor", "hypernym", "superclass", "supertype", "broader"}
_LISTS_OF_PARENTS = {"parents", "ancestors", "hypernyms", "superclasses"}
_CHILD_WORDS = {"child", "descendant", "hyponym", "subclass", "subtype", "narrower"}
# These name a parent only beside the name of its child.
_CHILD_BESIDE = {
    **{stem: f"sub{stem}" for stem in ("category", "class", "type", "group", "topic")},
    **dict.fromkeys(("manager", "supervisor"), "employee"),
}
# Beside a parent, a column of such a name is the child. The earlier lists come first.
_OWN_NAMES = ("id code curie iri uri", "name node entity term word concept class category synset taxon")
_NEO4J = {"START_ID": "subject", "TYPE": "predicate", "END_ID": "object"}
_SUFFIX = re.compile(r"(?<=.)( (id|name|index|idx|node|entity|curie|uri|iri))+$|(?<=[a-z]{4})id$")
_MEASURES = "weight score rating confidence probability prob count value time timestamp date year"
_OTHER_WORDS = (
    "index idx curie uri iri type kind category class description title text symbol edge link verb effect "
    "column col field attribute start end user movie product child parent disease compound u v "
    "who what whom person city country"
)
_WORDS = {*_ROLES, *f"{_NUMBERED} {_MEASURES} {_OTHER_WORDS}".split()}
_LIKE_A_RELATION = re.compile("rel|pred|prop|type|kind|verb|edge|link|action|role|class|category|mode|effect")


def words_of(name: str) -> str:
    """A column's name as lower-case words: `#FromNodeId` gives `from node id`."""
    if found := re.search(r":(START_ID|TYPE|END_ID)\b", name):
        return _NEO4J[found[1]]
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def stem_of(name: str) -> str:
    """A column's name as one lower-case word, without an ending such as `_id`: `Tail_ID` gives `tail`."""
    return _SUFFIX.sub("", words_of(name)).replace(" ", "")


def role_of(name: str) -> str | None:
    """The role of a column that has one of the usual names, such as `Subject` or `tail_id`."""
    return _ROLES.get(stem_of(name))


def columns_for(role: str, names: Sequence[str]) -> list[int]:
    """The positions of the columns whose names fit `role` best. More than one means that they tie."""
    stems = list(map(stem_of, names))
    # In KGX and SSSOM, `source` beside `subject` is provenance, and `relation` beside `predicate` a detail.
    preferred = {role, "subject", "predicate", "object"}
    ranks = {
        at: (stem not in preferred, stem != words_of(name))
        for at, (name, stem) in enumerate(zip(names, stems, strict=True))
        if _ROLES.get(stem) == role
    }
    if "subject" in stems and "predicate" in stems:
        ranks = {at: rank for at, rank in ranks.items() if stems[at] != "relation"}
    return [at for at, rank in ranks.items() if rank == min(ranks.values())]


def paired_columns(names: Sequence[str]) -> list[tuple[int, int]]:
    """The positions of each head and tail that are named as a pair, such as `protein1` and `protein2`."""
    spellings = [{stem_of(name), words_of(name).replace(" ", "")} for name in names]
    return [
        (first, second)
        for head, tail in _PAIRS
        for first in range(len(names))
        if head in spellings[first]
        for second in range(len(names))
        if tail in spellings[second]
    ]


def parent_columns(names: Sequence[str]) -> list[int]:
    """The positions of the columns that are named like a parent, as `parent_id` and `hypernym` are.

    If there is none, a column is the parent by contrast: `category` beside `subcategory`.
    """
    stems = list(map(stem_of, names))
    return [
        at
        for at, name in enumerate(names)
        if lists_parents(name) or not _PARENT_WORDS.isdisjoint([stems[at], *words_of(name).split()])
    ] or [at for at, stem in enumerate(stems) if _CHILD_BESIDE.get(stem) in stems]


def lists_parents(name: str) -> bool:
    """Whether a column's name is a plural such as `Parents`, so that a cell may list several."""
    return stem_of(name) in _LISTS_OF_PARENTS


def child_and_parent(names: Sequence[str]) -> tuple[int, int] | None:
    """The positions of the child and the parent, if the names of a hierarchy's columns leave no doubt."""
    parents = parent_columns(names)
    if len(parents) != 1:
        return None
    words = {at: words_of(name).split() for at, name in enumerate(names) if at != parents[0]}
    # `parent_tax_id` refers to `tax_id`.
    referred = [word for word in words_of(names[parents[0]]).split() if word not in _PARENT_WORDS]
    for children in (
        [at for at in words if not _CHILD_WORDS.isdisjoint([stem_of(names[at]), *words[at]])],
        [at for at in words if stem_of(names[at]) == _CHILD_BESIDE.get(stem_of(names[parents[0]]))],
        [at for at in words if referred and words[at][-len(referred) :] == referred],
        *([at for at in words if words[at] and words[at][-1] in own.split()] for own in _OWN_NAMES),
    ):
        if children:
            return (children[0], parents[0]) if len(children) == 1 else None
    return None


def names_child_and_parent(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row is the header of a hierarchy, and not an edge such as `child.n.01`, `parent.n.01`."""
    if not child_and_parent(row) or any(map(str.isdigit, "".join(row))):
        return False
    return {cell for other in below if other != row for cell in other if cell}.isdisjoint(row)


def is_measure(name: str) -> bool:
    """Whether a column is named like a weight or a time."""
    return words_of(name).rpartition(" ")[2] in _MEASURES.split()


def may_be_relation(name: str) -> bool:
    """Whether a column's name, such as `edge_kind` or `action`, suggests that it holds relations."""
    return bool(_LIKE_A_RELATION.search(name.lower())) and not is_measure(name)


def position_of(name: str, names: Sequence[str]) -> int | None:
    """The column that a user means by `name`: the one spelt so, or else one that differs only in case."""
    exact = [at for at, each in enumerate(names) if each.strip() == name]
    loose = [at for at, each in enumerate(names) if each.strip(" #").lower() == name.strip(" #").lower()]
    return next(iter(exact or loose), None)


def roles_in(names: Iterable[str], letters: bool = False) -> set[str]:
    """Which of head, relation and tail these names stand for. `s` or `h` counts only with `letters`."""
    roles = {role_of(name) for name in names if letters or len(stem_of(name)) > 1}
    return {role for role in ("head", "relation", "tail") if role in roles}


def names_every_role(row: Sequence[str], letters: bool = False) -> bool:
    """Whether a row has the usual names of head, tail and, if it has over two cells, relation."""
    needed = {"head", "tail"} if len(row) == 2 else {"head", "relation", "tail"}
    return needed <= roles_in(row, letters) or {"node1", "label", "node2"} <= set(map(stem_of, row))


def is_header(row: Sequence[str], below: Sequence[Sequence[str]]) -> Literal["yes", "maybe", "no"]:
    """Whether the first row of a table names its columns, judged by its words and by the rows below it."""
    roles = roles_in(row)
    if names_every_role(row) or {"head", "tail"} <= roles:
        return "yes"
    cells, below = [cell for cell in row if cell.strip()], [other for other in below if other != row]
    if len(roles) > 1 and not below:
        return "maybe"
    if list(row) == ["", *map(str, range(len(row) - 1))]:  # as pandas writes a table without names
        return "yes"
    # `node1` is a name if `node7` is one.
    seen = {with_zeros(cell) for other in below for cell in other}
    if not below or any(NUMBER.fullmatch(cell) or with_zeros(cell) in seen for cell in cells):
        return "no"
    columns = ([other[at] for other in below if at < len(other)] for at in range(len(row)))
    heads_numbers = any(len(column) > 2 and all(map(NUMBER.fullmatch, column)) for column in columns)
    words = sum(not _WORDS.isdisjoint([stem_of(cell), _last_word(cell)]) for cell in cells)
    if heads_numbers or words >= min(len(cells), max(3, len(cells) / 2)):
        return "yes"
    return "maybe" if 2 * words > len(cells) else "no"


def published_names(rows: Sequence[Sequence[str]]) -> list[str] | None:
    """Names for the columns, if the rows have the headerless layout of Freebase, OpenBioLink or GAF."""
    if all(len(row) == 4 and row[3] == "." for row in rows):  # Freebase
        return ["subject", "predicate", "object", "dot"]
    if all(
        len(row) == 6 and ":" in row[0] and row[1].isupper() and ":" in row[2] and row[4] in ("0", "1")
        for row in rows
    ):  # OpenBioLink
        return ["subject", "predicate", "object", "quality", "label", "database"]
    if all(15 <= len(row) <= 17 and row[4].startswith("GO:") for row in rows):  # Gene Ontology's GAF
        return ["database", "subject", "symbol", "qualifier", "object"]
    return None


def with_zeros(cell: str) -> str:
    """A name with 0 for each number in it, so that `node1` and `node27` compare equal."""
    return re.sub(r"\d+", "0", cell.strip())


def _last_word(cell: str) -> str:
    """The last word of a cell, in lower case and without a final number: `Drug Name 2` gives `name`."""
    return words_of(cell).rstrip("0123456789 ").rpartition(" ")[2]
