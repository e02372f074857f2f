import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dist_rte.data.stages.workspace import Workspace
from dist_rte.executor import LocalExecutor
from dist_rte.storage import Location


def workspace(slots, memory_mb):
    return Workspace(Location("unused"), LocalExecutor(slots), memory_mb)


@given(st.integers(1, 200), st.integers(1, 100_000))
def test_the_tasks_that_run_together_fit_in_the_memory_setting(slots, memory_mb):
    shared = workspace(slots, memory_mb)
    assert 0 < shared.tasks_at_once * shared.task_bytes <= memory_mb * 2**20


@given(st.lists(st.sampled_from([0, 1, 2**20, 2**25, 2**27]), min_size=1), st.integers(1, 50))
def test_ranges_cover_the_slots_and_only_a_single_slot_exceeds_the_budget(costs, longest):
    ranges = workspace(2, 128).divide(np.array(costs), longest)
    assert [slot for slots in ranges for slot in slots] == list(range(len(costs)))
    for slots in ranges:
        assert len(slots) == 1 or (len(slots) <= longest and sum(costs[slot] for slot in slots) <= 2**26)
