"""Fills in what a host's description leaves open, so that like ports of two hosts can meet."""

import copy
import dataclasses
import ipaddress
from collections.abc import Iterator, Sequence

from .vendors_drivers import DRIVERS
from .vendors_shapes import Device, Gid, GidType, Interface, Port

_FIRST_IFINDEX = 10
_SPARE_GIDS = 4


def interfaces_of(devices: Sequence[Device], others: Sequence[Interface]) -> Iterator[Interface]:
    """Every interface of a host, a bond's members too."""
    owned = [each for device in devices for port in device.ports for each in port.interfaces or ()]
    for interface in (*owned, *others):
        yield interface
        yield from interface.members


def complete(host: int, devices: Sequence[Device],
             others: Sequence[Interface]) -> tuple[list[Device], list[Interface]]:
    """Returns copies. Hosts count from 1, and Ethernet port N of host H is 198.18.N.H/24."""
    # One by one, since `[Port()] * 8` names the same port eight times.
    devices = [dataclasses.replace(device, ports=[copy.deepcopy(port) for port in device.ports])
               for device in devices]
    others = [copy.deepcopy(interface) for interface in others]
    for position, device in enumerate(devices):
        _complete_device(device, host, position, devices)
    ports = [(device, port) for device in devices for port in device.ports]
    for position, (device, port) in enumerate(ports):
        _complete_port(port, device, host, position)
    interfaces = list(interfaces_of(devices, others))
    for position, interface in enumerate(interfaces):
        interface.name = interface.name or f"eth{position}"
        interface.index = interface.index or _FIRST_IFINDEX + position
        interface.mac = interface.mac or f"02:00:00:00:{host:02x}:{position:02x}"
    for position, (device, port) in enumerate(ports):
        _complete_gids(port, device, host << 8 | position, interfaces)
    return devices, others


def _complete_device(device: Device, host: int, position: int, devices: Sequence[Device]) -> None:
    driver = DRIVERS[device.driver]
    unknown = set(device.limits) - set(driver.limits)
    assert not unknown, f"{unknown} is not among {list(driver.limits)}"
    earlier = sum(other.driver == device.driver for other in devices[:position])
    device.name = device.name or f"{driver.prefix}{earlier}"
    device.pci = device.pci or f"0000:{0x10 + 8 * position:02x}:00.0"
    device.pci_id = device.pci_id or driver.pci_id
    device.guid = device.guid or 0x0200_5200_0000_0000 | host << 8 | position
    device.limits = {**driver.limits, **device.limits}
    device.transports = device.transports or (("rc",) if device.iwarp else driver.transports)


def _complete_port(port: Port, device: Device, host: int, position: int) -> None:
    driver = DRIVERS[device.driver]
    port.link_layer = port.link_layer or driver.link_layer
    port.gbps = port.gbps or driver.gbps
    if port.lid is None:
        has_lid = port.link_layer == "infiniband" and port.state in ("armed", "active")
        port.lid = host << 6 | position if has_lid else 0
    if port.counters is None:
        port.counters = dict.fromkeys(driver.counters, 0)
    if port.hw_counters is None:
        port.hw_counters = dict.fromkeys(driver.hw_counters, 0)
    if port.interfaces is None:
        has_interface = port.link_layer == "ethernet" and port.gid_tbl_len != 0
        port.interfaces = [Interface()] if has_interface else []
    for interface in port.interfaces:
        for member in interface.members:
            member.gbps = member.gbps or port.gbps
        together = sum(member.gbps or 0 for member in interface.members)
        interface.gbps = interface.gbps or together or port.gbps
    if port.interfaces and port.interfaces[0].addresses is None:
        port.interfaces[0].addresses = [f"198.18.{position}.{host}/24"]


def _complete_gids(port: Port, device: Device, serial: int,
                   interfaces: Sequence[Interface]) -> None:
    if port.gids is None:
        port.gids = [] if port.gid_tbl_len == 0 else _usual_gids(port, device, serial)
    indexes = {interface.name: interface.index for interface in interfaces}
    for gid in filter(None, port.gids):
        if ":" not in gid.address:
            gid.address = f"::ffff:{gid.address}"
        if gid.ifindex is None:
            gid.ifindex = indexes[gid.interface] if gid.interface else 0
    if port.gid_tbl_len is None:
        has_one = device.iwarp or port.link_layer == "unspecified"
        port.gid_tbl_len = len(port.gids) + (0 if has_one else _SPARE_GIDS)


def _usual_gids(port: Port, device: Device, serial: int) -> list[Gid]:
    if port.link_layer != "ethernet":
        prefix = ipaddress.IPv6Address(port.subnet_prefix)
        return [Gid(str(prefix + (0x0200_5200_0000_0000 | serial)), "ib")]
    if not port.interfaces:
        return []
    first = port.interfaces[0]
    mac = bytes.fromhex(str(first.mac).replace(":", ""))
    if device.iwarp:
        # As before Linux 6.6, which gave this GID its interface.
        return [Gid(str(ipaddress.IPv6Address(mac + bytes(10))), "ib")]
    eui64 = bytes([mac[0] ^ 2]) + mac[1:3] + b"\xff\xfe" + mac[3:]
    addresses = [(str(ipaddress.IPv6Address(b"\xfe\x80" + bytes(6) + eui64)), first.name)]
    addresses += [(address.split("/")[0], interface.name)
                  for interface in port.interfaces for address in interface.addresses or ()]
    types: list[GidType] = ["roce_v2"] if device.driver == "irdma" else ["roce_v1", "roce_v2"]
    return [Gid(address, gid_type, name) for address, name in addresses for gid_type in types]
