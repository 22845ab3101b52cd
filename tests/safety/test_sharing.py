"""How a test shares its ports with jobs and with other tests. On the simulated NIC."""

import functools
import statistics
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from harness.endings import (SIDES, assert_freed, await_state, cause, run_to_ending, shared_ending,
                             side_by_side, start_running, warnings)
from harness.job import burst, bursty_job, start_job
from harness.sampling import sampled
from harness.simnic import PortSpec
from harness.sweeps import BRIEF, LENIENT, PING, addresses, links_of, named, sweep_of

full = pytest.mark.full


@pytest.fixture
def job_on(daemon):
    """job_on(a, b) starts other daemons on the NICs of those two."""
    return lambda *hosts: [daemon(env=host.nic.env()) for host in hosts]


def foreign(test):
    return [test[side]["foreign_bits_per_s"] for side in SIDES]


def await_traffic(host, counter="port_xmit_data"):
    port = host.nic.ports[0]
    before = port.counter(counter)
    wait_until(lambda: port.counter(counter) > before + 1e6, what="4 MB to pass")


OWN_TRAFFIC = {
    "write": {},
    "read": {"verb": "read"},
    "small sends": {"verb": "send", "size_bytes": 64, "rate_limit_bits_per_s": 4e6},
    "datagrams": {"transport": "ud", "rate_limit_bits_per_s": 40e6},
    "uc write": {"transport": "uc"},
    "many queue pairs": {"qps": 16, "threads": 2},
    "sizes": {"size_bytes": [4096, 1 << 20], "duration_s": 0.3},
    "round trips": {"kind": "latency", "size_bytes": 65536},
}


@sampled("name", list(OWN_TRAFFIC), quick="write")
def test_its_own_traffic_and_retransmissions_are_nobody_elses(sim, name):
    first, second = sim()
    for loss in (0, 0.005, 0.05, 0.3):
        second.nic.ports[0].set_loss(loss)
        test = run_to_ending(first, second, **{"duration_s": 0.5} | OWN_TRAFFIC[name])
        assert (test["error"], foreign(test)) == (None, [0, 0]), loss
        assert [test[side]["other_tests"] for side in SIDES] == [0, 0]
        assert "foreign_traffic" not in {code for code, _ in warnings(test)}


def test_without_counters_of_retransmissions_it_still_stands_down(sim, job_on):
    first, second = sim(ports=[PortSpec(link_gbps=2.5)])
    for host in (first, second):
        for counter in ("packet_seq_err", "out_of_sequence"):
            host.nic.ports[0].break_counter(counter)
    job = job_on(first, second)
    test_id = start_running(first, second, expect={"min_link_ratio": 0})
    start_job(*job)
    test = shared_ending(first, second, test_id)
    assert cause(test)[0] == "port_in_use" and "does not count" in test["error"]["detail"]


@pytest.mark.full
def test_what_others_lose_is_not_held_against_a_port_and_their_pings_hide_no_loss(sim, job_on):
    *hosts, outsider = sim(5)
    outsider.nic.ports[0].set_loss(0.1)
    start_job(*job_on(outsider, hosts[1]), rate_limit_bits_per_s=2e6, size_bytes=4096)
    hosts[2].nic.ports[0].set_loss(0.005)
    sweep = hosts[0].api.post("/v1/sweeps", {"hosts": addresses(hosts), "expect": LENIENT,
                                             "test": {"duration_s": 0.7}}).expect(202)

    def ping_until_ended():
        hosts[0].api.run_test(hosts[3].address, kind="ping")
        hosts[1].api.run_test(hosts[2].address, kind="ping", iterations=1)
        ended = hosts[0].api.get(f"/v1/sweeps/{sweep['id']}").json
        return ended["verdict"] and ended

    assert named(wait_until(ping_until_ended, 120, "the sweep to end", interval=0.2)) == [
        ("port", "both", "loss_counters", (hosts[2].address, "sim0"))]


def test_a_test_that_stays_reports_the_job_on_its_side(sim, job_on):
    first, second, third = sim(3)
    start_job(*job_on(third, second), rate_limit_bits_per_s=80e6)
    await_traffic(third)
    stream = run_to_ending(first, second, if_in_use="run", duration_s=1)
    assert foreign(stream) == [0, pytest.approx(70e6, rel=0.3)]
    assert ("foreign_traffic", "remote") in warnings(stream)
    trips = run_to_ending(first, second, kind="latency", duration_s=0.3, expect={"max_p99_ns": 1})
    assert (trips["verdict"], trips["checks"][0]["reason"]) == ("inconclusive", "foreign_traffic")
    assert foreign(trips)[0] == 0
    second.nic.ports[0].set_rate(None)
    wait_until(lambda: foreign(run_to_ending(first, second, **PING))[1] > 0, what="a ping to tell")
    for heavy in (PING, {"kind": "latency"}):
        test = run_to_ending(first, second, **heavy, size_bytes=262144)
        assert cause(test) == ("port_in_use", "remote")


def test_a_ping_and_a_test_count_each_other(sim):
    first, second, third = sim(3)
    running = start_running(first, second)
    for size in (8, 4096):
        ping = run_to_ending(third, second, **PING, size_bytes=size)
        assert (ping["verdict"], ping["local"]["other_tests"], ping["remote"]["other_tests"]) == (
            "pass", 0, 1)
    first.api.cancel_test(running)
    test = shared_ending(first, second, running)
    assert ([test[side]["other_tests"] for side in SIDES], foreign(test)) == ([0, 2], [0, 0])
    alone = run_to_ending(first, first, duration_s=0.3)
    assert (alone["local"]["other_tests"], foreign(alone)) == (0, [0, 0])


def test_only_a_light_ping_skips_the_queue(sim):
    first, second = sim()
    running = start_running(first, second)
    heavy = [{"size_bytes": 262144}, {"size_bytes": 8192, "iterations": 1}, {"iterations": 5000},
             {"qps": 8, "size_bytes": 4096}, {"threads": 2}, {"warmup_s": 0.1}]
    waiting = [first.api.start_test(second.address, **PING, **fields)["id"] for fields in heavy]
    for test_id in waiting:
        wait_until(lambda: first.api.get_test(test_id)["queued_on"], what="it to queue")
    first.api.cancel_test(running)
    for test_id in waiting:
        assert shared_ending(first, second, test_id)["verdict"] == "pass"


@full
def test_many_light_pings_take_turns_beside_a_test(sim):
    first, second, *callers = sim(4, bits_per_s=20e6)
    start_running(first, second)
    with ThreadPoolExecutor(12) as pool:
        pings = list(pool.map(lambda caller: caller.api.run_test(
            second.address, **PING, size_bytes=4096, timeout_s=3), callers * 6))
    refused = [ping for ping in pings if cause(ping) == ("queue_timeout", "remote")]
    assert len(refused) >= 6
    assert {(ping["verdict"], ping["error"]["stage"]) for ping in refused} == {
        ("inconclusive", "queue")}
    assert run_to_ending(callers[0], second, **PING)["verdict"] == "pass"


# Where the job runs among the test's two hosts and a third, and what the test does.
MEETINGS = {
    "the peer receives both": ((2, 1), "remote", {"direction": "forward"}),
    "the peer sends it": ((1, 2), "remote", {}),
    "this host receives it": ((2, 0), "local", {"verb": "send"}),
    "this host serves reads": ((0, 2), "local", {"verb": "read", "direction": "forward"}),
}


@sampled("name", list(MEETINGS), quick="the peer receives both")
def test_it_stands_down_when_a_job_starts(sim, job_on, name):
    places, side, fields = MEETINGS[name]
    hosts = sim(3)
    job = job_on(*(hosts[place] for place in places))
    test_id = start_running(*hosts[:2], **fields)
    job_id = start_job(*job)
    test = shared_ending(*hosts[:2], test_id)
    assert (cause(test), test["verdict"]) == (("port_in_use", side), "inconclusive")
    assert test["error"]["stage"] == "run"
    assert warnings(test) == {("foreign_traffic", side)}
    job[0].api.cancel_test(job_id)
    shared_ending(*job, job_id)
    assert_freed(*hosts)


@full
def test_one_that_may_wait_starts_over_when_the_job_has_gone(sim, job_on):
    first, second, third = sim(3)
    job = job_on(third, second)
    test_id = start_running(first, second, if_in_use="wait", duration_s=1.5, direction="forward")
    job_id = start_job(*job)
    wait_until(lambda: first.api.get_test(test_id)["queued_on"] == "remote", what="it to wait")
    await_state(first, test_id, "queued")
    second.nic.ports[0].down()  # before the test that counts
    second.nic.ports[0].up()
    job[0].api.cancel_test(job_id)
    test = shared_ending(first, second, test_id)
    assert (test["verdict"], test["warnings"], foreign(test)) == ("pass", [], [0, 0])
    (result,) = test["results"]
    assert result["forward"]["bits_per_s"] == pytest.approx(200e6, rel=0.2)


def test_a_job_between_its_bursts_is_left_alone_and_one_that_has_ended_is_not(sim, job_on):
    first, second = sim(ports=[PortSpec(link_gbps=2.5)])
    job = job_on(first, second)
    with bursty_job(*job) as rates:
        wait_until(lambda: rates, what="the first burst to end")
        test = run_to_ending(first, second)
    assert (test["error"]["code"], test["error"]["stage"]) == ("port_in_use", "queue")
    test = run_to_ending(first, second, iterations=3, timeout_s=3)
    assert (test["error"], foreign(test)) == (None, [0, 0])


@full
def test_a_default_sweep_spares_a_bursty_job_and_blames_nobody(sim, job_on):
    hosts = sim(4)
    job = job_on(*hosts[:2])
    alone = burst(*job)
    with bursty_job(*job) as rates:
        sweep = hosts[0].api.run_sweep(hosts=addresses(hosts))
    assert (sweep["verdict"], sweep["suspects"]) == ("inconclusive", [])
    assert statistics.mean(rates) > 0.9 * alone


@sampled("pattern", ["incast", "all_pairs"], quick="incast")
def test_the_daemons_own_tests_never_stand_down_for_each_other(sim, pattern):
    hosts = sim(4, bits_per_s=100e6)
    target = {"target": hosts[0].address} if pattern == "incast" else {}
    sweep = sweep_of(hosts, pattern=pattern, repeat=2, test=BRIEF | {"duration_s": 0.5}, **target)
    assert (sweep["state"], sweep["summary"]["links"]) == ("completed", len(links_of(sweep)))
    tests = hosts[0].api.get("/v1/tests").expect(200)["tests"]
    assert len(tests) >= 6
    for test in (hosts[0].api.get_test(test["id"]) for test in tests):
        assert (test["error"], foreign(test)) == (None, [0, 0])


def test_an_early_end_counts_no_retransmissions_of_its_own_making(sim):
    def cancel(first, second):
        for ender in (first, second) * 2:
            test_id = start_running(first, second)
            ender.api.cancel_test(test_id)
            test = shared_ending(first, second, test_id)
            assert (test["state"], test["warnings"]) == ("cancelled", [])

    def time_out(first, second):
        for _ in range(2):
            test = run_to_ending(first, second, iterations=10**6, timeout_s=0.7)
            assert (cause(test)[0], test["warnings"]) == ("timeout", [])

    def shut_down(first, second):
        test_id = start_running(first, second)
        second.stop()
        test = first.api.get(f"/v1/tests/{test_id}", wait=15).expect(200)
        assert (cause(test)[0], test["warnings"]) == ("interrupted", [])

    side_by_side({case.__name__: functools.partial(case, *sim(bits_per_s=50e6))
                  for case in (cancel, time_out, shut_down)})


@pytest.mark.parametrize("side", SIDES)
def test_a_flap_fails_even_a_short_test(sim, side):
    daemons = sim(link_layer="roce")
    nic = daemons[SIDES.index(side)].nic
    port = nic.ports[0]

    def flap():
        port.down()
        port.up()
        port.add_to_counter("link_downed", -1)  # Ethernet has none

    flap()
    assert run_to_ending(*daemons, **PING)["verdict"] == "pass"
    nic.delay_call("ibv_alloc_pd", 0.2)
    for fields in (PING, {"iterations": 3}):
        made = nic.calls()["ibv_create_comp_channel"]
        test_id = daemons[0].api.start_test(daemons[1].address, **fields)["id"]
        wait_until(lambda: nic.calls()["ibv_create_comp_channel"] > made, interval=0.005,
                   what="it to attach")
        flap()
        test = shared_ending(*daemons, test_id)
        assert (cause(test), test["verdict"]) == (("port_down", side), "fail")


@pytest.mark.parametrize("link_layer", ["infiniband", "roce"])
def test_a_port_that_was_passed_over_is_named(sim, link_layer):
    daemons = sim(ports=3, link_layer=link_layer)
    for side, host in zip(SIDES, daemons):
        host.nic.ports[2].down()
        assert run_to_ending(*daemons, **PING)["warnings"] == []
        host.nic.ports[0].down()
        test = run_to_ending(*daemons, **PING)
        assert (test["verdict"], warnings(test)) == ("pass", {("path_passed_over", side)})
        assert test["warnings"][0]["detail"].startswith(
            f"sim0 port 1 on {test[side]['host']} is in state down, so")
        assert run_to_ending(*daemons, **PING, rail="1")["warnings"] == []
        host.nic.ports[0].up()


def test_a_port_that_would_not_have_served_is_not(sim):
    def case(first_port, config=None):
        (first,) = sim(1, ports=[first_port, PortSpec()], link_layer="roce", config=config)
        (second,) = sim(1, ports=2, link_layer="roce")
        first.nic.ports[0].down()
        test = run_to_ending(first, second, **PING)
        assert (test["verdict"], test["warnings"]) == ("pass", [])

    case(PortSpec(), config="[daemon]\nexclude_ports = sim0\n")
    case(PortSpec(link_layer="infiniband"))


def test_a_device_that_cannot_be_opened_is_named_too(sim):
    first, second = sim(ports=2)
    first.nic.ports[0].refuse_open()
    (warning,) = first.api.pass_test(second.address, **PING)["warnings"]
    assert (warning["code"], warning["side"]) == ("path_passed_over", "local")
    assert "cannot use sim0 (ibv_open_device failed" in warning["detail"]
