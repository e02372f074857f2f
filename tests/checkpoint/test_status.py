import json

import pytest

from dist_rte.cli import main
from tests.checkpoint.runs import flip_a_bit, run_at, shard_of, stopped_after, trained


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


def test_status_names_a_damaged_shard_and_shows_where_resuming_would_start(data, out, capsys):
    trained(data, out, checkpoint_every_epochs=1)
    shard = shard_of(run_at(out), run_at(out).checkpoint_names()[0])
    flip_a_bit(shard)
    report = status_of(out, capsys)
    assert (report["finished"], report["epochs_done"]) == (False, 3)
    assert [each["verified"] for each in report["checkpoints"]] == [False, True, True]
    main(["status", str(out)])
    assert f"{shard} is damaged" in capsys.readouterr().out


def test_status_refuses_what_is_not_a_run(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["status", str(tmp_path)])
    assert "is not a run" in capsys.readouterr().err
