"""All-pairs pings between up to 128 real daemons on the simulated NIC."""

import json
import statistics
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import DAEMON, Daemon
from harness.simnic import Fabric

from .compare import compare, judge
from .earlier import COMMIT, earlier_daemon
from .rig import Client, cpu_s

SIZES = (32, 64, 128)
RAILS = 8
POLL_S = 0.05
PROJECTED_HOSTS = 1024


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


class Fleet:
    """Daemons of one build on a fabric of their own."""

    def __init__(self, stack: ExitStack, program: Path = DAEMON) -> None:
        self._stack, self._program = stack, program
        self._directory = stack.enter_context(tempfile.TemporaryDirectory())
        self._fabric = stack.enter_context(Fabric())

    def coordinator(self, env: dict[str, str] | None = None) -> Daemon:
        daemon = Daemon(Path(tempfile.mkdtemp(dir=self._directory)), env=env, program=self._program)
        self._stack.callback(daemon.stop)
        return daemon.start()

    def hosts(self, count: int, ports: int = 1, bits_per_s: float | None = None) -> list[Daemon]:
        return [self.coordinator(self._fabric.add_host(ports, bits_per_s=bits_per_s).env())
                for _ in range(count)]


def all_pairs(program: Path, size: int, **fields: Any) -> Cost:
    """On daemons that have just started, so that no endpoint is open."""
    with ExitStack() as stack:
        fleet = Fleet(stack, program)
        cost = sweep(fleet.coordinator(), fleet.hosts(size), **fields)
    return cost


def measure_growth() -> None:
    costs = []
    for size in SIZES:
        costs.append(all_pairs(DAEMON, size))
        show(f"{size} hosts", costs[-1])
    small, large = costs[0], costs[-1]
    judge("the coordinator's peak, MB", large.peak_mb, at_most=100)
    judge("the coordinator's API at p99, ms", large.p99_ms, at_most=250)
    growth = large.links / small.links
    judge(f"time, while links grew {growth:.1f} times", large.wall_s / small.wall_s,
          at_most=round(growth, 1))
    judge("the coordinator's added memory, likewise", large.grown_mb / small.grown_mb,
          at_most=round(growth, 1))


def project() -> None:
    """A round takes as long as one pair's with the cores to itself, and then the coordinator's CPU
    time for all its links. That is split by two sweeps that differ only in their links."""
    with ExitStack() as stack:
        fleet = Fleet(stack)
        pair = fleet.hosts(2, RAILS)
        pings = sweep(fleet.coordinator(), pair, 50, repeat=320)
        show(f"2 hosts with {RAILS} rails", pings)
        hosts = fleet.hosts(32, RAILS)
        once, often = (sweep(fleet.coordinator(), hosts, 50, repeat=times) for times in (1, 9))
        show(f"{len(hosts)} hosts with {RAILS} rails, 9 times over", often)
        show(f"2 hosts with {RAILS} rails, 1 s of bandwidth after 0.2 s of warm-up",
             sweep(fleet.coordinator(), fleet.hosts(2, RAILS, 20e6), 50, repeat=10,
                   test={"duration_s": 1, "size_bytes": 4096}))
    link_s = (often.coordinator_cpu_s - once.coordinator_cpu_s) / (often.links - once.links)
    host_s = (once.coordinator_cpu_s - once.links * link_s) / len(hosts)
    round_s = pings.wall_s / pings.rounds
    print(f"a projection for {PROJECTED_HOSTS:,} hosts with {RAILS} rails: a pair's round takes"
          f" {1e3 * round_s:.1f} ms, and the coordinator {1e6 * link_s:.1f} us for a link"
          f" and {1e3 * host_s:.1f} ms for a host")
    judge("seconds for all pairs", PROJECTED_HOSTS * host_s + (PROJECTED_HOSTS - 1)
          * (round_s + PROJECTED_HOSTS // 2 * RAILS * link_s), at_most=60)


def run() -> None:
    earlier = earlier_daemon()
    measure_growth()
    project()
    size = SIZES[-1]
    compare(f"seconds for all pairs of {size} hosts", lambda: all_pairs(DAEMON, size).wall_s,
            lambda: all_pairs(earlier, size).wall_s, rounds=3, names=("now", f"commit {COMMIT}"),
            at_most=0.2)
    show(f"commit {COMMIT} with today's 32 round trips for its 10",
         all_pairs(earlier, size, test={"kind": "ping", "iterations": 32}))
