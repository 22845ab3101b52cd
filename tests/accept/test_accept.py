"""An acceptance from start to end: what passes, and which fault each stage names."""

import pytest

from harness.acceptances import (
    RATE, acceptance_of, assert_passes, only_port, port_states, stage, start_acceptance,
    verdicts, wait_for_stage, warnings)
from harness.simnic import PortSpec
from harness.simnic_files import slurm_topology
from harness.simnic_switches import Switches
from harness.slow_hardware import slow_hardware
from harness.sweeps import addresses
from harness.waiting import wait_until

STAGES = ["inventory", "ping", "bandwidth", "latency", "verify", "all_to_all"]


def test_two_healthy_hosts_pass_and_the_document_has_what_a_report_needs(sim):
    hosts = sim(2, bits_per_s=RATE)
    hosts[1].nic.ports[0].add_to_counter("symbol_error", 700)
    path = start_acceptance(hosts, labels={"rack": "<r7>"})
    events = list(hosts[0].api.events(f"{path}/events"))
    name, acceptance = events[-1]
    assert name == "result" and acceptance == hosts[0].api.get(path).json
    assert_passes(acceptance)
    assert verdicts(acceptance) == dict.fromkeys(STAGES, "pass")
    assert stage(acceptance, "burn_in")["state"] == "skipped"
    assert acceptance["labels"] == {"rack": "<r7>"}
    assert acceptance["summary"]["detail"] == "All 2 ports of 2 hosts passed."

    port = acceptance["hosts"][1]["ports"][0]
    device = hosts[1].api.host_info()["devices"][0]
    assert (port["guid"], port["pci"], port["firmware"]) == (
        device["guid"], device["pci"], "simnic")
    assert port["counters"] == [
        {"name": "symbol_error", "kind": "damage", "before": 700, "after": 700}]
    assert RATE / 4 < port["figures"]["send_bits_per_s"] < RATE * 1.5
    assert stage(acceptance, "bandwidth")["rails"][0]["map"]["verdicts"] == "-pp-"
    assert "no_floor" in warnings(acceptance)

    progress = [data for name, data in events if name == "progress"]
    ratios = [each["ratio"] for each in progress]
    assert ratios == sorted(ratios) and 0 < ratios[-1] < 1 == acceptance["progress"]["ratio"]
    assert progress[-1]["remaining_s"] > 0
    sweeps = hosts[0].api.get("/v1/sweeps", label=f"acceptance={acceptance['id']}").json["sweeps"]
    assert sorted(sweep["id"] for sweep in sweeps) == sorted(
        id for each in acceptance["stages"] for id in each["sweeps"])


@pytest.mark.full
@pytest.mark.alone
def test_a_healthy_fleet_passes_on_defaults_in_about_the_estimated_time(sim):
    hosts = sim(5, ports=2, bits_per_s=RATE)
    acceptance = hosts[0].api.run_acceptance(hosts=addresses(hosts))
    assert_passes(acceptance)
    assert port_states(acceptance, "verdict") == [["pass", "pass"]] * 5
    assert 0.6 < acceptance["summary"]["duration_s"] / acceptance["progress"]["estimated_s"] < 2.5


@pytest.mark.full
def test_a_slow_port_is_named(sim):
    hosts = sim(4, ports=2, bits_per_s=RATE)
    hosts[2].nic.ports[1].send.set_rate(RATE / 2)
    acceptance = acceptance_of(hosts, duration_s=0.5, limits={"min_ratio_to_median": None})
    suspect = only_port(acceptance, hosts[2], "sim1")
    assert (suspect["reason"], suspect["direction"]) == ("below_median", "send")
    assert suspect["stages"] == ["bandwidth", "all_to_all"]
    assert port_states(acceptance, "verdict")[2] == ["pass", "fail"]
    assert "is slow when sending" in acceptance["summary"]["detail"]


@pytest.mark.full
def test_a_lossy_port_is_named(sim):
    hosts = sim(4, bits_per_s=RATE)
    hosts[1].nic.ports[0].set_loss(0.02)
    acceptance = acceptance_of(hosts, duration_s=0.5)
    suspect = only_port(acceptance, hosts[1])
    assert suspect["reason"] in ("loss", "loss_counters", "timeout")


@pytest.mark.full
def test_loss_between_two_hosts_fails_with_nobody_to_compare_with(sim):
    hosts = sim(2, bits_per_s=RATE)
    hosts[1].nic.ports[0].set_loss(0.02)
    acceptance = acceptance_of(hosts, duration_s=1)
    assert (acceptance["verdict"], verdicts(acceptance)["ping"]) == ("fail", "fail")
    assert [suspect["scope"] for suspect in acceptance["suspects"]] == ["undecided"]


@pytest.mark.full
def test_a_narrow_pcie_link_and_odd_firmware_fail_only_the_inventory(sim):
    hosts = sim(3, bits_per_s=RATE)
    hosts[1].nic.ports[0].set_pcie(width=8)
    hosts[1].nic.ports[0].set_firmware("1.0")
    acceptance = acceptance_of(hosts)
    suspect = only_port(acceptance, hosts[1])
    assert [suspect["reason"], suspect["also"][0]["reason"]] == ["narrow_pcie", "odd_firmware"]
    assert verdicts(acceptance) == dict.fromkeys(STAGES, "pass") | {"inventory": "fail"}


@pytest.mark.full
def test_corruption_is_named(sim):
    hosts = sim(4, bits_per_s=RATE)
    path = start_acceptance(hosts, duration_s=0.4)
    wait_for_stage(hosts[0], path, "verify")

    def keep_corrupting():
        hosts[3].nic.ports[0].corrupt(offset=5000)
        return stage(hosts[0].api.get(path).json, "verify")["ended_at"]
    wait_until(keep_corrupting, timeout=300, interval=0.01)
    suspect = only_port(hosts[0].api.wait_acceptance(path), hosts[3])
    assert (suspect["reason"], suspect["stages"]) == ("data_corrupt", ["verify"])


@pytest.mark.full
def test_ports_that_all_fall_short_of_their_link_rate_fail(sim):
    hosts = sim(3, ports=[PortSpec(link_gbps=2.5)], bits_per_s=RATE)
    acceptance = acceptance_of(hosts, limits={"min_link_ratio": 0.1})
    floor = acceptance["rails"][0]["floor_bits_per_s"]
    assert floor == pytest.approx(0.1 * 2e9 * 4096 / 4122)
    assert (acceptance["verdict"], verdicts(acceptance)["bandwidth"]) == ("fail", "fail")
    assert {suspect["reason"] for suspect in acceptance["suspects"]} == {"below_link_rate"}
    assert "198.7 Mbit/s is required" in acceptance["summary"]["detail"]
    assert "pass" not in sum(port_states(acceptance, "verdict"), [])


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("share, verdict", [(0.97, "pass"), (0.85, "fail")])
def test_the_default_floor_is_90_percent_of_the_payload_rate(sim, share, verdict):
    hosts = slow_hardware(sim, 4, RATE, link_layer="roce")
    for host in hosts:
        host.nic.ports[0].set_rate(share * RATE)
    acceptance = hosts[0].api.run_acceptance(hosts=addresses(hosts))
    assert acceptance["rails"][0]["floor_bits_per_s"] == pytest.approx(0.9 * 0.98 * RATE, rel=0.01)
    assert (acceptance["verdict"], verdicts(acceptance)["bandwidth"]) == (verdict, verdict), \
        acceptance["summary"]["detail"]


@pytest.mark.full
@pytest.mark.parametrize("fabric_is", ["unknown", "in a file", "traced"])
def test_oversubscribed_uplinks_pass(fabric, sim, fabric_is):
    net = Switches(fabric, hosts_per_leaf=4, spines=1, uplink_bits_per_s=RATE)
    hosts = sim(8, bits_per_s=RATE, link_layer="roce" if fabric_is == "traced" else "infiniband")
    topology = slurm_topology(net, addresses(hosts)) if fabric_is == "in a file" else None
    assert_passes(acceptance_of(hosts, duration_s=0.5, topology=topology, limits={
        "min_bits_per_s": 0.75 * RATE, "min_ratio_to_median": None}))


@pytest.mark.full
@pytest.mark.parametrize("order", [[0, 4, 1, 5, 2, 6, 3, 7], [0, 4, 1, 5, 2, 6, 7, 3]])
def test_hosts_listed_across_unknown_oversubscribed_leaves_are_no_slow_rail(fabric, sim, order):
    Switches(fabric, hosts_per_leaf=4, spines=1, uplink_bits_per_s=RATE)
    hosts = sim(8, bits_per_s=RATE)
    acceptance = acceptance_of([hosts[i] for i in order], duration_s=0.5, limits={
        "min_bits_per_s": 0.75 * RATE, "min_ratio_to_median": None})
    assert (acceptance["verdict"], acceptance["suspects"]) == ("inconclusive", []), \
        acceptance["summary"]["detail"]
    assert "list the hosts rack by rack" in acceptance["summary"]["detail"]


@pytest.mark.full
def test_spares_are_left_out_and_a_storage_rail_is_tested_where_it_is(fabric, daemon):
    card = [PortSpec(pci="0000:10:00.0"), PortSpec(pci="0000:10:00.1")]
    storage = [PortSpec(pci="0000:80:00.0", link_layer="roce")]
    nics = [fabric.add_host(ports=card + storage * (i in (0, 2)), bits_per_s=RATE)
            for i in range(5)]
    for nic in nics[1:]:
        nic.ports[1].down()
    acceptance = acceptance_of([daemon(env=nic.env()) for nic in nics])
    assert_passes(acceptance)
    assert port_states(acceptance, "verdict") == [
        ["pass", None] + ["pass"] * (i in (0, 2)) for i in range(5)]
    assert {"spare_ports", "unmatched_port"} <= warnings(acceptance).keys()


@pytest.mark.full
def test_front_end_ports_that_reach_nobody_are_not_judged(fabric, daemon):
    nics = [fabric.add_host(bits_per_s=RATE, ports=[
        PortSpec(), PortSpec(link_layer="roce", link_gbps=25, network=10 + i)]) for i in range(3)]
    nics[1].ports[1].set_firmware("old")
    acceptance = acceptance_of([daemon(env=nic.env()) for nic in nics])
    assert_passes(acceptance)
    assert port_states(acceptance) == [["active", "unused"]] * 3


@pytest.mark.full
def test_a_host_that_does_not_answer_is_not_passed(sim):
    hosts = sim(3, bits_per_s=RATE)
    hosts[2].kill()
    acceptance = acceptance_of(hosts)
    assert (acceptance["verdict"], acceptance["suspects"]) == ("inconclusive", [])
    assert f"{hosts[2].address} was not tested" in acceptance["summary"]["detail"]
    assert acceptance["hosts"][2]["error"]["code"] == "peer_unreachable"


@pytest.mark.full
def test_a_fleet_that_got_slower_fails_against_its_baseline(sim):
    hosts = sim(2, bits_per_s=RATE)
    limits = {"max_drop_ratio": 0.4}
    before = acceptance_of(hosts, duration_s=0.4)
    assert acceptance_of(hosts, baseline=before["id"], dry_run=True)["baseline"] == {
        "id": before["id"], "created_at": before["created_at"]}
    for host in hosts:
        host.nic.ports[0].set_rate(RATE / 3)
    after = acceptance_of(hosts[::-1], duration_s=0.4, baseline=before, limits=limits)
    assert (after["verdict"], after["baseline"]["id"]) == ("fail", before["id"])
    assert {suspect["reason"] for suspect in after["suspects"]} == {"below_baseline"}
    assert stage(after, "bandwidth")["rails"][0]["baseline"] == pytest.approx(RATE, rel=0.3)
