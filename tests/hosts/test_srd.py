"""SRD on the simulated NIC, which delivers and completes it out of order."""

import pytest

from harness.acceptances import acceptance_of, assert_passes, only_port
from harness.check import check
from harness.fleet_config import form_fleet
from harness.simnic import PortSpec
from harness.sweeps import named, sweep_of

VERBS = ["write", "write_imm", "send", "send_imm", "read"]


def method(test):
    return test["request"]["transport"], test["request"]["verb"], test["results"][0]["size_bytes"]


def test_every_verb_is_verified_though_messages_overtake_each_other(sim):
    first, second = sim(link_layer="efa")
    for verb in VERBS:
        # Shallow queues, so that the slots are used many times over.
        test = first.api.pass_test(second.address, verb=verb, verify=True, iterations=100, qps=2,
                                   depth=8, size_bytes=[16, 1000], warmup_s=0)
        assert method(test) == ("srd", verb, 16)
        for flow in (run[way] for run in test["results"] for way in ("forward", "reverse")):
            assert flow["completed"] == flow["messages"] == 200
            assert flow["received"] == (None if verb == "read" else 200)


def test_a_round_trip_of_writes_does_not_trust_their_last_byte(sim):
    first, second = sim(link_layer="efa", bits_per_s=40e6)
    test = first.api.pass_test(second.address, kind="latency", verb="write", verify=True,
                               iterations=3, size_bytes=65536, warmup_s=0)
    assert method(test) == ("srd", "write", 65536)
    assert test["results"][0]["forward"]["latency"]["min_ns"] > 0.8 * 65536 * 8 / 40e6 * 1e9


@pytest.mark.full
@pytest.mark.parametrize("verb", VERBS)
def test_one_wrong_byte_is_found(sim, verb):
    first, second = sim(link_layer="efa")
    first.nic.ports[0].corrupt(nth=40, offset=700)
    error = first.api.run_test(second.address, verb=verb, verify=True, iterations=200, warmup_s=0,
                               direction="forward", size_bytes=1000)["error"]
    assert error["code"] == "data_corrupt"
    assert "message 39 " in error["detail"] and "offset 700" in error["detail"]


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("verb", ["write", "send", "read"])
def test_each_direction_gets_its_own_rate(sim, verb):
    first, second = sim(link_layer="efa")
    second.nic.ports[0].send.set_rate(100e6)
    (run,) = first.api.pass_test(second.address, verb=verb, duration_s=1)["results"]
    assert run["forward"]["bits_per_s"] == pytest.approx(200e6, rel=0.05)
    assert run["reverse"]["bits_per_s"] == pytest.approx(100e6, rel=0.05)


@pytest.mark.full
@pytest.mark.parametrize("verbs, verb, size", [
    ("read write", "write", 65536), ("read", "read", 65536), ("", "send", 8928)])
def test_a_stream_takes_the_best_verb_that_both_ends_have(sim, verbs, verb, size):
    (first,), (second,) = sim(1, link_layer="efa"), sim(1, link_layer="efa", srd_verbs=verbs)
    assert method(first.api.pass_test(second.address, iterations=20)) == ("srd", verb, size)
    test = first.api.pass_test(second.address, kind="latency", duration_s=0.2, load=True)
    assert (test["request"]["load"]["transport"], test["request"]["load"]["verb"]) == ("srd", verb)
    if verb != "write":
        error = first.api.run_test(second.address, verb="write")["error"]
        assert (error["code"], error["side"]) == ("unsupported", "remote")
        assert "sim0 has no write on SRD" in error["detail"]


def test_what_srd_cannot_do_is_refused_by_name(sim):
    first, second = sim(link_layer="efa")
    for fields, words in [({"transport": "rc"}, "only the transports srd and ud"),
                          ({"verb": "fetch_add"}, "atomics"),
                          ({"verb": "send", "size_bytes": 8929}, "more than the 8928"),
                          ({"verb": "read", "posting": "post_send"}, "takes only sends"),
                          ({"signal_every": 2}, "signal_every")]:
        error = first.api.run_test(second.address, **fields)["error"]
        assert error["code"] == "unsupported" and words in error["detail"], fields
    (other,) = sim(1)
    error = other.api.run_test(other.address, transport="srd")["error"]
    assert error["code"] == "unsupported" and "only EFA has the transport srd" in error["detail"]


def test_a_host_without_libefa_says_so_and_still_has_ud(fabric, daemon, tmp_path):
    nic = fabric.add_host([PortSpec(link_layer="efa")] * 2)
    (tmp_path / "libefa.so.1").touch()
    host = daemon(env=nic.env() | {"LD_LIBRARY_PATH": str(tmp_path)})
    error = host.api.run_test(host.address, kind="ping")["error"]
    assert error["code"] == "unsupported" and "libefa.so.1" in error["detail"]
    assert "transport to ud" in error["hint"]
    host.api.pass_test(host.address, kind="ping", transport="ud")


@pytest.mark.full
def test_loss_is_measured_on_request_and_else_shows_as_retransmissions(sim):
    first, second = sim(link_layer="efa")
    first.nic.ports[0].send.set_loss(0.05)
    test = first.api.pass_test(second.address, iterations=50)
    assert "retransmissions" in [warning["code"] for warning in test["warnings"]]
    test = first.api.run_test(second.address, iterations=500, expect={"max_loss_ratio": 0.01})
    assert (test["verdict"], *method(test)) == ("fail", "ud", "send", 4096)


@pytest.mark.full
@pytest.mark.parametrize("fields", [{"kind": "ping"}, {"duration_s": 0.3}, {"verb": "read"}])
def test_an_unresponsive_remote_is_a_blocked_path(sim, fields):
    first, second = sim(link_layer="efa")
    second.nic.ports[0].block()
    test = first.api.run_test(second.address, **fields)
    assert (test["verdict"], test["error"]["code"]) == ("fail", "rdma_path_blocked")
    assert "security group" in test["error"]["hint"]


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("verbs", ["read write", "read"])
def test_a_sweep_names_a_slow_port_and_passes_capped_instances(sim, verbs):
    hosts = sim(4, link_layer="efa", ports=[PortSpec(link_gbps=100)], bits_per_s=100e6,
                srd_verbs=verbs)
    fields = {"pattern": "ring", "test": {"duration_s": 0.4}}
    assert sweep_of(hosts, **fields)["verdict"] == "pass"
    hosts[2].nic.ports[0].send.set_rate(30e6)
    sweep = sweep_of(hosts, **fields)
    assert [(scope, way, *ends) for scope, way, _, *ends in named(sweep)] == [
        ("port", "send", (hosts[2].address, "sim0"))]


@pytest.mark.full
@pytest.mark.alone
def test_an_acceptance_passes_and_then_finds_a_lossy_port(sim):
    hosts = sim(4, link_layer="efa", bits_per_s=100e6)
    assert_passes(acceptance_of(hosts))
    hosts[2].nic.ports[0].set_loss(0.02)
    only_port(acceptance_of(hosts), hosts[2])


@pytest.mark.full
def test_the_check_fails_on_a_port_that_reaches_nobody(sim):
    hosts = sim(3, link_layer="efa", config="")
    form_fleet(hosts)
    assert "1 port works" in check(hosts[0], "OK", "--timeout", "20")
    hosts[0].nic.ports[0].block()
    assert "sim0" in check(hosts[0], "CRITICAL", "--timeout", "20")
