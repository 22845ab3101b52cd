"""A routed fabric on rail 0: each host has a leaf, and each leaf has a link to both spines.

The switches are network namespaces of one guest. They choose a spine by a packet's addresses and
UDP ports, as real ones do.
"""

import re
from collections.abc import Iterable

from .network import RAIL_MTU, ROCE_PORT, Link, batch
from .node import Node

SPINES = (1, 2)
# With one MAC address the ends need no ARP, which a cut of one direction would stop for both.
CABLE_END = f"mtu {RAIL_MTU} address 02:00:00:00:00:01 arp off"


class SwitchLink(Link):
    """What a switch sends on one cable. `addresses` are its own there, then the far end's."""

    def __init__(self, guest: Node, switch: str, netdev: str, addresses: tuple[str, str]) -> None:
        def run(script: str) -> str:
            return guest.alter("".join(f'{tool}() {{ command {tool} -n {switch} "$@"; }}\n'
                                       for tool in ("ip", "tc")) + script)

        super().__init__(netdev, None, run, run)
        self.addresses = addresses


class LeafSpine:
    """Leaves are numbered as their hosts are. The guests' reset() undoes it all."""

    def __init__(self, hosts: list[Node], switches: Node, *, host_rate: str | None = None,
                 inbound_addresses: bool = False, rations_icmp: bool = False,
                 ipv6: bool = False, single_rail: bool = False) -> None:
        """With `inbound_addresses` an IPv4 switch answers a trace from the interface that the
        packet came in by, and not the one that the answer leaves by. `rations_icmp` keeps Linux's
        limit on those answers. `single_rail` removes the hosts' other RDMA device.
        """
        self.hosts = hosts
        self.switches = switches
        self._leaves = [host.number for host in hosts]
        self._ipv6 = ipv6
        self._prefix = 64 if ipv6 else 30
        switches.alter(self._make_switches(inbound_addresses, rations_icmp) + self._lay_cables()
                       + "".join(map(self._set_up_leaf, self._leaves))
                       + "".join(map(self._set_up_spine, SPINES)))
        for host in hosts:
            self._plug_in(host)
            if single_rail:
                host.link(1).remove_device()
            if host_rate:
                host.link(0).shape(rate=host_rate)

    def address(self, leaf: int) -> str:
        """Of the leaf's host."""
        return self._end(18, leaf, 2)

    def gateway(self, leaf: int) -> str:
        return self._end(18, leaf, 1)

    def uplink(self, leaf: int, spine: int) -> SwitchLink:
        return SwitchLink(self.switches, f"leaf{leaf}", f"up{spine}", self._ends(leaf, spine))

    def downlink(self, leaf: int, spine: int) -> SwitchLink:
        lower, upper = self._ends(leaf, spine)
        return SwitchLink(self.switches, f"spine{spine}", f"down{leaf}", (upper, lower))

    def host_link(self, leaf: int) -> SwitchLink:
        """From the leaf to its host. The other way is the host's own link(0)."""
        return SwitchLink(self.switches, f"leaf{leaf}", "host",
                          (self.gateway(leaf), self.address(leaf)))

    def spines_of(self, sender: int, receiver: int, labels: Iterable[int]) -> dict[int, int]:
        """The spine that each flow label takes, as the sender's leaf tells it."""
        labels = list(labels)
        routes = self.switches.run(batch(f"ip -n leaf{sender}", [
            f"route get {self.address(receiver)} from {self.address(sender)} iif host ipproto udp "
            f"sport {0xc000 | (label & 0x3fff ^ label >> 14)} dport {ROCE_PORT}"
            for label in labels]))
        return dict(zip(labels, map(int, re.findall(r"dev up(\d)", routes))))

    def _end(self, network: int, cable: int, end: int) -> str:
        if self._ipv6:
            return f"2001:db8:{network}:{cable}::{end}"
        return f"198.{network}.{cable}.{end}"

    def _ends(self, leaf: int, spine: int) -> tuple[str, str]:
        return self._end(19, 10 * leaf + spine, 1), self._end(19, 10 * leaf + spine, 2)

    def _everywhere(self) -> str:
        return "2001:db8:18::/47" if self._ipv6 else "198.18.0.0/15"

    def _raise(self, netdev: str, address: str) -> list[str]:
        return [f"addr add {address}/{self._prefix} dev {netdev}", f"link set dev {netdev} up"]

    def _make_switches(self, inbound_addresses: bool, rations_icmp: bool) -> str:
        names = [*(f"leaf{leaf}" for leaf in self._leaves), *(f"spine{s}" for s in SPINES)]
        settings = ["ipv4.ip_forward=1", "ipv6.conf.all.forwarding=1",
                    "ipv6.conf.default.accept_dad=0", "ipv4.fib_multipath_hash_policy=1",
                    "ipv6.fib_multipath_hash_policy=1",
                    f"ipv4.icmp_errors_use_inbound_ifaddr={int(inbound_addresses)}"]
        if not rations_icmp:
            settings += ["ipv4.icmp_ratemask=0", "ipv6.icmp.ratelimit=0"]
        # With fixed seeds, a label takes the same spine in every run.
        return batch("ip", [f"netns add {name}" for name in names]) + "".join(
            f"ip netns exec {name} sysctl -qew net.ipv4.fib_multipath_hash_seed={seed} "
            + " ".join(f"net.{setting}" for setting in settings) + "\n"
            for seed, name in enumerate(names, 1))

    def _lay_cables(self) -> str:
        lines = []
        for leaf in self._leaves:
            lines.append(f"link add link eth2 name host netns leaf{leaf} type macvlan mode private")
            lines += [f"link add name up{spine} netns leaf{leaf} {CABLE_END} type veth "
                      f"peer name down{leaf} netns spine{spine} {CABLE_END}" for spine in SPINES]
        return batch("ip", lines)

    def _set_up_leaf(self, leaf: int) -> str:
        lines = self._raise("host", self.gateway(leaf))
        for spine in SPINES:
            lines += self._raise(f"up{spine}", self._ends(leaf, spine)[0])
        ways = " ".join(f"nexthop via {self._ends(leaf, spine)[1]}" for spine in SPINES)
        return batch(f"ip -n leaf{leaf}", [*lines, f"route add {self._everywhere()} {ways}"])

    def _set_up_spine(self, spine: int) -> str:
        lines = []
        for leaf in self._leaves:
            lower, upper = self._ends(leaf, spine)
            lines += [*self._raise(f"down{leaf}", upper),
                      f"route add {self._end(18, leaf, 0)}/{self._prefix} via {lower}"]
        return batch(f"ip -n spine{spine}", lines)

    def _plug_in(self, host: Node) -> None:
        host.alter(batch("ip", [
            "addr flush dev eth2 scope global", *self._raise("eth2", self.address(host.number)),
            f"route add {self._everywhere()} via {self.gateway(host.number)}"]))
