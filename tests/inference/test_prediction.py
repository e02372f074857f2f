from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dist_rte.errors import InputError
from tests.data.graphs import COLUMNS
from tests.inference.conftest import KNOWN, NAMES, RELATIONS

REFLEXIVE = {relation for head, relation, tail in KNOWN if head == tail}
SEEN = {(row[1], column, row[column]) for row in KNOWN for column in (0, 2)}


def assert_are_the_best(model, rows, query, top=10, known=False, type_constrained=False, candidates=None):
    """By scoring every triple that would fill the query's blank."""
    blank = query.index(None)
    choices = [[name] for name in query]
    choices[blank] = set(candidates) if candidates is not None else RELATIONS if blank == 1 else NAMES
    triples = [row for row in product(*choices) if known or row not in KNOWN]
    if blank != 1:
        triples = [row for row in triples if row[0] != row[2] or row[1] in REFLEXIVE]
    if type_constrained:
        ends = (0, 2) if blank == 1 else (blank,)
        triples = [row for row in triples if all((row[1], end, row[end]) in SEEN for end in ends)]
    columns = [[row[column] for row in triples] for column in range(3)]
    scores = dict(zip(triples, model.score(*columns, side=("head", None, "tail")[blank]), strict=True))
    best = pytest.approx(sorted(scores.values(), reverse=True)[:top], abs=1e-9)
    assert [row["score"] for row in rows] == best
    assert [scores.pop(tuple(row[role] for role in COLUMNS)) for row in rows] == best


@st.composite
def queries(draw, blanks):
    query = [draw(st.sampled_from(names)) for names in (NAMES, RELATIONS, NAMES)]
    query[draw(st.sampled_from(blanks))] = None
    return query


options = st.fixed_dictionaries(
    {"top": st.sampled_from([1, 3, 10, 500]), "known": st.booleans(), "type_constrained": st.booleans()}
)


@given(st.lists(queries([0, 1, 2]), max_size=6), options)
def test_each_query_of_a_batch_gets_the_best_scored_triples(model, batch, options):
    columns = {role: [query[column] for query in batch] for column, role in enumerate(COLUMNS)}
    rows = model.predict(**columns, **options).to_pylist()
    assert [row["query"] for row in rows] == sorted(row["query"] for row in rows)
    for place, query in enumerate(batch):
        own = [row for row in rows if row["query"] == place]
        assert [row["rank"] for row in own] == list(range(1, len(own) + 1))
        assert_are_the_best(model, own, query, **options)


@given(queries([0, 1, 2]), options, st.data())
def test_answers_keep_to_the_candidates(model, query, options, data):
    names = st.sampled_from(NAMES if query[1] else RELATIONS)
    options = options | {"candidates": data.draw(st.lists(names, max_size=80))}
    table = model.predict(**dict(zip(COLUMNS, query, strict=True)), **options)
    assert table.column_names == [*COLUMNS, "score"]
    assert_are_the_best(model, table.to_pylist(), query, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model": "rte", "biases": True, "reciprocal": True},
        {"model": "transe", "norm": "l1", "reciprocal": True},
        {"model": "complex"},
        {"model": "sme"},
        {"model": "roth"},
        {"model": "unstructured"},
    ],
    ids=str,
)
@pytest.mark.parametrize("query", [["e20", "shift 1", None], [None, "shift 1", "e20"], ["e20", None, "e21"]])
def test_any_model_predicts_as_it_scores(trained, settings, query):
    model = trained(**settings)
    table = model.predict(**dict(zip(COLUMNS, query, strict=True)), top=2)
    assert_are_the_best(model, table.to_pylist(), query, top=2)


@pytest.mark.parametrize("top", [0, 2.5, "3"])
def test_top_is_a_positive_whole_number(model, top):
    with pytest.raises(InputError, match="top must be"):
        model.predict(head="e20", relation="shift 0", top=top)
