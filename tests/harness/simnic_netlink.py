"""A simulated host's answers over netlink: counters, who holds its devices, DCB and routes."""

from __future__ import annotations

import errno
import socket
import struct
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from . import simnic_interfaces
from .simnic_interfaces import Interface, attribute

_HEADER = struct.Struct("IHHII")
_ERROR, _DONE, _MULTI = 2, 3, 2
_DUMP = 0x300
_GET_TO_NEW = 2  # between the types of a question about routes and of its answer
_GET_DCB = 78
_QP_GET, _PD_GET, _STAT_GET = (5 << 10 | command for command in (10, 14, 17))
# As rdma/rdma_netlink.h numbers them.
_QP_TABLE, _QP, _TYPE, _PID, _KERN_NAME = 19, 20, 26, 28, 29
_PD_TABLE, _PD, _COUNTER_TABLE, _COUNTER, _NAME, _VALUE = 46, 47, 80, 81, 82, 83
_RC, _UD = 2, 4


@dataclass
class Dcb:
    """The priorities with PFC, each DSCP's priority, and that of RoCE's UDP port."""

    pfc: Sequence[int] = ()
    dscp: Mapping[int, int] = field(default_factory=dict)
    roce: int | None = None


class Subject(Protocol):
    dcb: dict[str, Dcb]
    interfaces: list[Interface]
    kernel_connections: list[str | None]  # None makes the list end with an error

    def driver_counters(self, device_index: int) -> dict[str, int]: ...

    def domain_holders(self) -> list[int]: ...


def _text(kind: int, text: str) -> bytes:
    return attribute(kind, text.encode() + b"\0")


def _first_value(attributes: bytes) -> bytes:
    return attributes[4:struct.unpack_from("H", attributes)[0]]


def _dcb(settings: Dcb) -> bytes:
    entries = [(5, priority, dscp) for dscp, priority in settings.dscp.items()]
    entries += [] if settings.roce is None else [(3, settings.roce, 4791)]
    pfc = struct.pack("BB134x", 8, sum(1 << priority for priority in settings.pfc))
    table = (attribute(1, struct.pack("BBH", *entry)) for entry in entries)
    return bytes(4) + attribute(13, attribute(2, pfc), attribute(3, *table))


class Netlink:
    """Serves until it is closed. Until then and afterwards, the host has no netlink."""

    def __init__(self, path: Path, host: Subject) -> None:
        self._host = host
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(str(path))
        self._listener.listen(64)
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def close(self) -> None:
        if self._thread.is_alive():
            self._listener.shutdown(socket.SHUT_RDWR)
            self._thread.join()
        self._listener.close()

    def _serve(self) -> None:
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            with client:
                try:
                    self._answer(client)
                except ConnectionError:  # it wants no more, or has ended
                    pass

    def _answer(self, client: socket.socket) -> None:
        request = client.recv(4096)
        if not request:
            return
        (_, kind, asked_flags, _, _), body = _HEADER.unpack_from(request), request[_HEADER.size:]

        def send(kind: int, payload: bytes, flags: int = 0) -> None:
            client.send(_HEADER.pack(_HEADER.size + len(payload), kind, flags, 0, 0) + payload)

        def dump(table: int, entries: Iterable[bytes], error: int = 0) -> None:
            for entry in entries:
                send(kind, attribute(table, entry), _MULTI)
            send(_DONE, struct.pack("i", -error), _MULTI)

        if kind == _STAT_GET:
            send(kind, self._counters(struct.unpack("I", _first_value(body))[0]))
        elif kind == _PD_GET:
            asker = struct.unpack_from(
                "i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
            dump(_PD_TABLE, self._domains(asker))
        elif kind == _QP_GET:
            fails = None in self._host.kernel_connections
            dump(_QP_TABLE, self._queue_pairs(), errno.EIO if fails else 0)
        elif kind == _GET_DCB and (name := _first_value(body[4:])[:-1].decode()) in self._host.dcb:
            send(kind, _dcb(self._host.dcb[name]))
        elif kind in simnic_interfaces.QUESTIONS and asked_flags & _DUMP:
            for entry in simnic_interfaces.dump(self._host.interfaces, kind, body):
                send(kind - _GET_TO_NEW, entry, _MULTI)
            send(_DONE, bytes(4), _MULTI)
        elif kind in simnic_interfaces.QUESTIONS:
            found = simnic_interfaces.find(self._host.interfaces, kind, body)
            if found:
                send(kind - _GET_TO_NEW, found)
            else:
                send(_ERROR, struct.pack("i", -simnic_interfaces.QUESTIONS[kind]) + request)
        else:
            send(_ERROR, struct.pack("i", -errno.EOPNOTSUPP) + request)

    def _counters(self, device_index: int) -> bytes:
        return attribute(_COUNTER_TABLE, *(
            attribute(_COUNTER, _text(_NAME, name), attribute(_VALUE, struct.pack("Q", value)))
            for name, value in self._host.driver_counters(device_index).items()))

    def _domains(self, asker: int) -> Iterable[bytes]:
        """Each process is in a container of its own, and so is told no other's number."""
        yield attribute(_PD, _text(_KERN_NAME, "ib_core"))
        for pid in self._host.domain_holders():
            yield attribute(_PD, attribute(_PID, struct.pack("I", pid)) if pid == asker else b"")

    def _queue_pairs(self) -> Iterable[bytes]:
        connected = [(module, _RC) for module in self._host.kernel_connections if module]
        for module, kind in [("ib_ipoib", _UD), *connected]:
            yield attribute(_QP, attribute(_TYPE, bytes([kind])), _text(_KERN_NAME, module))
