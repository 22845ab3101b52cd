"""The burn-in, and what the readings between sweeps find."""

import pytest

from harness.acceptances import (
    RATE, acceptance_of, assert_passes, only_port, port_states, stage, start_acceptance,
    wait_for_stage, warnings)
from harness.sweeps import named
from harness.waiting import wait_until

pytestmark = pytest.mark.full


def wait_for_load(hosts, path):
    wait_for_stage(hosts[0], path, "burn_in")
    port = hosts[1].nic.ports[0]
    sent = port.counter("port_xmit_data")
    wait_until(lambda: port.counter("port_xmit_data") > sent + 1e5)


def test_a_burn_in_loads_every_port_of_an_odd_fleet_at_once(sim):
    hosts = sim(3, ports=2, bits_per_s=RATE)
    acceptance = acceptance_of(hosts, duration_s=0.1, burn_in_s="6s")
    assert_passes(acceptance)
    passed = [period for period in acceptance["timeline"] if period["verdict"] == "pass"]
    assert len(passed) >= 2 and sum(period["duration_s"] for period in passed) > 6
    for period in passed:
        assert (period["ports"], period["flaps"], period["events"]) == (6, 0, [])
        assert 2 * RATE < period["total_bits_per_s"] < 6.5 * RATE


@pytest.mark.parametrize("moment", ["under load", "between two sweeps"])
def test_a_flap_in_the_burn_in_is_named(sim, moment):
    hosts = sim(3, bits_per_s=RATE)
    port = hosts[1].nic.ports[0]
    path = start_acceptance(hosts, duration_s=0.1, burn_in_s=3)
    wait_for_load(hosts, path)
    if moment == "under load":
        port.down()
        port.up()
    else:
        # The reading that follows a sweep waits for a host whose daemon is away.
        hosts[1].kill()
        wait_until(lambda: hosts[0].api.get(path).json["timeline"])
        port.down()
        port.up()
        hosts[1].start()
    acceptance = hosts[0].api.wait_acceptance(path)
    suspect = only_port(acceptance, hosts[1])
    assert "link_flap" in [each["reason"] for each in (suspect, *suspect["also"])]
    assert (suspect["stages"], suspect["evidence"]["flaps"]) == (["burn_in"], 1)
    first = acceptance["timeline"][0]
    assert (first["verdict"], first["flaps"], first["events"][0]["host"]) == (
        "fail", 1, hosts[1].address)
    assert {"name": "link_downed", "kind": "flaps", "before": 0, "after": 1} in \
        acceptance["hosts"][1]["ports"][0]["counters"]


def test_tests_alone_do_not_stand_in_for_a_load_that_another_port_ended(sim):
    hosts = sim(3, bits_per_s=RATE)
    path = start_acceptance(hosts, duration_s=0.1, burn_in_s=3)
    wait_for_load(hosts, path)
    hosts[1].nic.ports[0].down()
    acceptance = hosts[0].api.wait_acceptance(path)
    only_port(acceptance, hosts[1])
    assert port_states(acceptance, "verdict") == [["inconclusive"], ["fail"], ["inconclusive"]]


def test_damage_that_trickles_in_adds_up(sim):
    hosts = sim(2, bits_per_s=RATE)
    path = start_acceptance(hosts, duration_s=0.1, burn_in_s=1)
    for name in ("ping", "verify", "burn_in"):
        wait_for_stage(hosts[0], path, name)
        hosts[0].nic.ports[0].add_to_counter("symbol_error", 4)
        hosts[1].nic.ports[0].add_to_counter("symbol_error", 3)
    suspect = only_port(hosts[0].api.wait_acceptance(path), hosts[0])
    assert "12 errors, where 10 pass" in suspect["evidence"]["detail"]


def test_a_daemon_that_restarts_costs_only_its_period(sim):
    hosts = sim(2, bits_per_s=RATE)
    path = start_acceptance(hosts, duration_s=0.1, burn_in_s=3)
    wait_for_load(hosts, path)
    hosts[1].restart()
    acceptance = hosts[0].api.wait_acceptance(path)
    assert_passes(acceptance)
    assert ("burn_in", "repeated") in [
        (each["stage"], each["code"]) for each in acceptance["warnings"]]


@pytest.mark.parametrize("period", ["first", "later"])
def test_a_ring_that_collapses_for_a_period_fails_though_its_ports_then_pass(sim, period):
    hosts = sim(3, bits_per_s=RATE)
    port = hosts[1].nic.ports[0]
    path = start_acceptance(hosts, duration_s=0.1, burn_in_s=6, limits={"min_ratio_to_median": 0.7})
    wait_for_stage(hosts[0], path, "burn_in")
    if period == "later":
        wait_until(lambda: stage(hosts[0].api.get(path).json, "burn_in")["links"], timeout=300)
    port.send.set_rate(RATE / 10)
    first = stage(hosts[0].api.get(path).json, "burn_in")["sweeps"]

    def collective_has_ended():
        sweep = hosts[0].api.get("/v1/sweeps", limit=1).json["sweeps"][0]
        live = hosts[0].api.get(f"/v1/sweeps/{sweep['id']}").json
        return live["id"] not in first and live["progress"]["links_done"]
    wait_until(collective_has_ended, interval=0.01)
    port.send.set_rate(RATE)
    acceptance = hosts[0].api.wait_acceptance(path)
    assert acceptance["verdict"] == "fail"
    assert ("undecided", "both", "collapsed", (hosts[1].address, "sim0"),
            (hosts[2].address, "sim0")) in named(acceptance)


@pytest.mark.parametrize("pairs_are", ["fast", "slow"])
def test_a_ring_that_never_loads_its_ports_gives_way_to_pairs(sim, pairs_are):
    """Every port is slow in each ring, and fast in the tests alone after it."""
    hosts = sim(4, bits_per_s=RATE)
    path = start_acceptance(hosts, duration_s=0.3, burn_in_s=3,
                            limits={"min_bits_per_s": 0.6 * RATE})
    wait_for_stage(hosts[0], path, "burn_in")

    def follow_the_load():
        listed = hosts[0].api.get("/v1/sweeps", limit=1).json["sweeps"][0]
        sweep = hosts[0].api.get(f"/v1/sweeps/{listed['id']}").json
        in_ring = sweep["request"]["pattern"] == "all_reduce"
        slow = not sweep["progress"]["links_done"] if in_ring else pairs_are == "slow"
        for host in hosts:
            host.nic.ports[0].set_rate(RATE / 5 if slow else RATE)
        return hosts[0].api.get(path).json["ended_at"]
    wait_until(follow_the_load, interval=0.01, timeout=300)
    acceptance = hosts[0].api.wait_acceptance(path)
    assert "tests in pairs" in warnings(acceptance)["slow_collective"]
    patterns = [sweep["request"]["pattern"]
                for sweep in hosts[0].api.get("/v1/sweeps").json["sweeps"]]
    assert (patterns[0], patterns.count("all_reduce")) == ("ring", 2)
    assert acceptance["verdict"] == ("pass" if pairs_are == "fast" else "fail")
