"""Latency under load, in a test and in a sweep. On the simulated NIC."""

import re

import pytest

from harness.client import start_client
from harness.endings import (SIDES, assert_freed, assert_next_test_passes, await_state, cause,
                             ending, run_to_ending, shared_ending, start_running)
from harness.job import start_job
from harness.sampling import sampled
from harness.simnic import PortSpec
from harness.slow_hardware import slow_hardware
from harness.simnic_switches import Switches
from harness.sweeps import addresses, links_of, named, sweep_of

full = pytest.mark.full

RATE = 20e6
BRIEF = {"kind": "latency", "duration_s": 0.3, "warmup_s": 0.02}
# The idle run comes first and lasts as long.
LOADED_SOON = {"kind": "latency", "duration_s": 2, "load": True}


def unmet(test):
    return [(check["name"], check.get("load", False), check["verdict"])
            for check in test["checks"] if check["verdict"] != "pass"]


def assert_sound(test):
    """A starved machine may leave the load standing, and the test must then say so."""
    assert (test["state"], test["error"]) == ("completed", None)
    assert {verdict for *_, verdict in unmet(test)} <= {"inconclusive"}, test["checks"]
    assert [test[side]["foreign_bits_per_s"] for side in SIDES] == [0, 0]


def test_each_size_is_measured_idle_and_then_beside_the_load(sim):
    first, second = sim(bits_per_s=RATE)
    port = first.nic.ports[0]
    test = run_to_ending(first, second, **BRIEF, direction="both", size_bytes=[8, 16], load=True)
    assert_sound(test)
    assert test["request"]["load"]["size_bytes"] == 65536
    carried = 0
    for result in test["results"]:
        for way in ("forward", "reverse"):
            flow, load = result[way], result["load"][way]
            assert flow["idle_latency"]["min_ns"] < flow["latency"]["p50_ns"]
            assert load["bits_per_s"] == pytest.approx(RATE, rel=0.5)
            assert load["window_s"] >= flow["window_s"]
            assert load["posted"] == load["completed"]
        carried += result["load"]["forward"]["posted"] * 65536
    assert port.counter("port_xmit_data") * 4 >= carried
    assert_freed(first, second)


LOADS = {
    "reads one way": {"verb": "read", "direction": "reverse", "traffic_class": 104},
    "sends on many queue pairs": {"verb": "send", "qps": 4, "threads": 2, "verify": True},
    "datagrams": {"transport": "ud"},
    "uc writes": {"transport": "uc"},
    "paced": {"rate_limit_bits_per_s": 4e6, "size_bytes": 4096},
}


@sampled("name", list(LOADS), quick="reads one way")
def test_the_load_is_any_bandwidth_test_and_nobody_elses_traffic(sim, name):
    first, second = sim(bits_per_s=RATE)
    test = run_to_ending(first, second, kind="latency", iterations=20, load=LOADS[name])
    assert_sound(test)
    assert LOADS[name].items() <= test["request"]["load"].items()
    (result,) = test["results"]
    flow = result["forward"]
    assert (flow["idle_latency"]["samples"], flow["latency"]["samples"]) == (20, 20)
    assert result["load"]["reverse"]["posted"] > 0
    assert (result["load"]["forward"] is None) == ("direction" in LOADS[name])


def test_what_cannot_work_is_refused_with_its_field(daemon):
    host = daemon(config="[limits]\nthreads = 2\nqps = 4\nduration_s = 10\n")
    for fields, code, pointer in [
            ({"kind": "bandwidth", "load": True}, "invalid_combination", "/load"),
            ({"kind": "ping", "load": {}}, "invalid_combination", "/load"),
            ({"load": 7}, "invalid_field", "/load"),
            ({"load": {"duration_s": 1}}, "unknown_field", "/load/duration_s"),
            ({"load": {"verb": "read", "transport": "ud"}}, "invalid_combination", "/load/verb"),
            ({"load": {"transport": "tcp"}}, "invalid_combination", "/load/transport"),
            ({"load": {"threads": 2}}, "limit_exceeded", "/load"),
            ({"load": {"qps": 4}}, "limit_exceeded", "/load"),
            ({"load": True, "duration_s": 6}, "limit_exceeded", "/duration_s"),
            ({"load": True, "timeout_s": 4}, "invalid_combination", "/timeout_s")]:
        body = {"peer": host.address, "kind": "latency"} | fields
        problem = host.api.post("/v1/tests", body).expect(400)
        assert (problem["code"], problem["pointer"]) == (code, pointer), fields


def test_the_peers_limits_hold_for_the_load(sim):
    (first,), (second,) = sim(1), sim(1, config="[limits]\nqps = 2\n")
    test = first.api.run_test(second.address, **BRIEF, load={"qps": 2})
    assert cause(test) == ("limit_exceeded", "remote")


@full
def test_a_load_that_misses_its_floor_fails_the_test(sim):
    first, second = sim(ports=[PortSpec(link_gbps=2.5)], bits_per_s=RATE)
    test = run_to_ending(first, second, **BRIEF, load={"direction": "forward"})
    assert (test["verdict"], unmet(test)) == ("fail", [("min_link_ratio", True, "fail")])


@full
def test_a_load_that_is_blocked_fails_the_test_and_leaves_no_loaded_figure(sim):
    first, second = sim()
    test_id = start_running(first, second, **LOADED_SOON)
    second.nic.ports[0].block(above_bytes=1024)
    test = shared_ending(first, second, test_id)
    assert test["verdict"] == "fail" and "in the load" in test["error"]["detail"]
    flow = test["results"][0]["forward"]
    assert flow["latency"] is None and flow["idle_latency"]["samples"] > 0
    assert_freed(first, second)


@full
def test_datagrams_that_stop_arriving_give_no_pass_whatever_loss_is_allowed(sim):
    first, second = sim()
    load = {"transport": "ud", "expect": {"max_loss_ratio": 1}}
    test_id = start_running(first, second, **LOADED_SOON | {"load": load})
    second.nic.ports[0].block(above_bytes=1024)
    test = shared_ending(first, second, test_id)
    assert ("max_unloaded_ratio", False, "inconclusive") in unmet(test), test["error"]


@full
def test_a_port_can_load_itself(sim):
    (host,) = sim(1, bits_per_s=RATE)
    test = host.api.run_test(host.address, **BRIEF, load=True)
    assert_sound(test)
    assert test["results"][0]["load"]["total"]["bits_per_s"] > 0


@full
def test_a_load_that_stands_still_for_a_while_gives_no_pass(sim):
    first, second = sim(bits_per_s=RATE)
    test_id = start_running(first, second, **LOADED_SOON)
    intervals = (data for name, data in first.api.events(f"/v1/tests/{test_id}/events")
                 if name == "interval")
    second.nic.ports[0].block(above_bytes=1024)
    for _ in range(2):
        next(intervals)
    second.nic.ports[0].unblock()
    test = shared_ending(first, second, test_id)
    assert test["state"] == "completed" and test["verdict"] != "pass"
    assert ("max_unloaded_ratio", False, "inconclusive") in unmet(test)


@full
def test_it_stands_down_for_a_job_and_refuses_a_port_that_has_one(sim, daemon):
    first, second = sim()
    job = [daemon(env=host.nic.env()) for host in (first, second)]
    test_id = start_running(first, second, **LOADED_SOON | {"duration_s": 5})
    start_job(*job)
    assert cause(shared_ending(first, second, test_id))[0] == "port_in_use"
    refused = run_to_ending(first, second, **BRIEF, load=True)
    assert (cause(refused)[0], refused["error"]["stage"]) == ("port_in_use", "queue")


@full
@pytest.mark.parametrize("how", ["cancel", "kill"])
def test_the_load_ends_with_the_test(sim, how):
    first, second, third = sim(3)
    test_id = start_running(first, second, **LOADED_SOON)
    await_state(second, test_id, "running")
    if how == "cancel":
        first.api.cancel_test(test_id)
        (result,) = shared_ending(first, second, test_id)["results"]
        assert result["forward"]["latency"] and result["load"]["forward"]["bits_per_s"] > 0
        assert_freed(first)
    else:
        first.kill()
        assert cause(ending(second, test_id))[0] == "peer_lost"
    assert_freed(second)
    assert_next_test_passes(third, second)


def test_the_client_shows_both_latencies_and_the_load(sim):
    first, second = sim(bits_per_s=RATE)
    shown, _ = start_client("test", first.address, second.address, "--kind", "latency",
                            "--iterations", 20, "--load.traffic-class", 104, "--load").communicate()
    assert re.search(r"forward .* idle .* 20\b.*\n.* forward .* loaded .* 20\b", shown), shown
    assert "load write/rc  traffic class 104" in shown and "Mbit/s" in shown


def test_a_sweep_has_both_latencies_for_each_link_and_rail(sim):
    hosts = sim(bits_per_s=RATE)
    sweep = sweep_of(hosts, test=BRIEF | {"load": True})
    assert (sweep["state"], sweep["suspects"]) == ("completed", [])
    (link,) = links_of(sweep)
    (result,) = hosts[0].api.get_test(link["test_id"])["results"]
    flow = result["forward"]
    expected = {"p50_ns": flow["latency"]["p50_ns"], "p99_ns": flow["latency"]["p99_ns"],
                "idle_p50_ns": flow["idle_latency"]["p50_ns"],
                "idle_p99_ns": flow["idle_latency"]["p99_ns"],
                "load_bits_per_s": result["load"]["forward"]["bits_per_s"]}
    stored = hosts[0].api.get(f"/v1/sweeps/{sweep['id']}/links").expect(200)["links"][0]
    for figures in (link, stored, *sweep["summary"]["loaded_latency"]):
        assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=0.01)
    assert len(sweep["summary"]["loaded_latency"]) == 1 or link["verdict"] == "inconclusive"

    body = {"hosts": addresses(hosts), "test": BRIEF, "expect": {"baseline": sweep["summary"]}}
    assert "under load" in hosts[0].api.post("/v1/sweeps", body).expect(400)["detail"]


@full
def test_a_sweep_passes_a_healthy_fleet_and_names_a_slow_port(sim):
    hosts = slow_hardware(sim, 5, RATE)
    sweep = sweep_of(hosts, test=BRIEF | {"load": True})
    assert (sweep["verdict"], sweep["suspects"]) == ("pass", [])
    hosts[2].nic.ports[0].send.set_rate(RATE / 8)
    sweep = sweep_of(hosts, test=BRIEF | {"load": True})
    assert named(sweep) == [("port", "both", "below_link_rate", (hosts[2].address, "sim0"))]
    assert "carries too little of the load" in sweep["suspects"][0]["evidence"]["detail"]


@full
def test_oversubscribed_uplinks_are_no_fault(fabric, sim):
    Switches(fabric, hosts_per_leaf=4, spines=1, uplink_bits_per_s=RATE)
    hosts = slow_hardware(sim, 8, RATE, link_layer="roce")
    sweep = sweep_of(hosts, test=BRIEF | {"load": True})
    assert (sweep["verdict"], sweep["suspects"]) == ("pass", [])
    assert "uplinks_shared" in {link["reason"] for link in links_of(sweep)}
