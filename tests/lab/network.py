"""A guest's addresses, and the ways to make its links slow or broken."""

from collections.abc import Callable

from .qemu import MAX_NODES

RAILS = (0, 1)
RAIL_NETWORKS = ("192.0.2", "198.51.100")
UNKNOWN_SPEED = 2**32 - 1
RAIL_MTU = 4200  # room for a RoCE MTU of 4096
ROCE_PORT = 4791
MANAGEMENT = "eth1"

UNSHAPE = "for dev in eth1 eth2 eth3; do tc qdisc del dev $dev root 2>/dev/null || true; done"


def batch(tool: str, lines: list[str]) -> str:
    """One run of ip, tc or rdma for many lines: starting a process is slow under emulation."""
    return "\n".join([f"{tool} -b - <<EOF", *lines, "EOF", ""])


def rail_address(number: int, rail: int, routed: bool = False) -> str:
    return f"{RAIL_NETWORKS[rail]}.{16 * number + 1 if routed else number}"


def rail_address6(number: int, rail: int, routed: bool = False) -> str:
    return f"2001:db8:{rail + 1}:{number}::1" if routed else f"2001:db8:{rail + 1}::{number}"


def _rail_lines(number: int, rail: int, routed: bool) -> list[str]:
    dev = f"dev eth{rail + 2}"
    lines = [f"link set {dev} mtu {RAIL_MTU} up",
             f"addr add {rail_address(number, rail, routed)}/{28 if routed else 24} {dev}",
             f"addr add {rail_address6(number, rail, routed)}/64 {dev}"]
    for peer in range(1, MAX_NODES + 1):
        if routed and peer != number:
            # Each peer is the gateway to its own subnet, so the lab needs no router.
            lines += [f"route add {RAIL_NETWORKS[rail]}.{16 * peer}/28 "
                      f"via {rail_address(peer, rail, True)} {dev} onlink",
                      f"route add 2001:db8:{rail + 1}:{peer}::/64 "
                      f"via fe80::5054:ff:fe00:{rail + 2}{peer:02} {dev}"]
    return lines


def setup_script(number: int, routed: bool = False) -> str:
    """Builds a guest's networks and RDMA devices afresh, from whatever state they are in."""
    lines = []
    for dev in (MANAGEMENT, "eth2", "eth3"):
        lines += [f"link set dev {dev} down", f"addr flush dev {dev}"]
    lines += [f"link set dev {MANAGEMENT} up",
              f"addr add 203.0.113.{number}/24 dev {MANAGEMENT}",
              f"addr add 2001:db8::{number}/64 dev {MANAGEMENT}"]
    for rail in RAILS:
        lines += _rail_lines(number, rail, routed)
    return ("shopt -s nullglob\n"
            "for device in /sys/class/infiniband/*; do rdma link delete ${device##*/}; done\n"
            "for kind in vlan macvlan vrf bond; do\n"
            "    ip -br link show type $kind | while IFS=' @' read -r name _; do\n"
            "        ip link delete $name\n"
            "    done\n"
            "done\n"
            "ip -all netns delete\n"
            f"for dev in eth2 eth3; do ethtool -s $dev speed {UNKNOWN_SPEED}; done\n"
            "for family in -4 -6; do ip $family rule flush table 7; done\n"
            + batch("ip", lines)
            + batch("rdma", [f"link add rxe{r} type rxe netdev eth{r + 2}" for r in RAILS]))


class Link:
    """What one guest sends on one network. A drop replaces the last, and shape() clears all."""

    def __init__(self, netdev: str, device: str | None, shape: Callable[[str], str],
                 alter: Callable[[str], str]) -> None:
        self.netdev = netdev
        self.device = device
        self._shape = shape
        self._alter = alter

    def shape(self, rate: str | None = None, delay: str | None = None,
              loss: str | None = None) -> None:
        """Takes tc's units: rate="16mbit", delay="25ms", loss="5%"."""
        netem = "netem limit 10000" + (f" delay {delay}" if delay else "")
        netem += f" loss {loss}" if loss else ""
        # Packets under 512 bytes escape the rate, or the ACKs for one direction would wait behind
        # the data of the other.
        large = [self._filter(version, 10 + version, f"{_length_bit(version, bit)} flowid 1:2")
                 for version in (4, 6) for bit in (1 << shift for shift in range(9, 16))]
        lines = [f"qdisc add dev {self.netdev} parent 1:1 {netem}"] if delay or loss else []
        if rate:
            lines += [f"qdisc add dev {self.netdev} parent 1:2 {netem} rate {rate}", *large]
        self._replace_rules(lines)

    def slow_odd_flow_labels(self, rate: str) -> None:
        """Over IPv4. A small flow label is the low bits of its packets' UDP source port."""
        self._replace_rules([
            f"qdisc add dev {self.netdev} parent 1:2 netem limit 10000 rate {rate}",
            self._filter(4, 4, f"ip dport {ROCE_PORT} 0xffff match ip sport 1 1 "
                         f"match {_length_bit(4, 0x1000)} flowid 1:2")])

    def drop_roce(self) -> None:
        """TCP still passes."""
        self._drop(lambda version: "{0} protocol 17 0xff match {0} dport {1} 0xffff".format(
            "ip" if version == 4 else "ip6", ROCE_PORT))

    def drop_large(self) -> None:
        """Drops packets of 4096 bytes and more, so that 2048 is the largest RoCE MTU to pass."""
        self._drop(lambda version: _length_bit(version, 0x1000))

    def cut(self) -> None:
        """Drops everything silently; the link stays up."""
        self.shape(loss="100%")

    def clear(self) -> None:
        self._replace_rules([])

    def down(self) -> None:
        self._alter(f"ip link set {self.netdev} down")

    def up(self) -> None:
        self._alter(f"ip link set {self.netdev} up")

    def set_mtu(self, mtu: int) -> None:
        """The Ethernet MTU: 1500 gives a RoCE MTU of 1024."""
        self._alter(f"ip link set {self.netdev} mtu {mtu}")

    def remove_device(self) -> None:
        """Returns once the kernel has taken the device from whoever had it open."""
        self._alter(f"rdma link delete {self.device}")

    def add_device(self, name: str | None = None) -> None:
        self.device = name or self.device
        self._alter(f"rdma link add {self.device} type rxe netdev {self.netdev}")

    def _filter(self, version: int, priority: int, match: str) -> str:
        protocol = "ip" if version == 4 else "ipv6"
        return (f"filter add dev {self.netdev} parent 1: protocol {protocol} prio {priority} "
                f"u32 match {match}")

    def _root(self) -> str:
        return f"qdisc add dev {self.netdev} root handle 1: prio bands 2 priomap" + " 0" * 16

    def _drop(self, match: Callable[[int], str]) -> None:
        """Keeps the queues: while they are swapped, a send fails, and rxe ends a UD queue pair."""
        optional = [self._root(), *(f"filter del dev {self.netdev} parent 1: prio {version}"
                                    for version in (4, 6))]
        self._shape("".join(f"tc {line} 2>/dev/null || true\n" for line in optional) + batch(
            "tc", [self._filter(version, version, f"{match(version)} action drop")
                   for version in (4, 6)]))

    def _replace_rules(self, lines: list[str]) -> None:
        script = f"tc qdisc del dev {self.netdev} root 2>/dev/null || true\n"
        self._shape(script + (batch("tc", [self._root(), *lines]) if lines else ""))


def _length_bit(version: int, bit: int) -> str:
    return f"u16 {bit} {bit:#x} at {2 if version == 4 else 4}"
