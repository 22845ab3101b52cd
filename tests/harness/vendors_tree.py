"""Writes a described host as the kernel would show it: sys/ and dev/infiniband/."""

import ipaddress
import json
import os
from collections.abc import Mapping
from pathlib import Path

from .vendors_drivers import DRIVERS
from .vendors_shapes import Device, Interface, PciLink, Port

# The kernel's codes, and the names that sysfs gives them.
_STATES = {"down": 1, "init": 2, "armed": 3, "active": 4}
_LINK_LAYERS = {"unspecified": (0, "Unknown"), "infiniband": (1, "InfiniBand"),
                "ethernet": (2, "Ethernet")}
_GID_TYPES = {"ib": 0, "roce_v1": 1, "roce_v2": 2}
_TRANSPORTS = {"rc": 2, "uc": 3, "ud": 4, "srd": 5}
_MTUS = {256: 1, 512: 2, 1024: 3, 2048: 4, 4096: 5}
_WIDTHS = {4: 2, 1: 1, 2: 16, 8: 4, 12: 8}
_SPEEDS = {2.5: (1, "SDR"), 5: (2, "DDR"), 10: (4, "QDR"), 14: (16, "FDR"), 25: (32, "EDR"),
           50: (64, "HDR"), 100: (128, "NDR"), 200: (256, "XDR")}


def put(directory: Path, files: Mapping[str, object]) -> None:
    """Each file is replaced whole, so that a running daemon never reads half of one."""
    for name, value in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}")
        draft.write_bytes(value if isinstance(value, bytes) else f"{value}\n".encode())
        draft.replace(path)


def _link(path: Path, target: Path) -> None:
    """Relative, and ending with the target's name even where that is an ancestor."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.is_symlink():
        path.symlink_to(Path(os.path.relpath(target.parent, path.parent), target.name))


def _groups(number: int, count: int) -> str:
    return number.to_bytes(2 * count, "big").hex(":", 2)


def _lanes_and_speed(port: Port) -> tuple[int, int, str]:
    for lanes in [port.lanes] if port.lanes else _WIDTHS:
        if (port.gbps or 0) / lanes in _SPEEDS:
            return (lanes, *_SPEEDS[(port.gbps or 0) / lanes])
    raise ValueError(f"no width and speed make {port.gbps} Gb/s")


def _physical_state(port: Port) -> tuple[int, str]:
    if port.state != "down":
        return 5, "LinkUp"
    return (2, "Polling") if port.link_layer == "infiniband" else (3, "Disabled")


def _write_function(sysfs: Path, directory: Path, link: PciLink, numa_node: int) -> None:
    put(directory, {
        "current_link_speed": f"{link.gt_per_s:.1f} GT/s PCIe",
        "current_link_width": link.width,
        "max_link_speed": f"{link.max_gt_per_s or link.gt_per_s:.1f} GT/s PCIe",
        "max_link_width": link.max_width or link.width,
        "numa_node": numa_node,
        "local_cpulist": ",".join(map(str, sorted(os.sched_getaffinity(0)))),
    })
    _link(sysfs / "bus/pci/devices" / directory.name, directory)
    _link(directory / "subsystem", sysfs / "bus/pci")


def _write_pci(sysfs: Path, device: Device) -> Path:
    assert device.pci and device.pci_id
    top = next(iter(device.bridges), device.pci)
    directory = sysfs / "devices" / f"pci{top.rpartition(':')[0]}"
    for address, link in device.bridges.items():
        directory /= address
        _write_function(sysfs, directory, link, device.numa_node)
        put(directory, {"class": "0x060400"})
    directory /= device.pci
    _write_function(sysfs, directory, device.pcie, device.numa_node)
    vendor, product = device.pci_id
    put(directory, {
        "vendor": f"{vendor:#06x}",
        "device": f"{product:#06x}",
        "class": "0x020700" if device.ports[0].link_layer == "infiniband" else "0x020000",
        "modalias": f"pci:v{vendor:08X}d{product:08X}sv{vendor:08X}sd00000000bc02sc00i00",
        **({} if device.vpd is None else {"vpd": device.vpd}),
        **device.files,
    })
    module = sysfs / "bus/pci/drivers" / DRIVERS[device.driver].module
    module.mkdir(parents=True, exist_ok=True)
    _link(directory / "driver", module)
    return directory


def write_interface(sysfs: Path, interface: Interface, function: Path | None = None) -> None:
    """`function` is the PCI function that has it, or that has a bond's members."""
    is_virtual = not function or interface.members or interface.lower
    parent = function if function and not is_virtual else sysfs / "devices/virtual"
    directory = parent / "net" / str(interface.name)
    put(directory, {
        "ifindex": interface.index, "address": interface.mac, "mtu": interface.mtu, "type": 1,
        "operstate": "up", "carrier": 1,
        "speed": round(interface.gbps * 1000) if interface.gbps else -1,
        "statistics/tx_bytes": 0, "statistics/rx_bytes": 0,
    })
    _link(sysfs / "class/net" / directory.name, directory)
    if not is_virtual:
        _link(directory / "device", parent)
    for member in interface.members:
        write_interface(sysfs, member, function)
    lowers = [str(member.name) for member in interface.members]
    if lowers:
        put(directory, {"bonding/slaves": " ".join(lowers), "bonding/mode": "802.3ad 4"})
    for name in [interface.lower] if interface.lower else lowers:
        lower = (sysfs / "class/net" / name).resolve(strict=True)
        _link(directory / f"lower_{name}", lower)
        _link(lower / f"upper_{directory.name}", directory)
        if interface.members:
            _link(lower / "master", directory)
            put(lower, {"bonding_slave/mii_status": "up", "bonding_slave/state": "active"})


def write_port(directory: Path, port: Port) -> None:
    """All but its counters."""
    lanes, _, speed = _lanes_and_speed(port)
    put(directory, {
        "state": f"{_STATES[port.state]}: {port.state.upper()}",
        "phys_state": "{}: {}".format(*_physical_state(port)),
        "rate": f"{port.gbps:g} Gb/sec ({lanes}X {speed})",
        "link_layer": _LINK_LAYERS[str(port.link_layer)][1],
        "lid": f"{port.lid:#x}",
        "sm_lid": "0x1" if port.lid else "0x0",
        **{f"pkeys/{index}": f"{pkey:#06x}" for index, pkey in enumerate(port.pkeys)},
    })
    gids = dict(enumerate(port.gids or ()))
    for index in range(port.gid_tbl_len or 0):
        gid = gids.get(index)
        is_v2 = gid and gid.type == "roce_v2"
        put(directory, {
            f"gids/{index}": _groups(int(ipaddress.IPv6Address(gid.address)) if gid else 0, 8),
            f"gid_attrs/types/{index}": "RoCE v2" if is_v2 else "IB/RoCE v1",
        })
        if gid and gid.interface:
            put(directory, {f"gid_attrs/ndevs/{index}": gid.interface})


def _describe_port(number: int, port: Port) -> dict[str, object]:
    lanes, speed, _ = _lanes_and_speed(port)
    return {
        "number": number, "state": _STATES[port.state], "phys_state": _physical_state(port)[0],
        "link_layer": _LINK_LAYERS[str(port.link_layer)][0], "mtu": _MTUS[port.mtu],
        "max_msg_sz": port.mtu if port.link_layer == "unspecified" else 1 << 30,
        "width": _WIDTHS[lanes], "speed": speed, "lid": port.lid, "sm_lid": int(bool(port.lid)),
        "grh_required": int(port.grh_required), "pkey_tbl_len": len(port.pkeys),
        "gid_tbl_len": port.gid_tbl_len,
        "gids": [gid and {"address": gid.address, "type": _GID_TYPES[gid.type],
                          "ifindex": gid.ifindex} for gid in port.gids or ()],
    }


def write_node(root: Path, position: int, device: Device) -> None:
    """The node holds what tests/vendors answers with."""
    if not (device.uverbs and device.node):
        return
    assert device.pci_id
    limits = {name: int(value) for name, value in device.limits.items()}
    limits["transports"] = sum(1 << _TRANSPORTS[name] for name in device.transports or ())
    put(root, {f"dev/infiniband/uverbs{position}": json.dumps({
        "name": device.name, "driver": device.driver, "guid": device.guid,
        "vendor_id": DRIVERS[device.driver].vendor_id, "part_id": device.pci_id[1],
        "limits": limits, "refuse": device.refuse,
        "ports": [_describe_port(*numbered) for numbered in enumerate(device.ports, 1)],
    })})


def write_device(root: Path, position: int, device: Device) -> None:
    sysfs = root / "sys"
    function = _write_pci(sysfs, device)
    directory = function / "infiniband" / str(device.name)
    usual_type = "7: unspecified" if device.driver == "efa" else "1: CA"
    put(directory, {
        "node_type": "4: RNIC" if device.iwarp else usual_type,
        "node_guid": _groups(device.guid or 0, 4),
        "sys_image_guid": _groups(device.guid or 0, 4),
    })
    _link(directory / "device", function)
    _link(sysfs / "class/infiniband" / directory.name, directory)
    for number, port in enumerate(device.ports, 1):
        write_port(directory / f"ports/{number}", port)
        put(directory / f"ports/{number}/counters", port.counters or {})
        put(directory / f"ports/{number}/hw_counters", port.hw_counters or {})
        for interface in port.interfaces or ():
            write_interface(sysfs, interface, function)
    if device.uverbs:
        verbs = function / f"infiniband_verbs/uverbs{position}"
        put(verbs, {"ibdev": device.name, "dev": "0:0",
                    "abi_version": DRIVERS[device.driver].abi_version})
        _link(verbs / "device", function)
        _link(sysfs / "class/infiniband_verbs" / verbs.name, verbs)
    write_node(root, position, device)
