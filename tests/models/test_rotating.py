import numpy as np
import pytest
import torch
from scipy.linalg import block_diag, expm

from dist_rte.geometry import parse_manifold
from dist_rte.models import HEAD
from dist_rte.resolution import resolve
from tests.fixtures.graphs import random_shard, seeded
from tests.fixtures.scores import numpy_scores

PLAIN = {"model": "rte-rot", "biases": False, "reciprocal": False, "init_spread": 0.8}


def isometry_by_matrices(manifold, x, angles, to):
    """Each factor's shift is the exponential of a generator of its group of motions."""
    angles, parts, start = list(angles), [], 0
    for factor in manifold.factors:
        point, target = (v[start : start + factor.width] for v in (x, to))
        start += factor.width
        turns = [expm(np.array([[0, -1], [1, 0]]) * angles.pop(0)) for _ in range(factor.dim // 2)]
        point = block_diag(np.eye(abs(factor.curvature)), *turns, np.eye(factor.dim % 2)) @ point
        if not factor.curvature:
            parts.append(point + target)
            continue
        length = (np.arccos if factor.curvature > 0 else np.arccosh)(target[0])
        generator = np.zeros((factor.width, factor.width))
        generator[1:, 0] = length * target[1:] / np.linalg.norm(target[1:])
        generator[0, 1:] = -factor.curvature * generator[1:, 0]
        parts.append(expm(generator) @ point)
    return np.concatenate(parts)


@pytest.mark.parametrize("signature", ["E6", "S5", "H4", "H3xS2xE1", "H2xH2"])
@pytest.mark.parametrize(("squared", "length"), [(True, 0.4), (False, -0.4)])
def test_scores_are_those_of_rte_after_the_isometry(signature, squared, length):
    given = {"manifold": signature, "squared": squared, "curvature": 0.25}
    model, shard = random_shard(resolve(PLAIN | given), 2, 1)
    manifold = model.manifold
    head, tail = ({"embedding": manifold.projx(row.double())} for row in shard.tables["embedding"])
    relation = {name: rows[0].double() for name, rows in shard.relation_values(np.array([0])).items()}
    relation["shift"] = manifold.projx(manifold.near_origin(1, 0.7, seeded())[0].double())
    relation["point"], relation["length"][0] = manifold.projx(relation["point"]), length
    plain = {name: values.numpy() for name, values in relation.items()}
    moved = isometry_by_matrices(manifold, head["embedding"].numpy(), plain["angles"], plain["shift"])
    distance = -2 * numpy_scores(moved, plain, tail["embedding"], signature)
    assert model.score(head, relation, tail).item() == pytest.approx(-(distance ** (1 + squared)))


@pytest.mark.parametrize("signature", ["E4", "S4", "H4"])
def test_half_turns_make_a_relation_symmetric_without_making_an_entity_its_own_answer(signature):
    model, _ = random_shard(resolve(PLAIN | {"manifold": signature}), 1, 1)
    manifold = parse_manifold(signature)
    x, y = ({"embedding": row} for row in manifold.near_origin(2, 0.8, seeded()))
    origin = manifold.near_origin(1, 0, seeded())[0]
    relation = {
        "angles": torch.tensor([torch.pi, 0]),
        "length": torch.zeros(1),
        "shift": origin,
        "point": origin,
    }
    assert model.score(x, relation, y).item() == pytest.approx(model.score(y, relation, x).item(), rel=1e-4)
    partner = {"embedding": model.launch(HEAD, x, relation)}
    assert model.score(x, relation, partner) > model.score(x, relation, x) + 0.1


def test_a_stretch_scales_each_axis_of_the_head():
    model, _ = random_shard(resolve(PLAIN | {"dim": 2, "stretch_rate": 1}), 1, 1)
    rows = {"stretch": [2, -3], "angles": [torch.pi / 2], "shift": [1, 0], "length": [0], "point": [9, 9]}
    relation = {name: torch.tensor(values).float() for name, values in rows.items()}
    assert model.launch(HEAD, {"embedding": torch.ones(2)}, relation).tolist() == pytest.approx([4, 2])
