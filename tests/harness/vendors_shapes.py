"""How a test describes a host on the vendors' providers. What is None follows from the driver."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

LinkLayer = Literal["infiniband", "ethernet", "unspecified"]
GidType = Literal["ib", "roce_v1", "roce_v2"]


@dataclass
class Interface:
    """A veth in the host's network namespace, and its entry under class/net.

    `addresses` have their prefix lengths. Each of `routes` is what follows `ip route add`, less
    the device. With `members` it shows in sysfs as a bond, and with `lower` as a VLAN does.
    """

    name: str | None = None
    addresses: Sequence[str] | None = None
    routes: Sequence[str] = ()
    mtu: int = 4200
    gbps: float | None = None
    mac: str | None = None
    index: int | None = None
    members: Sequence[Interface] = ()
    lower: str | None = None


@dataclass
class Gid:
    """`interface` is a name on this host. With `ifindex`, it may be any other namespace's."""

    address: str
    type: GidType = "roce_v2"
    interface: str | None = None
    ifindex: int | None = None


@dataclass
class Port:
    """`gbps` is what the kernel reports, rightly or not; `lanes` is the width that it comes in.

    An Ethernet port gets an interface, and GIDs for its addresses. `interfaces=[]` leaves it
    without. None in `gids` is an empty entry. An empty `counters` or `hw_counters` leaves out
    the directory.
    """

    link_layer: LinkLayer | None = None
    state: Literal["down", "init", "armed", "active"] = "active"
    gbps: float | None = None
    lanes: int | None = None
    mtu: int = 4096
    lid: int | None = None
    subnet_prefix: str = "fe80::"
    grh_required: bool = False
    interfaces: Sequence[Interface] | None = None
    gids: Sequence[Gid | None] | None = None
    gid_tbl_len: int | None = None
    pkeys: Sequence[int] = (0xFFFF,)
    counters: Mapping[str, int] | None = None
    hw_counters: Mapping[str, int] | None = None


@dataclass
class PciLink:
    """The link of one PCI function. Its maximum is what it runs at, unless given."""

    gt_per_s: float = 32.0
    width: int = 16
    max_gt_per_s: float | None = None
    max_width: int | None = None


@dataclass
class Device:
    """`bridges` go from the root down, by PCI address. `limits` overrule the driver's.

    Without `uverbs` the device has no entry in infiniband_verbs, and without `node` only its file
    in /dev is missing. `refuse` gives the errno for "open", "query_port", "query_gid" or a
    command such as "create_qp". `files` are added to the PCI function's directory.
    """

    driver: str
    ports: Sequence[Port] = field(default_factory=lambda: [Port()])
    name: str | None = None
    iwarp: bool = False
    pci: str | None = None
    pci_id: tuple[int, int] | None = None
    pcie: PciLink = field(default_factory=PciLink)
    bridges: Mapping[str, PciLink] = field(default_factory=dict)
    numa_node: int = 0
    vpd: bytes | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    uverbs: bool = True
    node: bool = True
    guid: int | None = None
    limits: Mapping[str, int] = field(default_factory=dict)
    transports: Sequence[str] | None = None
    refuse: Mapping[str, int] = field(default_factory=dict)


def vpd(product: str, **keywords: str) -> bytes:
    """PCI vital product data: vpd("ConnectX-7", VA="MLX:MN=MLNX:SMDL=SW_MNG")."""
    def resource(tag: int, data: bytes) -> bytes:
        return bytes([tag]) + len(data).to_bytes(2, "little") + data

    fields = b"".join(key.encode() + bytes([len(text)]) + text.encode()
                      for key, text in keywords.items())
    summed = resource(0x82, product.encode()) + resource(0x90, fields + b"RV\x01\x00")[:-1]
    return summed + bytes([-sum(summed) % 256, 0x78])
