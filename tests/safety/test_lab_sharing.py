"""On real verbs, a test tells a job's traffic from its own, and notices a flap."""

import pytest

from harness.endings import SIDES, cause, run_to_ending, shared_ending, start_running, warnings
from harness.perftest import start_perftest
from harness.sampling import sampled

RAIL = {"local": {"device": "rxe0"}, "remote": {"device": "rxe0"}}
full = pytest.mark.full


def shape(*nodes, **how):
    for node in nodes:
        node.link(0).shape(rate="16mbit", **how)


@sampled("loss", ["0.5%", "5%", "30%"], quick="5%")
def test_go_back_n_is_nobody_elses_traffic(node1, node2, loss):
    shape(node1, node2, loss=loss)
    for fields in ({}, {"verb": "read", "direction": "forward"}):
        test = run_to_ending(node1, node2, duration_s=2, size_bytes=16384, timeout_s=10, **RAIL,
                             **fields)
        assert cause(test)[0] != "port_in_use", test["error"]
        assert [test[side]["foreign_bits_per_s"] for side in SIDES] == [0, 0]


@full
@pytest.mark.alone
def test_it_stands_down_for_perftest(node1, node2):
    node1.api.pass_test("node2", duration_s=0.2, **RAIL)  # what it carried then is no measure now
    shape(node1, node2)
    test_id = start_running(node1, node2, **RAIL)
    job = start_perftest(node1.node, node2.node, "ib_write_bw -D 600 -t 16 -u 20")
    test = shared_ending(node1, node2, test_id)
    job.kill()
    assert (cause(test)[0], test["verdict"]) == ("port_in_use", "inconclusive")
    assert test["error"]["stage"] == "run"
    assert {code for code, _ in warnings(test)} == {"foreign_traffic"}


@full
def test_what_a_cancelled_test_leaves_in_the_queues_stops_no_other(node1, node2):
    shape(node1, node2)
    for _ in range(3):
        test_id = start_running(node1, node2, **RAIL)
        following = node1.api.start_test("node2", duration_s=0.5, **RAIL)["id"]
        node1.api.cancel_test(test_id)
        assert shared_ending(node1, node2, test_id)["warnings"] == []
        test = shared_ending(node1, node2, following)
        assert (test["verdict"], test["warnings"]) == ("pass", [])


@full
def test_a_brief_flap_fails_the_test(node1, node2):
    shape(node1, node2)
    test_id = start_running(node1, node2, duration_s=15, **RAIL)
    node2.node.run("ip link set eth2 down; ip link set eth2 up")
    test = shared_ending(node1, node2, test_id)
    node2.link(0).up()
    assert (cause(test), test["verdict"]) == (("port_down", "remote"), "fail")
