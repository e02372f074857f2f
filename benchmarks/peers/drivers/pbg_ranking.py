"""Time PyTorch-BigGraph's own filtered ranking of the test split among all entities, on both sides.

Only its workers' time counts, after a warm-up, and not the making of its filters.
"""

import json
import sys

import attr
import torchbiggraph.eval
import torchbiggraph.train
from pbg_training import configuration, timing_workers, write_edges
from torchbiggraph.filtered_eval import FilteredRankingEvaluator

SPLITS = ["train", "valid", "test"]
WARM_UP_TRIPLES = 200


def queries_per_second(dim: int, processes: int, batches: list[int]) -> list[float]:
    write_edges(SPLITS, WARM_UP_TRIPLES)
    config = attr.evolve(configuration(dim, 64, 1, processes, 4096), disable_lhs_negs=False)
    torchbiggraph.train.train(config)
    relations = [attr.evolve(relation, all_negs=True) for relation in config.relations]
    config = attr.evolve(config, edge_paths=["warm-up", "test"], num_uniform_negs=0, relations=relations)
    evaluator, seconds = FilteredRankingEvaluator(config, SPLITS), timing_workers(torchbiggraph.eval)
    rates = []
    for batch in batches:
        reports = torchbiggraph.eval.do_eval_and_report_stats(
            attr.evolve(config, batch_size=batch), evaluator=evaluator
        )
        triples = [ranked.count for _, bucket, ranked in reports if bucket is not None][-1]
        rates.append(2 * triples / seconds[-1])
    return rates


if __name__ == "__main__":
    print(json.dumps(queries_per_second(**json.loads(sys.argv[1]))))
