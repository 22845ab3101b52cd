"""Ports that reach no other host, in sweeps and the check, on the simulated NIC."""

import itertools

import pytest

from harness import wait_until
from harness.check import check
from harness.endings import side_by_side
from harness.fleet_config import form_fleet
from harness.sampling import sampled
from harness.simnic import PortSpec
from harness.sweeps import PING, addresses, sweep_of, warnings_of

NETWORKS = itertools.count(100)


def rail(name="rail", gbps=200, **fields):
    return PortSpec(name=name, link_gbps=gbps, **{"network": 0} | fields)


def isolated(name, gbps, **fields):
    return rail(name, gbps, network=next(NETWORKS), **fields)


def ethernet(name, gbps, **fields):
    return isolated(name, gbps, link_layer="roce", **fields)


def hgx():
    return [*(isolated(f"bridge{i}", 200, pci=f"0000:05:00.{i}") for i in range(4)), rail()]


@pytest.fixture
def fleet(sim):
    def start(*hosts, config=""):
        daemons = [sim(1, config="", ports=ports)[0] for ports in hosts]
        form_fleet(daemons, config)
        return daemons

    return start


def test_nvswitch_bridges_are_no_rails(fleet):
    hosts = fleet(hgx(), hgx())
    for host in hosts:
        host.nic.ports[3].down()
        host.nic.ports[0].set_pcie(width=2)
    hosts[0].api.post("/v1/check/accept")

    def sweep():
        result = sweep_of(hosts, test=PING)
        assert (result["verdict"], result["rails"], result["summary"]["links"]) == (
            "pass", ["4"], 1)
        assert warnings_of(result) == ["no_rail"]
        assert "rail 2 (bridge2)" in result["warnings"][0]["detail"]

    def named():
        assert sweep_of(hosts, test=PING | {"timeout_s": 1}, rails=["0"])["verdict"] == "fail"

    def node_check():
        assert ("1 port works, and 1 is a spare, and 3 reach no other host | ports_ok=1;;;0;1"
                in check(hosts[0], "OK"))

    side_by_side({"sweep": sweep, "named": named, "check": node_check})


def test_a_slow_nic_whose_network_passes_no_rdma_is_no_rail(fleet):
    hosts = fleet(*([ethernet("front", 25), rail()] for _ in range(3)))

    def sweep():
        result = sweep_of(hosts, test=PING)
        assert (result["verdict"], result["rails"]) == ("pass", ["1"])

    side_by_side({"sweep": sweep, "check": lambda: check(hosts[0], "OK")})


def test_a_slow_rail_that_works_is_kept_and_its_bad_port_is_named(fleet):
    hosts = fleet([ethernet("storage", 100), rail()],
                  *([rail("storage", 100, network=1, link_layer="roce"), rail()] for _ in range(3)))

    def sweep():
        result = sweep_of(hosts, test=PING | {"timeout_s": 1.5})
        assert (result["verdict"], result["rails"]) == ("fail", ["198.18.0.0/24", "1"])
        assert [(end["host"], end["device"]) for suspect in result["suspects"]
                for end in suspect["endpoints"]] == [(hosts[0].address, "storage")]

    side_by_side({"sweep": sweep, "check": lambda: check(hosts[0], "CRITICAL")})


@pytest.mark.full
def test_a_slow_rail_that_once_worked_stays_a_rail_until_accepted(fleet):
    hosts = fleet(*([rail("storage", 100, network=1, link_layer="roce"), rail()] for _ in range(3)))
    assert sweep_of(hosts, test=PING, pattern="ring")["verdict"] == "pass"
    for host in hosts:
        host.nic.ports[0].block()
        host.restart()

    def sweep():
        result = sweep_of(hosts, test=PING | {"timeout_s": 1}, max_retest_rounds=0)
        return result["verdict"], "no_rail" in warnings_of(result)

    assert sweep() == ("fail", False)
    check(hosts[0], "WARNING", "--timeout", "3")
    for host in hosts:
        host.api.post("/v1/check/accept").expect(200)
    assert sweep() == ("pass", True)


@sampled("case", ["as fast as the others", "named in the config", "slower, on InfiniBand",
                  "slower, but most of the bandwidth"], quick="slower, but most of the bandwidth")
def test_a_rail_with_a_dead_switch_is_still_a_rail(fleet, case):
    def dead():
        if case == "slower, but most of the bandwidth":
            return [ethernet(f"dead{i}", 100) for i in range(3)]
        make = isolated if case == "slower, on InfiniBand" else ethernet
        return [make("dead", 200 if case == "as fast as the others" else 100)]

    config = "[rails]\nstorage = dead\n" if case == "named in the config" else ""
    hosts = fleet(*([*dead(), rail()] for _ in range(3)), config=config)

    def sweep():
        result = sweep_of(hosts, test=PING | {"timeout_s": 1}, max_retest_rounds=0)
        assert result["verdict"] == "fail" and "no_rail" not in warnings_of(result)

    side_by_side({"sweep": sweep, "check": lambda: check(hosts[0], "WARNING", "--timeout", "3")})


def test_a_card_with_three_functions_is_no_bridge_where_its_peers_work(fleet):
    def card(make):
        return [*(make(f"function{i}", 200, pci=f"0000:05:00.{i}") for i in range(3)),
                rail(network=1)]

    hosts = fleet(card(isolated), card(rail), card(rail))
    assert "function0:1 rdma_path_blocked" in check(hosts[0], "CRITICAL")


def test_a_sweep_can_be_cancelled_while_it_scouts(fleet):
    hosts = fleet(hgx(), hgx())
    api = hosts[0].api
    sweep = api.post("/v1/sweeps", {"hosts": addresses(hosts), "test": PING}).expect(202)
    path = f"/v1/sweeps/{sweep['id']}"
    wait_until(lambda: hosts[1].nic.objects()["qps"], what="the scout's pings")
    api.post(f"{path}/cancel").expect(200, 202)
    wait_until(lambda: api.get(path).json["state"] == "cancelled", what="the sweep to end")
    wait_until(lambda: not any(hosts[1].nic.objects().values()), what="the pings to end")
