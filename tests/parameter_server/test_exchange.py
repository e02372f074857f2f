"""The round loop and its exchanges, against one table that is trained a worker at a time."""

import numpy as np
import pytest
import torch

from dist_rte.checkpoint.manifest import Position
from dist_rte.parameter_server.merge import merge
from dist_rte.settings import Settings
from dist_rte.training.loop.planner import PlannedRound
from dist_rte.training.loop.rounds import train_rounds
from tests.fixtures.graphs import on_workers, plan_by_hand, random_shard

ENTITIES, RELATIONS, ROUNDS = 70, 4, 8
SETTINGS = Settings(model="transe", dim=3, optimizer="adagrad")


def plan_for(turn, rank, most):
    """Sizes vary from an idle worker to one that touches nearly every row."""
    random = np.random.default_rng([turn, rank])
    count = 0 if (turn + rank) % 5 == 0 else random.integers(most) + 1
    triples = random.integers([ENTITIES, RELATIONS, ENTITIES], size=(count, 3), dtype=np.int32)
    return plan_by_hand(triples, [], random.integers(ENTITIES, size=count, dtype=np.int32), 1, False)


def rows_of(plan):
    return {
        "embedding": np.concatenate([plan.triples["head"], plan.triples["tail"], plan.negatives]),
        "translation": plan.triples["relation"],
    }


def pretend_to_train(tables, plan, rank):
    """Changes depend on what was read, so a stale row shows. The state counts the writes."""
    for name, rows in rows_of(plan).items():
        table, rows = tables[name].numpy(), np.unique(rows)
        table[rows, :3] += 0.3 * np.cos(table[rows, :3] * 2 + rank)
        table[rows, 3] += 1
    return 0.0


def simulate(workers, most):
    _, whole = random_shard(SETTINGS, ENTITIES, RELATIONS)
    writes = {name: np.zeros(len(table)) for name, table in whole.tables.items()}
    for turn in range(ROUNDS):
        plans = [plan_for(turn, rank, most) for rank in range(workers)]
        copies = [{name: table.clone() for name, table in whole.tables.items()} for _ in plans]
        for rank, (tables, plan) in enumerate(zip(copies, plans, strict=True)):
            pretend_to_train(tables, plan, rank)
        for block in whole.blocks:
            for index, row in enumerate(whole.tables[block.name]):
                versions = [
                    tables[block.name][index]
                    for tables, plan in zip(copies, plans, strict=True)
                    if index in rows_of(plan)[block.name]
                ]
                writes[block.name][index] += len(versions)
                if len(versions) > 1:
                    row_of = torch.zeros(len(versions), dtype=torch.long)
                    versions = merge(block, whole.optimizer, row[None], torch.stack(versions), row_of)
                if len(versions):
                    row[:] = versions[0]
    return whole.tables, writes


@pytest.mark.parametrize("most", [4, 60], ids=["mostly early rows", "mostly late and contended rows"])
@pytest.mark.parametrize("borders", [[0, 35, 70], [0, 5, 64, 70], [0, 40, 40, 70, 70]], ids=str)
def test_workers_end_with_the_simulated_table_and_lose_no_update(borders, most):
    def work(group):
        _, shard = random_shard(SETTINGS, ENTITIES, RELATIONS, group, borders, remote_rows=2 * ENTITIES)
        rounds = (
            PlannedRound(plan_for(turn, group.rank, most), 0, 0, 0, Position()) for turn in range(ROUNDS)
        )
        list(train_rounds(rounds, shard, lambda plan, _: pretend_to_train(shard.tables, plan, group.rank)))
        return [shard.rows(block) for block in shard.blocks]

    entities, replicas = zip(*on_workers(len(borders) - 1, work), strict=True)
    expected, writes = simulate(len(borders) - 1, most)
    assert [len(rows) for rows in entities] == np.diff(borders).tolist()
    assert all(torch.equal(replica, replicas[0]) for replica in replicas)
    for name, table in {"embedding": torch.cat(entities), "translation": replicas[0]}.items():
        assert table[:, 3].tolist() == writes[name].tolist()
        torch.testing.assert_close(table, expected[name], atol=1e-4, rtol=0)
