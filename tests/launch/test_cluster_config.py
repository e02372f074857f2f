import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from harness.processes import CHECKOUT


@pytest.fixture
def config():
    """As `ray up` sees it, with Ray's defaults filled in."""
    return prepare_config(yaml.safe_load((CHECKOUT / "launch/cluster.yaml").read_text()))


def test_rays_own_schema_accepts_it(config):
    validate_config(config)

    assert config["max_workers"] == len(config["provider"]["worker_ips"])


def test_no_default_of_rays_opens_the_dashboard_or_stops_other_clusters(config):
    commands = "\n".join(command for key in config if key.endswith("_commands") for command in config[key])

    assert "--dashboard-host=127.0.0.1" in commands
    assert "ray stop" not in commands
