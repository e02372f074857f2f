import uuid

import pytest

from dist_rte.storage import Location
from harness.emulators import running_azurite, running_gcs_emulator
from harness.minio import BUCKET
from harness.processes import find_program


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    pytest.importorskip("adlfs", reason="adlfs is not installed: run `make setup`")
    if not find_program("azurite-blob"):
        pytest.skip("Azurite is not installed: run `make setup`, with npm on PATH")
    with running_azurite(tmp_path_factory.mktemp("azurite")):
        yield


@pytest.fixture(scope="session")
def gcs_emulator(tmp_path_factory):
    for library in ("gcsfs", "gcp_storage_emulator"):
        pytest.importorskip(library, reason=f"{library} is not installed: run `make setup`")
    with running_gcs_emulator(tmp_path_factory.mktemp("gcs")):
        yield


@pytest.fixture(params=["disk", "s3", "gs", "az"])
def folder(request, tmp_path):
    """A folder that does not exist yet, in each store that we can write to."""
    if request.param == "disk":
        return Location.of(tmp_path / "new")
    request.getfixturevalue({"s3": "minio", "gs": "gcs_emulator", "az": "azurite"}[request.param])
    return Location.of(f"{request.param}://{BUCKET}/{uuid.uuid4().hex}")
