"""Pings, and what a daemon keeps from one test to the next."""

import contextlib
import errno
import functools
import os
from pathlib import Path

import pytest

from harness import wait_until
from harness.endings import SIDES, assert_freed, cause, run_to_ending, side_by_side
from harness.sweeps import PING, sweep_of


def history(daemon):
    return daemon.api.get("/v1/tests").expect(200)["tests"]


def threads_named(daemon, *names):
    found = set()
    for task in Path(f"/proc/{daemon.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (task / "comm").read_text().strip() in names:
                found.add(int(task.name))
    return found


def test_a_ping_reports_the_same_with_intervals(sim):
    daemons = sim()
    usual = run_to_ending(*daemons, **PING, iterations=7)
    sampled = run_to_ending(*daemons, **PING, iterations=7, interval_s=10)
    for test in (usual, sampled):
        flow = test["results"][0]["forward"]
        assert (flow["posted"], flow["latency"]["samples"], flow["lost"]) == (7, 7, 0)
        assert (test["verdict"], test["warnings"]) == ("pass", [])
        for side in SIDES:
            assert test[side]["counters"]["port_rcv_packets"] > 0 and test[side]["cpu_s"] > 0
    assert usual["request"] | {"interval_s": 10, "timeout_s": 0} == (
        sampled["request"] | {"timeout_s": 0})
    assert_freed(*daemons)


def test_a_fault_has_the_stage_of_its_own_step(sim):
    daemons = sim()
    faults = [("ibv_create_cq", 1, "probe"), ("ibv_create_cq", 2, "prepare"),
              ("ibv_create_ah", 1, "connect")]
    for side, victim in zip(SIDES, daemons):
        for call, nth, stage in faults:
            victim.nic.fail_call(call, nth, errno.EMFILE)
            test = run_to_ending(*daemons, **PING)
            assert (*cause(test), test["error"]["stage"]) == ("setup_failed", side, stage)
            assert call in test["error"]["detail"]
            assert_freed(*daemons)


def assert_mtu_is_found(daemons, limits, worse, **fields):
    for daemon, limit in zip(daemons, limits):
        if limit:
            daemon.nic.ports[0].send.block(limit)
    test = run_to_ending(*daemons, **PING, **fields)
    error = test["error"]
    assert (error["code"], error["stage"]) == ("path_mtu", "probe")
    assert f"packets of {limits[worse]} bytes get from " in error["detail"]
    assert f"(LID {daemons[worse].nic.ports[0].lid}) to " in error["detail"]
    assert {warning["side"] for warning in test["warnings"]
            if warning["code"] == "retransmissions"} == {
                side for side, limit in zip(SIDES, limits) if limit}
    assert_freed(*daemons)


@pytest.mark.alone
def test_a_small_mtu_is_found_in_a_hurry(sim):
    assert_mtu_is_found(sim(), (2048, 512), 1, timeout_s=4)


def test_a_small_mtu_is_found_in_either_direction(sim):
    case = assert_mtu_is_found
    side_by_side({
        "forward": functools.partial(case, sim(), (1024, None), 0),
        "reverse": functools.partial(case, sim(), (None, 1024), 1),
        "both": functools.partial(case, sim(), (2048, 512), 1),
        "not passed over": functools.partial(case, sim(ports=2), (1024, None), 0),
        "outside the limit on duration": functools.partial(
            case, sim(config="[limits]\nduration_s = 1\n"), (None, 1024), 1),
    })


def test_a_rail_that_is_blocked_one_way_is_passed_over(sim):
    def case(daemons, lane, above_bytes):
        getattr(daemons[1].nic.ports[0], lane).block(above_bytes)
        test = run_to_ending(*daemons, **PING)
        assert (test["verdict"], test["remote"]["device"]) == ("pass", "sim1")
        assert test["request"]["remote"]["device"] == "sim1"
        assert [warning["code"] for warning in test["warnings"]] == ["path_passed_over"]
        assert_freed(*daemons)

    # 100 bytes let the acknowledgements through, so only one side's probe meets the fault.
    side_by_side({
        f"{lane} above {above_bytes}": functools.partial(case, sim(ports=2), lane, above_bytes)
        for lane in ("send", "receive") for above_bytes in (None, 100)})


def test_a_way_back_that_is_blocked_is_named(sim):
    first, second = sim()
    second.nic.ports[0].send.block(100)
    error = run_to_ending(first, second, **PING)["error"]
    assert (error["code"], error["stage"]) == ("rdma_path_blocked", "probe")
    assert f"(LID {second.nic.ports[0].lid}) to " in error["detail"]
    assert_freed(first, second)


def test_both_hosts_keep_the_same_pings_of_a_sweep(sim):
    daemons = sim()
    assert sweep_of(daemons, test=PING)["verdict"] == "pass"
    assert [history(daemon) for daemon in daemons] == [[], []]
    too_slow = PING | {"expect": {"max_p99_ns": 1}}
    assert sweep_of(daemons, test=too_slow, max_retest_rounds=0)["verdict"] == "fail"
    assert sweep_of(daemons, test=PING, keep_tests="all")["verdict"] == "pass"
    for daemon in daemons:
        assert [test["verdict"] for test in history(daemon)] == ["pass", "fail"]


def test_a_thread_that_is_used_again_starts_afresh_and_then_ends(sim):
    first, second = sim(bits_per_s=None)

    def two_tests_on_one_thread():
        heavy = first.api.pass_test(second.address, qps=4000, size_bytes=64, iterations=1,
                                    warmup_s=0, if_in_use="run")
        endpoints = threads_named(second, "endpoint")
        light = first.api.pass_test(second.address, **PING, completion="event")
        return endpoints and endpoints == threads_named(second, "endpoint") and (heavy, light)

    heavy, light = wait_until(two_tests_on_one_thread, what="a thread to be used again")
    assert light["remote"]["cpu_s"] < heavy["remote"]["cpu_s"] / 4
    for daemon in (first, second):
        wait_until(lambda: not threads_named(daemon, "endpoint", "worker"),
                   what="the spare threads to end")


def cpus_of_endpoints(daemon):
    """Empty when the spare threads have ended."""
    with contextlib.suppress(ProcessLookupError):
        return [os.sched_getaffinity(endpoint) for endpoint in threads_named(daemon, "endpoint")]
    return []


def test_a_thread_leaves_the_cpus_of_its_test_and_follows_the_daemons(sim):
    first, second = sim()
    cpus = os.sched_getaffinity(0)

    def cpus_after_ping(**fields):
        first.api.pass_test(second.address, **PING, **fields)
        return cpus_of_endpoints(second)

    pinned = functools.partial(cpus_after_ping, remote={"cpus": str(max(cpus))})
    assert all(each == cpus for each in wait_until(pinned, what="a spare thread"))
    os.sched_setaffinity(second.pid, {min(cpus)})
    assert {min(cpus)} in wait_until(cpus_after_ping, what="a spare thread")
