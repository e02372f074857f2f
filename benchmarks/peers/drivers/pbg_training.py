"""Time PyTorch-BigGraph's own trainer: TransE (L2) in one partition, with all negatives on one side.

Only its workers' time counts, not the edges that it loads or the checkpoint that it writes every epoch.
"""

import json
import sys
import time
from pathlib import Path
from types import NoneType
from typing import Any, get_args

import h5py
import torchbiggraph.schema
import torchbiggraph.train
from torchbiggraph.config import parse_config


def optional_content(annotation: Any) -> Any:
    """Stands in for a check of PyTorch-BigGraph's that compares types by identity, which no longer holds."""
    match get_args(annotation):
        case (content, other) if other is NoneType:
            return content
    raise TypeError(f"{annotation} is not optional")


def write_edges(splits: list[str], warm_up_triples: int = 0) -> None:
    """Write the graph in PyTorch-BigGraph's format. Its own importer takes minutes on a large graph."""
    entities: dict[str, int] = {}
    relations: dict[str, int] = {}
    for split in splits:
        columns: dict[str, list[int]] = {"lhs": [], "rel": [], "rhs": []}
        with Path(f"{split}.tsv").open(encoding="utf-8") as lines:
            for line in lines:
                names = line.rstrip("\n").split("\t")
                for ids, column, name in zip(
                    (entities, relations, entities), columns.values(), names, strict=True
                ):
                    column.append(ids.setdefault(name, len(ids)))
        write_columns(split, columns)
    if warm_up_triples:
        write_columns("warm-up", {name: column[:warm_up_triples] for name, column in columns.items()})
    Path("entities").mkdir()
    Path("entities/entity_count_entity_0.txt").write_text(f"{len(entities)}\n")
    Path("entities/dynamic_rel_count.txt").write_text(f"{len(relations)}\n")


def write_columns(folder: str, columns: dict[str, list[int]]) -> None:
    Path(folder).mkdir()
    with h5py.File(f"{folder}/edges_0_0.h5", "w") as file:
        file.attrs["format_version"] = 1
        for name, column in columns.items():
            file.create_dataset(name, data=column)


def configuration(dim: int, negatives: int, epochs: int, processes: int, batch: int) -> Any:
    torchbiggraph.schema.unpack_optional = optional_content
    return parse_config(
        {
            "entity_path": "entities",
            "edge_paths": ["train"],
            "checkpoint_path": "model",
            "entities": {"entity": {"num_partitions": 1}},
            "relations": [{"name": "any", "lhs": "entity", "rhs": "entity", "operator": "translation"}],
            "dynamic_relations": True,
            "global_emb": False,
            "comparator": "l2",
            "loss_fn": "ranking" if negatives == 1 else "softmax",
            "lr": 0.1,
            "dimension": dim,
            "num_uniform_negs": negatives,
            "num_batch_negs": 0,
            "disable_lhs_negs": True,
            "num_epochs": epochs,
            "batch_size": batch,
            "workers": processes,
            "hogwild_delay": 0,
            "eval_fraction": 0,
        }
    )


def timing_workers(module: Any) -> list[float]:
    """Patch `module` to time each wait for its workers, and return the list that collects the seconds."""
    seconds, wait_for_workers = [], module.get_async_result

    def timed_wait(*arguments: Any) -> Any:
        started = time.perf_counter()
        statistics = wait_for_workers(*arguments)
        seconds.append(time.perf_counter() - started)
        return statistics

    module.get_async_result = timed_wait
    return seconds


def positives_per_second(dim: int, negatives: int, epochs: int, processes: int, batch: int) -> float:
    write_edges(["train"])
    config, epoch_seconds = (
        configuration(dim, negatives, epochs, processes, batch),
        timing_workers(torchbiggraph.train),
    )
    positives = [trained.count for _, _, trained, _ in torchbiggraph.train.train_and_report_stats(config)]
    return sum(positives[1:]) / sum(epoch_seconds[1:])


if __name__ == "__main__":
    print(positives_per_second(**json.loads(sys.argv[1])))
