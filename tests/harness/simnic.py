"""A fabric of simulated RDMA hosts on this machine. docs/simnic.md describes it."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import fcntl
import functools
import ipaddress
import mmap
import os
import re
import shutil
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from . import simnic_layout as layout
from .paths import BUILD
from .simnic_counters import Counters
from .simnic_drivers import DRIVERS
from .simnic_layout import CALLS
from .simnic_interfaces import Interface
from .simnic_netlink import Dcb, Netlink

LIBRARY = BUILD / "tests/simnic/libsimnic.so"

LinkLayer = Literal["infiniband", "roce", "efa"]
Memlock = Literal["kernel", "always", "never"]

_MEMLOCK_RULES = ("kernel", "always", "never")
_MTUS = (256, 512, 1024, 2048, 4096)
_GID_IB, _GID_ROCE_V1, _GID_ROCE_V2 = range(3)
# Advertised Gb/s: libibverbs' codes for the speed and the width.
_LINKS = {2.5: (1, 1), 10: (1, 2), 25: (32, 1), 40: (4, 2), 50: (64, 1), 56: (16, 2),
          100: (32, 2), 200: (64, 2), 400: (128, 2), 800: (128, 4)}
_CLOCK_KHZ = 156_250
_FLOCK = struct.Struct("hhqqi4x")


@dataclass(frozen=True)
class PortSpec:
    """A device with one port. What is None follows from the host's and the port's number."""

    name: str | None = None
    link_layer: LinkLayer | None = None
    ip: str | None = None
    pci: str | None = None
    mtu: int = 4096
    link_gbps: float | None = None
    pkeys: Sequence[int] = (0xFFFF,)
    network: int | None = None
    numa_node: int = 0
    driver: str = "mlx5"
    netdev: str | None = None


class Lane:
    """One direction of a port, or of the path between two. Changes take effect at once."""

    def __init__(self, shared: layout.Lane) -> None:
        self._shared = shared

    def set_rate(self, bits_per_s: float | None) -> None:
        """Limit the payload rate; None lifts the limit."""
        self._shared.bits_per_s = round(bits_per_s or 0)
        self._shared.free_at_ns = 0

    def set_burst(self, seconds: float) -> None:
        """After a pause, let this much of the rate's traffic pass at once, as a shaper does."""
        self._shared.burst_ns = round(seconds * 1e9)

    def set_loss(self, ratio: float) -> None:
        self._shared.loss_ppb = round(ratio * 1e9)

    def set_delay(self, seconds: float) -> None:
        self._shared.delay_ns = round(seconds * 1e9)

    def block(self, above_bytes: int | None = None) -> None:
        """Drop every packet, or those with more payload than above_bytes."""
        self._shared.blocked_from_bytes = 1 if above_bytes is None else above_bytes + 2

    def unblock(self) -> None:
        self._shared.blocked_from_bytes = 0


class TwoLanes:
    """Rate, loss and block act on both directions."""

    def __init__(self, *lanes: Lane) -> None:
        self._lanes = lanes

    def set_rate(self, bits_per_s: float | None) -> None:
        for lane in self._lanes:
            lane.set_rate(bits_per_s)

    def set_loss(self, ratio: float) -> None:
        for lane in self._lanes:
            lane.set_loss(ratio)

    def block(self, above_bytes: int | None = None) -> None:
        for lane in self._lanes:
            lane.block(above_bytes)

    def unblock(self) -> None:
        for lane in self._lanes:
            lane.unblock()


class Port(TwoLanes):
    """A device and its port, whose lanes are `send` and `receive`."""

    def __init__(self, host: Host, index: int, spec: PortSpec) -> None:
        fabric = host.fabric
        self.host = host
        self.name = spec.name or f"sim{index}"
        self.pci = spec.pci or f"0000:{0x10 * (index + 1):02x}:00.0"
        self.link_layer = spec.link_layer or fabric.link_layer
        self.lid = host.index * layout.MAX_PORTS + index + 1
        self.guid = 0x0200_5100_0000_0000 | self.lid
        self.netdev = spec.netdev or f"simnet{index}"
        self.ip: str | None = None
        self.sysfs = host.sysfs / "class/infiniband" / self.name
        self._pci_path = host.sysfs / "devices" / self.pci
        self._files = self._pci_path / "infiniband" / self.name
        self._node = host.sysfs / f"class/infiniband_verbs/uverbs{index}"
        self._shared = shared = fabric.shared.ports[self.lid - 1]
        self.send = Lane(shared.send)
        self.receive = Lane(shared.receive)
        super().__init__(self.send, self.receive)

        shared.name = self.name.encode()
        shared.guid = self.guid
        shared.link_layer = ("efa", "infiniband", "roce").index(self.link_layer)
        rail = index if fabric.isolated_rails else 0
        shared.network = rail if spec.network is None else spec.network
        shared.pkeys[:len(spec.pkeys)] = spec.pkeys
        self._make_sysfs(spec.numa_node)
        self.set_firmware("simnic")
        (self._files / "ports/1/pkeys").mkdir()
        for place, pkey in enumerate(shared.pkeys):
            (self._files / f"ports/1/pkeys/{place}").write_text(f"{pkey:#06x}\n")
        self.counters = self._make_counters(spec)
        self._netdev = host.sysfs / "class/net" / self.netdev
        self._make_port_files(spec)
        if spec.netdev:
            self._make_netdev(spec.netdev)
        if spec.link_gbps is None:
            # As with Soft-RoCE, whose mark this is, the rate says nothing of what it carries.
            self.set_link_gbps(100)
            (self._files / "parent").write_text("sim\n")
        else:
            self.set_link_gbps(spec.link_gbps)
        link_local = struct.pack(">QQ", 0xFE80 << 48, shared.guid)
        if self.link_layer != "roce":
            self._set_gid(0, link_local, _GID_IB)
        else:
            self._set_gid(0, link_local, _GID_ROCE_V1)
            self._set_gid(1, link_local, _GID_ROCE_V2)
            default_ip = ipaddress.IPv4Address(f"198.18.{index * 8}.1") + host.index
            self.set_ip(spec.ip or str(default_ip))

    def _make_sysfs(self, numa_node: int) -> None:
        (self._files / "ports/1").mkdir(parents=True)
        cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))))
        for name, value in (("numa_node", numa_node), ("local_cpulist", cpus),
                            ("max_link_speed", "16.0 GT/s PCIe"), ("max_link_width", 16)):
            (self._pci_path / name).write_text(f"{value}\n")
        self.set_pcie()
        (self._files / "device").symlink_to(self._pci_path)
        self.sysfs.symlink_to(self._files)

    def _show(self, name: str, value: object) -> None:
        """Replace a file in the port's directory, or at an absolute path, as a whole."""
        file = self._files / "ports/1" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(f".{file.name}")
        draft.write_text(f"{value}\n")
        draft.replace(file)

    def _show_state(self) -> None:
        down = self._shared.flaps % 2
        self._show("phys_state", "3: Disabled" if down else "5: LinkUp")
        self._show("state", "1: DOWN" if down else "4: ACTIVE")

    def _make_port_files(self, spec: PortSpec) -> None:
        self._show_state()
        if self.link_layer == "infiniband":
            self._shared.mtu = _MTUS.index(spec.mtu) + 1
            self._show("link_layer", "InfiniBand")
            self._show("lid", hex(self.lid))
        elif self.link_layer == "efa":
            self._shared.mtu = _MTUS.index(spec.mtu) + 1
            self._show("link_layer", "Unknown")
        else:
            self.set_mtu(spec.mtu)
            self._show("link_layer", "Ethernet")
            self._show("gid_attrs/ndevs/0", self._netdev.name)

    def _make_counters(self, spec: PortSpec) -> Counters:
        live = self.host.fabric.directory / f"counters/{self.lid}"
        device = live if self.host.container else self._files
        driver = "efa" if self.link_layer == "efa" else spec.driver
        return Counters(DRIVERS[driver], self._shared, live, {
            "counters": device / "ports/1/counters",
            "hw_counters": device / "ports/1/hw_counters",
            "device": device / "hw_counters",
            "ethtool": self.host.sysfs / f"class/net/{spec.netdev}/ethtool"})

    def _make_netdev(self, name: str) -> None:
        """It exists only in sysfs, for ethtool and for netlink, and its own counters stay at 0."""
        directory = self._netdev
        for file, value in ((self._files / "ports/1/gid_attrs/ndevs/0", name),
                            (directory / "type", 1), (directory / "carrier_down_count", 0),
                            (directory / "statistics/tx_bytes", 0),
                            (directory / "statistics/rx_bytes", 0)):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{value}\n")
        (directory / "device").symlink_to(self._pci_path)

    def _set_gid(self, index: int, raw: bytes, gid_type: int) -> None:
        self._shared.gids[index].raw[:] = raw
        self._shared.gids[index].type = gid_type
        if any(raw):
            self._show(f"gids/{index}", raw.hex(":", 2))
        else:  # the kernel's file is unreadable
            (self._files / f"ports/1/gids/{index}").unlink(missing_ok=True)

    def set_ip(self, ip: str, gid_index: int = 2) -> None:
        """Give a RoCE port its address, as v1 at gid_index and v2 at the next."""
        for index in range(2, layout.MAX_GIDS):
            self._set_gid(index, bytes(16), 0)
        self.ip = ip
        self.add_ip(ip, gid_index)

    def add_ip(self, ip: str, gid_index: int) -> None:
        address = ipaddress.ip_address(ip)
        raw = address.packed if address.version == 6 else bytes(10) + b"\xff\xff" + address.packed
        self._set_gid(gid_index, raw, _GID_ROCE_V1)
        self._set_gid(gid_index + 1, raw, _GID_ROCE_V2)
        self._shared.gid_changes += 1
        self.host.announce()

    @property
    def interface_mtu(self) -> int:
        return int((self._netdev / "mtu").read_text())

    def set_mtu(self, mtu: int) -> None:
        """On InfiniBand that takes a new link, and on RoCE a new MTU of the interface."""
        self._shared.mtu = _MTUS.index(mtu) + 1
        if self.link_layer == "infiniband":
            self._count_link_down()
        else:
            self._show(str(self._netdev / "mtu"), mtu + 104)

    def _count_link_down(self) -> None:
        with contextlib.suppress(KeyError):  # not every driver has it
            self.add_to_counter("link_downed", 1)

    def set_link_gbps(self, gbps: float) -> None:
        """Advertise this rate as hardware does, so that tests are held to it.

        set_rate changes what the port carries.
        """
        (self._files / "parent").unlink(missing_ok=True)
        self._shared.speed, self._shared.width = _LINKS[gbps]
        self._show("rate", f"{gbps:g} Gb/sec")

    def set_firmware(self, version: str) -> None:
        self._shared.firmware = version.encode()
        self._show(str(self._files / "fw_ver"), version)

    def set_queue(self, buffer_bytes: int, ecn_bytes: int = 0, lossless: Sequence[int] = (),
                  clears_dscp: bool = False, drops_cnps: bool = False) -> None:
        """Put a switch's queue before this port, which drains at the rate of `receive`."""
        self._shared.queue = layout.Queue(
            buffer_bytes, ecn_bytes, sum(1 << priority for priority in lossless), clears_dscp,
            drops_cnps)

    def ignore_cnps(self) -> None:
        self._shared.ignores_cnps = True

    def set_pcie(self, width: int = 16, gt_per_s: float = 16.0) -> None:
        (self._pci_path / "current_link_width").write_text(f"{width}\n")
        (self._pci_path / "current_link_speed").write_text(f"{gt_per_s:.1f} GT/s PCIe\n")

    def down(self) -> None:
        if self._shared.flaps % 2 == 0:
            self._shared.flaps += 1
            self._count_link_down()
            self._show_state()
            self.host.announce()

    def up(self) -> None:
        self._shared.flaps += self._shared.flaps % 2
        self._show_state()
        self.host.announce()

    def remove(self) -> None:
        """Unplug the device. Contexts that are open on it stay dead after restore."""
        self.sysfs.unlink()
        self._shared.removals += 1
        self.host.announce()

    def restore(self) -> None:
        self.sysfs.symlink_to(self._files)
        self._shared.removals += 1

    def rename(self, name: str) -> None:
        """As with libibverbs, a process that has listed the device keeps the old name."""
        old, self.sysfs = self.sysfs, self.sysfs.with_name(name)
        self.name = name
        self._shared.name = name.encode()
        self.sysfs.symlink_to(self._files)
        self._node.mkdir(parents=True, exist_ok=True)  # only a renamed device needs one
        (self._node / "new").write_text(f"{name}\n")
        (self._node / "new").replace(self._node / "ibdev")
        old.unlink()

    def refuse_open(self, error: int = errno.EACCES) -> None:
        """Make ibv_open_device fail; 0 lets it work again.

        EACCES and EPERM bar the node. Other errors are the firmware's, which fails sysfs too.
        """
        self._shared.open_errno = error
        if error in (0, errno.EACCES, errno.EPERM):
            self._show_state()
        else:
            self._show("state", "")

    def hang(self, call: str) -> None:
        """Keep this call on this device from returning, until `answer`."""
        self._shared.hanging_calls |= 1 << CALLS.index(call)
        if call == "ibv_query_port":  # the kernel makes that query for a reader of `state`
            os.mkfifo(self._files / "ports/1/.pipe")
            (self._files / "ports/1/.pipe").replace(self._files / "ports/1/state")

    def answer(self) -> None:
        self._shared.hanging_calls = 0
        readers_wait_on = os.open(self._files / "ports/1/state", os.O_RDWR)
        self._show_state()
        os.close(readers_wait_on)

    def corrupt(self, nth: int = 1, offset: int = 0, size: int | None = None) -> None:
        """Invert a byte of the nth payload to leave this port that has that byte (and size)."""
        self._shared.corrupt_offset = offset
        self._shared.corrupt_size = size or 0
        self._shared.corrupt_countdown = nth

    def counter(self, name: str) -> int:
        return self.counters.read(name)

    def add_to_counter(self, name: str, amount: int) -> None:
        self.counters.add(name, amount)

    def break_counter(self, name: str) -> None:
        """Make reading a counter fail, for root too."""
        file = self.counters.file(name)
        file.unlink()
        file.symlink_to(self._pci_path)


class Host:
    """Processes started with env() see this host's devices."""

    def __init__(self, fabric: Fabric, index: int, specs: Sequence[PortSpec],
                 instant: bool, container: bool) -> None:
        self.fabric = fabric
        self.index = index
        self.instant = instant
        self.container = container
        self.dcb: dict[str, Dcb] = {}
        self.kernel_connections: list[str | None] = []
        self.interfaces: list[Interface] = []
        self.variables: dict[str, str] = {}
        self._directory = fabric.directory / str(index)
        self._shared = fabric.shared.hosts[index]
        self.sysfs: Path = self._directory / "sys"
        (self.sysfs / "class/infiniband").mkdir(parents=True)
        self.ports = [Port(self, number, spec) for number, spec in enumerate(specs)]
        self._shared.port_count = len(specs)
        self.netlink: Netlink | None = None
        if container or any(spec.netdev for spec in specs):
            self.serve_netlink()

    def serve_netlink(self) -> None:
        self.netlink = self.netlink or Netlink(self._directory / "netlink", self)

    def close(self) -> None:
        if self.netlink:
            self.netlink.close()
        for port in self.ports:
            port.counters.close()

    def driver_counters(self, device_index: int) -> dict[str, int]:
        files = self.ports[device_index].counters.directories["hw_counters"].glob("*")
        return {file.name: int(file.read_text()) for file in files if file.is_file()}

    def domain_holders(self) -> list[int]:
        """The living processes that have a protection domain, on any of the host's devices."""
        return [self._shared.pids[process] for process, row in enumerate(self._shared.objects)
                if row[layout.OBJECTS.index("pds")] and self.fabric.is_alive(self.index, process)]

    def env(self) -> dict[str, str]:
        """The variables to add to a process's environment."""
        return {
            "LD_PRELOAD": _preload(self.fabric.library),
            "SIMNIC_FABRIC": str(self.fabric.directory),
            "SIMNIC_HOST": str(self.index),
            "SIMNIC_INSTANT": str(int(self.instant)),
            **self.variables,
        }

    def announce(self) -> None:
        """Have this host's processes look at their ports, and raise events for what changed."""
        for path in self._directory.glob("nic*"):
            with socket.socket(socket.AF_UNIX) as knock:
                knock.setblocking(False)
                knock.connect_ex(str(path))  # refused where the process has ended

    def _call(self, name: str) -> layout.CallRecord:
        if name not in CALLS:
            raise KeyError(f"{name} is not one of {', '.join(CALLS)}")
        record: layout.CallRecord = self._shared.calls[CALLS.index(name)]
        return record

    def fail_call(self, name: str, nth: int = 1, error: int = errno.EIO,
                  times: int | None = 1) -> None:
        """Fail the nth call from now, and times in all; None is for ever."""
        record = self._call(name)
        record.fail_until = 0
        record.fail_errno = error
        record.fail_from = record.count + nth
        record.fail_until = 2**64 - 1 if times is None else record.fail_from + times

    def delay_call(self, name: str, seconds: float) -> None:
        self._call(name).delay_ns = round(seconds * 1e9)

    def clear_call_faults(self) -> None:
        for record in self._shared.calls:
            record.fail_until = record.delay_ns = 0

    def calls(self) -> dict[str, int]:
        """How often each call has been made on this host, leaving out those never made."""
        return {name: call.count for name, call in zip(CALLS, self._shared.calls) if call.count}

    def failed_calls(self) -> dict[str, int]:
        """How often fail_call has struck."""
        return {name: call.failed for name, call in zip(CALLS, self._shared.calls) if call.failed}

    def allow_paging(self, rc_odp_caps: int) -> None:
        self._shared.rc_paging = rc_odp_caps

    def take_seen(self) -> tuple[int, int]:
        """As bit sets, the flags of registrations and the vectors of CQs since the last call."""
        seen = self._shared.access_seen, self._shared.vectors_seen
        self._shared.access_seen = self._shared.vectors_seen = 0
        return seen

    def objects(self) -> dict[str, int]:
        """What this host's living processes hold, by the names in simnic_layout.OBJECTS."""
        rows = [row for process, row in enumerate(self._shared.objects)
                if any(row) and self.fabric.is_alive(self.index, process)]
        return {name: sum(row[i] for row in rows) for i, name in enumerate(layout.OBJECTS)}


class Fabric:
    """Hosts that can reach each other. Close it, or use it in a with statement."""

    def __init__(self, link_layer: LinkLayer = "infiniband", isolated_rails: bool = False,
                 library: Path = LIBRARY) -> None:
        if not library.is_file():
            raise FileNotFoundError(f"{library} is not built: run ./dev build")
        self.library = library.resolve()
        self.link_layer = link_layer
        self.isolated_rails = isolated_rails
        self.hosts: list[Host] = []
        self.plug_in: Callable[[Host], None] = lambda host: None
        # In memory, and short enough for a socket's name.
        self.directory = Path(tempfile.mkdtemp(prefix="simnic-", dir="/dev/shm"))
        self._file = (self.directory / "fabric").open("w+b")
        self._file.truncate(ctypes.sizeof(layout.Fabric))
        self.shared = layout.Fabric.from_buffer(mmap.mmap(self._file.fileno(), 0))

    def __enter__(self) -> Fabric:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for host in self.hosts:
            host.close()
        self._file.close()
        shutil.rmtree(self.directory, ignore_errors=True)

    def add_host(self, ports: int | Sequence[PortSpec] = 1, *, instant: bool = False,
                 bits_per_s: float | None = None, max_qp: int = 65536, max_qp_wr: int = 16384,
                 max_cqe: int = 1 << 20, max_inline: int = 220, max_rd_atomic: int = 16,
                 max_srq: int = 1024, atomics: bool = True, memlock: Memlock = "kernel",
                 container: bool = False, timestamps: bool = False,
                 srd_verbs: str = "read write") -> Host:
        specs = [PortSpec()] * ports if isinstance(ports, int) else ports
        if len(specs) > layout.MAX_PORTS:
            raise ValueError(f"a host has {layout.MAX_PORTS} ports at most")
        shared = self.shared.hosts[len(self.hosts)]
        shared.max_qp, shared.max_qp_wr, shared.max_cqe = max_qp, max_qp_wr, max_cqe
        shared.max_inline, shared.max_rd_atomic = max_inline, max_rd_atomic
        shared.max_srq, shared.atomics = max_srq, atomics
        shared.memlock_rule = _MEMLOCK_RULES.index(memlock)
        shared.clock_khz = _CLOCK_KHZ if timestamps else 0
        # Each clock wraps at a time of its own, and early enough for a test to see it.
        shared.clock_wraps_ns = time.monotonic_ns() + (30 + len(self.hosts)) * 100_000_000
        host = Host(self, len(self.hosts), specs, instant, container)
        for port in host.ports:
            port.set_rate(bits_per_s)
        if any(port.link_layer == "efa" for port in host.ports):
            host.variables.update(LD_LIBRARY_PATH=str(self.library.parent),
                                  SIMNIC_SRD_VERBS=srd_verbs)
        self.hosts.append(host)
        self.plug_in(host)
        self.shared.host_count = len(self.hosts)
        return host

    def path(self, source: Port, target: Port) -> Lane:
        """The lane that only packets from source to target pass."""
        for pair in self.shared.paths[:self.shared.path_count]:
            if (pair.from_lid, pair.to_lid) == (source.lid, target.lid):
                return Lane(pair.lane)
        pair = self.shared.paths[self.shared.path_count]
        pair.from_lid, pair.to_lid = source.lid, target.lid
        self.shared.path_count += 1
        return Lane(pair.lane)

    def is_alive(self, host: int, process: int) -> bool:
        """Whether a process holds that number's byte of the shared file."""
        query = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, host * layout.MAX_PROCESSES + process, 1, 0)
        lock_type: int = _FLOCK.unpack(fcntl.fcntl(self._file, fcntl.F_OFD_GETLK, query))[0]
        return lock_type != fcntl.F_UNLCK


@functools.cache
def _preload(library: Path) -> str:
    """The library, after the runtime of its sanitizer, which insists on being loaded first."""
    # ldd fails on a cross build, which has no sanitizer.
    needs = subprocess.run(["ldd", library], capture_output=True, text=True).stdout
    return " ".join([*re.findall(r"=> (\S*/lib[at]san\.so\S*)", needs), str(library)])
