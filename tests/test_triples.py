import numpy as np

from dist_rte.triples import HEAD, TAIL, Side, as_records, as_rows

ROWS = np.array([[5, 3, 7], [1, 0, 2]], np.int32)


def test_a_side_finds_its_entities_in_rows_and_in_records():
    for side, entities in ((HEAD, [5, 1]), (TAIL, [7, 2])):
        assert ROWS[:, side.column].tolist() == as_records(ROWS)[side.field].tolist() == entities
    assert [side.other for side in Side] == [TAIL, HEAD]


def test_records_are_a_view_of_int32_rows_and_back():
    assert np.shares_memory(as_rows(as_records(ROWS)), ROWS)
    assert as_rows(as_records(ROWS[:0])).shape == (0, 3)


def test_rows_of_another_type_or_order_keep_their_values():
    assert as_records(ROWS.astype(np.int64)[:, ::-1]).tolist() == [(7, 3, 5), (2, 0, 1)]
