"""How freely a daemon answers while its sweep calls 8,192 hosts that refuse."""

import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from harness import Daemon

from .compare import judge
from .rig import Client, cpu_s, rig

SIZES = (1024, 8192)
POLL_S = 0.005


def healthz_ms(daemon: Daemon) -> float:
    """On a new connection, as a liveness probe asks."""
    time.sleep(POLL_S)
    asked = time.monotonic()
    Client(daemon).call("/healthz")
    return 1000 * (time.monotonic() - asked)


def contact(daemon: Daemon, port: int, size: int) -> list[float]:
    hosts = f"127.1.[0-{size // 128 - 1}].[1-128]:{port}"
    sweep = daemon.api.post("/v1/sweeps", {"hosts": hosts, "pattern": "ring"}).expect(202)
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(Client(daemon).call, f"/v1/sweeps/{sweep['id']}?wait=60")
        took = [healthz_ms(daemon)]
        while not waiter.done():
            took.append(healthz_ms(daemon))
        assert b'"state":"completed"' in waiter.result()
    return took


def run() -> None:
    # A port that is bound on every loopback address, and not listened on, refuses.
    with rig(instant=False, bits_per_s=20e6) as hosts, socket.socket() as closed:
        closed.bind(("0.0.0.0", 0))
        daemon, peer = hosts.daemon(0), hosts.daemon(1)
        test = daemon.api.start_test(peer.address, duration_s=3600, size_bytes=8192)
        idle = statistics.median(healthz_ms(daemon) for _ in range(100))
        for size in SIZES:
            before_s, start = cpu_s(daemon), time.monotonic()
            took = contact(daemon, closed.getsockname()[1], size)
            print(f"{size:,} hosts: {time.monotonic() - start:.1f} s,"
                  f" {cpu_s(daemon) - before_s:.1f} s of CPU; /healthz takes"
                  f" {statistics.median(took):.1f} ms at the median, and {idle:.1f} ms when idle")
            judge("/healthz at worst, ms", max(took), at_most=100)
        assert daemon.api.get_test(test["id"])["state"] == "running"
        print("  the test that ran meanwhile is still running")
