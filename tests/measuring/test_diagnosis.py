"""Every error code, from a test that really causes it, and the warnings. On the simulated NIC."""

import errno
import functools
import http.server
import json
import os
import re
import socket
import threading

import pytest

from harness import ROOT, wait_until
from harness.endings import (LONG, SIDES, assert_freed, assert_next_test_passes, await_state,
                             ending, run_to_ending, shared_ending, side_by_side, start_running,
                             warnings)
from harness.sampling import sampled
from harness.simnic import PortSpec

SLOW = {"bits_per_s": 16e6}
BLAMES_RDMA = {"no_device", "port_down", "no_common_network", "rdma_path_blocked", "path_mtu",
               "completion_error", "stalled", "data_corrupt", "device_lost"}


def explained(test, code, side, stage, *words):
    error = test["error"]
    assert error, f"{test['state']} with no error"
    assert (error["code"], error["side"], error["stage"]) == (code, side, stage), error
    assert test["verdict"] == ("fail" if code in BLAMES_RDMA else "inconclusive")
    for word in words:
        assert word in error["detail"] + error["hint"], error


def alone(daemon, peer, **fields):
    return ending(daemon, daemon.api.start_test(peer, **fields)["id"])


def test_the_manual_has_every_code():
    schema = json.loads((ROOT / "schemas/test.schema.json").read_text())
    errors = schema["$defs"]["error"]["properties"]["code"]["enum"]
    source = (ROOT / "daemon/result/warnings.c").read_text()
    warned = re.findall(r'\[WARNING_\w+\] = "(\w+)"', source)
    headings = re.findall(r"^### `(\w+)`$", (ROOT / "docs/troubleshooting.md").read_text(), re.M)
    assert sorted(headings) == sorted({*errors, *warned})


def test_peer_unreachable(sim):
    (first,) = sim(1)
    with socket.socket() as deaf, socket.create_server(("127.0.0.1", 0)) as mute:
        deaf.bind(("127.0.0.1", 0))
        test = alone(first, f"127.0.0.1:{deaf.getsockname()[1]}")
        explained(test, "peer_unreachable", "remote", "contact", "refused")
        test = alone(first, f"127.0.0.1:{mute.getsockname()[1]}", kind="ping", timeout_s=1)
        explained(test, "peer_unreachable", "remote", "contact", "has not answered")


def test_peer_unauthorized(sim, daemon):
    (first,) = sim(1)
    test = alone(first, daemon(token="another-token-that-is-long-enough").address)
    explained(test, "peer_unauthorized", "remote", "contact", "token")


def test_peer_incompatible(sim):
    (first,) = sim(1)
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as other:
        threading.Thread(target=other.handle_request, daemon=True).start()
        test = alone(first, f"127.0.0.1:{other.server_port}")
    explained(test, "peer_incompatible", "remote", "contact", "501")


def test_peer_lost_and_interrupted(sim):
    first, second = sim()
    for end, code in ((second.kill, "peer_lost"), (second.stop, "interrupted")):
        test_id = start_running(first, second)
        end()
        test = ending(first, test_id)
        explained(test, code, "remote", "run")
        assert test["results"][0]["forward"]["bits_per_s"] > 0
        second.start()


@pytest.mark.parametrize("side", SIDES)
def test_queue_timeout(sim, side):
    daemons = sim(**SLOW)
    busy = daemons[SIDES.index(side)]
    holder = start_running(busy, busy)
    test = run_to_ending(*daemons, iterations=3, timeout_s=2)
    explained(test, "queue_timeout", side, "queue", "sim0", holder)


def test_a_test_that_gets_its_port_too_late_does_not_run(sim):
    first, second = sim()
    holder = start_running(first, second)
    late = first.api.start_test(second.address, duration_s=30, warmup_s=0, timeout_s=30.2)["id"]
    patient = first.api.start_test(second.address, iterations=3)["id"]
    # A few intervals of the holder's are more than the late one has to spare.
    intervals = (data for name, data in first.api.events(f"/v1/tests/{holder}/events")
                 if name == "interval" and data["direction"] == "forward")
    for _ in range(4):
        next(intervals)
    first.api.cancel_test(holder)
    test = first.api.wait_test(late)
    assert (test["error"]["code"], test["started_at"]) == ("queue_timeout", None)
    assert first.api.wait_test(patient)["verdict"] == "pass"


def test_queued_tests_hold_no_threads(sim):
    hosts = first, second = sim()

    def threads():
        return [len(os.listdir(f"/proc/{host.pid}/task")) for host in hosts]

    holder = start_running(first, second)
    running = threads()
    queued = [(one, one.api.start_test(other.address, iterations=3, timeout_s=300)["id"])
              for one, other in [(first, second), (second, first)] * 10]
    for host, test in queued:
        wait_until(lambda: host.api.get(f"/v1/tests/{test}").json["queued_on"], what="the queue")
    wait_until(lambda: all(now <= before for now, before in zip(threads(), running)),
               what="the queued tests to give up their threads")
    _, cancelled = queued.pop(0)
    first.api.cancel_test(cancelled)
    assert first.api.wait_test(cancelled)["state"] == "cancelled"
    first.api.cancel_test(holder)
    assert {host.api.wait_test(test)["verdict"] for host, test in queued} == {"pass"}


def test_a_test_queues_for_the_port_that_stands_in_for_a_blocked_one(sim):
    first, second = sim(ports=2)
    first.nic.ports[0].block()
    holder = start_running(first, second, local={"device": "sim1"}, remote={"device": "sim1"})
    waiting = first.api.start_test(second.address, iterations=3)["id"]
    wait_until(lambda: first.api.get(f"/v1/tests/{waiting}").json["queued_on"], what="the queue")
    first.api.cancel_test(holder)
    test = first.api.wait_test(waiting)
    assert (test["verdict"], test["local"]["device"]) == ("pass", "sim1")
    assert [warning["code"] for warning in test["warnings"]].count("path_passed_over") == 1


def test_a_test_whose_port_turns_idle_too_late_does_not_run(sim, daemon):
    first, second = sim(ports=[PortSpec(link_gbps=2.5)])
    neighbour = daemon(env=first.nic.env())
    traffic = start_running(neighbour, neighbour)
    late = first.api.start_test(second.address, if_in_use="wait", duration_s=30, warmup_s=0,
                                timeout_s=30.1)["id"]
    await_state(first, late, "queued", queued_on="local")
    neighbour.api.cancel_test(traffic)
    test = first.api.wait_test(late)
    assert (test["error"]["code"], test["started_at"]) == ("port_in_use", None)


@sampled("side", SIDES, quick="remote")
def test_port_in_use(sim, daemon, side):
    daemons = sim(ports=[PortSpec(link_gbps=2.5)])
    neighbour = daemon(env=daemons[SIDES.index(side)].nic.env())
    traffic = start_running(neighbour, neighbour)
    explained(run_to_ending(*daemons), "port_in_use", side, "queue", "sim0", "Mbit/s")
    test = run_to_ending(*daemons, if_in_use="wait", iterations=3, timeout_s=2)
    explained(test, "port_in_use", side, "queue")
    assert run_to_ending(*daemons, kind="ping")["verdict"] == "pass"

    waiting = daemons[0].api.start_test(daemons[1].address, if_in_use="wait", iterations=3)["id"]
    await_state(daemons[0], waiting, "queued", queued_on=side)
    neighbour.api.cancel_test(traffic)
    assert shared_ending(*daemons, waiting)["verdict"] == "pass"


def test_a_test_that_runs_beside_other_traffic_says_so(sim, daemon):
    first, second = sim(ports=[PortSpec(link_gbps=2.5)])
    assert not warnings(run_to_ending(first, second, duration_s=0.5))
    neighbour = daemon(env=second.nic.env())
    start_running(neighbour, neighbour)
    test = run_to_ending(first, second, if_in_use="run", rate_limit_bits_per_s=8e6)
    assert (test["verdict"], warnings(test)) == ("pass", {("foreign_traffic", "remote")})


def test_a_port_whose_load_cannot_be_read_is_tested_only_on_demand(sim):
    first, second = sim()
    second.nic.ports[0].break_counter("port_xmit_data")
    first.nic.ports[0].add_to_counter("symbol_error", 65535)
    assert run_to_ending(first, second, iterations=3)["error"]["code"] == "port_in_use"
    test = run_to_ending(first, second, iterations=3, if_in_use="run")
    assert warnings(test) == {("load_unknown", "remote"), ("counter_saturated", "local")}
    assert (test["verdict"], test["local"]["counters"]["symbol_error"]) == ("pass", None)


@pytest.mark.parametrize("side", SIDES)
def test_port_down_and_no_device(sim, side):
    daemons = sim()
    port = daemons[SIDES.index(side)].nic.ports[0]
    port.down()
    explained(run_to_ending(*daemons), "port_down", side, "path", "sim0")
    port.up()
    port.remove()
    explained(run_to_ending(*daemons), "no_device", side, "path")
    port.restore()
    assert_next_test_passes(*daemons)


def test_no_common_network(sim):
    test = run_to_ending(*sim(1), *sim(1, link_layer="roce"))
    explained(test, "no_common_network", "path", "path", "infiniband", "roce")


# What is done to a port, and what the test must then say.
FAULTS = {
    "blocked": (lambda port: port.block(), "rdma_path_blocked", "no RDMA packet"),
    "mtu": (lambda port: port.send.block(2048), "path_mtu", "largest MTU that works is 2048"),
    "down": (lambda port: port.down(), "port_down", "sim0"),
    "removed": (lambda port: port.remove(), "device_lost", "sim0"),
}
TRAFFIC = {
    "write": {},
    "read forward": {"verb": "read", "direction": "forward"},
    "send reverse": {"verb": "send", "direction": "reverse"},
    "ud": {"verb": "send", "transport": "ud"},
    "uc": {"verb": "write_imm", "transport": "uc"},
    "latency": {"kind": "latency", "size_bytes": 4096},
}


@pytest.mark.full
def test_a_path_that_is_broken_from_the_start(sim):
    def case(daemons, limit, code, word, **fields):
        daemons[1].nic.ports[0].block(limit)
        explained(run_to_ending(*daemons, **fields), code, "path", "probe", word)
        assert_freed(*daemons)
        daemons[1].nic.ports[0].unblock()
        assert_next_test_passes(*daemons)

    blocked = (None, "rdma_path_blocked", "no RDMA packet gets")
    side_by_side({
        "blocked": functools.partial(case, sim(), *blocked),
        "ping": functools.partial(case, sim(), *blocked, kind="ping", timeout_s=3),
        "eight ports": functools.partial(case, sim(ports=8), *blocked, remote={"device": "sim0"}),
        "tiny": functools.partial(case, sim(), 100, "rdma_path_blocked", "of 256 bytes"),
        **{f"mtu {mtu}": functools.partial(case, sim(), mtu, "path_mtu", f'"mtu": {mtu}')
           for mtu in (256, 1024, 2048)},
    })


def test_the_mtu_that_is_named_works(sim):
    first, second = sim()
    second.nic.ports[0].block(2048)
    assert_next_test_passes(first, second, mtu=2048)


@pytest.mark.full
def test_a_blocked_rail_is_passed_over_with_a_warning_and_all_blocked_name_the_first(sim):
    first, second = sim(ports=8)
    second.nic.ports[0].block()
    test = run_to_ending(first, second, iterations=3)
    assert (test["verdict"], warnings(test)) == ("pass", {("path_passed_over", "path")})
    for port in second.nic.ports:
        port.block()
    test = run_to_ending(first, second)
    explained(test, "rdma_path_blocked", "path", "probe", "sim0")
    assert test["local"]["device"] == "sim0"
    assert test["local"]["counters"]["local_ack_timeout_err"] > 0
    assert_freed(first, second)


@sampled("fault", FAULTS, quick="mtu")
def test_a_fault_that_starts_in_the_middle(sim, fault):
    strike, code, word = FAULTS[fault]

    def case(daemons, side, fields):
        test_id = start_running(*daemons, **fields)
        strike(daemons[SIDES.index(side)].nic.ports[0])
        test = shared_ending(*daemons, test_id)
        explained(test, code, "path" if "path" in code else side, "run", word)
        assert len(test["results"]) == 1
        assert_freed(*daemons)

    cases = {}
    for name, fields in TRAFFIC.items():
        daemons, side = sim(**SLOW), "remote" if "reverse" in name or name == "ud" else "local"
        daemons[0].nic.ports[0].send.set_delay(0.005)
        cases[name] = functools.partial(case, daemons, side, fields)
    side_by_side(cases)


def test_completion_error_after_an_outage_that_is_over(sim):
    first, second = sim(**SLOW)
    port = second.nic.ports[0]
    test_id = start_running(first, second, direction="forward")
    first.nic.delay_call("ibv_close_device", 0.5)
    port.block()
    wait_until(lambda: not first.nic.objects()["qps"], what="the halt", interval=0.01)
    port.unblock()
    test = shared_ending(first, second, test_id)
    explained(test, "completion_error", "path", "run", "retry", "status 12", "was brief")


def test_stalled_when_small_packets_pass_but_the_traffic_does_not_move(sim):
    first, second = sim(**SLOW)
    test_id = start_running(first, second, direction="forward", size_bytes="256KiB",
                            stall_timeout_s=1.5)
    first.nic.ports[0].send.set_rate(200e3)
    explained(shared_ending(first, second, test_id), "stalled", "path", "run", "no progress")


@pytest.mark.full
def test_a_slow_link_is_no_stall(sim):
    def case(daemons, rate, fields):
        test = daemons[0].api.pass_test(daemons[1].address, **fields)
        assert test["results"][0]["forward"]["bits_per_s"] == pytest.approx(rate, rel=0.2)
        assert not warnings(test)

    side_by_side({
        f"{rate} {fields}": functools.partial(case, sim(bits_per_s=rate), rate, fields)
        for rate, fields in ((1e6, {}), (250e3, {}), (1e6, {"verb": "send", "transport": "ud"}),
                             (1e6, {"verb": "read", "qps": 4}),
                             (1e6, {"size_bytes": "768KiB", "iterations": 1, "warmup_s": 0}))})


@pytest.mark.parametrize("transport", ["rc", "uc", "ud"])
def test_a_lossy_link_completes_and_says_so(sim, transport):
    first, second = sim(**SLOW)
    first.nic.ports[0].send.set_loss(0.05)
    test = run_to_ending(first, second, transport=transport, verb="send", size_bytes=4096,
                         direction="forward", iterations=500)
    flow = test["results"][0]["forward"]
    assert (test["state"], test["verdict"]) == (
        "completed", "pass" if transport == "rc" else "fail")
    if transport == "rc":
        assert (flow["lost"], flow["received"]) == (None, 500)
        assert ("retransmissions", "local") in warnings(test)
    else:
        assert 0 < flow["lost"] == 500 - flow["received"] < 100
        assert ("loss", "path") in warnings(test)


def test_memlock_limit(fabric, sim, daemon):
    (first,) = sim(1)
    unprivileged = "setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock" * (os.getuid() == 0)
    nic = fabric.add_host()
    second = daemon(env=nic.env(), wrapper=f"prlimit --memlock=65536 {unprivileged}".split())
    test = run_to_ending(first, second, size_bytes="1MiB")
    explained(test, "memlock_limit", "remote", "prepare", "LimitMEMLOCK")
    for call in ("ibv_create_cq", "ibv_create_qp"):  # a NIC's queues are locked memory too
        nic.fail_call(call, 2, errno.ENOMEM)
        test = run_to_ending(first, second, size_bytes=64, inline=0)
        explained(test, "memlock_limit", "remote", "prepare", call, "65536")


@pytest.mark.parametrize("device, fields, word", [
    ({"atomics": False}, {"verb": "fetch_add"}, "atomics"),
    ({"max_qp_wr": 256}, {"depth": 512}, "256"), ({"max_inline": 32}, {"inline": 64}, "inline")])
def test_unsupported(sim, device, fields, word):
    test = run_to_ending(*sim(1), *sim(1, **device), **fields)
    explained(test, "unsupported", "remote", "prepare", word)


def test_data_corrupt(sim):
    first, second = sim()
    first.nic.ports[0].corrupt(nth=3, offset=777, size=5000)
    test = run_to_ending(first, second, verb="send", size_bytes=5000, verify=True, **LONG)
    explained(test, "data_corrupt", test["error"]["side"], "run", "777")


def test_timeout(sim):
    daemons = sim(**SLOW)
    test = run_to_ending(*daemons, iterations=10**6, timeout_s=2)
    explained(test, "timeout", "local", "run", "timeout_s")
    assert test["results"][0]["forward"]["bits_per_s"] > 0
    assert_freed(*daemons)


def test_limit_exceeded(sim):
    test = alone(*sim(1), sim(1, config="[limits]\nqps = 2\n")[0].address, qps=3)
    explained(test, "limit_exceeded", "remote", "contact", "qps")


def test_setup_failed(sim):
    first, second = sim()
    second.nic.fail_call("ibv_create_cq", 2, errno.EMFILE)
    explained(run_to_ending(first, second), "setup_failed", "remote", "prepare", "ibv_create_cq",
              "Too many open files")
