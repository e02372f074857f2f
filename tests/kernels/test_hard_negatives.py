"""Hard negatives against the exact distribution of a random walk, from powers of its transition matrix."""

import numpy as np
import pytest

from dist_rte.kernels.sampling.sampler import HostSampler
from dist_rte.plan import SAMPLERS, NegativePool, Sampling
from dist_rte.triples import as_records, as_rows

# Ids are spread out, and the pool has none of them, so that a hard negative shows by its id.
STRIDE, ENTITIES = 37, 14
POOL = NegativePool(np.array([1]), partition_size=1000, size=1000)
_RANDOM_ROWS = np.random.default_rng(0).integers([ENTITIES, 2, ENTITIES], size=(30, 3))
TRIPLES = np.unique(np.concatenate([_RANDOM_ROWS, [[3, 0, 3]]]), axis=0) * [STRIDE, 1, STRIDE]


def plan_of(triples, share, *, shared=False, sampler="uniform", negatives=4000, seed=0):
    sampling = Sampling(SAMPLERS[sampler], negatives, shared, 4, np.array([0.25, 0.5]), 0.3, share)
    return HostSampler(sampling).plan(as_records(triples), POOL, np.random.default_rng(seed))


def chance_of_each_entity(triple, side):
    """The chance that one of three walks of two steps ends in each wrong answer, and is the first to."""
    (head, relation, tail), rows = triple // [STRIDE, 1, STRIDE], TRIPLES // [STRIDE, 1, STRIDE]
    links = np.zeros((ENTITIES, ENTITIES))
    np.add.at(links, (rows[:, 0], rows[:, 2]), 1)
    step = (links + links.T) / np.maximum(1, (links + links.T).sum(1, keepdims=True))
    answer, anchor = (head, tail) if side == 0 else (tail, head)
    ends = (step @ step)[answer]
    ends[rows[(rows[:, 1] == relation) & (rows[:, 2 - 2 * side] == anchor), 2 * side]] = ends[anchor] = 0
    return ends * sum((1 - ends.sum()) ** failures for failures in range(3))


@pytest.mark.parametrize("shared", [False, True])
def test_hard_negatives_are_the_wrong_answers_that_walks_from_the_true_one_reach(shared):
    plan = plan_of(TRIPLES, 0.6, shared=shared)
    for index, (start, stop, for_head) in enumerate(plan.chunks):
        first, last = (index, index + 1) if shared else (start, stop)
        drawn = plan.negatives[4000 * first : 4000 * last].reshape(4000, -1)
        for side, of_side in enumerate(np.split(drawn, [for_head])):
            chances = 0.6 * np.array(
                [chance_of_each_entity(triple, side) for triple in as_rows(plan.triples)[start:stop]]
            )
            for ids, expected in zip(of_side.T, [chances.mean(0)] if shared else chances, strict=True):
                shares = np.bincount(ids[ids < 1000] // STRIDE, minlength=ENTITIES) / len(ids)
                assert (np.abs(shares - expected) <= 5 * np.sqrt(expected / len(ids))).all()


def test_the_samplers_negative_stays_where_every_walk_ends_in_a_true_answer():
    star = np.array([[leaf, 0, 0] for leaf in range(1, 9)])
    assert np.array_equal(plan_of(star, 0.99).negatives, plan_of(star, 0).negatives)


def test_a_hard_negative_has_no_log_q_correction_against_its_answer_and_the_others_keep_theirs():
    plain, hard = (plan_of(TRIPLES, share, sampler="mixed", negatives=40) for share in (0, 0.5))
    of_answers = np.empty_like(hard.negative_log_q)
    for start, stop, for_head in hard.chunks:
        sides = (np.arange(40) >= for_head).astype(int)
        of_answers[40 * start : 40 * stop] = hard.positive_log_q[sides, start:stop].ravel()
    is_replaced = hard.negatives != plain.negatives
    assert is_replaced.mean() > 0.3
    assert np.array_equal(hard.negative_log_q[is_replaced], of_answers[is_replaced])
    is_kept = hard.negatives >= 1000
    assert np.array_equal(hard.negative_log_q[is_kept], plain.negative_log_q[is_kept])


def test_hard_negatives_repeat_with_their_seed_and_a_round_may_be_empty():
    first, again, other = (plan_of(TRIPLES, 0.5, seed=seed).negatives for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first < 1000, other < 1000)
    assert len(plan_of(TRIPLES[:0], 0.5).negatives) == 0
