"""rdmabench check, on the simulated NIC."""

import errno
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from harness.check import check, check_at_once, run
from harness.contract import validate
from harness.fleet_config import FLEET, READ_TOKEN, form_fleet
from harness.simnic import PortSpec


@pytest.fixture
def fleet(sim):
    def start(count=4, ports=1, **options):
        daemons = sim(count, config="", ports=ports, **options)
        form_fleet(daemons)
        return daemons

    return start


def test_eight_good_ports_pass_with_the_read_only_token_and_leave_no_history(fleet):
    host, *peers = fleet(ports=8)
    line = check(host, "OK", "--timeout", "20", token=READ_TOKEN)
    assert "8 ports work | ports_ok=8;;;0;8" in line and line.count("_latency=") == 8
    report = host.api.get("/v1/check", timeout_s=20).expect(200)
    for port in report["ports"]:
        assert {(entry["peer"], entry["outcome"]) for entry in port["peers"]} == {
            (peer.address, "passed") for peer in peers}
    assert host.api.get("/v1/tests").expect(200)["tests"] == []


@pytest.mark.alone
def test_a_blocked_port_of_eight_is_critical_in_time_though_a_peer_is_frozen(fleet):
    host, frozen, *peers = fleet(ports=8)
    host.nic.ports[5].block()
    frozen.freeze()
    line = check(host, "CRITICAL", "--nhc", within_s=4)
    assert line.startswith("RDMA CRITICAL - sim5:1 rdma_path_blocked with ")
    assert all(peer.address in line for peer in peers) and "ports_ok=7;" in line


def test_local_faults_are_critical_without_any_peer(fleet):
    [host] = fleet(1, ports=2)
    assert "names no peer" in check(host, "UNKNOWN")
    host.nic.ports[1].down()
    assert "sim1:1 port_down" in check(host, "CRITICAL")
    assert "sim1:1 port_down" in check(host, "CRITICAL", "--active-ports", "2")
    assert "sim1:1 port_down" in check(host, "WARNING", "--active-ports", "1")
    host.nic.ports[1].remove()
    assert "1 of 2 expected ports" in check(host, "CRITICAL", "--active-ports", "2")
    host.nic.ports[0].refuse_open(errno.EIO)
    assert "device_unusable" in check(host, "CRITICAL")
    host.nic.ports[0].remove()
    assert "no_device" in check(host, "CRITICAL")


@pytest.mark.alone
def test_dead_peers_never_drain_this_host(fleet):
    host, a, b, c = fleet()
    a.kill()
    b.freeze()
    line = check(host, "OK", within_s=4)
    assert f"{a.address} (peer_unreachable)" in line and b.address in line
    c.freeze()
    assert "peer_unreachable" in check(host, "UNKNOWN", "--timeout", "2s", within_s=2)
    check(host, "UNKNOWN", "--timeout", "1", "--nhc")


def test_stand_ins_replace_dead_peers(fleet):
    host, *peers = fleet(6)
    [port] = host.api.get("/v1/check", peers=2).expect(200)["ports"]
    first_choices = [entry["peer"] for entry in port["peers"]]
    assert len(first_choices) == 2
    for peer in peers:
        if peer.address in first_choices:
            peer.kill()
    check(host, "OK", "--peers", "2")
    host.nic.ports[0].block()
    check(host, "CRITICAL", "--peers", "2")


def test_broken_peers_never_drain_this_host(fleet):
    host, a, b, c = fleet()
    a.nic.ports[0].block()
    b.nic.ports[0].block()
    assert f"{a.address} (rdma_path_blocked)" in check(host, "OK")
    c.nic.ports[0].block()
    assert "but not with two healthy peers" in check(host, "WARNING")
    for peer in (a, b, c):
        peer.nic.ports[0].down()
    assert "not tested: port_down with" in check(host, "UNKNOWN")


def test_peers_that_lack_a_rail_never_drain_this_host(fabric, daemon):
    nics = [fabric.add_host([PortSpec(name=f"sim{rail}", network=rail) for rail in range(rails)])
            for rails in (2, 1, 1, 1)]
    hosts = [daemon(config="", env=nic.env()) for nic in nics]
    form_fleet(hosts)
    assert "sim1:1 not tested" in check(hosts[0], "UNKNOWN")


def test_one_bad_path_warns_and_two_are_critical(fleet, fabric):
    host, a, b, _ = fleet()
    fabric.path(host.nic.ports[0], a.nic.ports[0]).block()
    assert f"rdma_path_blocked with {a.address}, but" in check(host, "WARNING", "--nhc")
    fabric.path(host.nic.ports[0], b.nic.ports[0]).block()
    check(host, "CRITICAL")


def test_other_names_for_this_host_or_for_one_peer_prove_nothing(fleet):
    host, peer = fleet(2)
    form_fleet([host], hosts=f"alias.localhost:{host.port}")
    check(host, "UNKNOWN")
    form_fleet([host], hosts=f"{peer.address} alias.localhost:{peer.port}")
    check(host, "OK")
    host.nic.ports[0].block()
    check(host, "WARNING")


def test_a_narrowed_pcie_link_warns(fleet):
    host, _ = fleet(2)
    host.nic.ports[0].set_pcie(width=4)
    assert "pcie_narrowed" in check(host, "WARNING")


@pytest.mark.alone
def test_bandwidth_is_measured_on_eight_ports_and_a_slow_one_is_critical(fleet):
    host, *_ = fleet(ports=8, bits_per_s=40e6)
    line = check(host, "OK", "--bandwidth", "--timeout", "8", within_s=8)
    rates = [float(rate) for rate in re.findall(r"_bits_per_s=(\d+)", line)]
    assert len(rates) == 8 and all(0 < rate < 60e6 for rate in rates)
    host.nic.ports[2].send.set_rate(8e6)
    line = check(host, "CRITICAL", "--min-bits-per-s", "16M", "--timeout", "8")
    assert "sim2:1 expectation_missed at " in line and "ports_ok=7;" in line
    assert "read-only" in check(host, "UNKNOWN", "--bandwidth", token=READ_TOKEN)


def statuses(lines):
    return [line.split()[1] for line in lines]


FULL = pytest.mark.full


@pytest.mark.parametrize("runs", [1, pytest.param(12, marks=FULL)])
@pytest.mark.alone
def test_a_port_that_loses_30_percent_is_critical_and_its_neighbours_are_not(fleet, runs):
    hosts = fleet(ports=2)
    hosts[0].nic.ports[1].send.set_loss(0.3)
    for _ in range(runs):
        lines = check_at_once(hosts)
        assert re.match(r"RDMA CRITICAL - sim1:1 \w+ by packet loss with", lines[0]), lines
        assert "CRITICAL" not in statuses(lines[1:]), lines


@pytest.mark.parametrize("retransmits", [True, pytest.param(False, marks=FULL)])
def test_pings_that_overrun_count_against_a_port_only_when_it_retransmits(fleet, retransmits):
    hosts = fleet(3, bits_per_s=None)  # with a rate, a delayed packet holds up the peer's others
    port = hosts[0].nic.ports[0]
    port.send.set_delay(0.05)
    with ThreadPoolExecutor(1) as pool:
        checks = pool.submit(check_at_once, hosts)

        def ended():
            port.add_to_counter("local_ack_timeout_err", retransmits)
            return checks.done()

        wait_until(ended)
    own, *others = checks.result()
    assert own.startswith("RDMA CRITICAL - sim0:1 timeout by packet loss with " if retransmits
                          else "RDMA UNKNOWN - sim0:1 not tested: timeout with ")
    assert "CRITICAL" not in statuses(others), others


@pytest.mark.parametrize("count, slow", [
    (5, 0), *(pytest.param(*case, marks=FULL) for case in ((3, 0), (4, 1), (5, 4), (8, 3)))])
@pytest.mark.alone
def test_all_hosts_at_once_find_a_port_at_a_quarter_of_its_rate(fleet, count, slow):
    hosts = fleet(count, ports=2, bits_per_s=40e6)
    hosts[slow].nic.ports[1].set_rate(10e6)
    lines = check_at_once(hosts, "--min-bits-per-s", "20M", "--timeout", "8")  # for a busy machine
    assert statuses(lines) == ["CRITICAL" if i == slow else "OK" for i in range(count)], lines


def test_bandwidth_is_held_to_half_of_the_link_rate_by_default(fleet):
    host, _ = fleet(2, ports=[PortSpec(link_gbps=2.5)], bits_per_s=100e6)
    assert "sim0:1 expectation_missed at " in check(host, "WARNING", "--bandwidth")
    check(host, "OK", "--bandwidth", "--min-link-ratio", "0")


@FULL
@pytest.mark.alone
def test_30_percent_loss_and_a_lost_device_on_soft_roce(lab):
    daemons = lab.daemons(3)
    for each in daemons:
        each.restart(config=f"{FLEET}hosts = node[1-3]\n")
    lossy, neighbour, _ = daemons
    assert lossy.api.get("/v1/check", timeout_s=20).expect(200)["status"] == "ok"
    lossy.link(1).shape(loss="30%")
    for _ in range(3):
        report = lossy.api.get("/v1/check", timeout_s=8).expect(200)
        assert [port["status"] for port in report["ports"]] == ["ok", "critical"], report
    assert neighbour.api.get("/v1/check", timeout_s=8).expect(200)["status"] != "critical"
    lossy.link(1).clear()
    lossy.link(1).remove_device()
    assert "port_lost: the port that was rxe1:1" in lossy.api.get("/v1/check").json["summary"]
    lossy.link(1).add_device("rxe7")
    assert lossy.api.get("/v1/check").expect(200)["lost_ports"] == []


@pytest.mark.alone
def test_slow_or_busy_peers_never_drain_this_host(fleet):
    host, a, b = fleet(3, bits_per_s=40e6)
    for peer in (a, b):
        peer.nic.ports[0].set_rate(8e6)
    check(host, "WARNING", "--min-bits-per-s", "16M", "--timeout", "6")
    test = a.api.start_test(b.address, duration_s=60)
    wait_until(lambda: a.api.get_test(test["id"])["state"] == "running")
    assert "not measured: queue_timeout" in check(host, "UNKNOWN", "--bandwidth", within_s=4)
    check(host, "OK")


@pytest.mark.alone
def test_what_keeps_the_check_from_running_is_unknown(fleet):
    host, _ = fleet(2)
    assert "token" in check(host, "UNKNOWN", token="wrong")
    assert "peers: " in check(host, "UNKNOWN", "--peers", "1")
    assert "--timeout" in check(host, "UNKNOWN", "--timeout", "soon")
    check(host, "UNKNOWN", "--bandwith")
    check(host, "UNKNOWN", "--bandwith", "--nhc")
    validate(json.loads(run(host, "--json").stdout), "check.schema.json")
    host.freeze()
    assert "no answer" in check(host, "UNKNOWN", within_s=4)
    host.kill()
    check(host, "UNKNOWN", "--nhc")
    validate(json.loads(run(host, "--json").stdout), "check.schema.json")


def test_a_caller_that_leaves_ends_the_check(fleet):
    host, peer = fleet(2)
    peer.freeze()
    host.api.timeout = 0.5
    with pytest.raises(TimeoutError):
        host.api.get("/v1/check", timeout_s=600)
    host.api.timeout = 60
    peer.thaw()
    wait_until(lambda: "\nrdmabench_live_tests 0\n" in host.api.get("/metrics").text)
    check(host, "OK")
