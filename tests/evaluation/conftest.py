import pytest

from tests.data.graphs import prepared


@pytest.fixture(scope="session")
def graph(labelled_folder, tmp_path_factory):
    return prepared(labelled_folder, tmp_path_factory.mktemp("graph"))
