"""Memory, descriptors, idle CPU and the API's speed over a long life, on the simulated NIC."""

import json
import random
import sqlite3
import statistics
import time
from contextlib import closing
from pathlib import Path

from harness import Daemon

from .compare import judge
from .rig import Client, cpu_s, rig

TESTS = 10_000
SETTLED_AFTER = 2_000  # by then the caches are full
STORED = 100_000
IDLE_S = 30
REQUESTS = 2_000
KINDS: tuple[dict[str, object], ...] = (
    {"kind": "ping"},
    {"kind": "latency", "verb": "read", "iterations": 20, "warmup_s": 0},
    {"verb": "send", "size_bytes": 1024, "iterations": 20, "warmup_s": 0, "if_in_use": "run"})


def resident_mb(daemon: Daemon) -> float:
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) * 1024 / 1e6


def descriptors(daemon: Daemon) -> int:
    return len(list(Path(f"/proc/{daemon.pid}/fd").iterdir()))


def run_in_a_row(first: Daemon, second: Daemon) -> None:
    client = Client(first)
    readings = []
    for number in range(1, TESTS + 1):
        body = dict(KINDS[number % len(KINDS)], peer=second.address)
        test = json.loads(client.call("/v1/tests?wait=60", body))
        assert test["verdict"] == "pass", test["error"]
        if number in (SETTLED_AFTER, TESTS):
            readings.append([(resident_mb(each), descriptors(each)) for each in (first, second)])
    print(f"from test {SETTLED_AFTER:,} to test {TESTS:,}")
    for name, before, after in zip(("initiator", "responder"), *readings):
        judge(f"{name}, MB resident", after[0] - before[0], at_most=1,
              shown=f"{before[0]:.1f} to {after[0]:.1f}, a growth of {after[0] - before[0]:.2f}")
        judge(f"{name}, descriptors", after[1] - before[1], at_most=0,
              shown=f"{before[1]} to {after[1]}, a growth of {after[1] - before[1]}")


def measure_idle(daemon: Daemon) -> None:
    before = cpu_s(daemon)
    time.sleep(IDLE_S)
    print(f"idle for {IDLE_S} s after them")
    judge("MB resident", resident_mb(daemon), at_most=20)
    judge("% of a core", 100 * (cpu_s(daemon) - before) / IDLE_S, at_most=0.1)


def multiply_history(daemon: Daemon) -> list[str]:
    """Copies the stored results, at earlier positions and under new ids. Returns every id."""
    daemon.stop()
    with closing(sqlite3.connect(daemon.state_dir / "history.db")) as history:
        first, span = history.execute(
            "SELECT min(position), max(position) - min(position) + 1 FROM tests").fetchone()
        for copy in range(1, STORED // TESTS):
            names = {"first": first, "shift": copy * span}
            history.execute(
                "INSERT INTO tests SELECT position - :shift, lower(hex(randomblob(10))), ended_ms,"
                " summary, document FROM tests WHERE position >= :first", names)
            history.execute("INSERT INTO test_keys SELECT peer, label, outcome, position - :shift"
                            " FROM test_keys WHERE position >= :first", names)
        history.commit()
        ids = [row[0] for row in history.execute("SELECT id FROM tests")]
    daemon.start()
    return ids


def measure_status(first: Daemon, second: Daemon) -> None:
    ids = multiply_history(first)
    running = first.api.start_test(second.address, duration_s=600, interval_s=1)["id"]
    client = Client(first)
    paths = {"the running test": [f"/v1/tests/{running}"],
             "a stored test": [f"/v1/tests/{stored}" for stored in ids],
             "a page of history": ["/v1/tests"],
             "a filtered page": [f"/v1/tests?peer={second.address}&verdict=pass"],
             "the host": ["/v1/host"]}
    print(f"p99 in ms, with {len(ids):,} stored results and a test running")
    for name, choices in paths.items():
        took = []
        for _ in range(REQUESTS):
            start = time.monotonic()
            client.call(random.choice(choices))
            took.append(1000 * (time.monotonic() - start))
        judge(name, statistics.quantiles(took, n=100)[98], at_most=10)
    assert first.api.get_test(running)["state"] == "running"


def run() -> None:
    with rig(instant=False, bits_per_s=1e9) as hosts:
        first, second = hosts.daemon(0), hosts.daemon(1)
        run_in_a_row(first, second)
        measure_idle(first)
        measure_status(first, second)
