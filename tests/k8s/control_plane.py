"""A real Kubernetes API server and Job controller on loopback. With no kubelet, pods stay pending."""

import json
import secrets
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.processes import background, free_port, run, wait_until
from tests.k8s.manifests import program


@dataclass(frozen=True)
class Kubectl:
    folder: Path
    namespace: str = "default"

    def __call__(self, *arguments, check=True):
        connection = (f"--kubeconfig={self.folder}/kubeconfig", f"--cache-dir={self.folder}/cache")
        return run(program("kubectl"), *connection, f"--namespace={self.namespace}", *arguments, check=check)

    def get(self, *what):
        return json.loads(self("get", *what, "--output=json").stdout)


@contextmanager
def control_plane(folder):
    etcd, port, token = f"http://127.0.0.1:{free_port()}", free_port(), secrets.token_hex()
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    _write_kubeconfig(folder, port, token)
    key = folder / "service-accounts.key"
    run(program("openssl"), "genrsa", "-out", key, 2048)
    kubectl = Kubectl(folder)

    with ExitStack() as servers:

        def start(name, *options):
            servers.enter_context(background(program(name), *options, log=folder / f"{name}.log"))

        start(
            "etcd",
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
        )
        start(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={port}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/24",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://localhost",
            "--disable-admission-plugins=ServiceAccount",
        )
        wait_until(lambda: kubectl("get", "--raw=/readyz", check=False).returncode == 0, "the API server")
        start(
            "kube-controller-manager",
            f"--kubeconfig={folder}/kubeconfig",
            "--controllers=job-controller",
            "--leader-elect=false",
            "--secure-port=0",
        )
        yield kubectl


def _write_kubeconfig(folder, port, token):
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": f"{folder}/apiserver.crt"}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
