"""Devices are opened only when they have changed, and one that hangs holds up no other."""

import errno
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import wait_until
from harness.check import check
from harness.endings import cause, run_to_ending
from harness.fleet_config import form_fleet
from harness.simnic import PortSpec
from harness.sweeps import PING, links_of, named, sweep_of
from harness.vendors import Device, Gid, Interface, Port

BRIEF = {"iterations": 2, "size_bytes": 64}


def devices_of(daemon):
    return {device["name"]: device for device in daemon.api.host_info()["devices"]}


def port_of(daemon, name="sim0"):
    return devices_of(daemon)[name]["ports"][0]


def rails_of(daemon):
    return {name: (port["rail"], port["rail_index"])
            for name, device in devices_of(daemon).items() for port in device["ports"]}


def opens(daemon):
    return daemon.nic.calls()["ibv_open_device"]


def device_threads(daemon):
    def name(task):
        try:
            return (task / "comm").read_text()
        except OSError:  # it has ended
            return ""

    return sum(name(task) == "devices\n" for task in Path(f"/proc/{daemon.pid}/task").iterdir())


def hang(port, call="ibv_open_device"):
    port.hang(call)
    port.set_link_gbps(50)  # so that the next reading opens it


@pytest.mark.parametrize("link_layer", ["infiniband", "roce"])
def test_an_unchanged_host_is_read_without_opening_a_device(sim, link_layer):
    first, second = sim(ports=8, link_layer=link_layer)
    assert (opens(first), opens(second)) == (8, 8)
    assert devices_of(first) == devices_of(first)
    assert opens(first) == 8
    first.api.pass_test(second.address, **BRIEF)
    assert (opens(first), opens(second)) == (9, 9)


@pytest.mark.parametrize("link_layer", ["infiniband", "roce"])
def test_each_change_shows_at_once_and_opens_only_its_device(sim, link_layer):
    (host,) = sim(1, ports=2, link_layer=link_layer)
    port = host.nic.ports[0]

    def after(change, *arguments):
        before = opens(host)
        change(*arguments)
        devices = [devices_of(host)[port.name] for _ in range(2)]
        assert devices[0] == devices[1] and opens(host) == before + 1
        return devices[0]["ports"][0]

    assert after(port.down)["state"] == "down"
    assert after(port.up)["state"] == "active"
    assert after(port.set_mtu, 1024)["mtu"] == 1024
    assert after(port.set_link_gbps, 25)["link_bits_per_s"] == 25e9
    assert after(port.rename, "other")["device"] == "other"
    if link_layer == "roce":
        assert after(port.set_ip, "192.0.2.9", 6)["gids"][-1]["ip"] == "192.0.2.9/24"


def test_a_container_that_cannot_see_an_mtu_change_opens_its_devices(sim):
    (host,) = sim(1, container=True)
    host.nic.ports[0].set_mtu(2048)
    assert port_of(host)["mtu"] == 2048


def test_what_the_subnet_manager_changes_shows_at_once(vendors):
    host = vendors.start(Device("mlx5", name="ib"))
    host.nic.change_port("ib", lid=77)
    assert port_of(host, "ib")["lid"] == 77
    host.nic.change_port("ib", pkeys=[0xFFFF, 0x8002])
    assert port_of(host, "ib")["pkeys"] == [0xFFFF, 0x8002]


def test_a_gid_far_down_the_table_is_followed(vendors):
    gids = [Gid("198.18.0.1", interface="eth0"), *[None] * 12, Gid("198.18.1.1")]
    port = Port("ethernet", interfaces=[Interface("eth0", ["198.18.0.1/24"])], gids=gids)
    host = vendors.start(Device("mlx5", [port], name="roce"))
    before = host.nic.device("roce").ports[0].gids[:-1]
    for address in ("::ffff:198.18.2.1", "::ffff:198.18.3.1"):
        host.nic.change_port("roce", gids=[*before, Gid(address, ifindex=0)])
        assert port_of(host, "roce")["gids"][-1]["gid"] == address


def test_a_refusal_is_never_cached_and_one_that_a_test_met_shows(sim):
    first, second = sim()
    for error in (errno.EACCES, errno.EIO):
        first.nic.ports[0].refuse_open(error)
        assert "ibv_open_device failed" in devices_of(first)["sim0"]["error"]
        first.nic.ports[0].refuse_open(0)
        assert devices_of(first)["sim0"]["error"] is None
    first.nic.fail_call("ibv_open_device", error=errno.ENOMEM, times=None)
    assert cause(run_to_ending(first, second, **BRIEF)) == ("setup_failed", "local")
    assert "ibv_open_device failed" in devices_of(first)["sim0"]["error"]


@pytest.mark.parametrize("call", ["ibv_open_device", "ibv_query_port", "ibv_query_gid_table"])
def test_a_device_that_hangs_stalls_no_other_and_comes_back(sim, call):
    first, second = sim(ports=3)
    rails = rails_of(first)
    hang(first.nic.ports[0], call)
    with ThreadPoolExecutor(3) as pool:
        tests = list(pool.map(lambda rail: first.api.pass_test(second.address, rail=rail, **BRIEF),
                              "121"))
    assert [test["local"]["device"] for test in tests] == ["sim1", "sim2", "sim1"]

    wait_until(lambda: device_threads(first) <= 3)
    threads = device_threads(first)
    (finding,) = [finding for finding in first.api.host_info()["findings"]
                  if finding["device"] == "sim0"]
    assert finding["code"] == "device_unusable" and "does not answer" in finding["detail"]
    assert rails_of(first) == {name: rails[name] for name in ("sim1", "sim2")}
    error = second.api.run_test(first.address, remote={"device": "sim0"}, **BRIEF)["error"]
    assert (error["code"], error["side"]) == ("setup_failed", "remote")
    assert "sim0 (it does not answer yet" in error["detail"] and "again" in error["hint"]
    wait_until(lambda: device_threads(first) <= threads, what="no more threads to be held")

    first.nic.ports[0].answer()
    wait_until(lambda: rails_of(first) == rails, what="the device to come back")
    first.api.pass_test(second.address, local={"device": "sim0"}, **BRIEF)
    wait_until(lambda: not device_threads(first) and not any(first.nic.objects().values()))


def test_sweeps_and_the_check_go_on_and_the_daemon_still_stops(sim):
    hosts = sim(3, ports=2, config="")
    form_fleet(hosts)
    hang(hosts[1].nic.ports[0])
    sweep = sweep_of(hosts, test=PING)
    passed = [(link["from"]["device"], link["to"]["device"]) for link in links_of(sweep, "pass")]
    assert sorted(passed) == [("sim0", "sim0")] + [("sim1", "sim1")] * 3
    assert (sweep["verdict"], sweep["suspects"]) == ("inconclusive", [])
    assert any(f"did not answer on {hosts[1].address}" in warning["detail"]
               for warning in sweep["warnings"])
    assert "sim0: it does not answer yet" in check(hosts[1], "UNKNOWN", "--active-ports", "2")
    check(hosts[0], "OK")
    hosts[1].stop()
    hosts[1].start()
    assert list(rails_of(hosts[1]).items()) == [("sim1", ("1", 1))]


def test_a_device_that_stalls_during_a_sweep_is_not_lost(sim):
    hosts = sim(3)
    hosts[1].nic.ports[0].send.set_delay(0.01)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(sweep_of, hosts, test=PING, expect={"min_ratio_to_median": 0})
        wait_until(lambda: "ibv_post_send" in hosts[1].nic.calls(), interval=0.005)
        hang(hosts[1].nic.ports[0])
        sweep = running.result()
    assert (sweep["verdict"], sweep["suspects"]) == ("inconclusive", [])


@pytest.mark.full
def test_a_device_that_stays_stuck_is_blamed(sim):
    hosts = sim(3, ports=2, config="")
    form_fleet(hosts)
    hang(hosts[1].nic.ports[0])
    check(hosts[1], "UNKNOWN")
    wait_until(lambda: "yet" not in devices_of(hosts[1])["sim0"]["error"], timeout=60, interval=1)
    assert "sim0" in check(hosts[1], "CRITICAL")
    assert [suspect[2] for suspect in named(sweep_of(hosts, test=PING))] == ["port_missing"]
    error = hosts[0].api.run_test(hosts[1].address, remote={"device": "sim0"}, **BRIEF)["error"]
    assert (error["code"], error["side"]) == ("no_device", "remote")
    assert "kernel log" in error["hint"]


def test_a_test_that_meets_the_hang_first_ends_and_the_next_avoids_it(sim):
    first, second = sim(ports=2)
    second.nic.ports[0].hang("ibv_open_device")
    test = run_to_ending(first, second, **BRIEF)
    assert cause(test) == ("setup_failed", "remote")
    assert "sim0 does not answer" in test["error"]["detail"]
    assert first.api.pass_test(second.address, **BRIEF)["remote"]["device"] == "sim1"
    second.nic.ports[0].remove()
    second.nic.ports[0].answer()
    wait_until(lambda: not device_threads(second) and not any(second.nic.objects().values()))


def test_a_hung_port_still_decides_the_rails_of_the_others(sim):
    (host,) = sim(1, link_layer="roce", config="[daemon]\nexclude_ports = 10.0.0.0/8\n", ports=[
        PortSpec(ip="10.0.0.1"), PortSpec(ip="192.0.2.1"), PortSpec(ip="192.0.2.2")])
    hang(host.nic.ports[0])
    hang(host.nic.ports[1])
    assert rails_of(host) == {"sim2": ("1", 1)}
    assert [device["excluded_by"] for device in devices_of(host).values()] == ["config", None, None]


def test_slow_devices_and_a_pause_of_the_daemon_are_no_hang(sim):
    (host,) = sim(1, ports=8)
    host.nic.delay_call("ibv_open_device", 0.5)
    for port in host.nic.ports:
        port.set_link_gbps(25)
    assert len(rails_of(host)) == 8

    host.nic.clear_call_faults()
    hang(host.nic.ports[0])
    with ThreadPoolExecutor(1) as pool:
        rails = pool.submit(rails_of, host)
        wait_until(lambda: opens(host) == 17, interval=0.01)
        host.freeze()
        until = time.monotonic() + 2.5
        wait_until(lambda: time.monotonic() > until, what="more than the daemon waits")
        host.nic.ports[0].answer()
        host.thaw()
        assert len(rails.result()) == 8


def test_a_device_that_stalls_only_until_its_reading_ends_is_not_lost(sim):
    (host,) = sim(1)
    host.nic.ports[0].set_link_gbps(50)
    host.nic.delay_call("ibv_open_device", 2.05)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(port_of, host)
        wait_until(lambda: opens(host) == 2, interval=0.005)
        host.nic.clear_call_faults()
        assert reading.result()["state"] == "active"
