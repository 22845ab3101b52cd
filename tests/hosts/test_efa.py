"""Pings, UD tests, the check and sweeps on the real EFA provider."""

import pytest

from harness.check import check
from harness.endings import side_by_side
from harness.fleet_config import form_fleet
from harness.sweeps import PING, sweep_of
from harness.vendors import Device


@pytest.fixture
def hosts(vendors):
    return vendors.pair(Device("efa", limits={"completion_channels": False}))


def test_efa_is_shown_as_what_it_is(hosts):
    info = hosts[0].api.host_info()
    (port,) = info["devices"][0]["ports"]
    assert (port["link_layer"], port["lid"], port["netdev"], port["rail"]) == (
        "efa", None, None, "0")
    assert [finding for finding in info["findings"] if finding["device"]] == []


def test_default_tests_run_as_datagrams(hosts):
    first, second = hosts
    for fields in ({"kind": "ping"}, {"kind": "latency", "iterations": 50},
                   {"iterations": 300, "verify": True}, {"duration_s": 0.3}):
        test = first.api.pass_test(second.address, **fields)
        assert (test["request"]["transport"], test["request"]["verb"]) == ("ud", "send")
        flow = test["results"][0]["forward"]
        assert flow["received"] == flow["posted"] > 0
    assert test["results"][0]["size_bytes"] == 4096 and flow["bits_per_s"] > 0
    first.api.pass_test(first.address, kind="ping")
    error = first.api.run_test(second.address, kind="ping", completion="event")["error"]
    assert error["code"] == "unsupported" and "poll" in error["hint"]


def test_sweeps_and_the_check_run_on_it(vendors):
    hosts = [vendors.start(Device("efa"), config="") for _ in range(2)]
    assert sweep_of(hosts, test=PING)["verdict"] == "pass"
    sweep = sweep_of(hosts, test={"duration_s": 0.2}, expect={"min_ratio_to_median": 0})
    assert sweep["summary"]["failed"] == 0 and sweep["summary"]["rails"][0]["median"] > 0
    form_fleet(hosts)
    assert "1 port works" in check(hosts[0], "OK", "--timeout", "20")


def test_a_closed_security_group_is_named(vendors):
    def case(hosts, fields):
        hosts[1].nic.block()
        test = hosts[0].api.run_test(hosts[1].address, **fields)
        assert (test["verdict"], test["error"]["code"]) == ("fail", "rdma_path_blocked"), test
        assert "security group" in test["error"]["hint"]

    cases = {"stalled": {"kind": "ping", "stall_timeout_s": 1},
             "out of time": {"kind": "ping", "timeout_s": 1.5},
             "in the warm-up": {"iterations": 20, "stall_timeout_s": 1},
             "all lost": {"kind": "ping", "iterations": 2}}
    side_by_side({name: lambda hosts=vendors.pair(Device("efa")), fields=fields: case(hosts, fields)
                  for name, fields in cases.items()})
