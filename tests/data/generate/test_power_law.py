from collections import Counter

import numpy as np
import pytest

from dist_rte.data.generate import power_law, write_power_law
from dist_rte.errors import InputError
from dist_rte.storage import Location
from tests.data.graphs import read_rows


def generated(folder, **options):
    assert write_power_law(Location.of(folder), **options) == options["triples"]
    return read_rows(folder)


def degrees(rows):
    return Counter(name for head, _, tail in rows for name in (head, tail))


@pytest.mark.parametrize("entities", [4, 5, 513, 9001])
def test_exactly_the_entities_asked_for_occur(tmp_path, monkeypatch, entities):
    monkeypatch.setattr(power_law, "_TRIPLES_PER_PART", 2000)
    assert len(degrees(generated(tmp_path, entities=entities, triples=entities))) == entities


def test_there_are_hubs_but_few_repeats(tmp_path):
    rows = generated(tmp_path, entities=8000, triples=40_000, relations=30)
    counts = list(degrees(rows).values())
    assert max(counts) > 10 * np.median(counts)
    assert len(set(rows)) > 0.98 * len(rows) == 0.98 * 40_000
    assert len({relation for _, relation, _ in rows}) == 30


def test_a_translation_fits_every_triple_without_collapsing_the_entities(tmp_path):
    """Each independent exact solution of head + relation = tail is one usable coordinate."""
    rows = generated(tmp_path, entities=520, triples=3000, relations=8)
    columns = {name: at for at, name in enumerate({name for row in rows for name in row})}
    equations = np.zeros((len(rows), len(columns)))
    for equation, row in zip(equations, rows, strict=True):
        np.add.at(equation, [columns[name] for name in row], [1, 1, -1])
    grid_axes, constant = 2, 1
    assert (
        len(columns) - np.linalg.matrix_rank(equations.T @ equations, hermitian=True) >= grid_axes + constant
    )


def test_the_seed_decides_the_graph(tmp_path):
    a, b, c = (generated(tmp_path / str(n), entities=50, triples=200, seed=n // 2) for n in range(3))
    assert a == b != c


def test_an_impossible_size_is_refused_before_writing(tmp_path):
    with pytest.raises(InputError, match="triples must be between 1 and"):
        write_power_law(Location.of(tmp_path), entities=10, triples=0)
    assert not list(tmp_path.iterdir())
