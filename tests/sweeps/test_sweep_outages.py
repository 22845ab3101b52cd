"""An outage of the management network, a restart or another sweep costs a sweep no link."""

import time

import pytest

from harness import wait_until
from harness.management import management_network
from harness.sampling import sampled
from harness.sweeps import BRIEF, LENIENT, PING, finish, named, start_sweep, wait_for_round

RATE = 20e6


def assert_whole(sweep, links):
    summary = sweep["summary"]
    assert (sweep["verdict"], summary["links"], summary["passed"], summary["hosts_lost"]) == (
        "pass", links, links, 0), sweep["warnings"]
    assert not any(host["error"] for host in sweep["hosts"])


@pytest.mark.parametrize("outage_s", [0.05, pytest.param(30, marks=pytest.mark.full)])
def test_an_outage_costs_no_link(sim, outage_s):
    hosts = sim(4, bits_per_s=RATE)
    with management_network(hosts) as network:
        path = start_sweep(hosts[0], [], hosts=network.addresses, test=BRIEF, expect=LENIENT,
                           repeat=2)
        wait_for_round(hosts[0], path, 2)
        network.cut()
        time.sleep(outage_s)
        network.mend()
        assert_whole(finish(hosts[0], path), 24)
        assert network.refused < 40 * len(hosts)


@sampled("harm", ["stop", "kill"], quick="stop")
def test_a_rolling_restart_costs_a_soak_no_link(sim, daemon, harm):
    hosts = sim(4, bits_per_s=RATE)
    coordinator = daemon()
    path = start_sweep(coordinator, hosts, test=BRIEF, expect=LENIENT, repeat=3)
    for number, host in enumerate(hosts):
        wait_for_round(coordinator, path, 1 + number)
        getattr(host, harm)()
        host.start()
    assert_whole(finish(coordinator, path), 36)


@sampled("pattern", ["all_pairs", "incast"], quick="all_pairs")
def test_sweeps_at_once_take_turns(sim, pattern):
    hosts = sim(4, bits_per_s=RATE)
    paths = [start_sweep(host, hosts, test=BRIEF, expect=LENIENT, seed=seed, pattern=pattern,
                         target=host.address if pattern == "incast" else None)
             for seed, host in enumerate(hosts[:3])]
    for host, path in zip(hosts, paths):
        assert_whole(finish(host, path), 3 if pattern == "incast" else 12)


def test_a_host_that_was_down_at_the_start_joins_when_it_is_back(sim):
    hosts = sim(3, ports=2)
    hosts[2].stop()
    hosts[2].nic.ports[1].down()
    path = start_sweep(hosts[0], hosts, test=PING, repeat=1000000, lost_host_timeout_s=0)
    wait_for_round(hosts[0], path, 1)
    hosts[2].start()
    wait_until(lambda: hosts[0].api.get(f"{path}/links", host=hosts[2].address, verdict="pass",
                                        limit=1).json["links"])
    sweep = hosts[0].api.post(f"{path}/cancel", wait=60).expect(200)
    assert (sweep["hosts"][2]["error"], sweep["summary"]["hosts_lost"]) == (None, 0)
    assert ("port", "both", "port_down", (hosts[2].address, "sim1")) in named(sweep)
    link, = hosts[0].api.get(f"{path}/links", to=hosts[2].address, rail=0, limit=1).json["links"]
    assert link["to"]["device"] == "sim0"


def test_a_rail_that_only_late_hosts_have_is_not_passed_over(sim):
    hosts = sim(2) + sim(2, ports=2)
    for host in hosts[2:]:
        host.stop()
    path = start_sweep(hosts[0], hosts, test=PING, repeat=1000000, lost_host_timeout_s=0)
    wait_for_round(hosts[0], path, 1)
    for host in hosts[2:]:
        host.start()
    wait_until(lambda: all(host["name"] for host in hosts[0].api.get(path).json["hosts"]))
    sweep = hosts[0].api.post(f"{path}/cancel", wait=60).expect(200)
    assert [warning["code"] for warning in sweep["warnings"] if warning["detail"].endswith(
        f": {hosts[2].address}, {hosts[3].address}.")] == ["untested"]
