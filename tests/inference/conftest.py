from tests.fixtures.graphs import command, data_folder, labelled_folder, run_folder  # noqa: F401
