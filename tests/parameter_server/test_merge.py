import pytest
import torch

from dist_rte.formulas.optimizers import ADAGRAD, ADAM, SGD
from dist_rte.geometry import parse_manifold
from dist_rte.models import Block
from dist_rte.models.flat import flat
from dist_rte.parameter_server.merge import merge
from tests.geometry.oracle import in_geoopt, points, vectors

MANIFOLD = parse_manifold("H3xS2xE2")
BLOCK, ORACLE = Block("embedding", "entity", MANIFOLD), in_geoopt(MANIFOLD)
START = points(MANIFOLD, 0, 5)
ONCE, TWICE = torch.arange(5), torch.arange(5).repeat(2)


def stepped(seed):
    return ORACLE.expmap(START, ORACLE.proju(START, 0.2 * vectors(MANIFOLD, seed, 5))).detach()


def with_state(rows, *state):
    return torch.cat([rows, torch.tensor(state).expand(len(rows), -1)], 1)


def test_a_lone_writers_row_is_kept():
    torch.testing.assert_close(merge(BLOCK, SGD, START, stepped(1), ONCE), stepped(1))


def test_opposite_changes_cancel():
    opposite = ORACLE.expmap(START, -ORACLE.logmap(START, stepped(1))).detach()
    torch.testing.assert_close(merge(BLOCK, SGD, START, torch.cat([stepped(1), opposite]), TWICE), START)


def test_changes_combine_in_the_tangent_space_to_between_their_mean_and_their_sum():
    merged = ORACLE.logmap(START, merge(BLOCK, SGD, START, torch.cat([stepped(1), stepped(2)]), TWICE))
    total = ORACLE.logmap(START, stepped(1)) + ORACLE.logmap(START, stepped(2))
    share = merged.norm(dim=1, keepdim=True) / total.norm(dim=1, keepdim=True)
    torch.testing.assert_close(merged, share * total, atol=1e-6, rtol=0)
    assert 0.4999 < share.min() <= share.max() < 1.0001


def test_adagrads_increments_add_up():
    changed = torch.cat([with_state(stepped(1), 3.0), with_state(stepped(2), 6.0)])
    assert merge(BLOCK, ADAGRAD, with_state(START, 2.0), changed, TWICE)[:, -1].tolist() == [7] * 5


def test_adams_moments_are_averaged_and_stay_tangent():
    before, *changed = (with_state(stepped(n), *[float(n)] * (2 + MANIFOLD.width)) for n in (1, 2, 4))
    merged = merge(BLOCK, ADAM, before, torch.cat(changed), TWICE)
    point, scalars, mean = merged.split([MANIFOLD.width, 2, MANIFOLD.width], 1)
    assert scalars[:, 0].tolist() == pytest.approx([3] * 5)
    torch.testing.assert_close(mean, ORACLE.proju(point, torch.full_like(mean, 3)).detach())


def test_an_optimizer_without_a_rule_for_its_state_is_refused():
    rows = torch.zeros(1, 2)
    with pytest.raises(NotImplementedError, match="optimizer 99"):
        merge(Block("points", "entity", flat(2)), 99, rows, rows, torch.tensor([0]))
