"""Sweeps that name a part of the fabric, on the simulated NIC's switches."""

import subprocess

import pytest

from harness import simnic_files
from harness.paths import BUILD
from harness.simnic_switches import Switches
from harness.slow_hardware import slow_hardware
from harness.sweeps import PING, addresses, links_of, named, sweep_of

RATE = 40e6


def only_suspect(sweep):
    assert (sweep["verdict"], len(sweep["suspects"])) == ("fail", 1), [
        suspect["evidence"]["detail"] for suspect in sweep["suspects"]]
    return sweep["suspects"][0]


def ends_of(suspect):
    return [(uplink["from"], uplink["to"]) for uplink in suspect["uplinks"]]


@pytest.mark.full
def test_a_dead_uplink_is_named(fabric, sim):
    net = Switches(fabric, hosts_per_leaf=2, spines=2, lldp=True)
    hosts = sim(6, link_layer="roce")
    bad = net.leaves[1].uplinks[1]
    bad.block()
    suspect = only_suspect(sweep_of(hosts, pattern="topology", test=PING))
    assert (suspect["scope"], suspect["reason"]) == ("uplink", "rdma_path_blocked")
    ((leaf, spine),) = ends_of(suspect)
    assert (leaf, spine in bad.upper.addresses) == ("leaf2", True)
    assert (suspect["direction"], suspect["switches"]) == ("both", [leaf, spine])


def test_a_slow_uplink_is_named_with_its_direction(fabric, sim):
    net = Switches(fabric, hosts_per_leaf=2, spines=2, uplink_bits_per_s=RATE)
    hosts = sim(6, link_layer="roce", bits_per_s=RATE)
    bad = net.leaves[2].uplinks[0]
    bad.down.set_rate(RATE / 8)
    suspect = only_suspect(sweep_of(hosts, pattern="topology"))
    assert (suspect["scope"], suspect["direction"]) == ("uplink", "receive")
    ((spine, leaf),) = ends_of(suspect)
    assert (leaf, spine in bad.upper.addresses) == (net.leaves[2].gateway, True)
    assert suspect["evidence"]["measured"] == pytest.approx(RATE / 8, rel=0.3)


def test_two_groups_without_a_topology_are_one_suspect(fabric, sim):
    net = Switches(fabric, hosts_per_leaf=4, spines=1, addressing="flat")
    hosts = sim(8, link_layer="roce", bits_per_s=RATE)
    net.leaves[0].uplinks[0].set_rate(RATE / 4)
    sweep = sweep_of(hosts)
    suspect = only_suspect(sweep)
    assert (suspect["scope"], suspect["direction"]) == ("group", "both")
    assert sorted(suspect["group"].values()) == sorted([addresses(hosts[:4]), addresses(hosts[4:])])
    assert len(links_of(sweep, "fail")) == 32


@pytest.mark.full
def test_oversubscription_is_no_fault(fabric, sim):
    Switches(fabric, hosts_per_leaf=4, spines=1, uplink_bits_per_s=RATE)
    sweep = sweep_of(sim(8, link_layer="roce", bits_per_s=RATE))
    assert (sweep["verdict"], sweep["suspects"]) == ("pass", [])
    assert "uplinks_shared" in {link["reason"] for link in links_of(sweep)}


@pytest.mark.full
@pytest.mark.parametrize("pattern", ["all_pairs", "bisection"])
def test_oversubscription_does_not_miss_hardwares_floor(fabric, sim, pattern):
    Switches(fabric, hosts_per_leaf=4, spines=1, uplink_bits_per_s=RATE)
    sweep = sweep_of(slow_hardware(sim, 8, RATE, link_layer="roce"), pattern=pattern)
    assert sweep["summary"]["rails"][0]["link_ratio"] < 0.5
    assert (sweep["verdict"], sweep["suspects"]) == ("pass", []), sweep["checks"]


@pytest.mark.full
@pytest.mark.parametrize("tier", ["leaves", "spines"])
def test_a_dead_switch_is_named(fabric, sim, tier):
    net = Switches(fabric, hosts_per_leaf=3, spines=2)
    hosts = sim(9, link_layer="infiniband")
    bad = getattr(net, tier)[1]
    bad.block()
    files = [simnic_files.ibnetdiscover(net), simnic_files.dump_fts(net)]
    suspect = only_suspect(sweep_of(hosts, test=PING, topology=files))
    assert (suspect["scope"], suspect["switches"]) == ("switch", [bad.name])


@pytest.mark.full
def test_forwarding_tables_name_one_of_two_parallel_cables(fabric, sim):
    net = Switches(fabric, hosts_per_leaf=4, spines=1, cables=2)
    hosts = sim(8, link_layer="infiniband", bits_per_s=RATE)
    bad = net.leaves[0].uplinks[1]
    bad.up.set_rate(RATE / 8)
    files = [simnic_files.ibnetdiscover(net), simnic_files.dump_fts(net)]
    suspect = only_suspect(sweep_of(hosts, pattern="topology", topology=files))
    assert suspect["uplinks"][0] == {"from": "leaf1", "from_port": str(bad.lower_port),
                                     "to": "spine1", "to_port": str(bad.upper_port)}


@pytest.mark.full
def test_with_spraying_the_leaf_is_named(fabric, sim):
    net = Switches(fabric, hosts_per_leaf=2, spines=2, spraying=True, lldp=True)
    hosts = sim(6, link_layer="roce")
    net.leaves[1].uplinks[0].set_loss(0.2)
    suspect = only_suspect(sweep_of(hosts, pattern="topology", test=PING))
    assert (suspect["scope"], suspect["switches"], suspect["uplinks"]) == ("uplink", ["leaf2"], [])


@pytest.mark.parametrize("addresses_follow", [True, pytest.param(False, marks=pytest.mark.full)])
def test_swapped_cables_are_one_suspect(fabric, sim, addresses_follow):
    net = Switches(fabric, hosts_per_leaf=4, spines=1, lldp=True)
    hosts = sim(4, link_layer="roce", ports=2)
    ports = hosts[2].nic.ports
    planned = [net.leaf_of(port).name for port in ports]
    net.swap_cables(*ports, addresses_follow=addresses_follow)
    sweep = sweep_of(hosts, test=PING)
    host = hosts[2].address
    assert named(sweep) == [("cabling", "both", "wrong_rail", (host, "sim0"), (host, "sim1"))]
    cabling = sweep["suspects"][0]["cabling"]
    assert [cabling["expected"]["switch"], cabling["found"]["switch"]] == planned


@pytest.mark.full
def test_a_thousand_modelled_fabrics():
    subprocess.run([BUILD / "tests/unit/test_fabric_blame", "1000", "1024", "20001"], check=True)
