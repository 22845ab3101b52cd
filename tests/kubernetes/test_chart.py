"""The Helm chart, rendered and installed on a real API server."""

import base64
import json
import re

import pytest
import yaml

from harness import DAEMON, ROOT, wait_until
from harness.chart import (CHART, IMAGE, define_monitors, files_of, helm, install, pod_of, render,
                           try_install)
from harness.kubernetes import run_cluster, tool, try_tool
from harness.prometheus import CONTRIB
from harness.release import run
from harness.servers import serving
from harness.tls import use_tls

pytestmark = pytest.mark.full
PRIVILEGED = {"privileged": True}
EVERYTHING = {"topologyLabels": ["example.com/leaf", "example.com/spine"],
              "accept": {"minHosts": 2, "args": ["--burn-in=8h"]},
              "prometheus": {"podMonitor": True, "rules": True, "scrapeConfig": True,
                             "labels": {"release": "monitoring"}}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with run_cluster(tmp_path_factory.mktemp("cluster")) as started:
        define_monitors(started)
        yield started


@pytest.fixture
def namespace(request, cluster):
    """Of this test alone, in a cluster without nodes."""
    name = re.sub("[^a-z]+", "-", request.node.name)[:60].strip("-")
    cluster.run("kubectl", "create", "namespace", name)
    yield name
    cluster.run("kubectl", "delete", "nodes", "--all")


def add_node(cluster, name, offers=(), taints=(), labels=None):
    cluster.run("kubectl", "create", "--filename=-", text=json.dumps({
        "apiVersion": "v1", "kind": "Node", "spec": {"taints": list(taints)},
        "metadata": {"name": name, "labels": {"kubernetes.io/os": "linux", **(labels or {})}},
        "status": {"allocatable": {"cpu": "8", **dict(offers)}}}))
    cluster.run("kubectl", "taint", "node", name, "node.kubernetes.io/not-ready-")


def make_secret(cluster, namespace, name, **files):
    cluster.apply({"apiVersion": "v1", "kind": "Secret",
                   "metadata": {"name": name, "namespace": namespace},
                   "data": {key.replace("_", "-"): base64.b64encode(text.encode()).decode()
                            for key, text in files.items()}})


def rights(cluster, namespace, account):
    listed = cluster.run("kubectl", "auth", "can-i", "--list", "--no-headers", "-n", namespace,
                         f"--as=system:serviceaccount:{namespace}:{account}")
    return {" ".join(line.split()) for line in listed.splitlines()}


def test_the_chart_is_clean_and_has_the_programs_version(tmp_path):
    linted = try_tool(tmp_path, "helm", "lint", "--strict", CHART, "--set", f"image={IMAGE}")
    assert linted.returncode == 0, linted.stdout
    described = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert described["version"] == described["appVersion"] == run(DAEMON, "--version").split()[1]


def test_the_manual_has_every_value():
    manual = (ROOT / "docs/kubernetes.md").read_text()
    for key, value in yaml.safe_load((CHART / "values.yaml").read_text()).items():
        grouped = key in ("rdma", "token", "history", "accept", "prometheus")
        for name in [f"{key}.{inner}" for inner in value] if grouped else [key]:
            assert f"`{name}`" in manual


@pytest.mark.parametrize("values, message", [
    ({"image": ""}, "no image is published"),
    ({"image": {"repository": "x"}}, "image.*string"),
    ({"privileged": True}, "privileged.* not allowed"),
    ({"rdma": {"privileged": "false"}}, "privileged.*boolean"),
    ({"rdma": {"privileged": True, "resource": "rdma/a"}}, "not both"),
    ({"rdma": {"resource": "hca"}}, "resource.*pattern"),
    ({"port": 443}, "port.*1,?024"),
    ({"history": {"hostPath": "history"}}, "hostPath.*pattern"),
    ({"resources": {"limits": {"cpu": "500m"}}}, "would throttle"),
    ({"resources": {"limits": {"cpu": 4}}}, "would throttle"),
    ({"config": "[fleet]\r\n Hosts = a, b\r\n"}, "config has the key Hosts"),
    ({"files": {"token": "x"}}, "files has token"),
    ({"accept": {"minHosts": 1}}, "2 or more"),
    ({"accept": {"args": ["--dry-run"]}}, "needs accept.minHosts"),
    ({"prometheus": {"rules": True}}, "needs prometheus.podMonitor"),
])
def test_a_bad_value_is_named(tmp_path, values, message):
    refused = helm(tmp_path, "rdmabench", "template", **values)
    assert refused.returncode == 1
    assert re.search(message, refused.stderr), refused.stderr


def test_whole_cpus_may_be_reserved(tmp_path):
    asked = {"cpu": 4, "memory": "8Gi"}
    objects = render(tmp_path, resources={"requests": asked, "limits": asked})
    pod = pod_of(objects["DaemonSet/rdmabench"])
    assert pod["containers"][0]["resources"]["limits"] == {**asked, "rdma/rdma_shared_device_a": 1}
    assert pod["initContainers"][0]["resources"] == {"requests": asked, "limits": asked}


def test_the_rules_are_the_shipped_ones(tmp_path):
    rules = render(tmp_path, **EVERYTHING)["PrometheusRule/rdmabench"]
    assert rules["spec"] == yaml.safe_load((CONTRIB / "rdmabench-rules.yml").read_text())
    assert rules["metadata"]["labels"]["release"] == "monitoring"


def test_the_server_takes_every_object(cluster, namespace):
    for values in (EVERYTHING, {"rdma": PRIVILEGED, "history": {"hostPath": ""}}):
        objects = render(cluster.home, namespace, **values)
        cluster.run("kubectl", "apply", "--dry-run=server", "--validate=strict", "--filename=-",
                    text=yaml.safe_dump_all(objects.values()))


def test_the_jobs_meet_the_restricted_standard(cluster, namespace):
    cluster.run("kubectl", "label", "namespace", namespace,
                "pod-security.kubernetes.io/warn=restricted")
    warned = {name for name, each in render(cluster.home, namespace, **EVERYTHING).items()
              if each["kind"] in ("Job", "DaemonSet") and "would violate" in try_tool(
                  cluster.home, "kubectl", "create", "--filename=-", text=json.dumps(each)).stderr}
    assert warned == {"DaemonSet/rdmabench"}
    assert len(cluster.get(namespace, "jobs")["items"]) == 2


def test_the_accounts_have_only_their_rights(cluster, namespace):
    anybodys = rights(cluster, namespace, "another")
    install(cluster, namespace)
    slices = "endpointslices.discovery.k8s.io [] [] [list watch]"
    assert rights(cluster, namespace, "rdmabench") - anybodys == {slices}
    install(cluster, namespace, **EVERYTHING)
    assert rights(cluster, namespace, "rdmabench") - anybodys == {slices, "nodes [] [] [list]"}
    assert rights(cluster, namespace, "rdmabench-authority") - anybodys == {
        "configmaps [] [rdmabench-authority] [patch]",
        "podmonitors.monitoring.coreos.com [] [rdmabench] [patch]",
        "scrapeconfigs.monitoring.coreos.com [] [rdmabench] [patch]"}


def test_upgrades_keep_the_tokens(cluster, namespace):
    def tokens():
        return files_of(cluster.get(namespace, "secret", "rdmabench"))

    install(cluster, namespace)
    made = tokens()
    assert len(made["token"]) == 48 and made["token"] != made["read-token"]
    install(cluster, namespace, port=15000, accept={"minHosts": 2})
    assert tokens() == made

    rotating = {**made, "token": f"{made['token']}\n{'n' * 48}\n"}
    cluster.run("kubectl", "patch", "secret", "rdmabench", "-n", namespace, "--patch",
                json.dumps({"stringData": rotating}))
    install(cluster, namespace, image="another:2", accept={"minHosts": 2})
    assert tokens() == rotating
    [job] = cluster.get(namespace, "jobs")["items"]
    assert job["metadata"]["name"] == "rdmabench-accept-3"

    refused = try_install(cluster, namespace, token={"existingSecret": "rdmabench"})
    assert "Helm would now delete" in refused.stderr
    assert tokens() == rotating


def test_the_users_secret_is_checked_and_used(cluster, namespace):
    mine = {"existingSecret": "mine"}
    make_secret(cluster, namespace, "mine", token="short")
    assert "32 characters or more" in try_install(cluster, namespace, token=mine).stderr
    make_secret(cluster, namespace, "mine", token="t" * 32)
    assert "needs the key read-token" in try_install(
        cluster, namespace, token=mine, prometheus={"podMonitor": True}).stderr
    objects = install(cluster, namespace, token=mine)
    assert "Secret/rdmabench" not in objects
    assert "read-token" not in files_of(objects["ConfigMap/rdmabench"])["rdmabenchd.conf"]
    settings = pod_of(objects["DaemonSet/rdmabench"])["volumes"][0]
    assert {"secret": {"name": "mine"}} in settings["projected"]["sources"]


def test_the_nodes_resource_is_found(cluster, namespace):
    add_node(cluster, "plain", {"rdma/removed": "0", "nvidia.com/gpu": "8"})
    assert "no node offers a resource under rdma/" in try_install(cluster, namespace).stderr
    for name in ("gpu1", "gpu2"):
        add_node(cluster, name, {"rdma/ib": "1k"})
    container = pod_of(install(cluster, namespace)["DaemonSet/rdmabench"])["containers"][0]
    assert container["resources"]["limits"] == {"rdma/ib": 1}
    add_node(cluster, "storage", {"rdma/roce": "63"})
    assert "the nodes offer rdma/ib and rdma/roce" in try_install(cluster, namespace).stderr
    install(cluster, namespace, rdma={"resource": "rdma/roce"})


def start_pods(cluster, namespace, addresses):
    """Does the scheduler's and the kubelet's part for the DaemonSet's pods, none of them ready."""
    def made():
        pods = cluster.get(namespace, "pods")["items"]
        return len(pods) >= len(addresses) and pods

    for pod in wait_until(made, 180, "the DaemonSet's pods", interval=1):
        name = pod["metadata"]["name"]
        affinity = pod["spec"]["affinity"]["nodeAffinity"]
        [term] = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        [node] = term["matchFields"][0]["values"]
        cluster.run("kubectl", "create", "--filename=-", text=json.dumps({
            "apiVersion": "v1", "kind": "Binding", "target": {"kind": "Node", "name": node},
            "metadata": {"name": name, "namespace": namespace}}))
        cluster.run("kubectl", "patch", "pod", name, "-n", namespace, "--subresource=status",
                    "--patch", json.dumps({"status": {"podIP": addresses[node],
                                                      "podIPs": [{"ip": addresses[node]}]}}))


def test_the_daemon_finds_the_fleet_under_the_charts_rights(cluster, namespace, daemon, tmp_path):
    addresses = {"gpu1": "203.0.113.1", "gpu2": "203.0.113.2"}
    for name, vendor in zip(addresses, ("nvidia", "amd")):
        add_node(cluster, name, {"rdma/ib": "1k"}, labels={"example.com/leaf": f"leaf-{name}"},
                 taints=[{"key": f"{vendor}.com/gpu", "value": "present", "effect": "NoSchedule"}])
    add_node(cluster, "control",
             taints=[{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}])
    # The daemon only lists these addresses, and may call none of them.
    objects = install(cluster, namespace, topologyLabels=["example.com/leaf"], config=(
        f"[fleet]\nkubernetes_account = {tmp_path}/account\n[mesh]\nenabled = false\n"
        "[access]\nallow_peers = 127.0.0.1\n"))
    cluster.write_credentials(tmp_path / "account", namespace, "rdmabench")
    secret = files_of(objects["Secret/rdmabench"])
    (tmp_path / "read-token").write_text(secret["read-token"])
    host = use_tls(daemon(
        config=files_of(objects["ConfigMap/rdmabench"])["rdmabenchd.conf"], token=secret["token"],
        args=["--host-name=gpu1", f"--read-token-file={tmp_path}/read-token"],
        env=cluster.pod_environment()))

    def fleet():
        reply = host.api.with_token(secret["read-token"]).get("/v1/discovery/hosts")
        return reply.status == 200 and {group["labels"]["host"]: group["targets"]
                                        for group in reply.json}

    with serving(tmp_path / "controllers.log", tool("kube-controller-manager"),
                 f"--kubeconfig={cluster.home}/kubeconfig", "--secure-port=0",
                 "--leader-elect=false", "--controllers=daemonset,endpointslice", env={}):
        start_pods(cluster, namespace, addresses)
        expected = {name: [f"{address}:14792"] for name, address in addresses.items()}
        wait_until(lambda: fleet() == expected, 120, "both nodes", interval=0.5)
        assert len(cluster.get(namespace, "pods")["items"]) == 2
        cluster.run("kubectl", "delete", "node", "gpu2")
        cluster.run("kubectl", "delete", "pods", "-n", namespace, "--force",
                    "--field-selector=spec.nodeName=gpu2")
        wait_until(lambda: list(fleet()) == ["gpu1"], 120, "gpu2 to leave", interval=0.5)
    assert not re.search("403|forbidden", host.log(), re.IGNORECASE)
