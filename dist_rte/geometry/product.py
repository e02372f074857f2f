"""Product manifolds, and their names and signatures,
such as H8xS4xE4. Every parameter lives on a product, even if it has one factor.
"""

import math
import re
from collections.abc import Iterator
from functools import reduce
from itertools import accumulate, groupby

import torch
from torch import Tensor

from dist_rte.errors import InputError
from dist_rte.formulas.curvature import root, share_of_way
from dist_rte.geometry.spaces import Euclidean, Hyperboloid, Space, Sphere, hyperboloid
from dist_rte.settings import DEFAULT_DIM, MAX_DIM
from dist_rte.settings.models import FLOAT32_RADIUS

SPACES: dict[str, type[Space]] = {"euclidean": Euclidean, "spherical": Sphere, "hyperbolic": Hyperboloid}
PRODUCTS: dict[str, type[Space]] = {"product-spherical": Sphere, "product-hyperbolic": Hyperboloid}
FACTOR_DIM = 4  # of each factor of a manifold in `PRODUCTS`


class Product:
    """A Cartesian product of spaces. A point is its factors' ambient coordinates, one after another.

    The methods with geoopt's names work factor by factor. Scalar results drop the last axis.
    """

    def __init__(self, *factors: Space) -> None:
        self.factors = factors
        self.dim = sum(factor.dim for factor in factors)
        self.width = sum(factor.width for factor in factors)
        self.dtype = torch.float64 if any(f.dtype == torch.float64 for f in factors) else torch.float32
        self.max_radius = min([math.inf] + [f.max_radius for f in factors if isinstance(f, Hyperboloid)])
        # Runs of equal factors are found by comparing strings, because torch.compile can trace that.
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

    def norm_squared(self, x: Tensor, v: Tensor) -> Tensor:
        """Return the squared Riemannian norm of the tangent vector v at x.

        Each factor's term is clamped at zero, since rounding could make a hyperbolic one negative.
        """
        return _join([space.norm_squared(*parts).clamp_min(0) for space, parts in self._split(x, v)]).sum(-1)

    def dist(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the geodesic distance: the root of the sum of the factors' squared distances."""
        if len(self.factors) == 1:
            return self.factors[0].dist(x, y).squeeze(-1)
        return root(_join([space.dist(*parts) for space, parts in self._split(x, y)]).square().sum(-1))

    def cdist(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the geodesic distances of all pairs: [..., m, width], [..., n, width] -> [..., m, n]."""
        if len(self.factors) == 1:
            return self.factors[0].cdist(x, y)
        arcs = [space.cdist(a.movedim(-2, 0), b.movedim(-2, 0)) for space, (a, b) in self._split(x, y)]
        return root(reduce(torch.add, ((run * run).sum(0) for run in arcs)))

    def move(self, x: Tensor, target: Tensor, reach: Tensor) -> Tensor:
        """Return the point at distance `reach` from x on the geodesic to `target`,
        or `target` if that is nearer.
        """
        share = share_of_way(reach, self.dist(x, target))[..., None, None]
        return _join([space.geodesic(a, b, share) for space, (a, b) in self._split(x, target)])

    def from_origin(self, x: Tensor) -> Tensor:
        """Return x minus the origin, in ambient coordinates.

        The origin is (1, 0, ..., 0) in each curved factor.
        """
        return _join(
            [
                torch.cat([part[..., :1] - abs(space.curvature), part[..., 1:]], -1)
                for space, (part,) in self._split(x)
            ]
        )

    def planes(self) -> list[tuple[int, int]]:
        """Return the pairs of coordinate indices that `rotate` rotates:
        neighbours within a factor, after its x₀.
        """
        stops = accumulate(factor.width for factor in self.factors)
        spans = (
            range(stop - factor.dim, stop - 1, 2) for factor, stop in zip(self.factors, stops, strict=True)
        )
        return [(first, first + 1) for span in spans for first in span]

    def rotate(self, x: Tensor, angles: Tensor) -> Tensor:
        """Rotate x about the origin by Givens rotations,
        with one angle for each pair of coordinates in `planes()`.
        """
        runs, start = [], 0
        for space, (part,) in self._split(x):
            copies, planes = part.shape[-2], space.dim // 2
            own = angles[..., start : start + copies * planes]
            runs.append(space.rotate(part, own.unflatten(-1, (copies, planes))))
            start += copies * planes
        return _join(runs)

    def shift(self, x: Tensor, to: Tensor) -> Tensor:
        """Apply to x the isometry that moves the origin along a geodesic to `to`, factor by factor."""
        return _join([space.shift(*parts) for space, parts in self._split(x, to)])

    def near_origin(self, count: int, spread: float, generator: torch.Generator) -> Tensor:
        """Return `count` random points about `spread` from the origin,
        which on a sphere is the pole x₀ = 1.
        """
        return self.projx(-self.from_origin(-self._noise(count, spread, generator)))

    def random(self, count: int, spread: float, generator: torch.Generator) -> Tensor:
        """Return `count` random points: uniform noise of norm about `spread`, projected onto the manifold.

        They lie near the origin in flat and hyperbolic factors, and all over a spherical one.
        """
        return self.projx(self._noise(count, spread, generator))

    def _noise(self, count: int, spread: float, generator: torch.Generator) -> Tensor:
        bound = spread * (3 / self.dim) ** 0.5
        return torch.empty(count, self.width).uniform_(-bound, bound, generator=generator).to(self.dtype)

    def _split(self, *tensors: Tensor) -> Iterator[tuple[Space, list[Tensor]]]:
        """Yield each run of equal factors, with each tensor's coordinates in it as [..., copies, width].

        One call of a `Space` method then serves the whole run.
        """
        start = 0
        for space, copies in self._runs:
            stop = start + copies * space.width
            yield space, [tensor[..., start:stop].unflatten(-1, (copies, space.width)) for tensor in tensors]
            start = stop


def _join(runs: list[Tensor]) -> Tensor:
    """Concatenate tensors [..., copies, width], one for each run of equal factors,
    into [..., total width].
    """
    return torch.cat([run.flatten(-2) for run in runs], -1) if len(runs) > 1 else runs[0].flatten(-2)


def parse_manifold(text: str, dim: int | None = None, max_radius: float = FLOAT32_RADIUS) -> Product:
    """Return the manifold for a name such as `hyperbolic`, or a signature such as H8xS4xE4.

    A signature brings its own dimension, which `dim` must match if it is given. Raises InputError otherwise.
    `max_radius` is how far from the origin a point may lie in each hyperbolic factor.
    """

    def factor(space: type[Space], dim: int) -> Space:
        return hyperboloid(dim, max_radius) if space is Hyperboloid else space(dim)

    if text in SPACES:
        return Product(factor(SPACES[text], dim or DEFAULT_DIM))
    if text in PRODUCTS:
        copies, rest = divmod(dim or DEFAULT_DIM, FACTOR_DIM)
        if rest:
            raise InputError(f"{text} needs a dim that is a multiple of {FACTOR_DIM}, not {dim}")
        return Product(*[factor(PRODUCTS[text], FACTOR_DIM)] * copies)

    by_letter = {space.letter: space for space in SPACES.values()}
    terms = text.upper().split("X")
    if not all(term[:1] in by_letter and re.fullmatch(r"[1-9][0-9]{0,8}", term[1:]) for term in terms):
        names = ", ".join([*SPACES, *PRODUCTS])
        raise InputError(f"unknown manifold {text!r}: use one of {names}, or a signature such as H8xS4xE4")
    manifold = Product(*(factor(by_letter[term[0]], int(term[1:])) for term in terms))
    if dim not in (None, manifold.dim):
        raise InputError(f"manifold {text} has dimension {manifold.dim}, but dim is {dim}")
    if manifold.dim > MAX_DIM:
        raise InputError(f"manifold {text} has dimension {manifold.dim}, and the limit is {MAX_DIM}")
    return manifold
