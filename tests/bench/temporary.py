"""rdmabench run: from no daemon to a finished ping sweep of 64 simulated hosts, and back."""

import json
import statistics
import tempfile
import time
from pathlib import Path

from harness.client import finish_client
from harness.simnic import Fabric
from harness.temporary import Tree

from .compare import judge, spread

HOSTS = 64
ROUNDS = 3


def run() -> None:
    names = [f"node{number}" for number in range(1, HOSTS + 1)]
    took_s = []
    with tempfile.TemporaryDirectory() as directory, Fabric() as fabric:
        tree = Tree(Path(directory), fabric, names)
        for _ in range(ROUNDS):
            start = time.monotonic()
            done = finish_client(tree.start("--hosts", ",".join(names), "--launcher", tree.launcher,
                                            "--", "sweep", "--kind", "ping", "--json"))
            took_s.append(time.monotonic() - start)
            links = json.loads(done.stdout)["summary"]["passed"]
            assert links == HOSTS * (HOSTS - 1) // 2 and not tree.alive()
    judge(f"seconds for {links:,} links", statistics.median(took_s), at_most=15,
          shown=spread(took_s))
