"""Attributes: the optional named columns that triples and entities may have, such as a weight or a type.

To add one, declare it in `TRIPLE_ATTRIBUTES` or `ENTITY_ATTRIBUTES`. `prepare` then stores the column of that
name from the tables that it is given, and counts it in the fingerprint. `PreparedGraph` returns it by name.
A graph that lacks the column costs nothing more, and keeps its fingerprint.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class TripleAttribute:
    """The declaration of a numeric column that triples may have beside head, relation and tail.

    Attributes:
        type: The stored type. One that train keeps takes four bytes, as every field of a `TRIPLE` does.
        default: The value of a row that has none, in a split where other rows have one.
        merge_repeats: Combines the values of train rows that are the same triple, in float64. Their order
            must not matter to it, as with `np.add` or `np.maximum`. If None, only valid and test keep the
            column. Given valid and test rows are never merged.
    """

    type: pa.DataType
    default: float
    merge_repeats: np.ufunc | None = None

    @property
    def dtype(self) -> np.dtype:
        """The stored type as NumPy names it."""
        return np.dtype(self.type.to_pandas_dtype())

    def defaults(self, rows: int) -> np.ndarray:
        """Return the default value, `rows` times."""
        return np.full(rows, self.default, self.dtype)


# Whether a row is a true triple. Train keeps only the true rows, and so needs no such column.
LABEL = "label"

TRIPLE_ATTRIBUTES: dict[str, TripleAttribute] = {LABEL: TripleAttribute(pa.bool_(), default=True)}

# What people call an entity whose name is an identifier.
ENTITY_LABEL = "label"

# Each type is a number, text, or a list of those. An entity that has no value gets null.
ENTITY_ATTRIBUTES: dict[str, pa.DataType] = {ENTITY_LABEL: pa.string()}


def attributes_among(columns: Collection[str], split: str) -> tuple[str, ...]:
    """Return, in sorted order, those of `columns` that are triple attributes which `split` keeps."""
    return tuple(
        name
        for name, attribute in sorted(TRIPLE_ATTRIBUTES.items())
        if name in columns and (split != "train" or attribute.merge_repeats)
    )


def values_of(table: pa.Table, names: Iterable[str]) -> dict[str, np.ndarray]:
    """Return the named triple attributes of a table's rows. A null or a missing column gives the default."""
    values = {}
    for name in names:
        attribute = TRIPLE_ATTRIBUTES[name]
        if name in table.column_names:
            # Narrowing float64 to float32 rounds, which is wanted. Any other loss raises.
            column = table[name].cast(attribute.type, safe=not pa.types.is_floating(attribute.type))
            values[name] = column.fill_null(attribute.default).to_numpy()
        else:
            values[name] = attribute.defaults(len(table))
    return values


def entity_table_name(attribute: str) -> str:
    """Return the name of the prepared graph's table that holds an entity attribute."""
    return f"entity_{attribute}"


def require_declared(triple_types: Mapping[str, str], entity_types: Mapping[str, str]) -> None:
    """Raise a ValueError unless each stored attribute, given by name and type, is declared with that type."""
    declared_for_triples = {name: attribute.type for name, attribute in TRIPLE_ATTRIBUTES.items()}
    for stored, declared in ((triple_types, declared_for_triples), (entity_types, ENTITY_ATTRIBUTES)):
        for name, stored_type in stored.items():
            if name not in declared or str(declared[name]) != stored_type:
                raise ValueError(f"the attribute {name} of type {stored_type} is unknown")
