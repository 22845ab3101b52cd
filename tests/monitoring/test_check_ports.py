"""What the node check remembers of a host's ports: lost NICs and spares, on the simulated NIC."""

import json
import shutil

import pytest

from harness import wait_until
from harness.check import check
from harness.fleet_config import FLEET, READ_TOKEN, form_fleet, reconfigure
from harness.simnic import PortSpec


@pytest.fixture
def fleet(fabric, daemon):
    def start(*down, ports=3):
        """A host for each list of the ports that are down before its daemon first starts."""
        daemons = []
        for numbers in down:
            nic = fabric.add_host(ports, bits_per_s=200e6)
            for number in numbers:
                nic.ports[number].down()
            daemons.append(daemon(config="", env=nic.env()))
            daemons[-1].nic = nic
        form_fleet(daemons)
        return daemons

    return start


def reboot(host, *cards):
    """A crash, after which the host has these cards: each a name, a PCI bus and the port whose
    GUID it has, or None for a new card."""
    host.kill()
    host.nic = host.nic.fabric.add_host(
        [PortSpec(name=name, pci=f"0000:{bus}:00.0") for name, bus, _ in cards])
    for port, (_, _, old) in zip(host.nic.ports, cards):
        if old:
            port._shared.guid = old._shared.guid
    host.env = host.nic.env()
    host.start()


def test_a_lost_nic_is_critical_until_it_is_back_or_accepted(fleet):
    host, _ = fleet([], [])
    host.nic.ports[2].remove()  # before the first check
    line = check(host, "CRITICAL")
    assert "port_lost: the port that was sim2:1 at 0000:30:00.0 is gone | ports_ok=2;;;0;3" in line
    host.nic.ports[2].restore()
    check(host, "OK")

    host.nic.ports[2].remove()
    assert "read-only" in check(host, "UNKNOWN", "--accept", token=READ_TOKEN)
    check(host, "CRITICAL", "--active-ports", "2")
    assert "2 ports work | ports_ok=2;;;0;2" in check(host, "OK", "--accept")
    host.kill()
    host.start()
    check(host, "OK")
    host.nic.ports[2].restore()
    check(host, "OK")
    host.nic.ports[2].remove()
    check(host, "CRITICAL")
    assert host.api.post("/v1/check/accept").expect(200) == {"ports": 2}


def test_the_right_nic_is_missed_after_a_reboot_that_shifts_names_and_buses(fleet):
    host, _ = fleet([], [])
    first, second, third = host.nic.ports
    reboot(host, ("sim0", "10", first), ("sim1", "20", third))
    for _ in range(2):
        report = host.api.get("/v1/check").expect(200)
        assert report["status"] == "critical"
        assert report["lost_ports"] == [{"device": "sim1", "port": 1, "pci": "0000:20:00.0",
                                         "guid": f"0x{second._shared.guid:016x}"}]
        host.restart()
    reboot(host, ("sim0", "10", first), ("sim1", "20", None), ("sim2", "30", third))
    check(host, "OK")


def test_the_record_outlasts_a_boot_without_drivers_and_a_new_host_name(fleet):
    host, peer = fleet([], [])
    host.stop()
    for port in host.nic.ports:
        port.remove()
    host.config_file.write_text(f"host_name = renamed\n{FLEET}hosts = {peer.address}\n")
    host.start()
    assert "no_device" in check(host, "CRITICAL")
    for port in host.nic.ports[:2]:
        port.restore()
    assert "that was sim2:1" in check(host, "CRITICAL")


def test_a_cloned_image_inherits_no_nics_even_under_the_same_name(fleet):
    host, _ = fleet([], [])
    reboot(host, ("sim0", "10", None))
    assert "1 port works" in check(host, "OK")


def test_excluded_ports_and_virtual_functions_may_vanish(fleet):
    host, peer = fleet([], [])
    _, function, excluded = host.nic.ports
    (function.sysfs / "device/physfn").mkdir()
    check(host, "OK")
    function.remove()
    check(host, "OK")
    excluded.remove()
    check(host, "CRITICAL")
    reconfigure(host, f"exclude_ports = {excluded.pci}\n{FLEET}hosts = {peer.address}\n")
    check(host, "OK")


def test_a_host_without_a_state_directory_remembers_while_it_runs(fleet):
    host, _ = fleet([], [])
    host.stop()
    del host._command[1:3]
    host.start()
    assert "no --state-dir" in host.log()
    host.nic.ports[2].remove()
    assert "port_lost" in check(host, "CRITICAL")
    check(host, "OK", "--accept")


def test_a_record_that_cannot_be_read_or_written_is_a_warning_and_is_not_replaced(fleet):
    host, _ = fleet([], [])
    record = host.state_dir / "ports.json"
    whole = record.read_text()
    for damaged in (whole[:len(whole) // 2], "", json.dumps({**json.loads(whole), "format": 2})):
        host.kill()
        record.write_text(damaged)
        host.start()
        assert "ports.json cannot be read" in check(host, "WARNING")
        assert record.read_text() == damaged
    check(host, "OK", "--accept")
    wait_until(lambda: all(port["reached"] for port in json.loads(record.read_text())["ports"]),
               what="the record to note the check's pings")

    host.nic.ports[2].remove()
    record.with_suffix(".json.new").mkdir()
    assert "Nothing was accepted" in check(host, "UNKNOWN", "--accept")
    check(host, "CRITICAL")
    shutil.rmtree(record.with_suffix(".json.new"))
    record.with_suffix(".json.new").write_text("{")  # as a crash while writing leaves it
    host.restart()
    check(host, "CRITICAL")
    check(host, "OK", "--accept")


def test_a_port_that_nobody_has_had_up_is_a_spare(fleet):
    host, a, b, c = fleet([2], [2], [2], [2])
    assert "2 ports work, and 1 is a spare | ports_ok=2;;;0;2" in check(host, "OK")
    check(host, "OK", "--active-ports", "2")
    a.nic.ports[2].up()
    assert "sim2:1 port_down: its state is down, and 1 of 3 peers use" in check(host, "WARNING")
    b.nic.ports[2].up()
    check(host, "CRITICAL")
    for peer in (a, b):  # as when the rail's switch dies
        peer.nic.ports[2].down()
    check(host, "CRITICAL")
    a.restart()
    assert "sim2:1 port_down" in check(a, "CRITICAL")
    check(a, "OK", "--accept")
    a.nic.ports[2].up()
    a.api.get("/v1/check").expect(200)
    a.nic.ports[2].down()
    check(a, "CRITICAL")
    for peer in (a, b, c):
        peer.kill()
    assert "no peer tells whether it is a spare" in json.dumps(host.api.get("/v1/check").json)
    check(host, "UNKNOWN")


def test_a_host_needs_one_port_that_is_no_spare(fleet):
    host, _ = fleet([0], [0], ports=1)
    assert "sim0:1 port_down" in check(host, "CRITICAL")
    check(host, "CRITICAL", "--accept")
