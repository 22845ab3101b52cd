"""Reading ibnetdiscover and dump_fts for 1,024 hosts with 8 rails, beside `wc -w`."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness import DAEMON

from .compare import compare

RADIX = 32  # of a switch's 64 ports, so many go down and so many up
LEAVES = SPINES = 256
CORES = 128
HOST_PORTS = LEAVES * RADIX
SWITCHES = range(LEAVES + SPINES + CORES)


def uplinks(switch: int) -> list[int]:
    pod, index = divmod(switch % LEAVES, RADIX)
    if switch < LEAVES:
        return [LEAVES + pod * RADIX + port for port in range(RADIX)]
    if switch < LEAVES + SPINES:
        return [LEAVES + SPINES + index * 4 + port % 4 for port in range(RADIX)]
    return []


def ibnetdiscover() -> str:
    ports: list[list[str]] = [[] for _ in SWITCHES]
    adapters = []
    for lid in range(1, HOST_PORTS + 1):
        leaf, name = (lid - 1) // RADIX, f"node{(lid - 1) // 8} mlx5_{lid % 8}"
        ports[leaf].append(f'"H-{lid:016x}"[1]({lid:x}) \t\t# "{name}" lid {lid} 4xNDR')
        adapters.append(f'caguid=0x{lid:x}\nCa\t1 "H-{lid:016x}"\t\t# "{name}"\n[1]({lid:x}) \t'
                        f'"S-{leaf:016x}"[{len(ports[leaf])}]\t\t# lid {lid} lmc 0 "" lid 0\n\n')
    for lower in SWITCHES:
        for upper in uplinks(lower):
            ends = ((lower, upper, len(ports[upper]) + 1), (upper, lower, len(ports[lower]) + 1))
            for near, far, port in ends:
                ports[near].append(
                    f'"S-{far:016x}"[{port}]\t\t# "MF0;s{far}:MQM9701/U1" lid 0 4xNDR')
    return "".join(
        f'Switch\t64 "S-{switch:016x}"\t\t# "MF0;s{switch}:MQM9701/U1" base port 0 lid 0 lmc 0\n'
        + "".join(f"[{n}]\t{line}\n" for n, line in enumerate(ports[switch], 1)) + "\n"
        for switch in SWITCHES) + "".join(adapters)


def write_tables(path: Path, destination: str) -> None:
    """Of the true size, though their routes lead nowhere."""
    rows = "".join(f"0x{lid:04x} {lid % 64 + 1:03} {destination}\n"
                   for lid in range(1, HOST_PORTS + len(SWITCHES) + 1))
    with path.open("w") as file:
        for switch in SWITCHES:
            file.write(f"Unicast lids [0x0-0x2280] of switch Lid 0 guid 0x{switch:016x} (s):\n"
                       f"{rows}8832 valid lids dumped \n")


def cpu_s(command: Sequence[str | Path]) -> float:
    before = os.times()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def run() -> None:
    with tempfile.TemporaryDirectory() as directory:
        fabric, tables, config = (Path(directory, name) for name in ("fabric", "tables", "config"))
        fabric.write_text(ibnetdiscover())
        config.write_text("[topology]\nfile = fabric, tables\n")
        for name, destination in (
                ("dump_fts -n", ""),
                ("dump_fts", ": (Channel Adapter portguid 0x0000000000100001: 'node100 mlx5_0')")):
            write_tables(tables, destination)
            compare(f"Seconds of CPU for {fabric.stat().st_size / 1e6:.0f} MB of ibnetdiscover and "
                    f"{tables.stat().st_size / 1e6:.0f} MB of {name}",
                    lambda: cpu_s([DAEMON, "--check-config", "--config", config]),
                    lambda: cpu_s(["wc", "-w", fabric, tables]),
                    rounds=3, names=("rdmabenchd", "wc -w"), at_most=2)
