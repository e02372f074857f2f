"""The parts of training that differ for a hierarchy: its start, its sampler and its step."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from dist_rte.formulas.optimizers import Optimizer
from dist_rte.hierarchy import Hierarchy
from dist_rte.hierarchy.cones import ConeCoordinates
from dist_rte.hierarchy.layout import flat_layout, hyperbolic_layout
from dist_rte.hierarchy.sampling import HARD, UNIFORM, HierarchySampler
from dist_rte.hierarchy.step import Descent, Scratch, train_children
from dist_rte.models import Block, Model
from dist_rte.parameter_server.shard import Shard
from dist_rte.plan import Plan
from dist_rte.settings import Settings
from dist_rte.settings.defaults import is_flat_hierarchy
from dist_rte.training.threads import TrainingThreads


def hierarchy_block(model: Model, settings: Settings) -> Block:
    """Return the block of a hierarchy's points, whose steps are in cone coordinates if it is hyperbolic."""
    steps = None if is_flat_hierarchy(settings) else ConeCoordinates(settings.max_radius)
    return replace(model.block("embedding"), step_coordinates=steps)


def lay_out(shard: Shard, model: Model, hierarchy: Hierarchy, settings: Settings) -> None:
    """Place the shard's entities by the hierarchy's structure, with no optimizer state."""
    block, dim = model.block("embedding"), model.manifold.dim
    shard.rows(block).zero_()
    shard.values(block).numpy()[:] = (
        flat_layout(hierarchy, shard.owned, dim, settings.seed)
        if is_flat_hierarchy(settings)
        else hyperbolic_layout(hierarchy, shard.owned, dim, settings.max_radius, settings.seed)
    )


def hierarchy_sampler(hierarchy: Hierarchy, settings: Settings) -> HierarchySampler:
    """Return the sampler of a hierarchy's plans, whose negatives are hard ones in hyperbolic space."""
    return HierarchySampler(hierarchy, settings.negatives, UNIFORM if is_flat_hierarchy(settings) else HARD)


class HierarchyStep:
    """Trains the plans of a hierarchy, on threads that update the worker's table in place."""

    def __init__(self, model: Model, shard: Shard, hierarchy: Hierarchy, settings: Settings) -> None:
        self._table = shard.tables["embedding"].numpy()
        self._descent = Descent(
            not is_flat_hierarchy(settings),
            float(settings.max_radius),
            float(settings.temperature),
            0.0,
            _radial_rate(settings.epochs),
        )
        others = int(hierarchy.ancestor_counts.max()) + settings.negatives
        self._threads = TrainingThreads(
            settings.threads or 1, lambda: Scratch.allocate(others, model.manifold.dim)
        )

    def __call__(
        self, plan: Plan, optimizer: Optimizer, relations_learn: bool, margins: np.ndarray | None
    ) -> float:
        """Train a plan, and return the sum of its losses. A hierarchy has no relations and no margins."""
        descent = self._descent._replace(rate=float(optimizer.rate))
        return self._threads.run(partial(train_children, self._table, plan, descent))


def _radial_rate(epochs: int) -> float:
    """Return how fast radii learn beside directions: slowly, so that they keep following depth.

    Adagrad's steps add up to the square root of their number, so a longer run gets a lower rate.
    """
    return min(0.3, 1.5 / math.sqrt(epochs))
