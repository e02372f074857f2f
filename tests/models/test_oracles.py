"""Scores against PyKEEN's and geoopt's on the same parameters, or else against the published formula."""

import os
import tempfile

import geoopt
import numpy as np
import pytest
import torch

from dist_rte.resolution import resolve
from tests.fixtures.graphs import random_shard, seeded

# PyKEEN makes folders there as it is imported.
os.environ.setdefault("PYSTOW_HOME", tempfile.mkdtemp())
from pykeen.nn import modules as keen

DIM = 8
E = "embedding"


def drawn(**given):
    """A model, and random heads, relations and tails that keep to its constraints."""
    model, shard = random_shard(resolve({"dim": DIM, "biases": False, "reciprocal": False} | given), 12, 6)
    for index, block in enumerate(shard.blocks):
        values = shard.values(block)
        values[:] = block.manifold.projx(
            0.5 * torch.randn(values.shape, generator=seeded(index)).to(block.dtype)
        )
    return (
        model,
        shard.look_up(np.arange(6)),
        shard.relation_values(np.arange(6)),
        shard.look_up(np.arange(6, 12)),
    )


def matrix(rows):
    return rows.unflatten(-1, (DIM, DIM))


def as_complex(rows):
    return torch.complex(*rows.chunk(2, -1))


def plain(row):
    return row[E]


# By model: PyKEEN's interaction, and its form of an entity and of a relation.
PYKEEN = {
    "transe": (keen.TransEInteraction(2), plain, lambda r: r["translation"]),
    "transe l1": (keen.TransEInteraction(1), plain, lambda r: r["translation"]),
    "transh": (keen.TransHInteraction(2), plain, lambda r: (r["normal"], r["translation"])),
    "transr": (keen.TransRInteraction(2, False), plain, lambda r: (r["translation"], matrix(r["matrix"]).mT)),
    "transd": (
        keen.TransDInteraction(2, False),
        lambda e: (e[E], e["projection"]),
        lambda r: (r["translation"], r["direction"]),
    ),
    "toruse": (keen.TorusEInteraction(2), plain, lambda r: r["translation"]),
    "toruse l1": (keen.TorusEInteraction(1), plain, lambda r: r["translation"]),
    "rotate": (keen.RotatEInteraction(), lambda e: as_complex(e[E]), lambda r: (1j * r["angles"]).exp()),
    "rescal": (keen.RESCALInteraction(), plain, lambda r: matrix(r["weights"])),
    "distmult": (keen.DistMultInteraction(), plain, lambda r: r["weights"]),
    "complex": (keen.ComplExInteraction(), lambda e: as_complex(e[E]), lambda r: as_complex(r["weights"])),
    "hole": (keen.HolEInteraction(), plain, lambda r: r["weights"]),
    "se l1": (keen.SEInteraction(1), plain, lambda r: (matrix(r["head_matrix"]), matrix(r["tail_matrix"]))),
    "unstructured": (keen.UMInteraction(2, False), plain, lambda r: ()),
}


@pytest.mark.parametrize("case", PYKEEN)
def test_scores_are_pykeens(case):
    (name, norm, *_), (interaction, entity, relation) = (*case.split(), "l2"), PYKEEN[case]
    model, h, r, t = drawn(model=name, norm=norm, manifold="euclidean")
    torch.testing.assert_close(model.score(h, r, t), interaction(entity(h), relation(r), entity(t)))


def test_analogy_is_distmult_plus_complex():
    model, h, r, t = drawn(model="analogy")
    reals, pairs = zip(*(rows.chunk(2, -1) for rows in (h[E], r["weights"], t[E])), strict=True)
    expected = keen.DistMultInteraction()(*reals) + keen.ComplExInteraction()(*map(as_complex, pairs))
    torch.testing.assert_close(model.score(h, r, t), expected)


@pytest.mark.parametrize(("name", "combine"), [("sme", torch.add), ("sme-bilinear", torch.mul)])
def test_sme_matches_its_two_sides(name, combine):
    model, h, r, t = drawn(model=name)

    def g(side, e):
        first, second = (matrix(r[f"{side}_{of}_matrix"][0]) for of in ("entity", "relation"))
        return combine(e[E] @ first.T, r["vector"] @ second.T) + r[f"{side}_offset"]

    torch.testing.assert_close(model.score(h, r, t), (g("head", h) * g("tail", t)).sum(-1))


def test_murp_is_its_formula_in_geoopts_ball():
    model, h, r, t = drawn(model="murp", biases=True)
    ball = geoopt.PoincareBall(torch.tensor(1.0, dtype=torch.float64))
    head, tail, shift = (x[:, 1:] / (1 + x[:, :1]) for x in (h[E], t[E], r["translation"]))
    distance = ball.dist(ball.expmap0(r["scales"] * ball.logmap0(head)), ball.mobius_add(tail, shift))
    torch.testing.assert_close(model.score(h, r, t), (h["bias"] + t["bias"])[:, 0] - distance**2)


def test_roth_is_its_formula_in_a_ball_of_each_relations_curvature():
    model, h, r, t = drawn(model="roth")
    for i, score in enumerate(model.score(h, r, t)):
        ball = geoopt.PoincareBall(r["curvature"][i, 0].exp().log1p())
        head, first, second, tail = (
            ball.expmap0(x[i]) for x in (h[E], r["first_translation"], r["second_translation"], t[E])
        )
        turned = as_complex(ball.mobius_add(head, first)) * (1j * r["angles"][i]).exp()
        moved = ball.mobius_add(torch.cat([turned.real, turned.imag]), second)
        torch.testing.assert_close(score, -(ball.dist(moved, tail) ** 2))


@pytest.mark.parametrize(("regulariser", "power"), [("l2", 2), ("n3", 3)])
@pytest.mark.parametrize(("name", "numbers"), [("distmult", torch.clone), ("complex", as_complex)])
def test_the_penalty_is_a_power_of_each_numbers_size(regulariser, power, name, numbers):
    model, h, r, _ = drawn(model=name, regulariser=regulariser, biases=True)
    for rows, values in ((h, h[E]), (r, r["weights"])):
        torch.testing.assert_close(model.penalty(rows), numbers(values).abs().pow(power).sum(-1))
