"""A simulated host with GPUs, on the stand-in for libcuda."""

import contextlib
import os
from pathlib import Path
from typing import Any

from .paths import BUILD
from .waiting import wait_until

GPUS = "0000:0F:00.0 0000:2A:00.0"


class GpuHost:
    """A daemon with two NICs and two GPUs. Each NIC shares a PCIe switch with the GPU whose
    address is the further from its own."""

    def __init__(self, fabric: Any, daemon: Any, directory: Path, ports: Any = 2,
                 **env: str) -> None:
        self.nic = fabric.add_host(ports=ports, bits_per_s=200e6)
        self.state = directory
        links = self.nic.sysfs / "bus/pci/devices"
        links.mkdir(parents=True)
        for switch, addresses in enumerate([(self.nic.ports[0].pci, "0000:2a:00.0"),
                                            (self.nic.ports[1].pci, "0000:0f:00.0")]):
            for address in addresses:
                place = self.nic.sysfs / f"devices/pci0000:00/0000:00:0{switch}.0" / address
                place.mkdir(parents=True)
                (links / address).symlink_to(place)
        self.daemon = daemon(env=self.nic.env() | {"LD_LIBRARY_PATH": str(BUILD / "tests/cuda"),
                                                   "STANDIN_GPUS": GPUS,
                                                   "STANDIN_STATE": str(directory), **env})

    def run(self, **fields: Any) -> Any:
        test = self.daemon.api.run_test(self.daemon.address, **{"iterations": 5, **fields})
        wait_until(self.holds_nothing, what="the GPU to be left alone")
        return test

    def holds_nothing(self) -> bool:
        held = self.state / "held"
        descriptors = Path(f"/proc/{self.daemon.pid}/fd").iterdir()
        with contextlib.suppress(FileNotFoundError):  # one was closed meanwhile, so ask again
            return (not held.exists() or held.read_text() == "0") and not any(
                "memfd:gpu" in os.readlink(descriptor) for descriptor in descriptors)
        return False
