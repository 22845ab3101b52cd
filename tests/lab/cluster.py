"""The lab as a whole: taking turns, booting guests and ending them."""

import fcntl
import json
import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from . import image, qemu
from .errors import EmulatorFault, LabError, say
from .leaf_spine import LeafSpine
from .node import Node

# Fixed paths: TMPDIR differs between shells, and Unix socket names must be short.
TURN_LOCK = Path("/tmp/rdmabench-lab.lock")
STATE = Path(f"/tmp/rdmabench-lab-{os.getuid()}")
STANDING = STATE / "standing.json"
BOOT_TIMEOUT_S = 300

AnyLab = TypeVar("AnyLab", bound="Lab")


def standing_lab() -> dict[str, Any] | None:
    """The record of a lab that `./dev lab up` left running. Its keeper holds a lock on it."""
    try:
        with STANDING.open() as file:
            if STATE.lstat().st_uid != os.getuid() or _try_lock(file.fileno(), fcntl.LOCK_SH):
                return None
            record: dict[str, Any] = json.load(file)
            return record
    except FileNotFoundError:
        return None


def standing_nodes(record: dict[str, Any]) -> dict[int, Node]:
    return {int(number): Node(int(number), record["secret"], *ports)
            for number, ports in record["ports"].items()}


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def take_turn() -> int:
    """One user at a time on a machine, as two would spoil each other's figures.

    Closing the returned descriptor ends the turn.
    """
    descriptor = os.open(TURN_LOCK, os.O_RDONLY | (0 if TURN_LOCK.exists() else os.O_CREAT), 0o644)
    if not _try_lock(descriptor, fcntl.LOCK_EX):
        say(f"in use; waiting for {TURN_LOCK}")
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def _free_ports(count: int) -> list[int]:
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


class Lab:
    """A context manager. It joins the standing lab if there is one, else starts its own.

    Guests die with the thread that booted them, so call this class from the main thread.
    """

    def __init__(self) -> None:
        self._turn: int | None = None
        self._hubs: subprocess.Popen[bytes] | None = None
        self._guests: dict[int, subprocess.Popen[bytes]] = {}
        self._nodes: dict[int, Node] = {}
        self._ports: dict[int, list[int]] = {}
        self._secret = secrets.token_hex(16)
        self.accelerator = ""

    def __enter__(self: AnyLab) -> AnyLab:
        self._turn = take_turn()
        try:
            record = standing_lab()
            if record:
                self._join(record)
            else:
                self._create()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        for number in list(self._guests):
            self.power_off(number)
        if self._hubs:
            self._hubs.kill()
            self._hubs.wait()
            shutil.rmtree(STATE, ignore_errors=True)
        self._end_turn()

    def nodes(self, count: int = 2) -> list[Node]:
        """Returns node1 to node`count`, booting those that are not up yet."""
        numbers = range(1, count + 1)
        self.boot([number for number in numbers if number not in self._nodes])
        return [self._nodes[number] for number in numbers]

    def boot(self, numbers: list[int], cpus: int | None = None, init: str = "") -> list[Node]:
        """Boots these guests together. `init` is a program and its kernel arguments, to be run as
        process 1. For a guest unlike the rest, take number 4 and power it off before and after.
        """
        if not numbers:
            return []
        for number in numbers:
            if not 1 <= number <= qemu.MAX_NODES or number in self._nodes:
                raise LabError(f"cannot boot node{number}: it is up, or not among node1 to "
                               f"node{qemu.MAX_NODES}")
        how = "KVM" if self.accelerator == "kvm" else "emulation"
        say(f"booting {', '.join(f'node{number}' for number in numbers)} under {how}")
        ports = _free_ports(2 * len(numbers))
        try:
            for number in numbers:
                api_port, shell_port = self._ports[number] = [ports.pop(), ports.pop()]
                self._guests[number] = qemu.start_guest(
                    STATE, number, accelerator=self.accelerator,
                    cpus=cpus or int(os.environ.get("RDMABENCH_LAB_CPUS", "1")),
                    init=f"lab_init={init}" if init else "",
                    api_port=api_port, shell_port=shell_port)
            return [self._await_guest(number) for number in numbers]
        except BaseException:
            for number in numbers:
                self.power_off(number)
            raise

    def power_off(self, number: int) -> None:
        if number in self._guests:
            guest = self._guests.pop(number)
            guest.kill()
            guest.wait()
            self._nodes.pop(number, None)
        elif number in self._nodes:
            raise LabError(f"node{number} belongs to the standing lab; `./dev lab down` ends it")

    def use_routed_addresses(self) -> None:
        """Puts each port of the running guests in a subnet of its own, until reset()."""
        for node in self._nodes.values():
            node.set_up_network(routed=True)

    def leaf_spine(self, leaves: int = 2, **options: Any) -> LeafSpine:
        """Puts rail 0 of the first guests behind a leaf each, until reset(). The next guest holds
        the switches. The options are LeafSpine's.
        """
        *hosts, switches = self.nodes(leaves + 1)
        return LeafSpine(hosts, switches, **options)

    def reset(self) -> None:
        """Raises if a guest has died, but leaves the lab fit for use: nodes() boots a new one."""
        dead = [number for number, guest in self._guests.items() if guest.poll() is not None]
        for number in dead:
            self.power_off(number)
        self._reset_guests()
        if dead:
            console = _console(dead[0])
            kind = EmulatorFault if qemu.emulator_is_at_fault(console) else LabError
            raise kind(f"node{dead[0]} died:\n{console[-8000:]}")

    def consoles(self) -> dict[str, str]:
        """What each guest's kernel has printed, by the guest's name."""
        return {node.name: _console(node.number) for node in self._nodes.values()}

    def stand(self) -> None:
        """Lets others take turns on this lab for as long as this process lives."""
        descriptor = os.open(STANDING, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        os.write(descriptor, json.dumps({
            "pid": os.getpid(), "secret": self._secret, "accelerator": self.accelerator,
            "ports": self._ports}).encode())
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        self._end_turn()

    def _reset_guests(self) -> None:
        for node in self._nodes.values():
            node.reset()

    def _end_turn(self) -> None:
        if self._turn is not None:
            os.close(self._turn)
            self._turn = None

    def _join(self, record: dict[str, Any]) -> None:
        say("using the standing lab")
        self._secret, self.accelerator = record["secret"], record["accelerator"]
        self._nodes = standing_nodes(record)
        for node in self._nodes.values():
            node.take_over()

    def _create(self) -> None:
        kernel = image.fetch_kernel()
        shutil.rmtree(STATE, ignore_errors=True)
        STATE.mkdir(mode=0o700)
        (STATE / "vmlinuz").symlink_to(kernel / "vmlinuz")
        image.pack_initrd(kernel, self._secret, STATE / "initrd")
        self.accelerator = qemu.choose_accelerator(kernel / "vmlinuz")
        self._hubs = qemu.start_hubs(STATE)
        cables = [qemu.cable(STATE, network, qemu.MAX_NODES) for network in qemu.NETWORKS]
        _await(self._hubs, STATE / "hubs.log", lambda: all(path.exists() for path in cables))

    def _await_guest(self, number: int) -> Node:
        log = STATE / f"node{number}.log"
        _await(self._guests[number], log, lambda: b"lab guest is ready" in log.read_bytes())
        node = Node(number, self._secret, *self._ports[number])
        node.set_up_network()
        self._nodes[number] = node
        return node


def _console(number: int) -> str:
    return (STATE / f"node{number}.log").read_text(errors="replace")


def _await(process: subprocess.Popen[bytes], log: Path, ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + BOOT_TIMEOUT_S
    while not ready():
        if process.poll() is not None or time.monotonic() > deadline:
            raise LabError(f"{log.stem} did not start:\n{log.read_text(errors='replace')[-4000:]}")
        time.sleep(0.1)
