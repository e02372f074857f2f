from tests.fixtures.graphs import data_folder, labelled_folder  # noqa: F401
