"""On real verbs, a broken path is named, before the test or in the middle; a poor one completes."""

import pytest

from harness import wait_until
from harness.endings import (assert_freed, assert_next_test_passes, await_state, cause,
                             run_to_ending, shared_ending, start_running, warnings)
from harness.perftest import start_perftest
from harness.sampling import sampled

RAIL = {"local": {"device": "rxe0"}, "remote": {"device": "rxe0"}}
PAYLOAD_SHARE = 4096 / 4154
full = pytest.mark.full

# What is done to node2's link, and what the test must then say.
FAULTS = {
    "drop_roce": ("rdma_path_blocked", "path", "no RDMA packet gets"),
    "drop_large": ("path_mtu", "path", "the largest MTU that works is 2048"),
    "down": ("port_down", "remote", "rxe0"),
}


def assert_named(test, fault):
    code, side, words = FAULTS[fault]
    assert (*cause(test), test["verdict"]) == (code, side, "fail"), test["error"]
    assert words in test["error"]["detail"]


def test_roce_dropped_on_every_rail_while_tcp_works(node1, node2):
    for rail in (0, 1):
        node2.link(rail).drop_roce()
    assert_named(run_to_ending(node1, node2), "drop_roce")
    assert_next_test_passes(node1, node2, transport="tcp")


def test_large_packets_dropped(node1, node2):
    node2.link(0).drop_large()
    assert_named(run_to_ending(node1, node2, **RAIL), "drop_large")
    assert_next_test_passes(node1, node2, mtu=2048, **RAIL)


def test_a_downed_link_is_named_with_its_side(node1, node2):
    node2.link(0).down()
    assert_named(run_to_ending(node1, node2, **RAIL), "down")
    assert cause(run_to_ending(node2, node1, **RAIL)) == ("port_down", "local")


@pytest.mark.parametrize("fields", [
    pytest.param({}, id="write"),
    pytest.param({"verb": "read", "connect": "cm"}, id="cm", marks=full),
    pytest.param({"verb": "send", "transport": "ud"}, id="ud", marks=full),
    pytest.param({"kind": "latency", "size_bytes": 4096}, id="latency", marks=full)])
@sampled("fault", FAULTS, quick="down")
def test_a_fault_that_starts_in_the_middle(node1, node2, fault, fields):
    node1.link(0).shape(rate="8mbit")
    node2.link(0).shape(rate="8mbit")
    test_id = start_running(node1, node2, **RAIL, **fields)
    getattr(node2.link(0), fault)()
    test = shared_ending(node1, node2, test_id)
    assert_named(test, fault)
    assert test["error"]["stage"] == "run"
    assert test["results"][0]["forward"]["messages"] > 0
    assert_freed(node1, node2)


@pytest.mark.parametrize("kbit, fields", [
    (1000, {}), pytest.param(256, {}, marks=full),
    pytest.param(1000, {"verb": "read", "qps": 4}, marks=full),
    pytest.param(1000, {"verb": "send", "transport": "ud"}, marks=full)])
def test_a_slow_link_is_no_stall(node1, node2, kbit, fields):
    for node in (node1, node2):
        node.link(0).shape(rate=f"{kbit}kbit")
    test = node1.api.pass_test("node2", **RAIL, **fields)
    for direction in ("forward", "reverse"):
        assert test["results"][0][direction]["bits_per_s"] == pytest.approx(
            kbit * 1000 * PAYLOAD_SHARE, rel=0.1)
    # The default ACK timeout fits links from 1 Mbit/s.
    codes = {code for code, _ in warnings(test)} - {"daemon_paused"}  # as a starved guest may be
    assert codes <= ({"retransmissions"} if kbit < 1000 else set())


def test_a_lossy_link_completes_with_both_hosts_counters(node1, node2):
    node1.link(0).shape(rate="8mbit", loss="3%")
    test = node1.api.pass_test("node2", direction="forward", iterations=20, **RAIL)
    flow = test["results"][0]["forward"]
    assert (flow["messages"], flow["lost"]) == (20, None)
    assert test["local"]["counters"]["rcvd_seq_err"] > 0
    assert test["remote"]["counters"]["out_of_seq_request"] > 0
    assert warnings(test) >= {("retransmissions", "local"), ("retransmissions", "remote")}


@sampled("transport", ["ud", "uc"], quick="ud")
def test_loss_on_an_unreliable_transport_is_counted(node1, node2, transport):
    node1.link(0).shape(rate="8mbit", loss="10%")
    test = node1.api.run_test("node2", transport=transport, verb="send", size_bytes=2048,
                              iterations=400, **RAIL)
    assert (test["state"], test["verdict"]) == ("completed", "fail")
    forward, reverse = (test["results"][0][direction] for direction in ("forward", "reverse"))
    assert 10 < forward["lost"] == 400 - forward["received"] < 100
    assert reverse["lost"] == 0
    assert ("loss", "path") in warnings(test)


@full
def test_a_port_that_perftest_is_using(node1, node2):
    other = start_perftest(node1.node, node2.node, "ib_write_bw -D 600 -t 16 -u 20")
    sent = "cat /sys/class/net/eth2/statistics/tx_bytes"
    before = int(node1.node.run(sent))
    wait_until(lambda: int(node1.node.run(sent)) > before + 1e6, what="perftest's traffic")

    refused = node1.api.run_test("node2", iterations=3, **RAIL)
    assert (cause(refused)[0], refused["verdict"]) == ("port_in_use", "inconclusive")
    assert_next_test_passes(node1, node2, if_in_use="run", **RAIL)
    waiting = node1.api.start_test("node2", iterations=3, if_in_use="wait", **RAIL)["id"]
    await_state(node1, waiting, "queued", queued_on="local")
    other.kill()
    assert shared_ending(node1, node2, waiting)["verdict"] == "pass"


@full
def test_an_expectation_is_judged_per_direction(node1, node2):
    node1.link(0).shape(rate="8mbit")
    node2.link(0).shape(rate="2mbit")
    test = node1.api.run_test("node2", duration_s=1, **RAIL,
                              expect={"min_bits_per_s": 4e6, "forward": {"max_p99_ns": 1}})
    assert (test["state"], test["verdict"]) == ("completed", "fail")
    given = [check for check in test["checks"] if not check["default"]]
    assert [(check["name"], check["direction"], check["verdict"]) for check in given] == [
        ("min_bits_per_s", "forward", "pass"), ("max_p99_ns", "forward", "inconclusive"),
        ("min_bits_per_s", "reverse", "fail")]
