"""Readable names, no two alike, for any number of people."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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


def name_people(family: np.ndarray, is_female: np.ndarray) -> pa.StringArray:
    """Such as "Ada Okafor". Once the lists run out: "Ada Okafor 2", and within a family "Ada 2 Okafor"."""
    groups = family * 2 + is_female
    order = np.argsort(groups, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    # Each family starts elsewhere in the lists, so that a given name says nothing of age.
    women, men = (_numbered(names.split(), rank, shift=7 * family) for names in (_WOMEN, _MEN))
    surnames = _numbered(_SURNAMES.split(), family, shift=np.zeros_like(family))
    return pc.binary_join_element_wise(pc.if_else(is_female, women, men), surnames, " ")


def _numbered(words: list[str], indexes: np.ndarray, shift: np.ndarray) -> pa.StringArray:
    laps = indexes // len(words)
    numbers = pa.array(laps + 1, mask=laps == 0).cast(pa.string())
    chosen = pa.array(words).take((indexes + shift) % len(words))
    return pc.binary_join_element_wise(chosen, numbers, " ", null_handling="skip")
