"""A wheel and a git install, each in a read-only environment without the extras."""

import json
import os
import shutil

import pytest

from dist_rte.recipes import RECIPES
from tests.fixtures.command import Outcome
from tests.packaging.environments import Environment, commit_working_tree, pip, run

# The two installs hold the same files, so the quick tests run the jobs in one of them.
in_each = pytest.mark.parametrize("installed", ["wheel", "git"], indirect=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return commit_working_tree(tmp_path_factory.mktemp("repository"))


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, repository, tmp_path_factory):
    folder, package = tmp_path_factory.mktemp(request.param), f"git+{repository.as_uri()}"
    if request.param == "wheel":
        pip("wheel", "--no-deps", "--no-index", "--no-build-isolation", "--wheel-dir", folder, repository)
        (package,) = folder.glob("*.whl")
    yield Environment(folder / "environment", package)
    if os.environ.get("DIST_RTE_WHEELS"):
        shutil.rmtree(folder)  # gigabytes


def test_it_holds_every_file_of_the_packages_and_nothing_else(installed, repository):
    (record,) = installed.packages.glob("dist_rte-*.dist-info/RECORD")
    files = {line.partition(",")[0] for line in record.read_text().splitlines()}
    own = {
        file
        for file in files
        if not file.startswith(("..", record.parent.name)) and not file.endswith(".pyc")
    }
    assert own == set(run("git", "ls-files", "dist_rte", "partitioning", cwd=repository).stdout.split())
    assert {f"dist_rte/recipes/{name}.toml" for name in RECIPES} <= own


@in_each
@pytest.mark.parametrize("workers", [1, 2])
def test_it_trains_with_a_recipe(installed, data_folder, tmp_path, workers):
    flags = "--data", data_folder, "--out", "run", "--epochs", 3, "--workers", workers, "--threads", 1
    done = installed.dist_rte("train", "--recipe", "paper-wn11", *flags, "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["epochs"] == 3
    assert 0 < json.loads(done.stdout)["test"]["mrr"] <= 1
    settings = json.loads((tmp_path / "run" / "run.json").read_text())["settings"]
    assert (settings["loss"], settings["workers"]) == ("margin", workers)


@in_each
def test_it_writes_a_report(installed, run_folder, tmp_path):
    installed.dist_rte("report", run_folder, cwd=tmp_path)
    assert "New York" in (tmp_path / "report.html").read_text("utf-8")


@in_each
@pytest.mark.parametrize(
    ("arguments", "library"),
    [
        (["status", "s3://bucket/run"], "s3fs"),
        (["status", "gs://bucket/run"], "gcsfs"),
        (["status", "az://container/run"], "adlfs"),
        (["train", "--tensorboard"], "tensorboard"),
    ],
)
def test_a_missing_extra_gives_the_command_that_installs_it(installed, tmp_path, arguments, library):
    assert not (installed.packages / library).exists()
    done = installed.dist_rte(*arguments, cwd=tmp_path, check=False)
    Outcome(done.returncode, done.stdout, done.stderr).assert_refused(f"run pip install {library}")
    assert not list(tmp_path.iterdir())
