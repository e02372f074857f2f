"""Evaluation the slow way: a triple at a time, in float64."""

import numpy as np

from dist_rte.data.structure import grid_of
from dist_rte.evaluation.evaluator import Evaluator
from dist_rte.resolution import resolve
from tests.fixtures.graphs import on_workers, random_shard
from tests.fixtures.scores import numpy_scores


class Bench:
    """Random parameters on a prepared graph. `edit(tables, ids)` may change a shard that holds those ids."""

    def __init__(self, graph, edit=lambda tables, ids: None, **given):
        self.graph, self._edit = graph, edit
        self.settings = resolve(
            {"model": "rte"}
            | {"init_spread": 1, "init_length": 0.7, "optimizer": "adagrad", "seed": 0}
            | given
        )
        self._model, self._whole = self._shard(None, None)
        self.splits = {split: graph.held_out(split) for split in ("valid", "test")}
        self.true = {
            name: triples if labels is None else triples[labels]
            for name, (triples, labels) in self.splits.items()
        }
        self.true["train"] = graph.read_train([[0, graph.triples]])
        self.known = {tuple(row) for triples in self.true.values() for row in triples.tolist()}

    def on_shards(self, workers, job):
        """What `job(model, shard)` returns, which must be the same on every worker."""
        borders = grid_of(self.graph).owned_rows(workers)
        first, *others = on_workers(workers, lambda group: job(*self._shard(group, borders)))
        assert all(other == first for other in others)
        return first

    def on_evaluators(self, workers, job):
        return self.on_shards(workers, lambda *held: job(Evaluator(*held, self.graph, self.settings)))

    def scores(self, triples):
        entities, *_ = values = [self._whole.values(block).numpy() for block in self._whole.blocks]
        relation = {
            b.name: rows[triples[:, 1]] for b, rows in zip(self._whole.blocks[1:], values[1:], strict=True)
        }
        heads, tails = entities[triples[:, 0]], entities[triples[:, 2]]
        return numpy_scores(heads, relation, tails, repr(self._model.manifold), self.settings.norm)

    def ranks(self, triples, filtered=True, constrained=False, step=1):
        """[side, triple]"""
        return np.array(
            [
                [self._rank(row, column, filtered, constrained, step) for row in triples.tolist()]
                for column in (0, 2)
            ]
        )

    def _rank(self, triple, column, filtered, constrained, step):
        entities = range(0, self.graph.entities, step)
        if constrained:
            entities = {row[column] for row in self.known if row[1] == triple[1]}
        rivals = {(*triple[:column], entity, *triple[column + 1 :]) for entity in entities} - {tuple(triple)}
        own, *others = self.scores(np.array([triple, *(rivals - self.known if filtered else rivals)]))
        return 1 + np.sum(others > own) + np.sum(others == own) / 2

    def _shard(self, group, borders):
        model, shard = random_shard(self.settings, self.graph.entities, self.graph.relations, group, borders)
        self._edit(shard.tables, np.array(shard.owned, int))
        return model, shard


def figures(ranks):
    hits = {f"hits_at_{k}": (ranks <= k).mean() for k in (1, 3, 10)}
    return {"mrr": (1 / ranks).mean(), "mean_rank": ranks.mean(), **hits}


def best_accuracy(scores, labels):
    return max(np.mean((scores >= cut) == labels) for cut in [*scores, np.inf])
