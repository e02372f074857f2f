import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.projector.projector_plugin import ProjectorPlugin
from werkzeug.test import Client

import dist_rte
from dist_rte.errors import InputError
from tests.data.graphs import contents
from tests.inference.conftest import NO_TSV, ODD_NAMES

ALL_NAMES = {*ODD_NAMES, "plain"}


def read_parquet(folder):
    table = pq.read_table(folder / "entities.parquet")
    return table["name"].to_pylist(), table["embedding"].to_pylist()


def read_numpy(folder):
    return json.loads((folder / "entities.json").read_text()), np.load(folder / "entities.npy")


def read_word2vec(folder):
    """As the least forgiving reader does, at any white space."""
    (count, width), *rows = (
        line.split() for line in (folder / "entities.txt").read_bytes().decode().splitlines()
    )
    vectors = np.array([row[1:] for row in rows], np.float32)
    assert vectors.shape == (int(count), int(width))
    return [row[0] for row in rows], vectors


def read_projector(folder):
    """As TensorBoard serves it to the browser."""
    routes = ProjectorPlugin(TBContext(logdir=str(folder))).get_plugin_apps()
    metadata, tensor = (
        Client(routes[path]).get("/?run=.&name=entities").data for path in ("/metadata", "/tensor")
    )
    names = metadata.decode().split("\n")[:-1]
    return names, np.frombuffer(tensor, np.float32).reshape(len(names), -1)


READERS = {
    "parquet": read_parquet,
    "numpy": read_numpy,
    "word2vec": read_word2vec,
    "projector": read_projector,
}
UNFIT = {
    "parquet": set(),
    "numpy": set(),
    "word2vec": {name for name in ODD_NAMES if name.split() != [name] or "\0" in name},
    "projector": {*NO_TSV, " "},
}


@pytest.mark.parametrize("format", READERS)
@pytest.mark.parametrize("coordinates", ["ambient", "poincare", "tangent"])
def test_each_name_has_its_own_vector_to_the_last_bit(command, model, tmp_path, format, coordinates):
    options = f"--format={format}", f"--coordinates={coordinates}", "--skip-unfit-names"
    assert command("export", model.run.location, "--out=out", *options).status == 0
    names, vectors = READERS[format](tmp_path / "out")
    assert len(set(names)) == len(names) == (88 if format == "word2vec" else 90)
    assert np.array_equal(vectors, model.embeddings(names, coordinates))


@pytest.mark.parametrize("format", READERS)
def test_a_name_is_kept_exactly_or_said_to_be_left_out(command, odd_run, tmp_path, format):
    arguments = "export", odd_run, "--out=out", f"--format={format}"
    if UNFIT[format]:
        command(*arguments).assert_refused(f"the run has {len(UNFIT[format])}, such as")
        assert not (tmp_path / "out").exists()
    said = command(*arguments, "--skip-unfit-names").err
    names, vectors = READERS[format](tmp_path / "out")
    assert sorted(names) == sorted(ALL_NAMES - UNFIT[format])
    assert np.array_equal(vectors, dist_rte.load(odd_run).embeddings(names))
    assert ("left out" in said, "as a number" in said) == (bool(UNFIT[format]), format == "projector")


@pytest.mark.parametrize(
    "settings", [{"model": "roth"}, {"model": "sme"}, {"model": "unstructured"}], ids=str
)
def test_numpy_holds_all_that_parquet_does(trained, tmp_path, settings):
    for format in ("parquet", "numpy"):
        trained(**settings).export(tmp_path, format)
    for kind in ("entities", "relations"):
        columns = pq.read_table(tmp_path / f"{kind}.parquet").to_pydict()
        assert json.loads((tmp_path / f"{kind}.json").read_text()) == columns.pop("name")
        arrays = {
            file.stem.partition("-")[2] or "embedding": np.load(file)
            for file in tmp_path.glob(f"{kind}*.npy")
        }
        assert {name: array.tolist() for name, array in arrays.items()} == columns


@pytest.mark.parametrize("format", ["numpy", "word2vec", "projector"])
def test_an_export_replaces_only_what_an_earlier_one_wrote(model, tmp_path, format):
    for _ in range(2):
        *_, last = model.export(tmp_path, format, skip_unfit_names=True)
    for file in (last, tmp_path / f"export-{format}.json"):
        shutil.copy(__file__, file)
        before = contents(tmp_path)
        with pytest.raises(InputError, match=f"{file} exists and is not an earlier export"):
            model.export(tmp_path, format, "tangent", skip_unfit_names=True)
        assert contents(tmp_path) == before


def test_no_file_of_an_earlier_export_is_left_to_mislead(trained, model, tmp_path):
    trained(model="roth").export(tmp_path, "numpy", "inner-product")
    files = model.export(tmp_path, "numpy")
    assert set(map(str, tmp_path.iterdir())) == {*files, str(tmp_path / "export-numpy.json")}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["csv"], "unknown format"),
        (["numpy", "polar"], "unknown coord"),
        (["projector", "inner-product"], "no use"),
    ],
)
def test_a_bad_choice_is_refused(model, tmp_path, arguments, cause):
    with pytest.raises(InputError, match=cause):
        model.export(tmp_path, *arguments)
