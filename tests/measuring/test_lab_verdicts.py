"""The default rules on real verbs, and a real CPU quota."""

import contextlib

import pytest

from harness.endings import warnings

CGROUPS = "/run/cgroups"


def unmet(test):
    return [check for check in test["checks"] if check["verdict"] != "pass"]


@contextlib.contextmanager
def under_cpu_quota(host, quota):
    host.node.run("\n".join([
        f"[ -d {CGROUPS} ] || (mkdir {CGROUPS}; mount -t cgroup2 none {CGROUPS})", f"cd {CGROUPS}",
        "echo +cpu >cgroup.subtree_control", "mkdir quota", f"echo {quota} >quota/cpu.max",
        f"echo {host.pid} >quota/cgroup.procs"]))
    try:
        yield
    finally:
        host.node.run(f"cd {CGROUPS}; echo {host.pid} >cgroup.procs; rmdir quota")


def test_slow_flow_labels_are_named(node1, node2):
    node1.link(0).slow_odd_flow_labels("1mbit")
    test = node1.api.run_test("node2", local={"device": "rxe0"}, direction="forward",
                              flow_label=list(range(2, 10)), size_bytes=16384, depth=2,
                              ack_timeout_exponent=20)
    (check,) = unmet(test)
    assert (test["error"], test["verdict"], check["name"]) == (None, "fail", "min_share_ratio")
    assert "flow labels 3, 5, 7, 9," in check["detail"]


@pytest.mark.full
def test_slow_flow_labels_are_named_even_if_their_queue_pairs_give_up(node1, node2):
    fields = {"local": {"device": "rxe0"}, "direction": "forward", "flow_label": list(range(2, 10))}
    node1.api.pass_test("node2", **fields)
    node1.link(0).slow_odd_flow_labels("2mbit")
    test = node1.api.run_test("node2", **fields)
    # On a slow machine they give up before the others have carried enough to compare.
    (cause,) = unmet(test) or [test["error"]]
    assert cause.get("name", cause.get("code")) in ("min_share_ratio", "flow_label_blocked")
    assert test["verdict"] == "fail" and "flow labels 3, 5, 7, 9," in cause["detail"]


@pytest.mark.alone  # a starved guest spends its whole quota on each round trip
def test_a_limit_missed_under_a_cpu_quota_is_inconclusive(node1, node2):
    fields = {"kind": "latency", "duration_s": 2, "completion": "poll"}
    with under_cpu_quota(node2, "10000 200000"):
        test = node1.api.run_test("node2", **fields, expect={"max_p99_ns": "30ms"})
    (check,) = unmet(test)
    assert (test["verdict"], check["reason"]) == ("inconclusive", "cpu_throttled"), check
    assert "a CPU quota held the daemon back on node2" in check["detail"]
    assert ("cpu_throttled", "remote") in warnings(test)


@pytest.mark.full
def test_a_slow_path_still_fails_under_a_cpu_quota(node1, node2):
    node1.link(0).shape(delay="100ms")
    with under_cpu_quota(node2, "20000 100000"):
        test = node1.api.run_test("node2", kind="latency", iterations=10,
                                  local={"device": "rxe0"}, expect={"max_p99_ns": "30ms"})
    assert test["verdict"] == "fail"


@pytest.mark.full
def test_heavy_loss_fails_a_ping(node1, node2):
    node2.link(0).shape(loss="30%")
    test = node1.api.run_test("node2", kind="ping", local={"device": "rxe0"})
    assert test["verdict"] == "fail", test


@pytest.mark.full
def test_slight_loss_on_rc_names_the_port(lab):
    hosts = lab.daemons(3)
    for host in hosts:
        host.link(0).shape(rate="16mbit", loss="0.5%" if host is hosts[1] else None)
    sweep = hosts[0].api.run_sweep(hosts="node[1-3]", rails=[0])
    (suspect,) = sweep["suspects"]
    assert (suspect["scope"], suspect["endpoints"][0]["host"]) == ("port", "node2")
    assert suspect["evidence"]["counter"]["name"] in suspect["evidence"]["detail"]
