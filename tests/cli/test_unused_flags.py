import pytest

from tests.checkpoint.runs import trained, write_graph

FLAGS = "--model=transe", "--clip=2", "--threads=1"


@pytest.fixture
def data(tmp_path):
    return write_graph(tmp_path / "data")


@pytest.mark.parametrize("name", ["train", "tune"])
def test_a_flag_that_the_run_would_ignore_is_refused_before_anything_is_written(
    command, data, tmp_path, name
):
    command(name, "--data", data, "--out=out", *FLAGS).assert_refused("clip is for the sgd optimizer")
    assert not (tmp_path / "out").exists()


def test_a_stored_run_that_was_given_an_unused_flag_resumes_and_grows_with_it(command, data, tmp_path):
    trained(data, tmp_path / "old", model="transe", clip=2, epochs=1)
    same = "train", "--data", data, *FLAGS, "--dim=8", "--negatives=8", "--epochs=2", "--json"
    assert command(*same, "--out=old").json["resumed_from_epoch"] == 1
    assert command(*same, "--out=new", "--init-from=old").json["epochs"] == 2
