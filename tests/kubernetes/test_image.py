"""The image from the Containerfile, run as the chart says."""

import contextlib
import json
import re
import shlex

import pytest

from harness import wait_until
from harness.chart import define_monitors, files_of, install, pod_of, render
from harness.kubernetes import run_cluster
from harness.pods import AS_ROOT, MEMLOCK_BYTES, Pod, build_image
from harness.release import run
from harness.tls import AUTOMATIC_TLS
from harness.volume import write_volume

# All are marked `lab`, so that one process runs them and builds the image once.
pytestmark = [pytest.mark.full, pytest.mark.lab]
DAEMONS = "DaemonSet/rdmabench"
SERVICE = "rdmabench.rdmabench.svc"


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return build_image(tmp_path_factory.mktemp("image"))


def render_for_lab(home, **values):
    """No guest can reach an API server, so a list stands in for the EndpointSlices."""
    objects = render(home, **values)
    files = objects["ConfigMap/rdmabench"]["data"]
    files["rdmabenchd.conf"] = re.sub("kubernetes_service = .*", "hosts = node[1-2]",
                                      files["rdmabenchd.conf"])
    return objects


def start_daemon(pod, objects):
    """Returns once the chart's readiness probe would pass."""
    container = pod_of(objects[DAEMONS])["containers"][0]
    probe = container["readinessProbe"]["httpGet"]
    [port] = [each["containerPort"] for each in container["ports"] if each["name"] == probe["port"]]
    url = f"{probe['scheme']}://{pod.node.name}:{port}{probe['path']}"
    process = pod.start()

    def ready():
        assert process.status() is None, process.output()
        return pod.node.try_run(f"curl --insecure --silent --fail {url}")[0] == 0

    wait_until(ready, 300, f"{pod.node.name}'s pod to be ready", interval=1)
    return process


def ask(pod, *arguments):
    status, output = pod.execute("rdmabench", *arguments, "--json")
    assert status == 0, output
    return json.loads(output[output.index("{"):])


def test_the_pods_test_rdma_and_accept_the_fleet(image, lab, tmp_path):
    """node1 has a device plugin, and a packaged daemon beside its pod. node2 is privileged."""
    resident, = lab.daemons(1)
    nodes = lab.nodes(2)
    # An emulator's figures say nothing, so none is held to a limit.
    confined = render_for_lab(tmp_path, accept={"minHosts": 2, "args": [
        "--duration=500ms", "--limits.min-ratio-to-median=0", "--json"]})
    privileged = render_for_lab(tmp_path, rdma={"privileged": True})
    privileged["Secret/rdmabench"] = confined["Secret/rdmabench"]
    with contextlib.ExitStack() as stack:
        pods, processes = [], []
        for node, objects in zip(nodes, (confined, privileged)):
            stack.callback(node.run, f"rm -rf /var/lib/rdmabench; sed -i /{SERVICE}/d /etc/hosts")
            node.run(f"printf '203.0.113.%d {SERVICE}\\n' 1 2 >>/etc/hosts")
            for rail in (0, 1):
                node.link(rail).shape(rate="8mbit")
            pods.append(stack.enter_context(contextlib.closing(Pod(node, image, objects, DAEMONS))))
            processes.append(start_daemon(pods[-1], objects))

        for pod in pods:
            status = pod.execute("cat", "/proc/1/status")[1]
            assert re.findall(r"(?:Uid|CapPrm|CapEff):\t(\w+)", status) == [
                "14791", "0000000000004000", "0000000000004000"]  # IPC_LOCK alone
            assert "Read-only file system" in pod.execute("touch", "/var/tmp/file")[1]
            host = ask(pod, "host")
            assert host["memlock"] == {"allowed_bytes": None, "soft_bytes": MEMLOCK_BYTES,
                                       "hard_bytes": MEMLOCK_BYTES, "cap_ipc_lock": True}
            assert host["findings"] == []

        test = ask(pods[0], "test", "localhost", "node2", "--duration=1s", "--size=128k")
        assert (test["verdict"], test["remote"]["host"]) == ("pass", "node2")
        wait_until(lambda: pods[1].execute("rdmabench", "fleet")[0] == 0, 180, "a healthy mesh")

        job = stack.enter_context(contextlib.closing(
            Pod(nodes[1], image, confined, "Job/rdmabench-accept-1"))).start()
        assert job.wait(600) == 0, job.output()
        acceptance = json.loads(job.output()[job.output().index("{"):])
        assert acceptance["verdict"] == "pass"
        assert {host["host"]: [port["device"] for port in host["ports"]]
                for host in acceptance["hosts"]} == {node.name: ["rxe0", "rxe1"] for node in nodes}

        pods[0].terminate()
        assert processes[0].wait() == 0, processes[0].output()
        assert not re.search("^(warning|error)", processes[0].output(), re.MULTILINE)
        pods[0].close()
        replaced = Pod(nodes[0], image, confined, DAEMONS)
        start_daemon(replaced, confined)
        assert ask(replaced, "show", "localhost", test["id"])["verdict"] == "pass"
    resident.api.get("/healthz").expect(200)


def test_a_pod_is_ready_without_rdma(image, lab, tmp_path):
    objects = render_for_lab(tmp_path, history={"hostPath": ""})
    del pod_of(objects[DAEMONS])["containers"][0]["resources"]["limits"]
    with contextlib.closing(Pod(lab.nodes(1)[0], image, objects, DAEMONS)) as pod:
        start_daemon(pod, objects)
        assert pod.execute("ls", "/dev/infiniband")[0] != 0
        assert pod.execute("rdmabench", "check")[0] != 0


def test_prometheus_gets_the_fleets_authority(image, daemon, tmp_path):
    values = {"prometheus": {"podMonitor": True, "scrapeConfig": True}}
    with run_cluster(tmp_path) as cluster:
        define_monitors(cluster)
        objects = install(cluster, "watched", **values)
        secret = files_of(objects["Secret/rdmabench"])
        pod = pod_of(render(tmp_path, "watched", **values)["Job/rdmabench-authority"])
        cluster.write_credentials(tmp_path / "account", "watched", pod["serviceAccountName"])
        write_volume(tmp_path / "secret", secret)
        container, = pod["containers"]
        command = shlex.join(container["command"] + container["args"])
        variables = " ".join(map("=".join, cluster.pod_environment().items()))
        # On this machine, where the API server is.
        run(*AS_ROOT, "unshare", "--mount", "--propagation", "private", "bash", "-ec", f"""
            cd {image}/root
            for directory in run tmp etc; do mount -t tmpfs none $directory; done
            mount --rbind /dev dev
            mkdir -p run/secrets/kubernetes.io
            cp -r {tmp_path}/account run/secrets/kubernetes.io/serviceaccount
            cp -r {tmp_path}/secret etc/rdmabenchd
            chmod -R a+rX run etc
            env -i PATH=/usr/sbin:/usr/bin {variables} chroot --userspec 14791:14791 . {command}
            """)
        for kind in ("podmonitor", "scrapeconfig"):
            monitor = cluster.get("watched", kind, "rdmabench")
            assert "rdmabench/authority" in monitor["metadata"]["annotations"]
        install(cluster, "watched", port=15000, **values)
        endpoint, = objects["PodMonitor/rdmabench"]["spec"]["podMetricsEndpoints"]
        source = endpoint["tlsConfig"]["ca"]["configMap"]
        authority = files_of(cluster.get("watched", "configmap", source["name"]))[source["key"]]

    (tmp_path / "ca.pem").write_text(authority)
    host = daemon(token=secret["token"], config=AUTOMATIC_TLS,
                  args=[f"--read-token-file={tmp_path}/secret/read-token"])
    token = secret[endpoint["authorization"]["credentials"]["key"]]
    assert "rdmabench_build_info" in run(
        "curl", "--silent", "--show-error", "--noproxy", "*", "--cacert", tmp_path / "ca.pem",
        "--connect-to", f"::{host.address}", "--oauth2-bearer", token,
        f"https://{endpoint['tlsConfig']['serverName']}/metrics")
