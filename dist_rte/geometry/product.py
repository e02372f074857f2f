"""Products of spaces. Every parameter lives on one, even if it has a single factor."""

from collections.abc import Iterator
from functools import reduce
from itertools import accumulate, groupby

import torch
from torch import Tensor

from dist_rte.formulas.curvature import root, share_of_way
from dist_rte.geometry.space import Space


class Product:
    """A point is its factors' coordinates, one after another. Scalar results drop the last axis."""

    def __init__(self, *factors: Space) -> None:
        self.factors = factors
        self.dim = sum(factor.dim for factor in factors)
        self.width = sum(factor.width for factor in factors)
        # By text, which torch.compile can compare.
        runs = [
            list(run) for _, run in groupby(factors, key=lambda space: f"{type(space).__name__}{space.dim}")
        ]
        self._runs = [(run[0], len(run)) for run in runs]

    def __repr__(self) -> str:
        return "x".join(f"{factor.letter}{factor.dim}" for factor in self.factors)

    def projx(self, x: Tensor) -> Tensor:
        return _join([space.projx(*parts) for space, parts in self._split(x)])

    def proju(self, x: Tensor, u: Tensor) -> Tensor:
        return _join([space.proju(*parts) for space, parts in self._split(x, u)])

    def egrad2rgrad(self, x: Tensor, gradient: Tensor) -> Tensor:
        return _join([space.egrad2rgrad(*parts) for space, parts in self._split(x, gradient)])

    def expmap(self, x: Tensor, v: Tensor) -> Tensor:
        return _join([space.expmap(*parts) for space, parts in self._split(x, v)])

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        return _join([space.logmap(*parts) for space, parts in self._split(x, y)])

    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return _join([space.transp(*parts) for space, parts in self._split(x, y, v)])

    def norm_squared(self, v: Tensor) -> Tensor:
        """Of a tangent vector. Rounding could make a hyperbolic factor's share negative."""
        return _join([space.square(*parts).clamp_min(0) for space, parts in self._split(v)]).sum(-1)

    def dist(self, x: Tensor, y: Tensor) -> Tensor:
        if len(self.factors) == 1:
            return self.factors[0].dist(x, y).squeeze(-1)
        return root(_join([space.dist(*parts) for space, parts in self._split(x, y)]).square().sum(-1))

    def cdist(self, x: Tensor, y: Tensor) -> Tensor:
        """All distances: [..., m, width], [..., n, width] -> [..., m, n]."""
        if len(self.factors) == 1:
            return self.factors[0].cdist(x, y)
        arcs = [space.cdist(a.movedim(-2, 0), b.movedim(-2, 0)) for space, (a, b) in self._split(x, y)]
        return root(reduce(torch.add, ((run * run).sum(0) for run in arcs)))

    def move(self, x: Tensor, target: Tensor, reach: Tensor) -> Tensor:
        """Walk `reach` from x towards `target`, and stop there: the same share of the way in every factor."""
        share = share_of_way(reach, self.dist(x, target))[..., None, None]
        return _join([space.geodesic(a, b, share) for space, (a, b) in self._split(x, target)])

    def from_origin(self, x: Tensor) -> Tensor:
        """x less the origin, whose x₀ is 1 in each curved factor."""
        return _join(
            [
                torch.cat([part[..., :1] - abs(space.curvature), part[..., 1:]], -1)
                for space, (part,) in self._split(x)
            ]
        )

    def planes(self) -> list[tuple[int, int]]:
        """The pairs of coordinates that `turn` rotates: neighbours in a factor, after its x₀."""
        stops = accumulate(factor.width for factor in self.factors)
        spans = (
            range(stop - factor.dim, stop - 1, 2) for factor, stop in zip(self.factors, stops, strict=True)
        )
        return [(first, first + 1) for span in spans for first in span]

    def turn(self, x: Tensor, angles: Tensor) -> Tensor:
        """Givens rotations about the origin, with an angle for each plane."""
        runs, start = [], 0
        for space, (part,) in self._split(x):
            copies, planes = part.shape[-2], space.dim // 2
            own = angles[..., start : start + copies * planes]
            runs.append(space.turn(part, own.unflatten(-1, (copies, planes))))
            start += copies * planes
        return _join(runs)

    def shift(self, x: Tensor, to: Tensor) -> Tensor:
        return _join([space.shift(*parts) for space, parts in self._split(x, to)])

    def near_origin(self, count: int, spread: float, generator: torch.Generator) -> Tensor:
        """As `random`, but on a sphere too the points gather, at the pole x₀ = 1."""
        return self.projx(-self.from_origin(-self._noise(count, spread, generator)))

    def random(self, count: int, spread: float, generator: torch.Generator) -> Tensor:
        """Uniform noise of norm about `spread`, projected: near the origin, or all over a sphere."""
        return self.projx(self._noise(count, spread, generator))

    def _noise(self, count: int, spread: float, generator: torch.Generator) -> Tensor:
        bound = spread * (3 / self.dim) ** 0.5
        return torch.empty(count, self.width).uniform_(-bound, bound, generator=generator)

    def _split(self, *tensors: Tensor) -> Iterator[tuple[Space, list[Tensor]]]:
        """Each run of equal factors as [..., copies, width], so that one call serves the whole run."""
        start = 0
        for space, copies in self._runs:
            stop = start + copies * space.width
            yield space, [tensor[..., start:stop].unflatten(-1, (copies, space.width)) for tensor in tensors]
            start = stop


def _join(runs: list[Tensor]) -> Tensor:
    return torch.cat([run.flatten(-2) for run in runs], -1) if len(runs) > 1 else runs[0].flatten(-2)
