"""The inventory, which a dry run takes without traffic."""

import pytest

from harness.acceptances import acceptance_of, port_states, stage, warnings
from harness.simnic import PortSpec
from harness.sweeps import named


def inventory(hosts, **fields):
    return acceptance_of(hosts, dry_run=True, **fields)


def findings(acceptance):
    return sorted((reason, scope, *ends) for scope, _, reason, *ends in named(acceptance))


def start(daemon, nics):
    return [daemon(env=nic.env()) for nic in nics]


def test_each_odd_port_is_named_and_a_dry_run_never_passes(sim):
    hosts = sim(3, ports=[PortSpec(link_gbps=100)] * 3)
    healthy = inventory(hosts, burn_in_s="8h")
    assert (healthy["verdict"], stage(healthy, "inventory")["verdict"]) == ("inconclusive", "pass")
    assert 8 * 3600 < healthy["progress"]["estimated_s"] < 8.5 * 3600
    assert healthy["rails"][0]["floor_bits_per_s"] == pytest.approx(0.9 * 100e9 * 4096 / 4122)
    assert hosts[0].nic.ports[0].counter("port_xmit_data") == 0

    hosts[0].nic.ports[0].set_firmware("20.1")
    hosts[0].nic.ports[1].set_link_gbps(50)
    hosts[1].nic.ports[0].set_pcie(width=8)  # which still carries the port's rate
    hosts[1].nic.ports[2].down()
    hosts[2].nic.ports[1].set_mtu(1024)
    odd = inventory(hosts)
    first, second, third = (host.address for host in hosts)
    assert findings(odd) == [
        ("low_mtu", "port", (third, "sim1")), ("low_rate", "port", (first, "sim1")),
        ("narrow_pcie", "port", (second, "sim0")), ("odd_firmware", "port", (first, "sim0")),
        ("port_down", "port", (second, "sim2"))]
    assert any("has firmware 20.1, where 2 of the 3 cards of its model on its rail have firmware "
               "simnic" in suspect["evidence"]["detail"] for suspect in odd["suspects"])


def test_a_tie_blames_nobody_unless_the_other_rails_or_a_limit_settle_it(sim):
    hosts = sim(2, ports=2)
    first, second = (host.address for host in hosts)
    hosts[1].nic.ports[0].set_firmware("2.0")
    assert findings(inventory(hosts)) == [("odd_firmware", "port", (second, "sim0"))]

    hosts[1].nic.ports[1].set_firmware("2.0")
    tied = inventory(hosts)
    assert findings(tied) == [("mixed_firmware", "undecided", (first, device), (second, device))
                              for device in ("sim0", "sim1")]
    assert (tied["rails"][0]["firmware"], stage(tied, "inventory")["verdict"]) == (None, "fail")
    assert findings(inventory(hosts, limits={"firmware": "2.0"})) == [
        ("odd_firmware", "host", (first, "sim0"), (first, "sim1"))]
    assert findings(inventory(hosts, limits={"firmware": "2.0 , simnic"})) == []
    assert len(findings(inventory(hosts, limits={"firmware": "2.0,simnic", "pcie_width": 32}))) == 2


def test_a_rail_that_is_down_everywhere_is_no_spare_unless_it_looks_like_one(fabric, daemon):
    card = [PortSpec(pci="0000:10:00.0"), PortSpec(pci="0000:10:00.1")]
    nics = [fabric.add_host(ports=card + [PortSpec(pci="0000:20:00.0")]) for _ in range(2)]
    for nic in nics:
        nic.ports[1].down()
    hosts = start(daemon, nics)
    spare = inventory(hosts)
    assert port_states(spare) == [["active", "active", "unused"]] * 2
    assert stage(spare, "inventory")["verdict"] == "pass" and "spare_ports" in warnings(spare)

    for nic in nics:
        nic.ports[2].down()
    dead = inventory(hosts)
    assert port_states(dead) == [["active", "unused", "down"]] * 2
    assert stage(dead, "inventory")["verdict"] == "inconclusive"
    assert "sim2 port 1: look at its switches" in dead["summary"]["detail"]
    for settled in ({"limits": {"active_ports": 1}}, {"rails": ["0"]}):
        assert stage(inventory(hosts, **settled), "inventory")["verdict"] == "pass"


def test_storage_ports_do_not_stand_in_for_a_dead_rail(sim):
    hosts = sim(2, ports=[PortSpec(), PortSpec()] + [PortSpec(link_layer="roce")] * 2)
    for host in hosts:
        host.nic.ports[1].down()
    acceptance = inventory(hosts, limits={"active_ports": 2})
    assert stage(acceptance, "inventory")["verdict"] == "inconclusive"
    assert "counting storage ports too" in warnings(acceptance)["rail_down"]


def test_a_port_that_can_count_no_more_flaps_does_not_pass(sim):
    hosts = sim(2)
    hosts[1].nic.ports[0].add_to_counter("link_downed", 254)
    assert stage(inventory(hosts), "inventory")["verdict"] == "pass"
    hosts[1].nic.ports[0].add_to_counter("link_downed", 1)
    acceptance = inventory(hosts)
    assert stage(acceptance, "inventory")["verdict"] == "inconclusive"
    assert hosts[1].address in warnings(acceptance)["flaps_uncounted"]


@pytest.mark.full
def test_a_whole_card_like_the_others_that_was_never_up_is_no_spare(fabric, daemon):
    nics = [fabric.add_host(ports=2) for _ in range(2)]
    for nic in nics:
        nic.ports[1].down()
    acceptance = inventory(start(daemon, nics))
    assert stage(acceptance, "inventory")["verdict"] == "inconclusive"
    assert "rail_down" in warnings(acceptance)


@pytest.mark.full
@pytest.mark.parametrize("extra, verdict", [
    (PortSpec(), "inconclusive"), (PortSpec(link_layer="roce"), "pass")])
def test_a_port_that_half_of_the_hosts_have_may_be_one_that_the_others_lost(
        fabric, daemon, extra, verdict):
    nics = [fabric.add_host(ports=[PortSpec(), extra]), fabric.add_host()]
    acceptance = inventory(start(daemon, nics))
    assert (stage(acceptance, "inventory")["verdict"], acceptance["suspects"]) == (verdict, [])
    assert ("no_majority" in warnings(acceptance)) == (verdict != "pass")
