"""The mesh, the check, sweeps and acceptances, while nodes come and go."""

import contextlib
import json

import pytest
from harness.acceptances import LENIENT, RATE, stage, wait_for_stage, warnings
from harness.check import check, run
from harness.client import finish_client, run_client, start_client
from harness.fleet_config import form_fleet
from harness.fleet_sources import await_failure, endpoint, members, run_mock_api
from harness.mesh import fleet_view, wait_for_fleet
from harness.sweeps import (UNTIMED_PINGS, assert_costs_only_its_links, finish, wait_for_round,
                            warnings_of)
from harness.waiting import wait_until

full = pytest.mark.full
SLOW = {"test": {"duration_s": 0.5, "warmup_s": 0.05, "size_bytes": 8192}, "repeat": 3,
        "expect": {"min_ratio_to_median": 0}}


class Cluster:
    """Each pod has an API server of its own, so that their views can differ."""

    def __init__(self, stack, directory, fabric, daemon):
        self.stack, self.directory, self.fabric, self.daemon = stack, directory, fabric, daemon
        self.pods = {}

    def start(self, node, mesh=False, nic=None, port=0, labels=None, **host_options):
        api = self.stack.enter_context(
            run_mock_api(self.directory / f"account{len(list(self.directory.iterdir()))}"))
        nic = nic or self.fabric.add_host(bits_per_s=RATE, **host_options)
        keys = {"topology_labels": labels} if labels else {}
        config = api.config(**keys).replace("enabled = false", f"enabled = {mesh}")
        pod = self.pods[node] = self.daemon(config=f"host_name = {node}\n{config}", env=nic.env(),
                                            port=port)
        pod.source, pod.nic = api, nic
        return pod

    def announce(self, nodes, to=None):
        """Returns once those in `to`, by default the nodes themselves, have that fleet."""
        fleet = [(node, self.pods[node].address) for node in sorted(nodes)]
        hearers = [self.pods[node] for node in to or nodes]
        for hearer in hearers:
            with hearer.source.changed:
                for node, pod in self.pods.items():
                    listed = [endpoint(node, "127.0.0.1")] if node in nodes else []
                    hearer.source.set_slice(node, listed, pod.port)
        for hearer in hearers:
            wait_until(lambda: members(hearer) == fleet, what=f"{hearer.name} to hear of {fleet}")


@pytest.fixture
def cluster(tmp_path, fabric, daemon):
    with contextlib.ExitStack() as stack:
        yield Cluster(stack, tmp_path, fabric, daemon)


def wait_until_ok(pod, nodes):
    return wait_for_fleet(pod, lambda view: view["status"] == "ok" and "".join(
        host["host"] for host in view["hosts"]) == nodes, f"{nodes} to be ok")


def wait_for_peers(pod, nodes):
    def peers():
        port, = pod.api.get("/v1/mesh").expect(200)["ports"]
        return "".join(sorted(peer["host"] for peer in port["peers"]))
    wait_until(lambda: peers() == nodes, what=f"the peers {nodes}")


def start_fleet_sweep(pod, **fields):
    path = "/v1/sweeps/" + pod.api.post("/v1/sweeps", SLOW | fields).expect(202)["id"]
    wait_for_round(pod, path, 1)
    return path


def test_hosts_are_by_default_the_fleet(sim):
    hosts = sim(3, config="")
    first, names = hosts[0], [host.address for host in hosts]
    assert first.api.post("/v1/sweeps", {}).expect(400)["code"] == "missing_field"
    form_fleet(hosts[:1], hosts=" ".join(names))
    sweep = first.api.run_sweep(**UNTIMED_PINGS)
    assert (sweep["verdict"], sweep["request"]["hosts"]) == ("pass", names)
    assert "hosts" not in sweep["asked"]
    plan = first.api.run_sweep(pattern="bipartite", peers=names[1], dry_run=True)
    assert plan["request"]["hosts"] == names[::2]
    for path in "/v1/sweeps", "/v1/acceptances":
        refusal = first.api.post(path, {"min_hosts": 4}).expect(400)
        assert (refusal["pointer"], "only 3" in refusal["detail"]) == ("/min_hosts", True)
    printed = run_client("accept", "--via", first.address, "--dry-run", "--json").stdout
    assert json.loads(printed)["summary"]["hosts"] == 3
    assert "--via localhost" in run_client("sweep", status=2).stderr


def test_nothing_passes_or_fails_before_the_fleet_is_known(cluster):
    pod = cluster.start("a", ports=2, mesh=True)
    for path in "/v1/sweeps", "/v1/acceptances":
        assert "not known yet" in pod.api.post(path, {}).expect(503)["detail"]
    pod.api.get("/v1/discovery/hosts").expect(503)
    view = fleet_view(pod)
    assert (view["status"], "not known yet" in view["detail"]) == ("unknown", True)
    assert "known yet" in check(pod, "UNKNOWN", "--timeout", "30")
    pod.api.get("/healthz").expect(200)


@full
def test_a_spare_port_is_not_blamed_before_the_fleet_is_known(cluster, fabric):
    nic = fabric.add_host(ports=2)
    nic.ports[1].down()
    check(cluster.start("a", nic=nic), "UNKNOWN")


@full
def test_the_client_waits_for_the_hosts_that_it_requires(cluster):
    a, b, c = map(cluster.start, "abc")
    flags = ["sweep", "--via", a.address, "--min-hosts", 3, "--kind", "ping", "--json",
             "--expect.min-ratio-to-median", 0]
    cluster.announce("ab")
    assert "only 2" in run_client(*flags, "--fleet-timeout", "1s", status=2).stderr
    a.stop()
    client = start_client(*flags)
    assert "waiting for 3 hosts, of which 0 answer" in client.stderr.readline()
    a.start()
    cluster.announce("abc", to="bc")
    c.stop()
    cluster.announce("abc", to="a")
    assert any("of which 2 answer" in line for line in client.stderr)
    c.start()
    assert json.loads(finish_client(client).stdout)["request"]["hosts"] == ["a", "b", "c"]


@full
def test_the_client_also_waits_for_listed_hosts_that_are_still_starting(cluster):
    a, _, c = map(cluster.start, "abc")
    cluster.announce("abc")
    c.stop()
    client = start_client("sweep", "--via", a.address, "--min-hosts", 2, "--kind", "ping", "--json",
                          "--expect.min-ratio-to-median", 0)
    assert "waiting for 3 hosts, of which 2 answer" in client.stderr.readline()
    c.start()
    assert json.loads(finish_client(client).stdout)["summary"]["passed"] == 3


@full
def test_the_mesh_follows_and_blames_nobody(cluster):
    b, c, d, e = (cluster.start(node, mesh=True) for node in "bcde")
    cluster.announce("bcde")
    wait_until_ok(b, "bcde")

    # Every host's place in the list shifts, on some hosts sooner than on others.
    new = cluster.start("a", mesh=True)
    cluster.announce("abcde", to="ab")
    wait_for_peers(new, "b")
    wait_until_ok(b, "abcde")
    wait_until_ok(c, "bcde")
    cluster.announce("abcde")
    wait_for_peers(new, "bcde")

    # One is dropped while it still runs and believes that it is listed.
    cluster.announce("abcd")
    wait_for_peers(e, "")
    wait_for_peers(b, "acd")
    assert "CRITICAL" not in run(e).stdout
    wait_until_ok(b, "abcd")
    assert 'peer="e"' not in b.api.get("/metrics").text

    # One dies, and comes back under another address.
    d.kill()
    wait_for_fleet(b, lambda view: view["hosts_answering"] == 3, "one to be silent")
    check(b, "OK")
    cluster.start("d", mesh=True, nic=d.nic)
    cluster.announce("abcd")
    wait_for_peers(cluster.pods["d"], "abc")
    wait_until_ok(b, "abcd")
    for pod in b, e:
        assert pod.api.get("/v1/fleet/history").expect(200)["suspects"] == []


@full
def test_a_node_does_not_answer_for_the_one_whose_address_it_got(cluster):
    a, b, _ = map(cluster.start, "abc")
    cluster.announce("abc")
    a.api.pass_test("b", kind="ping")
    b.stop()
    b.release_port()
    heir = cluster.start("d", port=b.port)
    heir.nic.ports[0].block()
    cluster.announce("acd", to="d")

    error = a.api.run_test("b", kind="ping")["error"]
    assert (error["code"], "another host" in error["detail"]) == ("peer_unreachable", True)
    assert_costs_only_its_links(a.api.run_sweep(**UNTIMED_PINGS), "b")
    assert "another host" in fleet_view(a)["hosts"][1]["detail"]


@full
def test_a_host_that_leaves_in_mid_sweep_costs_only_its_links(cluster):
    a, _, _, d = map(cluster.start, "abcd")
    cluster.announce("abcd")
    path = start_fleet_sweep(a, lost_host_timeout_s=2, repeat=6)
    cluster.announce("abc")
    d.stop()
    assert_costs_only_its_links(finish(a, path), "d")


@full
def test_a_host_that_returns_under_a_new_address_in_mid_sweep_costs_nothing(cluster):
    a, _, _, d = map(cluster.start, "abcd")
    cluster.announce("abcd")
    path = start_fleet_sweep(a)
    d.stop()
    cluster.announce("abc")
    cluster.start("d", nic=d.nic)
    cluster.announce("abcd", to="ad")
    cluster.announce("abcd", to="bc")
    sweep = finish(a, path)
    assert (sweep["verdict"], sweep["suspects"]) == ("pass", [])


@full
def test_a_sweep_remembers_a_newcomer_through_its_coordinators_crash(cluster):
    a, _, _ = map(cluster.start, "abc")
    cluster.announce("ab")
    path = start_fleet_sweep(a, repeat=1000)
    cluster.announce("abc")

    def stored_links():
        summary = a.api.get("/v1/sweeps").json["sweeps"][0]["summary"]
        return summary["passed"] if summary else 0

    before = stored_links()
    wait_until(lambda: stored_links() > before + 4, what="a checkpoint from after the join")
    a.kill()
    sweep = a.start().api.get(path).expect(200)
    assert (sweep["error"]["code"], "fleet_grew" in warnings_of(sweep)) == ("interrupted", True)


@full
def test_labels_that_cannot_be_read_hide_no_host(cluster):
    a = cluster.start("a", labels="example.com/leaf")
    cluster.start("b")
    cluster.announce("ab")
    await_failure(a, "no node has the label")
    assert "fleet_source_failing" not in warnings_of(a.api.run_sweep(**UNTIMED_PINGS))


@full
def test_a_part_of_the_fleet_does_not_pass_in_silence(cluster):
    a, _, _ = map(cluster.start, "abc")
    cluster.announce("ab")
    paths = [start_fleet_sweep(a, repeat=12, **more) for more in ({}, {"min_hosts": 2})]
    cluster.announce("abc")
    assert [(sweep["verdict"], "fleet_grew" in warnings_of(sweep))
            for sweep in (finish(a, path) for path in paths)] == [
                ("inconclusive", True), ("pass", True)]
    resumed = [a.api.run_sweep(resume=path.rsplit("/", 1)[1]) for path in paths]
    assert [(sweep["verdict"], "fleet_grew" in warnings_of(sweep)) for sweep in resumed] == [
        ("inconclusive", True), ("pass", True)]

    cluster.announce("ab")
    path = a.api.start_acceptance(duration_s=0.5, limits=LENIENT)
    wait_for_stage(a, path, "bandwidth")
    cluster.announce("abc", to="a")
    acceptance = a.api.wait_acceptance(path)
    assert (acceptance["verdict"], acceptance["suspects"]) == ("inconclusive", [])
    assert stage(acceptance, "inventory")["verdict"] == "inconclusive"
    assert warnings(acceptance)["fleet_grew"].endswith("not tested: c.")
    assert "not tested: c." in acceptance["summary"]["detail"]

    cluster.announce("abc")
    a.source.forbidden = {"list", "watch"}
    a.source.end_watches()
    await_failure(a, "forbidden")
    assert "fleet_source_failing" in warnings_of(a.api.run_sweep(**UNTIMED_PINGS))
    assert "source is failing" in fleet_view(a)["detail"]
