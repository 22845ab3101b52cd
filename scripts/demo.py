"""Runs a two-way RDMA test and prints it, with the curl that does the same."""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import CLIENT, TOKEN, Daemon, LabHosts
from lab import LabError


def step(message: str) -> None:
    print(f"==> {message}", file=sys.stderr, flush=True)


def active_device() -> str | None:
    for state in sorted(Path("/sys/class/infiniband").glob("*/ports/*/state")):
        if "ACTIVE" in state.read_text():
            return state.parents[2].name
    return None


@contextlib.contextmanager
def this_host(device: str) -> Iterator[tuple[str, str]]:
    """Yields the daemon's address and its peer's."""
    step(f"This host has an active RDMA device, {device}: testing it against itself")
    with tempfile.TemporaryDirectory() as directory:
        daemon = Daemon(Path(directory)).start()
        try:
            yield daemon.address, daemon.address
        finally:
            daemon.stop()


@contextlib.contextmanager
def two_guests() -> Iterator[tuple[str, str]]:
    step("This host has no active RDMA device: using two Soft-RoCE guests, which are slow")
    with LabHosts() as lab:
        lab.nodes()
        step("Starting a daemon in each")
        node1, node2 = lab.daemons()
        try:
            yield f"127.0.0.1:{node1.api.port}", node2.address
        finally:
            lab.stop_daemons()


def show_test(host: str, peer: str) -> int:
    step(f"rdmabench test {host} {peer}")
    status = subprocess.call([CLIENT, "test", host, peer],
                             env=os.environ | {"RDMABENCH_TOKEN": TOKEN})
    print(f"\nThe same test, as JSON:\n\n    curl '{host}/v1/tests?wait=60' "
          f"-H \"Authorization: Bearer $TOKEN\" -d '{json.dumps({'peer': peer})}'\n", flush=True)
    return status


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("--serve", action="store_true", help="stay up, for the dashboard and curl")
    serve = parser.parse_args().serve
    device = active_device()
    with this_host(device) if device else two_guests() as (host, peer):
        status = show_test(host, peer)
        if serve:
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
            print(f"Dashboard: http://{host}/#/host\nTOKEN={TOKEN}\nCtrl-C ends the demo.",
                  flush=True)
            signal.sigwait({signal.SIGINT, signal.SIGTERM})
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (LabError, AssertionError) as error:
        sys.exit(f"demo: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
