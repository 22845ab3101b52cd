"""On a real kernel, what a port reports to a container, and after its device is renamed."""

import pytest

from harness import wait_until
from harness.endings import SIDES, cause, run_to_ending, shared_ending, start_running, warnings

RAIL = {"local": {"device": "rxe0"}, "remote": {"device": "rxe0"}}
BRIEF = {"iterations": 20, "size_bytes": 4096, **RAIL}
# Soft-RoCE sends only from the first network namespace, so the daemon just gets another's sysfs.
CONTAINER = ("unshare --mount sh -c "
             "'unshare --net mount -t sysfs sysfs /sys && exec \"$@\"' container")


@pytest.mark.full
def test_a_container_gets_counters_and_other_users_over_netlink(node1, node2):
    node1.restart(wrapper=CONTAINER)
    node1.link(0).shape(rate="16mbit")
    node2.link(0).shape(rate="16mbit")
    for connect in ("cm", None):
        test = run_to_ending(node1, node2, **BRIEF, connect=connect)
        assert (test["verdict"], test["warnings"]) == ("pass", [])
        assert test["local"]["counters"]["sent_pkts"] >= 20
        assert "carrier_down_count" not in test["local"]["counters"]
        assert [test[side]["common_counters"]["loss"] for side in SIDES] == [0, 0]
        assert not [row for row in node1.node.run("rdma resource show pd").splitlines()
                    if row and "comm [" not in row]

    test_id = start_running(node1, node2, **RAIL)
    other = node1.node.spawn("ibv_rc_pingpong -d rxe0 -g 1")
    stood_down = shared_ending(node1, node2, test_id)
    assert (cause(stood_down), stood_down["error"]["stage"]) == (("port_in_use", "local"), "run")
    refused = run_to_ending(node1, node2, **BRIEF)
    assert (cause(refused), warnings(refused)) == (
        ("port_in_use", "local"), {("load_unknown", "local")})
    assert "also open to process" in refused["error"]["detail"]
    other.kill()
    wait_until(lambda: not node1.resources("pd"), what="the other process to end")
    assert run_to_ending(node1, node2, **BRIEF)["verdict"] == "pass"


@pytest.mark.full
def test_a_test_keeps_its_own_counters_when_two_names_are_swapped(node1, node2):
    swap = "rdma dev set rxe0 name x; rdma dev set rxe1 name rxe0; rdma dev set x name rxe1"
    node1.link(0).shape(rate="16mbit")
    node2.link(0).shape(rate="16mbit")
    test_id = start_running(node1, node2, duration_s=4, **RAIL)
    node1.node.run(swap)
    try:
        test = shared_ending(node1, node2, test_id)
    finally:
        node1.node.run(swap)
    sent, received = test["local"]["counters"]["sent_pkts"], test["remote"]["counters"]["rcvd_pkts"]
    assert test["state"] == "completed" and sent == pytest.approx(received, rel=0.05) and sent > 500
