"""The IPv4 interfaces of a simulated host, with their routes and neighbours as netlink has them."""

from __future__ import annotations

import errno
import socket
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface, IPv4Network

FABRIC_NETWORK = IPv4Network("198.18.0.0/15")

_GET_LINK, _GET_ROUTE, _GET_NEIGHBOUR = 18, 26, 30
# With the error for something that is not there.
QUESTIONS = {_GET_LINK: errno.ENODEV, _GET_ROUTE: errno.EHOSTUNREACH, _GET_NEIGHBOUR: errno.ENOENT}

_LINK = struct.Struct("BxHiII")
_ROUTE = struct.Struct("8BI")
_NEIGHBOUR = struct.Struct("B3xiHBB")
# As linux/rtnetlink.h, if_link.h and neighbour.h number them.
_LINK_NAME, _LINK_MTU = 3, 4
_DESTINATION, _SOURCE, _OUT, _GATEWAY, _PRIORITY, _PREFERRED_SOURCE = 1, 2, 4, 5, 6, 7
_HARDWARE_ADDRESS = 2
_ETHERNET, _UP, _MAIN_TABLE, _STATIC, _SCOPE_LINK, _UNICAST = 1, 1, 254, 4, 253, 1
_REACHABLE, _FAILED = 0x02, 0x20


@dataclass
class Interface:
    name: str
    index: int
    mtu: Callable[[], int]
    address: IPv4Interface
    gateway: IPv4Address | None
    gateway_mac: bytes | None  # None when the gateway does not answer


def attribute(kind: int, *parts: bytes) -> bytes:
    payload = b"".join(parts)
    return struct.pack("HH", 4 + len(payload), kind) + payload + bytes(-len(payload) % 4)


def _number(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("I", value))


def _attributes(data: bytes) -> dict[int, bytes]:
    found = {}
    while len(data) >= 4:
        length, kind = struct.unpack_from("HH", data)
        found[kind] = data[4:length]
        data = data[max(4, length + -length % 4):]
    return found


def _link(interface: Interface) -> bytes:
    return (_LINK.pack(socket.AF_UNSPEC, _ETHERNET, interface.index, _UP, 0)
            + attribute(_LINK_NAME, interface.name.encode(), b"\0")
            + _number(_LINK_MTU, interface.mtu()))


def _route(interface: Interface, to: IPv4Network, gateway: IPv4Address | None) -> bytes:
    scope = 0 if gateway else _SCOPE_LINK
    return (_ROUTE.pack(socket.AF_INET, to.prefixlen, 0, 0, _MAIN_TABLE, _STATIC, scope,
                        _UNICAST, 0)
            + attribute(_DESTINATION, to.network_address.packed)
            + _number(_OUT, interface.index) + _number(_PRIORITY, interface.index)
            + attribute(_PREFERRED_SOURCE, interface.address.packed)
            + (attribute(_GATEWAY, gateway.packed) if gateway else b""))


def _routes(interface: Interface) -> Iterator[tuple[IPv4Network, IPv4Address | None]]:
    """The longest prefix first."""
    yield interface.address.network, None
    if interface.gateway:
        yield FABRIC_NETWORK, interface.gateway


def _neighbour(interface: Interface, gateway: IPv4Address) -> bytes:
    mac = interface.gateway_mac
    state = _REACHABLE if mac else _FAILED
    return (_NEIGHBOUR.pack(socket.AF_INET, interface.index, state, 0, _UNICAST)
            + attribute(_DESTINATION, gateway.packed)
            + (attribute(_HARDWARE_ADDRESS, mac) if mac else b""))


def dump(interfaces: Sequence[Interface], question: int, body: bytes) -> Iterator[bytes]:
    wants_ipv4 = body[0] in (socket.AF_UNSPEC, socket.AF_INET)
    for interface in interfaces:
        if question == _GET_LINK:
            yield _link(interface)
        elif question == _GET_ROUTE and wants_ipv4:
            yield from (_route(interface, *route) for route in _routes(interface))
        elif question == _GET_NEIGHBOUR and wants_ipv4 and interface.gateway:
            yield _neighbour(interface, interface.gateway)


def _find_link(interface: Interface, body: bytes) -> bytes | None:
    name = _attributes(body[_LINK.size:]).get(_LINK_NAME, b"").rstrip(b"\0").decode()
    is_meant = name == interface.name or _LINK.unpack_from(body)[2] == interface.index
    return _link(interface) if is_meant else None


def _find_route(interface: Interface, body: bytes) -> bytes | None:
    asked = _attributes(body[_ROUTE.size:])
    own = {_OUT: struct.pack("I", interface.index), _SOURCE: interface.address.packed}
    if body[0] != socket.AF_INET or any(asked.get(kind, own[kind]) != own[kind] for kind in own):
        return None
    to = IPv4Address(asked[_DESTINATION])
    return next((_route(interface, network, gateway)
                 for network, gateway in _routes(interface) if to in network), None)


def _find_neighbour(interface: Interface, body: bytes) -> bytes | None:
    asked = _NEIGHBOUR.unpack_from(body)[1], _attributes(body[_NEIGHBOUR.size:]).get(_DESTINATION)
    if interface.gateway and asked == (interface.index, interface.gateway.packed):
        return _neighbour(interface, interface.gateway)
    return None


def find(interfaces: Sequence[Interface], question: int, body: bytes) -> bytes | None:
    """The answer to a question about one link, route or neighbour."""
    look = {_GET_LINK: _find_link, _GET_ROUTE: _find_route, _GET_NEIGHBOUR: _find_neighbour}
    return next(filter(None, (look[question](interface, body) for interface in interfaces)), None)
