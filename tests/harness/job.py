"""Somebody else's traffic on simulated ports: a second pair of daemons on the same NICs."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .daemon import Daemon

BURST_S = 1
PERIOD_S = 3


def start_job(source: Daemon, target: Daemon, duration_s: float = 100, **fields: Any) -> str:
    """Writes one way, and stands down for nobody."""
    job: str = source.api.start_test(target.address, direction="forward", duration_s=duration_s,
                                     warmup_s=0, if_in_use="run", **fields)["id"]
    return job


def burst(source: Daemon, target: Daemon, duration_s: float = BURST_S) -> float:
    """Runs a job to its end, and returns its rate."""
    job = start_job(source, target, duration_s)
    test = source.api.get(f"/v1/tests/{job}", wait=duration_s + 20).expect(200)
    return float(test["results"][0]["forward"]["bits_per_s"])


@contextmanager
def bursty_job(source: Daemon, target: Daemon) -> Iterator[list[float]]:
    """Sends for 1 s in every 3. The list gains the rate of each burst as it ends."""
    rates: list[float] = []
    over = threading.Event()

    def run() -> None:
        while True:
            began = time.monotonic()
            rates.append(burst(source, target))
            if over.wait(began + PERIOD_S - time.monotonic()):
                return

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield rates
    finally:
        over.set()
        thread.join()
