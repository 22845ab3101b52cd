"""What a sweep on default rules finds, on the simulated NIC."""

import contextlib
import threading

import pytest

from harness.client import run_client
from harness.simnic import PortSpec
from harness.sweeps import (BRIEF, LENIENT, PING, addresses, hosts_of, links_of, named, sweep_of,
                            warnings_of)
from harness.waiting import wait_until

RATE = 20e6
LINK_GBPS = 2.5
MANY_PACKETS = BRIEF | {"mtu": 512}
FILLING = {"duration_s": 0.2, "warmup_s": 0.05}


def evidence_of(sweep):
    (suspect,) = sweep["suspects"]
    return suspect["evidence"]


def reasons_of(sweep, verdict):
    return {link["reason"] for link in links_of(sweep, verdict)}


@contextlib.contextmanager
def rising(port, counter, per_s):
    done = threading.Event()

    def add():
        while not done.wait(0.01):
            port.add_to_counter(counter, per_s // 100)

    thread = threading.Thread(target=add)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.alone
def test_a_fleet_at_a_tenth_of_its_link_rate_fails(sim):
    hosts = sim(4, ports=[PortSpec(link_gbps=LINK_GBPS)], bits_per_s=LINK_GBPS * 1e8)
    sweep = sweep_of(hosts, test=FILLING)
    assert (sweep["verdict"], sweep["summary"]["retests"]) == ("fail", 0)
    assert named(sweep) == [
        ("rail", "both", "below_link_rate", *((host.address, "sim0") for host in hosts))]
    assert (len(links_of(sweep, "fail")), reasons_of(sweep, "fail")) == (12, {"below_link_rate"})
    assert sweep["summary"]["rails"][0]["link_ratio"] == pytest.approx(0.1, rel=0.2)
    assert [(check["name"], check["limit"], check["verdict"]) for check in sweep["checks"]] == [
        ("min_link_ratio", 0.5, "fail")]
    report = run_client("sweep", "--via", hosts[0].address, "--id", sweep["id"], status=1).stdout
    assert "% of its link rate of 2.5 Gbit/s, 0 of 12 links passed" in report


def test_a_slow_rail_is_named_and_a_repeat_holds_it_to_the_other(sim):
    hosts = sim(4, ports=2, bits_per_s=RATE)
    for host in hosts:
        host.nic.ports[1].set_rate(RATE / 10)
    sweep = sweep_of(hosts, test=BRIEF | {"size_bytes": 2048}, expect={"min_ratio_to_median": 0.2})
    assert named(sweep) == [
        ("rail", "both", "slow_rail", *((host.address, "sim1") for host in hosts))]
    assert evidence_of(sweep)["detail"].startswith("Rail 1 is slow: ")
    assert [rail["failed"] for rail in sweep["summary"]["rails"]] == [0, 12]
    again = hosts[0].api.run_sweep(failed_links_of=sweep["id"], max_retest_rounds=0)
    assert again["summary"]["failed"] == 12


def test_slight_loss_on_rc_is_found_by_the_counters(sim):
    hosts = sim(4)
    hosts[2].nic.ports[0].set_loss(0.005)
    sweep = sweep_of(hosts, test=MANY_PACKETS)
    assert named(sweep) == [("port", "both", "loss_counters", (hosts[2].address, "sim0"))]
    counter = evidence_of(sweep)["counter"]
    assert counter["name"] in ("packet_seq_err", "out_of_sequence")
    assert f"{counter['name']} rose by {counter['delta']}" in evidence_of(sweep)["detail"]
    assert all(hosts[2].address in hosts_of(link) for link in links_of(sweep, "fail"))
    assert "retransmissions" in warnings_of(sweep)


def test_loss_that_every_port_has_alike_blames_nobody(sim):
    hosts = sim(3)
    for host in hosts:
        host.nic.ports[0].send.set_loss(0.005)
    sweep = sweep_of(hosts, test=MANY_PACKETS)
    assert (sweep["verdict"], sweep["suspects"]) == ("pass", [])
    assert "retransmissions" in warnings_of(sweep)


def test_damage_a_narrow_pcie_link_and_a_low_mtu_are_each_a_suspect(sim):
    hosts = sim(5, bits_per_s=RATE)
    damaged, narrow, small, wide_enough = (host.nic.ports[0] for host in hosts[:4])
    narrow.set_pcie(width=4)
    wide_enough.set_pcie(width=8)
    small.set_mtu(1024)
    with rising(damaged, "symbol_error", 500), rising(wide_enough, "port_xmit_wait", 5000):
        sweep = sweep_of(hosts)
        for field in ("resume", "failed_links_of"):
            assert named(hosts[0].api.run_sweep(**{field: sweep["id"]})) == named(sweep)
    assert named(sweep) == [
        ("port", "both", reason, (host.address, "sim0"))
        for host, reason in zip(hosts, ("damage_counters", "low_pcie_rate", "low_mtu"))]
    details = [suspect["evidence"]["detail"] for suspect in sweep["suspects"]]
    assert "symbol_error rose by" in details[0] and "only 63.02 Gbit/s" in details[1]
    assert "an MTU of 1024, where its rail has 4096" in details[2]


def test_one_corrupt_payload_names_both_hosts(sim):
    hosts = sim(4, bits_per_s=RATE)
    hosts[1].nic.ports[0].corrupt(nth=5, size=BRIEF["size_bytes"] + 8)
    sweep = sweep_of(hosts, test=BRIEF | {"verify": True, "size_bytes": BRIEF["size_bytes"] + 8})
    ((scope, _, reason, *ends),) = named(sweep)
    assert (sweep["verdict"], scope, reason) == ("fail", "undecided", "data_corrupt")
    assert {host for host, _ in ends} == set(hosts_of(links_of(sweep, "fail")[0]))
    assert (hosts[1].address, "sim0") in ends
    assert evidence_of(sweep)["error"]["code"] == "data_corrupt"
    assert "passed_alone" not in warnings_of(sweep)


def test_a_brief_flap_names_the_port(sim):
    hosts = sim(4, bits_per_s=RATE)
    api, port = hosts[0].api, hosts[2].nic.ports[0]
    started = api.post("/v1/sweeps", {"hosts": addresses(hosts), "expect": LENIENT,
                                      "test": BRIEF | {"duration_s": 0.6}}).expect(202)
    wait_until(lambda: hosts[2].api.get("/v1/tests", state="running").json["tests"],
               what="a test to run")
    port.down()
    port.up()
    *_, (_, sweep) = api.events(f"/v1/sweeps/{started['id']}/events")
    assert named(sweep) == [("port", "both", "link_flap", (hosts[2].address, "sim0"))]
    assert evidence_of(sweep)["flaps"] == 1
    assert "went down 1 time during" in evidence_of(sweep)["detail"]
    assert "passed_alone" not in warnings_of(sweep)


@pytest.mark.parametrize("pattern", ["incast", pytest.param("outcast", marks=pytest.mark.full)])
def test_a_starved_member_of_a_shared_port_fails(sim, pattern):
    hosts = sim(4, bits_per_s=10 * RATE)
    hosts[1].nic.ports[0].set_rate(RATE / 4)
    sweep = sweep_of(hosts, pattern=pattern, target=hosts[3].address)
    way = "send" if pattern == "incast" else "receive"
    assert named(sweep) == [("port", way, "starved", (hosts[1].address, "sim0"))]
    assert sweep["summary"]["incast"][0]["fairness"] < 0.75
    again = hosts[0].api.run_sweep(failed_links_of=sweep["id"], max_retest_rounds=0)
    assert reasons_of(again, "fail") == {"starved"}


def test_a_blocked_sender_counts_as_nothing(sim):
    hosts = sim(4, bits_per_s=RATE)
    hosts[1].nic.ports[0].block()
    sweep = sweep_of(hosts, pattern="incast", target=hosts[3].address, max_retest_rounds=0)
    (shared,) = sweep["summary"]["incast"]
    assert (sweep["verdict"], shared["min_bits_per_s"]) == ("fail", 0)
    assert [member["bits_per_s"] > 0 for member in shared["members"]] == [True, False, True]
    assert shared["fairness"] <= 2 / 3


def test_an_incast_that_leaves_its_port_mostly_idle_fails(sim):
    hosts = sim(3, ports=[PortSpec(link_gbps=LINK_GBPS)], bits_per_s=LINK_GBPS * 1e8)
    sweep = sweep_of(hosts, pattern="incast", target=hosts[2].address, test=FILLING,
                     max_retest_rounds=0)
    assert (sweep["verdict"], reasons_of(sweep, "fail")) == ("fail", {"below_link_rate"})


@pytest.mark.alone
def test_a_port_with_many_times_the_latency_is_named_by_pings(sim):
    hosts = sim(5)
    hosts[3].nic.ports[0].send.set_delay(0.02)
    sweep = sweep_of(hosts, test=PING | {"iterations": 10})
    assert named(sweep) == [("port", "both", "below_median", (hosts[3].address, "sim0"))]
    unconfirmed = sweep_of(hosts, test=PING | {"iterations": 10}, max_retest_rounds=0)
    assert (unconfirmed["verdict"], unconfirmed["suspects"]) == ("inconclusive", [])
    assert "not_retested" in reasons_of(unconfirmed, "inconclusive")


@pytest.mark.full
def test_two_lossy_ports_of_four_are_both_named(sim):
    hosts = sim(4)
    for host in hosts[:2]:
        host.nic.ports[0].set_loss(0.005)
    assert named(sweep_of(hosts, test=MANY_PACKETS)) == [
        ("port", "both", "loss_counters", (host.address, "sim0")) for host in hosts[:2]]


@pytest.mark.full
def test_a_lossy_target_of_an_incast_is_named(sim):
    hosts = sim(4)
    hosts[3].nic.ports[0].set_loss(0.005)
    sweep = sweep_of(hosts, pattern="incast", target=hosts[3].address, test=MANY_PACKETS)
    assert named(sweep) == [("port", "receive", "loss_counters", (hosts[3].address, "sim0"))]


@pytest.mark.full
def test_a_repaired_port_passes_its_repeat_on_a_fabric_that_is_lossy_all_over(sim):
    hosts = sim(4)
    for host in hosts:
        host.nic.ports[0].send.set_loss(0.003)
    hosts[1].nic.ports[0].set_rate(RATE)
    sweep = sweep_of(hosts, test=MANY_PACKETS)
    hosts[1].nic.ports[0].set_rate(10 * RATE)
    again = hosts[0].api.run_sweep(failed_links_of=sweep["id"])
    assert (sweep["verdict"], again["verdict"]) == ("fail", "pass")


@pytest.mark.full
def test_two_late_ports_of_four_set_no_standard(sim):
    hosts = sim(4)
    for host in hosts[:2]:
        host.nic.ports[0].send.set_delay(0.02)
    assert named(sweep_of(hosts, test=PING | {"iterations": 10})) == [
        ("port", "both", "below_median", (host.address, "sim0")) for host in hosts[:2]]


@pytest.mark.full
def test_a_sender_that_is_starved_for_a_while_fails(sim):
    hosts = sim(4)
    api = hosts[0].api
    started = api.post("/v1/sweeps", {"hosts": addresses(hosts), "pattern": "incast",
                                      "target": hosts[3].address, "max_retest_rounds": 0,
                                      "test": {"duration_s": 4, "interval_s": 0.2}}).expect(202)
    (test,) = wait_until(lambda: hosts[1].api.get("/v1/tests", state="running").json["tests"],
                         what="its test to run")
    next(data for name, data in hosts[1].api.events(f"/v1/tests/{test['id']}/events")
         if name == "interval" and data["start_s"] > 2)
    hosts[1].nic.ports[0].set_rate(2e6)
    *_, (_, sweep) = api.events(f"/v1/sweeps/{started['id']}/events")
    assert [(link["from"]["host"], link["reason"]) for link in links_of(sweep, "fail")] == [
        (hosts[1].address, "starved")]


def test_a_flap_outside_its_tests_and_a_stuck_counter_do_not_pass(sim):
    hosts = sim(3, bits_per_s=RATE)
    api, idle = hosts[0].api, hosts[2].nic.ports[0]
    fields = {"pairs": [addresses(hosts[:2]), addresses(hosts[1:])], "expect": LENIENT,
              "test": BRIEF | {"duration_s": 0.5}}
    started = api.post("/v1/sweeps", fields).expect(202)
    wait_until(lambda: api.get("/v1/tests", state="running").json["tests"], what="the first round")
    idle.down()
    idle.up()
    *_, (_, sweep) = api.events(f"/v1/sweeps/{started['id']}/events")
    assert named(sweep) == [("port", "both", "link_flap", (hosts[2].address, "sim0"))]
    assert named(api.run_sweep(resume=sweep["id"])) == named(sweep)

    idle.add_to_counter("symbol_error", 0xFFFF)
    sweep = sweep_of(hosts, test=PING)
    assert (sweep["verdict"], warnings_of(sweep)[0]) == ("inconclusive", "damage_unknown")
    assert f"symbol_error on {hosts[2].address} sim0" in sweep["warnings"][0]["detail"]


@pytest.mark.full
def test_a_floor_for_one_direction_leaves_the_default_for_the_other(sim):
    hosts = sim(2, ports=[PortSpec(link_gbps=LINK_GBPS)], bits_per_s=LINK_GBPS * 1e8)
    sweep = sweep_of(hosts, test=FILLING | {"expect": {"forward": {"min_bits_per_s": 1}}},
                     max_retest_rounds=0)
    assert [link["reason"] for link in links_of(sweep)] == [None, "below_link_rate"]
