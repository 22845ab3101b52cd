"""A history with all pairs of 1,024 hosts on 8 rails: its migration, its readers and its size."""

import json
import sqlite3
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event

from harness import ROOT, Daemon, wait_until
from harness.fleet_config import FLEET
from harness.wire import reload

from .compare import judge
from .rig import Client, rig

HOSTS, RAILS = 1024, 8
PORTS = HOSTS * RAILS
LINKS = PORTS * (HOSTS - 1)
READERS = 8
SPAN_S = 8
COUNT = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < :count)"


def write_old_history(daemon: Daemon) -> str:
    """Blows up a sweep of a format 2 file, with one link in 10,000 failed. Returns its path."""
    file = daemon.state_dir / "history.db"
    file.unlink()
    with closing(sqlite3.connect(file)) as db:
        db.executescript((ROOT / "tests/unit/history-v2.sql").read_text())
        key, name = db.execute("SELECT position, id FROM sweeps ORDER BY position").fetchone()
        db.execute(f"{COUNT} REPLACE INTO sweep_endpoints SELECT {key}, i, i / {RAILS},"
                   f" 'node' || (i / {RAILS}), 'mlx5_' || (i % {RAILS}), 1, i % {RAILS} FROM n",
                   {"count": PORTS})
        db.execute(f"{COUNT} REPLACE INTO sweep_links SELECT {key}, i, i % {PORTS},"
                   f" (i + (1 + i / {PORTS}) * {RAILS}) % {PORTS}, i / {PORTS}, 0, 0, 0,"
                   " CASE WHEN i % 10000 THEN 'pass' ELSE 'fail' END, NULL, 1e9 + i + 0.1,"
                   " 2000.1 + i % 97, 3000.1 + i % 89, 0.0, NULL FROM n", {"count": LINKS})
        db.commit()
    return f"/v1/sweeps/{name}"


@contextmanager
def readers(daemon: Daemon, path: str) -> Iterator[None]:
    enough = Event()

    def read() -> None:
        client = Client(daemon, timeout=600)
        while not enough.is_set():
            client.call(path)

    with ThreadPoolExecutor(READERS) as pool:
        reading = [pool.submit(read) for _ in range(READERS)]
        try:
            yield
        finally:
            enough.set()
        for reader in reading:
            reader.result()


def times_ms(call: Callable[[], None], goes_on: Callable[[], bool] | None = None) -> list[float]:
    took: list[float] = []
    end = time.monotonic() + SPAN_S
    while not took or (goes_on() if goes_on else time.monotonic() < end):
        start = time.monotonic()
        call()
        took.append(1000 * (time.monotonic() - start))
        time.sleep(0.02)
    return took


def show(what: str, took: list[float], quiet: list[float]) -> None:
    print(f"{what}: median {statistics.median(took):.1f} ms, worst {max(took):.0f} ms; undisturbed"
          f" {statistics.median(quiet):.1f} and {max(quiet):.0f} ms")
    judge("ratio of the medians", statistics.median(took) / statistics.median(quiet), at_most=10)


def run() -> None:
    settings = f"{FLEET}hosts = node[1-8192]\n[history]\nmax_age_s = 0\nhold_s = 0\n"
    with rig(instant=False, bits_per_s=200e6) as stage:
        daemon, peer = stage.daemon(0, config=settings), stage.daemon(1)
        daemon.stop()
        sweep = write_old_history(daemon)
        file = daemon.state_dir / "history.db"
        whole, start = file.stat().st_size, time.monotonic()
        daemon.start()
        print(f"{LINKS:,} links, {whole / 1e6:.0f} MB: started and migrated in"
              f" {time.monotonic() - start:.2f} s")
        judge("disk in use after that, against before",
              sum(path.stat().st_size for path in daemon.state_dir.iterdir()) / whole, at_most=1.01)
        client = Client(daemon)

        def ping() -> None:
            test = client.call("/v1/tests?wait=60", {"peer": peer.address, "kind": "ping"})
            assert json.loads(test)["verdict"] == "pass", test

        def ping_sweep() -> None:
            result = client.call("/v1/sweeps?wait=60", {"hosts": [daemon.address, peer.address],
                                                        "test": {"kind": "ping"}})
            assert json.loads(result)["verdict"] == "pass", result

        for what, call, path in (
                ("a ping beside 8 readers of maps", ping, f"{sweep}/matrix?size=512"),
                ("a ping beside 8 readers of links", ping, f"{sweep}/links?limit=10000"),
                ("a sweep beside 8 discoveries", ping_sweep,
                 "/v1/discovery/probes?rails=0,1,2,3,4,5,6,7")):
            quiet = times_ms(call)
            with readers(daemon, path):
                show(what, times_ms(call), quiet)

        def used_bytes() -> float:
            return float(client.call("/metrics").split(b"\nrdmabench_history_size_bytes ")[1]
                         .split()[0])

        quiet, before, start = times_ms(ping), used_bytes(), time.monotonic()
        reload(daemon, settings + "max_bytes = 190MiB")
        show("a ping while passed links are dropped",
             times_ms(ping, lambda: used_bytes() > 190 * 2**20), quiet)
        passed = LINKS - LINKS // 10000 - 1
        wait_until(lambda: f"dropped {passed} " in daemon.api.get("/v1/host").text, timeout=600)
        kept = used_bytes() - (before - whole)
        print(f"the sweep with its maps: {kept / 1e6:.0f} MB,"
              f" after {time.monotonic() - start:.0f} s")
        judge("such sweeps in 1 GiB, one of them whole", 1 + (2**30 - whole) // kept, at_least=5)
