"""A short test waits for nothing that it need not, and misses nothing by that."""

import itertools

import pytest

from harness import wait_until
from harness.endings import cause, run_to_ending
from harness.job import start_job
from harness.simnic import PortSpec

SHORT = {"size_bytes": 64, "iterations": 5, "direction": "forward"}


def with_netlink(sim):
    return sim(ports=[PortSpec(netdev="sim-eth0")], link_layer="roce")


def test_a_port_that_was_idle_for_the_last_test_is_left_to_a_job(sim, daemon):
    first, second = sim()
    for _ in range(2):
        first.api.pass_test(second.address, **SHORT)
    port = second.nic.ports[0]
    before = port.counter("port_rcv_data")
    start_job(daemon(env=first.nic.env()), daemon(env=second.nic.env()))
    wait_until(lambda: port.counter("port_rcv_data") > before + 1e6, what="4 MB to pass")
    test = run_to_ending(first, second, **SHORT)
    assert (cause(test)[0], test["error"]["stage"]) == ("port_in_use", "queue")


def test_counters_cover_all_of_the_shortest_test(sim):
    for first, second in (sim(), with_netlink(sim)):
        for _ in range(3):
            test = first.api.pass_test(second.address, kind="ping", transport="rc", iterations=20)
            assert test["local"]["counters"]["port_xmit_packets"] >= 20
            assert test["remote"]["counters"]["port_rcv_packets"] >= 20


def test_a_loss_that_the_cache_of_sysfs_hides_is_counted(sim, monkeypatch):
    first, second = with_netlink(sim)
    readings = itertools.count(0, 7)
    monkeypatch.setattr(first.nic, "driver_counters",
                        lambda _: {"packet_seq_err": next(readings)})
    test = run_to_ending(first, second, **SHORT, if_in_use="run")
    assert test["local"]["counters"]["packet_seq_err"] == 7


@pytest.mark.parametrize("verb", ["write", "read", "send"])
def test_a_default_warm_up_is_in_no_figure(sim, verb):
    first, second = sim(bits_per_s=None)
    test = first.api.pass_test(second.address, verb=verb, size_bytes=[8, 64], iterations=5, qps=2,
                               mtu=256)
    for flow in (result[way] for result in test["results"] for way in ("forward", "reverse")):
        assert flow["posted"] == flow["completed"] == flow["messages"] == 10


def test_a_failed_warm_up_gives_no_figure(sim):
    first, second = sim(bits_per_s=None)
    fields = SHORT | {"mtu": 256, "batch": 1}
    first.api.pass_test(second.address, **fields, warmup_s=0)
    without_warm_up = first.nic.calls()["ibv_post_send"]
    first.nic.fail_call("ibv_post_send", nth=without_warm_up + 10)
    test = run_to_ending(first, second, **fields)
    assert (test["error"]["stage"], test["results"]) == ("run", [])
    first.api.pass_test(second.address, **fields)
