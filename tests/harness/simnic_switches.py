"""Leaves, spines and cores for a simulated fabric. docs/simnic.md describes them."""

from __future__ import annotations

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface
from typing import Literal

from . import simnic_layout as layout
from .simnic import Fabric, Host, Lane, Port, TwoLanes
from .simnic_interfaces import Interface

Addressing = Literal["subnet", "p2p", "flat"]

_LEAF_SUBNETS = IPv4Address("198.18.0.0")
_UPLINK_SUBNETS = IPv4Address("198.19.0.0")
_LOOPBACKS = IPv4Address("198.19.252.0")
_FLAT_PREFIX = 21  # as simnic.Port numbers each rail
_MAX_LEAVES = 256
_MAX_LEAF_PORTS = 128
_FIRST_INTERFACE = 1000  # an index that no interface of this machine is likely to have
_FIRST_SWITCH_LID = layout.MAX_HOSTS * layout.MAX_PORTS
_DISTINCT_LABELS = 16383


class Switch(Lane):
    """As a lane, it carries all that crosses it. Its ports are numbered from 1, uplinks last."""

    def __init__(self, fabric: Fabric, number: int, tier: int, name: str, down_ports: int) -> None:
        self.shared = fabric.shared.switches[number - 1]
        super().__init__(self.shared.lane)
        self.shared.tier = tier
        self.number = number
        self.tier = tier
        self.name = name
        self.down_ports = down_ports
        self.lid = _FIRST_SWITCH_LID + number
        self.guid = 0x0200_5200_0000_0000 | number
        self.mac = b"\x02\x00\x52\x00" + number.to_bytes(2, "big")
        self.loopback = str(_LOOPBACKS + number)
        self.gateway: str | None = None  # where its ports share one
        self.sockets: list[Socket] = []
        self.uplinks: list[Uplink] = []
        self.downlinks: list[Uplink] = []

    def __repr__(self) -> str:
        return self.name

    @property
    def ports(self) -> list[Port]:
        """The hosts' ports that hang on it."""
        return [socket.port for socket in self.sockets]

    @property
    def addresses(self) -> set[str]:
        return {self.loopback, *(uplink.lower_address for uplink in self.uplinks),
                *(uplink.upper_address for uplink in self.downlinks),
                *(str(socket.gateway) for socket in self.sockets if socket.gateway)}

    def answer_traces(self, source: Literal["inbound", "loopback"] | None) -> None:
        """From the interface where a datagram came in, from one address for all, or not at all."""
        self.shared.silent = source is None
        self.shared.loopback_address = int(IPv4Address(self.loopback)) * (source == "loopback")

    def is_above(self, other: Switch) -> bool:
        return any(uplink.upper is self or self.is_above(uplink.upper) for uplink in other.uplinks)


class Uplink(TwoLanes):
    """A cable between two tiers, whose lanes are `up` and `down`."""

    def __init__(self, lower: Switch, upper: Switch, lower_address: IPv4Address) -> None:
        shared = lower.shared.uplinks[len(lower.uplinks)]
        shared.upper = upper.number
        shared.lower_address, shared.upper_address = int(lower_address), int(lower_address + 1)
        lower.uplinks.append(self)
        upper.downlinks.append(self)
        lower.shared.uplink_count = len(lower.uplinks)
        self.lower, self.upper = lower, upper
        self.lower_port = lower.down_ports + len(lower.uplinks)
        self.upper_port = len(upper.downlinks)
        self.lower_address, self.upper_address = str(lower_address), str(lower_address + 1)
        self.up, self.down = Lane(shared.up), Lane(shared.down)
        super().__init__(self.up, self.down)

    def __repr__(self) -> str:
        return f"{self.lower}[{self.lower_port}]-{self.upper}[{self.upper_port}]"


@dataclass(eq=False)
class Socket:
    """A leaf's port, and the host's port that is plugged into it."""

    leaf: Switch
    number: int
    port: Port
    address: IPv4Interface | None = None  # for the host, where the leaf routes
    gateway: IPv4Address | None = None

    @property
    def name(self) -> str:
        return f"swp{self.number}" if self.port.link_layer == "roce" else str(self.number)


@dataclass
class Route:
    """The way of one flow. `hops` has the address of each router where the flow enters it."""

    switches: list[Switch]
    uplinks: list[Uplink]
    lanes: list[Lane]
    hops: list[str]


def source_port(flow_label: int) -> int:
    return 0xC000 | ((flow_label & 0x3FFF) ^ (flow_label >> 14))


def _mix(value: int) -> int:
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
    return value ^ value >> 31


class Switches:
    """Hosts that are added to the fabric from now on are plugged in, and leaves made as needed."""

    def __init__(self, fabric: Fabric, *, hosts_per_leaf: int = 4, spines: int = 2,
                 cables: int = 1, uplink_bits_per_s: float | None = None,
                 rail_optimised: bool = True, addressing: Addressing = "subnet",
                 uplink_prefix: Literal[30, 31] = 31, leaves_per_pod: int | None = None,
                 cores: int = 2, spraying: bool = False, lldp: bool = False) -> None:
        if fabric.hosts:
            raise ValueError("the switches must be there before the first host")
        if not (0 < spines * cables <= layout.MAX_UPLINKS and 0 < cores <= layout.MAX_UPLINKS):
            raise ValueError(f"a switch has 1 to {layout.MAX_UPLINKS} uplinks")
        self.fabric = fabric
        self.leaves: list[Switch] = []
        self.spines: list[Switch] = []
        self.cores: list[Switch] = []
        self.uplinks: list[Uplink] = []
        self._hosts_per_leaf = hosts_per_leaf
        self._spines_per_pod = spines
        self._cables = cables
        self._uplink_bits_per_s = uplink_bits_per_s
        self._rail_optimised = rail_optimised
        self._addressing = addressing
        self._uplink_prefix = uplink_prefix
        self._leaves_per_pod = leaves_per_pod or _MAX_LEAVES
        self._cores_per_spine = cores if leaves_per_pod else 0
        self._lldp = lldp
        self._leaf_for: dict[tuple[int, int], Switch] = {}  # by group of hosts, and rail
        self._sockets: dict[Port, Socket] = {}
        fabric.shared.spraying = spraying
        fabric.plug_in = self._plug_in

    @property
    def switches(self) -> list[Switch]:
        return self.leaves + self.spines + self.cores

    def socket_of(self, port: Port) -> Socket:
        return self._sockets[port]

    def leaf_of(self, port: Port) -> Switch:
        return self._sockets[port].leaf

    def swap_cables(self, first: Port, second: Port, addresses_follow: bool = True) -> None:
        """Each goes where the other was. A port that keeps its address may lose its gateway."""
        sockets = self._sockets[first], self._sockets[second]
        for socket, port in zip(sockets, (second, first)):
            socket.port = port
            self._seat(socket, addresses_follow)
        self._advertise(first.host)
        self._advertise(second.host)

    def next_uplink(self, at: Switch, source: Port, target: Port, flow_label: int = 0) -> Uplink:
        """Where a switch sends that flow on, as tests/simnic/switches.c chooses it."""
        leaf = self.leaf_of(target)
        ways = [uplink for uplink in at.downlinks
                if uplink.lower is leaf or uplink.lower.is_above(leaf)] or at.uplinks
        place = target.lid - 1
        if target.link_layer == "infiniband":
            choice = (_mix(place << 16 | at.number) if at.tier
                      else sum(divmod(place, layout.MAX_PORTS)))
        else:
            addresses = int(IPv4Address(source.ip)) << 32 | int(IPv4Address(target.ip))
            choice = _mix(_mix(addresses) ^ (source_port(flow_label) << 16 | at.number))
        return ways[choice % len(ways)]

    def route(self, source: Port, target: Port, flow_label: int = 0) -> Route:
        """RoCE needs the label. Acknowledgements take route(target, source, flow_label)."""
        if self.fabric.shared.spraying or not (flow_label or target.link_layer == "infiniband"):
            raise ValueError("such a flow has no route that can be foretold")
        start, end = self._sockets[source], self._sockets[target]
        route = Route([start.leaf], [], [], [str(start.gateway)])
        while (at := route.switches[-1]) is not end.leaf:
            uplink = self.next_uplink(at, source, target, flow_label)
            rises = uplink.lower is at
            route.uplinks.append(uplink)
            route.switches.append(uplink.upper if rises else uplink.lower)
            route.lanes.append(uplink.up if rises else uplink.down)
            route.hops.append(uplink.upper_address if rises else uplink.lower_address)
        if start.gateway == end.gateway:
            route.hops = []
        return route

    def label_through(self, source: Port, target: Port, uplink: Uplink,
                      back: Uplink | None = None) -> int:
        """The first flow label that crosses `uplink`, and whose acknowledgements cross `back`."""
        for label in range(1, _DISTINCT_LABELS + 1):
            if uplink in self.route(source, target, label).uplinks and (
                    not back or back in self.route(target, source, label).uplinks):
                return label
        raise ValueError(f"no flow between these ports crosses {uplink}")

    def _add_switch(self, tier: int, down_ports: int) -> Switch:
        peers = (self.leaves, self.spines, self.cores)[tier]
        name = f"{('leaf', 'spine', 'core')[tier]}{len(peers) + 1}"
        peers.append(Switch(self.fabric, len(self.switches) + 1, tier, name, down_ports))
        return peers[-1]

    def _connect(self, lower: Switch, upper: Switch) -> None:
        number = len(self.uplinks)
        offset = 2 * number if self._uplink_prefix == 31 else 4 * number + 1
        self.uplinks.append(Uplink(lower, upper, _UPLINK_SUBNETS + offset))
        self.uplinks[-1].set_rate(self._uplink_bits_per_s)

    def _add_pod(self) -> None:
        """The nth spine of every pod hangs on the same cores."""
        count = self._cores_per_spine
        while len(self.cores) < self._spines_per_pod * count:
            self._add_switch(2, 0)
        for plane in range(self._spines_per_pod):
            spine = self._add_switch(1, self._leaves_per_pod * self._cables)
            for core in self.cores[plane * count:(plane + 1) * count]:
                self._connect(spine, core)

    def _add_leaf(self, ports_per_host: int) -> Switch:
        if len(self.leaves) == _MAX_LEAVES:
            raise ValueError(f"a fabric has {_MAX_LEAVES} leaves at most")
        if len(self.leaves) % self._leaves_per_pod == 0:
            self._add_pod()
        leaf = self._add_switch(0, min(self._hosts_per_leaf * ports_per_host, _MAX_LEAF_PORTS))
        for spine in self.spines[-self._spines_per_pod:]:
            for _ in range(self._cables):
                self._connect(leaf, spine)
        return leaf

    def _plug_in(self, host: Host) -> None:
        if any(port.link_layer != self.fabric.hosts[0].ports[0].link_layer for port in host.ports):
            raise ValueError("switches carry one link layer")
        for rail, port in enumerate(host.ports):
            key = host.index // self._hosts_per_leaf, rail if self._rail_optimised else 0
            if key not in self._leaf_for:
                self._leaf_for[key] = self._add_leaf(1 if self._rail_optimised else len(host.ports))
            socket = self._add_socket(self._leaf_for[key], port)
            if port.link_layer == "roce":
                self._add_interface(port, _FIRST_INTERFACE + rail)
            self._seat(socket, True)
        self._advertise(host)

    def _advertise(self, host: Host) -> None:
        """Writes what LLDP hears on that host, for tests/simnic/lldpctl.c."""
        if not self._lldp:
            return
        file = host.sysfs.with_name("lldp")
        draft = file.with_suffix(".new")
        draft.write_text("".join(
            f"{socket.port.netdev} {socket.leaf.mac.hex(':')} {socket.leaf.name} {socket.name}\n"
            for socket in map(self.socket_of, host.ports)))
        draft.replace(file)
        host.variables.update(SIMNIC_LLDP=str(file),
                              LD_LIBRARY_PATH=str(self.fabric.library.parent))

    def _add_socket(self, leaf: Switch, port: Port) -> Socket:
        slot = len(leaf.sockets)
        if slot == leaf.down_ports:
            raise ValueError(f"{leaf} is full")
        socket = Socket(leaf, slot + 1, port)
        leaf.sockets.append(socket)
        subnet = _LEAF_SUBNETS + 256 * self.leaves.index(leaf)
        if port.link_layer == "roce" and self._addressing == "subnet":
            socket.gateway, socket.address = subnet + 1, IPv4Interface((subnet + 2 + slot, 24))
            leaf.gateway = str(socket.gateway)
        elif port.link_layer == "roce" and self._addressing == "p2p":
            socket.gateway = subnet + 2 * slot
            socket.address = IPv4Interface((socket.gateway + 1, 31))
        return socket

    def _add_interface(self, port: Port, index: int) -> None:
        shared = self.fabric.shared.ports[port.lid - 1].interface
        shared.name, shared.index = port.netdev.encode(), index
        port.host.interfaces.append(Interface(
            port.netdev, index, lambda: port.interface_mtu,
            IPv4Interface((port.ip, _FLAT_PREFIX)), None, None))
        port.host.variables["SIMNIC_INTERFACES"] = "1"
        port.host.serve_netlink()

    def _seat(self, socket: Socket, takes_address: bool) -> None:
        port = socket.port
        self._sockets[port] = socket
        shared = self.fabric.shared.ports[port.lid - 1]
        shared.leaf = socket.leaf.number
        if port.link_layer != "roce":
            return
        interface = port.host.interfaces[port.host.ports.index(port)]
        if takes_address and socket.address:
            interface.address, interface.gateway = socket.address, socket.gateway
        shared.stranded = interface.gateway != socket.gateway
        interface.gateway_mac = None if shared.stranded else socket.leaf.mac
        shared.interface.address = int(interface.address)
        shared.interface.prefix = interface.address.network.prefixlen
        shared.interface.gateway = int(interface.gateway or 0)
        if port.ip != str(interface.address.ip):
            port.set_ip(str(interface.address.ip))
