"""A dead, busy, older or newer host costs only its own links, and a sweep leaves nothing behind."""

import json

import pytest

from harness import TOKEN, wait_until
from harness.other_version import other_version
from harness.sampling import sampled
from harness.sweeps import (BRIEF, LENIENT, PING, addresses, assert_costs_only_its_links, hosts_of,
                            links_of, start_sweep, sweep_of)
from harness.wire import Signer, post_call

RATE = 20e6
ENDLESS = {"duration_s": 3600}


def states(host):
    return [test["state"] for test in host.api.get("/v1/tests").json["tests"]]


def wait_for_traffic(hosts):
    wait_until(lambda: all("running" in states(host) for host in hosts), what="traffic")


def holds_nothing(host):
    return not any(host.nic.objects().values())


def test_hosts_that_are_dead_or_locked_from_the_start(sim, daemon):
    hosts = sim(4, ports=2)
    hosts[2].kill()
    sweep = sweep_of(hosts, test=PING)
    assert_costs_only_its_links(sweep, hosts[2].address)
    assert [link["reason"] for link in links_of(sweep, "inconclusive")] == ["peer_unreachable"] * 6
    assert [host["error"] and host["error"]["code"] for host in sweep["hosts"]] == [
        None, None, "peer_unreachable", None]

    hosts[2].start()
    repeated = hosts[0].api.run_sweep(failed_links_of=sweep["id"])
    assert (repeated["verdict"], repeated["summary"]["links"]) == ("pass", 6)

    stranger = daemon(token=TOKEN[::-1])
    sweep = sweep_of([*hosts, stranger], test=PING, lost_host_timeout_s=0)
    assert_costs_only_its_links(sweep, stranger.address)
    assert sweep["hosts"][4]["error"]["code"] == "peer_unauthorized"


@sampled("harm", ["kill", "freeze"], quick="kill")
def test_a_host_lost_midway_is_waited_for_once(sim, harm):
    hosts = sim(6, bits_per_s=RATE)
    victim = hosts[2]
    path = start_sweep(hosts[0], hosts, test=BRIEF | {"duration_s": 0.5}, expect=LENIENT,
                       lost_host_timeout_s=1)
    wait_for_traffic([victim])
    getattr(victim, harm)()
    sweep = hosts[0].api.get(path, wait=120).expect(200)
    assert_costs_only_its_links(sweep, victim.address)
    assert sweep["summary"]["hosts_lost"] == 1
    attempts = [test for host in hosts if host is not victim
                for test in host.api.get("/v1/tests", state="failed").json["tests"]]
    assert len(attempts) <= 1


def test_a_busy_host_is_tried_twice_and_blames_nobody(sim):
    *hosts, outsider = sim(6, bits_per_s=RATE)
    busy = hosts[3]
    other = busy.api.start_test(outsider.address, **ENDLESS)
    wait_for_traffic([busy])
    sweep = sweep_of(hosts, start_timeout_s=1)
    assert_costs_only_its_links(sweep, busy.address)
    assert [link["reason"] for link in links_of(sweep, "inconclusive")] == ["queue_timeout"] * 8
    assert len(busy.api.get("/v1/tests", label=f"sweep={sweep['id']}").json["tests"]) == 2
    assert busy.api.get_test(other["id"])["state"] == "running"


def test_a_host_that_was_busy_is_run_later(sim):
    *hosts, outsider = sim(5, bits_per_s=RATE)
    other = hosts[3].api.start_test(outsider.address, **ENDLESS)
    wait_for_traffic([hosts[3]])
    path = start_sweep(hosts[0], hosts, test=BRIEF, expect=LENIENT)
    wait_until(lambda: hosts[0].api.get(path).json["progress"]["round"] > 1)
    hosts[3].api.cancel_test(other["id"])
    sweep = hosts[0].api.get(path, wait=120).expect(200)
    assert sweep["verdict"] == "pass"
    assert all(link["late"] for link in links_of(sweep) if hosts[3].address in hosts_of(link))


HELLO = {"name": "next", "version": "9.0", "instance": "next", "news": [1], "ports": {
    "most_qps": 64, "ports": [{"device": "new0", "number": 1, "state": 4, "rail": "0",
                               "link_bits_per_s": 100 * 10**9}]}}
VERSIONS = {
    "older, without sweeps": lambda method, body: None,
    "newer, and refusing": lambda method, body: {
        "error": {"code": 1000, "detail": "Protocol 1 is gone."}},
    "newer, and unreadable": lambda method, body: {"hello": 2},
    "newer, and only saying hello": lambda method, body: (
        {"sweep_hello": HELLO, "sweep_round": {"later": True}}.get(method)),
}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_host_of_another_version(sim, version):
    hosts = sim(5)
    with other_version(VERSIONS[version]) as address:
        sweep = sweep_of(hosts, hosts=[*addresses(hosts), address], test=PING,
                         lost_host_timeout_s=0)
    assert_costs_only_its_links(sweep, address)
    assert [link["reason"] for link in links_of(sweep, "inconclusive")] == ["peer_incompatible"] * 5
    assert sweep["hosts"][5]["error"]["code"] == "peer_incompatible"


def test_calls_from_a_newer_or_a_late_coordinator_start_nothing(sim):
    host, peer = sim(2)
    signer = Signer(TOKEN).meet(host)

    def call(**members):
        body = json.dumps({"sweep": "s", "open": True, "test": {"peer": peer.address},
                           "trials": [{}], **members}).encode()
        reply = post_call(host, "sweep_round", signer.sign("sweep_round", body), body).json
        return reply.get("reports", [reply])[0]["error"]["code"]

    cancelled, incompatible = 1, 4  # in enum fault_code
    assert call(round="first") == incompatible
    assert call(round=1, test={"warp": 9}) == incompatible
    assert call(round=2, trials=[{"peer": "no host"}]) == incompatible
    assert call(round=4, stop=True) == call(round=4) == call(round=3) == cancelled
    assert states(host) == []


def test_two_names_for_one_host_count_once(sim):
    hosts = sim(2)
    sweep = sweep_of(hosts, hosts=[*addresses(hosts), f"localhost:{hosts[1].port}"], test=PING)
    assert (sweep["verdict"], len(sweep["links"])) == ("pass", 1)
    assert [warning["code"] for warning in sweep["warnings"]] == ["duplicate_host"]


def test_cancelling_frees_every_host(sim):
    hosts = sim(4, ports=2, bits_per_s=RATE)
    path = start_sweep(hosts[0], hosts, test=ENDLESS)
    wait_for_traffic(hosts)
    sweep = hosts[0].api.post(f"{path}/cancel", wait=60).expect(200)
    assert (sweep["state"], sweep["verdict"], sweep["suspects"]) == (
        "cancelled", "inconclusive", [])
    wait_until(lambda: all(holds_nothing(host) and states(host) == ["cancelled"] * 2
                           for host in hosts))
    assert sweep_of(hosts, pattern="bisection")["verdict"] == "pass"
    repeated = hosts[0].api.run_sweep(failed_links_of=sweep["id"], timeout=30)
    assert (repeated["verdict"], repeated["error"]["code"]) == ("inconclusive", "invalid_field")


@pytest.mark.parametrize("harm", ["stop", "kill"])
def test_nothing_outlives_the_coordinator(sim, daemon, harm):
    hosts = sim(4, bits_per_s=RATE)
    coordinator = daemon()
    path = start_sweep(coordinator, hosts, test=ENDLESS)
    wait_for_traffic(hosts)
    getattr(coordinator, harm)()
    wait_until(lambda: all(holds_nothing(host) and states(host) == ["cancelled"] for host in hosts),
               timeout=30)
    sweep = coordinator.start().api.get(path).expect(200)
    assert (sweep["state"], sweep["error"]["code"]) == ("failed", "interrupted")


@pytest.mark.full
def test_tests_at_the_gate_do_not_outlive_the_coordinator(sim, daemon):
    hosts = sim(4, bits_per_s=RATE)
    coordinator = daemon()
    hosts[1].nic.delay_call("ibv_alloc_pd", 3)
    start_sweep(coordinator, hosts, pattern="bisection", test=ENDLESS, start_timeout_s=600)
    wait_until(lambda: hosts[0].nic.objects()["mrs"], what="a test at the gate")
    coordinator.kill()
    wait_until(lambda: all(map(holds_nothing, hosts)) and states(hosts[0]) == ["cancelled"],
               timeout=30)
