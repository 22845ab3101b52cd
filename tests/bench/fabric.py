"""What naming a part of the fabric costs, beside a sweep that has nothing to name."""

import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness import Daemon
from harness.paths import BUILD
from harness.simnic import Fabric
from harness.simnic_switches import Switches
from harness.sweeps import addresses

from .compare import compare, judge

RATE = 100e6


def judging_s(pattern: str, knowledge: str) -> float:
    words = subprocess.run([BUILD / "tests/bench/judge_fabric", pattern, knowledge], check=True,
                           text=True, capture_output=True).stdout.split()
    if knowledge == "traces":
        judge(f"seconds for {words[1]} rounds", float(words[0]), at_most=5)
    return float(words[0])


def two_groups() -> None:
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        fabric = stack.enter_context(Fabric())
        fabric.link_layer = "roce"
        net = Switches(fabric, hosts_per_leaf=4, spines=1, addressing="flat")
        hosts = []
        for _ in range(8):
            nic = fabric.add_host(bits_per_s=RATE)
            hosts.append(Daemon(Path(tempfile.mkdtemp(dir=directory)), env=nic.env()).start())
            stack.callback(hosts[-1].stop)

        def sweep_s(uplink_rate: float, scopes: list[str]) -> float:
            net.leaves[0].uplinks[0].set_rate(uplink_rate)
            start = time.monotonic()
            sweep = hosts[0].api.run_sweep(hosts=addresses(hosts))
            assert [suspect["scope"] for suspect in sweep["suspects"]] == scopes, sweep["suspects"]
            return time.monotonic() - start

        compare("Seconds for a default sweep of two groups of four hosts",
                lambda: sweep_s(RATE / 4, ["group"]), lambda: sweep_s(4 * RATE, []), rounds=3,
                names=("one slow uplink", "healthy"), at_most=2)


def run() -> None:
    for pattern in ("topology", "all_pairs"):
        compare(f"Seconds of CPU to plan and judge {pattern} for 1,024 modelled hosts with 8 rails",
                lambda: judging_s(pattern, "traces"), lambda: judging_s(pattern, "nothing"),
                rounds=1, names=("with a fabric and three faults", "with neither"))
    two_groups()
