"""Tests that ask to share their ports, among themselves and beside those that do not."""

import pytest

from harness.prometheus import Metrics
from harness.waiting import wait_until

ENDLESS = dict(duration_s=600, rate_limit_bits_per_s=2e6)


def start(a, b, state, **fields):
    """Returns its id once it runs, or is queued for a port."""
    test_id = a.api.start_test(b.address, **ENDLESS, **fields)["id"]
    await_state(a, test_id, state)
    return test_id


def await_state(a, test_id, state):
    def settled():
        test = a.api.get_test(test_id)
        return test if test["state"] not in ("queued", "connecting") or test["queued_on"] else None

    wait_until(lambda: (test := settled()) and test["state"] == state, what=state)


def test_sharing_tests_run_together_and_starve_no_other(sim):
    a, b = sim()
    first = start(a, b, "running", share_port=True)
    alone = start(a, b, "queued")
    second = start(b, a, "running", share_port=True)
    a.api.cancel_test(first)
    late = [start(a, b, "queued", share_port=True) for _ in range(2)]
    b.api.cancel_test(second)
    await_state(a, alone, "running")
    assert [a.api.get_test(each)["state"] for each in late] == ["queued"] * 2
    a.api.cancel_test(alone)
    for each in late:
        await_state(a, each, "running")


@pytest.mark.full
def test_those_behind_a_waiter_that_gives_up_join_at_once(sim):
    a, b = sim()
    first = start(a, b, "running", share_port=True)
    alone = start(a, b, "queued")
    start(a, b, "running", share_port=True)
    a.api.cancel_test(first)
    late = start(a, b, "queued", share_port=True)
    a.api.cancel_test(alone)
    await_state(a, late, "running")


def test_a_share_is_not_taken_for_the_links_rate(sim):
    a, b = sim(bits_per_s=20e6)
    short = dict(share_port=True, iterations=4, expect={"min_bits_per_s": 50e9})
    other = start(a, b, "running", share_port=True)
    test = a.api.run_test(b.address, **short)
    assert (test["state"], test["verdict"]) == ("completed", "inconclusive")
    assert "foreign_traffic" in [check["reason"] for check in test["checks"]]
    a.api.pass_test(b.address, share_port=True, iterations=4)
    assert Metrics(a.api.get("/metrics")).labels("rdmabench_peer_passed") == []
    a.api.cancel_test(other)
    assert a.api.run_test(b.address, **short)["verdict"] == "fail"
    assert a.api.run_test(a.address, **short)["verdict"] == "fail"
