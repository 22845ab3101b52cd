"""A daemon on this machine's loopback."""

import contextlib
import os
import re
import secrets
import signal
import socket
import subprocess
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .api import Api
from .paths import DAEMON
from .waiting import wait_until

TOKEN = secrets.token_hex(24)
STOP_TIMEOUT_S = 30
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")

# setpriv has the kernel kill a daemon when the thread that started it ends, so that none outlives
# a killed test run. This thread lasts as long as the process does.
_PARENT = ThreadPoolExecutor(1)


def check_exit(status: int | None, log: str) -> None:
    assert status == 0, f"the daemon ended with status {status}:\n{log[-8000:]}"
    assert not SANITIZER_REPORT.search(log), f"a sanitizer reported:\n{log[-8000:]}"


class Daemon:
    """Keeps its token, config, state and log in `directory`. A restart keeps its port.

    `config` is the config file's text. `wrapper` is a command to run the daemon under.
    """

    def __init__(self, directory: Path, token: str | None = TOKEN, config: str | None = None,
                 env: Mapping[str, str] | None = None, args: Sequence[str] = (),
                 host: str = "127.0.0.1", port: int = 0, wrapper: Sequence[str] = (),
                 program: Path = DAEMON) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.name = directory.name
        self.token_file = directory / "token"
        self.config_file = directory / "rdmabenchd.conf"
        self.state_dir = directory / "state"
        self.log_file = directory / "log"
        self.env = dict(env or {})
        self.api = Api(port, token, host)
        self._process: subprocess.Popen[bytes] | None = None
        self._wrapper = list(wrapper)
        self._reservations = contextlib.ExitStack()
        weakref.finalize(self, self._reservations.close)
        self._command = [str(program), "--state-dir", str(self.state_dir), *args]
        self.state_dir.mkdir(exist_ok=True)
        self.log_file.touch()
        if token is not None:
            self.token_file.touch(0o600)
            self.token_file.write_text(token + "\n")
            self._command += ["--token-file", str(self.token_file)]
        if config is not None:
            self.config_file.write_text(config)
            self._command += ["--config", str(self.config_file)]

    @property
    def port(self) -> int:
        return self.api.port

    @property
    def address(self) -> str:
        """What another daemon takes as `peer`."""
        host = self.api.host
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"

    @property
    def pid(self) -> int:
        assert self._process, f"{self.name} is not running"
        return self._process.pid

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def start(self) -> "Daemon":
        assert self._process is None, f"{self.name} is already running"
        assert DAEMON.exists(), f"{DAEMON} is missing; `./dev build` makes it"
        earlier = len(self.log())
        # The variables come last: a preloaded sanitizer can hang a program not built for it.
        command = ["setpriv", "--pdeathsig", "KILL", *self._wrapper, "env",
                   *(f"{name}={value}" for name, value in self.env.items()),
                   *self._command, "--listen", self.address]
        with self.log_file.open("ab") as log:
            process = _PARENT.submit(lambda: subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)).result()
        self._process = process

        def listening() -> re.Match[str] | None:
            if process.poll() is not None:
                self._process = None
                raise AssertionError(f"the daemon exited with status {process.returncode}:\n"
                                     f"{self.log()[earlier:]}")
            return re.search(r"listening on \S+:(\d+)\D", self.log()[earlier:])

        self.api.port = int(wait_until(listening, what="the daemon to listen", interval=0.005)[1])
        return self

    def stop(self) -> None:
        """SIGTERM must end the daemon cleanly. Does nothing after stop() or kill()."""
        if self._process is None:
            return
        process = self._process
        # In this order: a late SIGCONT can hang LeakSanitizer, which stops the threads at exit.
        process.send_signal(signal.SIGCONT)
        process.terminate()
        try:
            process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"{self.name} ignored SIGTERM:\n{self.log()[-8000:]}") from None
        finally:
            self.kill()
        check_exit(process.returncode, self.log())

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
            self._reserve_port()

    def _reserve_port(self) -> None:
        """So that no other test's socket takes it before a restart. Calls are still refused."""
        holder = self._reservations.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with contextlib.suppress(OSError):
            holder.bind(("127.0.0.1", self.port))

    def release_port(self) -> None:
        """For a stopped daemon that will not start again."""
        self._reservations.close()

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        os.kill(self.pid, signal.SIGSTOP)

    def thaw(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def reload(self) -> None:
        os.kill(self.pid, signal.SIGHUP)
