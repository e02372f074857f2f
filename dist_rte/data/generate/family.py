"""A generated graph of family trees. Each family descends from one couple, whose children marry newcomers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.generate.parts import generator_for, require_between, write_parts
from dist_rte.data.layout import MAX_ENTITIES
from dist_rte.storage import Location

_PEOPLE_PER_FAMILY = 45  # about four generations
_PEOPLE_PER_PART = 50_000
_MARRIAGE_RATE = 0.6

_MEN = """
    Amir Bruno Chen Dario Emeka Felix Goran Hugo Ivan Jonas Kofi Luca Mateo Nils Omar Pavel Quinn Ravi Sami
    Tariq Umar Viktor Wei Xavier Yusuf Zane Anton Bilal Carlos Diego Elias Farid Gustav Hiro Isaac Jamal
"""
_WOMEN = """
    Ada Bianca Clara Dalia Elena Farah Greta Hana Ines Julia Keiko Leila Maya Nadia Olga Priya Qing Rosa Sara
    Tara Uma Vera Wanda Ximena Yara Zoe Amara Bea Carmen Daria Esther Freya Gita Helga Iris Jana
"""
_SURNAMES = """
    Okafor Lindqvist Tanaka Moreau Silva Novak Haddad Kowalski Patel Rossi Nguyen Fischer Mensah Garcia
    Ivanov Kim Murphy Demir Jansen Costa Virtanen Horvat Sharma Abebe Larsen Ortiz Wang Dubois Popescu Cohen
"""

Pairs = np.ndarray  # [2, n]: each column says that the first person stands in some relation to the second


@dataclass(frozen=True)
class _Trees:
    """Some families: each person's family number and sex, and who is whose parent or spouse."""

    family: np.ndarray
    is_female: np.ndarray
    parent: Pairs
    couples: Pairs


def write_family(out: Location, *, entities: int = 700, seed: int = 0) -> int:
    """Write every true kinship triple among `entities` people, and return how many there are."""
    require_between("entities", entities, 2, MAX_ENTITIES)
    return write_parts(out, _parts(entities, generator_for(seed)))


def _parts(entities: int, random: np.random.Generator) -> Iterator[pa.Table]:
    parts, first_family = -(-entities // _PEOPLE_PER_PART), 0
    for part in range(parts):
        people = (entities + part) // parts
        families = max(1, people // _PEOPLE_PER_FAMILY)
        trees = _grow(people, families, random)
        names = name_people(trees.family + first_family, trees.is_female)
        first_family += families
        kinship = _kinship(trees)
        heads, tails = np.hstack(list(kinship.values()))
        relations = np.repeat(np.arange(len(kinship)), [pairs.shape[1] for pairs in kinship.values()])
        yield pa.table(
            {
                "head": names.take(heads),
                "relation": pa.array(kinship).take(relations),
                "tail": names.take(tails),
            }
        )


def _grow(people: int, families: int, random: np.random.Generator) -> _Trees:
    """Return family trees of exactly `people` people, made by adding generations to all families together."""
    family, is_female = np.tile(np.arange(families), 2), np.repeat([True, False], families)
    couples = [np.arange(2 * families).reshape(2, -1)]
    parent = [np.empty((2, 0), np.int64)]
    while len(family) < people:
        births = random.integers(2, 5, couples[-1].shape[1])
        born_to = np.repeat(np.arange(len(births)), births)[: people - len(family)]
        children = len(family) + np.arange(len(born_to))
        parent += [np.stack([partners[born_to], children]) for partners in couples[-1]]
        family = np.append(family, family[couples[-1][0, born_to]])
        is_female = np.append(is_female, random.random(len(children)) < 0.5)
        # The eldest always marries, so that no family dies out.
        marries = (np.diff(born_to, prepend=-1) > 0) | (random.random(len(children)) < _MARRIAGE_RATE)
        married = children[marries][: people - len(family)]
        couples.append(np.stack([married, len(family) + np.arange(len(married))]))
        family, is_female = np.append(family, family[married]), np.append(is_female, ~is_female[married])
    return _Trees(family, is_female, np.hstack(parent), np.hstack(couples))


def _kinship(trees: _Trees) -> dict[str, Pairs]:
    """Return the pairs of people in each kinship relation. Uncles, nieces, cousins and so on are by blood."""
    parent, child = trees.parent, trees.parent[::-1]
    sibling = _chain(child, parent)
    sibling = sibling[:, sibling[0] != sibling[1]]
    grandparent = _chain(parent, parent)
    generations = [parent, grandparent]
    while generations[-1].size:
        generations.append(_chain(generations[-1], parent))
    parents_sibling = _chain(sibling, parent)
    is_aunt, is_niece = trees.is_female[parents_sibling]
    return {
        "parent_of": parent,
        "child_of": child,
        "spouse_of": np.hstack([trees.couples, trees.couples[::-1]]),
        "sibling_of": sibling,
        "grandparent_of": grandparent,
        "grandchild_of": grandparent[::-1],
        "ancestor_of": np.hstack(generations),
        "cousin_of": _chain(child, parents_sibling),
        "uncle_of": parents_sibling[:, ~is_aunt],
        "aunt_of": parents_sibling[:, is_aunt],
        "nephew_of": parents_sibling[::-1, ~is_niece],
        "niece_of": parents_sibling[::-1, is_niece],
    }


def _chain(first: Pairs, second: Pairs) -> Pairs:
    """Return the distinct pairs (a, c) for which some b has (a, b) in `first` and (b, c) in `second`."""
    second = second[:, np.argsort(second[0], kind="stable")]
    starts, stops = (np.searchsorted(second[0], first[1], side) for side in ("left", "right"))
    counts = stops - starts
    matches = np.arange(counts.sum()) + np.repeat(stops - np.cumsum(counts), counts)
    keys = np.unique(np.repeat(first[0], counts) * _PEOPLE_PER_PART + second[1, matches])
    return np.stack(np.divmod(keys, _PEOPLE_PER_PART))


def name_people(family: np.ndarray, is_female: np.ndarray) -> pa.StringArray:
    """Return a distinct name for each person, such as "Ada Okafor", given their family numbers and sexes.

    Once the surnames run out, names are like "Ada Okafor 2". Once the given names do, like "Ada 2 Okafor".
    """
    groups = family * 2 + is_female
    order = np.argsort(groups, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    # Each family starts elsewhere in the lists, so that a given name says nothing of age.
    women, men = (_numbered(names.split(), rank, shift=7 * family) for names in (_WOMEN, _MEN))
    surnames = _numbered(_SURNAMES.split(), family, shift=np.zeros_like(family))
    return pc.binary_join_element_wise(pc.if_else(is_female, women, men), surnames, " ")


def _numbered(words: list[str], indexes: np.ndarray, shift: np.ndarray) -> pa.StringArray:
    """Return `words[index + shift]`, going round the list, with a number added from the second round on."""
    laps = indexes // len(words)
    numbers = pa.array(laps + 1, mask=laps == 0).cast(pa.string())
    chosen = pa.array(words).take((indexes + shift) % len(words))
    return pc.binary_join_element_wise(chosen, numbers, " ", null_handling="skip")
