"""Remakes the files beside this one with the programs that sites use. It needs Debian's
ibsim-utils, opensm, infiniband-diags, slurmctld, slurm-client, munge and libnss-wrapper:

    cd tests && python3 -m topology.make_fixtures
"""

import os
import re
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from harness.servers import program, serving
from harness.slurm import run_controller
from harness.waiting import wait_until

HERE = Path(__file__).parent
UNMANAGED = "Quantum Mellanox Technologies"
SWITCHES = {
    **{f"leaf{n}": f"MF0;leaf{n}:MQM9701/U1" for n in (1, 2, 3, 4)},
    "spine1": "MF0;spine1:MQM9701/U1", "spine2": "MF0;spine2:MQM9701/U1",
    "spine3": UNMANAGED, "spine4": UNMANAGED, "core": "MF0;core:MCS8500/S01/U1",
}


def cables() -> list[tuple[str, int, str, int]]:
    """Two pods of three hosts with two rails. In the second, each uplink is two cables."""
    found = [(f"node{3 * pod + host} mlx5_{rail}", 1, f"leaf{2 * pod + rail + 1}", host)
             for pod in (0, 1) for host in (1, 2, 3) for rail in (0, 1)]
    found += [(f"leaf{2 * pod + leaf}", 3 + 2 * spine + twin, f"spine{2 * pod + spine}",
               2 * leaf - 1 + twin)
              for pod in (0, 1) for leaf in (1, 2) for spine in (1, 2) for twin in range(pod + 1)]
    found += [(f"spine{n}", 8, "core", n) for n in (1, 2, 3, 4)]
    return found + [("Mellanox Technologies Aggregation Node", 1, "spine1", 9),
                    ("manager HCA-1", 1, "spine2", 7)]


def ibsim_net() -> str:
    ports = defaultdict(list)
    for near, near_port, far, far_port in cables():
        ports[near].append(f'[{near_port}] "{far}"[{far_port}]\n')
        ports[far].append(f'[{far_port}] "{near}"[{near_port}]\n')
    return "\n".join((f'Switch 9 "{node}" # "{SWITCHES[node]}"\n' if node in SWITCHES
                      else f'Hca 1 "{node}"\n') + "".join(lines) for node, lines in ports.items())


def make_infiniband(home: Path) -> None:
    env = {**os.environ, "IBSIM_SOCKNAME": home.name, "OSM_CACHE_DIR": str(home),
           "OSM_TMP_DIR": str(home)}

    def run(name: str, *arguments: str) -> str:
        return subprocess.run([program("ibsim-run"), program(name), *arguments], env=env, cwd=home,
                              text=True, capture_output=True, check=True, timeout=60).stdout

    (home / "net").write_text(ibsim_net())
    with serving(home / "ibsim.log", "ibsim", "-s", "-n", str(home / "net"), env=env):
        wait_until(lambda: f"@{home.name}:ctl" in Path("/proc/net/unix").read_text(), what="ibsim")
        run("opensm", "--once", "--log_file", str(home / "opensm.log"))
        fabric = run("ibnetdiscover")
        (HERE / "ibnetdiscover.txt").write_text(fabric)
        (HERE / "ibnetdiscover-grouped.txt").write_text(run("ibnetdiscover", "-g", "-f"))
        (HERE / "dump_fts.txt").write_text(run("dump_fts"))
        (HERE / "dump_fts-short.txt").write_text(run("dump_fts", "-n", "-a"))
        lids = dict(sorted(re.findall(r'"(node\d mlx5_\d)" lid (\d+)', fabric)))
        (HERE / "ibtracert.txt").write_text("".join(
            run("ibtracert", lids[source], lid) for source in ("node1 mlx5_0", "node5 mlx5_1")
            for target, lid in lids.items() if target != source))


def make_slurm() -> None:
    settings = ("TopologyPlugin=topology/tree\n"
                "NodeName=node[01-12] NodeAddr=127.0.1.[1-12]\n")
    with run_controller(settings, {"topology.conf": (HERE / "topology.conf").read_text()}) as slurm:
        (HERE / "scontrol.txt").write_text(slurm.run("scontrol", "show", "topology"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="ibsim") as directory:
        make_infiniband(Path(directory))
    make_slurm()
