import pytest

from tests.data.graphs import prepared
from tests.fixtures.graphs import data_folder, labelled_folder, run_folder  # noqa: F401


@pytest.fixture(scope="session")
def graph(labelled_folder, tmp_path_factory):  # noqa: F811
    return prepared(labelled_folder, tmp_path_factory.mktemp("graph"))
