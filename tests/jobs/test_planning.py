import re
from functools import partial
from types import SimpleNamespace

import pytest

from dist_rte.jobs import planning
from dist_rte.jobs.planning import Forecast
from dist_rte.jobs.training import train
from dist_rte.models import build_model
from dist_rte.resolution import resolve
from dist_rte.system import InsufficientMemoryError, MemoryLimit
from dist_rte.training import memory
from dist_rte.training.allocation import allocate
from dist_rte.training.events import Advanced, Planned
from dist_rte.training.memory import WorkerMemory
from harness.threads import Threads
from tests.checkpoint.runs import TINY, write_graph
from tests.data.graphs import prepared

QUICK = {"epochs": 1, "threads": 1, "validate_every": 0, "test_triples": 5}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """About 52,000 entities."""
    folder = tmp_path_factory.mktemp("graph")
    return prepared(write_graph(folder, entities=60_000, triples=60_000), folder / "prepared")


@pytest.fixture
def limit(monkeypatch):
    def to(gigabytes):
        found = MemoryLimit(int(gigabytes * 1e9), "the container on test")
        monkeypatch.setattr(planning, "memory_limit", lambda: found)

    return to


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"model": "rte", "optimizer": "adam"},
        {"model": "transr", "reciprocal": True},
        {"model": "transa"},
        {"model": "sme-bilinear", "dim": 8},
    ],
    ids=str,
)
@pytest.mark.parametrize(("rank", "workers"), [(0, 1), (2, 3)])
def test_the_certain_need_is_the_libraries_and_the_allocated_tables(graph, given, rank, workers):
    settings = resolve(given)
    shard = allocate(build_model(settings), graph, settings, SimpleNamespace(rank=rank, size=workers))
    need = WorkerMemory(graph, settings, workers).of(rank)
    assert need.least - memory._LEAST_LIBRARY_BYTES == sum(table.nbytes for table in shard.tables.values())
    assert need.expected > need.least


def test_a_job_that_cannot_fit_is_refused_with_what_would(command, graph, limit, tmp_path):
    limit(1.6)
    arguments = "train", "--data", graph.location, "--out", "run", "--optimizer", "adam", "--dim", 4096
    refusal = command(*arguments)
    refusal.assert_refused("and the container on test has 1.6 GB")
    assert not (tmp_path / "run").exists()

    need, workers, dim = re.search(r"about (\S+) GB.*--workers (\d+).*--dim (\d+)", refusal.err).groups()
    assert float(need) > graph.entities * 2 * 4096 * 4 / 1e9

    def fits(workers, dim):
        settings = resolve({"optimizer": "adam", "dim": dim, "threads": 1})
        return WorkerMemory(graph, settings, workers).of(0).expected <= 1.6e9

    assert fits(int(workers), 4096)
    assert fits(1, int(dim))
    assert not fits(1, 2 * int(dim))


def test_too_many_workers_for_this_machine_are_refused_before_any_starts(command, graph, limit):
    limit(8)
    refusal = command(
        "train", "--data", graph.location, "--workers", 4096, "--dim", 4096, "--model", "transr"
    )
    refusal.assert_refused("4096 workers need about")


def test_workers_that_share_a_remote_machine_share_its_memory(graph, limit, tmp_path):
    class Remote(Threads):
        is_remote = True

    limit(0.25)
    with pytest.raises(InsufficientMemoryError, match="2 workers need about"):
        train(graph.location.url, tmp_path, QUICK | {"workers": 2}, cluster=Remote())


def test_the_remote_rows_of_the_first_rounds_count_unless_the_run_has_finished(graph, limit, tmp_path):
    given = QUICK | {"workers": 2, "dim": 64}
    own = sum(WorkerMemory(graph, resolve(given), 2).of(rank).least for rank in range(2))
    run = partial(train, graph.location.url, tmp_path, given, cluster=Threads())
    limit((own + 1000) / 1e9)
    with pytest.raises(InsufficientMemoryError, match="2 workers need about"):
        run()
    limit(8)
    run()
    limit((own + 1000) / 1e9)
    assert run()[1]["resumed_from_epoch"] == 1


def test_a_job_that_may_just_fit_is_trained_with_a_warning(graph, limit, tmp_path, caplog):
    limit(0.25)
    _, summary = train(graph.location.url, tmp_path, QUICK)
    assert summary["epochs"] == 1
    assert "The job may run out of memory" in caplog.text


def test_a_resume_that_cannot_fit_does_not_take_the_run_over(graph, limit, tmp_path):
    run, _ = train(graph.location.url, tmp_path, QUICK)
    limit(0.1)
    with pytest.raises(InsufficientMemoryError):
        train(None, tmp_path, QUICK | {"epochs": 2})
    assert run.tokens.children() == ["000001"]


def test_a_failed_allocation_is_a_message_and_not_a_retry(command, graph, monkeypatch):
    monkeypatch.setattr("dist_rte.training.worker.allocate", lambda *arguments: bytearray(1 << 60))
    command("train", "--data", graph.location).assert_refused("out of memory")


def test_the_log_has_the_memory_the_epochs_and_the_expected_time(command, limit, tmp_path):
    limit(8)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in TINY.items()]
    log = command("train", "--data", write_graph(tmp_path), *flags).err
    assert re.search(r"Plan: 4 epochs of \d+ triples; it needs about 0\.\d GB of memory, .* has 8\.0 GB", log)
    assert log.count("Expected time: ") == 1
    assert "may run out" not in log


def test_the_expected_time_follows_the_pace_after_the_first_round():
    events, moments = [], iter([50, 52, 56])
    forecast = Forecast(100, events.append, lambda: next(moments))
    for done in (10.5, 11, 12, 13):
        forecast(Advanced(done))
    # 1.5 epochs took 6 seconds, and 88 are left.
    (told,) = (event.text for event in events if isinstance(event, Planned))
    assert "0:05:52" in told
    assert len(events) == 5
