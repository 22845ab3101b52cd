"""SRD, UD, the check and sweeps on the real EFA provider."""

from itertools import product

import pytest

from harness.check import check
from harness.endings import side_by_side
from harness.fleet_config import form_fleet
from harness.sweeps import PING, sweep_of
from harness.vendors import Device
from harness.vendors_drivers import RDMA_CORE

WRITES = RDMA_CORE >= 46


@pytest.fixture
def hosts(vendors):
    return vendors.pair(Device("efa", limits={"completion_channels": False}))


def test_efa_is_shown_as_what_it_is(hosts):
    info = hosts[0].api.host_info()
    (port,) = info["devices"][0]["ports"]
    assert (port["link_layer"], port["lid"], port["netdev"], port["rail"]) == (
        "efa", None, None, "0")
    assert [finding for finding in info["findings"] if finding["device"]] == []


def test_default_tests_run_on_srd(hosts):
    first, second = hosts
    stream = "write" if WRITES else "read"
    for fields in ({"kind": "ping"}, {"kind": "latency", "iterations": 50},
                   {"iterations": 100, "verify": True}, {"duration_s": 0.3}):
        verb = "send" if "kind" in fields else stream
        test = first.api.pass_test(second.address, **fields)
        assert (test["request"]["transport"], test["request"]["verb"]) == ("srd", verb)
        flow = test["results"][0]["forward"]
        assert flow["completed"] == flow["posted"] > 0
    assert test["results"][0]["size_bytes"] == 65536 and flow["bits_per_s"] > 0
    assert {record["type"] for record in first.nic.records("create_qp")} == {"srd"}
    test = first.api.pass_test(second.address, transport="ud", iterations=300, verify=True)
    assert (test["results"][0]["size_bytes"], test["results"][0]["forward"]["received"]) == (
        4096, 300)
    first.api.pass_test(first.address, kind="ping")
    error = first.api.run_test(second.address, kind="ping", completion="event")["error"]
    assert error["code"] == "unsupported" and "poll" in error["hint"]


@pytest.mark.full
@pytest.mark.parametrize("verb", ["send", "send_imm", "read", *["write", "write_imm"] * WRITES])
def test_the_provider_accepts_every_request_on_srd(hosts, verb):
    first, second = hosts
    postings = ["wr", "post_send"] if "send" in verb else ["wr"]
    for kind, verify, posting in product(["bandwidth", "latency"], [True, False], postings):
        test = first.api.pass_test(second.address, transport="srd", verb=verb, kind=kind, qps=2,
                                   verify=verify, posting=posting, size_bytes=[8, 4096],
                                   iterations=40, warmup_s=0)
        assert [run["forward"]["completed"] for run in test["results"]] == [80, 80]
    assert {record["errno"] for host in hosts for record in host.nic.records("modify_qp")} == {0}


@pytest.mark.full
def test_an_instance_without_rdma_streams_sends(vendors):
    first, second = vendors.pair(Device("efa", limits={"rdma_read": False, "rdma_write": False}))
    test = first.api.pass_test(second.address, iterations=2000)
    assert (test["request"]["verb"], test["results"][0]["size_bytes"]) == ("send", 4096)
    assert "no read on SRD" in first.api.run_test(second.address, verb="read")["error"]["detail"]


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
             "on ud": {"kind": "ping", "transport": "ud", "stall_timeout_s": 1},
             "all lost": {"kind": "ping", "transport": "ud", "iterations": 2}}
    side_by_side({name: lambda hosts=vendors.pair(Device("efa")), fields=fields: case(hosts, fields)
                  for name, fields in cases.items()})
