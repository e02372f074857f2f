"""The base class of all models, and what a model declares: its parameter blocks, and its kernels.

A triple's dissimilarity is f(h, r, t) = D(H_r(h), T_r(t)), which is low for true triples. H_r and T_r are the
relation's transforms of the head and of the tail, like PyTorch-BigGraph's operators, and D is the metric,
like its comparator.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
import torch
from torch import Tensor

from dist_rte.geometry import Product
from dist_rte.kernels.fused import factor_array
from dist_rte.kernels.metrics import Geodesic, Metric
from dist_rte.kernels.simd.tiles import BlockTable
from dist_rte.kernels.transforms import Transform
from dist_rte.settings import ModelSettings, Settings
from dist_rte.triples import HEAD, TAIL

# The most numbers in a temporary tensor, by whether it is on a CPU, where it should stay in cache.
_NUMBERS_AT_ONCE = {True: 1 << 18, False: 1 << 26}

# What a block has a row for. A global block has one row, which all triples share.
Scope: TypeAlias = Literal["entity", "relation", "global"]
# Parameter values by block name, each [..., width]. Leading axes broadcast.
Rows: TypeAlias = Mapping[str, Tensor]
# The names of the blocks of flags that a run with frozen rows has, by scope. No step writes a row whose flag
# is not zero.
FROZEN_FLAGS: dict[Scope, str] = {"entity": "frozen", "relation": "frozen_relation"}


class StepCoordinates(Protocol):
    """A way to measure the step between two rows, and to take it. Every manifold is one."""

    def logmap(self, x: Tensor, y: Tensor, /) -> Tensor: ...
    def expmap(self, x: Tensor, step: Tensor, /) -> Tensor: ...
    def norm_squared(self, x: Tensor, step: Tensor, /) -> Tensor: ...


@dataclass(frozen=True)
class Block:
    """A named parameter table, with a row for each entity, a row for each relation, or one global row.

    Shards, optimizers, checkpoints and exports handle blocks, and know nothing of any model.
    """

    name: str
    scope: Scope
    manifold: Product  # on which each row lies
    dtype: torch.dtype = torch.float32  # float64 in any case, if the manifold needs that
    rate: float = 1.0  # a factor on the learning rate
    is_trained: bool = True  # if not, it has no optimizer state, and only its owner writes it
    penalised: bool | None = None  # whether the regulariser counts it; see `is_penalised` for None
    # The coordinates in which several workers' steps are added, if not the manifold's tangent spaces.
    step_coordinates: StepCoordinates | None = None

    def __post_init__(self) -> None:
        if self.manifold.dtype == torch.float64:
            object.__setattr__(self, "dtype", torch.float64)

    @property
    def is_penalised(self) -> bool:
        """Whether the regulariser counts this block.

        By default it counts entity and relation blocks in flat space.
        """
        is_flat = self.scope != "global" and self.manifold.width == self.manifold.dim
        return is_flat if self.penalised is None else self.penalised

    def for_kernels(self, rows: np.ndarray) -> BlockTable:
        """Return this block's table `rows` in the form that kernels take. The rows are not copied."""
        factors, max_spatial_norm = factor_array(self.manifold), math.sinh(self.manifold.max_radius)
        return BlockTable(rows, factors, float(self.rate), self.is_penalised, max_spatial_norm)


@dataclass(frozen=True)
class KernelSpec:
    """A model's declaration of how the numba kernels compute it. It must agree with the model's torch code.

    With a `metric` alone, the kernels rank the model, and autograd trains it. With a `transform` too, they
    also train it.
    """

    metric: Metric  # the kernels' version of `Model.dissimilarity`
    transform: Transform | None = None  # the kernels' version of `Model.launch`, with its backward pass
    # Whether the transform is an isometry, or affine while the metric is an inner product. Ranking can then
    # transform each query once, and not every candidate. If that depends on the parameters, give a function
    # of (the tables by block name, relation rows, sides) that returns a boolean for each row and side.
    rigid: bool | Callable[[Rows, np.ndarray, np.ndarray], np.ndarray] = False
    # For a model that has no `transform` and is not rigid, a transform without a backward pass, with which
    # ranking is faster than in torch. It is a function of (some relations' parameters, whether the candidates
    # are heads for each) that returns the transform, and one row of its parameters for each relation.
    ranking_transform: Callable[[Rows, Tensor], tuple[Any, Tensor]] | None = None
    # For a model that has no `transform`: turns the float64 points of `Model.launch` into the float32 rows
    # that `metric` takes.
    encode: Callable[[Tensor], Tensor] = Tensor.float
    is_complex: bool = False  # whether the regulariser takes rows as complex numbers, real parts first


class EntityGeometry(NamedTuple):
    """The manifold on which a model's entities lie, for finding neighbours and exporting coordinates."""

    manifold: Product
    points: Callable[[Tensor], Tensor]  # turns stored embeddings into ambient coordinates of `manifold`
    dist: Callable[[Tensor, Tensor], Tensor]  # the geodesic distance between stored embeddings


def without_last(point: Tensor) -> tuple[Tensor, ...]:
    """Split [..., width + 1] into a point [..., width] and the number [..., 1] that is appended to it.

    This is faster than two slices, whose gradients autograd would pad and add.
    """
    return point.split([point.shape[-1] - 1, 1], -1)


class Model(ABC):
    """A scoring function for triples, in torch. It holds no parameters:
    each method is given the rows that it needs.

    A subclass defines `blocks` and `launch`, and may override `dissimilarity`. To run in the fused kernels,
    it also defines `kernel_spec`.
    """

    # These three and `defaults_for` are explained in `settings.models.Declaration`. A built-in model gets
    # them from the table there, and a user's own model sets them in its class.
    default_manifold: ClassVar[str] = "euclidean"
    defaults: ClassVar[dict[str, Any]] = {}
    options: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls) -> None:
        """Keep a subclass that overrides `dissimilarity` from inheriting the all-pairs version, and the
        adaptive margins, of the old one.
        """
        if "dissimilarity" in vars(cls) and "cross_dissimilarity" not in vars(cls):
            cls.cross_dissimilarity = cls.each_pair  # type: ignore[method-assign]
            if "options" not in vars(cls):
                cls.options -= {"margin_policy"}

    @classmethod
    def defaults_for(cls, settings: Settings, entities: int, triples: int) -> dict[str, Any]:
        """Return the defaults that depend on the graph's size, by setting.

        They must not change the blocks' shapes.
        """
        return {}

    def __init__(self, manifold: Product, settings: ModelSettings) -> None:
        self.manifold = manifold
        self.settings = settings
        # Relation r has the row r · directions. With reciprocal relations, the next row is its inverse.
        self.directions = 2 if settings.reciprocal else 1

    @abstractmethod
    def blocks(self) -> list[Block]:
        """Return the model's parameter blocks. One must be an entity block named `embedding`."""

    @abstractmethod
    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        """Apply the relation transform: return the point to which the relation takes an entity on this side.

        `side` equals `HEAD` or `TAIL`. `entity` and `relation` have the values of their blocks by name, and
        `relation` also has the global blocks. Leading axes broadcast.
        """

    def block(self, name: str) -> Block:
        """Return the block with this name. Raises KeyError if the model has none."""
        return {block.name: block for block in self.blocks()}[name]

    def kernel_spec(self) -> KernelSpec | None:
        """Return how the numba kernels compute this model, or None to train and rank it in torch alone.

        Only a class that defines this method itself uses the kernels, because a subclass that merely inherits
        it may compute something else.
        """
        return None

    def kernel_metric(self) -> Metric:
        """Return the kernels' version of `dissimilarity`, which by default is the geodesic distance."""
        return Geodesic()

    def relation_block_index(self, name: str) -> int:
        """Return the index by which a kernel's transform finds the relation block with this name."""
        names = [block.name for block in self.blocks() if block.is_trained and block.scope != "entity"]
        return names.index(name)

    def entity_geometry(self) -> EntityGeometry:
        """Return the manifold on which the entities lie, and how their stored embeddings map to it."""
        stored = self.block("embedding").manifold
        # A block's own manifold may be only a constraint, as when TransE keeps to unit vectors.
        manifold = self.manifold if stored.width == self.manifold.width else stored
        return EntityGeometry(manifold, lambda embeddings: embeddings, manifold.dist)

    def dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the dissimilarity of transformed points: [..., width] twice -> [...].

        It must be symmetric.
        """
        return self.manifold.dist(x, y)

    def cross_dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the dissimilarities of all pairs of transformed points:
        [..., m, width], [..., n, width] -> [..., m, n].
        """
        return self.manifold.cdist(x, y)

    def each_pair(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the dissimilarities of all pairs by broadcasting `dissimilarity`,
        in pieces that bound the memory.

        It is the `cross_dissimilarity` of a model that has no faster one, such as a matrix product.
        """
        if torch.compiler.is_compiling():  # the compiler fuses the broadcast, so it takes no memory
            return self.dissimilarity(x.unsqueeze(-2), y.unsqueeze(-3))
        most = _NUMBERS_AT_ONCE[x.is_cpu]
        if x.dim() == y.dim() == 3:
            chunks = max(1, most // (x[0].numel() * y.shape[1]))
            if len(x) == len(y) > chunks:
                return torch.cat(list(map(self.each_pair, x.split(chunks), y.split(chunks))))
        pieces = y.split(max(1, most // x.numel()), -2)
        return torch.cat([self.dissimilarity(x.unsqueeze(-2), piece.unsqueeze(-3)) for piece in pieces], -1)

    def penalty(self, rows: Rows) -> Tensor | float:
        """Return the L2 or N3 penalty of some entities' or relations' rows,
        summed over the penalised blocks: [...].
        """
        power = {"l2": 1, "n3": 1.5}[self.settings.regulariser]
        return sum(
            self.squared_sizes(block.manifold.from_origin(rows[block.name])).pow(power).sum(-1)
            for block in self.blocks()
            if block.name in rows and block.is_penalised
        )

    def squared_sizes(self, values: Tensor) -> Tensor:
        """Return the squared magnitude of each number in a row, for the regulariser.

        A complex model overrides this.
        """
        return values.square()

    def relation_norms(self, relations: Rows) -> Tensor:
        """Return how far each relation moves an entity.

        Only a model that takes adaptive margins defines this.
        """
        raise NotImplementedError

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        """Return `count` random initial rows [count, width] for a block."""
        return block.manifold.random(count, self.settings.init_spread, generator)

    def orient(self, relations: Rows, more_heads: Tensor) -> None:  # noqa: B027
        """Adjust the initial relation rows in place,
        given whether each relation has more distinct heads than tails.
        """

    def score(self, head: Rows, relation: Rows, tail: Rows) -> Tensor:
        """Return the score of triples, which is the negated dissimilarity, so higher is more likely.

        With reciprocal relations, this is the score of the one direction whose row `relation` is.
        """
        return -self.dissimilarity(self.launch(HEAD, head, relation), self.launch(TAIL, tail, relation))
