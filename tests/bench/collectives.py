"""What an all-to-all costs each host to set up, at 8 and 64 real daemons on the simulated NIC."""

import statistics
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from harness import Daemon

from .compare import judge
from .fleet import Fleet, peak_mb
from .rig import Client, cpu_s

SIZES = (8, 64)
ROUNDS = 3
POLL_S = 0.01


@dataclass
class Cost:
    wall_ms: float
    cpu_ms: float  # this and the memory are the median host's
    added_mb: float


def set_up(coordinator: Daemon, hosts: list[Daemon]) -> Cost:
    """From the request until the ranks are told to run. The dry run has woken every daemon."""
    body: dict[str, Any] = {"hosts": [host.address for host in hosts], "pattern": "all_to_all",
                            "test": {"duration_s": 600}}
    coordinator.api.run_sweep(**body, dry_run=True)
    client = Client(coordinator)
    before = [(cpu_s(host), peak_mb(host)) for host in hosts]
    start = time.monotonic()
    path = f"/v1/sweeps/{coordinator.api.post('/v1/sweeps', body).expect(202)['id']}"
    while b'"step":"running"' not in (reply := client.call(path)):
        assert b'"ended_at":null' in reply, reply
        time.sleep(POLL_S)
    wall_s = time.monotonic() - start
    used = [(cpu_s(host) - cpu, peak_mb(host) - peak) for host, (cpu, peak) in zip(hosts, before)]
    coordinator.api.post(f"{path}/cancel")
    coordinator.api.get(path, wait=60)
    return Cost(1e3 * wall_s, 1e3 * statistics.median(cpu for cpu, _ in used),
                statistics.median(added for _, added in used))


def measure(size: int) -> Cost:
    costs = []
    for _ in range(ROUNDS):
        with ExitStack() as stack:
            fleet = Fleet(stack)
            costs.append(set_up(fleet.coordinator(), fleet.hosts(size, bits_per_s=1e6)))
    cost = sorted(costs, key=lambda each: each.cpu_ms)[ROUNDS // 2]
    print(f"{size} hosts: {cost.wall_ms:.0f} ms until it runs;"
          f" a host takes {cost.cpu_ms:.1f} ms of CPU and {cost.added_mb:.2f} MB", flush=True)
    return cost


def run() -> None:
    small, large = map(measure, SIZES)
    peers = round((SIZES[1] - 1) / (SIZES[0] - 1), 1)
    judge(f"a host's set-up time, while its peers grew {peers:g} times",
          large.cpu_ms / small.cpu_ms, at_most=peers)
    judge("a host's added memory, likewise", large.added_mb / small.added_mb, at_most=peers)
