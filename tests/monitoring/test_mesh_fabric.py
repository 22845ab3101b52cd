"""The mesh on the simulated NIC's switches."""

import subprocess

import pytest

from harness import simnic_files
from harness.check import check
from harness.fleet_config import form_fleet
from harness.mesh import mesh_fleet, wait_for_fleet, wait_for_routes, wait_until_ok
from harness.paths import BUILD
from harness.prometheus import Metrics
from harness.simnic_switches import Switches
from harness.waiting import wait_until

FULL = pytest.mark.full
PATIENT = ("--timeout", "20")


def routed_fleet(sim, fabric, hosts, **options):
    net = Switches(fabric, **options)
    daemons = mesh_fleet(sim, hosts, link_layer="roce")
    wait_for_routes(daemons[0], len(net.uplinks))
    return net, daemons


def wait_for_one(daemon, scope):
    return wait_for_fleet(daemon, lambda view: [each["scope"] for each in view["suspects"]]
                          == [scope], f"one suspect {scope}")


def history(daemon):
    return daemon.api.get("/v1/fleet/history").expect(200)["suspects"]


def suspect_labels(daemon):
    return Metrics(daemon.api.get("/metrics")).labels("rdmabench_suspect_info")


def assert_names_uplink(suspect, uplink):
    leaf, spine = suspect["switches"]
    assert (leaf, spine in uplink.upper.addresses) == (uplink.lower.gateway, True)
    assert len(suspect["uplinks"]) == 1


def assert_nothing_was_critical(daemon):
    assert {each["severity"] for each in history(daemon)} == {"warning"}


def test_a_dead_uplink_is_one_suspect_that_drains_no_node_and_clears(sim, fabric):
    net, daemons = routed_fleet(sim, fabric, 4, hosts_per_leaf=2)
    a = daemons[0]
    events = a.api.events("/v1/fleet/events")
    assert next(events)[0] == "state"
    uplink = net.leaves[1].uplinks[1]
    uplink.up.block()
    view = wait_for_one(a, "uplink")
    [suspect] = view["suspects"]
    assert_names_uplink(suspect, uplink)
    assert (suspect["direction"], suspect["reason"]) == ("send", "rdma_path_blocked")
    assert set(suspect["switches"]) <= {each["name"] for each in view["topology"]["switches"]}
    assert (view["status"], {host["status"] for host in view["hosts"]}) == ("warning", {"ok"})
    check(daemons[3], "OK", *PATIENT)
    [labels] = wait_until(lambda: suspect_labels(daemons[3]))
    assert labels["switch"].startswith(uplink.lower.gateway + ",") and "device" not in labels
    assert next(data for name, data in events if name == "suspect")["id"] == suspect["id"]

    uplink.unblock()
    name, cleared = next(event for event in events if event[0] != "state")
    assert (name, cleared["id"]) == ("cleared", suspect["id"])
    events.close()
    [past] = wait_until(lambda: [each for each in history(a) if each["until"]])
    assert (past["id"], past["ended"], history(a)) == (suspect["id"], "cleared", [past])
    assert_names_uplink(past, uplink)


@FULL
@pytest.mark.parametrize("hosts, hosts_per_leaf", [(3, 1), (6, 2)])
def test_a_lossy_uplink_is_named_and_no_port(sim, fabric, hosts, hosts_per_leaf):
    net, (a, *_) = routed_fleet(sim, fabric, hosts, hosts_per_leaf=hosts_per_leaf)
    uplink = net.leaves[1].uplinks[0]
    uplink.set_loss(0.1)
    [suspect] = wait_for_one(a, "uplink")["suspects"]
    assert_names_uplink(suspect, uplink)
    assert suspect["reason"] == "loss" and 0.04 < suspect["evidence"]["loss_ratio"] < 0.2
    uplink.set_loss(0)
    wait_until_ok(a)
    assert_nothing_was_critical(a)


@FULL
def test_a_dead_spine_and_a_dead_leaf_are_one_suspect_each(sim, fabric):
    net, daemons = routed_fleet(sim, fabric, 6, hosts_per_leaf=2)
    a = daemons[0]
    net.spines[0].block()
    [name] = wait_for_one(a, "switch")["suspects"][0]["switches"]
    assert name in net.spines[0].addresses
    net.spines[0].unblock()
    wait_until_ok(a)
    net.leaves[2].block()
    assert wait_for_one(a, "switch")["suspects"][0]["switches"] == [net.leaves[2].gateway]
    wait_until(lambda: suspect_labels(daemons[5]))
    assert net.leaves[2].gateway in check(daemons[5], "WARNING", *PATIENT)
    net.leaves[2].unblock()
    wait_until_ok(a)
    assert_nothing_was_critical(a)


@FULL
@pytest.mark.parametrize("hosts, hosts_per_leaf", [(3, 1), (6, 2)])
def test_a_leaf_that_is_cut_off_is_told_from_a_blocked_port(sim, fabric, hosts, hosts_per_leaf):
    net, daemons = routed_fleet(sim, fabric, hosts, hosts_per_leaf=hosts_per_leaf)
    a, last, leaf = daemons[0], daemons[-1], net.leaves[2]
    for uplink in leaf.uplinks:
        uplink.block()
    assert wait_for_one(a, "uplink")["suspects"][0]["switches"] == [leaf.gateway]
    wait_until(lambda: suspect_labels(last))
    check(last, "WARNING", *PATIENT)
    for uplink in leaf.uplinks:
        uplink.unblock()
    wait_until_ok(a)
    assert_nothing_was_critical(a)
    last.nic.ports[0].block()
    [suspect] = wait_for_one(a, "port")["suspects"]
    assert (suspect["severity"], suspect["switches"]) == ("critical", [leaf.gateway])


@FULL
@pytest.mark.parametrize("options", [{"spraying": True}, {"addressing": "flat"}])
def test_where_routes_are_unknown_the_leaf_is_named(sim, fabric, options):
    net = Switches(fabric, hosts_per_leaf=2, lldp=True, **options)
    a, *_ = mesh_fleet(sim, 6, link_layer="roce")
    wait_for_fleet(a, lambda view: view["topology"], "the leaves")
    net.leaves[1].uplinks[0].block()
    assert wait_for_one(a, "uplink")["suspects"][0]["switches"][0] == "leaf2"
    assert_nothing_was_critical(a)


@FULL
@pytest.mark.parametrize("source", ["loopback", None])
def test_spines_that_answer_from_one_address_or_not_at_all(sim, fabric, source):
    net = Switches(fabric, hosts_per_leaf=2)
    daemons = sim(6, config="", link_layer="roce")
    for spine in net.spines:
        spine.answer_traces(source)
    form_fleet(daemons, mesh=True)
    wait_until_ok(daemons[0])
    wait_for_routes(daemons[0], len(net.uplinks) if source else 0)
    uplink = net.leaves[1].uplinks[1]
    uplink.block()
    leaf, *above = wait_for_one(daemons[0], "uplink")["suspects"][0]["switches"]
    assert leaf == uplink.lower.gateway
    assert [name in uplink.upper.addresses for name in above] == ([True] if source else [])


@FULL
def test_forwarding_tables_name_the_cable(sim, fabric, tmp_path):
    net = Switches(fabric, hosts_per_leaf=2)
    daemons = sim(6, config="", link_layer="infiniband")
    (tmp_path / "fabric").write_text(simnic_files.ibnetdiscover(net) + simnic_files.dump_fts(net))
    form_fleet(daemons, f"[topology]\nfile = {tmp_path / 'fabric'}\n", mesh=True)
    assert wait_until_ok(daemons[0])["topology"]["routes"] == "tables"
    uplink = net.leaves[1].uplinks[0]
    uplink.block()
    [named] = wait_for_one(daemons[0], "uplink")["suspects"][0]["uplinks"]
    assert named == {"from": "leaf2", "from_port": str(uplink.lower_port),
                     "to": "spine1", "to_port": str(uplink.upper_port)}


@FULL
def test_without_a_topology_the_paths_of_a_dead_uplink_are_one_group(sim, fabric):
    net = Switches(fabric, hosts_per_leaf=3, spines=1)
    daemons = mesh_fleet(sim, 9)
    net.leaves[0].uplinks[0].block()
    behind = {each.address for each in daemons[:3]}
    [suspect] = wait_for_fleet(daemons[0], lambda view: [
        each["evidence"]["links"] for each in view["suspects"]] == [18], "one group")["suspects"]
    assert (suspect["scope"], set(suspect["group"]["from"])) == ("group", behind)
    assert set(suspect["group"]["to"]) == {each.address for each in daemons[3:]}
    assert "works with 2 of its 8 peers" in check(daemons[1], "WARNING", *PATIENT)


@FULL
def test_a_port_finds_the_others_of_its_leaf(sim, fabric):
    """They are as far apart in the list as they can be."""
    Switches(fabric, hosts_per_leaf=2)
    daemons = sim(10, config="", link_layer="roce")
    hosts = " ".join(each.address for each in daemons[0::2] + daemons[1::2])
    form_fleet(daemons, "[mesh]\npeers = 4\n", hosts=hosts, mesh=True)

    def has_mate(index):
        ports = daemons[index].api.get("/v1/mesh").expect(200)["ports"]
        return daemons[index ^ 1].address in {peer["host"] for port in ports
                                              for peer in port["peers"]}
    wait_until(lambda: all(has_mate(index) for index in range(10)), timeout=60)


@pytest.mark.parametrize("by_plan", [True, pytest.param(False, marks=FULL)])
def test_two_swapped_cables_are_one_warning(sim, fabric, tmp_path, by_plan):
    net = Switches(fabric, hosts_per_leaf=3, lldp=True, addressing="flat")
    a, b, _ = daemons = sim(3, config="", ports=2, link_layer="roce")
    plan = tmp_path / "plan.csv"
    plan.write_text(simnic_files.cabling_plan(net, names=[each.name for each in daemons]))
    net.swap_cables(*b.nic.ports)
    form_fleet(daemons, f"[topology]\nfile = {plan}\n" if by_plan else "", mesh=True)
    view = wait_for_one(a, "cabling")
    [suspect] = view["suspects"]
    assert suspect["reason"] == ("against_plan" if by_plan else "wrong_rail")
    assert [host["status"] == "warning" for host in view["hosts"]] == [False, True, False]
    cabling = suspect["cabling"]
    assert (cabling["found"]["switch"], cabling["expected"]["switch"]) == ("leaf2", "leaf1")
    assert cabling["swapped_with"] == {"host": b.address, "device": "sim1", "port": 1}
    assert wait_for_one(b, "cabling")["suspects"][0]["id"] == suspect["id"]
    if by_plan:
        assert [each["scope"] for each in suspect_labels(b)] == ["cabling"]
        assert "the plan has it on leaf1" in check(b, "WARNING", *PATIENT)


@FULL
def test_the_mesh_on_many_modelled_fabrics():
    subprocess.run([BUILD / "tests/unit/test_mesh_fabric", "30"], check=True, timeout=1800)
