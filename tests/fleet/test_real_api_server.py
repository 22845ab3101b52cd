"""[fleet] kubernetes_service against a real kube-apiserver, under the chart's rights.

The server refuses endpoints on loopback, so the daemon is allowed to call none of them.
"""

import pytest
from harness.chart import install
from harness.fleet_sources import await_failure, await_names, failure, fleet_config, members
from harness.kubernetes import run_cluster
from harness.waiting import wait_until

pytestmark = pytest.mark.full
LEAF = "example.com/leaf"


def test_slices_and_labels_are_followed_through_a_restart(daemon, fabric, tmp_path):
    names = [f"gpu{number}" for number in range(1, 151)]

    def set_slice(part, some, prefix="203.0.113."):
        cluster.set_endpoints("lab", "rdmabench", {name: prefix + name[3:] for name in some},
                              14792, part)

    def leaf():
        return host.api.get("/v1/topology").expect(200)["ports"][0]["leaf"]

    with run_cluster(tmp_path) as cluster:
        values = {"rdma": {"privileged": True}}
        install(cluster, "lab", **values)
        cluster.set_node("gpu1", {LEAF: "leaf1"})
        set_slice(1, names[:100])
        set_slice(2, names[95:])
        set_slice(3, names[:100], "2001:db8::")
        account = cluster.write_credentials(tmp_path / "account", "lab", "rdmabench")
        config = fleet_config(kubernetes_service="rdmabench", kubernetes_account=account,
                              topology_labels=LEAF)
        host = daemon(config=f"host_name = gpu1\n{config}[access]\nallow_peers = 127.0.0.1\n",
                      env=fabric.add_host().env() | cluster.pod_environment())
        await_names(host, *names)
        assert members(host) == [(name, f"203.0.113.{name[3:]}:14792") for name in names]

        await_failure(host, "refuses to list nodes, with 403")
        install(cluster, "lab", topologyLabels=[LEAF], **values)
        wait_until(lambda: leaf() == "leaf1" and not failure(host))
        cluster.run("kubectl", "delete", "endpointslice", "-n", "lab", "rdmabench-2")
        await_names(host, *names[:100])

        cluster.stop_api_server()
        await_failure(host, "does not answer")
        assert len(members(host)) == 100 and leaf() == "leaf1"
        cluster.start_api_server()
        set_slice(2, ["gpu101"])
        cluster.set_node("gpu1", {LEAF: "leaf2"})
        await_names(host, *names[:101])
        wait_until(lambda: leaf() == "leaf2" and not failure(host))
