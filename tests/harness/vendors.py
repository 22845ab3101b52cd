"""Hosts whose devices are the vendors' own providers over a stand-in for the kernel.

docs/vendors.md describes them.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from . import vendors_tree as tree
from .daemon import Daemon
from .paths import BUILD
from .simnic import _preload
from .vendors_defaults import complete, interfaces_of
from .vendors_drivers import PROVIDERS, RDMA_CORE
from .vendors_network import Namespace, SocketLender
from .vendors_shapes import Device, Gid, Interface, PciLink, Port, vpd

__all__ = ["Device", "Gid", "Host", "Interface", "PROVIDERS", "PciLink", "Port", "RDMA_CORE", "Rig",
           "vpd"]

LIBRARY = BUILD / "tests/vendors/libkernel.so"
INSTANT_MLX5 = BUILD / "tests/vendors/libinstant_mlx5.so"


class Host:
    """`devices` is its description, with the defaults filled in. `sysfs` is its /sys."""

    def __init__(self, rig: Rig, number: int, devices: Sequence[Device],
                 interfaces: Sequence[Interface], instant: bool) -> None:
        self.devices, others = complete(number, devices, interfaces)
        self._root = rig.directory / str(number)
        self.sysfs = self._root / "sys"
        tree.put(self._root, {"records": b"", "sys/class/infiniband_verbs/abi_version": 6})
        for position, device in enumerate(self.devices):
            tree.write_device(self._root, position, device)
        for interface in others:
            tree.write_interface(self.sysfs, interface)
        self.env = {"LD_PRELOAD": _preload(LIBRARY), "SYSFS_PATH": str(self.sysfs),
                    "VENDORS_HOST": str(self._root), "VENDORS_WIRE": str(rig.directory / "wire")}
        if instant:
            self.env["LD_PRELOAD"] += f" {INSTANT_MLX5}"
        self.wrapper: list[str] = []
        self.namespace: Namespace | None = None
        if everything := list(interfaces_of(self.devices, others)):
            self.namespace = rig.cleanup.enter_context(contextlib.closing(Namespace()))
            self.namespace.add(everything)
            self.wrapper = self.namespace.wrapper
            self.env["VENDORS_SOCKETS"] = str(rig.lender.path)

    def command(self, *words: str | int | Path) -> list[str]:
        """The command line that runs a program on this host."""
        variables = [f"{name}={value}" for name, value in self.env.items()]
        # The preloaded sanitizer would fail a stock program for its own leaks.
        return [*self.wrapper, "env", "LSAN_OPTIONS=detect_leaks=0", *variables, *map(str, words)]

    def device(self, name: str) -> Device:
        return {device.name: device for device in self.devices}[name]

    def port_directory(self, device: str, port: int = 1) -> Path:
        return self.sysfs / "class/infiniband" / device / f"ports/{port}"

    def change_port(self, device: str, port: int = 1, **changes: Any) -> None:
        """Changes a port's state, rate, MTU, LID or P_Keys. No event announces it."""
        described = self.device(device)
        described.ports = [dataclasses.replace(each, **changes) if number == port else each
                           for number, each in enumerate(described.ports, 1)]
        tree.write_port(self.port_directory(device, port), described.ports[port - 1])
        tree.write_node(self._root, self.devices.index(described), described)

    def block(self) -> None:
        """Drops every EFA packet to and from this host, as a closed security group does."""
        (self._root / "blocked").touch()

    def unblock(self) -> None:
        (self._root / "blocked").unlink()

    def counter(self, device: str, name: str, port: int = 1) -> int:
        return int(self._counter_file(device, name, port).read_text())

    def set_counter(self, device: str, name: str, value: int, port: int = 1) -> None:
        file = self._counter_file(device, name, port)
        tree.put(file.parent, {file.name: value})

    def _counter_file(self, device: str, name: str, port: int) -> Path:
        for file in self.port_directory(device, port).glob(f"*counters/{name}"):
            return file
        raise KeyError(f"{device} has no counter {name}")

    def records(self, call: str | None = None, **fields: object) -> list[dict[str, Any]]:
        """The requests "create_qp", "modify_qp" and "create_ah" that have these fields."""
        wanted = {**fields, **({"call": call} if call else {})}
        lines = (self._root / "records").read_text().split("\n")[:-1]
        return [record for record in map(json.loads, lines) if wanted.items() <= record.items()]

    def queue_pairs(self, **fields: object) -> list[dict[str, Any]]:
        """Each queue pair that was made, with every attribute that it was given afterwards."""
        made: list[dict[str, Any]] = []
        latest = {}
        for record in self.records(errno=0):
            call = record.pop("call")
            if call == "create_qp":
                made.append(record)
                latest[record["device"], record["qpn"]] = record
            elif call == "modify_qp":
                latest[record["device"], record["qpn"]].update(record)
        return [pair for pair in made if fields.items() <= pair.items()]


class Rig:
    """Makes hosts, and starts daemons on them with the `daemon` fixture. Close it."""

    def __init__(self, start_daemon: Callable[..., Daemon]) -> None:
        if not LIBRARY.is_file():
            raise FileNotFoundError(f"{LIBRARY} is not built: run ./dev build")
        self.hosts: list[Host] = []
        self._start_daemon = start_daemon
        # In memory, and short enough for a socket's name.
        self.directory = Path(tempfile.mkdtemp(prefix="vendors-", dir="/dev/shm"))
        self.cleanup = contextlib.ExitStack()
        self.cleanup.callback(shutil.rmtree, self.directory)
        (self.directory / "wire").mkdir()
        self.lender = SocketLender(self.directory / "sockets")
        self.cleanup.callback(self.lender.close)

    def close(self) -> None:
        self.cleanup.close()

    def add_host(self, *devices: Device, interfaces: Sequence[Interface] = (),
                 instant: bool = False) -> Host:
        """`interfaces` belong to no port. With `instant`, mlx5 completes every request at once."""
        self.hosts.append(Host(self, len(self.hosts) + 1, devices, interfaces, instant))
        return self.hosts[-1]

    def start(self, *devices: Device, interfaces: Sequence[Interface] = (),
              instant: bool = False, **options: Any) -> Daemon:
        """A daemon on a new host, which is its `nic`. Other options go to Daemon."""
        host = self.add_host(*devices, interfaces=interfaces, instant=instant)
        daemon = self._start_daemon(env=host.env | options.pop("env", {}), wrapper=host.wrapper,
                                    **options)
        self.cleanup.callback(daemon.stop)
        setattr(daemon, "nic", host)
        return daemon

    def pair(self, *devices: Device, **options: Any) -> tuple[Daemon, Daemon]:
        """Daemons on two hosts of the same shape."""
        return self.start(*devices, **options), self.start(*devices, **options)
