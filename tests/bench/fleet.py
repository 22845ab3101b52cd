"""All-pairs pings between up to 128 real daemons on the simulated NIC."""

import json
import statistics
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Daemon
from harness.simnic import Fabric

from .compare import judge
from .rig import Client, cpu_s

SIZES = (32, 64, 128)
RAILS = 8
POLL_S = 0.05


@dataclass
class Cost:
    links: int
    rounds: int
    wall_s: float
    fleet_cpu_s: float
    coordinator_cpu_s: float
    peak_mb: float
    grown_mb: float
    p99_ms: float


def peak_mb(daemon: Daemon) -> float:
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def sweep(coordinator: Daemon, hosts: list[Daemon], wait_s: int = 0, **fields: Any) -> Cost:
    """The coordinator has no part in the tests, so that its own cost shows. Without `wait_s`, that
    includes answering a status request every POLL_S."""
    before_mb, before_s = peak_mb(coordinator), sum(map(cpu_s, hosts))
    coordinator_before_s, start = cpu_s(coordinator), time.monotonic()
    body = {"hosts": [host.address for host in hosts], "test": {"kind": "ping"}, **fields}
    path = f"/v1/sweeps/{coordinator.api.post('/v1/sweeps', body).expect(202)['id']}"
    client, took = Client(coordinator), []
    while True:
        asked = time.monotonic()
        reply = client.call(f"{path}?wait={wait_s}")
        took.append(1000 * (time.monotonic() - asked))
        if b'"ended_at":null' not in reply:
            break
        time.sleep(POLL_S)
    wall_s = time.monotonic() - start
    result = json.loads(reply)
    assert result["verdict"] == "pass", (result["summary"], result["warnings"], result["suspects"])
    return Cost(result["summary"]["links"], result["summary"]["rounds"], wall_s,
                sum(map(cpu_s, hosts)) - before_s, cpu_s(coordinator) - coordinator_before_s,
                peak_mb(coordinator), peak_mb(coordinator) - before_mb,
                statistics.quantiles(took * 2, n=100, method="inclusive")[98])


def show(title: str, cost: Cost) -> None:
    print(f"{title}: {cost.links:,} links in {cost.rounds} rounds, {cost.wall_s:.1f} s\n"
          f"  a link: {1e3 * cost.wall_s / cost.links:.2f} ms in all;"
          f" CPU {1e3 * cost.fleet_cpu_s / cost.links:.2f} ms on its two hosts"
          f" and {1e3 * cost.coordinator_cpu_s / cost.links:.3f} ms on the coordinator\n"
          f"  a round: {1e3 * cost.wall_s / cost.rounds:.0f} ms; the coordinator peaked at"
          f" {cost.peak_mb:.1f} MB", flush=True)


def run() -> None:
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        fabric = stack.enter_context(Fabric())

        def start(env: dict[str, str] | None = None) -> Daemon:
            daemon = Daemon(Path(tempfile.mkdtemp(dir=directory)), env=env)
            stack.callback(daemon.stop)
            return daemon.start()

        hosts = [start(fabric.add_host().env()) for _ in range(SIZES[-1])]
        costs = []
        for size in SIZES:
            costs.append(sweep(start(), hosts[:size]))
            show(f"{size} hosts", costs[-1])
        small, large = costs[0], costs[-1]
        judge(f"seconds for {SIZES[-1]} hosts", large.wall_s, at_most=60)
        judge("the coordinator's peak, MB", large.peak_mb, at_most=100)
        judge("the coordinator's API at p99, ms", large.p99_ms, at_most=250)
        growth = large.links / small.links
        judge(f"time, while links grew {growth:.1f} times", large.wall_s / small.wall_s,
              at_most=round(growth, 1))
        judge("the coordinator's added memory, likewise", large.grown_mb / small.grown_mb,
              at_most=round(growth, 1))

        # More daemons also fit worse in one machine's caches, which a real fleet does not share.
        few = sweep(start(), hosts, pattern="bisection", repeat=16)
        show(f"{SIZES[-1]} hosts, the same pairs 16 times", few)
        judge("a link's time in all pairs, against that", large.wall_s / large.links
              / (few.wall_s / few.links))

        # What each pair of a large fleet does in a round, here with the cores to itself.
        pair = [start(fabric.add_host(RAILS, bits_per_s=20e6).env()) for _ in range(2)]
        show(f"2 hosts with {RAILS} rails", sweep(start(), pair, 50, repeat=50))
        show(f"2 hosts with {RAILS} rails, 1 s of bandwidth after 0.2 s of warm-up",
             sweep(start(), pair, 50, repeat=10, test={"duration_s": 1, "size_bytes": 4096}))
