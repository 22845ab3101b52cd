"""Two simulated hosts, on which daemons and perftest take turns."""

import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from harness import DAEMON, TOKEN, Daemon, vendors, wait_until
from harness.simnic import Fabric

PERFTEST_TIMEOUT_S = 300


def cpu_s(daemon: Daemon) -> float:
    """Threads that have ended count too."""
    return time.clock_gettime(~daemon.pid << 3 | 2)  # as clock_getcpuclockid(3) makes it


class Client:
    """One kept connection and no schema checks, so that the time is the daemon's."""

    def __init__(self, daemon: Daemon, timeout: float = 60) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", daemon.port, timeout=timeout)

    def call(self, path: str, body: Any = None) -> bytes:
        self._connection.request("POST" if body else "GET", path, body and json.dumps(body),
                                 {"Authorization": f"Bearer {TOKEN}"})
        response = self._connection.getresponse()
        reply = response.read()
        assert response.status == 200, reply
        return reply


class Rig:
    def __init__(self, stack: ExitStack, envs: Sequence[dict[str, str]]) -> None:
        self._stack = stack
        self.directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.envs = envs
        self.perftest_s = 0.0

    def daemon(self, host: int, wrapper: Sequence[str] = (), config: str | None = None,
               program: Path = DAEMON) -> Daemon:
        daemon = Daemon(Path(tempfile.mkdtemp(dir=self.directory)), env=self.envs[host],
                        wrapper=wrapper, config=config, program=program)
        self._stack.callback(daemon.stop)
        return daemon.start()

    def perftest(self, command: str, wrapper: Sequence[str] = ()) -> list[float]:
        """The client's row of figures. `perftest_s` is then how long it ran, with its server up."""
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        words = [*command.split(), "-F", "-p", str(port)]
        with subprocess.Popen(words, env=os.environ | self.envs[1],
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                wait_until(lambda: f":{port:04X} 00000000:0000 0A"
                           in Path("/proc/net/tcp").read_text(), what="perftest to listen")
                start = time.monotonic()
                output = subprocess.run(
                    [*wrapper, *words, "127.0.0.1"], env=os.environ | self.envs[0],
                    check=True, text=True, capture_output=True, timeout=PERFTEST_TIMEOUT_S).stdout
                self.perftest_s = time.monotonic() - start
                server.wait(PERFTEST_TIMEOUT_S)
            finally:
                server.kill()
        row = re.search(r"^ *\d+ +\d+ .*", output, re.MULTILINE)
        assert row, output
        return [float(word) for word in row[0].split()]


@contextmanager
def rig(instant: bool = True, bits_per_s: float | None = None) -> Iterator[Rig]:
    with ExitStack() as stack:
        fabric = stack.enter_context(Fabric())
        yield Rig(stack, [fabric.add_host(instant=instant, bits_per_s=bits_per_s).env()
                          for _ in range(2)])


@contextmanager
def mlx5_rig() -> Iterator[Rig]:
    """The real mlx5 provider, on a NIC that completes everything at once."""
    with ExitStack() as stack:
        hosts = stack.enter_context(closing(vendors.Rig(Daemon)))
        yield Rig(stack, [hosts.add_host(vendors.Device("mlx5"), instant=True).env
                          for _ in range(2)])
