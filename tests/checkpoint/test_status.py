import json
import shutil
from pathlib import Path

import pytest

import dist_rte
from dist_rte.cli import main
from tests.checkpoint.runs import flip_a_bit, run_at, shard_of, stopped_after, trained, write_graph


def status_of(out, capsys):
    capsys.readouterr()
    main(["status", str(out), "--json"])
    return json.loads(capsys.readouterr().out)


def test_status_follows_a_run_to_its_end(data, anywhere, capsys):
    stopped_after(1.2, data, anywhere)
    report = status_of(anywhere, capsys)
    assert (report["finished"], report["epochs_done"], report["epochs"], report["test"]) == (
        False,
        1,
        4,
        None,
    )

    summary = trained(data, anywhere)
    report = status_of(anywhere, capsys)
    assert (report["finished"], report["epochs_done"], report["test"]) == (True, 4, summary["test"])
    assert [(each["epoch"], each["verified"]) for each in report["checkpoints"]] == [(4, True), (1, True)]


def test_status_names_a_damaged_shard_and_shows_where_resuming_would_start(data, out, command):
    trained(data, out, checkpoint_every_epochs=1)
    shard = shard_of(run_at(out), run_at(out).checkpoint_names()[0])
    flip_a_bit(shard)
    report = json.loads(command("status", out, "--json").out)
    assert (report["finished"], report["epochs_done"]) == (False, 3)
    assert [each["verified"] for each in report["checkpoints"]] == [False, True, True]
    assert f"{shard} is damaged" in command("status", out).out


def model_manifest(run):
    return run.checkpoints / run.checkpoint_names()[0] / "manifest.json"


def names_file(run):
    manifest = run.graph().manifest
    return run.data / manifest.folder / manifest.tables["entities"][0].name


def swap_the_data(run):
    other = Path(run.location.path).with_name("other")
    trained(write_graph(other.parent, seed=1), other)
    run.data.remove()
    shutil.copytree(other / "data", run.data.path)


HARM = {
    "damaged shard": (lambda run: flip_a_bit(shard_of(run, run.checkpoint_names()[0])), "is damaged"),
    "missing shard": (lambda run: shard_of(run, run.checkpoint_names()[0]).remove(), "is missing"),
    "damaged manifest": (lambda run: model_manifest(run).write(b"{"), "is damaged"),
    "missing manifest": (lambda run: model_manifest(run).remove(), "is missing"),
    "no checkpoints": (lambda run: run.checkpoints.remove(), "is missing"),
    "none yet": (lambda run: (run.checkpoints.remove(), run.result_file.remove()), "no checkpoint yet"),
    "no data": (lambda run: run.data.remove(), "prepared graph is missing"),
    "damaged names": (lambda run: flip_a_bit(names_file(run)), "missing or damaged"),
    "missing names": (lambda run: names_file(run).remove(), "missing or damaged"),
    "damaged data manifest": (lambda run: (run.data / "manifest.json").write(b"{"), "is damaged"),
    "foreign data": (swap_the_data, "not the run's own data"),
}


@pytest.mark.parametrize("harm", HARM)
def test_a_run_that_cannot_be_used_gets_its_report_and_exit_status_1(data, out, command, harm):
    trained(data, out, epochs=2, checkpoint_every_epochs=1)
    action, cause = HARM[harm]
    action(run_at(out))
    outcome = command("status", out, "--json")
    report = json.loads(outcome.out)
    assert (outcome.status, report["usable"], report["epochs"]) == (1, False, 2)
    assert cause in report["problem"]
    assert report["problem"] in outcome.err


def test_a_lost_model_counts_and_a_damaged_fallback_does_not(data, out, command):
    trained(data, out, epochs=1)
    stopped_after(3, data, out, epochs=9, checkpoint_every_epochs=1)
    run = run_at(out)
    flip_a_bit(shard_of(run, run.checkpoint_names()[1]))
    assert command("status", out, "--json").json["usable"]
    (run.checkpoints / run.latest_checkpoint().model_checkpoint).remove()
    assert command("status", out).status == 1


def test_a_run_records_its_release_and_an_older_one_claims_none(data, out, command):
    trained(data, out)
    assert json.loads((out / "run.json").read_text())["release"] == dist_rte.__version__
    for folder, release in ((out, dist_rte.__version__), (Path(__file__).parent / "version-1/run", None)):
        report = command("status", folder, "--json").json
        assert {report["release"], *(each["release"] for each in report["checkpoints"])} == {release}


def test_status_refuses_what_is_not_a_run(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["status", str(tmp_path)])
    assert "is not a run" in capsys.readouterr().err
