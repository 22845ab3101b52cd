"""A simulated host with GPUs, on the stand-ins for their libraries."""

import contextlib
import os
from pathlib import Path
from typing import Any

from .paths import BUILD
from .simnic import PortSpec
from .waiting import wait_until

GPUS = "0000:0F:00.0 0000:2A:00.0"


def gpu_env(state: Path, *more_libraries: str) -> dict[str, str]:
    libraries = [str(BUILD / "tests/gpus" / directory) for directory in ("", *more_libraries)]
    return {"LD_LIBRARY_PATH": ":".join(libraries), "STANDIN_GPUS": GPUS,
            "STANDIN_STATE": str(state)}


class GpuHost:
    """A daemon with two NICs and two GPUs, of either vendor. Each NIC shares a root complex with
    the GPU whose address is the further from its own. With `data_direct`, each has a second
    function beside GPU 0. With `old_verbs`, its libibverbs lacks ibv_reg_dmabuf_mr."""

    def __init__(self, fabric: Any, daemon: Any, directory: Path,
                 data_direct: bool = False, old_verbs: bool = False) -> None:
        ports = [PortSpec(name="mlx5_0"), PortSpec(name="mlx5_1")] if data_direct else 2
        self.nic = fabric.add_host(ports=ports, bits_per_s=200e6)
        self.state = directory
        links = self.nic.sysfs / "bus/pci/devices"
        links.mkdir(parents=True)
        for root, addresses in enumerate([(self.nic.ports[0].pci, "0000:2a:00.0"),
                                          (self.nic.ports[1].pci, "0000:0f:00.0", "0000:70:00.0")]):
            for address in addresses:
                place = self.nic.sysfs / f"devices/pci0000:0{root}/0000:0{root}:00.0" / address
                place.mkdir(parents=True)
                (links / address).symlink_to(place)
        env = gpu_env(directory)
        if data_direct:
            env = gpu_env(directory, "data_direct") | {
                "STANDIN_DATA_DIRECT": "/devices/pci0000:01/0000:01:00.0/0000:70:00.0"}
        if old_verbs:
            *runtime, simnic = self.nic.env()["LD_PRELOAD"].split()
            env["LD_PRELOAD"] = " ".join(
                [*runtime, str(BUILD / "tests/gpus/libwithout_dmabuf.so"), simnic])
        self.daemon = daemon(env=self.nic.env() | env)

    def load_peermem(self) -> None:
        (self.nic.sysfs / "kernel/mm/memory_peers").mkdir(parents=True)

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
