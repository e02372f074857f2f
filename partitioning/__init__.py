"""Which triples each worker trains in each round of an epoch.

Entities fall into partitions, and triples into buckets by the partitions of their head and tail.
A schedule sees only the buckets' sizes. It is a pure function of its random generator, so every worker
works out the same one, and a checkpoint needs to store only how much of it is done.
"""

from collections.abc import Callable

import numpy as np

from partitioning.grid import Assignment, Grid, Limits, Round, regroup
from partitioning.random_blocks import random_schedule
from partitioning.stratified import stratified_schedule

__all__ = ["SCHEDULES", "Assignment", "Grid", "Limits", "Round", "regroup"]

SCHEDULES: dict[str, Callable[[Grid, int, Limits, np.random.Generator], list[Round]]] = {
    "stratified": stratified_schedule,
    "random": random_schedule,
}
