"""QEMU processes: the guests, and one more that holds the hubs between them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from .errors import LabError

QEMU = "qemu-system-x86_64"
MAX_NODES = 4
NETWORKS = (1, 2, 3)  # a guest's eth1 (management), eth2 and eth3 (the rails)
API_PORT = 14791
SHELL_PORT = 7000
BARE = ["-nodefaults", "-no-user-config", "-display", "none", "-no-reboot"]


def choose_accelerator(kernel: Path) -> str:
    """Returns "kvm" or "tcg", which is emulation."""
    choice = os.environ.get("RDMABENCH_LAB_ACCEL", "auto")
    if choice not in ("auto", "kvm", "tcg"):
        raise LabError(f"RDMABENCH_LAB_ACCEL is {choice!r}; it takes auto, kvm or tcg")
    if choice != "auto":
        return choice
    return "kvm" if _kvm_boots(kernel) else "tcg"


def _kvm_boots(kernel: Path) -> bool:
    """Inside a virtual machine, /dev/kvm may open and still not run an ordinary kernel."""
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    if not re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text()):
        return False
    command = [QEMU, *BARE, "-accel", "kvm", "-cpu", "max", "-m", "256", "-serial", "stdio",
               "-kernel", str(kernel), "-append", "console=ttyS0 quiet panic=-1"]
    try:
        done = subprocess.run(_tied(command), input=b"", capture_output=True, timeout=10)
    except subprocess.TimeoutExpired:
        return False
    return b"Unable to mount root" in done.stdout


def emulator_is_at_fault(console: str) -> bool:
    """QEMU 7.2 now and then garbles a guest's flags. No real CPU has any above bit 21."""
    return any(int(flags, 16) >> 22 for flags in re.findall(r"EFLAGS: ([0-9a-f]+)", console))


def _tied(command: list[str]) -> list[str]:
    """The kernel kills the command when the calling thread ends, however that happens."""
    if not shutil.which(command[0]):
        raise LabError(f"{command[0]} is missing; `./dev lab up` installs it")
    return ["setpriv", "--pdeathsig", "KILL", *command]


def _start(arguments: list[str], log: Path) -> subprocess.Popen[bytes]:
    with log.open("wb") as output:
        return subprocess.Popen(_tied([QEMU, *BARE, *arguments]), stdin=subprocess.DEVNULL,
                                stdout=output, stderr=output, start_new_session=True)


def cable(state: Path, network: int, number: int) -> Path:
    """The Unix socket that joins a guest to a hub. No lab packet touches a real network."""
    return state / f"net{network}-node{number}"


def start_hubs(state: Path) -> subprocess.Popen[bytes]:
    arguments = ["-machine", "none"]
    for network in NETWORKS:
        for number in range(1, MAX_NODES + 1):
            name, path = f"{network}{number}", cable(state, network, number)
            arguments += [
                "-netdev", f"stream,id=s{name},server=on,addr.type=unix,addr.path={path}",
                "-netdev", f"hubport,id=h{name},hubid={network},netdev=s{name}"]
    return _start(arguments, state / "hubs.log")


def start_guest(state: Path, number: int, *, accelerator: str, cpus: int, init: str,
                api_port: int, shell_port: int) -> subprocess.Popen[bytes]:
    kernel_arguments = ("console=ttyS0 quiet oops=panic panic=-1 mitigations=off cryptomgr.notests "
                        f"net.ifnames=0 hugepages=64 lab_node={number} {init}")
    forwards = (f"hostfwd=tcp:127.0.0.1:{api_port}-:{API_PORT},"
                f"hostfwd=tcp:127.0.0.1:{shell_port}-:{SHELL_PORT}")
    arguments = [
        "-accel", accelerator, "-cpu", "max", "-smp", str(cpus), "-m", "1536", "-serial", "stdio",
        "-kernel", str(state / "vmlinuz"), "-initrd", str(state / "initrd"),
        "-append", kernel_arguments,
        "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
        "-netdev", f"user,id=n0,restrict=on,ipv6=off,{forwards}",
        "-device", "virtio-net-pci,netdev=n0,romfile="]
    for network in NETWORKS:
        path, mac = cable(state, network, number), f"52:54:00:00:{network:02}:{number:02}"
        arguments += [
            "-netdev", f"stream,id=n{network},server=off,addr.type=unix,addr.path={path}",
            "-device", f"virtio-net-pci,netdev=n{network},mac={mac},romfile="]
    return _start(arguments, state / f"node{number}.log")
