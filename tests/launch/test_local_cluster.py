import ipaddress
import shutil
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from harness.local_cluster import last_json
from harness.processes import CHECKOUT, run


def listening_addresses(cluster):
    for process in cluster.process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            yield from (link.laddr for link in process.net_connections() if link.status == psutil.CONN_LISTEN)


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_it_listens_on_loopback_only(cluster):
    addresses = list(listening_addresses(cluster))

    assert urlsplit(cluster.environment["RAY_ADDRESS"]).port in {address.port for address in addresses}
    assert [address for address in addresses if not is_loopback(address.ip)] == []


def test_it_answers_only_to_the_token_in_the_users_home(cluster):
    def status_with(headers):
        dashboard = HTTPConnection(urlsplit(cluster.environment["RAY_ADDRESS"]).netloc)
        dashboard.request("GET", "/api/jobs/", headers=headers)
        return dashboard.getresponse().status

    token = (cluster.home / ".ray/auth_token").read_text().strip()

    assert status_with({}) == HTTPStatus.UNAUTHORIZED
    assert status_with({"Authorization": f"Bearer {token}"}) == HTTPStatus.OK


def test_the_dashboard_finds_the_file_that_stops_its_cloud_probes(cluster):
    (dashboard,) = (
        process
        for process in cluster.process.children()
        if any(word.endswith("dashboard.py") for word in process.cmdline())
    )
    environment = dashboard.environ()

    assert Path(environment["HOME"], "ray_bootstrap_config.yaml").read_text().strip() == "{}"
    assert environment["RAY_USAGE_STATS_ENABLED"] == "0"
    assert not (cluster.home / "ray_bootstrap_config.yaml").exists()


def test_a_job_and_its_workers_keep_the_users_home(cluster):
    program = (
        "import json, os, ray; home = lambda: os.environ['HOME'];"
        "print(json.dumps({'driver': home(), 'worker': ray.get(ray.remote(home).remote())}))"
    )

    homes = last_json(cluster.submit("python", "-c", program, options=()).stdout)

    assert homes == {"driver": str(cluster.home), "worker": str(cluster.home)}


def test_environments_tools_and_runs_are_not_uploaded(cluster, tmp_path):
    shutil.copy(CHECKOUT / ".gitignore", tmp_path)
    for folder in (".venv", ".tools", "runs", "dist_rte"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "file").touch()
    program = "import json, os; print(json.dumps({'uploaded': sorted(os.listdir())}))"

    listing = last_json(cluster.submit("python", "-c", program, cwd=tmp_path).stdout)

    assert listing["uploaded"] == [".gitignore", "dist_rte"]


def test_an_unknown_option_is_refused_with_the_usage():
    refused = run(CHECKOUT / "launch/local-cluster.sh", "--cpu", 2, check=False)

    assert refused.returncode == 2
    assert "--cpus N" in refused.stderr
