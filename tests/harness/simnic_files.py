"""A simulated fabric's cabling, in the files that a site would have of it.

`names` has one for each host, and defaults to node1 and up.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .simnic import Port
from .simnic_switches import Switch, Switches, Uplink

_RATE = "4xEDR"


def _host_name(port: Port, names: Sequence[str] | None) -> str:
    return names[port.host.index] if names else f"node{port.host.index + 1}"


def _far_end(switch: Switch, uplink: Uplink) -> tuple[int, Switch, int]:
    """This switch's port, the other switch, and its port."""
    if uplink.lower is switch:
        return uplink.lower_port, uplink.upper, uplink.upper_port
    return uplink.upper_port, uplink.lower, uplink.lower_port


def _identity(kind: str, guid: int) -> list[str]:
    return ["", "vendid=0x2c9", "devid=0x0", f"sysimgguid={guid:#x}",
            f"{kind}guid={guid:#x}" + (f"({guid:x})" if kind == "switch" else "")]


def _switch_record(switch: Switch, names: Sequence[str] | None) -> Iterator[str]:
    ports = max(switch.down_ports + len(switch.uplinks), len(switch.downlinks))
    yield from _identity("switch", switch.guid)
    yield (f'Switch\t{ports} "S-{switch.guid:016x}"\t\t'
           f'# "{switch.name}" base port 0 lid {switch.lid} lmc 0')
    for socket in switch.sockets:
        port = socket.port
        yield (f'[{socket.number}]\t"H-{port.guid:016x}"[1]({port.guid:x}) \t\t'
               f'# "{_host_name(port, names)} {port.name}" lid {port.lid} {_RATE}')
    for uplink in switch.downlinks + switch.uplinks:
        own, other, its = _far_end(switch, uplink)
        yield f'[{own}]\t"S-{other.guid:016x}"[{its}]\t\t# "{other.name}" lid {other.lid} {_RATE}'


def ibnetdiscover(net: Switches, names: Sequence[str] | None = None) -> str:
    first = net.fabric.hosts[0].ports[0].guid
    lines = ["#", "# Topology file: generated on Thu Jan  1 00:00:00 2026", "#",
             f"# Initiated from node {first:016x} port {first:016x}"]
    for switch in net.switches:
        lines += _switch_record(switch, names)
    for socket in (socket for leaf in net.leaves for socket in leaf.sockets):
        port, leaf = socket.port, socket.leaf
        lines += [*_identity("ca", port.guid),
                  f'Ca\t1 "H-{port.guid:016x}"\t\t# "{_host_name(port, names)} {port.name}"',
                  f'[1]({port.guid:x}) \t"S-{leaf.guid:016x}"[{socket.number}]\t\t'
                  f'# lid {port.lid} lmc 0 "{leaf.name}" lid {leaf.lid} {_RATE}']
    return "\n".join(lines) + "\n"


def _out_port(net: Switches, switch: Switch, port: Port) -> int:
    socket = net.socket_of(port)
    if socket.leaf is switch:
        return socket.number
    return _far_end(switch, net.next_uplink(switch, port, port))[0]


def _directed_routes(net: Switches) -> dict[Switch, str]:
    """The ports by which each switch is reached from the first host."""
    queue = [net.leaf_of(net.fabric.hosts[0].ports[0])]
    routes = {queue[0]: "0,1"}
    for switch in queue:
        for uplink in switch.downlinks + switch.uplinks:
            own, other, _ = _far_end(switch, uplink)
            if other not in routes:
                routes[other] = f"{routes[switch]},{own}"
                queue.append(other)
    return routes


def dump_fts(net: Switches, names: Sequence[str] | None = None) -> str:
    """Of the switches' LIDs, each table has only its own."""
    ports = [port for host in net.fabric.hosts for port in host.ports]
    last_lid = max(switch.lid for switch in net.switches)
    lines = []
    for switch, route in _directed_routes(net).items():
        lines += [f"Unicast lids [0x0-{last_lid:#x}] of switch DR path slid 0; dlid 0; {route} "
                  f"guid {switch.guid:#018x} ({switch.name}):",
                  "  Lid  Out   Destination", "       Port     Info "]
        lines += (f"{port.lid:#06x} {_out_port(net, switch, port):03} : (Channel Adapter portguid "
                  f"{port.guid:#018x}: '{_host_name(port, names)} {port.name}')" for port in ports)
        lines += [f"{switch.lid:#06x} 000 : (Switch portguid {switch.guid:#018x}: '{switch.name}')",
                  f"{len(ports) + 1} valid lids dumped "]
    return "\n".join(lines) + "\n"


def slurm_topology(net: Switches, names: Sequence[str] | None = None) -> str:
    """Slurm knows no ports, so a host is listed under the leaf of its first."""
    listed: set[Switch] = set()
    lines = []
    for switch in net.switches:
        nodes = [_host_name(port, names) for port in switch.ports if port is port.host.ports[0]]
        below = list(dict.fromkeys(uplink.lower.name for uplink in switch.downlinks
                                   if uplink.lower in listed))
        if nodes or below:
            listed.add(switch)
            lines.append(f"SwitchName={switch.name} {'Nodes' if nodes else 'Switches'}="
                         + ",".join(nodes or below))
    return "\n".join(lines) + "\n"


def cabling_plan(net: Switches, names: Sequence[str] | None = None) -> str:
    sockets = (net.socket_of(port) for host in net.fabric.hosts for port in host.ports)
    return "host,device,switch,switch_port\r\n" + "".join(
        f"{_host_name(socket.port, names)},{socket.port.name},{socket.leaf.name},"
        f"{socket.name}\r\n" for socket in sockets)
