import pytest

from tests.checkpoint.runs import write_graph


@pytest.fixture
def data(tmp_path):
    return write_graph(tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture(params=["disk", pytest.param("minio", marks=pytest.mark.slow)])
def anywhere(request, out):
    return out if request.param == "disk" else request.getfixturevalue("s3_url")
