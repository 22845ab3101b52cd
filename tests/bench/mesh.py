"""The mesh on its defaults, with 32 real daemons of 4 simulated ports. It takes 50 minutes.

MESH_PARTS chooses among cost, faults, chaos and model.
"""

import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from harness import Daemon
from harness.fleet_config import form_fleet
from harness.mesh import fleet_view, wait_until_ok
from harness.paths import BUILD
from harness.simnic import Fabric, Port
from harness.sweeps import addresses, named

from .compare import judge, spread
from .rig import Client, cpu_s

HOSTS = 32
PORTS = 4
PROJECTED_HOSTS = 1024
POLL_S = 0.25
COST_S = 10 * 60
CHAOS_S = 20 * 60
MODELLED_FLEETS = 1000
SIMULATOR_THREAD = "simnic"


@contextmanager
def fleet(count: int, ports: int) -> Iterator[tuple[list[Daemon], list[list[Port]]]]:
    with ExitStack() as stack:
        fabric = stack.enter_context(Fabric("roce", isolated_rails=True))
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        nics = [fabric.add_host(ports, bits_per_s=80e6, timestamps=True) for _ in range(count)]
        daemons = [Daemon(directory / f"node{nic.index}", config="", env=nic.env()) for nic in nics]
        for daemon in daemons:
            stack.callback(daemon.stop)
            daemon.start()
        yield daemons, [nic.ports for nic in nics]


def own_cpu_s(daemon: Daemon) -> float:
    """Without the thread that stands for the NIC."""
    tasks = Path(f"/proc/{daemon.pid}/task").iterdir()
    return cpu_s(daemon) - sum(int((task / "schedstat").read_text().split()[0]) / 1e9
                               for task in tasks
                               if (task / "comm").read_text().strip() == SIMULATOR_THREAD)


def resident_mb(daemon: Daemon, kind: str) -> float:
    """All of it is VmRSS. RssShmem is the simulated wire's buffers."""
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return int(status.split(f"{kind}:")[1].split()[0]) * 1024 / 1e6


def measure_cost() -> None:
    """Over a whole long window, by whose end the ended links take up their room."""
    with fleet(HOSTS // 2, 8) as (daemons, _):
        form_fleet(daemons)
        kinds = ("VmRSS", "RssShmem")
        before_mb = [[resident_mb(daemon, kind) for daemon in daemons] for kind in kinds]
        form_fleet(daemons, mesh=True)
        wait_until_ok(daemons[0])
        before_s, start = [own_cpu_s(daemon) for daemon in daemons], time.monotonic()
        time.sleep(COST_S)
        shares = [100 * (own_cpu_s(daemon) - before) / (time.monotonic() - start)
                  for daemon, before in zip(daemons, before_s)]
        grown, wire = ([resident_mb(daemon, kind) - before for daemon, before in zip(daemons, row)]
                       for kind, row in zip(kinds, before_mb))
    own = [whole - part for whole, part in zip(grown, wire)]
    print(f"with 8 ports: {spread(shares)} % of a core, and {spread(own)} MB more than without;"
          f" the simulated wire took another {spread(wire)} MB")
    judge("% of a core", statistics.median(shares), at_most=2)
    judge("MB more", statistics.median(own), at_most=5)


def measure_gathering(daemons: list[Daemon]) -> None:
    """The gathering host does all that grows with the fleet, so its CPU time is projected."""
    client, took = Client(daemons[0]), []
    idle_s, start = own_cpu_s(daemons[0]), time.monotonic()
    time.sleep(5)
    idle_share = (own_cpu_s(daemons[0]) - idle_s) / (time.monotonic() - start)
    before_s = own_cpu_s(daemons[0])
    for _ in range(50):
        start = time.monotonic()
        client.call("/v1/fleet")
        took.append(time.monotonic() - start)
    host_s = (own_cpu_s(daemons[0]) - before_s - idle_share * sum(took)) / len(took) / len(daemons)
    print(f"/v1/fleet takes {spread([1e3 * each for each in took])} ms, and the gathering host"
          f" {1e3 * host_s:.2f} ms of CPU for each host: {PROJECTED_HOSTS * host_s:.2f} s for"
          f" {PROJECTED_HOSTS:,} hosts, with open connections")
    judge("seconds for /v1/fleet, at worst", max(took), at_most=1)


def seconds_until_named(asked: Daemon, expected: list[tuple[Any, ...]], start: float,
                        patience_s: float) -> float:
    while not set(expected) <= set(found := named(fleet_view(asked))):
        assert {each[3:] for each in found} <= {each[3:] for each in expected}, found
        if time.monotonic() - start > patience_s:
            return float("inf")
        time.sleep(POLL_S)
    return time.monotonic() - start


def measure_faults(daemons: list[Daemon], ports: list[list[Port]]) -> None:
    faults: list[tuple[str, Callable[[Port], None], str, str, float]] = [
        ("a port that is down", Port.down, "both", "port_down", 5),
        ("a blocked port", Port.block, "both", "rdma_path_blocked", 5),
        ("a port that drops full-sized packets", lambda port: port.block(1000), "both", "path_mtu",
         5),
        ("1% loss in sending", lambda port: port.send.set_loss(0.01), "send", "loss", 30),
        ("1% loss in receiving", lambda port: port.receive.set_loss(0.01), "receive", "loss", 30),
    ]
    victims = iter(random.Random(1).sample(range(1, HOSTS), HOSTS - 1))
    for title, start_fault, direction, reason, target_s in faults:
        took, cleared = [], []
        for rail in range(PORTS):
            host = next(victims)
            port, start = ports[host][rail], time.monotonic()
            start_fault(port)
            expected = ("port", direction, reason, (daemons[host].address, port.name))
            took.append(seconds_until_named(daemons[0], [expected], start, 60))
            start = time.monotonic()
            port.up()
            port.unblock()
            port.set_loss(0)
            wait_until_ok(daemons[0])
            cleared.append(time.monotonic() - start)
        print(f"{title}: named in {spread(took)} s, and ok again in {spread(cleared)} s")
        judge("seconds, at worst", max(took), at_most=target_s)

    host, took = next(victims), []
    port = ports[host][0]
    for _ in range(3):
        start = time.monotonic()
        port.send.set_loss(0.01)
        took.append(seconds_until_named(
            daemons[0], [("port", "send", "loss", (daemons[host].address, port.name))], start, 40))
        time.sleep(max(start + 40 - time.monotonic(), 0))
        port.set_loss(0)
        time.sleep(80)
    print("1% loss for 40 s in every 120: named after", *(f"{each:.1f} s" for each in took))
    judge("seconds, at worst", max(took), at_most=30)


def starve(daemon: Daemon, span_s: float) -> None:
    """It runs for a hundredth of the time, as under a small CPU quota."""
    end = time.monotonic() + span_s
    while time.monotonic() < end:
        daemon.freeze()
        time.sleep(random.uniform(0.1, 0.9))
        daemon.thaw()
        time.sleep(0.005)


def disturb(daemon: Daemon, how: str, span_s: float) -> None:
    if how == "starved":
        starve(daemon, span_s)
    elif how == "frozen":
        daemon.freeze()
        time.sleep(span_s)
        daemon.thaw()
    else:
        (daemon.kill if how == "killed" else daemon.stop)()
        time.sleep(span_s if how == "killed" else 0)
        daemon.start()


def measure_chaos(daemons: list[Daemon]) -> None:
    """Sweeps of pings and of bandwidth take turns throughout."""
    coordinator, end = daemons[0], time.monotonic() + CHAOS_S
    paced = {"duration_s": 1, "size_bytes": 4096, "rate_limit_bits_per_s": 2e6}
    tests: list[dict[str, Any]] = [{"test": {"kind": "ping"}}, {"test": paced, "pattern": "ring"}]
    sweeps: list[str] = []
    events = 0
    chance = random.Random(2)
    while time.monotonic() < end:
        if not sweeps or coordinator.api.get(sweeps[-1]).json["ended_at"]:
            body = {"hosts": addresses(daemons), **tests[len(sweeps) % 2]}
            sweeps.append("/v1/sweeps/" + coordinator.api.post("/v1/sweeps", body).json["id"])
        disturb(chance.choice(daemons[1:]), chance.choice(["frozen", "killed", "restarted",
                                                           "starved"]), 0.2 * 75**chance.random())
        events += 1
    wait_until_ok(coordinator)
    past = coordinator.api.get("/v1/fleet/history").expect(200)
    assert past["unanswered"] == []
    counts = [port["long"][way] for daemon in daemons for way in ("send", "receive")
              for port in daemon.api.get("/v1/mesh").expect(200)["ports"]]
    print(f"{CHAOS_S // 60} minutes with {events} disturbances and {len(sweeps)} sweeps;"
          f" the last windows count {sum(each['probes'] for each in counts):,} probes, and"
          f" {sum(each['lost'] for each in counts)} lost", *named(past), sep="\n  ")
    judge("suspects", len(past["suspects"]), at_most=0)


def run() -> None:
    parts = os.environ.get("MESH_PARTS", "cost faults chaos model").split()
    if "cost" in parts:
        measure_cost()
    if "faults" in parts:
        with fleet(HOSTS, PORTS) as (daemons, ports):
            form_fleet(daemons, mesh=True)
            wait_until_ok(daemons[0])
            measure_gathering(daemons)
            measure_faults(daemons, ports)
    if "chaos" in parts:
        with fleet(HOSTS, PORTS) as (daemons, _):
            form_fleet(daemons, mesh=True)
            wait_until_ok(daemons[0])
            measure_chaos(daemons)
    if "model" in parts:
        subprocess.run([BUILD / "tests/unit/test_mesh_judge", str(MODELLED_FLEETS)], check=True)
