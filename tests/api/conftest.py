from tests.fixtures.graphs import data_folder, run_folder  # noqa: F401
