"""rdmabench check, as a scheduler runs it."""

import os
import re
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from .daemon import TOKEN, Daemon
from .paths import CLIENT

STATUSES = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
PERFDATA = r"( \w+=[\d.]+(us)?;;;0(;\d+)?)+"


def run(daemon: Daemon, *options: str, token: str = TOKEN) -> subprocess.CompletedProcess[str]:
    return subprocess.run([CLIENT, "check", *options], text=True, capture_output=True, timeout=60,
                          env={"RDMABENCH_HOST": daemon.address, "RDMABENCH_TOKEN": token,
                               "RDMABENCH_CONFIG": os.devnull})


def check(daemon: Daemon, status: str, *options: str, token: str = TOKEN,
          within_s: float | None = None) -> str:
    """Returns the one line, given that it and the exit status both say `status`."""
    start = time.monotonic()
    done = run(daemon, *options, token=token)
    assert within_s is None or time.monotonic() - start < within_s
    assert re.fullmatch(rf"RDMA {status} - [^|\n]+( \|{PERFDATA})?\n", done.stdout), done
    quiet = "--nhc" in options and status != "CRITICAL"
    assert done.returncode == (0 if quiet else STATUSES.index(status))
    return done.stdout


def check_at_once(daemons: Sequence[Daemon], *options: str) -> list[str]:
    """Each one's line, when all are checked at the same moment as Slurm does it."""
    with ThreadPoolExecutor(len(daemons)) as pool:
        return list(pool.map(lambda daemon: run(daemon, *options).stdout, daemons))
