"""A real etcd and kube-apiserver on loopback, with RBAC and service accounts' tokens.

No kubelet runs, nor by default a controller, so a test makes the Nodes and EndpointSlices.
The server refuses a loopback address in an EndpointSlice.
"""

import json
import os
import secrets
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from .servers import free_ports, serving
from .tls import make_certificate
from .waiting import wait_until

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
TOOLS = CACHE / "rdmabench-kubernetes/bin"
Object = dict[str, Any]


def tool(name: str) -> str:
    assert (TOOLS / name).exists(), f"{TOOLS / name} is missing; `./dev test --full` installs it"
    return str(TOOLS / name)


def try_tool(home: Path, name: str, *arguments: str | Path,
             text: str = "") -> subprocess.CompletedProcess[str]:
    """Runs kubectl or helm, which see no cluster but that of the kubeconfig in `home`, if any."""
    env = {"PATH": str(TOOLS), "HOME": str(home), "KUBECONFIG": f"{home}/kubeconfig"}
    return subprocess.run([tool(name), *arguments], input=text, env=env, text=True,
                          capture_output=True, timeout=300)


class Cluster:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.port, self._etcd_port, self._etcd_peer_port = free_ports(3)
        self.url = f"https://127.0.0.1:{self.port}"
        self.authority = home / "server.crt"
        self._api_server = ExitStack()

    def run(self, name: str, *arguments: str | Path, text: str = "") -> str:
        """kubectl or helm, as the cluster's administrator."""
        done = try_tool(self.home, name, *arguments, text=text)
        assert done.returncode == 0, f"{name} {arguments}: {done.stdout}{done.stderr}"
        return done.stdout

    def apply(self, *objects: Object) -> None:
        self.run("kubectl", "apply", "--server-side", "--filename=-",
                 text=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def get(self, namespace: str, *what: str) -> Any:
        return json.loads(self.run("kubectl", "get", "-n", namespace, "--output=json", *what))

    def set_node(self, name: str, labels: Mapping[str, str] | None = None) -> None:
        self.apply({"apiVersion": "v1", "kind": "Node",
                    "metadata": {"name": name, "labels": dict(labels or {})}})

    def set_endpoints(self, namespace: str, service: str, nodes: Mapping[str, str], port: int,
                      part: int = 1) -> None:
        """Makes or replaces one of the service's slices. `nodes` has each node's address."""
        self.apply({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
            "metadata": {"name": f"{service}-{part}", "namespace": namespace,
                         "labels": {"kubernetes.io/service-name": service}},
            "addressType": "IPv6" if ":" in "".join(nodes.values()) else "IPv4",
            "ports": [{"name": "api", "port": port}],
            "endpoints": [{"addresses": [address], "nodeName": node, "conditions": {"ready": True}}
                          for node, address in nodes.items()]})

    def write_credentials(self, directory: Path, namespace: str, account: str) -> Path:
        """What a pod of that service account finds mounted: token, ca.crt and namespace."""
        directory.mkdir(parents=True, exist_ok=True)
        token = self.run("kubectl", "create", "token", "-n", namespace, account)
        (directory / "token").write_text(token.strip())
        (directory / "ca.crt").write_bytes(self.authority.read_bytes())
        (directory / "namespace").write_text(namespace)
        return directory

    def pod_environment(self) -> dict[str, str]:
        return {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self.port)}

    def start_api_server(self) -> None:
        home = self.home
        process = self._api_server.enter_context(serving(
            home / "kube-apiserver.log", tool("kube-apiserver"),
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1", f"--secure-port={self.port}",
            "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
            f"--tls-cert-file={home}/server.crt", f"--tls-private-key-file={home}/server.key",
            f"--token-auth-file={home}/tokens.csv", "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}", f"--service-account-key-file={home}/signer.crt",
            f"--service-account-signing-key-file={home}/signer.key",
            "--service-cluster-ip-range=192.0.2.0/24", "--allow-privileged", env={}))
        self._api_server.callback(process.kill)  # it would wait a minute for open watches

        def ready() -> bool:
            assert process.poll() is None, (home / "kube-apiserver.log").read_text()[-3000:]
            return try_tool(home, "kubectl", "get", "--raw=/readyz").returncode == 0

        wait_until(ready, 300, "kube-apiserver to be ready", interval=1)

    def stop_api_server(self) -> None:
        """etcd keeps the objects for the next start."""
        self._api_server.close()

    def _write_files(self) -> None:
        make_certificate(self.home / "server")
        make_certificate(self.home / "signer")
        token = secrets.token_hex(16)
        (self.home / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        (self.home / "kubeconfig").touch(0o600)
        (self.home / "kubeconfig").write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {
                "server": self.url, "certificate-authority": str(self.authority)}}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}]}))


@contextmanager
def run_cluster(home: Path) -> Iterator[Cluster]:
    """Starting takes seconds of CPU, so share one among a file's tests, a namespace for each."""
    cluster = Cluster(home)
    cluster._write_files()
    client, peer = (f"http://127.0.0.1:{port}"
                    for port in (cluster._etcd_port, cluster._etcd_peer_port))
    with serving(home / "etcd.log", tool("etcd"), f"--data-dir={home}/etcd",
                 f"--listen-client-urls={client}", f"--advertise-client-urls={client}",
                 f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}",
                 f"--initial-cluster=default={peer}", env={}), cluster._api_server:
        cluster.start_api_server()
        yield cluster
