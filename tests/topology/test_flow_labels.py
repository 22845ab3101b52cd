"""Blocked and traced flow labels in one test, on simulated switches."""

import re

import pytest

from harness import wait_until
from harness.check import check, run
from harness.client import run_client
from harness.fleet_config import form_fleet
from harness.prometheus import Metrics
from harness.simnic_switches import Switches

LABELS = range(1, 9)


@pytest.fixture
def routed(fabric, sim):
    """routed(count) gives the switches, then hosts with a leaf each."""

    def start(count=2, **options):
        net = Switches(fabric, hosts_per_leaf=1, spines=2, **options)
        return net, *sim(count, link_layer="roce", ports=1, config="")

    return start


def route(net, sender, receiver, label):
    return net.route(sender.nic.ports[0], receiver.nic.ports[0], label)


def entries(test, direction, member):
    return {entry["flow_label"]: entry[member]
            for entry in test["results"][0][direction]["flow_labels"]}


def test_a_trace_chooses_a_label_for_each_queue_pair(routed):
    net, a, b = routed()
    test = a.api.pass_test(b.address, trace=True, qps=3, iterations=4)
    assert test["request"]["flow_label"] == [1, 2, 3]
    for direction, ends in (("forward", (a, b)), ("reverse", (b, a))):
        assert entries(test, direction, "hops") == {
            label: route(net, *ends, label).hops for label in (1, 2, 3)}
    untraced = a.api.pass_test(b.address, kind="ping", flow_label=70000)
    assert entries(untraced, "forward", "hops") == {70000: None}
    shown = run_client("test", a.address, b.address, "--kind", "ping", "--trace",
                       "--flow-label", 70000).stdout
    assert re.search("forward +70000 +passes +" + " > ".join(route(net, a, b, 70000).hops), shown)


def test_a_flat_network_has_no_hops(routed):
    _, a, b = routed(addressing="flat")
    test = a.api.pass_test(b.address, kind="ping", trace=True)
    assert entries(test, "forward", "hops") == {1: []}
    refusal = a.api.post("/v1/tests", {"peer": b.address, "transport": "tcp", "trace": True})
    assert refusal.expect(400)["pointer"] == "/trace"


def test_blocked_labels_are_named(routed):
    net, a, b = routed()
    lane = net.leaves[0].uplinks[1].down
    lane.block()
    labels = list(range(100, 116))
    dead = [label for label in labels if lane in route(net, b, a, label).lanes]
    test = a.api.run_test(b.address, flow_label=labels)
    assert (test["verdict"], test["error"]["code"]) == ("fail", "flow_label_blocked")
    for direction in ("forward", "reverse"):
        assert entries(test, direction, "blocked") == {label: label in dead for label in labels}
    hops = route(net, b, a, dead[0]).hops
    assert entries(test, "reverse", "hops")[dead[0]] == [*hops[:2], None]
    local, remote = test["local"]["host"], test["remote"]["host"]
    assert test["error"]["detail"].endswith(
        f"they are lost from {remote} to {local}; the last hop to answer {remote} is {hops[1]}")
    shown = run_client("show", a.address, test["id"], status=1).stdout
    assert re.search(f"reverse +{dead[0]} +blocked +{hops[0]} > {hops[1]} > [*]", shown)


@pytest.mark.full
def test_when_all_labels_are_blocked_the_path_is(routed):
    net, a, b = routed()
    b.nic.ports[0].block()
    test = a.api.run_test(b.address, kind="ping")
    assert (test["error"]["code"], test["results"]) == ("rdma_path_blocked", [])


@pytest.mark.full
def test_an_uplink_that_dies_during_a_test_is_found_afterwards(routed):
    net, a, b = routed()
    test = a.api.start_test(b.address, flow_label=list(LABELS), duration_s=30)
    wait_until(lambda: a.api.get_test(test["id"])["state"] == "running", what="the test to run")
    lane = net.leaves[0].uplinks[0].up
    lane.block()
    test = a.api.wait_test(test["id"])
    assert (test["error"]["code"], test["error"]["stage"]) == ("flow_label_blocked", "run")
    assert entries(test, "forward", "blocked") == {
        label: lane in route(net, a, b, label).lanes for label in LABELS}


def test_a_dead_uplink_fails_a_probe_and_no_port(routed):
    net, *hosts = routed(3)
    form_fleet(hosts)
    net.leaves[0].uplinks[0].block()
    metrics = Metrics(hosts[0].api.get("/probe", target=hosts[1].address))
    assert metrics.labels("rdmabench_probe_error_info") == [
        {"code": "flow_label_blocked", "side": "path"}]
    check(hosts[0], "OK")


@pytest.mark.full
def test_the_check_warns_of_a_bond_with_blocked_labels(routed):
    net, *hosts = routed(3)
    (interface,) = (hosts[0].nic.sysfs / "class/net").iterdir()
    (interface / "bonding").mkdir()
    (interface / "bonding/slaves").write_text("left right\n")
    (interface / "speed").write_text("200\n")
    hosts[0].restart()
    form_fleet(hosts)
    check(hosts[0], "OK")
    net.leaves[0].uplinks[0].block()
    assert "a member of its bond, or an uplink" in check(hosts[0], "WARNING")


@pytest.mark.full
@pytest.mark.parametrize("loss", [0.9, 0.95])
def test_a_port_that_loses_nearly_everything_is_not_taken_for_a_dead_uplink(routed, loss):
    _, *hosts = routed(4)
    form_fleet(hosts)
    hosts[0].nic.ports[0].set_loss(loss)
    lines = [run(hosts[0]).stdout for _ in range(8)]
    assert not [line for line in lines if line.startswith("RDMA OK")]


@pytest.mark.parametrize("fault, test", [
    (lambda lane: lane.block(), {"kind": "ping"}),
    pytest.param(lambda lane: lane.set_rate(10e6), {"duration_s": 1}, marks=pytest.mark.full),
    pytest.param(lambda lane: lane.set_loss(0.2), {"transport": "ud", "duration_s": 0.5},
                 marks=pytest.mark.full),
], ids=["dead", "slow", "lossy"])
def test_a_link_keeps_the_labels_that_failed(routed, fault, test):
    net, a, b = routed()
    lane = net.leaves[0].uplinks[0].up
    fault(lane)
    labels = list(range(1, 13))
    sweep = a.api.run_sweep(hosts=[a.address, b.address], test={**test, "flow_label": labels})
    links = a.api.get(f"/v1/sweeps/{sweep['id']}/links").expect(200)["links"]
    assert [label for label in labels if lane in route(net, a, b, label).lanes] in [
        link["failed_flow_labels"] for link in links]
